"""Builds Crossplane's Spot NodePool, and the node selector and tolerations that target it."""

from pydantic import Field

from crossboot.cluster import Compute
from crossboot.documents.model import DocumentModel, JsonValues, Labels, ObjectName
from crossboot.stacks.stack import RenderContext, build_object_step
from crossboot.steps.kubernetes.object import Object
from crossboot.values import Json, omit_empty

NODE_LABELS = {"workload-type": "crossplane"}
NODE_TAINT = {"key": "crossplane", "value": "true", "effect": "NoSchedule"}
NODE_POOL_PLACEMENT = {
    "nodeSelector": NODE_LABELS,
    "tolerations": [NODE_TAINT | {"operator": "Equal"}],
}
NODE_CLASSES = {
    Compute.AUTO: ("eks.amazonaws.com", "NodeClass"),
    Compute.KARPENTER: ("karpenter.k8s.aws", "EC2NodeClass"),
}


class NodePoolToggle(DocumentModel):
    enabled: bool = Field(
        default=False, description="Whether the pods run on Crossplane's dedicated NodePool."
    )


class Requirement(DocumentModel):
    """Constrains the nodes that Karpenter launches."""

    key: str = Field(description="The node label to constrain.")
    operator: str = Field(description="The comparison operator, such as In, NotIn or Gt.")
    values: list[str] = Field(
        default_factory=list, description="The values with which the label is compared."
    )
    min_values: int | None = Field(
        default=None,
        description="The minimum number of distinct values that Karpenter must consider.",
    )


class NodePool(NodePoolToggle):
    name: ObjectName = Field(default="hops-crossplane", description="The name of the NodePool.")
    node_class_name: ObjectName = Field(
        default="default", description="The name of an existing NodeClass or EC2NodeClass."
    )
    limits: JsonValues = Field(
        default_factory=dict,
        description="The NodePool's `spec.limits`. Replaces the default of 10 nodes.",
    )
    requirements: list[Requirement] = Field(
        default_factory=list,
        description=(
            "Replaces the default: Linux Spot instances of category c, m, r or t, generation 4 "
            "or later."
        ),
    )
    disruption: JsonValues = Field(
        default_factory=dict,
        description=(
            "The NodePool's `spec.disruption`. Replaces the default of consolidation after 30s."
        ),
    )

    def build_step(self, context: RenderContext) -> Object:
        group, kind = NODE_CLASSES[context.cluster_info.compute]
        requirements = self.requirements or [
            Requirement(**default | {"key": default["key"].format(group=group)})
            for default in context.get_default("nodePool.requirements")
        ]
        node_spec = {
            "nodeClassRef": {"group": group, "kind": kind, "name": self.node_class_name},
            "taints": [NODE_TAINT],
            "requirements": [
                requirement.model_dump(by_alias=True, exclude_defaults=True)
                for requirement in requirements
            ],
        }
        spec = {
            "template": {"metadata": {"labels": NODE_LABELS}, "spec": node_spec},
            "limits": self.limits or context.get_default("nodePool.limits"),
            "disruption": self.disruption or context.get_default("nodePool.disruption"),
        }
        return build_object_step("karpenter.sh/v1", "NodePool", self.name, spec=spec)


class Scheduling(DocumentModel):
    node_selector: Labels | None = Field(
        default=None,
        description="The pods' node selector. Replaces the one that `nodePool.enabled` sets.",
    )
    tolerations: list[JsonValues] | None = Field(
        default=None,
        description="The pods' tolerations. Replace those that `nodePool.enabled` sets.",
    )


def build_pod_placement(
    context: RenderContext, node_pool: NodePoolToggle, scheduling: Scheduling
) -> Json:
    """Return a pod's `nodeSelector` and `tolerations`, where `scheduling` overrides `node_pool`."""
    defaults = NODE_POOL_PLACEMENT if node_pool.enabled and context.supports_node_pool else {}
    overrides = scheduling.model_dump(by_alias=True, exclude_none=True)
    return omit_empty(**(defaults | overrides))
