"""Saves the figures as JSON, as Markdown tables in the performance page, and as its chart."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.chart import render_chart
from bench.settings import ROOT_DIRECTORY
from crossboot.values import Json

VERDICTS = {True: "met", False: "**missed**", None: "unknown"}


@dataclass(frozen=True, kw_only=True)
class ReportPaths:
    page: Path
    chart: Path
    figures: Path


PUBLISHED_PATHS = ReportPaths(
    page=ROOT_DIRECTORY / "docs/performance.md",
    chart=ROOT_DIRECTORY / "docs/performance.svg",
    figures=ROOT_DIRECTORY / "bench/figures.json",
)


def save_figures(name: str, figures: Json, name_order: Sequence[str], paths: ReportPaths) -> None:
    """Replace the figures of the measure `name`, and keep those of the other measures."""
    saved_figures = json.loads(paths.figures.read_bytes()) if paths.figures.exists() else {}
    saved_figures[name] = figures
    all_figures = {key: saved_figures[key] for key in name_order if key in saved_figures}
    paths.figures.write_text(json.dumps(all_figures, indent=1) + "\n", encoding="utf-8")

    text = replace_section(paths.page.read_text(encoding="utf-8"), name, format_section(figures))
    summary = format_targets_table(all_figures.values())
    panels = {
        title: panel
        for measure in all_figures.values()
        for title, panel in measure["chart_panels"].items()
    }
    if panels:
        paths.chart.write_text(render_chart(panels), encoding="utf-8")
        summary = f"![Elapsed time of crossboot and its peers]({paths.chart.name})\n\n{summary}"
    paths.page.write_text(replace_section(text, "targets", summary), encoding="utf-8")


def replace_section(text: str, name: str, content: str) -> str:
    """Return `text` with `content` between the start and end markers of the section `name`."""
    start_marker, end_marker = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{re.escape(start_marker)}.*?{re.escape(end_marker)}", re.DOTALL)
    new_text, match_count = pattern.subn(lambda _: f"{start_marker}\n{content}\n{end_marker}", text)
    if match_count != 1:
        raise ValueError(f"the page must contain {start_marker} and {end_marker} exactly once")
    return new_text


def format_targets_table(measures: Iterable[Json]) -> str:
    rows = [
        [target["description"], target["expected"], target["measured"], VERDICTS[target["is_met"]]]
        for measure in measures
        for target in measure["targets"]
    ]
    return format_table([["Measure", "Target", "Measured", "Verdict"], *rows]) if rows else ""


def format_section(figures: Json) -> str:
    footer = f"Measured in {figures['seconds']} s: {figures['machine']}."
    return "\n\n".join([*map(format_table, figures["tables"]), *figures["notes"], footer])


def format_table(rows: Sequence[Sequence[str]]) -> str:
    header, *body = ([" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in rows)
    lines = [header, ["---"] * len(header), *body]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
