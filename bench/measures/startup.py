"""Compares the commands that need no cluster with importing the two libraries that they use."""

import sys
from statistics import median

from bench.process import CROSSBOOT_EXECUTABLE, Command, measure_command_seconds, run_command
from bench.result import BenchmarkResult, build_maximum_target, format_duration
from bench.settings import ROOT_DIRECTORY, Settings

FLEET_DIRECTORY = ROOT_DIRECTORY / "examples/fleet"
CLUSTER_OPTIONS = [
    "--cluster=dev-1",
    "--account=111122223333",
    "--region=eu-west-1",
    "--tag=team=platform",
]
BASELINE_LABEL = "python -c 'import yaml, pydantic.main'"
COMMANDS: dict[str, Command] = {
    BASELINE_LABEL: [sys.executable, "-c", "import yaml, pydantic.main"],
    "--help": [CROSSBOOT_EXECUTABLE, "--help"],
    "validate": [CROSSBOOT_EXECUTABLE, "validate", FLEET_DIRECTORY],
    "render": [CROSSBOOT_EXECUTABLE, "render", FLEET_DIRECTORY, *CLUSTER_OPTIONS],
}
MAX_BASELINE_RATIOS = {"--help": 3, "validate": 6, "render": 6}


def run_measure(settings: Settings) -> BenchmarkResult:
    # An untimed run of each command warms the page cache.
    for command in COMMANDS.values():
        run_command(command)
    samples: dict[str, list[float]] = {label: [] for label in COMMANDS}
    for _ in settings.get_repetitions(9):
        for label, command in COMMANDS.items():
            samples[label].append(measure_command_seconds(command))
    medians = {label: median(values) for label, values in samples.items()}
    targets = [
        build_maximum_target(
            f"`{label}`, relative to importing two libraries",
            maximum,
            medians[label] / medians[BASELINE_LABEL],
        )
        for label, maximum in MAX_BASELINE_RATIOS.items()
    ]
    rows = [[f"`{label}`", format_duration(seconds)] for label, seconds in medians.items()]
    table = [["Command", "Time"], *rows]
    return BenchmarkResult(targets=targets, tables=[table], samples=samples)
