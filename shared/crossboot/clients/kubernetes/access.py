"""Connects to an EKS cluster, and reads the cluster info that only the API server has."""

import time
from collections.abc import Callable
from dataclasses import replace

from crossboot.clients.aws.eks import EksCluster
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.kubernetes.connection import Connection
from crossboot.cluster import ClusterInfo, Compute
from crossboot.errors import CrossbootError, PermanentError, TemporaryError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.values import get_nested

SYSTEM_NAMESPACE = ObjectRef("v1", "Namespace", "kube-system")
# The probe is a Secret, because a viewer can read almost every other kind. It need not exist.
ADMIN_PROBE_SECRET = ObjectRef("v1", "Secret", "crossboot", SYSTEM_NAMESPACE.name)
# The time to wait for a new access entry to take effect.
ACCESS_ENTRY_TIMEOUT_SECONDS = 20


def connect_to_eks(
    cluster: EksCluster,
    principal: Callable[[], str] | None,
    *,
    may_switch_mode: bool = False,
    create_client: Callable[[Connection], KubernetesClient] = KubernetesClient,
) -> KubernetesClient:
    """Return a client with admin access to `cluster`.

    If access is denied and `principal` is set, create an access entry for the ARN it returns.
    """
    kubernetes = create_client(cluster.create_connection())
    access_error = _probe_admin_access(cluster, kubernetes)
    if access_error is None:
        return kubernetes
    if principal is None:
        cluster.require_access_entries()
        raise PermanentError(
            Reason.FORBIDDEN, f"{access_error.message}; `apply` makes an access entry"
        )
    is_token_rejected = access_error.reason is Reason.ACCESS_PENDING
    cluster.create_access_entry(
        principal(), is_token_rejected=is_token_rejected, may_switch_mode=may_switch_mode
    )
    started_at = time.monotonic()
    while access_error := _probe_admin_access(cluster, kubernetes):
        elapsed_seconds = time.monotonic() - started_at
        if elapsed_seconds > ACCESS_ENTRY_TIMEOUT_SECONDS:
            raise TemporaryError(Reason.ACCESS_PENDING, access_error.message)
        time.sleep(0.1 + elapsed_seconds / 10)
    return kubernetes


def _probe_admin_access(
    cluster: EksCluster, kubernetes: KubernetesClient, *, retry: bool = True
) -> CrossbootError | None:
    """Return the authentication or authorization error, or None if admin access works."""
    try:
        kubernetes.get_object(ADMIN_PROBE_SECRET)
    except CrossbootError as error:
        if error.reason is Reason.UNREACHABLE:
            if retry:
                return _probe_admin_access(cluster, kubernetes, retry=False)
            raise cluster.explain_unreachable(error) from None
        if error.reason not in (Reason.ACCESS_PENDING, Reason.FORBIDDEN):
            raise
        return error
    return None


def detect_compute(kubernetes: KubernetesClient) -> Compute:
    if kubernetes.find_resource("eks.amazonaws.com/v1", "NodeClass"):
        return Compute.AUTO
    has_karpenter = kubernetes.find_resource("karpenter.k8s.aws/v1", "EC2NodeClass")
    return Compute.KARPENTER if has_karpenter else Compute.NODES


def inspect_eks_cluster(cluster: EksCluster, kubernetes: KubernetesClient) -> ClusterInfo:
    cluster_info = replace(
        cluster.cluster_info, fargate_namespaces=cluster.list_fargate_namespaces()
    )
    if cluster_info.compute is not Compute.AUTO and kubernetes.list_resources("karpenter.k8s.aws"):
        cluster_info = replace(cluster_info, compute=Compute.KARPENTER)
    return inspect_cluster(cluster_info, kubernetes)


def inspect_cluster(cluster_info: ClusterInfo, kubernetes: KubernetesClient) -> ClusterInfo:
    """Return `cluster_info` with the cluster's UID and its Crossplane namespace and version."""
    system_namespace = kubernetes.get_object(SYSTEM_NAMESPACE)
    if system_namespace is None:
        raise TemporaryError(
            Reason.UNAVAILABLE, f"{kubernetes.connection.server} has no kube-system namespace"
        )
    deployments = kubernetes.list_objects(
        "apps/v1", "Deployment", labels="app=crossplane", full=False
    )
    crossplane = next(
        (
            deployment
            for deployment in deployments
            if deployment["metadata"]["name"] == "crossplane"
        ),
        None,
    )
    return replace(
        cluster_info,
        uid=system_namespace["metadata"]["uid"],
        crossplane_namespace=get_nested(crossplane, "metadata", "namespace"),
        crossplane_version=get_nested(
            crossplane, "metadata", "labels", "app.kubernetes.io/version"
        ),
    )
