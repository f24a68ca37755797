"""Renders a PluralCrossplaneCluster, which registers a hub's child cluster in Plural Console."""

from typing import Self

from pydantic import Field, model_validator

from crossboot.documents.model import DnsLabel, DocumentModel, JsonValues, ObjectName
from crossboot.objects import ObjectRef
from crossboot.secrets import SecretRef, Source
from crossboot.stacks.console import AgentFields, ConsoleClusterFields
from crossboot.stacks.stack import RenderContext, RenderError, Stack, StackSpec
from crossboot.steps.console.agent import Agent
from crossboot.steps.console.cluster import ConsoleCluster
from crossboot.steps.step import Step

# The kinds of managed resource that represent a cluster, by API group.
CLUSTER_KINDS = {
    "eks.aws.crossplane.io": "Cluster",
    "eks.aws.upbound.io": "Cluster",
    "eks.aws.m.upbound.io": "Cluster",
    "containerservice.azure.upbound.io": "KubernetesCluster",
    "containerservice.azure.m.upbound.io": "KubernetesCluster",
    "container.gcp.upbound.io": "Cluster",
    "container.gcp.m.upbound.io": "Cluster",
}


class KeyRef(DocumentModel):
    """Selects a key of a Secret or ConfigMap on the hub, in the document's namespace."""

    name: ObjectName = Field(description="The name of the Secret or ConfigMap.")
    key: str = Field(description="The key to read.")
    optional: bool = Field(
        default=False, description="Whether the object or the key may be absent."
    )


class ClusterRef(DocumentModel):
    api_version: str = Field(description="The API group and version of the managed resource.")
    kind: str = Field(description="`Cluster` for EKS and GKE, or `KubernetesCluster` for AKS.")
    name: ObjectName = Field(description="The name of the managed resource.")
    namespace: DnsLabel | None = Field(
        default=None,
        description="The namespace of the managed resource. Defaults to the document's namespace.",
    )

    @model_validator(mode="after")
    def _validate_cluster_kind(self) -> Self:
        if CLUSTER_KINDS.get(self.api_version.rpartition("/")[0]) != self.kind:
            supported_kinds = ", ".join(f"{kind}.{group}" for group, kind in CLUSTER_KINDS.items())
            raise ValueError(
                f"must be a cluster's managed resource, with its version: {supported_kinds}"
            )
        return self


class PluralAgent(AgentFields):
    values: JsonValues = Field(
        default_factory=dict,
        description=(
            "Helm values for the agent, merged over those of the ConfigMap and the Secret."
        ),
    )
    values_secret_ref: KeyRef | None = Field(
        default=None,
        description="A Secret key with Helm values, merged over those of the ConfigMap.",
    )
    values_config_map_ref: KeyRef | None = Field(
        default=None, description="A ConfigMap key with Helm values."
    )


class PluralSpec(StackSpec):
    console_token_secret_ref: KeyRef = Field(
        description="The Secret key on the hub that contains a Console access token."
    )
    crossplane_cluster_ref: ClusterRef = Field(
        description="The managed resource of the cluster to register."
    )
    cluster: ConsoleClusterFields = Field(
        default_factory=ConsoleClusterFields,
        description="The cluster's handle, tags, metadata and bindings in Console.",
    )
    agent: PluralAgent = Field(
        default_factory=PluralAgent, description="The chart and values of the Plural agent."
    )


class PluralCrossplaneCluster(Stack):
    """Registers a cluster that a hub's Crossplane created in the hub's Plural Console."""

    spec: PluralSpec = Field(description="The configuration of this PluralCrossplaneCluster.")

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    @property
    def secret_namespace(self) -> str:
        """Return the connection Secret's namespace, for a managed resource that specifies none."""
        return self.spec.crossplane_cluster_ref.namespace or self.namespace

    def get_child_ref(self, context: RenderContext) -> ObjectRef:
        """Return the cluster's managed resource, which is namespaced only in the `.m.` groups."""
        ref = self.spec.crossplane_cluster_ref
        namespace = self.secret_namespace if ".m." in ref.api_version else ""
        return ObjectRef(ref.api_version, ref.kind, ref.name, namespace)

    def render_steps(self, context: RenderContext) -> list[Step]:
        if context.is_hub:
            if self.spec.depends_on:
                context.notes.append(
                    "dependsOn is ignored in a PluralCrossplaneCluster, which has no steps on the "
                    "hub. It always waits for its cluster."
                )
            return []
        if context.hub_namespace is None:
            raise RenderError(("kind",), "is valid only on a hub. Pass --hub, or set `hub: true`")
        spec, name = self.spec, self.metadata.name
        console_cluster = ConsoleCluster(
            url=self._get_console_url(context),
            token=self._build_secret_ref("hubSecret", spec.console_token_secret_ref),
            handle=spec.cluster.handle or name,
            name=name,
            **spec.cluster.build_step_arguments(),
        )
        values_sources: list[tuple[Source, KeyRef | None]] = [
            ("hubConfigMap", spec.agent.values_config_map_ref),
            ("hubSecret", spec.agent.values_secret_ref),
        ]
        agent = Agent(
            cluster=console_cluster,
            chart=spec.agent.resolve_chart(),
            values=spec.agent.values,
            values_from=tuple(
                self._build_secret_ref(source, key) for source, key in values_sources if key
            ),
        )
        return [console_cluster, agent.with_dependencies(console_cluster)]

    def _build_secret_ref(self, source: Source, key: KeyRef) -> SecretRef:
        return SecretRef(source, f"{self.namespace}/{key.name}", key.key, optional=key.optional)

    def _get_console_url(self, context: RenderContext) -> str:
        """Return the hub's Console URL, as Plural's controller does from its own agent."""
        if context.cluster_info.console_url is None:
            message = "needs the Console URL, but the hub has neither a ConsoleStack nor an agent"
            raise RenderError((), message)
        return context.cluster_info.console_url
