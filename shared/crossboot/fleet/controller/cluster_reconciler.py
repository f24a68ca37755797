"""Runs the engine against one cluster of the fleet."""

from dataclasses import dataclass, field, replace

from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.cluster import ClusterInfo
from crossboot.engine.engine import Engine
from crossboot.engine.inventory import to_entries
from crossboot.engine.inventory_writer import INVENTORY_ADOPT_ID
from crossboot.engine.report import Phase, Report
from crossboot.engine.scheduler import Timeouts
from crossboot.errors import PermanentError
from crossboot.fleet.controller.child_sync import track_child_destruction
from crossboot.fleet.controller.cluster_context import RESTRICTED_ENDPOINT_REASONS, ClusterContext
from crossboot.fleet.store import transitions
from crossboot.fleet.store.models import ClusterRecord, DeregistrationMode
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.fleet.store.run_lease import RunLease
from crossboot.fleet.store.stored_charts import StoredCharts
from crossboot.hub.claims import list_claim_statuses
from crossboot.hub.rendering import ChildRenderer
from crossboot.reasons import Reason
from crossboot.render.graph import StepGraph
from crossboot.steps.context import Overrides, StepContext
from crossboot.steps.kubernetes.policy import ObjectPolicy
from crossboot.steps.registry import STEP_KINDS
from crossboot.values import Json

INACCESSIBLE_REASONS = (
    Reason.NOT_IN_FLEET,
    Reason.CHILD_VANISHED,
    Reason.ACCESS_DENIED,
    *RESTRICTED_ENDPOINT_REASONS,
)
DEREGISTERED_WITHOUT_ACCESS = Report(
    Phase.REMOVED, message="deregistered without connecting to the cluster"
)


@dataclass
class ClusterReconciler:
    cluster: ClusterContext
    lease: RunLease
    timeouts: Timeouts
    # Set by `reconcile_steps` for a hub.
    claim_statuses: list[Json] = field(default_factory=list)

    def reconcile_steps(self) -> Report:
        """Apply the desired revision or, under `drift: report`, check the cluster against it."""
        cluster = self.cluster
        cluster_info, kubernetes = cluster.inspect_cluster(), cluster.get_client()
        graph, may_prune = self._render_graph(cluster_info)
        steps = [*graph.steps, *cluster.installation.options.additional_steps]
        external_entries = to_entries(step for step in steps if step.is_external)

        def record_intent(record: ClusterRecord) -> ClusterRecord:
            record = transitions.set_cluster_info(record, cluster_info)
            return transitions.add_external_resources(record, external_entries)

        # This precedes every write, so that a cleanup is possible after the cluster's deletion.
        self.lease.update_record(record_intent)
        engine = self._create_engine(cluster_info, kubernetes, graph.policies)
        is_drift_check = self._is_drift_check()
        may_prune = may_prune and not is_drift_check
        engine = replace(engine, context=replace(engine.context, may_delete=not is_drift_check))
        profile = cluster.find_profile()
        if is_drift_check and profile and profile.drift == "report":
            report = engine.check_drift(steps)
        else:
            with track_child_destruction(cluster, engine, steps):
                report = engine.apply_steps(steps, prune=may_prune)
            if report.phase is Phase.READY and may_prune:
                self.lease.update_record(
                    lambda record: transitions.prune_external_resources(record, external_entries)
                )
        if graph.context.is_hub:
            self.claim_statuses = list_claim_statuses(graph, kubernetes)
        return report

    def remove_external_resources(self) -> Report:
        """Remove what crossboot created outside a cluster that no longer exists."""
        return self._create_engine(self.cluster.record.cluster_info, None).remove_steps([])

    def deregister_cluster(self) -> Report:
        cluster, record = self.cluster, self.cluster.record
        try:
            # The UID is stored before the first write, so without it nothing was installed.
            is_installed = bool(record.cluster_info.uid)
            report = self._release_inventory() if is_installed else DEREGISTERED_WITHOUT_ACCESS
            eks_cluster = cluster.describe_eks_cluster() if report.phase is Phase.REMOVED else None
        except PermanentError as error:
            keeps_resources = record.spec.deregistration_mode is DeregistrationMode.KEEP
            if keeps_resources and error.reason in INACCESSIBLE_REASONS:
                return DEREGISTERED_WITHOUT_ACCESS
            raise
        if eks_cluster and eks_cluster.is_active and eks_cluster.supports_access_entries:
            member = cluster.installation.get_member_session(record.cluster_info.account)
            eks_cluster.delete_access_entry(member.role_arn)
        return report

    def _release_inventory(self) -> Report:
        engine = self._create_engine(self.cluster.inspect_cluster(), self.cluster.get_client())
        if self.cluster.record.spec.deregistration_mode is DeregistrationMode.REMOVE:
            with track_child_destruction(self.cluster, engine, []):
                return engine.remove_steps([], everything=True)
        engine.transfer_to_local_owner()
        return Report(Phase.REMOVED, message="deregistered, with everything left installed")

    def _is_drift_check(self) -> bool:
        """Return whether neither a new revision nor a command has asked for a change."""
        record = self.cluster.record
        has_been_ready = record.status.last_ready_revision == record.spec.desired_revision
        return has_been_ready and not record.spec.force_repair

    def _render_graph(self, cluster_info: ClusterInfo) -> tuple[StepGraph, bool]:
        """Return the graph, and whether the steps that have left it may be pruned."""
        cluster, record = self.cluster, self.cluster.record
        renderer = RevisionRenderer(cluster.load_revision())
        if record.parent is None:
            return renderer.render_profile(record.spec.profile, cluster_info), True
        hub = cluster.get_parent_context()
        child_renderer = ChildRenderer(record.parent, renderer.render_record(hub.record))
        console_url = child_renderer.find_console_url(hub.get_client)
        cluster_info = replace(cluster_info, console_url=console_url)
        graph = renderer.render_profile(record.spec.profile, cluster_info, child_renderer)
        return graph, not child_renderer.is_claim_removed

    def _create_engine(
        self,
        cluster_info: ClusterInfo,
        kubernetes: KubernetesClient | None,
        policies: tuple[ObjectPolicy, ...] = (),
    ) -> Engine:
        cluster, installation = self.cluster, self.cluster.installation
        # A confirmation that arrives during this reconciliation applies to the next one.
        spec, profile = self.lease.initial_record.spec, cluster.find_profile()
        adopt_patterns = list(profile.adopt) if profile else []
        if spec.adopt_inventory:
            adopt_patterns.append(INVENTORY_ADOPT_ID)
        context = StepContext(
            cluster_info,
            kubernetes,
            cluster.get_member_session(),
            cluster.secrets,
            StoredCharts(installation.revisions, cluster.load_revision()),
            Overrides(tuple(adopt_patterns), spec.confirmed_deletions),
            policies=policies,
        )
        additional_kinds = {step.kind: type(step) for step in installation.options.additional_steps}
        return Engine(
            context,
            installation.inventory_owner,
            self.timeouts,
            self.lease.record.status.external_resources,
            {**STEP_KINDS, **additional_kinds},
        )
