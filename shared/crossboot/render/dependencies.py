"""Infer the dependencies between steps, across all documents."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from crossboot.objects import ObjectRef
from crossboot.packages import PACKAGE_GROUP, PACKAGE_GROUP_KINDS, Package
from crossboot.steps.aws.pod_credentials import PodCredentials
from crossboot.steps.helm.base import HelmRelease
from crossboot.steps.helm.release import Release
from crossboot.steps.kubernetes.definitions import CRD, XRD
from crossboot.steps.kubernetes.object import Object
from crossboot.steps.kubernetes.packages import CROSSPLANE_CRDS, RUNTIME_CONFIG
from crossboot.steps.kubernetes.prerequisite import Prerequisite
from crossboot.steps.step import Step
from crossboot.values import Json, get_nested

CROSSPLANE_GROUPS = {
    f"{name}.crossplane.io" for name in ("pkg", "apiextensions", "protection", "ops", "secrets")
}
# Matches `[SERVICE.]FAMILY[.m].upbound.io`, and the same under crossplane.io.
PROVIDER_GROUP_PATTERN = re.compile(r"(?:(\w+)\.)??(\w+)(\.m)?\.(?:upbound|crossplane)\.io")
EXTERNAL_SECRET = "ExternalSecret.external-secrets.io"
# A chart is assumed to define the API group that it is named after, with these exceptions.
CHART_GROUPS = {"argo-cd": "argoproj", "dynatrace-operator": "dynatrace"}


def get_step_namespace(step: Step) -> str:
    if isinstance(step, Object):
        return step.ref.namespace
    return step.namespace if isinstance(step, HelmRelease) else ""


def collect_reachable[T](start_nodes: Iterable[T], edges: Mapping[T, Iterable[T]]) -> set[T]:
    """Return `start_nodes` and every node that a path along `edges` leads to from them."""
    reachable, pending = set[T](), list(start_nodes)
    while pending:
        if (node := pending.pop()) not in reachable:
            reachable.add(node)
            pending += edges.get(node, ())
    return reachable


def requires_crossplane(step: Step) -> bool:
    return isinstance(step, Object) and step.ref.group in CROSSPLANE_GROUPS


def get_created_secret_ref(step: Step) -> ObjectRef | None:
    if not isinstance(step, Object) or step.ref.group_kind not in ("Secret", EXTERNAL_SECRET):
        return None
    name = get_nested(step.manifest, "spec", "target", "name") or step.ref.name
    return ObjectRef("v1", "Secret", str(name), step.ref.namespace or "default")


class DependencyIndex:
    def __init__(self, steps: Sequence[Step], crossplane_namespace: str) -> None:
        self._crossplane_namespace = crossplane_namespace
        self._step_ids = {step.id for step in steps}
        # A capability is a key for something that a step provides, such as a kind or a Secret.
        self._step_ids_by_capability: dict[object, list[str]] = defaultdict(list)
        for step in steps:
            for capability in _iter_capabilities(step):
                self._step_ids_by_capability[capability].append(step.id)

    def find_dependencies(self, step: Step) -> frozenset[str]:
        candidate_ids = [f"Namespace/{get_step_namespace(step)}"]
        if isinstance(step, Object):
            candidate_ids += self._iter_object_dependencies(step.ref, _get_spec(step))
        return frozenset(candidate_ids) & self._step_ids - {step.id}

    def _iter_object_dependencies(self, ref: ObjectRef, spec: Json) -> Iterator[str]:
        yield from self._find_step_ids(("kind", ref.group, ref.kind))
        if ref.group in CROSSPLANE_GROUPS:
            yield from self._find_step_ids("crossplane")
        elif group_match := PROVIDER_GROUP_PATTERN.fullmatch(ref.group):
            service, family, namespaced_suffix = group_match.groups()
            yield from self._iter_resource_dependencies(
                ref, spec, family, service, is_namespaced=bool(namespaced_suffix)
            )
        elif "." in ref.group and not ref.group.endswith("k8s.io"):
            yield from self._find_step_ids(
                *(("chart", label) for label in ref.group.split(".")[:-1])
            )
        if ref.group_kind in PACKAGE_GROUP_KINDS:
            yield from self._iter_package_dependencies(spec)
        elif ref.group_kind == RUNTIME_CONFIG:
            service_account = get_nested(
                spec, "deploymentTemplate", "spec", "template", "spec", "serviceAccountName"
            )
            yield _format_step_id("ServiceAccount", self._crossplane_namespace, service_account)
            yield from self._find_step_ids(
                ("binding", self._crossplane_namespace, str(service_account))
            )
        elif ref.group_kind == EXTERNAL_SECRET:
            kind = get_nested(spec, "secretStoreRef", "kind") or "SecretStore"
            namespace = ref.namespace if kind == "SecretStore" else ""
            yield _format_step_id(
                f"{kind}.{ref.group}", namespace, get_nested(spec, "secretStoreRef", "name")
            )

    def _iter_package_dependencies(self, spec: Json) -> Iterator[str]:
        yield _format_step_id(
            RUNTIME_CONFIG, "", get_nested(spec, "runtimeConfigRef", "name") or "default"
        )
        yield _format_step_id(
            f"ControllerConfig.{PACKAGE_GROUP}", "", get_nested(spec, "controllerConfigRef", "name")
        )
        yield from self._find_step_ids("image config")
        for pull_secret in _coerce_to_list(spec.get("packagePullSecrets")):
            yield from self._find_secret_step_ids(
                get_nested(pull_secret, "name"), self._crossplane_namespace
            )
        package = Package.parse_reference(spec["package"])
        # Crossplane would otherwise install the family's newest version itself.
        if package.service and not spec.get("skipDependencyResolution"):
            yield from self._find_step_ids(("provider", package.family, ""))

    def _iter_resource_dependencies(
        self, ref: ObjectRef, spec: Json, family: str, service: str | None, *, is_namespaced: bool
    ) -> Iterator[str]:
        """Yield the dependencies of a provider config or a managed resource.

        `is_namespaced` is true for the namespaced API groups of Crossplane 2, which contain `.m.`.
        """
        providers = self._find_step_ids(("provider", family, service or ""))
        providers = (
            providers
            or self._find_step_ids(("provider", family, ""))
            or self._find_step_ids(("family", family))
        )
        yield from providers
        if ref.kind.endswith("ProviderConfig"):
            secret = get_nested(spec, "credentials", "secretRef")
            yield from self._find_secret_step_ids(
                get_nested(secret, "name"), ref.namespace or get_nested(secret, "namespace")
            )
            return
        yield from self._find_step_ids(*(("credentials", provider) for provider in providers))
        default_kind = "ClusterProviderConfig" if is_namespaced else "ProviderConfig"
        kind = get_nested(spec, "providerConfigRef", "kind") or default_kind
        namespace = ref.namespace if is_namespaced and kind == "ProviderConfig" else ""
        group = ref.group.removeprefix(f"{service}.")
        yield _format_step_id(
            f"{kind}.{group}", namespace, get_nested(spec, "providerConfigRef", "name") or "default"
        )

    def _find_secret_step_ids(self, name: object, namespace: object) -> list[str]:
        return self._find_step_ids(ObjectRef("v1", "Secret", str(name), str(namespace)))

    def _find_step_ids(self, *capabilities: object) -> list[str]:
        return [
            step_id
            for capability in capabilities
            for step_id in self._step_ids_by_capability.get(capability, ())
        ]


def _iter_capabilities(step: Step) -> Iterator[object]:
    if isinstance(step, Release):
        name = step.chart.base_name
        yield "crossplane" if step.is_crossplane else ("chart", CHART_GROUPS.get(name, name))
    elif (
        isinstance(step, Prerequisite)
        and ObjectRef.from_manifest(step.target).name in CROSSPLANE_CRDS
    ):
        yield "crossplane"
    elif isinstance(step, PodCredentials):
        yield "credentials", f"Provider.{PACKAGE_GROUP}/{step.provider}"
    elif secret := get_created_secret_ref(step):
        yield secret
    elif isinstance(step, Object):
        yield from _iter_object_capabilities(step)


def _iter_object_capabilities(step: Object) -> Iterator[object]:
    spec, group_kind = _get_spec(step), step.ref.group_kind
    if group_kind in (CRD, XRD):
        for names_field in ("names", "claimNames"):
            yield "kind", str(spec.get("group")), str(get_nested(spec, names_field, "kind"))
    elif group_kind == f"Provider.{PACKAGE_GROUP}":
        package = Package.parse_reference(spec["package"])
        yield "provider", package.family, package.service
        yield "family", package.family
    elif group_kind == f"ImageConfig.{PACKAGE_GROUP}":
        yield "image config"
    elif step.ref.kind == "ClusterRoleBinding":
        for subject in _coerce_to_list(step.manifest.get("subjects")):
            yield "binding", str(get_nested(subject, "namespace")), str(get_nested(subject, "name"))


def _get_spec(step: Object) -> Json:
    spec = step.manifest.get("spec")
    return spec if isinstance(spec, dict) else {}


def _coerce_to_list(value: object) -> Iterable[object]:
    return value if isinstance(value, list) else ()


def _format_step_id(group_kind: str, namespace: str, name: object) -> str:
    return "/".join(
        filter(None, (group_kind, "" if namespace == "default" else namespace, str(name)))
    )
