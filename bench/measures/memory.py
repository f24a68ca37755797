"""Samples the peak memory of Reconcile and its Helm processes during a very large install."""

import os
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from bench import workloads
from bench.bootstrap import measure_time_to_ready
from bench.process import CROSSBOOT_EXECUTABLE, run_command
from bench.result import BenchmarkResult, build_maximum_target, format_duration
from bench.settings import Settings
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from crossboot_sandbox.deployment.deployment import Deployment
from crossboot_sandbox.sandbox import Sandbox

APP_RELEASE_COUNT = 8
SAMPLE_INTERVAL_SECONDS = 0.05


@dataclass
class Peaks:
    # The totals include all child processes: Helm, and the watchdogs that clean up after it.
    total_pss_mb: float = 0
    total_rss_mb: float = 0
    reconcile_rss_mb: float = 0
    helm_count: int = 0


def run_measure(settings: Settings) -> BenchmarkResult:
    package_count, object_count = (10, 100) if settings.is_quick else (100, 1000)
    documents = [
        workloads.CROSSPLANE_STACK,
        *workloads.build_packages(package_count),
        *workloads.build_objects(object_count),
        *(workloads.build_chart_stack(f"app-{index}", "web") for index in range(APP_RELEASE_COUNT)),
    ]
    artifact = settings.resolve_artifact()
    with (
        Sandbox() as sandbox,
        patch.dict(os.environ, sandbox.subprocess_env, clear=True),
        Deployment(sandbox.aws, artifact=artifact) as deployment,
        ThreadPoolExecutor(1) as pool,
    ):
        directory = workloads.write_documents(
            sandbox.directory / "fleet", [workloads.build_fleet([HOME_ACCOUNT], HOME_REGION)]
        )
        workloads.write_documents(directory / "stacks", documents)
        run_command([CROSSBOOT_EXECUTABLE, "publish", directory, "--yes"])
        deployment.wait_until_idle()
        cluster, stop_event = sandbox.create_cluster(), threading.Event()
        peaks_future = pool.submit(_sample_peaks, stop_event)
        try:
            seconds = measure_time_to_ready(deployment, cluster)
        finally:
            stop_event.set()
        peaks = peaks_future.result()
    if not peaks.helm_count:
        raise RuntimeError("no Helm process was sampled, so the figures would exclude Helm")
    targets = [
        build_maximum_target(
            "Peak memory of `Reconcile`, including Helm", 512, peaks.total_pss_mb, "{:.0f} MB"
        ),
        build_maximum_target("Concurrent Helm processes", 4, peaks.helm_count, "{:g}"),
    ]
    title = f"{package_count} packages, {object_count:,} objects, {APP_RELEASE_COUNT + 1} releases"
    megabytes_by_label = {
        "`Reconcile` and Helm, with shared pages counted once (PSS)": peaks.total_pss_mb,
        "The same, with shared pages counted in every process (RSS)": peaks.total_rss_mb,
        "`Reconcile` alone (RSS)": peaks.reconcile_rss_mb,
    }
    table = [
        [title, ""],
        *([label, f"{megabytes:.0f} MB"] for label, megabytes in megabytes_by_label.items()),
        ["Time to Ready, while being sampled", format_duration(seconds)],
    ]
    return BenchmarkResult(targets=targets, tables=[table])


def _sample_peaks(stop_event: threading.Event) -> Peaks:
    peaks = Peaks()
    while not stop_event.wait(SAMPLE_INTERVAL_SECONDS):
        for reconcile_pid in filter(_is_reconcile_process, _iter_descendants(os.getpid())):
            child_pids = list(_iter_children(reconcile_pid))
            helm_count = sum(map(_is_helm_process, child_pids))
            sizes = [_read_memory_mb(pid) for pid in (reconcile_pid, *child_pids)]
            pss_sizes, rss_sizes = zip(*sizes, strict=True)
            peaks.total_pss_mb = max(peaks.total_pss_mb, sum(pss_sizes))
            peaks.total_rss_mb = max(peaks.total_rss_mb, sum(rss_sizes))
            peaks.reconcile_rss_mb = max(peaks.reconcile_rss_mb, rss_sizes[0])
            peaks.helm_count = max(peaks.helm_count, helm_count)
    return peaks


def _is_reconcile_process(pid: int) -> bool:
    # The emulator's command line also names the handler, so the executable is checked too.
    is_python = _read_proc_file(pid, "comm").startswith("python")
    return is_python and "handlers.reconcile" in _read_proc_file(pid, "cmdline")


def _is_helm_process(pid: int) -> bool:
    return _read_proc_file(pid, "comm").strip() == "helm"


def _iter_descendants(pid: int) -> Iterator[int]:
    for child_pid in _iter_children(pid):
        yield child_pid
        yield from _iter_descendants(child_pid)


def _iter_children(pid: int) -> Iterator[int]:
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            yield from map(int, _read_proc_file(pid, f"task/{thread.name}/children").split())


def _read_memory_mb(pid: int) -> tuple[float, float]:
    """Return the PSS and the RSS of the process `pid`."""
    text = _read_proc_file(pid, "smaps_rollup")
    kilobytes = dict(re.findall(r"^(\w+):\s+(\d+) kB", text, re.MULTILINE))
    return int(kilobytes.get("Pss", 0)) / 1024, int(kilobytes.get("Rss", 0)) / 1024


def _read_proc_file(pid: int, name: str) -> str:
    """Return the content of `/proc/PID/NAME`, or an empty string if the process has exited."""
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""
