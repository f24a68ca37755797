"""Defines the result of a measure, and compares measured values with their targets."""

from dataclasses import dataclass, field

CROSSBOOT_LABEL = "crossboot"

# The first row is the header.
type TableRows = list[list[str]]


@dataclass(frozen=True)
class Target:
    description: str
    expected: str
    measured: str
    # None if the value could not be measured.
    is_met: bool | None


@dataclass(frozen=True, kw_only=True)
class BenchmarkResult:
    targets: list[Target] = field(default_factory=list)
    tables: list[TableRows] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Seconds, by panel title and then by bar label.
    chart_panels: dict[str, dict[str, float]] = field(default_factory=dict)
    # Unrounded measurements, which are saved only in the JSON file.
    samples: dict[str, list[float]] = field(default_factory=dict)


def build_minimum_target(description: str, minimum: float, ratio: float | None) -> Target:
    """Compare `ratio`, which is None if it was not measured, with `minimum`."""
    expected = f"at least {minimum:g}x"
    if ratio is None:
        return Target(description, expected, "not measured", None)
    return Target(description, expected, f"{ratio:.2f}x", ratio >= minimum)


def build_maximum_target(
    description: str, maximum: float, value: float, value_format: str = "{:.2f}x"
) -> Target:
    limit = f"{maximum:g}x" if value_format.endswith("x") else value_format.format(maximum)
    return Target(description, f"at most {limit}", value_format.format(value), value <= maximum)


def format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"
