"""Implement ownership, recovery and removal for all steps that are Helm releases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.steps.helm import hooks, uninstall
from crossboot.steps.helm.release_objects import ManifestIndex
from crossboot.steps.helm.upgrade import HistoryChangedError, ReleaseUpgrade, is_install
from crossboot.steps.kubernetes.definitions import find_crd, is_custom_resource
from crossboot.steps.kubernetes.managed_object import ManagedObject, build_manifest
from crossboot.steps.kubernetes.markers import Marker, read_marker
from crossboot.steps.kubernetes.ownership import REVISION_LABEL, Claim, ObjectOwner
from crossboot.steps.kubernetes.preserved_fields import select_autoscalers
from crossboot.steps.kubernetes.workloads import CONTROLLER_WORKLOADS
from crossboot.steps.step import (
    ABSENT,
    Observation,
    RemovalRole,
    State,
    report_blocked,
    report_progressing,
)
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.clients.helm.archive import ChartArchive
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext

# An operation that is pending for longer than this has been abandoned: Helm's default is 300 s.
PENDING_TIMEOUT_SECONDS = 330


@dataclass(frozen=True, kw_only=True)
class HelmRelease(ObjectOwner):
    name: str
    namespace: str

    @cached_property
    def template_claim(self) -> Claim:
        """Return the claim to the objects of the chart's templates, hooks included."""
        return Claim(self.id, Marker.from_release(self.namespace, self.name))

    @cached_property
    def crd_claim(self) -> Claim:
        return Claim(self.id, Marker.from_chart_step_id(self.id), is_weak=True)

    @property
    def markers(self) -> tuple[Marker, ...]:
        return self.template_claim.marker, self.crd_claim.marker

    def owns_object(self, live: Json) -> bool:
        return read_marker(live) == self.template_claim.marker and not hooks.is_hook(live)

    def find_claim(self, context: StepContext, ref: ObjectRef) -> Claim | None:
        index = context.pass_cache.get_or_create(
            (ManifestIndex, self.id),
            lambda: self._index_manifests(self.list_desired_manifests(context)),
        )
        return self.template_claim if index.find_manifest(ref) else None

    def list_desired_manifests(self, context: StepContext) -> list[Json]:
        """Return the templates and hooks that the release has once it is up to date."""
        history = self.read_history(context)
        return history[0].objects + history[0].hooks if history else []

    def list_applied_refs(self, context: StepContext) -> list[ObjectRef]:
        history = self.read_history(context)
        manifests = (manifest for revision in history for manifest in revision.objects)
        return [self.resolve_ref(context, manifest) for manifest in manifests]

    def set_desired_manifests(self, context: StepContext, manifests: list[Json]) -> None:
        """Answer `find_claim` from `manifests`, which Helm has just rendered."""
        context.pass_cache.set_value((ManifestIndex, self.id), self._index_manifests(manifests))

    def resolve_ref(self, context: StepContext, manifest: Json) -> ObjectRef:
        ref = ObjectRef.from_manifest(manifest)
        return context.kubernetes.resolve_namespace(ref, self.namespace)

    def build_objects(
        self,
        context: StepContext,
        manifests: Sequence[Json],
        deployed_revision: ReleaseRevision | None,
    ) -> list[ManagedObject]:
        deployed_manifests = deployed_revision.objects if deployed_revision else []
        deployed_index = ManifestIndex(deployed_manifests, self.namespace)
        is_being_adopted = deployed_revision is not None and not self.is_managed(deployed_revision)
        autoscalers = [
            build_manifest(context, self.template_claim, manifest, self.namespace)
            for manifest in select_autoscalers(manifests)
        ]
        return [
            ManagedObject(
                self.template_claim,
                build_manifest(context, self.template_claim, manifest, self.namespace),
                deployed_index.find_manifest(self.resolve_ref(context, manifest)),
                is_being_adopted=is_being_adopted,
                desired_autoscalers=autoscalers,
            )
            for manifest in manifests
        ]

    def read_history(self, context: StepContext) -> list[ReleaseRevision]:
        """Return the revisions from the newest to the last deployed one, or [] if uninstalled."""
        history = context.helm.read_history(self.namespace, self.name)
        return [] if history and history[0].status == "uninstalled" else history

    def is_managed(self, revision: ReleaseRevision) -> bool:
        return REVISION_LABEL in revision.labels

    def is_created_by_crossboot(self, revision: ReleaseRevision) -> bool:
        return revision.labels.get(REVISION_LABEL) == str(revision.number)

    def is_finished_revision(self, context: StepContext, revision: ReleaseRevision) -> bool:
        """Return whether this reconciliation ran Helm for `revision`, and Helm has exited."""
        return (self.namespace, self.name, revision.number) in context.helm.finished_revisions

    def observe_revision_status(
        self, context: StepContext, revision: ReleaseRevision
    ) -> Observation | None:
        """Return None if `revision` is deployed and managed or adoptable, else the obstacle."""
        if not self.is_managed(revision) and not context.overrides.can_adopt(self.id):
            message = f"release {self.namespace}/{self.name} is not managed by crossboot"
            return report_blocked(Reason.NOT_MANAGED, message)
        if self._is_operation_in_progress(context, revision):
            return report_progressing(Reason.ANOTHER_WRITER, f"the release is {revision.status}")
        if revision.status != "deployed":
            message = f"the release's latest revision has the status {revision.status}"
            is_drift = not self.is_created_by_crossboot(revision)
            return Observation(State.OUTDATED, Reason.HELM_INTERRUPTED, message, is_drift=is_drift)
        return None

    def adopt_release(
        self, context: StepContext, revision: ReleaseRevision, labels: Mapping[str, str]
    ) -> None:
        """Label `revision` as managed, and with `labels`, without running Helm."""
        context.helm.label_revision(revision, {REVISION_LABEL: "adopted", **labels})

    def upgrade_release(
        self,
        context: StepContext,
        archive: ChartArchive,
        values: Json,
        labels: Mapping[str, str],
        description: str = "",
    ) -> None:
        """Install or upgrade the release, after recovering from an interrupted Helm operation."""
        # An error may quote a live object, which has the values of an earlier revision.
        context.register_release_secrets(self.namespace, self.name)
        self._recover_history(context)
        try:
            self._run_helm(context, archive, values, labels, description)
        except HistoryChangedError:
            self._run_helm(context, archive, values, labels, description)

    def get_removal_role(self, context: StepContext) -> RemovalRole:
        history = context.helm.read_history(self.namespace, self.name)
        refs = [ObjectRef.from_manifest(item) for revision in history for item in revision.objects]
        crds = filter(None, (find_crd(context, ref) for ref in refs if is_custom_resource(ref)))
        if any(ref.group_kind in CONTROLLER_WORKLOADS for ref in refs):
            # The release removes the instances of its own CRDs before its workloads by itself.
            crds = filter(lambda crd: read_marker(crd) not in self.markers, crds)
        return RemovalRole(
            resource_groups=frozenset(crd["spec"]["group"] for crd in crds),
            # An operator may also run in a workload that a hook or a custom resource creates.
            has_workloads=bool(history),
        )

    def observe_removal(self, context: StepContext) -> Observation:
        # An interrupted uninstall leaves revisions behind, and they contain the release's values.
        history = context.helm.read_history(self.namespace, self.name)
        if not history or not self.is_managed(history[0]):
            return ABSENT
        if self._is_operation_in_progress(context, history[0]):
            return report_progressing(Reason.ANOTHER_WRITER, f"the release is {history[0].status}")
        return uninstall.observe_uninstall(context, self, history)

    def remove(self, context: StepContext) -> None:
        history = context.helm.read_history(self.namespace, self.name)
        if history and self.is_managed(history[0]):
            uninstall.uninstall_release(context, self, history)

    def _index_manifests(self, manifests: list[Json]) -> ManifestIndex:
        templates = [manifest for manifest in manifests if not hooks.is_hook(manifest)]
        executed_hooks = hooks.select_hooks(manifests, "install", "upgrade", "delete")
        return ManifestIndex(templates + executed_hooks, self.namespace)

    def _recover_history(self, context: StepContext) -> None:
        """End an operation that a killed Helm left unfinished, because it blocks the next one."""
        history = self.read_history(context)
        if history and history[0].status.startswith("pending"):
            context.helm.set_status(history[0], "failed")
        elif history and history[0].status == "uninstalling":
            # Finishing the uninstall would delete objects that the release contains again.
            context.helm.set_status(history[0], "uninstalled")

    def _run_helm(
        self,
        context: StepContext,
        archive: ChartArchive,
        values: Json,
        labels: Mapping[str, str],
        description: str,
    ) -> None:
        helm = context.helm
        # Helm continues the numbering of an uninstalled release whose history was kept.
        history = helm.read_history(self.namespace, self.name)
        revision_number = history[0].number + 1 if history else 1
        labels = {REVISION_LABEL: str(revision_number), **labels}
        upgrade = ReleaseUpgrade(context, self, history)
        run_command = helm.install_release if is_install(history) else helm.upgrade_release
        try:
            run_command(
                self.namespace, self.name, archive, values, labels, description, upgrade.post_render
            )
        finally:
            helm.finished_revisions.add((self.namespace, self.name, revision_number))
        upgrade.finish_upgrade()

    def _is_operation_in_progress(self, context: StepContext, revision: ReleaseRevision) -> bool:
        """Return whether another installer's Helm process may still be working on `revision`."""
        # crossboot runs Helm only while it holds the Lease, and Helm is killed together with it.
        if not revision.status.startswith("pending") or self.is_created_by_crossboot(revision):
            return False
        return context.kubernetes.get_server_time() - revision.started_at < PENDING_TIMEOUT_SECONDS
