"""Builds the managed resources of an AKS cluster and its dedicated resource group."""

from crossboot.stacks.claims.cluster_request import (
    NO_DELETE_MANAGEMENT_POLICIES,
    ClusterRequest,
    build_name_reference,
)
from crossboot.steps.kubernetes.object import Object
from crossboot.values import omit_empty

CLUSTER_RESOURCE_TYPE = "KubernetesCluster.containerservice.azure"
# AKS names its nodes' resource group MC_<group>_<cluster>_<location>, in at most 80 characters.
MAX_NAME_LENGTH = 27


def build_managed_resources(request: ClusterRequest) -> list[Object]:
    name = request.build_external_name(MAX_NAME_LENGTH)
    resource_group = request.build_managed_resource(
        "ResourceGroup.azure", {"location": request.region}, external_name=name
    )
    fields = {
        "location": request.region,
        "resourceGroupNameRef": build_name_reference(resource_group),
        "dnsPrefix": name,
        "kubernetesVersion": request.kubernetes_version,
        "identity": {"type": "SystemAssigned"},
        "networkProfile": {"networkPlugin": "azure", "networkPluginMode": "overlay"},
        "defaultNodePool": omit_empty(
            name="default",
            vmSize=request.machine_type,
            zones=list(request.zones),
            autoScalingEnabled=True,
            minCount=request.min_node_count,
            maxCount=request.max_node_count,
            temporaryNameForRotation="rotation",
        ),
    }
    # Late initialization would pin the node count and conflict with the autoscaler.
    management_policies = [
        policy for policy in NO_DELETE_MANAGEMENT_POLICIES if policy != "LateInitialize"
    ]
    cluster = request.build_managed_resource(
        CLUSTER_RESOURCE_TYPE,
        fields,
        external_name=name,
        managementPolicies=management_policies,
        **request.connection_secret_fields,
    )
    return [resource_group, cluster.with_dependencies(resource_group)]
