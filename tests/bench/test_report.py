import importlib
import json
import shutil
from dataclasses import asdict

import pytest

from bench import report
from bench.__main__ import MEASURE_NAMES
from bench.result import BenchmarkResult, build_maximum_target, build_minimum_target


@pytest.fixture
def paths(tmp_path):
    return report.ReportPaths(
        page=tmp_path / "performance.md",
        chart=tmp_path / "performance.svg",
        figures=tmp_path / "figures.json",
    )


def build_figures(**fields):
    return asdict(BenchmarkResult(**fields)) | {"machine": "two cores", "seconds": 1}


@pytest.mark.parametrize("name", MEASURE_NAMES)
def test_measure_has_module_and_page_section(name):
    assert callable(importlib.import_module(f"bench.measures.{name}").run_measure)
    page_text = report.PUBLISHED_PATHS.page.read_text(encoding="utf-8")
    assert r"new \1" in report.replace_section(page_text, name, r"new \1")


def test_published_page_and_chart_match_saved_figures(paths):
    published_paths = report.PUBLISHED_PATHS
    shutil.copy(published_paths.page, paths.page)
    for name, figures in json.loads(published_paths.figures.read_bytes()).items():
        report.save_figures(name, figures, MEASURE_NAMES, paths)
    assert paths.page.read_bytes() == published_paths.page.read_bytes()
    assert paths.chart.read_bytes() == published_paths.chart.read_bytes()


def test_saving_one_measure_keeps_figures_of_other_measures(paths):
    sections = (f"<!-- {name} -->\n<!-- /{name} -->" for name in ("targets", "a", "b"))
    paths.page.write_text("\nprose\n".join(sections))
    older_figures = build_figures(targets=[build_minimum_target("older", 2, 1)], notes=["older"])
    kept_figures = build_figures(
        targets=[build_minimum_target("kept", 2, 3)], chart_panels={"panel": {"tool": 1}}
    )
    report.save_figures("b", older_figures, ["a", "b"], paths)
    report.save_figures("a", kept_figures, ["a", "b"], paths)
    report.save_figures("b", build_figures(notes=["newer"]), ["a", "b"], paths)

    text = paths.page.read_text()
    assert "older" not in text
    assert (text.count("newer"), text.count("prose")) == (1, 2)
    assert "| kept | at least 2x | 3.00x | met |" in text
    assert list(json.loads(paths.figures.read_text())) == ["a", "b"]
    assert "1.00 s" in paths.chart.read_text()


def test_page_without_section_markers_is_rejected():
    with pytest.raises(ValueError, match="<!-- apply -->"):
        report.replace_section("prose", "apply", "table")


def test_missed_or_unmeasured_target_is_not_reported_as_met():
    targets = [
        build_minimum_target("a", 5, 4.999),
        build_maximum_target("b", 3, 3.001),
        build_minimum_target("c", 5, None),
    ]
    assert [target.is_met for target in targets] == [False, False, None]
    table = report.format_targets_table([build_figures(targets=targets)])
    assert "| not measured | unknown |" in table
