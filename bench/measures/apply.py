"""Compares `apply` with its peers: a first run on a new API server, and an unchanged re-run."""

import shlex
import traceback
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from bench import workloads
from bench.peers import cdk, opentofu, script
from bench.peers.install_job import InstallCommands, InstallJob
from bench.process import CROSSBOOT_EXECUTABLE, Command, measure_command_seconds
from bench.result import (
    CROSSBOOT_LABEL,
    BenchmarkResult,
    Target,
    build_maximum_target,
    build_minimum_target,
    format_duration,
)
from bench.settings import Settings
from crossboot.clients.conda import get_helm_executable
from crossboot_sandbox.sandbox import Sandbox

AGENT_STACK = workloads.build_chart_stack(
    "deploy-operator",
    "plrl-deploy-operator",
    repository="https://pluralsh.github.io/deployment-operator",
    chart="deployment-operator",
    version="0.6.59",
    values={"consoleUrl": "https://console.acme.example/ext/gql"},
)
MINIMUM_FIRST_RUN_SPEEDUPS = {script.LABEL: 1.5, opentofu.LABEL: 3.5, cdk.LABEL: 3.5}
# crossboot's Helm wrapper appends one newline to this file for each Helm process.
HELM_LOG_NAME = "helm.log"

type CommandFactory = Callable[[InstallJob], InstallCommands]


@dataclass(frozen=True)
class Trial:
    """Holds the measurements of one tool on one cluster."""

    first_run_seconds: float
    rerun_seconds: float
    rerun_write_count: int
    # Only crossboot's Helm processes are counted.
    rerun_helm_count: int


def run_measure(settings: Settings) -> BenchmarkResult:
    peers, notes = _install_peers()
    trials_by_tool: dict[str, list[Trial]] = defaultdict(list)
    with Sandbox() as sandbox:
        documents = [workloads.CROSSPLANE_STACK, AGENT_STACK, *workloads.build_objects(20)]
        directory = workloads.write_documents(sandbox.directory / "documents", documents)
        steps = workloads.render_steps(directory, "--cluster=dev-1", "--compute=nodes")
        tools: dict[str, CommandFactory] = {
            CROSSBOOT_LABEL: partial(_prepare_crossboot_commands, directory),
            **peers,
        }
        for _ in settings.get_repetitions(5):
            for label, prepare_commands in tools.items():
                job = InstallJob(sandbox, sandbox.create_cluster(compute="nodes"), steps)
                trials_by_tool[label].append(_run_trial(job, prepare_commands(job)))
                sandbox.reset_state()
    return _summarize_trials(trials_by_tool, notes)


def _install_peers() -> tuple[dict[str, CommandFactory], list[str]]:
    """Return the peers that were installed, by label, and a note for each of the others."""
    peers, notes = {}, []
    for peer in (script, opentofu, cdk):
        try:
            peer.install_tools()
        except Exception as error:
            traceback.print_exc()
            notes.append(f"{peer.LABEL} could not be installed ({type(error).__name__}).")
        else:
            peers[peer.LABEL] = peer.prepare_commands
    return peers, notes


def _prepare_crossboot_commands(directory: Path, job: InstallJob) -> InstallCommands:
    helm_wrapper, log_path = job.directory / "helm", shlex.quote(str(job.directory / HELM_LOG_NAME))
    helm_wrapper.write_text(
        f'#!/bin/sh\necho >> {log_path}\nexec {shlex.quote(get_helm_executable())} "$@"\n'
    )
    helm_wrapper.chmod(0o755)
    options = ["--cluster=dev-1", f"--kubeconfig={job.cluster.kubeconfig}"]
    command: Command = [CROSSBOOT_EXECUTABLE, "apply", directory, *options]
    env = job.build_env() | {"CROSSBOOT_HELM": str(helm_wrapper)}
    return InstallCommands(command, command, env)


