"""Decide what happens to the objects that a step drops: deletion, transfer or release."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from crossboot.errors import CrossbootError, PermanentError
from crossboot.objects import ObjectRef, get_annotation
from crossboot.steps.kubernetes import jobs, managed_fields
from crossboot.steps.kubernetes.definitions import is_custom_resource
from crossboot.steps.kubernetes.markers import MARKER_REMOVAL, Marker
from crossboot.steps.kubernetes.ownership import Claim, find_desired_claim
from crossboot.values import Json, deep_merge

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

# Records `prune: false` on the object, because its ObjectPolicy may leave the documents with it.
PRUNE_ANNOTATION = "crossboot/prune"


@dataclass(frozen=True)
class RemovalPlan:
    to_delete: list[Json] = field(default_factory=list)
    # The objects that a desired step contains, with that step's claim.
    to_transfer: list[tuple[Json, Claim]] = field(default_factory=list)
    # The objects with `prune: false`.
    to_release: list[Json] = field(default_factory=list)
    # The objects that cannot be deleted in this reconciliation, but may be in a later one.
    to_defer: list[Json] = field(default_factory=list)


def add_prune_annotation(context: StepContext, manifest: Json) -> Json:
    if not _has_prune_policy(context, manifest):
        return manifest
    return deep_merge(manifest, {"metadata": {"annotations": {PRUNE_ANNOTATION: "false"}}})


def plan_removal(context: StepContext, dropped_objects: Iterable[Json]) -> RemovalPlan:
    """Classify the live `dropped_objects`, which their step owns but no longer contains."""
    plan = RemovalPlan()
    for live in dropped_objects:
        is_deletable = context.may_delete
        try:
            claim = find_desired_claim(context, ObjectRef.from_manifest(live))
        except CrossbootError as error:
            # A chart that cannot be rendered yet may contain the object. A plan shows the worst.
            if not context.is_plan and not isinstance(error, PermanentError):
                raise
            claim, is_deletable = None, context.is_plan
        if claim:
            plan.to_transfer.append((live, claim))
        elif get_annotation(live, PRUNE_ANNOTATION) == "false" or _has_prune_policy(context, live):
            plan.to_release.append(live)
        else:
            (plan.to_delete if is_deletable else plan.to_defer).append(live)
    return plan


def select_finalized_resources(objects: Iterable[Json]) -> list[Json]:
    """Return the custom resources among `objects` whose deletion requires their controller."""
    return [
        live
        for live in objects
        if live["metadata"].get("finalizers") and is_custom_resource(ObjectRef.from_manifest(live))
    ]


def transfer_object(context: StepContext, live: Json, marker: Marker) -> None:
    """Replace the marker of `live`, and give its owner's fields to the manager of `marker`."""
    context.raise_if_stopped()
    entries = managed_fields.list_installer_entries(live)
    patch = deep_merge(
        managed_fields.build_takeover_patch(live, entries, marker.field_manager),
        {"metadata": MARKER_REMOVAL},
        {"metadata": marker.to_metadata()},
    )
    context.kubernetes.patch_object(ObjectRef.from_manifest(live), patch)


def release_object(context: StepContext, live: Json) -> None:
    """Remove the markers of `live`, after which it is someone else's object."""
    context.raise_if_stopped()
    metadata = deep_merge(
        MARKER_REMOVAL, {"uid": live["metadata"]["uid"], "annotations": {PRUNE_ANNOTATION: None}}
    )
    jobs.remove_finalizer(context.kubernetes, live)
    context.kubernetes.patch_object(ObjectRef.from_manifest(live), {"metadata": metadata})


def delete_object(context: StepContext, live: Json) -> None:
    context.raise_if_stopped()
    jobs.remove_finalizer(context.kubernetes, live)
    context.kubernetes.delete_object(live)


def _has_prune_policy(context: StepContext, manifest: Json) -> bool:
    policies = context.find_policies(ObjectRef.from_manifest(manifest))
    return not all(policy.should_prune for policy in policies)
