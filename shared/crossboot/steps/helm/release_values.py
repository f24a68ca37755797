"""Resolve the values of a Helm release, and compare them with the installed ones."""

import base64
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from crossboot.credentials import iter_inline_credentials
from crossboot.errors import PermanentError
from crossboot.reasons import Reason
from crossboot.secrets import MASK, Redactor, SecretRef
from crossboot.steps.helm.revision_notes import RevisionNotes
from crossboot.steps.step import Change
from crossboot.values import (
    FieldPath,
    Json,
    deep_merge,
    format_field_path,
    get_nested,
    iter_differences,
    iter_leaves,
)

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.clients.secret_reader import SecretReader

SENSITIVE_FIELD = re.compile("pass|secret|token|key|cred|auth|cert|salt|dsn|pin$", re.IGNORECASE)


type KeyPath = tuple[str, ...]


def resolve_values(
    secrets: SecretReader, values: Json, values_from: Mapping[KeyPath, SecretRef]
) -> Json:
    """Return `values` with the text of each secret in `values_from` set at its path."""
    register_credentials(secrets.redactor, values, ())
    for path, reference in values_from.items():
        try:
            layer: Any = secrets.read_bytes(reference).decode()
        except UnicodeDecodeError:
            message = f"{reference} is not UTF-8 text, which a Helm value has to be"
            raise PermanentError(Reason.SECRET_UNREADABLE, message) from None
        for key in reversed(path):
            layer = {key: layer}
        values = deep_merge(values, layer)
    return values


def register_credentials(
    redactor: Redactor, values: Json, secret_paths: Collection[KeyPath]
) -> None:
    """Make `redactor` mask the inline credentials of `values`, and the values at `secret_paths`."""
    texts = [text for _, text in iter_inline_credentials(values)]
    texts += [get_nested(values, *path) for path in secret_paths]
    for text in filter(None, texts):
        redactor.register_secret(str(text).encode())


def register_history_secrets(redactor: Redactor, history: Sequence[ReleaseRevision]) -> None:
    # Helm replaces the notes of a failed revision with its error.
    all_notes = filter(None, map(RevisionNotes.from_revision, history))
    secret_paths = {path for notes in all_notes for path in notes.secret_paths}
    for revision in history:
        register_credentials(redactor, revision.values, secret_paths)


def iter_value_changes(
    revision: ReleaseRevision, values: Json, secret_paths: Collection[KeyPath] = ()
) -> Iterator[Change]:
    """Yield the changes from the values of `revision` to `values`, with non-public ones masked."""
    changed_paths = []
    for path, old, new in _iter_field_differences(revision.values, values, ()):
        changed_paths.append(path)
        if path in secret_paths or not _is_public(revision, path, old, new):
            old, new = _mask_value(old), _mask_value(new)
        yield Change(format_value_path(path), old, new)
    # `null` removes a default of the chart, so it differs from a missing key.
    old_nulls, new_nulls = _collect_null_paths(revision.values), _collect_null_paths(values)
    for path in sorted(old_nulls ^ new_nulls, key=str):
        if not any(path[: len(changed)] == changed for changed in changed_paths):
            old, new = ("null", None) if path in old_nulls else (None, "null")
            yield Change(format_value_path(path), old, new)


def format_value_path(path: FieldPath) -> str:
    return format_field_path(("values", *path))


def _collect_null_paths(values: Json) -> set[FieldPath]:
    return {path for path, value in iter_leaves(values) if value is None}


def _iter_field_differences(
    old: Any, new: Any, parent_path: FieldPath
) -> Iterator[tuple[FieldPath, Any, Any]]:
    """Yield the differences from `old` to `new`, expanding an added or removed map key by key."""
    for path, before, after in iter_differences(old, new, parent_path):
        if None in (before, after) and (value := before or after) and isinstance(value, dict):
            yield from _iter_field_differences(before or {}, after or {}, path)
        else:
            yield path, before, after


def _mask_value(value: Any) -> Any:
    return value if value is None or isinstance(value, bool) else MASK


def _is_public(revision: ReleaseRevision, path: FieldPath, old: Any, new: Any) -> bool:
    """Return whether the values `old` and `new` of the field at `path` may be shown.

    Strings are public only if the installed value appears in the manifests, but in no Secret.
    """
    if SENSITIVE_FIELD.search(format_field_path(path)):
        return False
    if any(isinstance(value, dict | list) for value in (old, new)):
        return False
    if not any(isinstance(value, str) for value in (old, new)):
        return True
    default_values = get_nested(revision.payload, "chart", "values") or {}
    effective_values = deep_merge(default_values, revision.values)
    text = str(dict(iter_leaves(effective_values)).get(path) or "")
    secrets = [manifest for manifest in revision.objects if manifest["kind"] == "Secret"]
    other_manifests = [manifest for manifest in revision.objects if manifest["kind"] != "Secret"]
    return bool(text) and text in json.dumps(other_manifests) and not _is_in_secrets(text, secrets)


def _is_in_secrets(text: str, secrets: list[Json]) -> bool:
    """Return whether a manifest in `secrets` contains `text`, literally or base64-encoded."""
    decoded_values = [
        base64.b64decode(value or "")
        for secret in secrets
        for value in (secret.get("data") or {}).values()
    ]
    return text in json.dumps(secrets) or any(text.encode() in value for value in decoded_values)
