"""Simulate the external resources behind managed resources.

Cluster kinds create real sandbox clusters. Other kinds are only recorded by name.
"""

import base64
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from crossboot_sandbox.aws.identities import HOME_REGION
from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import get_group_kind, get_name
from crossboot_sandbox.cluster.cluster import Cluster, ComputeType
from crossboot_sandbox.cluster.control_plane import render_kubeconfig
from crossboot_sandbox.cluster.google import FakeGoogleAuth


class ClusterHost(Protocol):
    """Declare the part of `Sandbox` that `FakeCloud` uses to create and find clusters."""

    aws: FakeAws
    google: FakeGoogleAuth

    @property
    def clusters(self) -> list[Cluster]: ...

    def create_cluster(
        self,
        name: str,
        account: str = ...,
        region: str = ...,
        tags: Mapping[str, str] | None = ...,
        *,
        compute: ComputeType | None = ...,
        node_count: int | None = ...,
        authentication_mode: str = ...,
        eks: bool = ...,
        creator_admin: bool = ...,
    ) -> Cluster: ...


class CloudError(Exception):
    """Report an error that a provider writes to the `Synced` condition."""


@dataclass
class ExternalResource:
    """Hold the values for `status.atProvider` and for the connection Secret."""

    cluster: Cluster | None = None
    at_provider: KubernetesObject = field(default_factory=dict)
    connection_details: dict[str, str] = field(default_factory=dict)
    has_deletion_protection: bool = False


