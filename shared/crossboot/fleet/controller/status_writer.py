"""Writes a reconciliation's outcome to the record, to the details for `status`, and as an event."""

import contextlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from crossboot.engine.report import CHANGE_ACTIONS, Action, Phase, Report, StepReport
from crossboot.errors import CrossbootError
from crossboot.fleet.store import transitions
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import ClusterDetails, ClusterRecord, DeregistrationMode
from crossboot.fleet.store.run_lease import RunLease
from crossboot.fleet.store.transitions import MAX_MESSAGE_LENGTH
from crossboot.values import Json, omit_empty

MAX_HISTORY_ENTRIES = 20
MAX_CHANGES_PER_HISTORY_ENTRY = 5
MAX_FIELDS_PER_STEP = 20
PROGRESS_INTERVAL_SECONDS = 5
PUBLISHED_PHASES = (Phase.READY, Phase.BLOCKED, Phase.REMOVED)


class StatusWriter:
    def __init__(
        self, installation: Installation, lease: RunLease, log_step: Callable[[StepReport], None]
    ) -> None:
        self._installation, self._lease, self._log_step = installation, lease, log_step
        self._steps: dict[str, StepReport] = {}
        self._progress_saved_at = time.monotonic()

    def report_progress(self, step: StepReport) -> None:
        """Log a change of `step`, and store the progress at most every few seconds."""
        has_acted = step.action is not Action.UNCHANGED
        was_already_ready = step.id not in self._steps and step.is_done and not has_acted
        self._steps[step.id] = step
        if was_already_ready:
            return
        self._log_step(step)
        if has_acted and time.monotonic() - self._progress_saved_at > PROGRESS_INTERVAL_SECONDS:
            self._progress_saved_at = time.monotonic()
            with contextlib.suppress(CrossbootError):
                self._save_progress()

    def save_result(self, report: Report, claims: list[Json], started_at: float) -> ClusterRecord:
        initial, now = self._lease.initial_record, self._installation.get_time()
        outcome = f"{report.phase} {initial.spec.desired_revision} {report.reason}"

        def apply_report(record: ClusterRecord) -> ClusterRecord:
            if record.spec.generation != initial.spec.generation:
                return record
            if report.phase is Phase.REMOVED:
                return transitions.set_published_outcome(self._end_record(record, report), outcome)
            return transitions.record_result(record, report, started_at, now)

        self._save_details(report, claims, is_final=True)
        if report.phase is Phase.REMOVED:
            # This precedes the write, since no later reconciliation could repeat a lost event.
            self._publish_outcome(report)
        record = self._lease.update_record(apply_report)
        is_current = record.spec.generation == initial.spec.generation
        is_new_outcome = outcome != record.status.published_outcome
        if is_current and is_new_outcome and report.phase in PUBLISHED_PHASES:
            self._publish_outcome(report)
            record = self._lease.update_record(
                lambda current: transitions.set_published_outcome(current, outcome)
            )
        return record

    def _save_progress(self) -> None:
        steps, now = list(self._steps.values()), self._installation.get_time()
        report = Report(Phase.PROGRESSING, steps, message="a reconciliation is in progress")
        self._lease.update_record(
            lambda record: (
                transitions.record_progress(record, report, now) if record.is_enrolled else record
            )
        )
        self._save_details(report, [], is_final=False)

    def _end_record(self, record: ClusterRecord, report: Report) -> ClusterRecord:
        mode = self._lease.initial_record.spec.deregistration_mode
        if mode in (DeregistrationMode.KEEP, DeregistrationMode.REMOVE):
            return transitions.complete_deregistration(record, report.message or "deregistered")
        message = report.message or "deleted, and its external resources were removed"
        return transitions.mark_deleted(record, message)

    def _publish_outcome(self, report: Report) -> None:
        record = self._lease.initial_record
        detail = omit_empty(
            key=record.key,
            name=record.cluster_info.name,
            account=record.cluster_info.account,
            region=record.cluster_info.region,
            profile=record.spec.profile,
            revision=record.spec.desired_revision,
            reason=report.reason,
            message=report.message[:MAX_MESSAGE_LENGTH],
        )
        self._installation.publish_events(f"Cluster {report.phase}", [detail])

    def _save_details(self, report: Report, claims: list[Json], *, is_final: bool) -> None:
        record = self._lease.initial_record
        stored_report = _serialize_report(report) | omit_empty(claims=claims)
        changes = _summarize_changes(report.steps)
        outcome = omit_empty(
            phase=report.phase, reason=report.reason, revision=record.spec.desired_revision
        )
        has_outcome = is_final and (report.phase is not Phase.PROGRESSING or report.reason)

        def update_details(current: ClusterDetails | None) -> ClusterDetails:
            details = replace(current or ClusterDetails(), report=stored_report)
            if not has_outcome or (not changes and outcome == _get_last_outcome(details)):
                return details
            entry = outcome | {"time": int(self._installation.get_time())}
            history = (*details.history, entry | omit_empty(changes=changes))
            return replace(details, history=history[-MAX_HISTORY_ENTRIES:])

        self._installation.table.details.update_item(record.key, update_details)


def _serialize_report(report: Report) -> Json:
    serialized = report.to_json()
    for step in serialized["steps"]:
        # Only the field names are stored, since another writer may have put a secret in a value.
        if diff := step.pop("diff", None):
            step["fields"] = [change["field"] for change in diff[:MAX_FIELDS_PER_STEP]]
        step["message"] = step["message"][: MAX_MESSAGE_LENGTH * 2]
    return serialized


def _summarize_changes(steps: Sequence[StepReport]) -> list[str]:
    changes = [f"{step.action} {step.id}" for step in steps if step.action in CHANGE_ACTIONS]
    if (omitted_count := len(changes) - MAX_CHANGES_PER_HISTORY_ENTRY) > 0:
        return [*changes[:MAX_CHANGES_PER_HISTORY_ENTRY], f"and {omitted_count} more"]
    return changes


def _get_last_outcome(details: ClusterDetails) -> Json:
    entry = details.history[-1] if details.history else {}
    return {key: entry[key] for key in ("phase", "reason", "revision") if key in entry}
