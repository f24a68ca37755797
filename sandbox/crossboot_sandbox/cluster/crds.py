"""Build CRDs, with the upstream schema from CROSSBOOT_SANDBOX_CRDS or with no schema."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import GroupKind


@dataclass(frozen=True)
class CrdDefinition:
    """Describe a CRD. The last entry of `versions` is the storage version."""

    kind: GroupKind
    versions: tuple[str, ...]
    namespaced: bool = False
    categories: tuple[str, ...] = ()

    @property
    def plural(self) -> str:
        singular = self.kind.name.lower()
        if singular.endswith("y") and not singular.endswith("ay"):
            return singular[:-1] + "ies"
        return singular + ("es" if singular.endswith("s") else "s")

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.kind.group}"

    def build_manifest(
        self, *, use_upstream_schema: bool = True, **metadata: object
    ) -> KubernetesObject:
        directory = os.environ.get("CROSSBOOT_SANDBOX_CRDS") if use_upstream_schema else None
        spec = (
            _load_upstream_spec(directory, f"{self.kind.group}_{self.plural}.yaml")
            if directory
            else None
        )
        return {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.name, **metadata},
            "spec": spec or self.build_schemaless_spec(),
        }

    def build_schemaless_spec(self) -> KubernetesObject:
        open_schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        names = {"kind": self.kind.name, "plural": self.plural, "categories": list(self.categories)}
        return {
            "group": self.kind.group,
            "names": names,
            "scope": "Namespaced" if self.namespaced else "Cluster",
            "versions": [
                {
                    "name": version,
                    "served": True,
                    "storage": version == self.versions[-1],
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": open_schema},
                }
                for version in self.versions
            ],
        }


@cache
def _load_upstream_spec(directory: str, file_name: str) -> KubernetesObject | None:
    if not Path(directory).is_dir():
        raise NotADirectoryError(f"CROSSBOOT_SANDBOX_CRDS is not a directory: {directory}")
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    for path in Path(directory).rglob(file_name):
        return dict(_strip_descriptions(yaml.load(path.read_text(), loader)["spec"]))
    return None


def _strip_descriptions(value: Any) -> Any:
    """Return `value` without schema descriptions, which account for most of its size.

    A property named `description` is kept.
    """
    if isinstance(value, list):
        return [_strip_descriptions(item) for item in value]
    if isinstance(value, dict):
        return {
            key: _strip_descriptions(item)
            for key, item in value.items()
            if key != "description" or not isinstance(item, str)
        }
    return value
