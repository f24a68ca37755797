"""Renders a ClusterClaim or CompositeCluster: its cluster on a hub, and its apps elsewhere."""

from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from crossboot.documents.fleet import Metadata
from crossboot.documents.model import (
    DnsLabel,
    DocumentModel,
    Identifier,
    JsonValues,
    Labels,
    ObjectName,
    build_pattern_validator,
)
from crossboot.objects import ObjectRef
from crossboot.stacks.apps import ClusterContents
from crossboot.stacks.claims import aws, azure, google
from crossboot.stacks.claims.cluster_request import ClusterRequest, build_managed_resource_ref
from crossboot.stacks.external_secrets import Cloud
from crossboot.stacks.stack import (
    RenderContext,
    RenderError,
    Stack,
    StackSpec,
    replace_fields,
    with_field_path_prefix,
)
from crossboot.steps.step import Step
from crossboot.values import compute_digest

CLOUD_MODULES = {"aws": aws, "azure": azure, "google": google}
KubernetesVersion = Annotated[
    str, build_pattern_validator(r"[0-9]+\.[0-9]+[\w.-]*", "a Kubernetes version, such as 1.34")
]
Zones = Annotated[
    list[DnsLabel], Field(max_length=8), AfterValidator(lambda zones: list(dict.fromkeys(zones)))
]


class ProviderConfigRef(DocumentModel):
    name: ObjectName = Field(default="default", description="The name of the provider config.")
    kind: Literal["ClusterProviderConfig", "ProviderConfig"] = Field(
        default="ClusterProviderConfig", description="The kind of the provider config."
    )


class ClaimParameters(ClusterContents):
    namespaces: list[DnsLabel] = Field(
        default_factory=lambda: ["dev", "production"],
        description="The namespaces to create. Defaults to `dev` and `production`.",
    )
    version: KubernetesVersion | None = Field(
        default=None, description="The Kubernetes version. Defaults to the cloud's default version."
    )
    node_size: str = Field(
        description="`small`, `medium` or `large`. Any other value means `large`."
    )
    min_node_count: Annotated[int, Field(ge=1, le=1000)] = Field(
        default=1,
        description="The minimum node count. The maximum is 10, or this value if it is higher.",
    )
    machine_type: Identifier | None = Field(
        default=None, description="The cloud's machine type for the nodes. Overrides `nodeSize`."
    )
    region: DnsLabel | None = Field(
        default=None,
        description=(
            "The cluster's region. Defaults to us-east-1 (AWS), eastus (Azure) or us-east1 "
            "(Google)."
        ),
    )
    zones: Zones = Field(
        default_factory=list,
        description=(
            "The availability zones. AWS needs at least two, and defaults to the region's `a` "
            "and `b`."
        ),
    )
    provider_config_ref: ProviderConfigRef = Field(
        default_factory=ProviderConfigRef,
        description="The provider config on the hub that the managed resources use.",
    )


class CompositionSelector(DocumentModel):
    match_labels: dict[str, str] = Field(
        default_factory=dict,
        description=(
            "`provider` (aws, azure or google) or `cluster` (eks, aks or gke) selects the cloud."
        ),
    )


class CompositionRef(DocumentModel):
    name: str = Field(description="`cluster-aws`, `cluster-azure` or `cluster-google`.")


class ClaimSpec(StackSpec):
    id: DnsLabel = Field(
        description="The name prefix of the managed resources and of the Secret `<id>-cluster`."
    )
    parameters: ClaimParameters = Field(description="The cluster's size, location and contents.")
    composition_selector: CompositionSelector = Field(
        default_factory=CompositionSelector,
        description="Selects the cloud by label. Defaults to AWS.",
    )
    composition_ref: CompositionRef | None = Field(
        default=None, description="Selects the cloud by name. Overrides `compositionSelector`."
    )
    write_connection_secret_to_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with Crossplane, and ignored."
    )
    publish_connection_details_to: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with Crossplane, and ignored."
    )
    composition_revision_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with Crossplane, and ignored."
    )
    composition_revision_selector: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with Crossplane, and ignored."
    )
    composition_update_policy: str | None = Field(
        default=None, description="Accepted for compatibility with Crossplane, and ignored."
    )
    composite_delete_policy: str | None = Field(
        default=None, description="Accepted for compatibility with Crossplane, and ignored."
    )
    claim_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with Crossplane, and ignored."
    )
    resource_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with Crossplane, and ignored."
    )
    resource_refs: list[JsonValues] = Field(
        default_factory=list, description="Accepted for compatibility with Crossplane, and ignored."
    )

    @property
    def cloud(self) -> Cloud:
        """Return the selected cloud. As in Crossplane, a reference overrides a selector."""
        labels = self.composition_selector.match_labels
        cloud_by_product = {"eks": "aws", "aks": "azure", "gke": "google"}
        product = labels.get("cluster", "eks")
        name = labels.get("provider") or cloud_by_product.get(product, product)
        if self.composition_ref:
            name = self.composition_ref.name.removeprefix("cluster-")
        for cloud in get_args(Cloud):
            if name in (cloud, f"{cloud}-official"):
                return cloud  # type: ignore[no-any-return]
        field = "compositionRef" if self.composition_ref else "compositionSelector"
        raise ValueError(f"{field} selects {name}, which is not aws, azure or google")

    @model_validator(mode="after")
    def _validate_cloud(self) -> Self:
        assert self.cloud
        return self


