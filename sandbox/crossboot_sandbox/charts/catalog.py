"""Lists the charts that the mirror serves, and their repository URLs."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from crossboot_sandbox.charts import crds
from crossboot_sandbox.charts.archive import ChartArchive, read_files

_SOURCES_DIRECTORY = Path(__file__).parent / "sources"


@dataclass(frozen=True)
class Chart:
    """Describes a fake chart. `generate_files` returns files to add to those in `sources/NAME`."""

    name: str
    repositories: tuple[str, ...]
    versions: tuple[str, ...]
    generate_files: Callable[[], dict[str, bytes]] = dict
    metadata: dict[str, str] = field(default_factory=dict)
    # Overrides the default filename, NAME-VERSION.tgz.
    archive_filename: str | None = None

    def build_archives(self) -> list[ChartArchive]:
        files = read_files(_SOURCES_DIRECTORY / self.name) | self.generate_files()
        return [
            ChartArchive.from_files(files | {"Chart.yaml": self._build_chart_yaml(version)})
            for version in self.versions
        ]

    def _build_chart_yaml(self, version: str) -> bytes:
        defaults = {
            "apiVersion": "v2",
            "name": self.name,
            "version": version,
            "appVersion": version,
        }
        return json.dumps(defaults | self.metadata, indent=2).encode()


def _prefix_paths(directory: str, files: dict[str, bytes]) -> dict[str, bytes]:
    return {f"{directory}/{name}": content for name, content in files.items()}


def _build_app_files(crd_directory: str, crd_files: dict[str, bytes]) -> dict[str, bytes]:
    """Return the shared templates, and `crd_files` placed in `crd_directory`.

    Helm installs the files in `crds` itself. The chart's templates render those in `definitions`.
    """
    shared_templates = {"templates/_app.tpl": (_SOURCES_DIRECTORY / "_app.tpl").read_bytes()}
    return shared_templates | _prefix_paths(crd_directory, crd_files)


def _build_dapr_crds() -> dict[str, bytes]:
    return crds.build_schemaless_crds(
        "dapr.io", ["v1alpha1"], "Component", "Configuration", "Subscription"
    )


EXAMPLE_REPOSITORIES = ("https://charts.acme.example", "oci://registry.acme.example/charts")
CHARTS = (
    Chart(
        "crossplane",
        ("https://charts.crossplane.io/stable",),
        (
            *("1.19.2", "1.20.0", "1.20.11"),
            *("2.0.2", "2.1.3", "2.1.4", "2.2.0", "2.2.1", "2.3.4", "2.3.5", "2.4.0-rc.1"),
        ),
    ),
    Chart(
        "deployment-operator",
        ("https://pluralsh.github.io/deployment-operator",),
        ("0.6.59",),
        lambda: _prefix_paths("crds", crds.build_agent_crds()),
    ),
    Chart("podinfo", EXAMPLE_REPOSITORIES, ("6.7.0", "6.7.1")),
    Chart(
        "argo-cd",
        ("https://argoproj.github.io/argo-helm",),
        ("9.4.1",),
        lambda: _build_app_files(
            "definitions",
            crds.load_upstream_crds("argo-cd")
            or crds.build_schemaless_crds("argoproj.io", ["v1alpha1"], "Application"),
        ),
        {"kubeVersion": ">=1.25.0-0"},
    ),
    Chart(
        "openfunction",
        ("https://openfunction.github.io/charts",),
        ("0.7.0",),
        lambda: _build_app_files(
            "crds",
            crds.build_schemaless_crds("core.openfunction.io", ["v1beta2"], "Function")
            | _build_dapr_crds(),
        ),
        {"appVersion": "1.2.0"},
        archive_filename="openfunction-v1.2.0-v0.7.0.tgz",
    ),
    Chart(
        "dapr",
        ("https://dapr.github.io/helm-charts",),
        ("1.16.8",),
        lambda: _build_app_files("crds", _build_dapr_crds()),
    ),
    Chart(
        "traefik",
        ("https://helm.traefik.io/traefik", "https://traefik.github.io/charts"),
        ("39.0.0",),
        lambda: _build_app_files(
            "crds",
            crds.build_schemaless_crds("traefik.io", ["v1alpha1"], "IngressRoute", "Middleware"),
        ),
    ),
    Chart(
        "dynatrace-operator",
        ("oci://public.ecr.aws/dynatrace",),
        ("1.10.2",),
        lambda: _build_app_files(
            "definitions",
            crds.load_upstream_crds("dynatrace")
            or crds.build_schemaless_crds("dynatrace.com", ["v1beta5", "v1beta6"], "DynaKube"),
        ),
    ),
    Chart(
        "external-secrets",
        ("https://charts.external-secrets.io",),
        ("2.0.0",),
        lambda: _build_app_files(
            "definitions",
            crds.load_upstream_crds("external-secrets")
            or crds.build_schemaless_crds(
                "external-secrets.io", ["v1"], "ExternalSecret", "ClusterSecretStore"
            ),
        ),
    ),
)
