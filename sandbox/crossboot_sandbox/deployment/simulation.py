"""A fleet of any size, on a clock that the caller advances.

The handlers, event rules, policies, table, bucket, engine and EKS access entries are real. The
clusters, the state machine and time are simulated. Nothing runs until `wait_until_idle` or
`advance_clock`, and then one invocation at a time. A reconciliation takes no time, and returns
where it would wait.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.kubernetes.connection import Connection
from crossboot.fleet.admin.fleet_client import operator_clock
from crossboot.steps.context import StepContext
from crossboot.steps.step import ABSENT, PRESENT, READY, Observation, Step
from crossboot.values import Json
from crossboot_sandbox import bundled_files
from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.aws.wire import AwsError, HttpResponse, build_json_response
from crossboot_sandbox.deployment.deployment import DeadLetter, Deployment, Event
from crossboot_sandbox.deployment.in_process import InProcessRuntime
from crossboot_sandbox.fake_cluster import FakeCluster, FakeKubernetes

MINUTE = 60
STATE_MACHINE_STATES = json.loads(
    (bundled_files.TEMPLATE_PATH.parent / "infra/run.asl.json").read_bytes()
)["States"]
# More invocations than this at one simulated moment indicate an infinite loop.
MAX_INVOCATIONS = 20_000

# A cluster's account, region, name and creation time.
type ClusterIdentity = tuple[str | None, ...]


class InvocationKilled(BaseException):
    """Raised anywhere in a function, it ends the invocation as a timeout would."""


@dataclass(frozen=True)
class Job:
    """A pending invocation. An execution is represented by its next job for Reconcile."""

    due_at: float
    function: str
    event: Event
    failure_count: int = 0


def create_external_step(provisioned_clusters: set[ClusterIdentity]) -> Step:
    """Return a step that, like an IAM role, creates a resource outside its cluster."""

    def get_identity(context: StepContext) -> ClusterIdentity:
        info = context.cluster_info
        return info.account, info.region, info.name, info.created_at

    @dataclass(frozen=True, kw_only=True)
    class ExternalResource(Step):
        kind = "ExternalResource"
        is_external = True

        @property
        def id(self) -> str:
            return self.kind

        def to_spec(self) -> Json:
            return {}

        def to_identity(self) -> Json:
            return {}

        @classmethod
        def from_identity(cls, identity: Json) -> Self:
            return cls()

        def observe(self, context: StepContext) -> Observation:
            return READY if get_identity(context) in provisioned_clusters else ABSENT

        def apply(self, context: StepContext) -> None:
            provisioned_clusters.add(get_identity(context))

        def observe_removal(self, context: StepContext) -> Observation:
            return PRESENT if get_identity(context) in provisioned_clusters else ABSENT

        def remove(self, context: StepContext) -> None:
            provisioned_clusters.discard(get_identity(context))

    return ExternalResource()


class Simulation(Deployment):
    """`queue` holds the pending jobs, and may be edited to lose or repeat one.

    `dead_letters` also holds the executions that failed.
    """

    runtime: InProcessRuntime

    def __init__(self, aws: FakeAws, **options: Any) -> None:
        super().__init__(aws, **options)
        self.now = self.started_at = float(int(time.time()))
        self.queue: list[Job] = []
        # Every cluster ever created, by its endpoint.
        self.clusters: dict[str, FakeCluster] = {}
        # The input of every execution ever started, by its name.
        self.executions: dict[str, Event] = {}
        self._provisioned_clusters: set[ClusterIdentity] = set()

    def __enter__(self) -> Self:
        super().__enter__()
        self.runtime.override_options(
            clock=lambda: self.now,
            create_kubernetes_client=self._create_kubernetes_client,
            additional_steps=(create_external_step(self._provisioned_clusters),),
            should_poll=False,
        )
        self._exit_stack.enter_context(operator_clock.set(lambda: self.now))
        self._aws.operation_handlers["StartExecution"] = self._start_execution
        self._exit_stack.callback(self._aws.operation_handlers.pop, "StartExecution")
        return self

    def create_cluster(self, name: str, **options: Any) -> FakeCluster:
        """Create a cluster with the options of the fake EKS, and send no event."""
        endpoint = f"https://{len(self.clusters)}.simulation.invalid"
        cluster = FakeCluster(self._aws.eks.create_cluster(name, endpoint=endpoint, **options))
        self.clusters[endpoint] = cluster
        return cluster

    def has_external_resource(self, cluster: FakeCluster) -> bool:
        eks = cluster.eks
        created_at = eks.created_at.isoformat(timespec="milliseconds")
        return (eks.account, eks.region, eks.name, created_at) in self._provisioned_clusters

    def send_event(self, event: Event) -> list[str]:
        functions = [
            self._get_function(target["Arn"]).logical_id
            for rule in self.find_matching_rules(event)
            for target in rule["Targets"]
        ]
        self.queue += [Job(self.now, function, event) for function in functions]
        return functions

    @property
    def due_jobs(self) -> list[Job]:
        return [job for job in self.queue if job.due_at <= self.now]

    def wait_until_idle(self, timeout_seconds: float = 0) -> None:
        """Run every job that is due at this moment, including those that they add."""
        for _ in range(MAX_INVOCATIONS):
            if not (due_jobs := self.due_jobs):
                return
            self.run_job(due_jobs[0])
        raise TimeoutError(f"jobs are still due after {MAX_INVOCATIONS}: {self.due_jobs[0]}")

    def advance_clock(self, seconds: float, until: Callable[[], object] = lambda: False) -> float:
        """Advance by `seconds` or until `until`, sweeping every minute. Return the time elapsed."""
        start = self.now
        self.wait_until_idle()
        while self.now < start + seconds and not until():
            next_sweep_at = self.now + MINUTE - (self.now - self.started_at) % MINUTE
            self.now = min(next_sweep_at, start + seconds, *(job.due_at for job in self.queue))
            if self.now == next_sweep_at:
                self.send_sweep_event()
            self.wait_until_idle()
        return self.now - start

    def run_job(self, job: Job) -> None:
        """Remove `job` from the queue and run it, whether or not it is due."""
        self.queue.remove(job)
        try:
            result = self.invoke_function(job.function, job.event)
        except InvocationKilled:
            self._retry_job(job, FunctionError("Sandbox.Timedout", "the function was killed"))
        except FunctionError as error:
            self._retry_job(job, error)
        else:
            if job.function == "Reconcile" and not result["done"]:
                self.queue.append(Job(self.now + result["wait"], job.function, job.event))

    def _retry_job(self, job: Job, error: FunctionError) -> None:
        max_retries = self._get_function(job.function).max_retries
        delay = MINUTE * (job.failure_count + 1)
        if job.function == "Reconcile" and "source" not in job.event:
            retrier = next(
                retrier
                for retrier in STATE_MACHINE_STATES["Reconcile"]["Retry"]
                if {error.error_type, "States.ALL"}.intersection(retrier["ErrorEquals"])
            )
            backoff = retrier["IntervalSeconds"] * retrier["BackoffRate"] ** job.failure_count
            max_retries, delay = retrier["MaxAttempts"], min(backoff, retrier["MaxDelaySeconds"])
        if job.failure_count < max_retries:
            retry = replace(job, due_at=self.now + delay, failure_count=job.failure_count + 1)
            self.queue.append(retry)
        else:
            self.dead_letters.append(DeadLetter(job.function, job.event, error))

    def _create_kubernetes_client(self, connection: Connection) -> KubernetesClient:
        return FakeKubernetes(connection, self.clusters[connection.server])

    def _start_execution(self, call: Call) -> HttpResponse:
        name, execution_input = call.params["name"], json.loads(call.params["input"])
        if name in self.executions:
            raise AwsError(400, "ExecutionAlreadyExists", f"Execution Already Exists: '{name}'")
        self.executions[name] = execution_input
        self.queue.append(Job(self.now, "Reconcile", execution_input))
        return build_json_response({"executionArn": name, "startDate": self.now})