class ClaimMetadata(Metadata):
    labels: Labels = Field(
        default_factory=dict,
        description="Labels for the cluster's managed resource. Profiles match them as tags.",
    )


class ClusterClaim(Stack):
    """Creates a cluster when applied to a hub. Elsewhere, it installs only the claim's apps."""

    metadata: ClaimMetadata = Field(description="The name, namespace and labels of the claim.")
    spec: ClaimSpec = Field(description="The configuration of the claim.")

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or "default"

    def get_child_ref(self, context: RenderContext) -> ObjectRef:
        return build_managed_resource_ref(
            CLOUD_MODULES[self.spec.cloud].CLUSTER_RESOURCE_TYPE, self.spec.id, self.namespace
        )

    def resolve_hub_defaults(self, hub: RenderContext) -> Self:
        spec = replace_fields(self.spec, parameters=self._resolve_parameters(hub))
        return replace_fields(self, spec=spec)

    def render_steps(self, context: RenderContext) -> list[Step]:
        spec = self.spec
        if context.is_hub:
            request = self._build_cluster_request(context)
            with with_field_path_prefix("spec", "parameters"):
                return list(CLOUD_MODULES[spec.cloud].build_managed_resources(request))
        with with_field_path_prefix("spec", "parameters"):
            return self._resolve_parameters(context).render_steps(
                context, spec.cloud, spec.id, is_hub_child=context.hub_namespace is not None
            )

    def _resolve_parameters(self, context: RenderContext) -> ClaimParameters:
        parameters = self.spec.parameters
        return parameters.resolve_defaults(context, parameters.provider_config_ref.name)

    def _build_cluster_request(self, hub: RenderContext) -> ClusterRequest:
        parameters, cloud, cluster_info = self.spec.parameters, self.spec.cloud, hub.cluster_info
        machine_types = hub.get_default(f"claim.{cloud}.machineTypes")
        if parameters.node_size not in machine_types and not parameters.machine_type:
            hub.notes.append(f"The nodeSize {parameters.node_size} is unknown. Using large.")
        machine_type = machine_types.get(parameters.node_size, machine_types["large"])
        return ClusterRequest(
            confirmation_id=self._build_confirmation_id(hub),
            cluster_ref=self.get_child_ref(hub),
            labels=self.metadata.labels,
            name_suffix=compute_digest(
                [hub.name, cluster_info.account, cluster_info.region, self.namespace, self.spec.id],
                8,
            ),
            provider_config_ref=parameters.provider_config_ref.model_dump(),
            region=parameters.region or hub.get_default(f"claim.{cloud}.region"),
            zones=parameters.zones,
            kubernetes_version=parameters.version,
            machine_type=parameters.machine_type or machine_type,
            min_node_count=parameters.min_node_count,
            max_node_count=max(hub.get_default("claim.maxNodeCount"), parameters.min_node_count),
            permissions_boundary=cluster_info.boundary,
        )

    def _build_confirmation_id(self, hub: RenderContext) -> str:
        """Return the claim's `--destroy` argument, which must be unique on `hub`."""
        other_claims = [claim for claim in hub.list_stacks(ClusterClaim) if claim is not self]
        if any(
            (claim.namespace, claim.spec.id) == (self.namespace, self.spec.id)
            for claim in other_claims
        ):
            raise RenderError(
                ("spec", "id"), f"is already used by another claim in {self.namespace}"
            )
        if any(claim.metadata.name == self.metadata.name for claim in other_claims):
            return f"{self.kind}/{self.namespace}/{self.metadata.name}"
        return f"{self.kind}/{self.metadata.name}"


class CompositeCluster(ClusterClaim):
    """Behaves like a ClusterClaim."""
