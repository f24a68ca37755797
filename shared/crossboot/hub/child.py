"""A child cluster, as the managed resource on its hub describes it."""

from dataclasses import dataclass
from datetime import datetime

from crossboot.cluster import ClusterInfo, Compute
from crossboot.eks_arn import EksArn, parse_eks_arn
from crossboot.hub.origin import (
    PROVIDER_KIND_TAG,
    PROVIDER_NAME_TAG,
    ChildOrigin,
    has_provider_tags,
)
from crossboot.objects import (
    ObjectRef,
    get_annotation,
    get_condition,
    is_deleting,
    strip_api_version,
)
from crossboot.steps.kubernetes.object import CLAIM_ANNOTATION, EXTERNAL_NAME
from crossboot.values import Json, compute_digest, get_nested


@dataclass(frozen=True)
class Child:
    """A cluster's managed resource. It is untrusted: any writer in its namespace can set it."""

    live: Json

    @property
    def ref(self) -> ObjectRef:
        return strip_api_version(ObjectRef.from_manifest(self.live))

    @property
    def uid(self) -> str:
        return str(self.live["metadata"]["uid"])

    @property
    def created_at(self) -> float:
        """When the managed resource was created. The API server sets this, not its author."""
        return datetime.fromisoformat(self.live["metadata"]["creationTimestamp"]).timestamp()

    @property
    def cloud(self) -> str:
        return self.ref.group.split(".")[1]

    @property
    def name(self) -> str:
        """The cluster's name in its cloud. An external name may be a whole resource id."""
        external_name = get_annotation(self.live, EXTERNAL_NAME) or ""
        return external_name.rpartition("/")[2] or self.ref.name

    @property
    def region(self) -> str | None:
        return self._get_parameter("region") or self._get_parameter("location") or None

    @property
    def project(self) -> str | None:
        """A GKE cluster's project. Only the status has it if the ProviderConfig supplied it."""
        return self._get_parameter("project") or self._get_status_field("project") or None

    @property
    def labels(self) -> dict[str, str]:
        return self.live["metadata"].get("labels") or {}

    @property
    def claim(self) -> str | None:
        return get_annotation(self.live, CLAIM_ANNOTATION)

    @property
    def is_ready(self) -> bool:
        is_ready = get_condition(self.live, "Ready").get("status") == "True"
        return is_ready and not is_deleting(self.live)

    @property
    def has_delete_policy(self) -> bool:
        """Whether deleting the managed resource also deletes the cluster."""
        spec = self.live.get("spec") or {}
        may_delete = not {"*", "Delete"}.isdisjoint(spec.get("managementPolicies", ["*"]))
        return may_delete and spec.get("deletionPolicy") != "Orphan"

    @property
    def is_being_destroyed(self) -> bool:
        return is_deleting(self.live) and self.has_delete_policy

    @property
    def reported_endpoint(self) -> str:
        return self._get_status_field("endpoint")

    @property
    def reported_arn(self) -> EksArn | None:
        """The EKS ARN in the status, which is unverified."""
        return parse_eks_arn(self._get_status_field("arn")) if self.cloud == "aws" else None

    def refers_to_eks_cluster(self, cluster_info: ClusterInfo) -> bool:
        """Return whether the resource names that cluster, which any tenant's resource can do."""
        if self.cloud != "aws" or is_deleting(self.live):
            return False
        is_other_account = self.reported_arn and self.reported_arn.account != cluster_info.account
        is_same_name = (self.name, self.region) == (cluster_info.name, cluster_info.region)
        return is_same_name and not is_other_account

    def has_created_eks_cluster(self, cluster_info: ClusterInfo) -> bool:
        """Return whether evidence that a tenant cannot edit shows that it created the cluster."""
        cluster_created_at = datetime.fromisoformat(str(cluster_info.created_at)).timestamp()
        if not self.refers_to_eks_cluster(cluster_info) or self.created_at > cluster_created_at:
            return False
        tags = cluster_info.tags
        if not has_provider_tags(cluster_info):
            # The legacy provider may set no tags, but its resources are in no tenant's namespace.
            return not self.ref.namespace
        expected_tags = f"{self.ref.kind}.{self.ref.group}".lower(), self.ref.name
        return (tags[PROVIDER_KIND_TAG], tags.get(PROVIDER_NAME_TAG)) == expected_tags

    def build_origin(self, hub_key: str) -> ChildOrigin:
        return ChildOrigin(hub_key=hub_key, ref=self.ref, labels=self.labels, claim=self.claim)

    def build_cluster_info(self, hub_id: str) -> ClusterInfo:
        """Return what is known without connecting. `hub_id` becomes part of the Console handle."""
        return ClusterInfo(
            name=self.name,
            region=self.region,
            tags=self.labels,
            compute=Compute.NODES,
            scope=compute_digest([hub_id, str(self.ref)], 8),
        )

    def _get_parameter(self, name: str) -> str:
        return str(get_nested(self.live, "spec", "forProvider", name) or "")

    def _get_status_field(self, name: str) -> str:
        return str(get_nested(self.live, "status", "atProvider", name) or "")
