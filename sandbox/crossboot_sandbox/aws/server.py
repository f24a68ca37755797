"""Serves the fake AWS endpoint. moto's state is global, so run only one per process."""

import io
import logging
import os
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Self
from unittest.mock import patch

import botocore.session
from botocore.config import Config
from moto.core.base_backend import BackendDict
from moto.core.config import default_user_config
from moto.core.model_instances import reset_model_data
from moto.core.request import Request
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from moto.utilities.utils import get_partition
from werkzeug.test import run_wsgi_app

from crossboot_sandbox.aws import calls, eks_api, error_responses, executions, functions, iam
from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.eks import FakeEks
from crossboot_sandbox.aws.eventbridge import Event, put_events
from crossboot_sandbox.aws.identities import (
    HOME_ACCOUNT,
    HOME_REGION,
    Identity,
    IdentityStore,
    build_operator_arn,
)
from crossboot_sandbox.aws.wire import (
    AwsError,
    HttpResponse,
    KeepAliveServer,
    build_json_response,
    build_xml_response,
)
from crossboot_sandbox.delays import Delays
from crossboot_sandbox.faults import FaultInjector

_MOTO_CONFIG = {"stepfunctions": {"execute_state_machine": True}, "lambda": {"use_docker": False}}
_logger = logging.getLogger(__name__)


