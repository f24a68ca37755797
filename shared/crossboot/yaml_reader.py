"""Parse YAML as kubectl and Helm do, preserving source locations and the text of scalars."""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from crossboot.errors import Diagnostic, InvalidInputError, SourceLocation
from crossboot.values import FieldPath, format_field_path

MAX_DEPTH = 100
# Limits per file, with aliases expanded.
MAX_VALUES = 1_000_000
MAX_CHARACTERS = 64 * 1024 * 1024

NULLS = {"", "~", "null", "Null", "NULL"}
BOOLEANS = {
    convert_case(word): value
    for value, words in ((True, "y yes on true"), (False, "n no off false"))
    for word in words.split()
    for convert_case in (str.lower, str.title, str.upper)
}
INTEGER_PATTERN = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO]?[0-7]+|0[bB][01]+|0|[1-9][0-9]{0,19})")
FLOAT_PATTERN = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
STANDARD_TAG = "tag:yaml.org,2002:"
NON_STRING_TYPES = ("int", "float", "bool", "null")
SUPPORTED_TAGS = {
    STANDARD_TAG + name
    for name in (*NON_STRING_TYPES, "str", "binary", "timestamp", "map", "seq", "merge")
}
# Common artifacts of YAML copied from a web page or a chat.
NO_BREAK_SPACE_MESSAGE = (
    "a no-break space is on this line or the previous one. Replace it with a space"
)
PASTE_ARTIFACT_MESSAGES = {
    r"^ *\t": "a line is indented with a tab. Use spaces",
    "^ *\xa0|[:-]\xa0": NO_BREAK_SPACE_MESSAGE,
    "^```": "a Markdown fence. Remove it",
}


class UnquotedScalar(str):
    """The source text of a number or boolean. String fields use the text, others use `value`."""

    value: bool | int | float


class YamlMapping(dict[str, Any]):
    def __init__(self, location: SourceLocation) -> None:
        self.location = location
        self.locations: dict[str | int, SourceLocation] = {}


class YamlSequence(list[Any]):
    def __init__(self, location: SourceLocation) -> None:
        self.location = location
        self.locations: dict[str | int, SourceLocation] = {}


def read_yaml(
    data: bytes | str, file: str
) -> tuple[list[tuple[Any, SourceLocation]], list[Diagnostic]]:
    """Return the non-empty documents in `data` with their locations, and the diagnostics."""
    reader = _Reader(data, file)
    try:
        return list(reader.iter_documents()), reader.diagnostics
    except InvalidInputError as error:
        return [], [*reader.diagnostics, *error.diagnostics]
    except yaml.MarkedYAMLError as error:
        # str(error) quotes the source line, which may contain a secret.
        location = SourceLocation(file, error.problem_mark.line + 1 if error.problem_mark else 0)
        cause = (
            _diagnose_paste_artifact(data, location.line)
            or f"{error.problem} {error.context or ''}".strip()
        )
        return [], [Diagnostic(location, "", f"not YAML: {cause}")]
    except yaml.reader.ReaderError as error:
        message = f"not UTF-8 text: {error.reason} at byte {error.position}. Save it as UTF-8"
        return [], [Diagnostic(SourceLocation(file), "", message)]


def _diagnose_paste_artifact(data: bytes | str, line_number: int) -> str | None:
    """Return the message for a paste artifact at `line_number`, or None if there is none."""
    text = data if isinstance(data, str) else data.decode(errors="replace")
    # The parser often reports the line after the offending character.
    lines = text.split("\n", line_number)[max(line_number - 2, 0) : line_number]
    for pattern, message in PASTE_ARTIFACT_MESSAGES.items():
        if any(re.search(pattern, line) for line in lines):
            return message
    return None


def load_yaml_documents(data: bytes | str, file: str) -> list[Any]:
    """Parse machine-generated YAML to JSON values. As in Helm, the last duplicate key wins."""
    documents, diagnostics = read_yaml(data, file)
    if diagnostics and not documents:
        raise InvalidInputError(diagnostics)
    return [resolve_scalars(document) for document, _ in documents]


