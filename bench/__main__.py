"""Runs the benchmarks: `python -m bench [NAME...]`."""

import argparse
import compileall
import importlib
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path

from bench import report
from bench.machine import describe_machine
from bench.settings import ROOT_DIRECTORY, Settings
from crossboot.values import Json

MEASURE_NAMES = (
    "end_to_end",
    "apply",
    "startup",
    "cold_start",
    "memory",
    "scale",
    "burst",
    "cost",
    "commands",
)


def main() -> int:
    arguments = parse_arguments()
    settings = Settings(
        is_quick=arguments.quick,
        repeat_count=arguments.repeats,
        prebuilt_artifact=arguments.artifact,
    )
    # pip compiles an installed copy. With PYTHONDONTWRITEBYTECODE, a checkout has no bytecode.
    for directory in ("shared", "cli", "handlers"):
        compileall.compile_dir(ROOT_DIRECTORY / directory, quiet=1)

    failed_names = []
    for name in arguments.names or MEASURE_NAMES:
        print(f"\n## {name}\n", flush=True)
        try:
            figures = collect_figures(name, settings)
        except Exception:
            traceback.print_exc()
            failed_names.append(name)
            continue
        print(report.format_targets_table([figures]), end="\n\n")
        print(report.format_section(figures), flush=True)
        if not settings.is_quick:
            report.save_figures(name, figures, MEASURE_NAMES, report.PUBLISHED_PATHS)
    # A missed target is a result to report. Only a measure that raised an exception is a failure.
    if failed_names:
        names = ", ".join(failed_names)
        print(f"These measures failed, so their figures are unchanged: {names}", file=sys.stderr)
        return 1
    return 0


def parse_arguments() -> argparse.Namespace:
    choices = ", ".join(MEASURE_NAMES)
    parser = argparse.ArgumentParser(
        "python -m bench", description="Run the benchmarks and update docs/performance.md."
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"a measure to run: {choices}")
    parser.add_argument("--repeats", type=int, metavar="N", help="report the median of N runs")
    parser.add_argument(
        "--quick", action="store_true", help="run once on small inputs, and only print the results"
    )
    parser.add_argument(
        "--artifact", type=Path, metavar="DIR", help="reuse the output of an earlier `sam build`"
    )
    arguments = parser.parse_args()
    if unknown_names := [name for name in arguments.names if name not in MEASURE_NAMES]:
        parser.error(f"unknown measure {', '.join(unknown_names)}; choose from {choices}")
    if arguments.repeats is not None and arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def collect_figures(name: str, settings: Settings) -> Json:
    """Run the measure `name`, and return its result with the machine and the elapsed time."""
    started_at, machine = time.monotonic(), describe_machine()
    result = importlib.import_module(f"bench.measures.{name}").run_measure(settings)
    return asdict(result) | {"machine": machine, "seconds": round(time.monotonic() - started_at)}


if __name__ == "__main__":
    sys.exit(main())
