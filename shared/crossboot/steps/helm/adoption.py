"""Take over the objects of a release that another installer created, and preview that."""

from dataclasses import replace
from typing import TYPE_CHECKING

from crossboot.errors import CrossbootError
from crossboot.objects import ObjectRef
from crossboot.steps.helm import release_objects
from crossboot.steps.helm.upgrade import ReleaseUpgrade
from crossboot.steps.kubernetes.markers import read_marker
from crossboot.steps.kubernetes.ownership import Ownership
from crossboot.steps.step import Change, Observation

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext
    from crossboot.steps.helm.release import Release


def adopt_objects(context: StepContext, release: Release, history: list[ReleaseRevision]) -> None:
    """Take over the fields of the release's objects. Unless an upgrade follows, apply them too."""
    is_current = release.is_current(context, history)
    for managed_object in release.build_objects(context, history[-1].objects, history[-1]):
        live = managed_object.read_live(context)
        if live is None or read_marker(live) != release.template_claim.marker:
            continue
        if is_current:
            managed_object.apply(context)
        else:
            managed_object.take_over_fields(context, live, Ownership.OWNED)


def add_preview(
    context: StepContext, release: Release, history: list[ReleaseRevision], observation: Observation
) -> Observation:
    """In a plan, make the checks of an upgrade, and add its adoptions and deletions."""
    if not context.is_plan:
        return observation
    is_current = release.is_current(context, history)
    try:
        crds = release.list_crd_objects(context, history)
        manifests = history[0].objects if is_current else release.render_manifests(context, history)
    except CrossbootError as error:
        # The chart may need an API or a secret that another step has yet to create.
        return replace(observation, message=f"objects not compared: {error.message}")
    checked_objects, plan = ReleaseUpgrade(context, release, history).check_manifests(manifests)
    adopted_objects = [
        checked.managed_object
        for checked in checked_objects
        if checked.live and checked.managed_object.is_takeover(checked.ownership)
    ]
    for crd in crds:
        live = crd.read_live(context)
        if live and crd.check_ownership(context, live) is Ownership.TRANSFERABLE:
            adopted_objects.append(crd)
    results = release_objects.observe_objects(context, adopted_objects)
    deleted_refs = map(ObjectRef.from_manifest, plan.to_delete)
    deletions = (Change(str(ref), "present", None) for ref in deleted_refs)
    diff = (*observation.diff, *release_objects.list_changes(results), *deletions)
    return replace(observation, diff=diff)
