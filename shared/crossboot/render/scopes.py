"""Determine whether a kind is namespaced or cluster-scoped."""

from collections.abc import Callable, Iterable
from enum import Enum, auto

from crossboot.documents.document import Document
from crossboot.values import get_nested


class Scope(Enum):
    NAMESPACED = auto()
    CLUSTER = auto()
    UNKNOWN = auto()


# Takes an apiVersion and a kind, and returns the scope that a cluster reports for them.
type ScopeDiscovery = Callable[[str, str], Scope]

CLUSTER_SCOPED_GROUPS = {
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "node.k8s.io",
    "storagemigration.k8s.io",
    "apiextensions.crossplane.io",
    "ops.crossplane.io",
    "pkg.crossplane.io",
}
# The other kinds of these groups are namespaced.
CLUSTER_SCOPED_KINDS_BY_GROUP = {
    "": {"ComponentStatus", "Namespace", "Node", "PersistentVolume"},
    "apps": set(),
    "autoscaling": set(),
    "batch": set(),
    "certificates.k8s.io": {"CertificateSigningRequest", "ClusterTrustBundle"},
    "coordination.k8s.io": set(),
    "discovery.k8s.io": set(),
    "events.k8s.io": set(),
    "networking.k8s.io": {"IPAddress", "IngressClass", "ServiceCIDR"},
    "policy": {"PodSecurityPolicy"},
    "rbac.authorization.k8s.io": {"ClusterRole", "ClusterRoleBinding"},
    "resource.k8s.io": {"DeviceClass", "DeviceTaintRule", "ResourceSlice"},
    "scheduling.k8s.io": {"PriorityClass"},
    "storage.k8s.io": {
        "CSIDriver",
        "CSINode",
        "StorageClass",
        "VolumeAttachment",
        "VolumeAttributesClass",
    },
    "protection.crossplane.io": {"ClusterUsage"},
}


class ScopeIndex:
    """Looks up a kind in the built-in groups, the CRDs and XRDs of `documents`, and a cluster."""

    def __init__(
        self, documents: Iterable[Document], discover_scope: ScopeDiscovery | None = None
    ) -> None:
        self._discover_scope = discover_scope
        self._scopes_by_group_kind: dict[tuple[str, str], Scope] = {}
        for document in documents:
            self._add_definition(document)

    def find_scope(self, document: Document) -> Scope:
        group, kind = document.group, document.kind
        if group in CLUSTER_SCOPED_GROUPS or kind in CLUSTER_SCOPED_KINDS_BY_GROUP.get(group, ()):
            return Scope.CLUSTER
        if group in CLUSTER_SCOPED_KINDS_BY_GROUP:
            return Scope.NAMESPACED
        if (group, kind) not in self._scopes_by_group_kind and self._discover_scope:
            api_version = document.body["apiVersion"]
            self._scopes_by_group_kind[group, kind] = self._discover_scope(api_version, kind)
        return self._scopes_by_group_kind.get((group, kind), Scope.UNKNOWN)

    def _add_definition(self, document: Document) -> None:
        spec = document.body.get("spec")
        match document.group, document.kind:
            case "apiextensions.k8s.io", "CustomResourceDefinition":
                default_scope = "Namespaced"
            case "apiextensions.crossplane.io", "CompositeResourceDefinition":
                is_legacy = document.body["apiVersion"].endswith("/v1")
                default_scope = "LegacyCluster" if is_legacy else "Namespaced"
            case _:
                return
        group = str(get_nested(spec, "group"))
        is_namespaced = (get_nested(spec, "scope") or default_scope) == "Namespaced"
        scope = Scope.NAMESPACED if is_namespaced else Scope.CLUSTER
        self._scopes_by_group_kind[group, str(get_nested(spec, "names", "kind"))] = scope
        if claim_kind := get_nested(spec, "claimNames", "kind"):
            self._scopes_by_group_kind[group, str(claim_kind)] = Scope.NAMESPACED
