"""Upgrade from the first release: the current code takes over what that release installed."""

import base64
import json
import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.bundled_files import ROOT_DIRECTORY
from tests.support.cli import CommandResult, run_crossboot, write_yaml_files
from tests.support.documents import (
    build_aws_provider_stack,
    build_config_map,
    build_console_stack,
    build_crd,
    build_crossplane_stack,
    build_document,
    build_secret_stack,
    create_local_chart_stack,
)
from tests.support.fleet import get_crossplane_deployment, get_note_text
from tests.support.python_versions import find_python

pytestmark = pytest.mark.soak

RELEASE_COMMIT = "6090fdd"
RELEASE_PYTHON_VERSION = "3.14"
SECRET_VALUE = "secret-value"
# Runs one invocation. The arguments are the handler and its timeout, and stdin is the event.
INVOKE_SCRIPT = """
import json, pkgutil, sys, time, types
deadline = time.monotonic() + float(sys.argv[2])
context = types.SimpleNamespace(
    get_remaining_time_in_millis=lambda: int((deadline - time.monotonic()) * 1000)
)
print(json.dumps(pkgutil.resolve_name(sys.argv[1])(json.load(sys.stdin), context)))
"""


class Release:
    """Runs the command line and the handlers of `RELEASE_COMMIT`, in its own environment."""

    def __init__(self, python):
        self._python = python

    def run_json(self, *arguments):
        result = self._run_python("-m", "crossboot_cli", *arguments, "-o", "json")
        assert result.exit_code == 0, result
        return result.json

    def run_as_operator(self, fleet, *arguments):
        with fleet.use_operator_credentials():
            output = self.run_json(*arguments)
        fleet.deployment.wait_until_idle()
        return output

    @contextmanager
    def replace_functions(self, deployment):
        """Serve the invocations of `deployment` with this release's handlers."""
        current_runtime, deployment.runtime = deployment.runtime, self
        try:
            yield
        finally:
            deployment.runtime = current_runtime

    def invoke_function(self, function, payload):
        result = self._run_python(
            *("-c", INVOKE_SCRIPT, function.handler, function.timeout_seconds),
            stdin=payload,
            variables={**function.environment, **function.credentials},
        )
        if result.exit_code:
            raise FunctionError("Runtime.ExitError", result.stderr)
        return json.loads(result.stdout.splitlines()[-1])

    def _run_python(self, *arguments, stdin="", variables=None):
        # Isolated mode keeps the checkout off the module search path.
        process = subprocess.run(
            [self._python, "-I", *map(str, arguments)],
            input=stdin,
            env=os.environ | (variables or {}),
            capture_output=True,
            text=True,
        )
        return CommandResult(process.returncode, process.stdout, process.stderr)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    git = ["git", "-C", ROOT_DIRECTORY]
    lookup = subprocess.run([*git, "cat-file", "-e", RELEASE_COMMIT], capture_output=True)
    if lookup.returncode:
        pytest.skip(f"the checkout does not contain commit {RELEASE_COMMIT}")
    source, environment = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("venv")
    archive = subprocess.check_output([*git, "archive", RELEASE_COMMIT])
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    base_python, python = find_python(RELEASE_PYTHON_VERSION), environment / "bin/python"
    subprocess.run([base_python, "-m", "venv", "--without-pip", environment], check=True)
    pip_install = [sys.executable, "-m", "pip", f"--python={python}", "--quiet", "install"]
    subprocess.run([*pip_install, "-c", source / "requirements/dev.txt", source], check=True)
    return Release(python)


@pytest.fixture
def stacks(sandbox, tmp_path):
    """Return a chart with a CRD and a hook, a Secret, Crossplane, an AWS provider and Console."""
    sandbox.aws.get_client("secretsmanager").create_secret(
        Name="crossboot/key", SecretString=SECRET_VALUE
    )
    hook = build_config_map("hook")
    hook["metadata"]["annotations"] = {"helm.sh/hook": "pre-install,pre-upgrade"}
    templates = [hook, build_document("acme.example/v1", "Widget", "widget", "default")]
    return [
        create_local_chart_stack(
            tmp_path, "widgets", templates, [build_crd("Widget")], namespace="default"
        ),
        build_document("v1", "ServiceAccount", "reader", "default"),
        build_secret_stack("key", value={"secretsManager": "crossboot/key"}),
        build_crossplane_stack(),
        build_aws_provider_stack("s3"),
        build_console_stack(sandbox),
    ]


def list_roles(sandbox):
    return sandbox.aws.get_client("iam").list_roles(PathPrefix="/crossboot/")["Roles"]


def get_widget(cluster):
    return cluster.api.get_object("acme.example/v1", "Widget", "widget", "default")


def assert_installed(sandbox, cluster):
    secret = cluster.api.get_object("v1", "Secret", "key", "default")
    assert base64.b64decode(secret["data"]["value"]).decode() == SECRET_VALUE
    assert get_widget(cluster)
    assert cluster.api.get_object("v1", "ConfigMap", "hook", "default")
    assert cluster.api.get_object("v1", "ServiceAccount", "reader", "default")
    assert get_crossplane_deployment(cluster)
    assert len(list_roles(sandbox)) == 1
    assert [record.healthy for record in sandbox.console.clusters] == [True]