def _run_trial(job: InstallJob, commands: InstallCommands) -> Trial:
    first_run_seconds = measure_command_seconds(commands.first_run, commands.env)
    _verify_installation(job)
    helm_log = job.directory / HELM_LOG_NAME
    helm_log.write_text("")
    initial_write_count = len(job.cluster.list_writes())
    rerun_seconds = measure_command_seconds(commands.rerun, commands.env)
    write_count = len(job.cluster.list_writes()) - initial_write_count
    return Trial(first_run_seconds, rerun_seconds, write_count, len(helm_log.read_text()))


def _verify_installation(job: InstallJob) -> None:
    """Raise unless every object and Deployment exists, since the time would be meaningless."""
    expected_keys = [
        (spec["apiVersion"], spec["kind"], *map(spec["metadata"].get, ("name", "namespace")))
        for spec in job.list_specs("Object")
    ]
    expected_keys += [
        ("apps/v1", "Deployment", release["chart"], release["namespace"])
        for release in job.list_specs("Release")
    ]
    if missing_keys := [key for key in expected_keys if not job.cluster.api.get_object(*key)]:
        raise RuntimeError(f"the first run did not create {missing_keys}")


def _summarize_trials(
    trials_by_tool: Mapping[str, list[Trial]], notes: list[str]
) -> BenchmarkResult:
    table = [["", "First run", "Unchanged re-run", "Write requests in the re-run"]]
    first_run_seconds, rerun_seconds, samples = {}, {}, {}
    for label, trials in trials_by_tool.items():
        samples[f"{label}, first run"] = [trial.first_run_seconds for trial in trials]
        samples[f"{label}, re-run"] = [trial.rerun_seconds for trial in trials]
        first_run_seconds[label] = median(samples[f"{label}, first run"])
        rerun_seconds[label] = median(samples[f"{label}, re-run"])
        durations = map(format_duration, (first_run_seconds[label], rerun_seconds[label]))
        write_count = median(trial.rerun_write_count for trial in trials)
        table.append([label, *durations, f"{write_count:g}"])
    chart_panels = {
        title: {label.replace("`", ""): seconds for label, seconds in panel.items()}
        for title, panel in (
            ("First apply", first_run_seconds),
            ("Unchanged re-run", rerun_seconds),
        )
    }
    targets = _build_targets(first_run_seconds, rerun_seconds, trials_by_tool[CROSSBOOT_LABEL])
    return BenchmarkResult(
        targets=targets, tables=[table], notes=notes, chart_panels=chart_panels, samples=samples
    )


def _build_targets(
    first_run_seconds: Mapping[str, float],
    rerun_seconds: Mapping[str, float],
    crossboot_trials: list[Trial],
) -> list[Target]:
    first_run_speedups = _compute_speedups(first_run_seconds)
    rerun_speedup = min(_compute_speedups(rerun_seconds).values(), default=None)
    write_count = max(trial.rerun_write_count for trial in crossboot_trials)
    helm_count = sum(trial.rerun_helm_count for trial in crossboot_trials)
    return [
        *(
            build_minimum_target(
                f"First `apply`: speedup ({label})",
                minimum,
                first_run_speedups.get(label),
            )
            for label, minimum in MINIMUM_FIRST_RUN_SPEEDUPS.items()
        ),
        build_minimum_target("Unchanged re-run: speedup over the fastest peer", 5, rerun_speedup),
        build_maximum_target("Unchanged re-run: writes", 0, write_count, "{:g}"),
        build_maximum_target("Unchanged re-run: Helm processes", 0, helm_count, "{:g}"),
    ]


def _compute_speedups(seconds_by_tool: Mapping[str, float]) -> dict[str, float]:
    """Return each peer's time divided by crossboot's."""
    return {
        label: seconds / seconds_by_tool[CROSSBOOT_LABEL]
        for label, seconds in seconds_by_tool.items()
        if label != CROSSBOOT_LABEL
    }
