"""The cluster attributes that rendering depends on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

PARTITIONS = {
    "cn-": "aws-cn",
    "us-gov-": "aws-us-gov",
    "us-iso-": "aws-iso",
    "us-isob-": "aws-iso-b",
    "us-isof-": "aws-iso-f",
    "eu-isoe-": "aws-iso-e",
    "eusc-": "aws-eusc",
}


class Compute(StrEnum):
    """The mechanism that provides nodes for Crossplane's pods."""

    AUTO = "auto"
    KARPENTER = "karpenter"
    FARGATE = "fargate"
    NODES = "nodes"


@dataclass(frozen=True)
class ClusterInfo:
    """Attributes of a cluster. A field is None if it is unknown or applies only to EKS."""

    name: str | None = None
    account: str | None = None
    region: str | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    compute: Compute = Compute.AUTO
    # Namespace patterns of the Fargate profiles. Pods there cannot use Pod Identity.
    fargate_namespaces: tuple[str, ...] = ()
    # The existing Crossplane installation, if any.
    crossplane_namespace: str | None = None
    crossplane_version: str | None = None
    # Distinguishes the cluster from a deleted cluster with the same ARN.
    created_at: str | None = None
    # The UID of the kube-system namespace, which identifies a cluster on any cloud.
    uid: str | None = None
    issuer: str | None = None
    # For a hub's child outside EKS: a qualifier that makes its name unique, and the URL of the
    # hub's Console.
    scope: str | None = None
    console_url: str | None = None
    # In a fleet: the permissions boundary required on every role created in the account.
    boundary: str | None = None


def get_partition(region: str) -> str:
    return next((name for prefix, name in PARTITIONS.items() if region.startswith(prefix)), "aws")


def build_cluster_arn(name: str, account: str, region: str) -> str:
    return f"arn:{get_partition(region)}:eks:{region}:{account}:cluster/{name}"