class FakeAws:
    """Serves the AWS APIs on loopback while used as a context manager.

    It evaluates no IAM policy. Callers extend it through these assignable attributes, and remove
    what they add:

    - `on_call` lists callbacks that receive every recorded call and may raise `AwsError`.
    - `on_event` receives every event that PutEvents accepts.
    - `on_invoke` receives the function name and payload of every Lambda Invoke call.
    - `operation_handlers` maps an operation name to a handler that responds in place of moto.
    """

    def __init__(self, delays: Delays | None = None) -> None:
        self.delays = delays or Delays()
        self.calls: list[Call] = []
        self.events: list[Event] = []
        self.faults = FaultInjector(Call)
        self.wait_scale = 1.0
        self.on_call: list[Callable[[Call], None]] = []
        self.on_event: Callable[[Event], object] | None = None
        self.on_invoke: functions.InvokeCallback | None = None
        self.operation_handlers: dict[str, Callable[[Call], HttpResponse]] = {}

        self._listener = KeepAliveServer(self._handle_request)
        self.url = self._listener.url
        self._identities = IdentityStore()
        self.operator = self._identities.add_identity(Identity(build_operator_arn()))
        self.eks = FakeEks(self.delays, self._identities, self.url)
        self._executor = executions.StateMachineExecutor(
            self._listener.port, self._get_task_client, lambda: self.wait_scale
        )
        self._moto_app = DomainDispatcherApplication(create_backend_app)
        # moto is not thread-safe, even for conditional writes.
        self._service_locks: defaultdict[str, threading.RLock] = defaultdict(threading.RLock)
        self._clients: dict[tuple[str, str, str], Any] = {}
        self._clients_lock = threading.Lock()
        self._session = botocore.session.Session(
            {
                "profile": (None, None, None, None),
                "config_file": (None, None, os.devnull, None),
                "credentials_file": (None, None, os.devnull, None),
            }
        )
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(patch.dict(default_user_config, _MOTO_CONFIG))
        self._exit_stack.callback(self._executor.remove_patches)
        self._exit_stack.enter_context(self._listener)
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        self._exit_stack.callback(self._listener.shutdown)
        self._exit_stack.callback(self.reset_state)
        self.reset_state()
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def reset_state(self) -> None:
        """Stop all executions and delete every resource, recorded call, event and fault.

        Credentials, clients, callbacks, `operation_handlers` and `wait_scale` are preserved.
        """
        with self._service_locks["stepfunctions"]:
            self._executor.stop_executions()
        self.faults.clear_faults()
        BackendDict.reset()
        reset_model_data()
        self.eks.clear_clusters()
        self.calls.clear()
        self.events.clear()

    @property
    def env(self) -> dict[str, str]:
        """Return environment variables that make an AWS SDK call this endpoint as the operator."""
        return self.operator.env | {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": HOME_REGION,
            "AWS_DEFAULT_REGION": HOME_REGION,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }

    def issue_credentials(self, role_arn: str) -> dict[str, str]:
        """Return environment variables that authenticate calls as `role_arn`."""
        return self._identities.start_session(role_arn, "sandbox").env

    def get_client(
        self, service: str, account: str = HOME_ACCOUNT, region: str = HOME_REGION
    ) -> Any:
        """Return a boto3 client whose calls bypass recording, `on_call` and injected faults."""
        arn = f"arn:{get_partition(region)}:iam::{account}:user/sandbox"
        return self._get_cached_client(service, Identity(arn, is_recorded=False), region)

    def _get_task_client(self, service: str, role_arn: str, region: str) -> Any:
        return self._get_cached_client(service, Identity(role_arn, session_name="states"), region)

    def _get_cached_client(self, service: str, identity: Identity, region: str) -> Any:
        cache_key = (service, identity.arn, region)
        with self._clients_lock:
            if cache_key not in self._clients:
                self._identities.add_identity(identity)
                self._clients[cache_key] = self._session.create_client(
                    service,
                    region,
                    endpoint_url=self.url,
                    aws_access_key_id=identity.access_key_id,
                    aws_secret_access_key=identity.secret_access_key,
                    config=Config(
                        proxies={},
                        read_timeout=900,
                        max_pool_connections=100,
                        retries={"total_max_attempts": 1},
                    ),
                )
            return self._clients[cache_key]

    def _handle_request(self, request: Request) -> HttpResponse:
        protocol = "json"
        try:
            signed_request = calls.parse_request(request)
            protocol = signed_request.protocol
            caller = self._identities.get(signed_request.access_key_id)
            if not caller or request.headers.get("X-Amz-Security-Token") != caller.session_token:
                message = "The security token included in the request is invalid."
                raise AwsError(403, "InvalidClientTokenId", message)
            return self._handle_call(signed_request.to_call(caller), caller, request)
        except AwsError as error:
            return error.to_response(protocol)
        except Exception as error:
            _logger.exception("The sandbox failed to handle %s %s", request.method, request.path)
            return AwsError(500, "SandboxFailure", repr(error)).to_response(protocol)

    def _handle_call(self, call: Call, caller: Identity, request: Request) -> HttpResponse:
        """Record `call`, apply callbacks and injected faults, and return its response."""
        if caller.is_recorded:
            self.calls.append(call)
            for callback in self.on_call:
                callback(call)
            if caller.is_expired:
                raise error_responses.build_expired_token_error(call)
            if fault := self.faults.match_fault(call):
                if fault.after_call:
                    self._dispatch_call(call, caller, request)
                raise error_responses.simulate_fault(fault, call)
        return self._dispatch_call(call, caller, request)

    def _dispatch_call(self, call: Call, caller: Identity, request: Request) -> HttpResponse:
        # Invoke and PutEvents hold no lock, because their callbacks may call this server.
        match call.service, call.operation:
            case "lambda", "Invoke":
                return functions.invoke_function(call, self.on_invoke)
            case "events", "PutEvents":
                return build_json_response(put_events(call, self._deliver_event))
            case "sts", "GetCallerIdentity":
                return _build_sts_response(call, caller.to_caller_identity_result())
            case "sts", "AssumeRole":
                return _build_sts_response(
                    call, self._assume_role(call, caller).to_assume_role_result()
                )
        with self._service_locks[call.service]:
            if call.service == "eks":
                return build_json_response(eks_api.handle_call(self.eks, call))
            self._prepare_moto_call(call)
            if handler := self.operation_handlers.get(call.operation):
                return handler(call)
            return self._forward_to_moto(call, request)

    def _prepare_moto_call(self, call: Call) -> None:
        """Apply the validation and setup that moto lacks for `call`."""
        match call.service:
            case "iam":
                iam.prepare_call(call)
            case "stepfunctions":
                self._executor.install_patches()
                if call.operation == "StartExecution":
                    executions.validate_execution_name(call)

    def _deliver_event(self, event: Event) -> None:
        self.events.append(event)
        if self.on_event:
            self.on_event(event)

    def _assume_role(self, call: Call, caller: Identity) -> Identity:
        arn, duration_seconds = call.params["RoleArn"], call.params.get("DurationSeconds", 3600)
        if not iam.find_role(arn):
            raise error_responses.build_access_denied_error(call, arn)
        if caller.session_name and duration_seconds > 3600:
            message = (
                "The requested DurationSeconds exceeds the 1 hour session limit "
                "for roles assumed by role chaining."
            )
            raise AwsError(400, "ValidationError", message)
        return self._identities.start_session(arn, call.params["RoleSessionName"], duration_seconds)

    def _forward_to_moto(self, call: Call, request: Request) -> HttpResponse:
        environ = request.environ | {
            "wsgi.input": io.BytesIO(request.get_data()),
            "HTTP_X_MOTO_ACCOUNT_ID": call.account,
        }
        body, status, headers = run_wsgi_app(self._moto_app, environ, buffered=True)
        return HttpResponse(int(status[:3]), b"".join(body), dict(headers))


def _build_sts_response(call: Call, result: dict[str, Any]) -> HttpResponse:
    return build_xml_response({f"{call.operation}Response": {f"{call.operation}Result": result}})
