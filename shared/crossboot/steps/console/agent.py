"""Install the Console agent.

The agent upgrades itself, so crossboot does not modify it while Console receives its pings.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from crossboot.chart import Chart
from crossboot.credentials import mask_inline_credentials
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.secrets import SecretRef
from crossboot.steps.console.agent_values import build_agent_values
from crossboot.steps.console.cluster import ConsoleCluster
from crossboot.steps.helm import release_objects
from crossboot.steps.helm.base import HelmRelease
from crossboot.steps.helm.chart_crds import apply_crds
from crossboot.steps.helm.release_values import register_credentials
from crossboot.steps.kubernetes.workloads import observe_workload_health
from crossboot.steps.step import (
    ABSENT,
    Observation,
    RemovalRole,
    State,
    report_blocked,
    report_outdated,
    report_progressing,
)
from crossboot.values import Json, compute_digest, get_nested, omit_empty

if TYPE_CHECKING:
    from crossboot.clients.helm.archive import ChartArchive
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext

# Console uses the same release name and namespace when it upgrades the agent.
NAME, NAMESPACE = "deploy-operator", "plrl-deploy-operator"
API_GROUP = "deployments.plural.sh"
DEPLOYMENT = ObjectRef("apps/v1", "Deployment", "deployment-operator", NAMESPACE)
REPOSITORY, CHART = "https://pluralsh.github.io/deployment-operator", "deployment-operator"
# A release label with the digest of the last ping time before the install. A ping with another
# digest is newer than the install, regardless of clock skew.
PREVIOUS_PING_LABEL = "crossboot/earlier-ping"


@dataclass(frozen=True, kw_only=True)
class Agent(HelmRelease):
    kind = "Agent"

    name: str = NAME
    namespace: str = NAMESPACE
    # None only in a step restored for removal.
    cluster: ConsoleCluster | None = None
    # None selects the chart that Console provides.
    chart: Chart | None = None
    values: Json = field(default_factory=dict)
    # YAML documents, merged in order. They override Console's global values, and `values`
    # overrides them.
    values_from: tuple[SecretRef, ...] = ()

    @property
    def id(self) -> str:
        return "Agent"

    def to_spec(self) -> Json:
        overrides = omit_empty(
            chart=self.chart and str(self.chart), values=mask_inline_credentials(self.values)
        )
        sources = omit_empty(valuesFrom=list(map(str, self.values_from)))
        return {"name": self.name, "namespace": self.namespace, **overrides, **sources}

    def to_identity(self) -> Json:
        return {}

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls()

    def observe(self, context: StepContext) -> Observation:
        history = self.read_history(context)
        if not history:
            return self._detect_unmanaged_agent(context) or ABSENT
        revision = history[0]
        if observation := self.observe_revision_status(context, revision):
            return observation
        if not self.is_managed(revision):
            return report_outdated("to be adopted")
        record = self._console_cluster.find_record(context)
        if record is None or revision.values.get("clusterId", record["id"]) != record["id"]:
            return report_outdated("the agent's Console record no longer exists")
        return self._observe_agent_health(context, revision, record)

    def apply(self, context: StepContext) -> None:
        history = self.read_history(context)
        if history and not self.is_managed(history[0]):
            self.adopt_release(context, history[0], {})
            return
        record = self._console_cluster.require_record(context)
        archive = self._fetch_archive(context)
        values = self._build_values(context, record)
        apply_crds(context, self.crd_claim, archive, values)
        labels = {PREVIOUS_PING_LABEL: compute_digest(record["pingedAt"])}
        self.upgrade_release(context, archive, values, labels)

    def get_removal_role(self, context: StepContext) -> RemovalRole:
        return replace(super().get_removal_role(context), controlled_group=API_GROUP)

    @property
    def _console_cluster(self) -> ConsoleCluster:
        assert self.cluster, "a step that was restored for removal cannot be applied"
        return self.cluster

    def _observe_agent_health(
        self, context: StepContext, revision: ReleaseRevision, record: Json
    ) -> Observation:
        deployment = context.kubernetes.get_object(DEPLOYMENT)
        if deployment is None or not deployment["spec"]["replicas"]:
            return report_outdated("the agent's Deployment is missing or scaled to zero")
        deployment_health = observe_workload_health(context.kubernetes, deployment)
        if _has_pinged_since_install(record, revision):
            return deployment_health
        if self._needs_reinstall(context, revision, record):
            return report_outdated("the agent does not ping, and differs from a new installation")
        if deployment_health.state is not State.READY:
            return deployment_health
        pinged_at = record["pingedAt"]
        ping_status = f"last pinged at {pinged_at}" if pinged_at else "has never pinged"
        return report_progressing(Reason.AGENT_SILENT, f"the agent is running, but {ping_status}")

    def _detect_unmanaged_agent(self, context: StepContext) -> Observation | None:
        """Return a blocked observation if an agent that cannot be adopted is installed."""
        selector = f"app.kubernetes.io/name={DEPLOYMENT.name}"
        for deployment in context.kubernetes.list_objects(
            "apps/v1", "Deployment", labels=selector, full=False
        ):
            ref = ObjectRef.from_manifest(deployment)
            if ref != DEPLOYMENT or not context.overrides.can_adopt(self.id):
                return report_blocked(Reason.NOT_MANAGED, f"an agent is already running as {ref}")
        return None

    def _needs_reinstall(
        self, context: StepContext, revision: ReleaseRevision, record: Json
    ) -> bool:
        """Return whether reinstalling would change the agent, such as its expired deploy token."""
        if self.is_finished_revision(context, revision):
            return False

        def has_differences() -> bool:
            if revision.values != self._build_values(context, record):
                return True
            objects = self.build_objects(context, revision.objects, revision)
            results = release_objects.observe_objects(context, objects)
            return any(observation.needs_write for _, observation in results)

        return context.cache.get_or_create((self.id, revision.number), has_differences)

    def _build_values(self, context: StepContext, record: Json) -> Json:
        layers = [(str(source), context.secrets.read_bytes(source)) for source in self.values_from]
        register_credentials(context.secrets.redactor, self.values, ())
        console = self._console_cluster.get_console(context)
        return build_agent_values(console, record, layers, self.values)

    def _fetch_archive(self, context: StepContext) -> ChartArchive:
        from crossboot.clients.helm.archive import ChartArchive
        from crossboot.clients.helm.repositories import ChartRepositories

        console = self._console_cluster.get_console(context)
        if self.chart is None and (data := console.fetch_agent_chart()):
            return ChartArchive(data, "Console's agent chart")
        # Console determines the version, so a fleet revision cannot store this chart in advance.
        version = get_nested(console.fetch_settings(), "agentVsn").removeprefix("v")
        repositories = ChartRepositories(None, context.secrets, context.stop.is_set)
        return repositories.fetch_archive(self.chart or Chart(CHART, REPOSITORY), version)


def _has_pinged_since_install(record: Json, revision: ReleaseRevision) -> bool:
    """Return whether the Console `record` is healthy, with a ping newer than `revision`."""
    if not record["pingedAt"] or not record["healthy"]:
        return False
    return compute_digest(record["pingedAt"]) != revision.labels.get(PREVIOUS_PING_LABEL)
