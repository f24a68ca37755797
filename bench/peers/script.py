"""Runs `helm upgrade --install` for each release, then one `kubectl apply`, from a shell script."""

import shlex
from collections.abc import Iterable

from bench.peers.install_job import InstallCommands, InstallJob
from bench.peers.tools import install_kubectl
from bench.process import Command
from crossboot.values import Json

LABEL = "`helm` and `kubectl` script"


def install_tools() -> None:
    install_kubectl()


def prepare_commands(job: InstallJob) -> InstallCommands:
    lines = [build_helm_line(job, release) for release in job.list_specs("Release")]
    lines.append(build_apply_line(job, "objects", job.list_specs("Object")))
    command = write_script(job, lines)
    return InstallCommands(command, command, job.build_env(install_kubectl()))


def build_helm_line(job: InstallJob, release: Json) -> str:
    values_path = job.write_json_file(f"{release['name']}.json", release["values"])
    options = ["--namespace", release["namespace"], "--create-namespace", "--values", values_path]
    chart_url = job.build_chart_url(release)
    return join_arguments("helm", "upgrade", "--install", release["name"], chart_url, *options)


def build_apply_line(job: InstallJob, file_stem: str, manifests: list[Json]) -> str:
    manifest_list = {"apiVersion": "v1", "kind": "List", "items": manifests}
    path = job.write_json_file(f"{file_stem}.json", manifest_list)
    return join_arguments("kubectl", "apply", "--server-side", "--filename", path)


def join_arguments(*arguments: object) -> str:
    return shlex.join(map(str, arguments))


def write_script(job: InstallJob, lines: Iterable[str]) -> Command:
    """Write `lines` as a Bash script, and return the command that runs it."""
    path = job.directory / "install.sh"
    path.write_text("\n".join(["set -euo pipefail", *lines, ""]), encoding="utf-8")
    return ["bash", path]
