"""Builds the documents that the measures install."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import yaml

from bench.process import CROSSBOOT_EXECUTABLE, run_command
from crossboot.values import Json

CROSSPLANE_STACK: Json = {
    "apiVersion": "aws.hops.ops.com.ai/v1alpha1",
    "kind": "CrossplaneStack",
    "metadata": {"name": "crossplane"},
}


def build_document(
    api_version: str, kind: str, name: str, namespace: str = "", **fields: object
) -> Json:
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def build_chart_stack(name: str, namespace: str, **spec_overrides: object) -> Json:
    spec = {
        "repository": "https://charts.acme.example",
        "chart": "podinfo",
        "version": "6.7.1",
        "namespace": namespace,
        **spec_overrides,
    }
    return build_document("crossboot/v1alpha1", "ChartStack", name, spec=spec)


def build_objects(count: int) -> list[Json]:
    """Return `count` objects: a Namespace, then alternating ConfigMaps and ServiceAccounts."""
    data = {f"key-{index}": "value " * 10 for index in range(10)}
    return [build_document("v1", "Namespace", "bench")] + [
        build_document("v1", "ConfigMap", f"settings-{index}", "bench", data=data)
        if index % 2
        else build_document("v1", "ServiceAccount", f"account-{index}", "bench")
        for index in range(1, count)
    ]


def build_packages(count: int) -> list[Json]:
    return [
        build_document(
            "pkg.crossplane.io/v1",
            "Provider",
            f"provider-p{index}",
            spec={"package": f"xpkg.acme.example/acme/provider-p{index}:v1.0.0"},
        )
        for index in range(count)
    ]


def build_fleet(accounts: Sequence[str], region: str) -> Json:
    """Return a Fleet with one profile, whose documents are in `stacks/`."""
    profile = {"name": "all", "match": {"accounts": list(accounts)}, "stacks": ["stacks/"]}
    spec = {"accounts": list(accounts), "regions": [region], "profiles": [profile]}
    return build_document("crossboot/v1alpha1", "Fleet", "acme", spec=spec)


def write_documents(directory: Path, documents: Iterable[Json]) -> Path:
    """Write `documents` to one YAML file in `directory`, and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    # The JSON round trip copies shared values, which PyYAML would otherwise write as aliases.
    text = yaml.safe_dump_all(json.loads(json.dumps(list(documents))))
    (directory / "documents.yaml").write_text(text, encoding="utf-8")
    return directory


def render_steps(directory: Path, *options: str) -> list[Json]:
    """Return the steps for the documents in `directory`, each after its dependencies."""
    stdout = run_command([CROSSBOOT_EXECUTABLE, "render", directory, "-o", "json", *options])
    return list(json.loads(stdout)["steps"])
