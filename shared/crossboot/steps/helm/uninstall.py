"""Uninstall a Helm release, deleting only the objects that may be deleted."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from crossboot.errors import CrossbootError, PermanentError, TemporaryError
from crossboot.objects import ObjectRef, is_deleting
from crossboot.reasons import Reason
from crossboot.steps.helm import dropped_objects, hooks
from crossboot.steps.helm.release_objects import ManifestIndex
from crossboot.steps.helm.revision_notes import RevisionNotes
from crossboot.steps.kubernetes import jobs, removal
from crossboot.steps.kubernetes.definitions import build_crd_ref
from crossboot.steps.kubernetes.deletion_protection import check_deletion_protection
from crossboot.steps.kubernetes.ownership import find_desired_claim
from crossboot.steps.step import PRESENT, Observation, report_progressing
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext
    from crossboot.steps.helm.base import HelmRelease


def observe_uninstall(
    context: StepContext, release: HelmRelease, history: Sequence[ReleaseRevision]
) -> Observation:
    """Return `PRESENT` if the release may be uninstalled now. Raise if it is protected."""
    objects_to_delete = _plan_uninstall(context, release, history).to_delete
    check_deletion_protection(context, [release.id], objects_to_delete)
    hooks.check_hooks(context, release, history, _select_delete_hooks(context, release, history))
    finalized_resources = removal.select_finalized_resources(objects_to_delete)
    if finalized_resources and all(map(is_deleting, finalized_resources)):
        ref = ObjectRef.from_manifest(finalized_resources[0])
        return report_progressing(Reason.DELETING, f"{ref} is being deleted")
    return PRESENT


def uninstall_release(
    context: StepContext, release: HelmRelease, history: Sequence[ReleaseRevision]
) -> None:
    plan = _plan_uninstall(context, release, history)
    dropped_objects.detach_retained_objects(context, plan)
    # Their controller may be in the release, so it is uninstalled after they are gone.
    if finalized_resources := removal.select_finalized_resources(plan.to_delete):
        for live in finalized_resources:
            removal.delete_object(context, live)
        return
    # Helm deletes only the objects of the newest revision, so the others are deleted here. So
    # are aggregated ClusterRoles: if one is deleted together with the roles that it aggregates,
    # Kubernetes may recreate it without an owner.
    deletion_index = ManifestIndex(plan.to_delete, release.namespace)

    def can_helm_delete(manifest: Json) -> bool:
        ref = release.resolve_ref(context, manifest)
        is_served = context.kubernetes.find_resource(ref.api_version, ref.kind) is not None
        is_deleted = deletion_index.find_manifest(ref) is not None
        return is_served and is_deleted and "aggregationRule" not in manifest

    helm_index = ManifestIndex(filter(can_helm_delete, history[0].objects), release.namespace)
    for live in plan.to_delete:
        if helm_index.find_manifest(ObjectRef.from_manifest(live)):
            jobs.remove_finalizer(context.kubernetes, live)
        else:
            removal.delete_object(context, live)
    # The filtered revision no longer shows that another step has taken objects over.
    if hooks.select_hooks(history[0].hooks, "delete") and not _select_delete_hooks(
        context, release, history
    ):
        context.helm.remove_hooks(history[0])
        history = context.helm.read_history(release.namespace, release.name)
    dropped_objects.filter_history(context, history[:1], can_helm_delete)
    _run_helm_uninstall(context, release, history)


def _select_delete_hooks(
    context: StepContext, release: HelmRelease, history: Sequence[ReleaseRevision]
) -> list[Json]:
    """Return the delete hooks, or none if they might clean up what a desired step contains."""
    delete_hooks = hooks.select_hooks(history[0].hooks, "delete")
    notes = RevisionNotes.from_revision(history[0]) or RevisionNotes()
    manifests = (*history[0].objects, *delete_hooks)
    refs = [release.resolve_ref(context, item) for item in manifests if item["kind"] != "Namespace"]
    refs += map(build_crd_ref, notes.crd_names)
    try:
        has_successor = bool(delete_hooks) and any(find_desired_claim(context, ref) for ref in refs)
    except CrossbootError:
        # A plan cannot render a chart that depends on changes that have not been applied.
        if not context.is_plan:
            raise
        has_successor = True
    return [] if has_successor else delete_hooks


def _plan_uninstall(
    context: StepContext, release: HelmRelease, history: Sequence[ReleaseRevision]
) -> removal.RemovalPlan:
    empty_index = ManifestIndex([], release.namespace)
    return dropped_objects.plan_dropped_objects(context, release, history, empty_index)


def _run_helm_uninstall(
    context: StepContext, release: HelmRelease, history: Sequence[ReleaseRevision]
) -> None:
    try:
        context.helm.uninstall_release(release.namespace, release.name)
    except PermanentError as error:
        remaining_objects = _plan_uninstall(context, release, history).to_delete
        is_repeated_failure = history[0].status == "uninstalling" and not remaining_objects
        if "failed to delete release" not in error.message or is_repeated_failure:
            raise
        # Helm omits the cause. Deleting the objects directly either succeeds or reveals it.
        for live in remaining_objects:
            removal.delete_object(context, live)
        raise TemporaryError(Reason.UNAVAILABLE, error.message) from None
