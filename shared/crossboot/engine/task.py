"""Drive one step until it is ready or removed: observe it, act if necessary, and repeat."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from crossboot.engine.report import Action, StepReport, to_crossboot_error
from crossboot.errors import PrerequisiteError, TemporaryError
from crossboot.reasons import Reason
from crossboot.secrets import MASK
from crossboot.steps.step import (
    Change,
    Observation,
    State,
    Step,
    report_blocked,
    report_progressing,
)

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

# Credentials that are being rotated work again soon. After this many retries, an operator has
# to fix them.
MAX_AUTHENTICATION_RETRIES = 6
AUTHENTICATION_FAILURE_REASONS = {Reason.CONSOLE_TOKEN, Reason.CREDENTIALS}
# Without polling, as in a plan, a step is abandoned after this many consecutive failures.
MAX_OBSERVATION_FAILURES = 5
# These temporary errors are expected waits. They are polled, and do not count as failures.
POLLED_REASONS = {Reason.KIND_NOT_SERVED, Reason.NO_NAMESPACE, Reason.ANOTHER_WRITER}
MAX_BACKOFF_SECONDS = 10
MAX_MESSAGE_LENGTH = 1500
NOT_STARTED_MESSAGE = "the step did not start before the reconcile deadline"


class WriteLock(Protocol):
    """Guard all writes: a task acquires this lock before it applies or removes its step."""

    @property
    def is_acquired(self) -> bool: ...

    def acquire(self) -> None: ...


@dataclass(frozen=True)
class TaskContext:
    """Hold the arguments that all tasks of one `run_tasks` call share."""

    step_context: StepContext
    write_lock: WriteLock
    should_act: Callable[[Observation], bool]
    max_apply_attempts: int


class Task:
    """Apply or remove `step`, once the tasks of the step ids in `dependencies` are done."""

    def __init__(
        self, step: Step, dependencies: frozenset[str], *, is_removal: bool = False
    ) -> None:
        self.step = step
        self.dependencies = dependencies
        self.is_removal = is_removal
        self.report = StepReport(
            step.id, step.kind, State.PROGRESSING, Action.SKIPPED, message=NOT_STARTED_MESSAGE
        )
        # The first write determines the action and the diff that are reported.
        self._first_action = Action.UNCHANGED
        self._first_diff: tuple[Change, ...] = ()
        self._observation_before_write: Observation | None = None
        self._write_count = 0
        self._ineffective_write_count = 0
        self._consecutive_failure_count = 0
        self._next_write_at = 0.0
        self._polling_since: float | None = None

    @property
    def is_observed(self) -> bool:
        """Return whether the last attempt determined what the step waits for, or retries ended."""
        is_polling = self._polling_since is not None and not self._consecutive_failure_count
        return is_polling or self._consecutive_failure_count >= MAX_OBSERVATION_FAILURES

    def run_attempt(self, context: TaskContext) -> float | None:
        """Observe the step, act on it if necessary, and update `self.report`.

        Return the seconds until the next attempt, or None if the result is final.
        """
        try:
            observation, delay_seconds = self._observe_and_act(context)
            self._consecutive_failure_count = 0
        except TemporaryError as error:
            observation, delay_seconds = self._handle_temporary_error(error)
        except PrerequisiteError as error:
            observation = replace(report_blocked(error.reason, error.message), is_provisional=True)
            delay_seconds = None
        except Exception as error:
            # An exception in one step must neither abort the other steps nor be reported as ready.
            failure = to_crossboot_error(error)
            observation, delay_seconds = report_blocked(failure.reason, failure.message), None
        self._update_report(observation, context.step_context.secrets.redactor.redact_text)
        return delay_seconds

    def _observe_and_act(self, context: TaskContext) -> tuple[Observation, float | None]:
        was_locked = context.write_lock.is_acquired
        observe = self.step.observe_removal if self.is_removal else self.step.observe
        observation = observe(context.step_context)
        if observation.follow_up_writes and not context.step_context.is_plan:
            if not was_locked:
                context.write_lock.acquire()
                return self._observe_and_act(context)
            context.step_context.raise_if_stopped()
            for write in observation.follow_up_writes:
                write()
        if self._is_done(observation) or observation.state is State.BLOCKED:
            return observation, None
        if observation.state is State.PROGRESSING:
            return observation, self._compute_poll_interval()
        if not context.should_act(observation):
            return observation, None
        if not was_locked:
            # Another process may have written until the lock is acquired, so observe again.
            context.write_lock.acquire()
            return self._observe_and_act(context)
        return self._write_with_backoff(context, observation)

    def _write_with_backoff(
        self, context: TaskContext, observation: Observation
    ) -> tuple[Observation, float | None]:
        progressing = replace(observation, state=State.PROGRESSING, diff=())
        if (backoff_seconds := self._next_write_at - time.monotonic()) > 0:
            return progressing, min(backoff_seconds, self._compute_poll_interval())
        is_unchanged = observation == self._observation_before_write
        self._ineffective_write_count = self._ineffective_write_count + 1 if is_unchanged else 0
        if self._ineffective_write_count >= context.max_apply_attempts:
            return _report_not_converging(observation), None
        self._write_step(context.step_context, observation)
        return progressing, 0

    def _write_step(self, context: StepContext, observation: Observation) -> None:
        context.raise_if_stopped()
        if self.is_removal:
            self.step.remove(context)
        else:
            self.step.apply(context)
        if self._first_action is Action.UNCHANGED:
            self._first_action = self._determine_action(observation)
            self._first_diff = observation.diff
        self._observation_before_write = observation
        self._polling_since = None
        self._next_write_at = time.monotonic() + _compute_backoff(0.2, self._write_count)
        self._write_count += 1

    def _handle_temporary_error(self, error: TemporaryError) -> tuple[Observation, float | None]:
        progressing = report_progressing(error.reason, error.message)
        if error.reason in POLLED_REASONS:
            return progressing, self._compute_poll_interval()
        self._consecutive_failure_count += 1
        if (
            error.reason in AUTHENTICATION_FAILURE_REASONS
            and self._consecutive_failure_count > MAX_AUTHENTICATION_RETRIES
        ):
            return report_blocked(error.reason, error.message), None
        jitter = random.uniform(0.5, 1)
        return progressing, _compute_backoff(0.1, self._consecutive_failure_count) * jitter

    def _is_done(self, observation: Observation) -> bool:
        return observation.state is (State.ABSENT if self.is_removal else State.READY)

    def _determine_action(self, observation: Observation) -> Action:
        if self.is_removal:
            return Action.DELETED if observation.is_deletion else Action.CONFIGURED
        return Action.CREATED if observation.state is State.ABSENT else Action.CONFIGURED

    def _compute_poll_interval(self) -> float:
        """Return an interval in seconds that starts short, because most waits are short."""
        self._polling_since = self._polling_since or time.monotonic()
        elapsed_seconds = time.monotonic() - self._polling_since
        return min(0.05 + elapsed_seconds / 8, 0.5 if elapsed_seconds < 60 else 3)

    def _update_report(self, observation: Observation, redact_text: Callable[[str], str]) -> None:
        action = self._first_action
        is_done = self._is_done(observation)
        if observation.needs_write and not is_done:
            action = self._determine_action(observation)
        elif observation.state is State.BLOCKED and action is Action.UNCHANGED:
            action = Action.SKIPPED
        diff = observation.diff or self._first_diff
        self.report = StepReport(
            id=self.step.id,
            kind=self.step.kind,
            state=observation.state,
            action=action,
            reason=observation.reason,
            message=redact_text(observation.message)[:MAX_MESSAGE_LENGTH],
            diff=tuple(_redact_change(change, redact_text) for change in diff),
            is_done=is_done,
            is_provisional=observation.is_provisional,
        )


def _report_not_converging(observation: Observation) -> Observation:
    """Block a step whose `observation` stayed the same after every write."""
    if observation.reason:
        return report_blocked(observation.reason, observation.message)
    fields = ", ".join(change.field for change in observation.diff[:3])
    difference = fields or observation.message or f"the resource is {observation.state}"
    message = f"the step did not converge after repeated attempts: {difference}"
    return report_blocked(Reason.KEEPS_CHANGING, message)


def _compute_backoff(base_seconds: float, attempt_count: int) -> float:
    # The exponent is capped so that a long run of failures cannot overflow a float.
    return min(base_seconds * 2.0 ** min(attempt_count, 10), MAX_BACKOFF_SECONDS)


def _redact_change(change: Change, redact_text: Callable[[str], str]) -> Change:
    """Return `change` with its types intact, unless a value contains a secret.

    The other value is then masked too, because it is likely that secret's predecessor.
    """
    if all(redact_text(str(value)) == str(value) for value in (change.old, change.new)):
        return change
    old, new = (None if value is None else MASK for value in (change.old, change.new))
    return Change(change.field, old, new)