class FakeCloud:
    """Store `resources` by type and external name, such as `("s3.aws.Bucket", "logs")`."""

    def __init__(self, host: ClusterHost) -> None:
        self.resources: dict[tuple[str, str], ExternalResource] = {}
        self._host = host

    def find_resource(self, managed_resource: KubernetesObject) -> ExternalResource | None:
        return self.resources.get(_get_resource_key(managed_resource))

    def create_resource(
        self, managed_resource: KubernetesObject, account: str, provider_config: KubernetesObject
    ) -> ExternalResource:
        resource_type, name = _get_resource_key(managed_resource)
        for_provider = managed_resource["spec"].get("forProvider", {})
        resource = ExternalResource()
        match resource_type:
            case "eks.aws.Cluster":
                resource = self._create_eks_cluster(name, managed_resource, account)
            case "eks.aws.ClusterAuth":
                resource = self._build_eks_auth(
                    self._get_parent_cluster("eks.aws", for_provider.get("clusterName"))
                )
            case "eks.aws.NodeGroup":
                self._get_parent_cluster("eks.aws", for_provider.get("clusterName")).add_nodes()
                resource.at_provider["status"] = "ACTIVE"
            case "eks.aws.Addon":
                self._create_addon(
                    self._get_parent_cluster("eks.aws", for_provider.get("clusterName")),
                    for_provider["addonName"],
                )
            case "containerservice.azure.KubernetesCluster":
                resource = self._create_aks_cluster(name)
            case "container.gcp.Cluster":
                resource = self._create_gke_cluster(name, for_provider, provider_config)
            case "container.gcp.NodePool":
                self._get_parent_cluster("container.gcp", for_provider.get("cluster")).add_nodes()
        self.resources[resource_type, name] = resource
        self.update_resource(managed_resource)
        return resource

    def update_resource(self, managed_resource: KubernetesObject) -> None:
        resource_type, name = _get_resource_key(managed_resource)
        if resource_type in ("container.gcp.Cluster", "eks.aws.Cluster"):
            for_provider = managed_resource["spec"].get("forProvider", {})
            resource = self.resources[resource_type, name]
            resource.has_deletion_protection = for_provider.get(
                "deletionProtection", resource_type == "container.gcp.Cluster"
            )
            resource.at_provider["deletionProtection"] = resource.has_deletion_protection

    def delete_resource(self, managed_resource: KubernetesObject) -> None:
        if resource := self.find_resource(managed_resource):
            if resource.has_deletion_protection:
                raise CloudError("delete failed: deletion protection is enabled on the cluster")
            if resource.cluster:
                resource.cluster.delete_cluster()
            if _get_resource_key(managed_resource)[0] == "container.gcp.Cluster":
                self._host.google.gke.delete_cluster(resource.at_provider["id"])
            del self.resources[_get_resource_key(managed_resource)]

    def _get_parent_cluster(self, service: str, name: str | None) -> Cluster:
        resource = self.resources.get((f"{service}.Cluster", name or ""))
        if resource is None or resource.cluster is None:
            raise CloudError(f"create failed: no cluster found for name: {name}")
        return resource.cluster

    def _create_eks_cluster(
        self, name: str, managed_resource: KubernetesObject, account: str
    ) -> ExternalResource:
        for_provider = managed_resource["spec"].get("forProvider", {})
        is_legacy_provider = get_group_kind(managed_resource).group == "eks.aws.crossplane.io"
        provider_tags = {} if is_legacy_provider else _build_provider_tags(managed_resource)
        region = for_provider.get("region", HOME_REGION)
        access_config = _unwrap_block(for_provider.get("accessConfig"))
        # The provider silently adopts an existing cluster with the same name.
        eks_cluster = self._host.aws.eks.get_clusters(account, region).get(name)
        matches = (cluster for cluster in self._host.clusters if cluster.eks is eks_cluster)
        cluster = next(matches, None) if eks_cluster else None
        cluster = cluster or self._host.create_cluster(
            name,
            account,
            region,
            (for_provider.get("tags") or {}) | provider_tags,
            compute="nodes",
            node_count=0,
            authentication_mode=access_config.get("authenticationMode", "CONFIG_MAP"),
            creator_admin=False,
        )
        assert cluster.eks
        created_at = cluster.eks.created_at.strftime("%Y-%m-%dT%H:%M:%SZ")
        at_provider = {
            "arn": cluster.eks.arn,
            "createdAt": created_at,
            "endpoint": cluster.endpoint,
        }
        # The legacy provider has no ClusterAuth kind, so its Cluster writes the Secret.
        connection_details = (
            self._build_eks_auth(cluster).connection_details if is_legacy_provider else {}
        )
        return ExternalResource(cluster, at_provider | {"status": "ACTIVE"}, connection_details)

    def _build_eks_auth(self, cluster: Cluster) -> ExternalResource:
        ca, user = cluster.certificates.ca, {"token": cluster.control_plane.tokens["provider"]}
        kubeconfig = render_kubeconfig(cluster.endpoint, ca, user)
        return ExternalResource(
            connection_details={
                "kubeconfig": kubeconfig,
                "endpoint": cluster.endpoint,
                "clusterCA": ca.read_text(),
            }
        )

    def _create_addon(self, cluster: Cluster, name: str) -> None:
        if cluster.eks and name not in cluster.eks.addons:
            eks_client = self._host.aws.get_client("eks", cluster.eks.account, cluster.eks.region)
            eks_client.create_addon(clusterName=cluster.name, addonName=name)

    def _create_aks_cluster(self, name: str) -> ExternalResource:
        cluster = self._host.create_cluster(name, eks=False)
        certificates = cluster.certificates
        ca, certificate, key = (
            base64.b64encode(path.read_bytes()).decode()
            for path in (certificates.ca, certificates.admin_certificate, certificates.key)
        )
        user = {"client-certificate-data": certificate, "client-key-data": key}
        connection_details = {
            "kubeconfig": render_kubeconfig(cluster.endpoint, certificates.ca, user),
            "kubeconfig.clustercacertificate": ca,
            "kubeconfig.clientcertificate": certificate,
            "kubeconfig.clientkey": key,
        }
        return ExternalResource(cluster, connection_details=connection_details)

    def _create_gke_cluster(
        self, name: str, for_provider: KubernetesObject, provider_config: KubernetesObject
    ) -> ExternalResource:
        node_count = 0 if for_provider.get("removeDefaultNodePool") else 1
        cluster = self._host.create_cluster(name, eks=False, node_count=node_count)
        cluster.token_authenticator = self._host.google.authenticate_token
        kubeconfig = render_kubeconfig(cluster.endpoint, cluster.certificates.ca, {})
        # GKE returns an address with no scheme or port, but a sandbox endpoint needs its port.
        endpoint = cluster.endpoint.removeprefix("https://")
        project = for_provider.get("project") or provider_config.get("spec", {}).get(
            "projectID", ""
        )
        resource_name = self._host.google.gke.add_cluster(
            project, for_provider["location"], name, endpoint, cluster.certificates.ca.read_text()
        )
        at_provider = {"id": resource_name, "project": project, "endpoint": endpoint}
        return ExternalResource(cluster, at_provider, {"kubeconfig": kubeconfig})


def get_external_name(managed_resource: KubernetesObject) -> str:
    annotations = managed_resource["metadata"].get("annotations", {})
    return str(annotations.get("crossplane.io/external-name", get_name(managed_resource)))


def _get_resource_key(managed_resource: KubernetesObject) -> tuple[str, str]:
    group, kind = get_group_kind(managed_resource)
    service = group.removesuffix(".upbound.io").removesuffix(".crossplane.io").removesuffix(".m")
    return f"{service}.{kind}", get_external_name(managed_resource)


def _build_provider_tags(managed_resource: KubernetesObject) -> dict[str, str]:
    """Return the tags that upjet's tag initializer adds to an AWS resource."""
    group, kind = get_group_kind(managed_resource)
    config_reference = managed_resource["spec"].get("providerConfigRef", {})
    return {
        "crossplane-kind": f"{kind}.{group}".lower(),
        "crossplane-name": get_name(managed_resource),
        "crossplane-providerconfig": config_reference.get("name", "default"),
    }


def _unwrap_block(value: Any) -> KubernetesObject:
    """Return `value` as a dict. Legacy kinds wrap nested objects in one-element lists."""
    return dict((value[0] if isinstance(value, list) and value else value) or {})
