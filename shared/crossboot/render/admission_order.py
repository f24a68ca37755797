"""Order webhook configurations and admission policy bindings relative to what they intercept.

These dependencies are added last, and one that would complete a cycle is left out.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from crossboot.render.dependencies import collect_reachable, get_step_namespace
from crossboot.steps.helm.base import HelmRelease
from crossboot.steps.kubernetes.object import Object
from crossboot.steps.step import Step
from crossboot.values import get_nested

ADMISSION_GROUP = "admissionregistration.k8s.io"
WEBHOOK_KINDS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
POLICY_KIND, BINDING_KIND = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
DEFINITION_KINDS = ("CustomResourceDefinition", "CompositeResourceDefinition")
MATCH_ALL_RULE = {"apiGroups": ["*"], "resources": ["*"], "operations": ["*"]}

# A Job is not a server, and may itself wait for the configuration, to patch its `caBundle`.
SERVER_KINDS = frozenset(
    {"Pod", "Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "ReplicaSet.apps"}
)
BACKEND_KINDS = SERVER_KINDS | {
    "Service",
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "Role.rbac.authorization.k8s.io",
    "RoleBinding.rbac.authorization.k8s.io",
}
# A backend may need these to start, so they never wait for a webhook. The webhook does not wait
# for them either, because a ready backend has all that it needs.
NAMESPACED_STARTUP_KINDS = frozenset(
    {
        *("Job", "PersistentVolumeClaim", "NetworkPolicy", "Endpoints", "EndpointSlice"),
        *("Certificate", "Issuer", "ExternalSecret", "SecretStore", "SealedSecret"),
        "SecretProviderClass",
    }
)
CLUSTER_STARTUP_KINDS = frozenset(
    {
        *("ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "APIService"),
        *("PriorityClass", "RuntimeClass", "StorageClass", "PersistentVolume", "CSIDriver"),
        *("ClusterIssuer", "ClusterSecretStore", "NodePool", "NodeClass", "EC2NodeClass"),
    }
)
# The network and storage plugins that every pod needs run in this namespace.
SYSTEM_NAMESPACE = "kube-system"


def add_admission_dependencies(steps: Sequence[Step]) -> list[Step]:
    """Return `steps` with the dependencies that admission control requires."""
    if not any(isinstance(step, Object) and step.ref.group == ADMISSION_GROUP for step in steps):
        return list(steps)
    graph = _AdmissionGraph(steps)
    graph.order_webhooks()
    graph.order_bindings()
    return [replace(step, dependencies=frozenset(graph.dependencies[step.id])) for step in steps]


class _AdmissionGraph:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.dependencies = {step.id: set(step.dependencies) for step in steps}
        self._steps = steps
        self._objects = [step for step in steps if isinstance(step, Object)]
        self._plurals_by_group_kind = dict(_iter_declared_plurals(self._objects))

    def order_webhooks(self) -> None:
        configurations = self._list_admission_objects(*WEBHOOK_KINDS)
        startup_ids = {configuration.id for configuration in configurations}
        for configuration in configurations:
            namespaces = self._collect_backend_namespaces(configuration)
            backends = [step for step in self._steps if _is_backend(step, namespaces)]
            self._add_dependencies(configuration, backends)
            if backends:
                startup_ids |= {
                    step.id for step in self._objects if _may_precede_backend(step, namespaces)
                }
        # One backend may need another, as for its certificate, so none waits for any webhook.
        startup_ids = collect_reachable(startup_ids, self.dependencies)
        for configuration in configurations:
            rules = [
                rule
                for webhook in _get_list(configuration.manifest, "webhooks")
                for rule in _get_list(webhook, "rules")
            ]
            for step in self._objects:
                if step.id not in startup_ids and self._matches_object(rules, step):
                    self.dependencies[step.id].add(configuration.id)

    def order_bindings(self) -> None:
        policies = {step.ref.name: step for step in self._list_admission_objects(POLICY_KIND)}
        # A chart's objects are unknown until it is rendered, so any release may match.
        releases = [step for step in self._steps if isinstance(step, HelmRelease)]
        for binding in self._list_admission_objects(BINDING_KIND):
            policy = policies.get(str(get_nested(binding.manifest, "spec", "policyName")))
            rule_lists = [
                _get_resource_rules(policy, "matchConstraints"),
                _get_resource_rules(binding, "matchResources"),
            ]
            matching_objects = [
                step
                for step in self._objects
                if all(self._matches_object_or_pods(rules, step) for rules in rule_lists)
            ]
            self._add_dependencies(binding, filter(None, (policy, *releases, *matching_objects)))

    def _add_dependencies(self, step: Step, dependencies: Iterable[Step]) -> None:
        """Make `step` depend on those of `dependencies` that do not already depend on it."""
        dependents = defaultdict(list)
        for step_id, dependency_ids in self.dependencies.items():
            for dependency_id in dependency_ids:
                dependents[dependency_id].append(step_id)
        later_ids = collect_reachable([step.id], dependents)
        self.dependencies[step.id] |= {dependency.id for dependency in dependencies} - later_ids

    def _list_admission_objects(self, *kinds: str) -> list[Object]:
        return [
            step
            for step in self._objects
            if step.ref.group == ADMISSION_GROUP and step.ref.kind in kinds
        ]

    def _collect_backend_namespaces(self, configuration: Object) -> set[str]:
        namespaces = set()
        for webhook in _get_list(configuration.manifest, "webhooks"):
            if get_nested(webhook, "clientConfig", "url"):
                return set(map(_get_effective_namespace, self._steps))
            namespaces.add(str(get_nested(webhook, "clientConfig", "service", "namespace")))
        return namespaces

    def _matches_object(self, rules: Sequence[object], step: Object) -> bool:
        ref = step.ref
        resource = self._plurals_by_group_kind.get(ref.group_kind) or _guess_plural(ref.kind)
        # The API server exempts admission configuration from admission control.
        return ref.group != ADMISSION_GROUP and _matches_resource(rules, ref.group, resource)

    def _matches_object_or_pods(self, rules: Sequence[object], step: Object) -> bool:
        has_pods = step.ref.group_kind in (*SERVER_KINDS, "Job.batch")
        return self._matches_object(rules, step) or (
            has_pods and _matches_resource(rules, "", "pods")
        )


def _get_effective_namespace(step: Step) -> str:
    return get_step_namespace(step) or "default"


def _is_backend(step: Step, namespaces: set[str]) -> bool:
    has_backend_kind = isinstance(step, HelmRelease) or (
        isinstance(step, Object) and step.ref.group_kind in BACKEND_KINDS
    )
    return has_backend_kind and _get_effective_namespace(step) in namespaces


def _may_precede_backend(step: Object, namespaces: set[str]) -> bool:
    if step.ref.kind in NAMESPACED_STARTUP_KINDS:
        return _get_effective_namespace(step) in (*namespaces, SYSTEM_NAMESPACE)
    return step.ref.kind in CLUSTER_STARTUP_KINDS or _is_backend(step, {SYSTEM_NAMESPACE})


def _get_resource_rules(step: Object | None, field: str) -> Sequence[object]:
    """Return the rules in `spec.<field>` of `step`. Absent or unknown rules match everything."""
    rules = _get_list(step.manifest, "spec", field, "resourceRules") if step else []
    return rules or [MATCH_ALL_RULE]


def _matches_resource(rules: Sequence[object], group: str, resource: str) -> bool:
    """Return whether one of `rules` intercepts a write to `resource`, whatever its selectors."""
    matching_values = {
        "apiGroups": ("*", group),
        "resources": ("*", "*/*", resource, f"{resource}/*"),
        "operations": ("*", "CREATE", "UPDATE"),
    }
    return any(
        all(
            any(value in values for value in _get_list(rule, field))
            for field, values in matching_values.items()
        )
        for rule in rules
    )


def _iter_declared_plurals(objects: Iterable[Object]) -> Iterator[tuple[str, str]]:
    for step in objects:
        if step.ref.kind in DEFINITION_KINDS:
            spec = step.manifest.get("spec")
            for names in filter(None, (get_nested(spec, key) for key in ("names", "claimNames"))):
                group_kind = f"{get_nested(names, 'kind')}.{get_nested(spec, 'group')}"
                yield group_kind, str(get_nested(names, "plural"))


def _guess_plural(kind: str) -> str:
    """Return the conventional resource name of `kind`, for a kind that no document defines."""
    name = kind.lower()
    if name == "endpoints":
        return name
    if name.endswith(("s", "x", "ch", "sh")):
        return f"{name}es"
    if name.endswith("y") and not name.endswith(("ay", "ey", "oy")):
        return f"{name[:-1]}ies"
    return f"{name}s"


def _get_list(value: object, *keys: str) -> Sequence[object]:
    items = get_nested(value, *keys)
    return items if isinstance(items, list) else []
