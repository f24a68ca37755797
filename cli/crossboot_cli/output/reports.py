"""Print the progress and the final report of a reconciliation."""

import json
import threading
import time

from crossboot.values import Json
from crossboot_cli.commands.options import OutputFormat
from crossboot_cli.output.terminal import print_json, print_stderr, print_stdout, print_table

MAX_VALUE_LENGTH = 120
WAIT_REPORT_THRESHOLD_SECONDS = 2


def print_report(report: Json, output: OutputFormat) -> None:
    if output is OutputFormat.JSON:
        print_json(report)
        return
    steps = report["steps"]
    width = min(max((len(step["id"]) for step in steps), default=0), 70)
    for step in steps:
        row = step["state"], step["action"], step["id"], _format_cause(step)
        print_table([row], column_widths=(11, 10, width, 0))
        for change in step.get("diff", ()):
            old_value, new_value = _format_value(change["old"]), _format_value(change["new"])
            print_stdout(f"    {change['field']}: {old_value} -> {new_value}")
    for claim in report.get("claims", ()):
        print_stdout(", ".join(f"{key}: {value}" for key, value in claim.items()))
    print_table([(report["phase"], _format_cause(report))])
    print_stderr(*report.get("notes", ()))


class ProgressPrinter:
    """Print a line to stderr when a step changes state, or waits for longer than a threshold."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()
        self._lock = threading.Lock()
        self._states: dict[str, str] = {}
        self._waits: dict[str, tuple[float, Json]] = {}
        self._timer: threading.Timer | None = None

    def report_progress(self, step: Json) -> None:
        with self._lock:
            step_id, state = step["id"], step["state"]
            is_waiting = step.get("reason") and state != "blocked"
            is_initially_unchanged = (
                step_id not in self._states and step.get("action") == "unchanged"
            )
            if self._states.get(step_id) != state and not (
                is_initially_unchanged and state in ("ready", "absent")
            ):
                self._states[step_id] = state
                self._print_line(step, "" if is_waiting else _format_cause(step))
            self._waits.pop(step_id, None)
            if is_waiting:
                self._waits[step_id] = time.monotonic(), step
                self._schedule_wait_check()

    def close(self) -> None:
        with self._lock:
            self._waits.clear()

    def _schedule_wait_check(self) -> None:
        if self._waits and self._timer is None:
            self._timer = threading.Timer(WAIT_REPORT_THRESHOLD_SECONDS / 2, self._print_long_waits)
            self._timer.daemon = True
            self._timer.start()

    def _print_long_waits(self) -> None:
        with self._lock:
            for step_id, (waiting_since, step) in list(self._waits.items()):
                if time.monotonic() - waiting_since >= WAIT_REPORT_THRESHOLD_SECONDS:
                    self._print_line(self._waits.pop(step_id)[1], _format_cause(step))
            self._timer = None
            self._schedule_wait_check()

    def _print_line(self, step: Json, cause: str) -> None:
        row = f"{time.monotonic() - self._start_time:5.1f}s", step["state"], step["id"], cause
        print_table([row], use_stderr=True, column_widths=(6, 11, 0, 0))


def _format_cause(outcome: Json) -> str:
    return ": ".join(filter(None, (outcome.get("reason"), outcome.get("message"))))


def _format_value(value: object) -> str:
    text = "(none)" if value is None else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}..."
