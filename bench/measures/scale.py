"""Measures how time, memory and calls grow with ten times the clusters, accounts or objects."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from bench import workloads
from bench.process import ProcessUsage, compute_median_usage, measure_command_usage
from bench.result import BenchmarkResult, build_maximum_target, format_duration
from bench.settings import Settings
from bench.simulated_fleet import load_event, start_simulated_fleet
from crossboot_sandbox.sandbox import Sandbox

SCALE_FACTOR = 10
MAX_GROWTH_RATIO = 11
# The subcommand and its expected exit code, by label, in the order in which they run.
OBJECT_COMMANDS = {
    "`plan`, all absent": ("plan", 3),
    "`apply`": ("apply", 0),
    "`plan`, unchanged": ("plan", 0),
    "`apply`, unchanged": ("apply", 0),
}

type UsageByLabel = Mapping[str, ProcessUsage]


def run_measure(settings: Settings) -> BenchmarkResult:
    item_count, account_count = (10, 1) if settings.is_quick else (100, 10)
    # For each unit, the smaller size and the function that measures one size.
    dimensions: dict[str, tuple[int, Callable[[int], UsageByLabel]]] = {
        "clusters": (item_count, partial(_measure_fleet, settings, account_count)),
        "accounts": (account_count, lambda count: _measure_fleet(settings, count, count)),
        "objects": (item_count, partial(_measure_objects, settings)),
    }
    targets, tables = [], []
    for unit, (size, measure_size) in dimensions.items():
        small, large = measure_size(size), measure_size(size * SCALE_FACTOR)
        title = f"{size:,} to {size * SCALE_FACTOR:,} {unit}"
        header = [title, "CPU time", "Memory", "Calls", "Elapsed, including the fakes"]
        rows = [[label, *_format_growth(small[label], large[label])] for label in small]
        tables.append([header, *rows])
        ratio, metric = _find_largest_growth(small, large)
        description = f"Growth from {title} (largest: {metric})"
        targets.append(build_maximum_target(description, MAX_GROWTH_RATIO, ratio))
    return BenchmarkResult(targets=targets, tables=tables)


def _measure_fleet(settings: Settings, account_count: int, cluster_count: int) -> UsageByLabel:
    def measure_median(run_process: Callable[[], ProcessUsage]) -> ProcessUsage:
        return compute_median_usage(run_process() for _ in settings.get_repetitions(1))

    with start_simulated_fleet(account_count=account_count, cluster_count=cluster_count) as fleet:
        measure_sweep = partial(fleet.measure_function_usage, "Sweep", load_event("schedule"))
        usages = {"`Discover`, all new": fleet.measure_scan_usage()}
        fleet.mark_clusters_ready()
        usages["`Discover`, all known"] = measure_median(fleet.measure_scan_usage)
        usages["`status`"] = measure_median(partial(fleet.measure_command_usage, "status"))
        fleet.mark_clusters_due()
        fleet.simulation.queue.clear()
        usages["`Sweep`, all due"] = measure_sweep()
        run_count = sum(job.function == "Reconcile" for job in fleet.simulation.queue)
        if run_count != cluster_count:
            raise RuntimeError(f"Sweep started {run_count} runs, expected {cluster_count}")
        usages["`Sweep`, none due"] = measure_median(measure_sweep)
        fleet.write_objects(3)
        usages["`publish`"] = fleet.measure_command_usage("publish", fleet.directory, "--yes")
    return usages


def _measure_objects(settings: Settings, object_count: int) -> UsageByLabel:
    samples: dict[str, list[ProcessUsage]] = defaultdict(list)
    with Sandbox() as sandbox:
        directory = workloads.write_documents(
            sandbox.directory / "documents", workloads.build_objects(object_count)
        )
        for _ in settings.get_repetitions(1):
            option = f"--kubeconfig={sandbox.create_cluster(eks=False).kubeconfig}"
            env = sandbox.subprocess_env
            for label, (command, exit_code) in OBJECT_COMMANDS.items():
                usage = measure_command_usage(
                    command, directory, option, env=env, exit_codes=[exit_code]
                )
                samples[label].append(usage)
            sandbox.reset_state()
    return {label: compute_median_usage(usages) for label, usages in samples.items()}


def _find_largest_growth(small: UsageByLabel, large: UsageByLabel) -> tuple[float, str]:
    """Return the largest ratio of `large` to `small`, and the metric that has it."""
    ratios = []
    for label, before in small.items():
        after = large[label]
        ratios += [
            (after.cpu_seconds / before.cpu_seconds, f"CPU time of {label}"),
            (after.peak_memory_mb / before.peak_memory_mb, f"memory of {label}"),
            (after.call_count / before.call_count, f"calls of {label}"),
        ]
    return max(ratios)


def _format_growth(small: ProcessUsage, large: ProcessUsage) -> list[str]:
    cpu_times = f"{format_duration(small.cpu_seconds)} to {format_duration(large.cpu_seconds)}"
    call_counts = f"{small.call_count:,.0f} to {large.call_count:,.0f}"
    return [
        f"{cpu_times} ({large.cpu_seconds / small.cpu_seconds:.1f}x)",
        f"{small.peak_memory_mb:.0f} to {large.peak_memory_mb:.0f} MB",
        f"{call_counts} ({large.call_count / small.call_count:.1f}x)",
        f"{format_duration(small.elapsed_seconds)} to {format_duration(large.elapsed_seconds)}",
    ]
