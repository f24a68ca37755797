"""List the kinds that Crossplane and provider packages install. Other packages install none."""

import re
from dataclasses import dataclass
from functools import cache

from crossboot_sandbox.cluster.cache import GroupKind
from crossboot_sandbox.cluster.crds import CrdDefinition
from crossboot_sandbox.cluster.kubelet import parse_repository

_PACKAGE_GROUP, _EXTENSIONS_GROUP = "pkg.crossplane.io", "apiextensions.crossplane.io"

PROVIDER, FUNCTION = GroupKind(_PACKAGE_GROUP, "Provider"), GroupKind(_PACKAGE_GROUP, "Function")
REVISION_KINDS = {
    kind: GroupKind(_PACKAGE_GROUP, f"{kind.name}Revision")
    for kind in (PROVIDER, FUNCTION, GroupKind(_PACKAGE_GROUP, "Configuration"))
}
LOCK = GroupKind(_PACKAGE_GROUP, "Lock")
RUNTIME_CONFIG = GroupKind(_PACKAGE_GROUP, "DeploymentRuntimeConfig")
ACTIVATION_POLICY = GroupKind(_EXTENSIONS_GROUP, "ManagedResourceActivationPolicy")
MANAGED_DEFINITION = GroupKind(_EXTENSIONS_GROUP, "ManagedResourceDefinition")

_V1, _V1BETA1, _V1ALPHA1 = ("v1",), ("v1beta1",), ("v1alpha1",)
_CROSSPLANE_CATEGORIES = ("crossplane",)

CROSSPLANE_V1_CRDS = (
    *(CrdDefinition(kind, _V1, categories=("crossplane", "pkg")) for kind in REVISION_KINDS),
    *(
        CrdDefinition(kind, _V1, categories=("crossplane", "pkgrev"))
        for kind in REVISION_KINDS.values()
    ),
    CrdDefinition(LOCK, _V1BETA1),
    CrdDefinition(RUNTIME_CONFIG, _V1BETA1, categories=_CROSSPLANE_CATEGORIES),
    CrdDefinition(
        GroupKind(_PACKAGE_GROUP, "ImageConfig"), _V1BETA1, categories=_CROSSPLANE_CATEGORIES
    ),
    CrdDefinition(
        GroupKind(_EXTENSIONS_GROUP, "CompositeResourceDefinition"),
        ("v2", "v1"),
        categories=_CROSSPLANE_CATEGORIES,
    ),
    CrdDefinition(
        GroupKind(_EXTENSIONS_GROUP, "Composition"), _V1, categories=_CROSSPLANE_CATEGORIES
    ),
    CrdDefinition(
        GroupKind(_EXTENSIONS_GROUP, "EnvironmentConfig"),
        _V1BETA1,
        categories=_CROSSPLANE_CATEGORIES,
    ),
)
CROSSPLANE_V2_CRDS = (
    *CROSSPLANE_V1_CRDS,
    CrdDefinition(ACTIVATION_POLICY, _V1ALPHA1, categories=_CROSSPLANE_CATEGORIES),
    CrdDefinition(MANAGED_DEFINITION, _V1ALPHA1, categories=_CROSSPLANE_CATEGORIES),
    CrdDefinition(
        GroupKind("protection.crossplane.io", "Usage"), _V1BETA1, True, _CROSSPLANE_CATEGORIES
    ),
    CrdDefinition(
        GroupKind("protection.crossplane.io", "ClusterUsage"),
        _V1BETA1,
        False,
        _CROSSPLANE_CATEGORIES,
    ),
)

LATEST_FAMILY_VERSIONS = {"aws": "v2.8.0", "azure": "v2.8.0", "gcp": "v3.0.0"}


@dataclass(frozen=True)
class _ProviderApi:
    """Describe a provider's API.

    `group` is the legacy cluster-scoped group. `namespaced_from` is the first major version that
    has namespaced `.m.` groups, or None if no version has them.
    """

    group: str
    namespaced_from: int | None
    version: str = "v1beta1"


