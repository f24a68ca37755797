"""Builds the managed resources of an EKS cluster: network, IAM roles, nodes and EBS driver."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

from crossboot.cluster import get_partition
from crossboot.stacks.claims.cluster_request import ClusterRequest, build_name_reference
from crossboot.stacks.stack import RenderError
from crossboot.steps.kubernetes.object import Object
from crossboot.values import Json

CLUSTER_RESOURCE_TYPE = "Cluster.eks.aws"
NODE_POLICIES = {
    "worker": "AmazonEKSWorkerNodePolicy",
    "cni": "AmazonEKS_CNI_Policy",
    "registry": "AmazonEC2ContainerRegistryReadOnly",
}


@dataclass(frozen=True)
class Network:
    subnets: list[Object]
    # All managed resources of the network, including `subnets`.
    resources: list[Object]


@dataclass(frozen=True)
class ServiceRole:
    role: Object
    policy_attachments: list[Object]

    @property
    def resources(self) -> list[Object]:
        return [self.role, *self.policy_attachments]


def build_managed_resources(request: ClusterRequest) -> list[Object]:
    """Return the managed resources for `request`, with explicit dependencies.

    A Crossplane reference waits for its target, but not for a route or a policy attachment.
    """
    network = _build_network(request)
    cluster_role = _build_role(request, "cluster", "eks", {"eks": "AmazonEKSClusterPolicy"})
    node_role = _build_role(request, "nodes", "ec2", NODE_POLICIES)
    cluster = _build_cluster(request, network, cluster_role)
    node_group = _build_node_group(request, cluster, network, node_role)
    return [
        *network.resources,
        *cluster_role.resources,
        *node_role.resources,
        cluster,
        _build_cluster_auth(request, cluster),
        node_group,
        *_build_ebs_driver(request, cluster, node_group),
    ]


def _build_cluster(request: ClusterRequest, network: Network, role: ServiceRole) -> Object:
    fields = {
        "region": request.region,
        "version": request.kubernetes_version,
        "roleArnRef": build_name_reference(role.role),
        "vpcConfig": {
            "subnetIdRefs": [build_name_reference(subnet) for subnet in network.subnets],
            "endpointPublicAccess": True,
            "endpointPrivateAccess": True,
        },
        "bootstrapSelfManagedAddons": True,
        # The kubeconfig's token authenticates as the provider, which is the cluster's creator.
        "accessConfig": {
            "authenticationMode": "API",
            "bootstrapClusterCreatorAdminPermissions": True,
        },
    }
    cluster = request.build_managed_resource(
        CLUSTER_RESOURCE_TYPE, fields, external_name=request.build_external_name()
    )
    return cluster.with_dependencies(*network.resources, *role.resources)


def _build_cluster_selector(request: ClusterRequest, cluster: Object) -> Json:
    """Return the `forProvider` fields that attach an EKS resource to `cluster`."""
    return {"region": request.region, "clusterNameRef": build_name_reference(cluster)}


def _build_cluster_auth(request: ClusterRequest, cluster: Object) -> Object:
    return request.build_managed_resource(
        "ClusterAuth.eks.aws",
        _build_cluster_selector(request, cluster),
        external_name=request.build_external_name(),
        **request.connection_secret_fields,
    ).with_dependencies(cluster)


def _build_node_group(
    request: ClusterRequest, cluster: Object, network: Network, role: ServiceRole
) -> Object:
    fields = {
        **_build_cluster_selector(request, cluster),
        "version": request.kubernetes_version,
        "nodeRoleArnRef": build_name_reference(role.role),
        "subnetIdRefs": [build_name_reference(subnet) for subnet in network.subnets],
        "instanceTypes": [request.machine_type],
        "scalingConfig": {
            "minSize": request.min_node_count,
            "maxSize": request.max_node_count,
            "desiredSize": request.min_node_count,
        },
    }
    node_group = request.build_managed_resource(
        "NodeGroup.eks.aws", fields, external_name=request.build_external_name()
    )
    return node_group.with_dependencies(cluster, *role.resources)


def _build_network(request: ClusterRequest) -> Network:
    zones = request.zones or [f"{request.region}{letter}" for letter in "ab"]
    if len(zones) < 2 or not all(zone.startswith(request.region) for zone in zones):
        raise RenderError(("zones",), f"must be two or more zones of {request.region}")

    def build_ec2_resource(kind: str, suffix: str = "", **fields: object) -> Object:
        return request.build_managed_resource(
            f"{kind}.ec2.aws", {"region": request.region, **fields}, suffix
        )

    tags = {"Name": request.build_external_name()}
    vpc = build_ec2_resource(
        "VPC", cidrBlock="10.0.0.0/16", enableDnsSupport=True, enableDnsHostnames=True, tags=tags
    )
    gateway = build_ec2_resource(
        "InternetGateway", vpcIdRef=build_name_reference(vpc), tags=tags
    ).with_dependencies(vpc)
    route_table = build_ec2_resource(
        "RouteTable", vpcIdRef=build_name_reference(vpc), tags=tags
    ).with_dependencies(vpc)
    route = build_ec2_resource(
        "Route",
        routeTableIdRef=build_name_reference(route_table),
        gatewayIdRef=build_name_reference(gateway),
        destinationCidrBlock="0.0.0.0/0",
    ).with_dependencies(route_table, gateway)
    subnets = [
        build_ec2_resource(
            "Subnet",
            zone,
            vpcIdRef=build_name_reference(vpc),
            availabilityZone=zone,
            cidrBlock=f"10.0.{index * 32}.0/19",
            mapPublicIpOnLaunch=True,
            tags=tags | {"kubernetes.io/role/elb": "1"},
        ).with_dependencies(vpc)
        for index, zone in enumerate(zones)
    ]
    associations = [
        build_ec2_resource(
            "RouteTableAssociation",
            zone,
            routeTableIdRef=build_name_reference(route_table),
            subnetIdRef=build_name_reference(subnet),
        ).with_dependencies(route_table, subnet)
        for zone, subnet in zip(zones, subnets, strict=True)
    ]
    return Network(subnets, [vpc, gateway, route_table, route, *subnets, *associations])


def _build_role(
    request: ClusterRequest, suffix: str, service: str, policies: Mapping[str, str]
) -> ServiceRole:
    """Return an IAM role that `service` can assume, with the AWS managed `policies` attached."""
    trust_statement = {
        "Effect": "Allow",
        "Principal": {"Service": f"{service}.amazonaws.com"},
        "Action": ["sts:AssumeRole", *(["sts:TagSession"] if service == "pods.eks" else [])],
    }
    fields = {
        "assumeRolePolicy": json.dumps({"Version": "2012-10-17", "Statement": [trust_statement]}),
        # In a fleet, providers are allowed to create roles only under this path.
        "path": "/crossplane/",
        "permissionsBoundary": request.permissions_boundary,
    }
    role = request.build_managed_resource(
        "Role.iam.aws", fields, suffix, external_name=f"{request.build_external_name()}-{suffix}"
    )
    policy_arn_prefix = f"arn:{get_partition(request.region)}:iam::aws:policy"
    attachments = [
        request.build_managed_resource(
            "RolePolicyAttachment.iam.aws",
            {"roleRef": build_name_reference(role), "policyArn": f"{policy_arn_prefix}/{policy}"},
            f"{suffix}-{key}",
        ).with_dependencies(role)
        for key, policy in policies.items()
    ]
    return ServiceRole(role, attachments)


def _build_ebs_driver(request: ClusterRequest, cluster: Object, node_group: Object) -> list[Object]:
    role = _build_role(request, "ebs", "pods.eks", {"driver": "AmazonEBSCSIDriverPolicyV2"})
    cluster_selector = _build_cluster_selector(request, cluster)
    association_fields = {
        **cluster_selector,
        "namespace": "kube-system",
        "serviceAccount": "ebs-csi-controller-sa",
        "roleArnRef": build_name_reference(role.role),
    }
    association = request.build_managed_resource(
        "PodIdentityAssociation.eks.aws", association_fields, "ebs"
    ).with_dependencies(node_group, *role.resources)
    agent, driver = (
        request.build_managed_resource(
            "Addon.eks.aws", cluster_selector | {"addonName": name}, name
        )
        for name in ("eks-pod-identity-agent", "aws-ebs-csi-driver")
    )
    return [
        *role.resources,
        association,
        agent.with_dependencies(node_group),
        # A pod receives credentials only if the association exists when the pod is created.
        driver.with_dependencies(agent, association),
    ]
