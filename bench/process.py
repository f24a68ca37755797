"""Runs subprocesses, and measures their time and resource usage."""

import json
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median
from tempfile import NamedTemporaryFile

from crossboot.values import Json

CROSSBOOT_EXECUTABLE = Path(sys.executable).with_name("crossboot")
PROBE_SCRIPT = Path(__file__).with_name("probe.py")
TIMEOUT_SECONDS = 900

type Command = Sequence[str | Path]
type Environment = Mapping[str, str]


@dataclass(frozen=True)
class ProcessUsage:
    """Holds the usage of one process. Its CPU time and memory exclude the fakes and Helm."""

    elapsed_seconds: float
    cpu_seconds: float
    peak_memory_mb: float
    call_count: float


def run_command(
    command: Command, env: Environment | None = None, exit_codes: Sequence[int] = (0,)
) -> str:
    """Return the stdout of `command`. Raise if its exit code is not in `exit_codes`."""
    process = subprocess.run(
        command,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    if process.returncode not in exit_codes:
        raise RuntimeError(
            f"{' '.join(map(str, command))} exited with code {process.returncode}:\n"
            f"{process.stdout[-2000:]}\n{process.stderr[-2000:]}"
        )
    return process.stdout


def measure_command_seconds(command: Command, env: Environment | None = None) -> float:
    started_at = time.perf_counter()
    run_command(command, env)
    return time.perf_counter() - started_at


def measure_command_usage(
    *arguments: str | Path, env: Environment | None = None, exit_codes: Sequence[int] = (0,)
) -> ProcessUsage:
    """Run `crossboot` with `arguments` in a new process, and return its usage."""
    return _run_probe(["command", *arguments], env, exit_codes)


def measure_handler_usage(handler: str, events: Iterable[Json], env: Environment) -> ProcessUsage:
    """Call `handler`, a dotted path, with each of `events` in one new process."""
    return _run_probe(["handler", handler, *map(json.dumps, events)], env, (0,))


def compute_median_usage(usages: Iterable[ProcessUsage]) -> ProcessUsage:
    """Return the median of each field of `usages`."""
    return ProcessUsage(*map(median, zip(*map(astuple, usages), strict=True)))


def _run_probe(
    arguments: Command, env: Environment | None, exit_codes: Sequence[int]
) -> ProcessUsage:
    with NamedTemporaryFile(prefix="crossboot-bench-") as file:
        started_at = time.perf_counter()
        run_command([sys.executable, "-P", PROBE_SCRIPT, file.name, *arguments], env, exit_codes)
        # For a handler, the probe reports an elapsed time that replaces this one.
        usage = {"elapsed_seconds": time.perf_counter() - started_at} | json.load(file)
    return ProcessUsage(**usage)
