"""Build fake nodes, and simulate their on-demand provisioning by Karpenter and Fargate."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from crossboot_sandbox.cluster.api import (
    ApiClient,
    KubernetesObject,
    KubernetesObjects,
    get_object_address,
)
from crossboot_sandbox.cluster.cache import (
    NODE,
    POD,
    GroupKind,
    ObjectCache,
    build_condition,
    get_condition,
    get_labels,
    get_name,
    is_condition_true,
    is_deleting,
)
from crossboot_sandbox.cluster.crds import CrdDefinition

NODE_POOL = GroupKind("karpenter.sh", "NodePool")
_POOL_LABEL = "karpenter.sh/nodepool"
_DEFAULT_NODE_LABELS = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}


def build_node(
    name: str, labels: Mapping[str, str], taints: Iterable[KubernetesObject]
) -> KubernetesObject:
    capacity = {"cpu": "256", "memory": "1Ti", "ephemeral-storage": "1Ti", "pods": "500"}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {**_DEFAULT_NODE_LABELS, "kubernetes.io/hostname": name, **labels},
        },
        "spec": {"taints": list(taints)},
        "status": {
            "capacity": capacity,
            "allocatable": capacity,
            "conditions": [build_condition("Ready", True, "KubeletReady")],
        },
    }


def create_node(api: ApiClient, manifest: KubernetesObject) -> None:
    # Server-side apply would drop the node's status.
    api.request_json("POST", api.build_path(manifest["apiVersion"], manifest["kind"]), manifest)


@dataclass(frozen=True)
class KarpenterVariant:
    node_class: GroupKind
    class_spec: KubernetesObject
    built_in_pools: dict[str, KubernetesObjects]


AUTO_MODE = KarpenterVariant(
    GroupKind("eks.amazonaws.com", "NodeClass"),
    {"role": "eks-node"},
    {"general-purpose": [], "system": [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]},
)
SELF_MANAGED = KarpenterVariant(
    GroupKind("karpenter.k8s.aws", "EC2NodeClass"),
    {
        "role": "eks-node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": [{"tags": {"karpenter.sh/discovery": "sandbox"}}],
        "securityGroupSelectorTerms": [{"tags": {"karpenter.sh/discovery": "sandbox"}}],
    },
    {},
)


class FakeKarpenter:
    """Provision at most one node per NodePool, large enough for all pods."""

    def __init__(self, cache: ObjectCache, variant: KarpenterVariant) -> None:
        self._cache, self._variant = cache, variant

    def install_resources(self) -> None:
        api, node_class = self._cache.api, self._variant.node_class
        for kind in (NODE_POOL, node_class):
            api.apply_object(
                CrdDefinition(kind, ("v1",), categories=("karpenter",)).build_manifest()
            )
        for kind in (NODE_POOL, node_class):
            api.wait_until_served(f"{kind.group}/v1", kind.name)
        api.apply_object(_build_manifest(node_class, "default", self._variant.class_spec))
        reference = {"group": node_class.group, "kind": node_class.name, "name": "default"}
        for name, taints in self._variant.built_in_pools.items():
            spec = {"nodeClassRef": reference, "requirements": [], "taints": taints}
            api.apply_object(_build_manifest(NODE_POOL, name, {"template": {"spec": spec}}))

    def reconcile_nodes(self) -> None:
        self._cache.reconcile_objects(self._variant.node_class, self._reconcile_node_class)
        self._cache.reconcile_objects(NODE_POOL, self._reconcile_pool)
        self._cache.reconcile_objects(NODE, self._reconcile_node)

    def _reconcile_node_class(self, node_class: KubernetesObject) -> None:
        self._cache.set_status(node_class, _build_observed_condition(node_class, "Ready"))

    def _reconcile_pool(self, pool: KubernetesObject) -> None:
        reference = pool["spec"]["template"]["spec"].get("nodeClassRef", {})
        # Karpenter ignores a NodePool with an unsupported NodeClass kind, and sets no status.
        if GroupKind(reference.get("group"), reference.get("kind")) != self._variant.node_class:
            return
        conditions = [
            _build_observed_condition(pool, condition_type)
            for condition_type in ("NodeClassReady", "Ready")
        ]
        if not self._cache.get_object(self._variant.node_class, reference["name"]):
            conditions = [
                _build_observed_condition(
                    pool, "NodeClassReady", "NodeClassNotFound", "NodeClass not found on cluster"
                ),
                _build_observed_condition(
                    pool, "Ready", "UnhealthyDependents", "NodeClassReady=False"
                ),
            ]
        pool = self._cache.set_status(
            pool, _build_observed_condition(pool, "ValidationSucceeded"), *conditions
        )
        if is_condition_true(pool, "Ready") and not is_deleting(pool):
            self._provision_node(pool)

    def _provision_node(self, pool: KubernetesObject) -> None:
        node = self._build_pool_node(pool)
        if node is None:
            return
        pods = [
            pod
            for pod in self._cache.list_objects(POD)
            if _is_unscheduled(pod) and _can_schedule_pod(pod, node)
        ]
        if not pods or not self._cache.has_delay_elapsed("node", pool["metadata"]["uid"]):
            return
        if not self._cache.get_object(NODE, get_name(node)):
            create_node(self._cache.api, node)
        for pod in pods:
            # The scheduler backs off for up to two seconds after finding no nodes.
            message = get_condition(pod, "PodScheduled").get("message", "")
            if message.startswith("no nodes available") and not pod["spec"].get("affinity"):
                _bind_pod(self._cache.api, pod, node)

    def _build_pool_node(self, pool: KubernetesObject) -> KubernetesObject | None:
        """Return the node that `pool` provisions, or None if no node meets its requirements."""
        template = pool["spec"]["template"]
        labels = {_POOL_LABEL: get_name(pool), **template.get("metadata", {}).get("labels", {})}
        other_variant = SELF_MANAGED if self._variant is AUTO_MODE else AUTO_MODE
        for requirement in template["spec"].get("requirements", []):
            if requirement["key"].startswith(f"{other_variant.node_class.group}/"):
                return None
            if requirement["operator"] == "In":
                labels[requirement["key"]] = requirement["values"][0]
        return build_node(f"{get_name(pool)}-node", labels, template["spec"].get("taints", []))

    def _reconcile_node(self, node: KubernetesObject) -> None:
        pool_name = get_labels(node).get(_POOL_LABEL)
        if (
            pool_name
            and self._cache.is_served(NODE_POOL)
            and not self._cache.get_object(NODE_POOL, pool_name)
        ):
            self._cache.delete_object(node)
            for pod in self._cache.list_objects(POD):
                if pod["spec"].get("nodeName") == get_name(node):
                    self._cache.api.delete_object(*get_object_address(pod))


class FakeFargate:
    """Provision a dedicated node for every pod in a namespace that matches `namespaces`."""

    def __init__(self, cache: ObjectCache, namespaces: Iterable[str]) -> None:
        self._cache, self._namespaces = cache, tuple(namespaces)

    def reconcile_pods(self) -> None:
        self._cache.reconcile_objects(POD, self._reconcile_pod)

    def _reconcile_pod(self, pod: KubernetesObject) -> None:
        uid, namespace = pod["metadata"]["uid"], pod["metadata"]["namespace"]
        label = "eks.amazonaws.com/compute-type"
        node = build_node(f"fargate-{uid}", {label: "fargate"}, [])
        if not (
            _is_unscheduled(pod)
            and any(fnmatchcase(namespace, pattern) for pattern in self._namespaces)
            and _can_schedule_pod(pod, node)
            and self._cache.has_delay_elapsed("node", uid)
        ):
            return
        api = self._cache.api
        if not self._cache.get_object(NODE, get_name(node)):
            taints = [{"key": label, "value": "fargate", "effect": "NoSchedule"}]
            create_node(api, node | {"spec": {"taints": taints}})
        _bind_pod(api, pod, node)


def _bind_pod(api: ApiClient, pod: KubernetesObject, node: KubernetesObject) -> None:
    binding = {"metadata": {"name": get_name(pod)}, "target": {"name": get_name(node)}}
    api.request_json("POST", f"{api.build_path(*get_object_address(pod))}/binding", binding)


def _build_manifest(kind: GroupKind, name: str, spec: KubernetesObject) -> KubernetesObject:
    type_meta = {"apiVersion": f"{kind.group}/v1", "kind": kind.name}
    return type_meta | {"metadata": {"name": name}, "spec": spec}


def _build_observed_condition(
    resource: KubernetesObject, condition_type: str, failure_reason: str = "", message: str = ""
) -> KubernetesObject:
    """Return a condition with `observedGeneration`, false if `failure_reason` is set."""
    reason = failure_reason or condition_type
    condition = build_condition(condition_type, not failure_reason, reason, message)
    return condition | {"observedGeneration": resource["metadata"]["generation"]}


def _is_unscheduled(pod: KubernetesObject) -> bool:
    return not is_deleting(pod) and get_condition(pod, "PodScheduled").get("status") == "False"


def _can_schedule_pod(pod: KubernetesObject, node: KubernetesObject) -> bool:
    tolerations = pod["spec"].get("tolerations", [])
    return pod["spec"].get("nodeSelector", {}).items() <= get_labels(node).items() and all(
        any(_is_taint_tolerated(toleration, taint) for toleration in tolerations)
        for taint in node["spec"]["taints"]
        if taint["effect"] != "PreferNoSchedule"
    )


def _is_taint_tolerated(toleration: KubernetesObject, taint: KubernetesObject) -> bool:
    return all(
        toleration.get(field, taint[field]) == taint[field] for field in ("key", "effect")
    ) and (toleration.get("operator") == "Exists" or toleration.get("value") == taint.get("value"))