def resolve_scalars(value: Any) -> Any:
    """Convert `value` to the JSON value that kubectl and Helm would produce."""
    if isinstance(value, dict):
        return {_resolve_key(key): resolve_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return [resolve_scalars(item) for item in value]
    return value.value if isinstance(value, UnquotedScalar) else value


def needs_quotes(text: str) -> bool:
    return text == "<<" or type(_parse_unquoted_scalar(text)) is not str


def _resolve_key(key: str) -> str:
    return str(key.value).lower() if isinstance(key, UnquotedScalar) else key


def _parse_unquoted_scalar(text: str) -> str | None:
    if text in NULLS:
        return None
    value = (
        BOOLEANS.get(text)
        if text[0] not in "+-.0123456789"
        else _parse_number(text.replace("_", ""))
    )
    if value is None:
        return text
    scalar = UnquotedScalar(text)
    scalar.value = value
    return scalar


def _parse_number(text: str) -> int | float | None:
    if INTEGER_PATTERN.fullmatch(text):
        return int(text, 8 if re.fullmatch(r"[-+]?0[0-7]+", text) else 0)
    if FLOAT_PATTERN.fullmatch(text) and math.isfinite(number := float(text)):
        return int(number) if number.is_integer() and abs(number) < 1e21 else number
    return None


class _Reader:
    """Build values from parser events, so that size limits apply before aliases are expanded."""

    def __init__(self, data: bytes | str, file: str) -> None:
        self.next_event = yaml.CSafeLoader(data).get_event
        self.file = file
        self.diagnostics: list[Diagnostic] = []
        # By anchor name: the value, and its value count, character count and depth.
        self.anchors: dict[str, tuple[Any, int, int, int]] = {}
        self.value_count = self.character_count = self.max_depth = 0

    def iter_documents(self) -> Iterator[tuple[Any, SourceLocation]]:
        while not isinstance(event := self.next_event(), yaml.StreamEndEvent):
            if isinstance(event, yaml.NodeEvent):
                self.anchors.clear()
                if (value := self.read_node(event, ())) is not None:
                    yield value, self.get_location(event)

    def get_location(self, event: Any) -> SourceLocation:
        return SourceLocation(self.file, event.start_mark.line + 1)

    def build_error(self, event: Any, path: FieldPath, message: str) -> InvalidInputError:
        return InvalidInputError(
            [Diagnostic(self.get_location(event), format_field_path(path[:8]), message)]
        )

    def read_node(self, event: Any, path: FieldPath) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                message = "an alias with no anchor before it. Quote text that starts with *"
                raise self.build_error(event, path, message)
            value, value_count, character_count, depth = self.anchors[event.anchor]
            self.enforce_limits(event, path, value_count, character_count, depth)
            return value
        if event.anchor is None:
            return self.build_value(event, path)
        value_count, character_count, max_depth = (
            self.value_count,
            self.character_count,
            self.max_depth,
        )
        self.max_depth = 0
        value = self.build_value(event, path)
        size = (
            self.value_count - value_count,
            self.character_count - character_count,
            self.max_depth - len(path),
        )
        self.anchors[event.anchor] = (value, *size)
        self.max_depth = max(max_depth, self.max_depth)
        return value

    def enforce_limits(
        self, event: Any, path: FieldPath, value_count: int, character_count: int, depth: int
    ) -> None:
        self.value_count += value_count
        self.character_count += character_count
        self.max_depth = max(self.max_depth, len(path) + depth)
        if self.max_depth > MAX_DEPTH:
            raise self.build_error(event, path, f"nested more than {MAX_DEPTH} levels deep")
        if self.value_count > MAX_VALUES or self.character_count > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MB"
            raise self.build_error(event, path, f"more than {limit}, with aliases expanded")

    def build_value(self, event: Any, path: FieldPath) -> Any:
        if event.tag not in (None, "!") and event.tag not in SUPPORTED_TAGS:
            raise self.build_error(
                event, path, "an unknown YAML tag. Quote text that starts with !"
            )
        if isinstance(event, yaml.ScalarEvent):
            self.enforce_limits(event, path, 1, len(event.value), 0)
            return self.read_scalar(event, path)
        self.enforce_limits(event, path, 1, 0, 0)
        if isinstance(event, yaml.MappingStartEvent):
            return self.read_mapping(event, path)
        items = YamlSequence(self.get_location(event))
        while not isinstance(event := self.next_event(), yaml.SequenceEndEvent):
            items.locations[len(items)] = self.get_location(event)
            items.append(self.read_node(event, (*path, len(items))))
        return items

    def read_scalar(self, event: Any, path: FieldPath) -> str | None:
        tag = (event.tag or "").removeprefix(STANDARD_TAG)
        if tag == "binary":
            try:
                return base64.b64decode(event.value).decode()
            except ValueError:
                raise self.build_error(
                    event, path, "!!binary must contain base64-encoded text"
                ) from None
        is_typed = tag in NON_STRING_TYPES or not (tag or event.style)
        return _parse_unquoted_scalar(event.value) if is_typed else str(event.value)

    def read_mapping(self, start: Any, path: FieldPath) -> YamlMapping:
        result, merge_sources = YamlMapping(self.get_location(start)), []
        source_key_by_resolved_key: dict[str, str] = {}
        while not isinstance(event := self.next_event(), yaml.MappingEndEvent):
            key = self.read_node(event, (*path, "?"))
            if not isinstance(key, str):
                message = "a key must be text. Fill in or quote a {{ template }}"
                raise self.build_error(event, path, message)
            if key.startswith("\xa0") and not getattr(event, "style", None):
                raise self.build_error(event, path, NO_BREAK_SPACE_MESSAGE)
            value = self.read_node(self.next_event(), (*path, key))
            if key == "<<" and not getattr(event, "style", None):
                merge_sources += value if isinstance(value, list) else [value]
                continue
            if (first_key := source_key_by_resolved_key.setdefault(_resolve_key(key), key)) != key:
                message = f"reads as the key {_resolve_key(key)}, as {first_key} does. Quote them"
                self.diagnostics.append(
                    Diagnostic(self.get_location(event), format_field_path((*path, key)), message)
                )
            if key in result:
                message = f"written twice, first on line {result.locations[key].line}. Keep one"
                self.diagnostics.append(
                    Diagnostic(self.get_location(event), format_field_path((*path, key)), message)
                )
            result[key], result.locations[key] = value, self.get_location(event)
        for merge_source in merge_sources:
            if not isinstance(merge_source, YamlMapping):
                raise self.build_error(start, path, "<< takes a map or a list of maps")
            for key in [key for key in merge_source if key not in result]:
                result[key], result.locations[key] = merge_source[key], merge_source.locations[key]
        return result
