"""Check and adjust the manifests of one Helm install or upgrade, before Helm applies them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING

from crossboot.errors import PermanentError, TemporaryError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.steps.helm import dropped_objects, hooks, webhooks
from crossboot.steps.helm.release_objects import ManifestIndex, map_objects
from crossboot.steps.kubernetes import jobs, normalization, removal
from crossboot.steps.kubernetes.deletion_protection import check_deletion_protection
from crossboot.steps.kubernetes.managed_object import ManagedObject, build_manifest
from crossboot.steps.kubernetes.markers import read_marker
from crossboot.steps.kubernetes.ownership import Ownership
from crossboot.steps.kubernetes.workloads import CONTROLLER_WORKLOADS
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext
    from crossboot.steps.helm.base import HelmRelease


class HistoryChangedError(TemporaryError):
    """Helm has to start again, because it has already read the history that was just edited."""


@dataclass(frozen=True)
class CheckedObject:
    managed_object: ManagedObject
    live: Json | None
    ownership: Ownership


def is_install(history: Sequence[ReleaseRevision]) -> bool:
    """Return whether the release has never been deployed, or not since it was uninstalled."""
    revisions = takewhile(lambda revision: not _was_uninstalled(revision), history)
    return not any(revision.status in ("deployed", "superseded") for revision in revisions)


def _was_uninstalled(revision: ReleaseRevision) -> bool:
    # An install changes the status of the uninstalled revision, and sets this description.
    return revision.status == "uninstalled" or revision.description == "superseded by new release"


class ReleaseUpgrade:
    def __init__(
        self, context: StepContext, release: HelmRelease, history: Sequence[ReleaseRevision]
    ) -> None:
        self._context, self._release, self._history = context, release, history
        is_deployed = bool(history) and history[-1].status == "deployed"
        self._deployed_revision = history[-1] if is_deployed else None
        self._adjusted_objects: list[ManagedObject] = []
        self._transferred_objects: list[ManagedObject] = []
        self._relaxed_objects: list[ManagedObject] = []
        self._groups_before_hooks: set[str] = set()
        self._templates: list[Json] = []
        self._has_replaced_templates = False

    def check_manifests(
        self, manifests: list[Json]
    ) -> tuple[list[CheckedObject], removal.RemovalPlan]:
        """Raise `PermanentError` if applying `manifests` is not allowed. Write nothing."""
        context, release = self._context, self._release
        release.set_desired_manifests(context, manifests)
        templates = [manifest for manifest in manifests if not hooks.is_hook(manifest)]
        objects = release.build_objects(context, templates, self._deployed_revision)
        checked_objects = map_objects(self._check_object, objects)
        operation = "install" if is_install(self._history) else "upgrade"
        hooks.check_hooks(context, release, self._history, hooks.select_hooks(manifests, operation))
        retained_index = ManifestIndex(manifests, release.namespace)
        plan = dropped_objects.plan_dropped_objects(context, release, self._history, retained_index)
        try:
            check_deletion_protection(context, [release.id], plan.to_delete)
        except PermanentError as error:
            message = f"the upgrade would delete objects: {error.message}"
            raise PermanentError(error.reason, message) from None
        return checked_objects, plan

    def post_render(self, manifests: list[Json]) -> list[Json | None]:
        """Prepare the cluster for `manifests`, and return what Helm should apply for each."""
        checked_objects, plan = self.check_manifests(manifests)
        self._templates = [manifest for manifest in manifests if not hooks.is_hook(manifest)]
        self._groups_before_hooks = webhooks.list_groups_before_hooks(manifests)
        self._finalize_dropped_resources(plan)
        self._handle_dropped_objects(plan)
        pairs = zip(self._templates, checked_objects, strict=True)
        prepared_templates = map_objects(lambda pair: self._prepare_template(*pair), pairs)
        self._has_replaced_templates = prepared_templates != self._templates
        applied_templates = iter(prepared_templates)
        object_ids = {str(checked.managed_object.ref) for checked in checked_objects}
        self._context.inventory.trim_records(self._release.id, object_ids)
        return [
            self._prepare_hook(manifest) if hooks.is_hook(manifest) else next(applied_templates)
            for manifest in manifests
        ]

    def finish_upgrade(self) -> None:
        """Record the chart's own manifests, if adjusted ones were applied, for drift checks."""
        context, release = self._context, self._release
        for managed_object in self._transferred_objects:
            # The previous owner may have dropped the object, and marked it, while Helm was running.
            live = managed_object.read_live(context)
            if live and read_marker(live) != managed_object.claim.marker:
                managed_object.apply(context)
        for managed_object in self._relaxed_objects:
            managed_object.apply(context)
        if not self._has_replaced_templates:
            return
        for managed_object in self._adjusted_objects:
            managed_object.finish_apply(context)
        # This write comes last, because it marks the upgrade as complete.
        [revision] = context.helm.read_history(release.namespace, release.name)
        manifests = list(map(normalization.normalize_manifest, self._templates))
        context.helm.replace_manifest(revision, manifests, is_chart_output=True)

    def _check_object(self, managed_object: ManagedObject) -> CheckedObject:
        live = managed_object.read_live(self._context)
        ownership = managed_object.check_ownership(self._context, live)
        return CheckedObject(managed_object, live, ownership)

    def _finalize_dropped_resources(self, plan: removal.RemovalPlan) -> None:
        """Delay an upgrade that deletes a workload until the dropped custom resources are gone."""
        dropped_kinds = {ObjectRef.from_manifest(live).group_kind for live in plan.to_delete}
        resources = removal.select_finalized_resources(plan.to_delete)
        if not resources or dropped_kinds.isdisjoint(CONTROLLER_WORKLOADS):
            return
        for live in resources:
            removal.delete_object(self._context, live)
        ref = ObjectRef.from_manifest(resources[0])
        raise TemporaryError(Reason.DELETING, f"{ref} is being deleted")

    def _handle_dropped_objects(self, plan: removal.RemovalPlan) -> None:
        context, release = self._context, self._release
        dropped_objects.detach_retained_objects(context, plan)
        helm_index = ManifestIndex([*self._templates, *plan.to_delete], release.namespace)

        def can_helm_modify(manifest: Json) -> bool:
            ref = release.resolve_ref(context, manifest)
            # Helm fails on a revision that contains a kind that is no longer served.
            is_served = context.kubernetes.find_resource(ref.api_version, ref.kind) is not None
            return is_served and helm_index.find_manifest(ref) is not None

        # Helm compares with the deployed revision or, if an upgrade finds none, with the newest.
        base_revisions = (
            [] if is_install(self._history) else [self._deployed_revision or self._history[0]]
        )
        base_manifests = (manifest for revision in base_revisions for manifest in revision.objects)
        base_index = ManifestIndex(filter(can_helm_modify, base_manifests), release.namespace)
        for live in plan.to_delete:
            if base_index.find_manifest(ObjectRef.from_manifest(live)):
                jobs.remove_finalizer(context.kubernetes, live)
            else:
                # Only a failed revision has the object, so Helm would orphan it.
                removal.delete_object(context, live)
        if dropped_objects.filter_history(context, base_revisions, can_helm_modify):
            raise HistoryChangedError(Reason.UNAVAILABLE, "the release's history keeps changing")

    def _prepare_template(self, template: Json, checked: CheckedObject) -> Json | None:
        managed_object = checked.managed_object
        if checked.ownership is Ownership.TRANSFERABLE:
            self._transferred_objects.append(managed_object)
        manifest = managed_object.prepare_apply(self._context, checked.live, checked.ownership)
        if manifest and (checked.live is None or is_install(self._history)):
            relaxed_manifest = webhooks.relax_webhooks(manifest, self._groups_before_hooks)
            if relaxed_manifest != manifest:
                self._relaxed_objects.append(managed_object)
                manifest = relaxed_manifest
        if manifest == managed_object.manifest:
            return normalization.normalize_manifest(template)
        self._adjusted_objects.append(managed_object)
        return manifest

    def _prepare_hook(self, hook: Json) -> Json:
        """Return `hook` with the release's marker, which identifies its object on later runs."""
        release = self._release
        manifest = build_manifest(self._context, release.template_claim, hook, release.namespace)
        return normalization.split_aliased_ports(manifest)[0]
