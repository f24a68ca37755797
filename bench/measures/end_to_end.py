"""Times a cluster from ACTIVE to Ready, with the built functions and with a sequential script."""

from statistics import median

from bench import workloads
from bench.bootstrap import measure_time_to_ready
from bench.peers import bootstrap_script
from bench.peers.install_job import InstallJob
from bench.process import measure_command_seconds
from bench.result import (
    CROSSBOOT_LABEL,
    BenchmarkResult,
    build_maximum_target,
    build_minimum_target,
    format_duration,
)
from bench.settings import Settings
from crossboot.values import Json
from crossboot_cli.sandbox.demo_environment import DEMO_CLUSTER_TAGS, start_demo_environment
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from crossboot_sandbox.delays import Delays
from crossboot_sandbox.sandbox import Sandbox

CLUSTER_OPTIONS = [
    "--cluster=dev-1",
    f"--account={HOME_ACCOUNT}",
    f"--region={HOME_REGION}",
    "--compute=nodes",
    *(f"--tag={key}={value}" for key, value in DEMO_CLUSTER_TAGS.items()),
]
CRITICAL_PATH_LABEL = "critical path"


def run_measure(settings: Settings) -> BenchmarkResult:
    scale = 0.2 if settings.is_quick else 1
    delays = Delays(pod=15 * scale, package=20 * scale, addon=10 * scale, ping=10 * scale)
    samples: dict[str, list[float]] = {CROSSBOOT_LABEL: [], bootstrap_script.LABEL: []}
    for _ in settings.get_repetitions(1):
        with start_demo_environment("fleet", delays, settings.resolve_artifact()) as demo:
            steps = workloads.render_steps(demo.fleet_directory, *CLUSTER_OPTIONS)
            cluster = demo.sandbox.create_cluster(tags=DEMO_CLUSTER_TAGS, compute="nodes")
            samples[CROSSBOOT_LABEL].append(measure_time_to_ready(demo.deployment, cluster))
        samples[bootstrap_script.LABEL].append(_measure_script_seconds(steps, delays))

    path_seconds, path_step_ids = find_critical_path(steps, delays)
    medians = {label: median(values) for label, values in samples.items()}
    crossboot_seconds, script_seconds = medians[CROSSBOOT_LABEL], medians[bootstrap_script.LABEL]
    targets = [
        build_minimum_target(
            "ACTIVE to Ready: speedup over the script", 2, script_seconds / crossboot_seconds
        ),
        build_maximum_target(
            "ACTIVE to Ready, relative to the critical path", 1.1, crossboot_seconds / path_seconds
        ),
    ]
    seconds_by_label = {CRITICAL_PATH_LABEL: path_seconds} | medians
    rows = [[label, format_duration(seconds)] for label, seconds in seconds_by_label.items()]
    note = (
        f"The critical path is {', then '.join(f'`{step_id}`' for step_id in path_step_ids)}. "
        f"It limits any tool's speedup over this script to {script_seconds / path_seconds:.2f}x."
    )
    return BenchmarkResult(
        targets=targets,
        tables=[[["", "ACTIVE to Ready"], *rows]],
        notes=[note],
        chart_panels={"Cluster ACTIVE to Ready": seconds_by_label},
        samples=samples,
    )


def find_critical_path(steps: list[Json], delays: Delays) -> tuple[float, list[str]]:
    """Return the total delay of the longest dependency path, and the ids of its delayed steps.

    Each of `steps` must come after its dependencies.
    """
    paths: dict[str, tuple[float, list[str]]] = {}
    for step in steps:
        seconds, step_ids = max((paths[step_id] for step_id in step["needs"]), default=(0.0, []))
        delay = _get_step_delay(step, delays)
        paths[step["id"]] = seconds + delay, [*step_ids, step["id"]] if delay else step_ids
    return max(paths.values())


def _get_step_delay(step: Json, delays: Delays) -> float:
    if step["spec"].get("kind") in bootstrap_script.PACKAGE_KINDS:
        return delays.package + delays.pod
    by_kind = {"Release": delays.pod, "Addon": delays.addon, "Agent": delays.pod + delays.ping}
    return by_kind.get(step["kind"], 0.0)


def _measure_script_seconds(steps: list[Json], delays: Delays) -> float:
    with Sandbox(delays) as sandbox:
        cluster = sandbox.create_cluster(tags=DEMO_CLUSTER_TAGS, compute="nodes")
        commands = bootstrap_script.prepare_commands(InstallJob(sandbox, cluster, steps))
        return measure_command_seconds(commands.first_run, commands.env)
