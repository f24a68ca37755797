"""Prints the status of the fleet and of one cluster."""

import sys
import time
from collections.abc import Callable

import typer

from crossboot.errors import TemporaryError
from crossboot.values import Json
from crossboot_cli.commands.options import OutputFormat
from crossboot_cli.output.reports import print_report
from crossboot_cli.output.terminal import print_json, print_stderr, print_stdout, print_table

WATCH_INTERVAL_SECONDS = 2
MAX_HISTORY_ROWS = 5
CLEAR_SCREEN = "\x1b[2J\x1b[H"


def print_status(status: Json, output: OutputFormat) -> None:
    if output is OutputFormat.JSON:
        print_json(status)
    elif "rollout" in status:
        _print_fleet(status)
    else:
        _print_cluster(status)


def watch_status(
    fetch_status: Callable[[], Json],
    output: OutputFormat,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """Print the status whenever it changes, until the process is interrupted."""
    last_status = None
    while True:
        try:
            if (status := fetch_status()) != last_status:
                last_status = status
                if output is OutputFormat.TEXT and sys.stdout.isatty():
                    typer.echo(CLEAR_SCREEN, nl=False)
                print_status(status, output)
        except TemporaryError as error:
            print_stderr(error.message)
        sleep(WATCH_INTERVAL_SECONDS)


def _print_fleet(status: Json) -> None:
    rollout = status["rollout"]
    waves = ", ".join(map(_format_wave, rollout["waves"]))
    print_stdout(f"Revision {rollout['revision']}: {rollout['state']}. {waves}")
    if rollout["message"]:
        print_stdout(
            f"Halted: {rollout['message']}. Run `crossboot rollback`, `retry` or `resume`."
        )
    elif rollout["soakEnds"]:
        print_stdout(f"Soaking until {rollout['soakEnds']}.")
    header = "CLUSTER", "ACCOUNT", "REGION", "PROFILE", "REVISION", "PHASE", "REASON"
    rows = [
        (
            cluster["name"],
            cluster["account"] or "-",
            cluster["region"] or "-",
            _format_profile(cluster),
            cluster["revision"] or "-",
            cluster["phase"],
            cluster["reason"] or "",
        )
        for cluster in status["clusters"]
    ]
    print_table([header, *rows])
    print_stdout(*(f"{scan['where']}: {scan['message']}" for scan in status["accounts"]))
    print_stdout(*(f"{item['reason']}: {item['message']}" for item in status["unreadable"]))


def _print_cluster(status: Json) -> None:
    print_table(
        [
            ("Cluster", status["key"]),
            ("Profile", _format_profile(status)),
            ("Revision", status["revision"] or "-"),
            ("Checked", status["checkedAt"] or "never"),
        ]
    )
    print_table(
        (
            entry["time"],
            entry["phase"],
            entry.get("revision", ""),
            entry.get("reason", ""),
            ", ".join(entry.get("changes", ())),
        )
        for entry in status["history"][-MAX_HISTORY_ROWS:]
    )
    print_report(status, OutputFormat.TEXT)


def _format_wave(wave: Json) -> str:
    suffix = "" if wave["open"] else " (not open)"
    return f"{wave['name']} {wave['ready']}/{wave['clusters']}{suffix}"


def _format_profile(cluster: Json) -> str:
    matches_another = cluster["managed"] and cluster["matches"] != cluster["profile"]
    suffix = f" (now matches {cluster['matches'] or 'none'})" if matches_another else ""
    return f"{cluster['profile'] or '-'}{suffix}"
