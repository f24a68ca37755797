"""The deployment's event routing and runtimes, tested with a handler that reports its context."""

import json
import platform
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.bundled_files import EVENTS_DIRECTORY
from crossboot_sandbox.deployment.deployment import Deployment

PROBE_HANDLER_PATH = Path(__file__).parents[2] / "support/probe_handler.py"
FUNCTIONS = ("Discover", "Reconcile", "Sweep")
CREATION_EVENT = json.loads((EVENTS_DIRECTORY / "cluster-created.json").read_text())


@pytest.fixture
def aws():
    with FakeAws() as aws:
        aws.wait_scale = 0
        yield aws


@pytest.fixture
def deployment(aws):
    with Deployment(aws) as deployment:
        for name, function in deployment.functions.items():
            deployment.functions[name] = replace(
                function, handler="tests.support.probe_handler.handler"
            )
        yield deployment


def list_logged_functions(deployment):
    lines = [json.loads(line) for line in deployment.logs if line.startswith("{")]
    return [line["function_name"].removeprefix("crossboot-") for line in lines]


def test_stack_outputs_name_the_deployed_resources(aws, deployment):
    (stack,) = aws.get_client("cloudformation").describe_stacks(StackName="crossboot")["Stacks"]
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
    assert outputs == deployment.outputs
    table = aws.get_client("dynamodb").describe_table(TableName=outputs["Table"])["Table"]
    assert [key["AttributeName"] for key in table["KeySchema"]] == ["pk", "sk"]
    assert aws.get_client("s3").list_objects_v2(Bucket=outputs["Bucket"])["KeyCount"] == 0
    assert aws.get_client("events").describe_rule(Name="crossboot-forward")["State"] == "ENABLED"
    policies = aws.get_client("iam").list_role_policies(RoleName="crossboot-member")["PolicyNames"]
    assert policies == ["clusters", "provider-roles", "doctor"]


def test_schedule_invokes_every_function_and_prints_nothing(aws, deployment, capsys):
    deployment.send_sweep_event()
    deployment.wait_until_idle()

    assert list_logged_functions(deployment) == ["sweep", "discover", "reconcile", "reconcile"]
    detail_types = [event["detail-type"] for event in deployment.events]
    assert detail_types == ["Scan Requested", "Cluster Ready"]
    assert capsys.readouterr().out == ""
    assert [
        (call.principal.rpartition("/")[2], call.operation) for call in aws.calls if call.is_write
    ] == [
        ("crossboot-sweep", "PutEvents"),
        ("crossboot-discover", "StartExecution"),
        ("crossboot-state-machine", "Invoke"),
        ("crossboot-state-machine", "Invoke"),
        ("crossboot-reconcile", "PutEvents"),
    ]


def test_failing_event_is_attempted_three_times_and_dead_lettered(deployment):
    assert deployment.send_event(CREATION_EVENT | {"fail": True}) == ["Discover"]
    deployment.wait_until_idle()

    assert list_logged_functions(deployment) == ["discover"] * 3
    (dead_letter,) = deployment.dead_letters
    assert dead_letter.event["id"] == CREATION_EVENT["id"]
    assert dead_letter.error.error_type == "LookupError"


def test_function_and_its_threads_have_the_role_and_timeout_of_the_template(deployment):
    context = deployment.invoke_function("Reconcile", {"inspect": True})
    assert "assumed-role/crossboot-reconcile/" in context["caller"]
    assert 300 < context["seconds"] <= 900
    assert context["environment"]["CROSSBOOT_TABLE"] == deployment.outputs["Table"]


def test_env_vars_file_points_sam_at_the_sandbox(aws, deployment):
    variables = json.loads(deployment.write_env_vars_file().read_text())
    assert set(variables) == set(FUNCTIONS)
    assert variables["Reconcile"]["AWS_ENDPOINT_URL"] == aws.env["AWS_ENDPOINT_URL"]
    assert variables["Reconcile"]["CROSSBOOT_BUCKET"] == deployment.outputs["Bucket"]
    assert "CROSSBOOT_HELM" not in variables["Reconcile"]


def test_unknown_parameter_is_rejected(aws):
    with (
        pytest.raises(ValueError, match="no parameter Subnets"),
        Deployment(aws, parameters={"Subnets": ""}),
    ):
        pass


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="the layer is for Lambda"
)
@pytest.mark.soak
def test_built_functions_run_unprivileged_from_the_artifact_alone(aws, artifact, tmp_path):
    shutil.copytree(artifact / "Layer", tmp_path / "Layer")
    for name in FUNCTIONS:
        package = tmp_path / name / "crossboot_handlers"
        package.mkdir(parents=True)
        shutil.copy(PROBE_HANDLER_PATH, package / f"{name.lower()}.py")

    with Deployment(aws, artifact=tmp_path, unprivileged=True) as deployment:
        deployment.send_sweep_event()
        deployment.wait_until_idle()
        assert list_logged_functions(deployment) == ["sweep", "discover", "reconcile", "reconcile"]

        context = deployment.invoke_function("Reconcile", {"inspect": True})
        assert "assumed-role/crossboot-reconcile/" in context["caller"]
        assert context["python"] == [3, 14]
        assert "/Layer/python/" in context["boto3"]
        assert context["user"] != 0
        assert context["writable"] == [False, True]
        assert "HOME" not in context["environment"]
        assert context["environment"]["CROSSBOOT_HELM"].endswith("/Layer/bin/helm")
        libraries = ["liquid", "yaml", "pydantic", "google.oauth2.service_account"]
        for file in deployment.invoke_function("Reconcile", {"import": libraries}):
            assert "/Layer/python/" in file
        with pytest.raises(FunctionError, match="requested failure"):
            deployment.invoke_function("Reconcile", {"fail": True})
