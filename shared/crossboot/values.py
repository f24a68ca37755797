"""Read, merge, compare and serialize JSON values."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

Json = dict[str, Any]
FieldPath = tuple[str | int, ...]


def get_nested(value: Any, *keys: str) -> Any:
    """Return the value at the path `keys`, or None if any key is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def deep_merge(*layers: Mapping[str, Any]) -> Json:
    """Merge `layers` in order, as Helm does: maps are merged and other values are replaced."""
    result: Json = {}
    for layer in layers:
        for key, value in layer.items():
            both_maps = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
            result[key] = deep_merge(result[key], value) if both_maps else value
    return result


def omit_empty(**fields: Any) -> Json:
    """Return `fields` without those that are None or an empty string, dict or list."""
    return {key: value for key, value in fields.items() if value not in (None, "", {}, [])}


def iter_leaves(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from iter_leaves(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from iter_leaves(item, (*path, index))
    else:
        yield path, value


def iter_differences(
    old: Any, new: Any, path: FieldPath = ()
) -> Iterator[tuple[FieldPath, Any, Any]]:
    """Yield the path, old value and new value of each difference. A missing key equals null."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        for key in {**old, **new}:
            yield from iter_differences(old.get(key), new.get(key), (*path, key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (before, after) in enumerate(zip(old, new, strict=True)):
            yield from iter_differences(before, after, (*path, index))
    # In Python, False equals 0 and True equals 1.
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path, old, new


def format_field_path(path: FieldPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")


def compute_digest(value: Any, length: int = 16) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:length]


def encode_yaml_safe_json(value: Any) -> bytes:
    """Encode `value` as JSON that is also valid YAML.

    Helm and the API server parse JSON as YAML, which forbids surrogate pairs and unescaped control
    characters.
    """
    text = json.dumps(value, ensure_ascii=False)
    controls = "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
    return re.sub(controls, lambda match: f"\\u{ord(match[0]):04x}", text).encode()
