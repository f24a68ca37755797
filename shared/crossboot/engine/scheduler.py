"""Run tasks concurrently in dependency order, independently of the kinds of their steps."""

import heapq
import math
import queue
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from crossboot.engine.report import CHANGE_ACTIONS, StepReport
from crossboot.engine.task import Task, TaskContext, WriteLock
from crossboot.reasons import Reason
from crossboot.steps.step import Observation, State

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

MAX_WORKERS = 12
# The longest time between two checks of the deadlines and the stop event.
DEADLINE_CHECK_INTERVAL_SECONDS = 0.5
MAX_DEPENDENCIES_IN_MESSAGE = 3
# Lets an API that another step has added reach discovery, and batches further writes.
UNBLOCK_DELAY_SECONDS = 0.5


@dataclass(frozen=True)
class Timeouts:
    """Limit the duration and the retries of a reconciliation. Deadlines use `time.monotonic`."""

    # At this time the stop event is set, which terminates Helm and prevents further writes.
    deadline: float = math.inf
    # After this time no attempt starts, but running attempts may finish.
    soft_deadline: float = math.inf
    # The reconciliation ends when no step's report has changed for this long.
    idle_timeout_seconds: float = math.inf
    # If False, a progressing step is reported as such. Only a failed observation is retried.
    should_poll: bool = True
    # Called with a step's report whenever that report changes.
    on_change: Callable[[StepReport], None] = lambda report: None
    # How often a step is applied while its observation stays the same. AWS is eventually
    # consistent, so a successful write may not be visible at once.
    max_apply_attempts: int = 8
    lease_renew_interval_seconds: float = 3


def run_tasks(
    tasks: Sequence[Task],
    context: StepContext,
    write_lock: WriteLock,
    timeouts: Timeouts,
    should_act: Callable[[Observation], bool] = lambda observation: True,
) -> list[StepReport]:
    """Run `tasks` until none can progress or `timeouts` expire, and return a report per task.

    A step is applied or removed only if `should_act` returns True for its observation.
    """
    task_context = TaskContext(context, write_lock, should_act, timeouts.max_apply_attempts)
    scheduler = _Scheduler(tasks, task_context, timeouts)
    with ThreadPoolExecutor(MAX_WORKERS) as executor:
        try:
            scheduler.run_until_done(executor)
        except BaseException:
            context.stop.set()
            raise
    return scheduler.collect_reports()