_PROVIDER_APIS = {
    "family-aws": _ProviderApi("aws.upbound.io", 2),
    "family-azure": _ProviderApi("azure.upbound.io", 2),
    "family-gcp": _ProviderApi("gcp.upbound.io", 2),
    "aws": _ProviderApi("aws.crossplane.io", None),
    "azure": _ProviderApi("azure.crossplane.io", None),
    "gcp": _ProviderApi("gcp.crossplane.io", None),
    "helm": _ProviderApi("helm.crossplane.io", 1),
    "kubernetes": _ProviderApi("kubernetes.crossplane.io", 1, "v1alpha1"),
    "upjet-github": _ProviderApi("github.upbound.io", 0),
    "upjet-zitadel": _ProviderApi("zitadel.crossplane.io", 0),
    "listmonk": _ProviderApi("listmonk.crossplane.io", 0),
    "openpanel": _ProviderApi("openpanel.crossplane.io", 0),
}

# A sample of each package's managed kinds, as "<API group prefix, possibly empty> <kind>...".
_MANAGED_KINDS = {
    "aws": "eks. Cluster",
    "aws-ec2": "ec2. VPC Subnet InternetGateway RouteTable Route RouteTableAssociation",
    "aws-eks": "eks. Cluster ClusterAuth NodeGroup Addon PodIdentityAssociation",
    "aws-iam": "iam. Role RolePolicyAttachment",
    "aws-s3": "s3. Bucket",
    "family-azure": " ResourceGroup",
    "azure-containerservice": "containerservice. KubernetesCluster",
    "azure-management": "management. ManagementGroup",
    "azure-network": "network. VirtualNetwork",
    "azure-storage": "storage. Account",
    "gcp-container": "container. Cluster NodePool",
    "gcp-sql": "sql. DatabaseInstance",
    "gcp-storage": "storage. Bucket",
    "helm": " Release",
    "kubernetes": " Object",
    "upjet-github": "repo. Repository",
}


@dataclass(frozen=True)
class PackageContents:
    """List a package's CRDs. `managed_resources` maps a CRD to its ProviderConfig's group."""

    provider_configs: list[CrdDefinition]
    managed_resources: dict[CrdDefinition, str]


@cache
def get_package_contents(reference: str) -> PackageContents:
    contents = PackageContents([], {})
    name = parse_repository(reference).rpartition("/")[2].removeprefix("provider-")
    api = _PROVIDER_APIS.get(name) or _PROVIDER_APIS.get(f"family-{_parse_cloud_name(reference)}")
    if api is None:
        return contents
    namespaced_by_group = {api.group: False}
    if api.namespaced_from is not None and parse_major_version(reference) >= api.namespaced_from:
        namespaced_by_group[api.group.replace(".", ".m.", 1)] = True
    prefix, *kind_names = _MANAGED_KINDS.get(name, "").split(" ")
    for group, namespaced in namespaced_by_group.items():
        versions: tuple[str, ...] = (api.version,)
        categories = ("crossplane", "providerconfig")
        if name in _PROVIDER_APIS:
            config_kind = GroupKind(group, "ProviderConfig")
            contents.provider_configs.append(
                CrdDefinition(config_kind, versions, namespaced, categories)
            )
        if name in _PROVIDER_APIS and namespaced:
            config_kind = GroupKind(group, "ClusterProviderConfig")
            contents.provider_configs.append(
                CrdDefinition(config_kind, versions, False, categories)
            )
        if not namespaced and _parse_cloud_name(reference):
            versions = ("v1beta2", "v1beta1")
        for kind_name in kind_names:
            kind = GroupKind(prefix + group, kind_name)
            definition = CrdDefinition(kind, versions, namespaced, ("crossplane", "managed"))
            contents.managed_resources[definition] = group
    return contents


def find_family_package(reference: str) -> str | None:
    """Return the latest family package that `reference` depends on, if it has a family."""
    if cloud := _parse_cloud_name(reference):
        registry_path = parse_repository(reference).rpartition("/")[0]
        return f"{registry_path}/provider-family-{cloud}:{LATEST_FAMILY_VERSIONS[cloud]}"
    return None


def derive_package_name(reference: str) -> str:
    segments = parse_repository(reference).split("/")
    return "-".join(segments[1:] if "." in segments[0] else segments)


def parse_major_version(reference: str) -> int:
    """Return the major version in the tag of `reference`, or 2 if it has no version tag."""
    match = re.match(r":v?(\d+)\.", reference.removeprefix(parse_repository(reference)))
    return int(match[1]) if match else 2


def _parse_cloud_name(reference: str) -> str | None:
    match = re.search(r"/provider-(aws|azure|gcp)-[^/]+$", parse_repository(reference))
    return match[1] if match else None
