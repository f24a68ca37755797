"""Builds the managed resources of a regional GKE cluster on the project's default network."""

import math

from crossboot.stacks.claims.cluster_request import ClusterRequest, build_name_reference
from crossboot.steps.kubernetes.object import Object

CLUSTER_RESOURCE_TYPE = "Cluster.container.gcp"
DEFAULT_ZONE_COUNT = 3


def build_managed_resources(request: ClusterRequest) -> list[Object]:
    name = request.build_external_name()
    cluster_fields = {
        "location": request.region,
        "nodeLocations": list(request.zones),
        "minMasterVersion": request.kubernetes_version,
        "initialNodeCount": 1,
        "removeDefaultNodePool": True,
        "deletionProtection": True,
    }
    cluster = request.build_managed_resource(
        CLUSTER_RESOURCE_TYPE,
        cluster_fields,
        external_name=name,
        **request.connection_secret_fields,
    )
    node_pool_fields = {
        "clusterRef": build_name_reference(cluster),
        # GKE applies initialNodeCount per zone.
        "initialNodeCount": math.ceil(
            request.min_node_count / (len(request.zones) or DEFAULT_ZONE_COUNT)
        ),
        "nodeConfig": {"machineType": request.machine_type},
        "autoscaling": {
            "totalMinNodeCount": request.min_node_count,
            "totalMaxNodeCount": request.max_node_count,
        },
        "management": {"autoRepair": True, "autoUpgrade": True},
    }
    node_pool = request.build_managed_resource(
        "NodePool.container.gcp", node_pool_fields, external_name=name
    )
    return [cluster, node_pool.with_dependencies(cluster)]
