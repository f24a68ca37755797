"""Undoes the changes that Helm makes when it reformats documents for a post-renderer.

Helm trims each document, which turns a final `|` scalar into `|-`. It adds blank lines to some `>`
scalars, and drops annotations that are an alias or that belong to a List. Only a rendering without
a post-renderer, the reference, shows what the chart has. That takes a second Helm run, so it is
requested only for a document that may be affected.
"""

import copy
import re
from collections.abc import Callable, Iterable
from typing import Any

from crossboot.objects import ObjectRef
from crossboot.values import FieldPath, Json, iter_leaves, omit_empty

FOLDED_SCALAR_PATTERN = re.compile(rb"(?m)[:-] >[-+0-9]*( #.*)?$")
# A more-indented line, or kept trailing lines.
REFOLDED_VALUE_PATTERN = re.compile(r"\n[ \t]|\n\n\Z")
ANCHOR_PATTERN = re.compile(rb"(?m)^[^#'\"]*[:-] &[\w-]+( |$)")
LIST_KIND_PATTERN = re.compile(rb"""(?m)^kind: *["']?List\b""")


def has_annotated_list(chart_files: Iterable[tuple[str, bytes]]) -> bool:
    """Return whether a List may have Helm's annotations, which no reformatted document shows."""
    return any(b"helm.sh/" in data and LIST_KIND_PATTERN.search(data) for _, data in chart_files)


def restore_manifest(
    manifest: Json, text: bytes, get_reference: Callable[[], list[Json]], *, is_suspect: bool
) -> Json:
    """Return `manifest`, parsed from `text`, as the chart has it. `is_suspect` forces the check."""
    if is_suspect or ANCHOR_PATTERN.search(text) or may_be_refolded(manifest, text):
        ref = ObjectRef.from_manifest(manifest)
        for reference in get_reference():
            if ObjectRef.from_manifest(reference) == ref:
                manifest = _restore_annotations(_restore_newlines(manifest, reference), reference)
    return restore_final_newline(manifest, text, get_reference)


def may_be_refolded(parsed: Json | list[Json], text: bytes) -> bool:
    """Return whether reformatting `text`, which Helm also does to the response, may change it."""
    return bool(FOLDED_SCALAR_PATTERN.search(text)) and any(
        isinstance(value, str) and REFOLDED_VALUE_PATTERN.search(value)
        for _, value in iter_leaves(parsed)
    )


def _restore_newlines(value: Any, reference: Any) -> Any:
    """Take each string from `reference` that differs only in newlines. Others may be random."""
    if isinstance(value, dict) and isinstance(reference, dict):
        return {key: _restore_newlines(item, reference.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(reference, list) and len(value) == len(reference):
        return list(map(_restore_newlines, value, reference, strict=True))
    is_text = isinstance(value, str) and isinstance(reference, str)
    return (
        reference if is_text and value.replace("\n", "") == reference.replace("\n", "") else value
    )


def _restore_annotations(manifest: Json, reference: Json) -> Json:
    annotations = {
        **(reference["metadata"].get("annotations") or {}),
        **(manifest["metadata"].get("annotations") or {}),
    }
    return manifest | {"metadata": manifest["metadata"] | omit_empty(annotations=annotations)}


def restore_final_newline(
    manifest: Json, text: bytes, get_reference: Callable[[], list[Json]]
) -> Json:
    """Return `manifest`, parsed from `text`, with the final newline that its last value has lost.

    `get_reference` returns the chart's untrimmed manifests. It is called only if that is possible.
    """
    path, value = _get_last_leaf(manifest)
    if not isinstance(value, str) or value.endswith("\n") or not _may_be_block_scalar(value, text):
        return manifest
    ref = ObjectRef.from_manifest(manifest)
    reference_values = [
        (ObjectRef.from_manifest(reference), dict(iter_leaves(reference)).get(path))
        for reference in get_reference()
        if reference["kind"] == ref.kind
    ]
    # Either the value or the name may be random, and so differ between the two renderings.
    candidates = [item for item_ref, item in reference_values if item_ref == ref] or [
        item for _, item in reference_values if item == value + "\n"
    ]
    if value in candidates or not any(str(item).endswith("\n") for item in candidates):
        return manifest
    restored_manifest = copy.deepcopy(manifest)
    parent: Any = restored_manifest
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value + "\n"
    return restored_manifest


def _get_last_leaf(value: Any) -> tuple[FieldPath, Any]:
    path: FieldPath = ()
    while isinstance(value, dict | list) and value:
        key = next(reversed(value)) if isinstance(value, dict) else len(value) - 1
        path, value = (*path, key), value[key]
    return path, value


def _may_be_block_scalar(value: str, text: bytes) -> bool:
    # Helm rewrites a block scalar as a quoted one if it contains certain characters.
    if not value.isprintable() or not value.isascii():
        return True
    words = value.split()
    header_pattern = rb"[|>]\d?-( #.*)?\n *"
    return bool(words and re.search(header_pattern + re.escape(words[0].encode()), text))
