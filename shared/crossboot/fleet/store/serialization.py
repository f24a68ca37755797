"""Maps the table's models to the field names of format 1. No other module knows those names.

A write changes only the fields that the model changed. So the fields that a later release added
survive at every depth, and a deployment can be rolled back.
"""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any, cast

from pydantic import TypeAdapter

from crossboot.engine.report import Phase
from crossboot.fleet.store.models import (
    ClusterDetails,
    ClusterRecord,
    FleetState,
    Item,
    Lifecycle,
    ScanStatus,
)
from crossboot.values import Json, get_nested

FORMAT_VERSION = 1

# For each model, the dotted path of each field in the stored body and in the model.
# A field is omitted from the stored body while it has its default value.
FIELD_PATHS: Mapping[type[Item], Mapping[str, str]] = {
    ClusterRecord: {
        "key": "key",
        "facts.name": "cluster_info.name",
        "facts.account": "cluster_info.account",
        "facts.region": "cluster_info.region",
        "facts.tags": "cluster_info.tags",
        "facts.compute": "cluster_info.compute",
        "facts.fargate_namespaces": "cluster_info.fargate_namespaces",
        "facts.core_namespace": "cluster_info.crossplane_namespace",
        "facts.core_version": "cluster_info.crossplane_version",
        "facts.created_at": "cluster_info.created_at",
        "facts.uid": "cluster_info.uid",
        "facts.issuer": "cluster_info.issuer",
        "facts.scope": "cluster_info.scope",
        "facts.console_url": "cluster_info.console_url",
        "facts.boundary": "cluster_info.boundary",
        "parent.hub": "parent.hub_key",
        "parent.ref.api_version": "parent.ref.api_version",
        "parent.ref.kind": "parent.ref.kind",
        "parent.ref.name": "parent.ref.name",
        "parent.ref.namespace": "parent.ref.namespace",
        "parent.uid": "parent.uid",
        "parent.labels": "parent.labels",
        "parent.claim": "parent.claim",
        "parent.is_missing": "parent.is_missing",
        "parent.secret_namespace": "parent.secret_namespace",
        "parent.server": "parent.server",
        "parent.is_being_destroyed": "parent.is_being_destroyed",
        "profile": "spec.profile",
        "target": "spec.desired_revision",
        "aims": "spec.generation",
        "is_witness": "spec.is_canary",
        "held_from": "spec.rolled_back_from",
        "is_paused": "spec.is_paused",
        "must_repair": "spec.force_repair",
        "destroy": "spec.confirmed_deletions",
        "leaving": "spec.deregistration_mode",
        "is_returning": "spec.adopt_inventory",
        "provisional_since": "spec.provisional_since",
        "phase": "status.phase",
        "reason": "status.reason",
        "message": "status.message",
        "revision": "status.last_ready_revision",
        "attempted": "status.last_attempted_revision",
        "checked_at": "status.checked_at",
        "unready_since": "status.unready_since",
        "progress": "status.progress_digest",
        "stalled_since": "status.stalled_since",
        "announced": "status.published_outcome",
        "children": "status.children_digest",
        "outside": "status.external_resources",
        "deferred_since": "status.deferred_since",
        "hub_verdicts": "status.hub_verdicts",
        "born": "lease.created_at",
        "run": "lease.run",
        "passes": "lease.reconciliation_count",
        "is_resting": "lease.is_idle",
        "lease_until": "lease.expires_at",
        "hints": "lease.request_count",
        "due_at": "lease.due_at",
    },
    FleetState: {
        "revision": "published_revision",
        "good": "stable_revision",
        "earlier": "earlier_revisions",
        "wave": "open_wave_index",
        "soaking_since": "soaking_since",
        "is_proven": "is_verified",
        "halted": "halt_message",
        "unproven_wave": "unverified_wave_index",
        "is_paused": "is_paused",
        "announced": "published_outcome",
        "units": "organizational_units",
        "units_at": "units_listed_at",
        "scanned_at": "scanned_at",
    },
    ScanStatus: {"where": "key", "problem": "error_message"},
    ClusterDetails: {"report": "report", "history": "history"},
}
# Format 1 has no lifecycle field. It is derived from this flag and from other fields.
DEREGISTERED_FLAG = "is_let_go"


def deserialize_item[T: Item](model: type[T], body: Json) -> T:
    """Return the `model` that `body` stores. Raise `ValueError` if `body` is not valid."""
    fields = _copy_paths(body, FIELD_PATHS[model])
    if model is ClusterRecord:
        # With defaults instead, the record would not match its cluster, and cause a cleanup.
        if not isinstance(body.get("facts"), dict):
            raise ValueError("facts is not a map")
        if body.get("parent") is not None and "parent" not in fields:
            raise ValueError("parent has none of its fields")
        fields = {"cluster_info": {}, "lifecycle": _derive_lifecycle(body)} | fields
    item: T = _get_adapter(cast(Hashable, model)).validate_python(fields)
    return replace(item, stored_body=body)


def serialize_item(item: Item) -> Json:
    """Return `item.stored_body` with the changes that were made to `item` since it was read."""
    original = deserialize_item(type(item), item.stored_body) if item.stored_body else None
    old_fields = _serialize_known_fields(original) if original else {}
    if isinstance(item, ClusterRecord) and not item.is_enrolled:
        # A flag that the profile overrode until now must not determine the next lifecycle.
        old_fields.setdefault(DEREGISTERED_FLAG, False)
    return _merge_changes(item.stored_body, old_fields, _serialize_known_fields(item))


def _serialize_known_fields(item: Item) -> Json:
    fields = _get_adapter(cast(Hashable, type(item))).dump_python(
        item, mode="json", exclude_defaults=True, exclude={"stored_body"}
    )
    paths = {model_path: stored_path for stored_path, model_path in FIELD_PATHS[type(item)].items()}
    body = _copy_paths(fields, paths)
    if isinstance(item, ClusterRecord):
        body.setdefault("facts", {})
        if item.lifecycle is Lifecycle.DEREGISTERED:
            body[DEREGISTERED_FLAG] = True
    return body


def _derive_lifecycle(body: Json) -> Lifecycle:
    if body.get("profile") is not None:
        return Lifecycle.DEREGISTERING if body.get("leaving") else Lifecycle.ENROLLED
    if body.get(DEREGISTERED_FLAG):
        return Lifecycle.DEREGISTERED
    if body.get("phase") == Phase.REMOVED:
        return Lifecycle.DELETED
    return Lifecycle.INELIGIBLE if body.get("reason") else Lifecycle.DISCOVERED


def _copy_paths(source: Json, paths: Mapping[str, str]) -> Json:
    """Copy values from `source` into a new map. `paths` maps each source path to its target."""
    target: Json = {}
    for source_path, target_path in paths.items():
        if (value := get_nested(source, *source_path.split("."))) is not None:
            *parent_keys, last_key = target_path.split(".")
            parent = target
            for key in parent_keys:
                parent = parent.setdefault(key, {})
            parent[last_key] = value
    return target


def _merge_changes(stored: Json, old: Json, new: Json) -> Json:
    """Apply the difference between `old` and `new` to `stored`, which may have more keys."""
    merged = {key: value for key, value in stored.items() if key not in old}
    for key, value in new.items():
        versions = stored.get(key), old.get(key), value
        is_nested = all(isinstance(version, dict) for version in versions)
        merged[key] = _merge_changes(stored[key], old[key], value) if is_nested else value
    return merged


@cache
def _get_adapter(model: Any) -> TypeAdapter[Any]:
    return TypeAdapter(model)
