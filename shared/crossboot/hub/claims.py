"""The status of a hub's claims."""

from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.hub.child import Child
from crossboot.objects import get_annotation, get_condition
from crossboot.render.graph import StepGraph
from crossboot.steps.kubernetes.object import CLAIM_ANNOTATION, Object
from crossboot.values import Json

# Upstream's status fields, by the kind whose Ready condition fills them.
STATUS_FIELDS_BY_KIND = {
    "Cluster": ("controlPlaneStatus",),
    "NodeGroup": ("nodePoolStatus",),
    "NodePool": ("nodePoolStatus",),
    "KubernetesCluster": ("controlPlaneStatus", "nodePoolStatus"),
}


def list_claim_statuses(hub_graph: StepGraph, hub: KubernetesClient) -> list[Json]:
    statuses: dict[str, Json] = {}
    for step in hub_graph.steps:
        if not isinstance(step, Object) or step.ref.kind not in STATUS_FIELDS_BY_KIND:
            continue
        if claim := get_annotation(step.manifest, CLAIM_ANNOTATION):
            status = statuses.setdefault(claim, {"claim": claim})
            if step.ref.kind.endswith("Cluster"):
                status["clusterName"] = Child(step.manifest).name
            live = hub.get_object(step.ref)
            reason = live and step.owns_object(live) and get_condition(live, "Ready").get("reason")
            status |= dict.fromkeys(STATUS_FIELDS_BY_KIND[step.ref.kind], reason or "Pending")
    return list(statuses.values())
