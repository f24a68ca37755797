"""Compare a live object with a manifest, in the fields that the manifest sets."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from crossboot.credentials import mask_inline_credentials
from crossboot.errors import TemporaryError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.secrets import MASK
from crossboot.steps.kubernetes.markers import CHART_CRD_LABEL, STEP_ANNOTATION
from crossboot.steps.kubernetes.packages import RUNTIME_CONFIG_ANNOTATION
from crossboot.steps.step import Change
from crossboot.values import FieldPath, Json, format_field_path, iter_differences

if TYPE_CHECKING:
    from crossboot.clients.kubernetes.client import KubernetesClient

SERVER_METADATA_FIELDS = {"managedFields", "resourceVersion", "generation"}
DIGEST_ANNOTATION = "crossboot/digest"
# Changes to these annotations and labels are omitted from diffs.
INTERNAL_FIELDS = (
    STEP_ANNOTATION,
    CHART_CRD_LABEL,
    DIGEST_ANNOTATION,
    RUNTIME_CONFIG_ANNOTATION,
    "kubectl.kubernetes.io/last-applied-configuration",
)
MAX_COMPARE_ATTEMPTS = 3


def contains_fields(live: Any, desired: Any) -> bool:
    """Return whether `live` has every field of `desired`, so that applying would change nothing.

    False does not prove a difference, because the API server defaults and normalizes fields.
    """
    if isinstance(desired, dict) and isinstance(live, dict):
        return all(contains_fields(live.get(key), value) for key, value in desired.items())
    if isinstance(desired, list) and isinstance(live, list):
        return len(live) == len(desired) and all(map(contains_fields, live, desired, strict=False))
    return bool(live == desired) or (live is None and desired in ({}, []))


def find_changes(
    kubernetes: KubernetesClient, live: Json, desired: Json, field_manager: str
) -> list[Change]:
    """Return the changes that applying `desired` would make, using a server-side dry run."""
    ref = ObjectRef.from_manifest(desired)
    current: Json | None = live
    for _ in range(MAX_COMPARE_ATTEMPTS):
        dry_run_result = kubernetes.apply_object(desired, field_manager, dry_run=True)
        if current and _get_resource_version(dry_run_result) == _get_resource_version(current):
            return list_changes(current, dry_run_result)
        # The object was modified between the read and the dry run, so they cannot be compared.
        current = kubernetes.get_object(ref)
    raise TemporaryError(Reason.UNAVAILABLE, f"{ref} changes too often to be compared")


def list_changes(old: Json, new: Json) -> list[Change]:
    """Return the changes from the object `old` to `new`, with credentials masked."""
    old, new = _normalize_object(old), _normalize_object(new)
    differences = list(iter_differences(old, new))
    if not differences or ObjectRef.from_manifest(old).group_kind == "Secret":
        return to_masked_changes(differences)
    masked_old, masked_new = mask_inline_credentials(old), mask_inline_credentials(new)
    return to_changes(
        (path, _get_value(masked_old, path), _get_value(masked_new, path))
        for path, _, _ in differences
    )


def hide_internal_changes(changes: Iterable[Change]) -> tuple[Change, ...]:
    return tuple(change for change in changes if not change.field.endswith(INTERNAL_FIELDS))


def to_changes(differences: Iterable[tuple[FieldPath, Any, Any]]) -> list[Change]:
    return [Change(format_field_path(path), old, new) for path, old, new in differences]


def to_masked_changes(differences: Iterable[tuple[FieldPath, Any, Any]]) -> list[Change]:
    return [
        Change(
            format_field_path(path), None if old is None else MASK, None if new is None else MASK
        )
        for path, old, new in differences
    ]


def _get_value(value: Any, path: FieldPath) -> Any:
    for key in path:
        if not isinstance(value, dict | list):
            break
        value = value.get(key) if isinstance(value, dict) else value[int(key)]
    return value


def _get_resource_version(live: Json) -> str | None:
    return live["metadata"].get("resourceVersion")  # type: ignore[no-any-return]


def _normalize_object(live: Json) -> Json:
    metadata = {
        key: value for key, value in live["metadata"].items() if key not in SERVER_METADATA_FIELDS
    }
    # Missing maps default to empty, so that their differences are reported key by key.
    return live | {"metadata": {"annotations": {}, "labels": {}} | metadata, "status": None}
