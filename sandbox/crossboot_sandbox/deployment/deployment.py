"""Deploys the bundled template on moto, and routes events by the template's own rules."""

import json
import os
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from moto.events.models import EventPattern
from moto.utilities.utils import get_partition

from crossboot.clients.conda import get_helm_executable
from crossboot_sandbox import bundled_files
from crossboot_sandbox.aws import eventbridge
from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.deployment.cloudformation import DeployedStack, deploy_stack
from crossboot_sandbox.deployment.emulator import EmulatorRuntime
from crossboot_sandbox.deployment.functions import LambdaFunction
from crossboot_sandbox.deployment.in_process import InProcessRuntime
from crossboot_sandbox.deployment.permissions import PermissionChecker
from crossboot_sandbox.deployment.policies import get_policy_statements

EVENT_RULE_TYPE = "AWS::Events::Rule"
# Lambda itself waits one or two minutes before it retries an event.
RETRY_SECONDS = 0.1
CONCURRENT_EVENTS = 8

Event = dict[str, Any]


@dataclass(frozen=True)
class DeadLetter:
    function: str
    event: Event
    error: FunctionError


class Deployment:
    """Runs the functions in this process or, with a `sam build` artifact, under the emulator.

    Either way they call AWS as their own roles, and are denied what the templates do not allow.
    `operator_env` holds credentials that have only the stack's operator policy.
    """

    def __init__(
        self,
        aws: FakeAws,
        *,
        parameters: Mapping[str, str] | None = None,
        artifact: Path | None = None,
        unprivileged: bool = False,
        region: str = HOME_REGION,
    ) -> None:
        self.events: list[Event] = []
        self.logs: list[str] = []
        self.dead_letters: list[DeadLetter] = []
        self.member_stacks: dict[tuple[str, str], DeployedStack] = {}
        self.permissions = PermissionChecker()
        self._aws, self._region = aws, region
        self._parameters = parameters or {}
        self._artifact = artifact
        self._unprivileged = unprivileged
        self._count_changed = threading.Condition()
        self._started_count = self._finished_count = 0
        self._slots = threading.Semaphore(CONCURRENT_EVENTS)
        self._is_closed = False

    def __enter__(self) -> Self:
        self.stack = deploy_stack(
            self._aws,
            bundled_files.TEMPLATE_PATH,
            "crossboot",
            HOME_ACCOUNT,
            self._region,
            self._parameters,
        )
        self.outputs = self.stack.outputs
        self.member_stacks[HOME_ACCOUNT, self._region] = self.stack
        self.permissions.add_roles(self.stack, HOME_ACCOUNT, get_partition(self._region))
        operator = f"arn:{get_partition(self._region)}:iam::{HOME_ACCOUNT}:role/crossboot-operator"
        self.permissions.add_policy(
            operator, get_policy_statements(self.stack, "crossboot-operator")
        )
        self.operator_env = self._aws.issue_credentials(operator)
        self.functions = {
            name: self._build_function(name, properties)
            for name, properties in self.stack.find_resources("AWS::Lambda::Function").items()
        }
        self._step_functions = self._aws.get_client("stepfunctions", HOME_ACCOUNT, self._region)
        with ExitStack() as stack:
            self._temporary_directory = Path(
                stack.enter_context(TemporaryDirectory(prefix="crossboot-"))
            )
            self.runtime: EmulatorRuntime | InProcessRuntime
            if self._artifact:
                self.runtime = EmulatorRuntime(
                    self._artifact, self.logs, unprivileged=self._unprivileged
                )
            else:
                environment = dict(self._aws.env)
                for function in self.functions.values():
                    environment |= function.environment
                self.runtime = InProcessRuntime(environment, self.logs)
            stack.enter_context(self.runtime)
            self._aws.on_event, self._aws.on_invoke = self._receive_event, self.invoke_function
            stack.callback(self._disconnect_callbacks)
            self._aws.on_call.append(self.permissions.authorize_call)
            stack.callback(self._aws.on_call.remove, self.permissions.authorize_call)
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._exit_stack:
            self._is_closed = True
            for execution in self._list_running_executions():
                self._step_functions.stop_execution(executionArn=execution)
            self.runtime.cancel_invocations()
            with self._count_changed:
                self._count_changed.wait_for(
                    lambda: self._started_count == self._finished_count, timeout=10
                )

    def add_member(
        self, account: str, regions: Iterable[str] = (HOME_REGION,), **parameters: str
    ) -> None:
        """Deploy the member template as a StackSet would, with IAM in the first region."""
        regions = list(regions)
        stack_parameters = {name: self.outputs[name] for name in ("HomeAccount", "HomeRegion")}
        stack_parameters |= {"IamRegion": regions[0], **parameters}
        for region in regions:
            stack = deploy_stack(
                self._aws,
                bundled_files.MEMBER_TEMPLATE_PATH,
                "crossboot-member",
                account,
                region,
                stack_parameters,
            )
            self.member_stacks.setdefault((account, region), stack)
            self.permissions.add_roles(stack, account)

    def find_matching_rules(self, event: Event) -> list[dict[str, Any]]:
        """Return the rules that deliver `event` to a function."""
        if event["source"] == "aws.events":
            names = [arn.rpartition("/")[2] for arn in event["resources"]]
            return [
                rule
                for rule in self.stack.find_resources(EVENT_RULE_TYPE).values()
                if rule["Name"] in names
            ]
        if event["source"].startswith("aws."):
            member = self.member_stacks.get((event["account"], event["region"]))
            if member is None or not _filter_matching_rules(member, "default", event):
                return []
        return _filter_matching_rules(self.stack, self.outputs["Bus"], event)

    def send_event(self, event: Event) -> list[str]:
        """Deliver `event` in the background, and return the functions that receive it."""
        targets = [
            self._get_function(target["Arn"])
            for rule in self.find_matching_rules(event)
            for target in rule["Targets"]
        ]
        for function in targets:
            self._count_invocations(started=1)
            threading.Thread(
                target=self._deliver_event, args=(function, event), daemon=True
            ).start()
        return [function.logical_id for function in targets]

    def send_sweep_event(self) -> None:
        self.send_event(json.loads((bundled_files.EVENTS_DIRECTORY / "schedule.json").read_bytes()))

    def invoke_function(self, function: str, event: Event) -> Any:
        """Invoke a function by its logical id, name or ARN. Raise `FunctionError` if it fails."""
        self._count_invocations(started=1)
        try:
            if self._is_closed:
                raise FunctionError("ResourceNotFoundException", "the deployment is closed")
            return self.runtime.invoke_function(self._get_function(function), json.dumps(event))
        finally:
            self._count_invocations(finished=1)

    def wait_until_idle(self, timeout_seconds: float = 120) -> None:
        """Wait until no invocation and no execution is running."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            # Read first and compared last: an invocation in between may have started an execution.
            finished = self._finished_count
            executions = self._list_running_executions()
            if not executions and self._started_count == finished:
                return
            if time.monotonic() > deadline:
                running_count = self._started_count - self._finished_count
                raise TimeoutError(
                    f"after {timeout_seconds} s, {running_count} invocations "
                    f"and these executions are still running: {executions}"
                )
            time.sleep(0.05)

    def write_env_vars_file(self) -> Path:
        """Write the file for `sam local invoke --env-vars`, which is deleted on exit."""
        path = self._temporary_directory / "env-vars.json"
        variables = {name: dict(function.environment) for name, function in self.functions.items()}
        # Inside SAM's container, Helm is the layer's.
        del variables["Reconcile"]["CROSSBOOT_HELM"]
        path.write_text(json.dumps(variables, indent=2) + "\n", encoding="utf-8")
        return path

    def _disconnect_callbacks(self) -> None:
        self._aws.on_event = self._aws.on_invoke = None

    def _build_function(self, logical_id: str, properties: dict[str, Any]) -> LambdaFunction:
        name = properties["FunctionName"]
        environment = dict(properties["Environment"]["Variables"])
        environment |= {"AWS_ENDPOINT_URL": self._aws.url}
        environment |= {"AWS_REGION": self._region, "AWS_DEFAULT_REGION": self._region}
        if mirror := os.environ.get("CROSSBOOT_CHART_MIRROR"):
            environment["CROSSBOOT_CHART_MIRROR"] = mirror
        if "CROSSBOOT_HELM" in environment and not self._artifact:
            environment["CROSSBOOT_HELM"] = get_helm_executable()
        retries = {
            config["FunctionName"]: config["MaximumRetryAttempts"]
            for config in self.stack.find_resources("AWS::Lambda::EventInvokeConfig").values()
        }
        return LambdaFunction(
            logical_id=logical_id,
            name=name,
            arn=f"arn:{get_partition(self._region)}:lambda:{self._region}:{HOME_ACCOUNT}:function:{name}",
            handler=properties["Handler"],
            timeout_seconds=properties["Timeout"],
            memory_mb=properties["MemorySize"],
            max_retries=retries.get(name, 2),
            environment=environment,
            credentials=self._aws.issue_credentials(properties["Role"]),
        )

    def _get_function(self, name: str) -> LambdaFunction:
        for function in self.functions.values():
            if name in (function.logical_id, function.name, function.arn):
                return function
        raise ValueError(f"no function {name!r}; there are {', '.join(self.functions)}")

    def _receive_event(self, event: eventbridge.Event) -> None:
        if event.bus in (self.outputs["Bus"], self.outputs["BusArn"]):
            self.events.append(event)
            self.send_event(event)

    def _deliver_event(self, function: LambdaFunction, event: Event) -> None:
        try:
            for retries_left in range(function.max_retries, -1, -1):
                try:
                    with self._slots:
                        self.invoke_function(function.logical_id, event)
                    return
                except FunctionError as error:
                    if not retries_left:
                        self.dead_letters.append(DeadLetter(function.logical_id, event, error))
                time.sleep(RETRY_SECONDS)
        finally:
            self._count_invocations(finished=1)

    def _count_invocations(self, started: int = 0, finished: int = 0) -> None:
        with self._count_changed:
            self._started_count += started
            self._finished_count += finished
            self._count_changed.notify_all()

    def _list_running_executions(self) -> list[str]:
        pages = self._step_functions.get_paginator("list_executions").paginate(
            stateMachineArn=self.outputs["StateMachine"], statusFilter="RUNNING"
        )
        return list(pages.search("executions[].executionArn"))


def _filter_matching_rules(stack: DeployedStack, bus: str, event: Event) -> list[dict[str, Any]]:
    return [
        rule
        for rule in stack.find_resources(EVENT_RULE_TYPE).values()
        if rule.get("EventBusName", "default") == bus
        and "EventPattern" in rule
        and EventPattern.load(json.dumps(rule["EventPattern"])).matches_event(event)  # type: ignore[arg-type]
    ]
