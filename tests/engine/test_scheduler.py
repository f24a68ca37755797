"""Test the scheduler and its tasks with in-memory steps."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest

from crossboot.cluster import ClusterInfo
from crossboot.engine.inventory_writer import NullWriteLock
from crossboot.engine.report import summarize_steps
from crossboot.engine.scheduler import Timeouts, run_tasks
from crossboot.engine.task import Task
from crossboot.errors import PermanentError, TemporaryError
from crossboot.reasons import Reason
from crossboot.secrets import Redactor
from crossboot.steps.check import Check
from crossboot.steps.context import StepContext
from crossboot.steps.step import ABSENT, READY, Observation, State, report_progressing


@dataclass(frozen=True, kw_only=True)
class FakeStep(Check):
    kind = "Fake"

    name: str
    # The keys are the names of the applied steps, in the order in which they were applied.
    applied_names: dict = field(default_factory=dict)
    before_observe: Callable = lambda: None
    before_apply: Callable = lambda: None
    observation_after_apply: Observation = READY

    @property
    def id(self):
        return self.name

    def to_spec(self):
        return {}

    def to_identity(self):
        return {"name": self.name}

    @classmethod
    def from_identity(cls, identity):
        return cls(name=identity["name"])

    def observe(self, context):
        self.before_observe()
        return self.observation_after_apply if self.name in self.applied_names else ABSENT

    def apply(self, context):
        self.before_apply()
        self.applied_names[self.name] = None


def run_steps(steps, **timeouts):
    secrets = SimpleNamespace(redactor=Redactor())
    context = StepContext(ClusterInfo(), api=None, account=None, secrets=secrets, charts=None)
    tasks = [Task(step, step.dependencies) for step in steps]
    return summarize_steps(run_tasks(tasks, context, NullWriteLock(), Timeouts(**timeouts)))


def build_failing_callback(*errors):
    """Return a function that raises one of `errors` per call, and then succeeds."""
    remaining_errors = list(errors)

    def raise_next_error():
        if remaining_errors:
            raise remaining_errors.pop(0)

    return raise_next_error


def test_independent_steps_run_concurrently():
    barrier = threading.Barrier(8, timeout=10)
    steps = [FakeStep(name=str(index), before_apply=barrier.wait) for index in range(8)]
    assert run_steps(steps).phase == "Ready"


def test_thousand_steps_are_applied_in_dependency_order():
    generator, applied_names = random.Random(1), {}
    steps = [
        FakeStep(
            name=str(index),
            applied_names=applied_names,
            dependencies=frozenset(map(str, generator.sample(range(index), min(index, 3)))),
        )
        for index in range(1000)
    ]
    generator.shuffle(steps)
    assert run_steps(steps).phase == "Ready"
    indexes = {name: index for index, name in enumerate(applied_names)}
    assert all(
        indexes[dependency_id] < indexes[step.id]
        for step in steps
        for dependency_id in step.dependencies
    )


def test_blocked_or_crashing_step_blocks_only_its_dependents():
    applied_names = {}
    blocked = FakeStep(
        name="blocked",
        before_apply=build_failing_callback(PermanentError(Reason.INVALID, "invalid")),
    )
    crashing = FakeStep(name="crashing", before_apply=build_failing_callback(KeyError("bug")))
    direct = FakeStep(name="direct", applied_names=applied_names).with_dependencies(blocked)
    indirect = FakeStep(name="indirect", applied_names=applied_names).with_dependencies(direct)
    independent = FakeStep(name="independent", applied_names=applied_names)
    report = run_steps([indirect, direct, blocked, crashing, independent])
    assert (report.phase, report.message) == ("Blocked", "blocked: invalid")
    assert list(applied_names) == ["independent"]
    expected_reasons = ["WaitingForNeeds", "WaitingForNeeds", "Invalid", "InternalError", None]
    assert [step.reason for step in report.steps] == expected_reasons


def test_temporary_error_is_retried():
    error = TemporaryError(Reason.UNAVAILABLE, "unavailable")
    [step] = run_steps(
        [FakeStep(name="a", before_apply=build_failing_callback(error, error))]
    ).steps
    assert (step.state, step.action) == ("ready", "created")


def test_step_is_blocked_after_max_apply_attempts():
    attempts = []
    step = FakeStep(
        name="a", observation_after_apply=ABSENT, before_apply=lambda: attempts.append("apply")
    )
    assert run_steps([step], max_apply_attempts=2).reason == "KeepsChanging"
    assert len(attempts) == 2


def test_step_blocked_after_max_apply_attempts_keeps_its_observed_reason():
    observation = Observation(State.OUTDATED, Reason.NO_CREDENTIALS, "a pod has no credentials")
    step = FakeStep(name="a", observation_after_apply=observation)
    report = run_steps([step], max_apply_attempts=2)
    assert (report.phase, report.reason) == ("Blocked", Reason.NO_CREDENTIALS)


@pytest.mark.parametrize("timeout_name", ["idle_timeout_seconds", "soft_deadline", "deadline"])
def test_timeout_ends_the_run_and_reports_the_reason_for_waiting(timeout_name):
    observation = report_progressing(Reason.NO_NODES, "no node")
    waiting = FakeStep(name="a", observation_after_apply=observation)
    limit = 0.2 if timeout_name == "idle_timeout_seconds" else time.monotonic() + 0.2
    steps = [waiting, FakeStep(name="b").with_dependencies(waiting)]
    report = run_steps(steps, **{timeout_name: limit})
    assert (report.phase, report.message) == ("Waiting", "a: no node")


def test_without_polling_a_failed_observation_is_retried_and_a_wait_is_reported():
    step = FakeStep(
        name="a",
        before_observe=build_failing_callback(TemporaryError(Reason.UNAVAILABLE, "unavailable")),
        observation_after_apply=report_progressing(Reason.NO_NODES, "no node"),
    )
    report = run_steps([step], should_poll=False)
    assert (report.phase, report.message) == ("Waiting", "a: no node")


def test_expired_deadline_starts_no_step_and_reports_it():
    step = FakeStep(name="a")
    report = run_steps([step], deadline=0)
    assert (report.phase, step.applied_names) == ("Progressing", {})
    assert report.message == "a: the step did not start before the reconcile deadline"
