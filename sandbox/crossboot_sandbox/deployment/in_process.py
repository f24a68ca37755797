"""Runs the handlers in this process, where one environment and one stdout serve every function.

Each thread records the function that it runs, and the threads that it starts inherit that.
It selects the credentials for the thread's AWS calls, and whether its output is a log line.
"""

import json
import logging
import os
import pkgutil
import sys
import threading
import time
import traceback
import uuid
from collections import defaultdict
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Self, TextIO
from unittest.mock import patch

from botocore.credentials import Credentials, ReadOnlyCredentials

from crossboot.fleet.store.installation import Installation, RuntimeOptions
from crossboot_handlers.dependencies import create_installation
from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.deployment.functions import LambdaFunction

_FUNCTION_ATTRIBUTE = "crossboot_function"
_start_thread = threading.Thread.start
_get_frozen_credentials = Credentials.get_frozen_credentials


class InProcessRuntime:
    def __init__(self, environment: Mapping[str, str], logs: list[str]) -> None:
        self._environment = environment
        self._logs = logs
        self._patches = ExitStack()
        self._lock = threading.Lock()
        self._is_closing = threading.Event()
        self._options = RuntimeOptions()
        self._installation: Installation | None = None

    def __enter__(self) -> Self:
        self._patches.enter_context(patch.dict(os.environ, self._environment))
        self._patches.enter_context(
            patch.object(threading.Thread, "start", _start_thread_in_function)
        )
        self._patches.enter_context(
            patch.object(Credentials, "get_frozen_credentials", _get_function_credentials)
        )
        # The default session caches the first credentials that it resolves.
        self._patches.enter_context(patch("boto3.DEFAULT_SESSION", None))
        return self

    def __exit__(self, *_: object) -> None:
        self._patches.close()
        if isinstance(sys.stdout, _LogCapturingStdout):
            sys.stdout = sys.stdout.stream

    def override_options(self, **changes: Any) -> None:
        """Replace fields of the handlers' `RuntimeOptions`, from the next invocation on."""
        self._options = replace(self._options, **changes)
        self.force_cold_start()

    def force_cold_start(self) -> None:
        """Discard the handlers' clients, credentials and cached revisions."""
        self._installation = None

    def cancel_invocations(self) -> None:
        """Report no remaining time to the handlers, since a thread cannot be killed."""
        self._is_closing.set()

    def invoke_function(self, function: LambdaFunction, payload: str) -> Any:
        self._capture_output()
        # A test may invoke one function from inside another.
        thread, outer = threading.current_thread(), _get_current_function()
        setattr(thread, _FUNCTION_ATTRIBUTE, function)
        try:
            handler = pkgutil.resolve_name(function.handler)
            context = _LambdaContext(function, self._is_closing)
            result = handler(json.loads(payload), context, self._get_installation())
            return json.loads(json.dumps(result))
        except Exception as error:
            self._logs.extend(traceback.format_exc().splitlines())
            raise FunctionError(type(error).__name__, str(error)) from error
        finally:
            setattr(thread, _FUNCTION_ATTRIBUTE, outer)

    def _get_installation(self) -> Installation:
        with self._lock:
            if self._installation is None:
                self._installation = create_installation(self._environment, self._options)
            return self._installation

    def _capture_output(self) -> None:
        # At each invocation, since pytest and rich replace stdout as they go.
        with self._lock:
            if not isinstance(sys.stdout, _LogCapturingStdout):
                sys.stdout = _LogCapturingStdout(sys.stdout, self._logs)
            # Powertools keeps the stream that was stdout when it was configured.
            for handler in logging.getLogger(self._environment["POWERTOOLS_SERVICE_NAME"]).handlers:
                if isinstance(handler, logging.StreamHandler):
                    handler.stream = sys.stdout


class _LambdaContext:
    function_version = "$LATEST"

    def __init__(self, function: LambdaFunction, is_closing: threading.Event) -> None:
        self.function_name = function.name
        self.invoked_function_arn = function.arn
        self.memory_limit_in_mb = str(function.memory_mb)
        self.aws_request_id = str(uuid.uuid4())
        self._deadline = time.monotonic() + function.timeout_seconds
        self._is_closing = is_closing

    def get_remaining_time_in_millis(self) -> int:
        remaining_seconds = 0 if self._is_closing.is_set() else self._deadline - time.monotonic()
        return max(0, int(remaining_seconds * 1000))


class _LogCapturingStdout:
    def __init__(self, stream: TextIO, logs: list[str]) -> None:
        self.stream = stream
        self._logs = logs
        self._partial_lines: dict[int, str] = defaultdict(str)

    def write(self, text: str) -> int:
        if _get_current_function() is None:
            return self.stream.write(text)
        thread = threading.get_ident()
        *lines, self._partial_lines[thread] = (self._partial_lines[thread] + text).split("\n")
        self._logs.extend(lines)
        return len(text)

    def flush(self) -> None:
        if _get_current_function() is None:
            self.stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _get_current_function() -> LambdaFunction | None:
    return getattr(threading.current_thread(), _FUNCTION_ATTRIBUTE, None)


def _start_thread_in_function(thread: threading.Thread) -> None:
    setattr(thread, _FUNCTION_ATTRIBUTE, _get_current_function())
    _start_thread(thread)


def _get_function_credentials(credentials: Credentials) -> ReadOnlyCredentials:
    function = _get_current_function()
    if function is None or credentials.method != "env":
        return _get_frozen_credentials(credentials)
    keys = function.credentials
    return ReadOnlyCredentials(
        keys["AWS_ACCESS_KEY_ID"], keys["AWS_SECRET_ACCESS_KEY"], keys["AWS_SESSION_TOKEN"]
    )