class _Scheduler:
    """Track which tasks are waiting, scheduled and running. A task is identified by its index."""

    def __init__(self, tasks: Sequence[Task], context: TaskContext, timeouts: Timeouts) -> None:
        self._tasks = tasks
        self._context = context
        self._timeouts = timeouts
        step_ids = {task.step.id for task in tasks}
        self._unmet_dependencies = [set(task.dependencies & step_ids) for task in tasks]
        self._dependents: dict[str, list[int]] = defaultdict(list)
        # A min-heap of (start time, task index).
        self._scheduled_attempts: list[tuple[float, int]] = []
        for index, dependencies in enumerate(self._unmet_dependencies):
            for dependency_id in dependencies:
                self._dependents[dependency_id].append(index)
            if not dependencies:
                self._schedule_attempt(index)
        self._finished_attempts = queue.SimpleQueue[tuple[int, Future[float | None]]]()
        self._running_count = 0
        self._published_reports: dict[int, StepReport] = {}
        self._last_change_at = time.monotonic()
        # The blocked tasks that another step's write may unblock.
        self._suspended_indexes: list[int] = []
        # The tasks whose running attempt has overlapped no write of another step.
        self._undisturbed_indexes: set[int] = set()

    def run_until_done(self, executor: Executor) -> None:
        stop_event = self._context.step_context.stop
        while self._scheduled_attempts or self._running_count:
            now = time.monotonic()
            if now >= self._timeouts.deadline:
                stop_event.set()
            is_draining = self._should_drain(now)
            if stop_event.is_set() or (is_draining and not self._running_count):
                return
            wait_seconds = DEADLINE_CHECK_INTERVAL_SECONDS
            if not is_draining:
                self._start_due_attempts(executor, now)
                wait_seconds = min(wait_seconds, self._get_next_start_time() - now)
            try:
                index, attempt = self._finished_attempts.get(timeout=wait_seconds)
            except queue.Empty:
                continue
            self._finish_attempt(index, retry_delay_seconds=attempt.result())

    def collect_reports(self) -> list[StepReport]:
        return [
            _report_unmet_dependencies(task, dependencies) if dependencies else task.report
            for task, dependencies in zip(self._tasks, self._unmet_dependencies, strict=True)
        ]

    def _should_drain(self, now: float) -> bool:
        """Return whether to start no more attempts, and only wait for the running ones."""
        is_idle = now - self._last_change_at > self._timeouts.idle_timeout_seconds
        return is_idle or now >= self._timeouts.soft_deadline

    def _get_next_start_time(self) -> float:
        """Return the next attempt's start time, or infinity without an attempt or a free worker."""
        if self._scheduled_attempts and self._running_count < MAX_WORKERS:
            return self._scheduled_attempts[0][0]
        return math.inf

    def _schedule_attempt(self, index: int, start_time: float = 0.0) -> None:
        heapq.heappush(self._scheduled_attempts, (start_time, index))

    def _start_due_attempts(self, executor: Executor, now: float) -> None:
        while self._get_next_start_time() <= now:
            _, index = heapq.heappop(self._scheduled_attempts)
            self._start_attempt(executor, index)

    def _start_attempt(self, executor: Executor, index: int) -> None:
        attempt = executor.submit(self._tasks[index].run_attempt, self._context)
        attempt.add_done_callback(lambda future: self._finished_attempts.put((index, future)))
        self._running_count += 1
        self._undisturbed_indexes.add(index)

    def _finish_attempt(self, index: int, retry_delay_seconds: float | None) -> None:
        self._running_count -= 1
        task = self._tasks[index]
        if task.report != self._published_reports.get(index):
            self._published_reports[index] = task.report
            self._last_change_at = time.monotonic()
            self._timeouts.on_change(task.report)
            if task.report.action in CHANGE_ACTIONS and self._timeouts.should_poll:
                self._undisturbed_indexes &= {index}
                self._resume_suspended_tasks()
        if task.report.is_provisional and task.report.state is State.BLOCKED:
            self._suspended_indexes.append(index)
            if index not in self._undisturbed_indexes:
                self._resume_suspended_tasks()
        if retry_delay_seconds is not None and (self._timeouts.should_poll or not task.is_observed):
            self._schedule_attempt(index, time.monotonic() + retry_delay_seconds)
        if task.report.is_done:
            self._schedule_dependents(task.step.id)

    def _resume_suspended_tasks(self) -> None:
        while self._suspended_indexes:
            start_time = time.monotonic() + UNBLOCK_DELAY_SECONDS
            self._schedule_attempt(self._suspended_indexes.pop(), start_time)

    def _schedule_dependents(self, step_id: str) -> None:
        """Schedule the tasks whose last unmet dependency was `step_id`."""
        for index in self._dependents[step_id]:
            self._unmet_dependencies[index].discard(step_id)
            if not self._unmet_dependencies[index]:
                self._schedule_attempt(index)


def _report_unmet_dependencies(task: Task, dependencies: set[str]) -> StepReport:
    step_ids = ", ".join(sorted(dependencies)[:MAX_DEPENDENCIES_IN_MESSAGE])
    if len(dependencies) > MAX_DEPENDENCIES_IN_MESSAGE:
        step_ids += " and more"
    message = f"waits for the removal of {step_ids}" if task.is_removal else f"waits for {step_ids}"
    return replace(
        task.report,
        state=State.PROGRESSING,
        reason=Reason.WAITING_FOR_DEPENDENCIES,
        message=message,
    )
