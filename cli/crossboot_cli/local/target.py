"""Connects to the cluster that a local command's options select."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from crossboot.clients.aws import eks
from crossboot.clients.aws.eks import EksCluster
from crossboot.clients.aws.session import AwsSession
from crossboot.clients.aws.sts import get_caller_principal
from crossboot.clients.kubernetes import access
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.kubernetes.kubeconfig import load_user_kubeconfig
from crossboot.cluster import ClusterInfo, Compute
from crossboot.errors import InvalidInputError, PermanentError
from crossboot.reasons import Reason
from crossboot_cli.output.terminal import print_stderr


@dataclass
class ClusterTarget:
    """An EKS cluster if `eks` is set, or else a context of `kubeconfig` or the default files."""

    kubeconfig: Path | None
    context: str | None
    eks: str | None
    specified_cluster_info: ClusterInfo
    compute: Compute | None
    _connected_context: str | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        if self.kubeconfig is not None and self.eks is not None:
            raise InvalidInputError("pass either --kubeconfig FILE or --eks NAME, not both")
        if self.eks is not None and not re.fullmatch(r"[0-9A-Za-z][\w-]{0,99}", self.eks, re.ASCII):
            raise InvalidInputError("--eks: must be a cluster's name, of letters, digits, - and _")
        if self.eks and (
            self.specified_cluster_info.name or self.specified_cluster_info.tags or self.context
        ):
            raise InvalidInputError("--cluster, --tag and --context cannot be used with --eks")

    def describe_cluster(self, aws: AwsSession) -> ClusterInfo:
        """Return the cluster info that is available without connecting to the API server."""
        return (
            self._describe_eks_cluster(aws).cluster_info
            if self.eks
            else self.specified_cluster_info
        )

    def connect_to_cluster(
        self, aws: AwsSession, *, may_write: bool, may_switch_mode: bool
    ) -> tuple[KubernetesClient, ClusterInfo]:
        if self.eks is None:
            kubernetes = self._connect_with_kubeconfig()
            cluster_info = access.inspect_cluster(self.specified_cluster_info, kubernetes)
            return kubernetes, replace(
                cluster_info, compute=self.compute or access.detect_compute(kubernetes)
            )
        cluster = self._describe_eks_cluster(aws)
        principal = (lambda: get_caller_principal(aws, cluster.region)) if may_write else None
        kubernetes = access.connect_to_eks(cluster, principal, may_switch_mode=may_switch_mode)
        cluster_info = access.inspect_eks_cluster(cluster, kubernetes)
        return kubernetes, replace(cluster_info, compute=self.compute or cluster_info.compute)

    def _connect_with_kubeconfig(self) -> KubernetesClient:
        # A retry keeps its context, even if the user switches the current context meanwhile.
        connection = load_user_kubeconfig(self.kubeconfig, self._connected_context or self.context)
        if self._connected_context is None:
            print_stderr(f"Using context {connection.context_name} ({connection.server})")
            self._connected_context = connection.context_name
        return KubernetesClient(connection)

    def _describe_eks_cluster(self, aws: AwsSession) -> EksCluster:
        if (region := aws.resolve_region()) is None:
            raise InvalidInputError("pass --region, or set AWS_REGION")
        cluster = eks.describe_cluster(aws, str(self.eks), region)
        if cluster is None or self.specified_cluster_info.account not in (
            None,
            cluster.cluster_info.account,
        ):
            location = " in ".join(
                filter(None, (self.eks, self.specified_cluster_info.account, region))
            )
            raise PermanentError(
                Reason.NO_SUCH_CLUSTER, f"no cluster {location} is visible to your AWS credentials"
            )
        return cluster
