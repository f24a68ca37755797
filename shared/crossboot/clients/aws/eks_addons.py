"""The managed add-ons of an EKS cluster."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from crossboot.clients.aws.eks import NOT_FOUND_CODES, EksCluster

if TYPE_CHECKING:
    from types_boto3_eks.type_defs import AddonTypeDef


def find_addon(cluster: EksCluster, addon_name: str) -> AddonTypeDef | None:
    with cluster.use_client(NOT_FOUND_CODES) as eks:
        return eks.describe_addon(clusterName=cluster.name, addonName=addon_name)["addon"]
    return None


def create_addon(cluster: EksCluster, addon_name: str, tags: Mapping[str, str]) -> None:
    with cluster.use_client() as eks:
        eks.create_addon(clusterName=cluster.name, addonName=addon_name, tags=tags)


def delete_addon(cluster: EksCluster, addon_name: str) -> None:
    with cluster.use_client(NOT_FOUND_CODES) as eks:
        eks.delete_addon(clusterName=cluster.name, addonName=addon_name)
