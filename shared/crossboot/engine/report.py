"""Report the result of a reconciliation: a state per step, and a phase for the cluster."""

import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from crossboot.errors import CrossbootError, PermanentError, TemporaryError
from crossboot.reasons import Reason
from crossboot.steps.step import Change, State
from crossboot.values import Json


class Phase(StrEnum):
    WAITING = "Waiting"
    PROGRESSING = "Progressing"
    READY = "Ready"
    BLOCKED = "Blocked"
    PAUSED = "Paused"
    REMOVED = "Removed"


class Action(StrEnum):
    CREATED = "created"
    CONFIGURED = "configured"
    UNCHANGED = "unchanged"
    DELETED = "deleted"
    SKIPPED = "skipped"


CHANGE_ACTIONS = (Action.CREATED, Action.CONFIGURED, Action.DELETED)
# A step with one of these reasons could not be observed, so its actual state is unknown.
OBSERVATION_FAILURE_REASONS = {
    Reason.UNREACHABLE,
    Reason.UNAVAILABLE,
    Reason.CONSOLE_TOKEN,
    Reason.CREDENTIALS,
}


def append_remediation(reason: Reason | None, message: str) -> str:
    return f"{message.rstrip('. ')}. {reason.remediation}" if reason else message


@dataclass(frozen=True)
class StepReport:
    id: str
    kind: str
    state: State
    action: Action
    reason: Reason | None = None
    message: str = ""
    diff: tuple[Change, ...] = ()
    # True if the step is ready or, during a removal, absent.
    is_done: bool = False
    # True if the writes of other steps may change the result.
    is_provisional: bool = False

    def to_json(self) -> Json:
        diff = [
            {"field": change.field, "old": change.old, "new": change.new} for change in self.diff
        ]
        return {
            "id": self.id,
            "kind": self.kind,
            "state": self.state,
            "action": self.action,
            "reason": self.reason,
            "message": append_remediation(self.reason, self.message),
            **({"diff": diff} if diff else {}),
        }


@dataclass(frozen=True)
class Report:
    phase: Phase
    steps: list[StepReport] = field(default_factory=list)
    # The most severe cause that keeps the phase from being Ready.
    reason: Reason | None = None
    message: str = ""
    notes: list[str] = field(default_factory=list)

    @property
    def has_changes(self) -> bool:
        return any(step.action in CHANGE_ACTIONS for step in self.steps)

    @property
    def is_complete(self) -> bool:
        """Return whether there are steps, and no external failure prevented observing one."""
        return bool(self.steps) and all(
            step.reason not in OBSERVATION_FAILURE_REASONS for step in self.steps
        )

    @property
    def is_settled(self) -> bool:
        """Return whether the result is final, so that further polling would not change it."""
        has_progressing_step = any(
            step.state is State.PROGRESSING and step.reason is not Reason.WAITING_FOR_DEPENDENCIES
            for step in self.steps
        )
        return self.phase not in (Phase.WAITING, Phase.PROGRESSING) and not has_progressing_step

    def to_json(self) -> Json:
        return {
            "phase": self.phase,
            "reason": self.reason,
            "message": append_remediation(self.reason, self.message),
            "steps": [step.to_json() for step in self.steps],
            "notes": self.notes,
        }


def summarize_steps(steps: Iterable[StepReport], done: Phase = Phase.READY) -> Report:
    """Report the most severe unfinished step, or the phase `done` if all `steps` are done."""
    steps = list(steps)
    cause = max((step for step in steps if not step.is_done), key=_get_severity, default=None)
    if cause is None:
        return Report(done, steps)
    message = f"{cause.id}: {cause.message or cause.state}"
    return Report(_determine_phase(cause), steps, cause.reason, message)


def to_crossboot_error(error: Exception) -> CrossbootError:
    """Convert an unexpected `error` to an InternalError, and return any other unchanged.

    Reports are redacted, whereas a propagated exception could leak a secret.
    """
    if isinstance(error, CrossbootError):
        return error
    frame = traceback.extract_tb(error.__traceback__)[-1]
    message = f"{type(error).__name__} in {frame.name}, line {frame.lineno}: {error}"
    return PermanentError(Reason.INTERNAL, message)


def report_error(error: CrossbootError) -> Report:
    """Return the report of a reconciliation that failed with `error` outside of any step."""
    phase = Phase.WAITING if isinstance(error, TemporaryError) else Phase.BLOCKED
    return Report(phase, [], error.reason, error.message)


def _get_severity(step: StepReport) -> tuple[bool, ...]:
    """Return a sort key: blocked, then an external wait, then others, then a dependency wait."""
    return (
        step.state is State.BLOCKED,
        _is_external_wait(step),
        step.reason is not Reason.WAITING_FOR_DEPENDENCIES,
    )


def _determine_phase(step: StepReport) -> Phase:
    if step.state is State.BLOCKED:
        return Phase.BLOCKED
    return Phase.WAITING if _is_external_wait(step) else Phase.PROGRESSING


def _is_external_wait(step: StepReport) -> bool:
    return step.reason is not None and step.reason.is_external_wait
