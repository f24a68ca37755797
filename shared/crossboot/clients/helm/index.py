"""Reads one chart's versions from a repository index, without loading the other charts.

A public repository's index can be tens of megabytes, and loading it takes 25 times its size.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

MAX_DEPTH = 100
# Counts only the values that are loaded: the chart's `ENTRY_FIELDS`, and nodes with an anchor.
MAX_VALUES = 500_000
ENTRY_FIELDS = ("version", "urls", "digest")
# JSON encodes an emoji as a surrogate pair, which YAML forbids.
SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
START_EVENTS = frozenset({yaml.MappingStartEvent, yaml.SequenceStartEvent})
END_EVENTS = frozenset({yaml.MappingEndEvent, yaml.SequenceEndEvent})


class InvalidIndexError(Exception):
    """The data is not a repository index, or exceeds a limit. The message states the cause."""


@dataclass(frozen=True)
class IndexEntry:
    # Absolute, or relative to the repository.
    url: str
    # The archive's SHA-256 in hexadecimal, or "" if the index has none.
    digest: str


def read_index_entries(
    data: bytes, chart_name: str, raise_if_stopped: Callable[[], None] = lambda: None
) -> dict[str, IndexEntry]:
    """Return the entries of `chart_name` by version. `data` is an index in YAML or JSON.

    `raise_if_stopped` is called throughout, and can raise an exception to end the parsing.
    """
    if re.match(rb"\s*\{", data):
        data = SURROGATE_ESCAPE.sub(rb"\\ufffd", data)
    entries = {}
    try:
        for fields in _IndexReader(data, raise_if_stopped).iter_chart_entries(chart_name):
            match fields:
                case {"version": str(version), "urls": [str(url), *_]}:
                    digest = fields.get("digest")
                    digest = digest.removeprefix("sha256:") if isinstance(digest, str) else ""
                    entries[version] = IndexEntry(url, digest)
    except yaml.YAMLError:
        raise InvalidIndexError("it is neither YAML nor JSON") from None
    return entries


class _IndexReader:
    """Consume parser events. A method's `event` is the first event of the node that it consumes."""

    def __init__(self, data: bytes, raise_if_stopped: Callable[[], None]) -> None:
        self._next_event: Callable[[], Any] = yaml.CBaseLoader(data).get_event
        self._raise_if_stopped = raise_if_stopped
        self._anchors: dict[str, Any] = {}
        self._value_count = 0

    def iter_chart_entries(self, chart_name: str) -> Iterator[Any]:
        event = self._next_event()
        while isinstance(event, yaml.StreamStartEvent | yaml.DocumentStartEvent):
            event = self._next_event()
        event = self._find_value(event, "entries")
        if event is None:
            raise InvalidIndexError("it has no `entries` field")
        event = self._find_value(event, chart_name)
        if isinstance(event, yaml.AliasEvent):
            yield from self._load_node(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            yield from map(self._load_entry, self._iter_children())

    def _iter_children(self) -> Iterator[Any]:
        """Yield the first event of each child of the current collection. Consume each child."""
        self._raise_if_stopped()
        while type(event := self._next_event()) not in END_EVENTS:
            yield event

    def _find_value(self, event: Any, key: str) -> Any:
        """Return the first event of the value of `key`, or None if the node has no such key."""
        if isinstance(event, yaml.MappingStartEvent):
            for key_event in self._iter_children():
                if self._load_key(key_event) == key:
                    return self._next_event()
                self._skip_node(self._next_event())
        return None

    def _load_entry(self, event: Any) -> Any:
        if not isinstance(event, yaml.MappingStartEvent) or event.anchor:
            return self._load_node(event)
        fields = {}
        for key_event in self._iter_children():
            if (key := self._load_key(key_event)) in ENTRY_FIELDS:
                fields[key] = self._load_node(self._next_event())
            else:
                self._skip_node(self._next_event())
        return fields

    def _load_key(self, event: Any) -> str:
        if isinstance(event, yaml.ScalarEvent) and not event.anchor:
            return str(event.value)
        key = self._load_node(event)
        return key if isinstance(key, str) else ""

    def _skip_node(self, event: Any) -> None:
        depth = 0
        while True:
            event_type = type(event)
            if event_type in END_EVENTS:
                depth -= 1
            elif event.anchor and event_type is not yaml.AliasEvent:
                # The requested chart may refer to this node.
                self._load_node(event)
            elif event_type in START_EVENTS:
                depth += 1
                _check_depth(depth)
                self._raise_if_stopped()
            if not depth:
                return
            event = self._next_event()

    def _load_node(self, event: Any, depth: int = 0) -> Any:
        _check_depth(depth)
        self._value_count += 1
        if self._value_count > MAX_VALUES:
            raise InvalidIndexError(f"the chart and the anchors exceed {MAX_VALUES:,} values")
        value: Any
        match event:
            case yaml.AliasEvent():
                if event.anchor not in self._anchors:
                    raise InvalidIndexError("it has an alias with no anchor before it")
                return self._anchors[event.anchor]
            case yaml.ScalarEvent():
                value = event.value
            case yaml.SequenceStartEvent():
                value = [self._load_node(child, depth + 1) for child in self._iter_children()]
            case _:
                children = [self._load_node(child, depth + 1) for child in self._iter_children()]
                pairs = zip(children[::2], children[1::2], strict=True)
                value = {key: child for key, child in pairs if isinstance(key, str)}
        if event.anchor:
            self._anchors[event.anchor] = value
        return value


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InvalidIndexError(f"it is nested more than {MAX_DEPTH} levels deep")
