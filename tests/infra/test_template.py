import json

import pytest

from crossboot_sandbox.bundled_files import INFRA_DIRECTORY, ROOT_DIRECTORY, TEMPLATE_PATH
from crossboot_sandbox.deployment.templates import load_transformed_template
from tests.support.sam import run_sam


@pytest.fixture(scope="module")
def parameters():
    return {
        "SubnetIds": "subnet-0a1b2c3d,subnet-4e5f6a7b",
        "SecurityGroupIds": "sg-0a1b2c3d",
        "ReconcileConcurrency": "20",
        "CreateDashboard": "true",
    }


@pytest.mark.parametrize(
    "path", [TEMPLATE_PATH, *sorted(INFRA_DIRECTORY.glob("*.yaml"))], ids=lambda p: p.name
)
def test_template_passes_sam_validate(path):
    assert "is a valid SAM Template" in run_sam("validate", "--lint", f"--template={path}")


def test_no_arn_has_a_hard_coded_partition():
    for path in [TEMPLATE_PATH, *INFRA_DIRECTORY.glob("*.yaml"), *INFRA_DIRECTORY.glob("*.json")]:
        assert "arn:aws" not in path.read_text()


def test_vpc_and_concurrency_parameters_apply_only_to_reconcile(deployment):
    functions = deployment.stack.find_resources("AWS::Lambda::Function")
    assert functions["Reconcile"]["VpcConfig"] == {
        "SubnetIds": ["subnet-0a1b2c3d", "subnet-4e5f6a7b"],
        "SecurityGroupIds": ["sg-0a1b2c3d"],
    }
    assert functions["Reconcile"]["ReservedConcurrentExecutions"] == 20
    for name in ("Discover", "Sweep"):
        assert not functions[name].keys() & {"VpcConfig", "ReservedConcurrentExecutions"}


def test_deployed_functions_have_no_local_endpoints(deployment):
    for function in deployment.stack.find_resources("AWS::Lambda::Function").values():
        variables = function["Environment"]["Variables"]
        assert not variables.keys() & {"AWS_ENDPOINT_URL", "CROSSBOOT_CHART_MIRROR"}
        assert variables["CROSSBOOT_STATE_MACHINE"] == deployment.outputs["StateMachine"]


def test_state_is_encrypted_private_and_retained(deployment):
    table, bucket = (deployment.stack.resources[name] for name in ("Table", "Bucket"))
    for resource in (table, bucket):
        assert resource["DeletionPolicy"].startswith("Retain")
        assert resource["UpdateReplacePolicy"] == "Retain"
    assert table["Properties"]["SSESpecification"] == {"SSEEnabled": True}
    assert bucket["Properties"]["BucketEncryption"]["ServerSideEncryptionConfiguration"]
    assert list(bucket["Properties"]["PublicAccessBlockConfiguration"].values()) == [True] * 4


def test_every_failed_event_goes_to_the_dead_letter_queue(deployment):
    stack = deployment.stack
    queue = "arn:aws:sqs:eu-west-1:111122223333:crossboot-dead-letters"
    destinations = {
        config["FunctionName"]: config["DestinationConfig"]["OnFailure"]["Destination"]
        for config in stack.find_resources("AWS::Lambda::EventInvokeConfig").values()
    }
    for rule in stack.find_resources("AWS::Events::Rule").values():
        if rule["Name"] != "crossboot-forward":
            (target,) = rule["Targets"]
            assert target["DeadLetterConfig"] == {"Arn": queue}
            assert destinations[target["Arn"].rpartition(":")[2]] == queue


def test_every_function_log_group_has_a_retention_period(deployment):
    groups = deployment.stack.find_resources("AWS::Logs::LogGroup").values()
    retention = {group["LogGroupName"]: group["RetentionInDays"] for group in groups}
    for function in deployment.stack.find_resources("AWS::Lambda::Function").values():
        assert retention[function["LoggingConfig"]["LogGroup"]] == 30


def test_every_alarm_notifies_the_topic_and_has_its_metric_on_the_dashboard(deployment):
    (dashboard,) = deployment.stack.find_resources("AWS::CloudWatch::Dashboard").values()
    widgets = json.loads(dashboard["DashboardBody"])["widgets"]
    metrics_on_dashboard = [
        metric for widget in widgets for metric in widget["properties"].get("metrics", [])
    ]
    alarms = deployment.stack.find_resources("AWS::CloudWatch::Alarm")
    assert len(alarms) == 5
    for alarm in alarms.values():
        assert alarm["AlarmActions"] == [deployment.outputs["AlarmTopic"]]
        (dimension,) = alarm["Dimensions"]
        assert [
            alarm["Namespace"],
            alarm["MetricName"],
            *dimension.values(),
        ] in metrics_on_dashboard


def test_deployment_docs_name_every_parameter_and_alarm(deployment):
    manual = (ROOT_DIRECTORY / "docs/deployment.md").read_text()
    alarms = deployment.stack.find_resources("AWS::CloudWatch::Alarm").values()
    parameters = load_transformed_template(TEMPLATE_PATH, "eu-west-1")["Parameters"]
    for name in [*parameters, *(alarm["AlarmName"] for alarm in alarms)]:
        assert f"`{name}`" in manual
