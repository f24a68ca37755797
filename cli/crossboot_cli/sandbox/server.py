"""Serve the background sandbox that `crossboot sandbox up` starts."""

import contextlib
import json
import secrets
import signal
import sys
import threading
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from pathlib import Path

from crossboot.values import Json
from crossboot_cli.sandbox.client import get_address_file
from crossboot_cli.sandbox.demo_environment import (
    DEMO_CLUSTER_TAGS,
    DemoEnvironment,
    start_demo_environment,
)
from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.delays import Delays

SWEEP_INTERVAL_SECONDS = 60


def run_server(artifact: Path | None) -> None:
    auth_key, stopped = secrets.token_hex(), threading.Event()
    with Listener(("127.0.0.1", 0), authkey=auth_key.encode()) as listener:
        with start_demo_environment("fleet", Delays(), artifact) as environment:
            threading.Thread(
                target=_send_sweep_events, args=(environment, stopped), daemon=True
            ).start()
            temporary_path = get_address_file().with_suffix(".new")
            temporary_path.touch(0o600)
            temporary_path.write_text(json.dumps({"port": listener.address[1], "key": auth_key}))
            temporary_path.replace(get_address_file())
            down_connection = _serve_until_down(listener, environment, artifact)
            stopped.set()
            get_address_file().unlink()
        # Respond last, so that `down` returns only after all servers have stopped.
        down_connection.send_bytes(b"{}")


def _serve_until_down(
    listener: Listener, environment: DemoEnvironment, artifact: Path | None
) -> Connection:
    """Handle requests until `down` arrives, and return that request's open connection."""
    while True:
        with contextlib.suppress(OSError, EOFError, AuthenticationError):
            connection = listener.accept()
            request = json.loads(connection.recv_bytes())
            if request["verb"] == "down":
                return connection
            with connection:
                connection.send_bytes(
                    json.dumps(_handle_request(environment, artifact, request)).encode()
                )


def _handle_request(environment: DemoEnvironment, artifact: Path | None, request: Json) -> Json:
    if request["verb"] == "describe":
        variables = environment.sandbox.env | {
            "CROSSBOOT_SANDBOX_FLEET": str(environment.fleet_directory),
            "CROSSBOOT_SANDBOX_ENV_VARS": str(environment.deployment.write_env_vars_file()),
        }
        return {"environment": variables, "artifact": artifact and str(artifact)}
    try:
        return (
            _invoke_function(environment, request["event"])
            if request["verb"] == "invoke"
            else _create_cluster(environment, request)
        )
    except Exception as error:
        return {"request_error": f"{request['verb']}: {error}"}


def _create_cluster(environment: DemoEnvironment, request: Json) -> Json:
    arguments: Json = {"tags": DEMO_CLUSTER_TAGS} | {
        name: value for name, value in request["cluster"].items() if value
    }
    cluster = environment.sandbox.create_cluster(**arguments)
    assert cluster.eks
    if request["sends_event"]:
        environment.deployment.send_event(cluster.eks.events.build_creation_succeeded())
    return {"arn": cluster.eks.arn, "kubeconfig": str(cluster.kubeconfig)}


def _invoke_function(environment: DemoEnvironment, event: Json) -> Json:
    deployment = environment.deployment
    log_offset = len(deployment.logs)
    function = "Reconcile"
    if "source" in event:
        targets = [
            target["Arn"]
            for rule in deployment.find_matching_rules(event)
            for target in rule["Targets"]
        ]
        if not targets:
            return {"request_error": "no EventBridge rule in the template matches the event"}
        function = targets[0]
    try:
        response: Json = {"result": deployment.invoke_function(function, event)}
    except FunctionError as error:
        response = {"error": str(error)}
    with contextlib.suppress(TimeoutError):
        deployment.wait_until_idle()
    return response | {"logs": deployment.logs[log_offset:]}


def _send_sweep_events(environment: DemoEnvironment, stopped: threading.Event) -> None:
    while not stopped.wait(SWEEP_INTERVAL_SECONDS):
        environment.deployment.send_sweep_event()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    run_server(Path(sys.argv[1]) if sys.argv[1] else None)
