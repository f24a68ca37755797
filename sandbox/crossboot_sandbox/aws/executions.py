"""Runs state machines on moto's executor, with scalable wait times."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.wire import AwsError

_EXECUTION_NAME_PATTERN = re.compile(r"""[^\s<>{}\[\]?*"#%\\^|~`$&,;:/\x00-\x1f\x7f-\x9f]{1,80}""")
_ASL_PACKAGE = "moto.stepfunctions.parser.asl"


def validate_execution_name(call: Call) -> None:
    if not _EXECUTION_NAME_PATTERN.fullmatch(name := call.params.get("name", "unnamed")):
        raise AwsError(400, "InvalidName", f"Invalid Name: '{name}'")


class StateMachineExecutor:
    """Patches moto's executor to call the fake AWS endpoint at `port`.

    `get_client(service, role_arn, region)` returns the client that a Task state uses.
    `get_wait_scale()` returns the factor applied to Wait states and retry intervals.
    """

    def __init__(
        self,
        port: int,
        get_client: Callable[[str, str, str], Any],
        get_wait_scale: Callable[[], float],
    ) -> None:
        self._port, self._get_client, self._get_wait_scale = port, get_client, get_wait_scale
        self._patches: ExitStack | None = None
        self._stopped = threading.Event()

    def install_patches(self) -> None:
        """Patch moto's executor once. It is imported lazily because the import is slow."""
        if self._patches:
            return
        from moto.stepfunctions.parser.asl.parse.asl_parser import AmazonStateLanguageParser

        parse, parser_lock = AmazonStateLanguageParser.parse, threading.Lock()

        def parse_with_lock(definition: str) -> Any:
            # ANTLR's Python runtime shares its caches between threads without a lock.
            with parser_lock:
                return parse(definition)

        def wait_scaled_interval(_state: object, env: Any, wait_seconds: float) -> None:
            self._sleep_scaled(wait_seconds, env.is_running)

        def get_lambda_client(region: str, service: str, state_credentials: Any) -> Any:
            return self._get_client(service, state_credentials.role_arn, region)

        state_package = f"{_ASL_PACKAGE}.component.state"
        self._patches = ExitStack()
        for target, replacement in {
            f"{_ASL_PACKAGE}.parse.asl_parser.AmazonStateLanguageParser.parse": staticmethod(
                parse_with_lock
            ),
            f"{_ASL_PACKAGE}.utils.boto_client.moto_server_port": lambda: self._port,
            f"{_ASL_PACKAGE}.component.common.retry.retrier_decl.time": SimpleNamespace(
                sleep=self._sleep_scaled
            ),
            f"{state_package}.wait.wait_function.wait_function.WaitFunction._wait_interval": (
                wait_scaled_interval
            ),
            f"{state_package}.exec.state_task.lambda_eval_utils.boto_client_for": get_lambda_client,
        }.items():
            self._patches.enter_context(patch(target, replacement))

    def _sleep_scaled(self, seconds: float, is_running: Callable[[], bool] = lambda: True) -> None:
        started_at, stopped = time.monotonic(), self._stopped
        while is_running():
            remaining_seconds = started_at + seconds * self._get_wait_scale() - time.monotonic()
            if remaining_seconds <= 0 or stopped.wait(min(remaining_seconds, 0.1)):
                return

    def stop_executions(self) -> None:
        if not self._patches:
            return
        from moto.stepfunctions.parser.models import stepfunctions_parser_backends

        for _, _, backend in stepfunctions_parser_backends.iter_backends():
            for state_machine in backend.state_machines:  # type: ignore[attr-defined]
                for execution in state_machine.executions:
                    # An execution cannot be stopped until its thread has parsed the definition.
                    deadline = time.monotonic() + 10
                    while execution.exec_worker.env is None and time.monotonic() < deadline:
                        time.sleep(0.01)
                    execution.stop(datetime.now(UTC), error=None, cause=None)
        self._stopped.set()
        self._stopped = threading.Event()

    def remove_patches(self) -> None:
        if self._patches:
            self._patches.close()
