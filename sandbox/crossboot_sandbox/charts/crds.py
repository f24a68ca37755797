"""Generates the CustomResourceDefinitions that the fake charts contain."""

import os
import random
from collections.abc import Sequence
from pathlib import Path

_AGENT_CRD_BYTES_BY_KIND = {
    "PipelineGate": 700_000,
    "VirtualCluster": 700_000,
    **dict.fromkeys(
        (
            "AgentConfiguration",
            "AgentRun",
            "AgentRuntime",
            "ClusterDrain",
            "CustomHealth",
            "IngressReplica",
            "KubecostExtractor",
            "MetricsAggregate",
            "PluralCapiCluster",
            "SentinelRunJob",
            "StackRunJob",
            "UpgradeInsight",
            "VulnerabilityReport",
        ),
        11_000,
    ),
}
_FILLER_WORDS = (
    "a the of to when if is must may not be container volume pod node secret probe selector label "
    "mount path port policy default optional required empty value name key image limit request"
)


def build_schemaless_crds(group: str, versions: Sequence[str], *kinds: str) -> dict[str, bytes]:
    """Return CRDs that accept any content, keyed by filename."""
    return {f"{kind.lower()}s.yaml": _render_crd(group, versions, kind).encode() for kind in kinds}


def _render_crd(group: str, versions: Sequence[str], kind: str) -> str:
    """Return a CRD as YAML that ends inside the last version's `openAPIV3Schema`."""
    plural = f"{kind.lower()}s"
    scope = "Cluster" if kind == "ClusterSecretStore" else "Namespaced"
    header = f"""\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {plural}.{group}
spec:
  group: {group}
  scope: {scope}
  names: {{kind: {kind}, plural: {plural}}}
  versions:
"""
    return header + "".join(
        f"""\
    - name: {version}
      served: true
      storage: {str(version == versions[-1]).lower()}
      subresources: {{status: {{}}}}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
"""
        for version in versions
    )


def load_upstream_crds(directory: str) -> dict[str, bytes]:
    """Return the CRDs in $CROSSBOOT_SANDBOX_CRDS/`directory` by filename, or {} if it is unset."""
    root = os.environ.get("CROSSBOOT_SANDBOX_CRDS")
    paths = Path(root, directory).glob("*.yaml") if root else ()
    return {path.name: path.read_bytes() for path in paths}


def build_agent_crds() -> dict[str, bytes]:
    """Return CRDs with the real agent chart's count and sizes, but synthetic names and fields."""
    generator = random.Random(0)
    sentences = [" ".join(generator.choices(_FILLER_WORDS.split(), k=16)) for _ in range(200)]
    files = {}
    for kind, remaining_bytes in _AGENT_CRD_BYTES_BY_KIND.items():
        lines = [_render_crd("deployments.plural.sh", ["v1alpha1"], kind)]
        lines.append("          properties:\n")
        while remaining_bytes > 0:
            lines.append(
                f"            field{len(lines)}:\n"
                "              type: string\n"
                f"              description: {'. '.join(generator.choices(sentences, k=4))}\n"
            )
            remaining_bytes -= len(lines[-1])
        files[f"{kind.lower()}s.yaml"] = "".join(lines).encode()
    return files
