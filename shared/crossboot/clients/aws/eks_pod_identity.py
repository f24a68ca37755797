"""The Pod Identity associations of an EKS cluster."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from crossboot.clients.aws.eks import NOT_FOUND_CODES, EksCluster

if TYPE_CHECKING:
    from types_boto3_eks.type_defs import (
        PodIdentityAssociationSummaryTypeDef,
        PodIdentityAssociationTypeDef,
    )


def list_associations(cluster: EksCluster) -> list[PodIdentityAssociationSummaryTypeDef]:
    with cluster.use_client() as eks:
        paginator = eks.get_paginator("list_pod_identity_associations")
        pages = paginator.paginate(clusterName=cluster.name)
        return [association for page in pages for association in page["associations"]]


def find_association(
    cluster: EksCluster, namespace: str, service_account: str
) -> PodIdentityAssociationTypeDef | None:
    with cluster.use_client() as eks:
        pages = eks.get_paginator("list_pod_identity_associations").paginate(
            clusterName=cluster.name, namespace=namespace, serviceAccount=service_account
        )
        ids = [summary["associationId"] for page in pages for summary in page["associations"]]
    if not ids:
        return None
    # The list omits the role and the tags.
    with cluster.use_client(NOT_FOUND_CODES) as eks:
        return eks.describe_pod_identity_association(
            clusterName=cluster.name, associationId=ids[0]
        )["association"]
    return None


def create_association(
    cluster: EksCluster,
    namespace: str,
    service_account: str,
    role_arn: str,
    tags: Mapping[str, str],
) -> None:
    with cluster.use_client() as eks:
        eks.create_pod_identity_association(
            clusterName=cluster.name,
            namespace=namespace,
            serviceAccount=service_account,
            roleArn=role_arn,
            tags=tags,
        )


def tag_association(cluster: EksCluster, association_arn: str, tags: Mapping[str, str]) -> None:
    with cluster.use_client() as eks:
        eks.tag_resource(resourceArn=association_arn, tags=tags)


def set_association_role(cluster: EksCluster, association_id: str, role_arn: str) -> None:
    with cluster.use_client() as eks:
        eks.update_pod_identity_association(
            clusterName=cluster.name, associationId=association_id, roleArn=role_arn
        )


def delete_association(cluster: EksCluster, association_id: str) -> None:
    with cluster.use_client(NOT_FOUND_CODES) as eks:
        eks.delete_pod_identity_association(clusterName=cluster.name, associationId=association_id)
