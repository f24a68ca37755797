"""Interpret and rewrite `metadata.managedFields`, the record of who set each field."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from crossboot.steps.kubernetes.markers import Marker, read_marker
from crossboot.values import Json, deep_merge, get_nested

# The field managers of installers. Helm under any other name is recognized by its marker.
INSTALLER_MANAGERS = re.compile(
    r"kubectl-client-side-apply|kubectl-last-applied|helm|terraform-provider-helm.*"
    r"|argocd-.*|(helm|kustomize)-controller"
)
# These names mean an installer only for server-side apply: `kubectl scale` is `kubectl` too.
APPLY_INSTALLER_MANAGERS = {"kubectl", "crossboot"}


def list_entries(live: Json) -> list[Json]:
    return list(live["metadata"].get("managedFields") or ())


def is_apply_entry(entry: Json, field_manager: str) -> bool:
    is_apply = entry["operation"] == "Apply" and not entry.get("subresource")
    return is_apply and entry["manager"] == field_manager


def list_marker_entries(live: Json, marker: Marker) -> list[Json]:
    """Return the entries of the field managers that set a marker of the kind of `marker`."""
    keys = [f"f:{key}" for key in marker.field_path]
    return [
        entry for entry in list_entries(live) if get_nested(entry, "fieldsV1", *keys) is not None
    ]


def is_transfer_incomplete(live: Json, marker: Marker) -> bool:
    """Return whether `marker` was patched onto `live`, whose fields its previous owner applied."""
    field_manager = marker.field_manager
    has_applied_fields = any(is_apply_entry(entry, field_manager) for entry in list_entries(live))
    return has_applied_fields and not any(
        is_apply_entry(entry, field_manager) for entry in list_marker_entries(live, marker)
    )


def list_installer_entries(live: Json) -> list[Json]:
    """Return the entries of the tools that installed `live`, without controllers or editors."""
    marker = read_marker(live)
    marker_entries = list_marker_entries(live, marker) if marker else []
    return [
        entry
        for entry in list_entries(live)
        if not entry.get("subresource")
        and (
            entry in marker_entries
            or INSTALLER_MANAGERS.fullmatch(entry["manager"])
            or any(is_apply_entry(entry, manager) for manager in APPLY_INSTALLER_MANAGERS)
        )
    ]


def build_takeover_patch(live: Json, entries: Sequence[Json], field_manager: str) -> Json:
    """Return a merge patch that moves the fields of `entries` to `field_manager`.

    The next server-side apply by `field_manager` then removes those that it does not set.
    """
    owned_entries, other_entries = split_entries(live, entries, field_manager)
    metadata: Json = {"resourceVersion": live["metadata"]["resourceVersion"]}
    if owned_entries:
        merged_entry = {
            "manager": field_manager,
            "operation": "Apply",
            "apiVersion": live["apiVersion"],
            "fieldsType": "FieldsV1",
            "fieldsV1": merge_field_sets(owned_entries),
        }
        metadata["managedFields"] = [merged_entry, *other_entries]
    return {"metadata": metadata}


def split_entries(
    live: Json, takeover_entries: Sequence[Json], field_manager: str
) -> tuple[list[Json], list[Json]]:
    """Return the entries that `field_manager` owns after a takeover, and all other entries."""
    owned_entries: list[Json] = []
    other_entries: list[Json] = []
    for entry in list_entries(live):
        is_owned = entry in takeover_entries or is_apply_entry(entry, field_manager)
        (owned_entries if is_owned else other_entries).append(entry)
    return owned_entries, other_entries


def merge_field_sets(entries: Sequence[Json]) -> Json:
    return deep_merge(*(entry.get("fieldsV1") or {} for entry in entries))


@dataclass(frozen=True)
class FieldSet:
    """Point at one field within the fields that a manager owns."""

    # None if the manager owns neither this field nor anything in it.
    fields: Json | None
    # True if the manager owns an ancestor that the API server can only replace as a whole.
    has_atomic_ancestor: bool = False

    @property
    def is_owned(self) -> bool:
        return self.fields is not None

    @property
    def key_names(self) -> list[str]:
        """Return the fields that identify an item, if this field is a list that merges by key."""
        keys = (name[2:] for name in self.fields or () if name.startswith("k:"))
        return list(json.loads(next(keys, "{}")))

    def select_key(self, key: str) -> Self:
        return self._select_child(f"f:{key}")

    def select_item(self, live_item: Any) -> Self:
        names = (name for name in self.fields or () if _matches_item(name, live_item))
        return self._select_child(next(names, ""))

    def _select_child(self, name: str) -> Self:
        return type(self)(
            get_nested(self.fields, name), self.has_atomic_ancestor or self.fields == {}
        )


def _matches_item(name: str, item: Any) -> bool:
    """Return whether `name`, of the form `k:KEYS` or `v:VALUE`, identifies the list `item`."""
    if name.startswith("k:"):
        return all(get_nested(item, key) == value for key, value in json.loads(name[2:]).items())
    return name.startswith("v:") and json.loads(name[2:]) == item


def predict_apply(live: Any, desired: Any, owned: FieldSet, others: FieldSet) -> Any:
    """Merge `desired` into `live` as server-side apply does, for a manager that has `owned`.

    A dry run cannot do that if the fields have yet to be taken over.
    """
    if owned.fields == {}:
        return desired
    if isinstance(live, dict) and isinstance(desired, dict):
        return _predict_map(live, desired, owned, others)
    key_names = owned.key_names or others.key_names
    if isinstance(live, list) and isinstance(desired, list) and key_names:
        return _predict_list(live, desired, owned, others)
    return desired


def _predict_map(live: Json, desired: Json, owned: FieldSet, others: FieldSet) -> Json:
    result = dict(desired)
    for key, value in live.items():
        owned_child, others_child = owned.select_key(key), others.select_key(key)
        if key in desired:
            result[key] = predict_apply(value, desired[key], owned_child, others_child)
        elif not owned_child.is_owned or others_child.fields == {}:
            result[key] = value
        elif isinstance(value, dict | list) and (
            remainder := predict_apply(value, type(value)(), owned_child, others_child)
        ):
            result[key] = remainder
    return result


def _predict_list(
    live: list[Json], desired: list[Json], owned: FieldSet, others: FieldSet
) -> list[Json]:
    key_names = owned.key_names or others.key_names
    unmatched_items, result = list(live), []
    for item in desired:
        # A key that `item` omits, such as a port's protocol, is defaulted.
        keys = {name: item[name] for name in key_names if name in item}
        matches = [other for other in unmatched_items if keys.items() <= other.items()]
        if not matches:
            result.append(item)
            continue
        live_item = matches[0]
        unmatched_items.remove(live_item)
        result.append(
            predict_apply(
                live_item, item, owned.select_item(live_item), others.select_item(live_item)
            )
        )
    return result + [
        item
        for item in unmatched_items
        if others.select_item(item).is_owned or not owned.select_item(item).is_owned
    ]