def assert_removed(sandbox, cluster):
    assert cluster.api.get_object("v1", "Secret", "key", "default") is None
    assert cluster.api.get_object("v1", "ServiceAccount", "reader", "default") is None
    assert get_widget(cluster) is None
    assert get_note_text(cluster) is None
    assert get_crossplane_deployment(cluster) is None
    assert cluster.api.list_objects("v1", "Secret", label_selector="owner=helm") == []
    assert list_roles(sandbox) == []
    assert sandbox.console.clusters == []


@contextmanager
def assert_no_writes(sandbox, cluster):
    """Assert that nothing is written to `cluster`, IAM, EKS or Console, although all are read."""
    initial_writes = cluster.list_writes()
    sandbox.aws.calls.clear()
    sandbox.console.calls.clear()
    yield
    assert cluster.list_writes() == initial_writes
    assert {"iam", "eks"} <= {call.service for call in sandbox.aws.calls}
    written_services = {call.service for call in sandbox.aws.calls if call.is_write}
    assert written_services <= {"dynamodb", "stepfunctions", "lambda"}
    assert sandbox.console.calls
    assert not any(call.is_write for call in sandbox.console.calls)


def assert_all_unchanged(report, expected_report):
    assert report["phase"] == "Ready"
    assert {step["id"]: (step["state"], step["action"]) for step in report["steps"]} == {
        step["id"]: ("ready", "unchanged") for step in expected_report["steps"]
    }


def assert_same_status(fleet, release):
    """Assert that both versions report the same status of the fleet and of its cluster."""
    assert fleet.get_status() == release.run_as_operator(fleet, "status") | {"unreadable": []}
    assert fleet.get_status("dev-1") == release.run_as_operator(fleet, "status", "dev-1")


def test_fleet_is_upgraded_without_writes_and_stays_readable_by_the_release(
    release, sandbox, fleet, stacks
):
    cluster = sandbox.create_cluster(compute="nodes")
    update_event, revisions = cluster.eks.events.build_update_succeeded(), []
    with release.replace_functions(fleet.deployment):
        for text in ("first", "second"):
            directory = fleet.write_documents(*stacks, build_config_map("note", text=text))
            outcome = release.run_as_operator(fleet, "publish", directory, "--yes")
            revisions.append(outcome["revision"])
            fleet.deployment.send_sweep_event()
            fleet.deployment.wait_until_idle()
    release_status = release.run_as_operator(fleet, "status", "dev-1")
    assert release_status["phase"] == "Ready"
    assert release_status["revision"] == revisions[1]
    assert get_note_text(cluster) == "second"
    assert_installed(sandbox, cluster)
    assert not fleet.deployment.logs, "the current handlers ran before the upgrade"

    assert_same_status(fleet, release)
    with assert_no_writes(sandbox, cluster):
        fleet.send_event(update_event)
        assert_all_unchanged(fleet.get_status("dev-1"), release_status)
        outcome = fleet.publish_directory(directory)
    assert outcome["revision"] == revisions[1]
    assert [effect["effect"] for effect in outcome["clusters"]] == ["unchanged"]

    fleet.run_checked("rollback", "--yes")
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)
    assert fleet.get_status("dev-1")["revision"] == revisions[0]
    assert get_note_text(cluster) == "first"
    assert_installed(sandbox, cluster)
    assert_same_status(fleet, release)

    # The deployment itself can be rolled back too.
    with release.replace_functions(fleet.deployment), assert_no_writes(sandbox, cluster):
        fleet.send_event(update_event)
    assert_all_unchanged(release.run_as_operator(fleet, "status", "dev-1"), release_status)

    fleet.run_checked("let-go", "dev-1", "--remove", "--yes")
    assert fleet.get_phase_and_reason("dev-1") == ("Removed", None)
    assert_removed(sandbox, cluster)
    assert_same_status(fleet, release)


def test_local_cluster_is_upgraded_without_writes_and_can_be_removed(
    release, sandbox, stacks, tmp_path
):
    cluster = sandbox.create_cluster(compute="nodes")
    documents = "\n---\n".join(map(json.dumps, [*stacks, build_config_map("note", text="first")]))
    arguments = write_yaml_files(tmp_path / "documents", stacks=documents), "--eks", cluster.name
    release_report = release.run_json("apply", *arguments)
    assert release_report["phase"] == "Ready"
    assert_installed(sandbox, cluster)

    for command in ("plan", "apply"):
        with assert_no_writes(sandbox, cluster):
            result = run_crossboot(command, *arguments, "-o", "json")
        assert result.exit_code == 0, result
        assert_all_unchanged(result.json, release_report)

    # Console's URL is trusted only from a document. The release's inventory identifies the rest.
    console = write_yaml_files(tmp_path / "console", stack=json.dumps(build_console_stack(sandbox)))
    result = run_crossboot("remove", console, "--all", "--eks", cluster.name, "--yes")
    assert result.exit_code == 0, result
    assert_removed(sandbox, cluster)
