"""Describes what a tool has to install, and in which cluster."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from bench.process import Command
from crossboot.clients.conda import get_helm_executable
from crossboot.values import Json
from crossboot_sandbox.cluster.cluster import Cluster
from crossboot_sandbox.sandbox import Sandbox


class InstallJob:
    """Holds the `steps` that `crossboot render` printed, so that every tool gets the same input."""

    def __init__(self, sandbox: Sandbox, cluster: Cluster, steps: list[Json]) -> None:
        self.sandbox, self.cluster, self.steps = sandbox, cluster, steps
        self.directory = Path(mkdtemp(dir=sandbox.directory))

    def list_specs(self, step_kind: str) -> list[Json]:
        return [step["spec"] for step in self.steps if step["kind"] == step_kind]

    def build_chart_url(self, release: Json) -> str:
        """Return the URL of the chart archive, so that a peer need not download the index."""
        repository = release["repository"].removeprefix("https://")
        return f"{self.sandbox.charts.url}/{repository}/{release['chart']}-{release['version']}.tgz"

    def write_json_file(self, name: str, content: object) -> Path:
        path = self.directory / name
        path.write_text(json.dumps(content), encoding="utf-8")
        return path

    def build_env(self, *bin_directories: Path) -> dict[str, str]:
        """Put Helm and `bin_directories` on PATH, and keep all caches in the job's directory."""
        env = {
            name: value
            for name, value in self.sandbox.subprocess_env.items()
            if not name.startswith(("XDG_", "HELM_", "TF_", "KUBE"))
        }
        search_path = [Path(get_helm_executable()).parent, *bin_directories, env["PATH"]]
        return env | {
            "HOME": str(self.directory),
            "KUBECONFIG": str(self.cluster.kubeconfig),
            "PATH": ":".join(map(str, search_path)),
            "AWS_PAGER": "",
        }


@dataclass(frozen=True)
class InstallCommands:
    """Holds a tool's command for the first run, and for a re-run with unchanged input."""

    first_run: Command
    rerun: Command
    env: dict[str, str]
