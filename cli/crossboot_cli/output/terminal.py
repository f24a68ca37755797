"""Print results to stdout and other messages to stderr, with control characters escaped."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import typer

# Control characters, bidirectional overrides and surrogates.
UNPRINTABLE_PATTERN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
COLOR_BY_STATE = {
    **dict.fromkeys(("ready", "Ready", "Removed", "ok"), "green"),
    **dict.fromkeys(("progressing", "outdated", "Progressing", "Waiting", "Paused"), "yellow"),
    **dict.fromkeys(("blocked", "Blocked", "failed"), "red"),
}


def escape_unprintable(text: object) -> str:
    return UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], str(text))


def print_stderr(*lines: str) -> None:
    for line in lines:
        typer.echo(escape_unprintable(line), err=True)


def print_stdout(*lines: str) -> None:
    for line in lines:
        typer.echo(escape_unprintable(line))


def print_json(value: Any) -> None:
    typer.echo(json.dumps(value, indent=2))


def print_table(
    rows: Iterable[Sequence[object]], *, use_stderr: bool = False, column_widths: Sequence[int] = ()
) -> None:
    cells = [[escape_unprintable(cell) for cell in row] for row in rows]
    column_widths = column_widths or [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            (typer.style(cell, fg=COLOR_BY_STATE[cell]) if cell in COLOR_BY_STATE else cell)
            + " " * (width - len(cell))
            for cell, width in zip(row, column_widths, strict=True)
        )
        typer.echo("  ".join(padded).rstrip(), err=use_stderr)


def require_confirmation(question: str, *, yes: bool) -> None:
    if not yes:
        typer.confirm(escape_unprintable(question), abort=True, err=True)
