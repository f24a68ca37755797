"""Renders a horizontal bar chart as SVG. Each panel has a separate scale that starts at zero."""

from collections.abc import Mapping
from html import escape

from bench.result import CROSSBOOT_LABEL, format_duration

# These are in pixels.
CHART_WIDTH = 720
LABEL_WIDTH = 190
MAX_BAR_WIDTH = 440
ROW_HEIGHT = 24


def render_chart(panels: Mapping[str, Mapping[str, float]]) -> str:
    """Render `panels`, which maps each panel's title to the seconds for each of its labels."""
    elements, y = [], 0
    for title, seconds_by_label in panels.items():
        y += ROW_HEIGHT + 12
        elements.append(f'<text x="12" y="{y - 6}" font-weight="bold">{escape(title)}</text>')
        for label, seconds in seconds_by_label.items():
            width = MAX_BAR_WIDTH * seconds / max(seconds_by_label.values())
            elements += _render_bar(label, seconds, width, y)
            y += ROW_HEIGHT
    start_tag = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{CHART_WIDTH}" height="{y + 12}" '
        'font-family="sans-serif" font-size="13" fill="#1f2328">'
    )
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([start_tag, background, *elements, "</svg>\n"])


def _render_bar(label: str, seconds: float, width: float, y: int) -> list[str]:
    color = "#0969da" if label == CROSSBOOT_LABEL else "#afb8c1"
    return [
        f'<text x="{LABEL_WIDTH - 8}" y="{y + 16}" text-anchor="end">{escape(label)}</text>',
        f'<rect x="{LABEL_WIDTH}" y="{y + 3}" width="{width:.1f}" height="18" fill="{color}"/>',
        f'<text x="{LABEL_WIDTH + width + 6:.1f}" y="{y + 16}">{format_duration(seconds)}</text>',
    ]
