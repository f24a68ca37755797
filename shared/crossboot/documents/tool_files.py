"""Recognize documents that only another tool can read: its configuration, or SOPS ciphertext."""

from typing import Any

from crossboot.documents.document import Document
from crossboot.errors import Diagnostic, SourceLocation
from crossboot.values import get_nested

# No API server serves these groups.
DESCRIPTIONS_BY_API_GROUP = {
    "meta.pkg.crossplane.io": "Crossplane package metadata",
    "dev.crossplane.io": "a Crossplane project file",
    "meta.dev.upbound.io": "an Upbound project file",
    "eksctl.io": "an eksctl configuration",
    "node.eks.aws": "a nodeadm configuration",
    "kind.x-k8s.io": "a kind configuration",
    "kind.sigs.k8s.io": "a kind configuration",
    "k3d.io": "a k3d configuration",
    "ctlptl.dev": "a ctlptl configuration",
    "kubeadm.k8s.io": "a kubeadm configuration",
    "kubelet.config.k8s.io": "a kubelet configuration",
    "skaffold": "a Skaffold configuration",
    "kuttl.dev": "a KUTTL test",
    "chainsaw.kyverno.io": "a Chainsaw test",
    "cli.kyverno.io": "a Kyverno CLI file",
    "backstage.io": "a Backstage catalog entry",
}
# The operator of this group decrypts SOPS documents in the cluster.
SOPS_OPERATOR_GROUP = "isindir.github.com"


def describe_tool_document(value: Any) -> str | None:
    """Describe `value` if it configures a tool instead of a cluster, or else return None."""
    if (get_nested(value, "apiVersion"), get_nested(value, "kind")) == ("v1", "Config"):
        return "a kubeconfig"
    return DESCRIPTIONS_BY_API_GROUP.get(_get_api_group(value))


def check_sops_encryption(value: Any, location: SourceLocation) -> Diagnostic | None:
    """Return a diagnostic if `value` is a document or a values file that SOPS encrypted."""
    if get_nested(value, "sops", "mac") is None or _get_api_group(value) == SOPS_OPERATOR_GROUP:
        return None
    message = (
        "encrypted with SOPS, which crossboot does not decrypt. "
        "Use a secret reference, such as {secretsManager: ID}, in a SecretStack"
    )
    return Document(value, location).build_diagnostic(("sops",), message)


def _get_api_group(value: Any) -> str:
    api_version = get_nested(value, "apiVersion")
    return api_version.rpartition("/")[0] if isinstance(api_version, str) else ""
