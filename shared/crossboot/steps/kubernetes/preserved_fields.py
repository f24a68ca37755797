"""Keep the live values that a controller, an autoscaler or an ObjectPolicy is responsible for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from crossboot.objects import ObjectRef
from crossboot.steps.kubernetes.drift import contains_fields
from crossboot.steps.kubernetes.managed_fields import FieldSet, merge_field_sets
from crossboot.values import Json, get_nested

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

EMPTY_VALUES: tuple[Any, ...] = ("", [], None)
# The API version, the kind and the target's default kind. KEDA has no HPA while it is paused.
AUTOSCALER_KINDS = (
    ("autoscaling/v2", "HorizontalPodAutoscaler", None),
    ("keda.sh/v1alpha1", "ScaledObject", "Deployment"),
)
# Stands for a key that the live object lacks, or that is left out of the applied manifest.
_MISSING = object()


def select_autoscalers(manifests: Iterable[Json]) -> list[Json]:
    kinds = {kind for _, kind, _ in AUTOSCALER_KINDS}
    return [manifest for manifest in manifests if manifest["kind"] in kinds]


def preserve_fields(
    context: StepContext,
    manifest: Json,
    live: Json,
    owned_entries: Sequence[Json],
    other_entries: Sequence[Json],
    desired_autoscalers: Sequence[Json],
) -> Json:
    """Return `manifest` changed so that applying it leaves the preserved values of `live` alone.

    The entries are the managed fields of `live`, split by whether the applying manager has them.
    `desired_autoscalers` are manifests that may be applied after this one.
    """
    ref = ObjectRef.from_manifest(manifest)
    ignored_paths = {path for policy in context.find_policies(ref) for path in policy.ignored_paths}
    owned = FieldSet(merge_field_sets(owned_entries) or None)
    changes_replicas = _would_change_replicas(manifest, live, owned)
    if changes_replicas and _has_autoscaler(context, ref, desired_autoscalers):
        ignored_paths.add(("spec", "replicas"))
    if not ignored_paths and contains_fields(live, manifest):
        return manifest
    # In a NetworkPolicy an empty list denies all traffic, so filling it is never harmless.
    can_be_filled = not ref.kind.endswith("NetworkPolicy")
    edit_entries = [entry for entry in other_entries if entry["manager"].startswith("kubectl")]
    controller_entries = [entry for entry in other_entries if entry not in edit_entries]
    field = _Field(
        (),
        frozenset(ignored_paths),
        owned,
        FieldSet((can_be_filled and merge_field_sets(controller_entries)) or None),
        FieldSet(merge_field_sets(edit_entries) or None),
    )
    preserved_manifest: Json = _preserve_value(manifest, live, field)
    return preserved_manifest


@dataclass(frozen=True)
class _Field:
    """Point at one field, with what crossboot, controllers and kubectl each own of it."""

    path: tuple[str, ...]
    ignored_paths: frozenset[tuple[str, ...]]
    owned: FieldSet
    controlled: FieldSet
    edited: FieldSet
    is_list_item: bool = False

    def select_key(self, key: str) -> Self:
        return replace(
            self,
            path=(*self.path, key),
            owned=self.owned.select_key(key),
            controlled=self.controlled.select_key(key),
            edited=self.edited.select_key(key),
            is_list_item=False,
        )

    def select_item(self, index: int, live_item: Any) -> Self:
        return replace(
            self,
            path=(*self.path, str(index)),
            owned=self.owned.select_item(live_item),
            controlled=self.controlled.select_item(live_item),
            edited=self.edited.select_item(live_item),
            is_list_item=True,
        )

    def list_keys_toward_ignored_paths(self) -> set[str]:
        """Return the keys of this field that are ignored or contain an ignored field."""
        depth = len(self.path)
        paths = (path for path in self.ignored_paths if len(path) > depth)
        return {path[depth] for path in paths if path[:depth] == self.path}

    @property
    def is_filled_by_controller(self) -> bool:
        if self.owned.is_owned or self.edited.is_owned:
            return False
        is_atomic = self.controlled.has_atomic_ancestor and not self.edited.has_atomic_ancestor
        return self.controlled.is_owned or is_atomic

    @property
    def survives_omission(self) -> bool:
        """Return whether an apply without this field keeps its live value.

        Omission is preferred to copying, because the value may change before the apply.
        """
        field_sets = (self.owned, self.controlled, self.edited)
        is_atomic = any(field_set.has_atomic_ancestor for field_set in field_sets)
        return not (self.owned.is_owned or self.is_list_item or is_atomic)


def _preserve_value(desired: Any, live: Any, field: _Field) -> Any:
    if desired == live:
        return desired
    is_filled = desired in EMPTY_VALUES and live is not _MISSING and field.is_filled_by_controller
    if is_filled or field.path in field.ignored_paths:
        return _MISSING if field.survives_omission else live
    if isinstance(desired, dict):
        return _preserve_map(desired, live if isinstance(live, dict) else {}, field)
    if isinstance(desired, list) and isinstance(live, list):
        return [_preserve_item(item, index, live, field) for index, item in enumerate(desired)]
    return desired


def _preserve_map(desired: Json, live: Json, field: _Field) -> Json:
    values = {
        key: _preserve_value(value, live.get(key, _MISSING), field.select_key(key))
        for key, value in desired.items()
    }
    # Server-side apply deletes the fields that the manager owns and no longer sets.
    for key in field.list_keys_toward_ignored_paths() & (live.keys() - desired.keys()):
        child = field.select_key(key)
        if child.survives_omission:
            continue
        if child.path in child.ignored_paths:
            values[key] = live[key]
        elif isinstance(live[key], dict):
            values[key] = _preserve_map({}, live[key], child) or _MISSING
    return {key: value for key, value in values.items() if value is not _MISSING}


def _preserve_item(item: Any, index: int, live_items: list[Any], field: _Field) -> Any:
    """Preserve the values of the live item with the name of `item`, or else with its `index`."""
    candidates = live_items[index : index + 1]
    if (name := get_nested(item, "name")) is not None:
        candidates = [
            other for other in (*candidates, *live_items) if get_nested(other, "name") == name
        ]
    if not candidates:
        return item
    return _preserve_value(item, candidates[0], field.select_item(index, candidates[0]))


def _would_change_replicas(manifest: Json, live: Json, owned: FieldSet) -> bool:
    if (desired_replicas := get_nested(manifest, "spec", "replicas")) is None:
        return owned.select_key("spec").select_key("replicas").is_owned
    return bool(desired_replicas != get_nested(live, "spec", "replicas"))


def _has_autoscaler(
    context: StepContext, ref: ObjectRef, desired_autoscalers: Sequence[Json]
) -> bool:
    for api_version, kind, default_target_kind in AUTOSCALER_KINDS:
        autoscalers = [
            manifest
            for manifest in desired_autoscalers
            if manifest["kind"] == kind
            and (manifest["metadata"].get("namespace") or "default") == ref.namespace
        ]
        autoscalers += context.kubernetes.list_objects(api_version, kind, ref.namespace)
        for autoscaler in autoscalers:
            target = get_nested(autoscaler, "spec", "scaleTargetRef") or {}
            target_kind = target.get("kind") or default_target_kind
            if (target_kind, target.get("name")) == (ref.kind, ref.name):
                return True
    return False
