"""Keep Helm from deleting any object that crossboot has not cleared for deletion."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from crossboot.objects import ObjectRef, get_annotation
from crossboot.steps.helm.release_objects import ManifestIndex, map_objects
from crossboot.steps.kubernetes import removal
from crossboot.steps.kubernetes.markers import MarkerKind, read_marker
from crossboot.steps.kubernetes.object import Object
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext
    from crossboot.steps.helm.base import HelmRelease


def plan_dropped_objects(
    context: StepContext,
    release: HelmRelease,
    history: Sequence[ReleaseRevision],
    retained_index: ManifestIndex,
) -> removal.RemovalPlan:
    """Classify the objects of `history` that `release` owns and `retained_index` lacks."""
    refs = (
        release.resolve_ref(context, manifest)
        for revision in history
        for manifest in revision.objects
    )
    # The string form omits the API version, which may differ between revisions.
    dropped_refs = {str(ref): ref for ref in refs if not retained_index.find_manifest(ref)}
    owned_objects = [
        live
        for live in map_objects(context.kubernetes.find_object, dropped_refs.values())
        if live and read_marker(live) == release.template_claim.marker
    ]
    plan = removal.plan_removal(context, owned_objects)
    for live in list(plan.to_defer):
        if _has_keep_policy(live):
            plan.to_defer.remove(live)
    for live in list(plan.to_delete):
        if _has_keep_policy(live):
            plan.to_delete.remove(live)
        elif (live["kind"], live["metadata"]["name"]) == ("Namespace", release.namespace):
            # It contains the release's history, so it is deleted afterwards, as a step of its own.
            plan.to_delete.remove(live)
            plan.to_defer.append(live)
    return plan


def detach_retained_objects(context: StepContext, plan: removal.RemovalPlan) -> None:
    """Give every object that `plan` does not delete to its next owner."""
    for live, claim in plan.to_transfer:
        if claim.marker.kind is MarkerKind.RELEASE:
            # That release may never be applied, and then nothing would list the object.
            _convert_to_prune_candidate(context, live)
        else:
            removal.transfer_object(context, live, claim.marker)
    for live in plan.to_defer:
        _convert_to_prune_candidate(context, live)
    for live in plan.to_release:
        removal.release_object(context, live)


def filter_history(
    context: StepContext, history: Sequence[ReleaseRevision], should_keep: Callable[[Json], bool]
) -> bool:
    """Remove the manifests that fail `should_keep` from `history`. Return whether there were any.

    Helm deletes every object that it has recorded, whoever owns it by then.
    """
    has_changed = False
    for revision in history:
        if (manifests := list(filter(should_keep, revision.objects))) != revision.objects:
            context.raise_if_stopped()
            context.helm.replace_manifest(revision, manifests, is_chart_output=False)
            has_changed = True
    return has_changed


def _convert_to_prune_candidate(context: StepContext, live: Json) -> None:
    """Make `live` an obsolete `Object` step, for another step to take over or a prune to delete."""
    step = Object(manifest=ObjectRef.from_manifest(live).to_manifest())
    context.inventory.add_prune_candidate(step)
    removal.transfer_object(context, live, step.claim.marker)


def _has_keep_policy(live: Json) -> bool:
    return get_annotation(live, "helm.sh/resource-policy") == "keep"
