"""Lists the stack kinds, and imports a kind's module only when a document uses it."""

from importlib import import_module

from crossboot.documents.document import Document
from crossboot.documents.model import format_suggestion
from crossboot.errors import Diagnostic
from crossboot.stacks.stack import CROSSBOOT_API_GROUP, HOPS_API_GROUP, Stack

# Each kind's API group and module.
STACK_KINDS = {
    "CrossplaneStack": ("aws.hops.ops.com.ai", "crossplane"),
    "FunctionsStack": (HOPS_API_GROUP, "functions"),
    "AWSProviderStack": (HOPS_API_GROUP, "providers.aws"),
    "HelmProviderStack": (HOPS_API_GROUP, "providers.in_cluster"),
    "KubernetesProviderStack": (HOPS_API_GROUP, "providers.in_cluster"),
    "GitHubProviderStack": (HOPS_API_GROUP, "providers.saas"),
    "ListmonkProviderStack": (HOPS_API_GROUP, "providers.saas"),
    "OpenPanelProviderStack": (HOPS_API_GROUP, "providers.saas"),
    "ZitadelProviderStack": (HOPS_API_GROUP, "providers.saas"),
    "AzureProviderStack": (CROSSBOOT_API_GROUP, "providers.azure"),
    "GCPProviderStack": (CROSSBOOT_API_GROUP, "providers.gcp"),
    "AppsStack": (CROSSBOOT_API_GROUP, "apps"),
    "ChartStack": (CROSSBOOT_API_GROUP, "chart"),
    "ConsoleStack": (CROSSBOOT_API_GROUP, "console"),
    "SecretStack": (CROSSBOOT_API_GROUP, "secret"),
    "ObjectPolicy": (CROSSBOOT_API_GROUP, "object_policy"),
    "ClusterClaim": ("devopstoolkitseries.com", "claims.claim"),
    "CompositeCluster": ("devopstoolkitseries.com", "claims.claim"),
    "PluralCrossplaneCluster": ("deployments.plural.sh", "plural_cluster"),
}
API_GROUP_BY_KIND = {kind: group for kind, (group, _) in STACK_KINDS.items()} | {
    "Fleet": CROSSBOOT_API_GROUP
}
STACK_API_VERSION = "v1alpha1"
# An unknown kind in these groups is an error, not a Kubernetes manifest.
RESERVED_API_GROUPS = (CROSSBOOT_API_GROUP, HOPS_API_GROUP)
KIND_SIMILARITY_CUTOFF = 0.88
GROUP_SIMILARITY_CUTOFF = 0.8


def is_known_kind(document: Document) -> bool:
    return API_GROUP_BY_KIND.get(document.kind) == document.group


def load_stack_class(kind: str) -> type[Stack]:
    stack_class: type[Stack] = getattr(
        import_module(f"crossboot.stacks.{STACK_KINDS[kind][1]}"), kind
    )
    return stack_class


def check_document_type(document: Document) -> Diagnostic | None:
    """Return a diagnostic if `document` looks like a stack with a wrong apiVersion or kind.

    Such a document would otherwise be applied as a Kubernetes manifest.
    """
    group, kind = document.group or document.body["apiVersion"], document.kind
    is_similar_group = group.startswith(CROSSBOOT_API_GROUP) or bool(
        format_suggestion(group, API_GROUP_BY_KIND.values(), GROUP_SIMILARITY_CUTOFF)
    )
    is_hops_ops_stack = kind.endswith("Stack") and group.endswith("ops.com.ai")
    if kind in API_GROUP_BY_KIND and (is_similar_group or is_hops_ops_stack or not document.group):
        expected_version = f"{API_GROUP_BY_KIND[kind]}/{STACK_API_VERSION}"
        if document.body["apiVersion"] == expected_version:
            return None
        return document.build_diagnostic(("apiVersion",), f"must be {expected_version}")
    if group in RESERVED_API_GROUPS:
        return document.build_diagnostic(
            ("kind",), f"{kind} is unknown.{format_suggestion(kind, API_GROUP_BY_KIND)}"
        )
    if is_similar_group and (
        suggestion := format_suggestion(kind, API_GROUP_BY_KIND, KIND_SIMILARITY_CUTOFF)
    ):
        return document.build_diagnostic(("kind",), f"{kind} is unknown.{suggestion}")
    return None
