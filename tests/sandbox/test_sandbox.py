import os
import signal
import subprocess
import sys
from pathlib import Path

import boto3
import pytest

from crossboot_sandbox.aws.identities import HOME_ACCOUNT
from tests.support.polling import wait_until

PARENT_SCRIPT = """
import time
from crossboot_sandbox.processes import ProcessGroup
processes = ProcessGroup()
server = processes.directory / "server"
server.write_text("#!/bin/sh\\ntrap '' INT TERM\\nexec sleep 60")
server.chmod(0o700)
child = processes.start_process(server, {}, processes.directory / "log")
print(processes.directory, child.pid, flush=True)
time.sleep(60)
"""


def is_process_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_child_processes_and_directory_are_removed_when_parent_is_killed(signal_number):
    command = [sys.executable, "-c", PARENT_SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        directory, pid = parent.stdout.readline().decode().split()
        assert is_process_alive(pid)
        parent.send_signal(signal_number)
    wait_until(lambda: not is_process_alive(pid) and not Path(directory).exists())


def test_subprocess_env_excludes_user_aws_and_proxy_settings(sandbox, monkeypatch):
    user_variables = (
        "AWS_PROFILE",
        "AWS_SESSION_TOKEN",
        "AWS_ENDPOINT_URL_STS",
        "HTTP_PROXY",
        "KUBECONFIG",
    )
    for name in (*user_variables, "AWS_ACCESS_KEY_ID"):
        monkeypatch.setenv(name, "user-value")
    assert "user-value" not in sandbox.subprocess_env.values()
    assert sandbox.subprocess_env["PATH"] == os.environ["PATH"]


def test_reset_clears_all_state_except_console_token(sandbox):
    sandbox.delays.pod = 5
    sandbox.console.add_cluster("old")
    client = boto3.Session().client("secretsmanager")
    client.create_secret(Name="old", SecretString="x")
    sandbox.reset_state()
    assert (sandbox.delays.pod, sandbox.console.clusters) == (0, [])
    (secret,) = client.list_secrets()["SecretList"]
    assert f":{HOME_ACCOUNT}:secret:plural/console-token" in secret["ARN"]
    assert client.get_secret_value(SecretId=secret["ARN"])["SecretString"] == sandbox.console.token


def test_unknown_compute_type_raises_and_creates_no_cluster(sandbox):
    with pytest.raises(ValueError, match="unknown compute 'spot'"):
        sandbox.create_cluster(compute="spot")
    assert sandbox.clusters == []
