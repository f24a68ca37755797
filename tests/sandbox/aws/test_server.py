import json
import os
import queue
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError, ReadTimeoutError

from crossboot_sandbox.aws.identities import HOME_ACCOUNT
from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.aws.wire import build_json_response

MEMBER_ACCOUNT = "444455556666"
EMPTY_TRUST_POLICY = json.dumps({"Statement": []})


@pytest.fixture(scope="module")
def server():
    with FakeAws() as aws, patch.dict(os.environ, aws.env, clear=True):
        yield aws, boto3.Session()


@pytest.fixture
def aws(server):
    aws, _ = server
    aws.reset_state()
    aws.wait_scale = 0
    return aws


@pytest.fixture
def create_client(server):
    def create_client(service, read_timeout=30, **credential_options):
        config = Config(retries={"total_max_attempts": 1}, read_timeout=read_timeout)
        return server[1].client(service, config=config, **credential_options)

    return create_client


def capture_error_code(operation, **params):
    with pytest.raises(ClientError) as raised:
        operation(**params)
    return raised.value.response["Error"]["Code"]


def create_role(aws, account=HOME_ACCOUNT):
    iam = aws.get_client("iam", account)
    return iam.create_role(RoleName="r", Path="/a/", AssumeRolePolicyDocument=EMPTY_TRUST_POLICY)[
        "Role"
    ]["Arn"]


def test_assume_role_requires_an_existing_role_and_switches_account(aws, create_client):
    sts, arn = create_client("sts"), f"arn:aws:iam::{MEMBER_ACCOUNT}:role/a/r"
    assert capture_error_code(sts.assume_role, RoleArn=arn, RoleSessionName="one") == "AccessDenied"
    create_role(aws, MEMBER_ACCOUNT)
    credentials = sts.assume_role(RoleArn=arn, RoleSessionName="one")["Credentials"]
    credential_options = {
        "aws_access_key_id": credentials["AccessKeyId"],
        "aws_secret_access_key": credentials["SecretAccessKey"],
        "aws_session_token": credentials["SessionToken"],
    }
    identity = create_client("sts", **credential_options).get_caller_identity()
    assert identity["Arn"] == f"arn:aws:sts::{MEMBER_ACCOUNT}:assumed-role/r/one"
    assert create_client("iam", **credential_options).get_role(RoleName="r")["Role"]["Arn"] == arn
    assert (aws.calls[-1].principal, aws.calls[-1].account) == (arn, MEMBER_ACCOUNT)
    assert capture_error_code(create_client("iam").get_role, RoleName="r") == "NoSuchEntity"


def test_unknown_access_key_is_rejected(aws, create_client):
    sts = create_client("sts", aws_access_key_id="other", aws_secret_access_key="other")
    assert capture_error_code(sts.get_caller_identity) == "InvalidClientTokenId"


def test_iam_rejects_invalid_roles_unknown_policies_and_conflicting_deletes(aws):
    iam = aws.get_client("iam")
    create = iam.create_role
    assert (
        capture_error_code(create, RoleName="r" * 65, AssumeRolePolicyDocument=EMPTY_TRUST_POLICY)
        == "ValidationError"
    )
    assert (
        capture_error_code(create, RoleName="r", AssumeRolePolicyDocument="{")
        == "MalformedPolicyDocument"
    )
    create_role(aws)
    attach, managed_policy_prefix = iam.attach_role_policy, "arn:aws:iam::aws:policy/"
    assert (
        capture_error_code(attach, RoleName="r", PolicyArn=managed_policy_prefix + "Nonexistent")
        == "NoSuchEntity"
    )
    attach(RoleName="r", PolicyArn=managed_policy_prefix + "AmazonS3ReadOnlyAccess")
    assert capture_error_code(iam.delete_role, RoleName="r") == "DeleteConflict"


def test_calls_are_recorded_with_their_iam_action(aws, create_client):
    location = {"LocationConstraint": "eu-west-1"}
    aws.get_client("s3").create_bucket(Bucket="bucket", CreateBucketConfiguration=location)
    s3 = create_client("s3")
    s3.put_object(Bucket="bucket", Key="a/b c", Body=b"\xff", IfNoneMatch="*")
    assert s3.head_object(Bucket="bucket", Key="a/b c")["ContentLength"] == 1
    assert [(call.action, call.params["Key"], call.is_write) for call in aws.calls] == [
        ("s3:PutObject", "a/b c", True),
        ("s3:GetObject", "a/b c", False),
    ]


def test_faults_apply_only_to_matching_calls_and_at_most_the_configured_times(aws, create_client):
    eks, iam = create_client("eks"), create_client("iam")
    aws.faults.inject_fault("throttle", service="eks", times=2)
    assert iam.list_roles()["Roles"] == aws.get_client("eks").list_clusters()["clusters"] == []
    assert [capture_error_code(eks.list_clusters) for _ in range(2)] == [
        "TooManyRequestsException"
    ] * 2
    assert eks.list_clusters()["clusters"] == []

    aws.faults.inject_fault("server_error", operation="CreateRole", after_call=True)
    assert capture_error_code(
        iam.create_role, RoleName="r", AssumeRolePolicyDocument=EMPTY_TRUST_POLICY
    )
    assert len(iam.list_roles()["Roles"]) == 1

    aws.faults.inject_fault("hang")
    with pytest.raises(ReadTimeoutError):
        create_client("eks", read_timeout=0.05).list_clusters()
    with pytest.raises(ValueError, match="opration"):
        aws.faults.inject_fault("denied", opration="ListClusters")


def test_operation_handler_replaces_moto_until_it_is_removed(aws, create_client):
    states = create_client("stepfunctions")
    with patch.dict(aws.operation_handlers):
        aws.operation_handlers["ListStateMachines"] = lambda call: build_json_response(
            {"stateMachines": [{"name": call.region}]}
        )
        assert states.list_state_machines()["stateMachines"] == [{"name": "eu-west-1"}]
    assert states.list_state_machines()["stateMachines"] == []
    assert [call.operation for call in aws.calls] == ["ListStateMachines"] * 2


def test_only_one_concurrent_conditional_write_per_key_succeeds(aws):
    dynamodb = aws.get_client("dynamodb")
    dynamodb.create_table(
        TableName="leases",
        KeySchema=[{"AttributeName": "k", "KeyType": "HASH"}],
        AttributeDefinitions=[{"AttributeName": "k", "AttributeType": "S"}],
        BillingMode="PAY_PER_REQUEST",
    )

    def try_acquire_lease(number):
        item = {"k": {"S": str(number // 8)}, "b": {"B": b"\xff"}}
        try:
            dynamodb.put_item(
                TableName="leases", Item=item, ConditionExpression="attribute_not_exists(k)"
            )
        except dynamodb.exceptions.ConditionalCheckFailedException:
            return 0
        return 1

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(try_acquire_lease, range(40))) == 5


def test_put_events_delivers_custom_events_and_rejects_aws_sources(aws):
    received = []
    aws.on_event = received.append
    entry = {"DetailType": "Ready", "Detail": '{"a": 1}', "EventBusName": "hub"}
    response = aws.get_client("events", MEMBER_ACCOUNT, "us-east-1").put_events(
        Entries=[entry | {"Source": "aws.eks"}, entry | {"Source": "app"}]
    )
    [event] = received
    assert response["FailedEntryCount"] == 1
    assert (event["account"], event["region"], event.bus) == (MEMBER_ACCOUNT, "us-east-1", "hub")
    assert (event["id"], event["detail"]) == (response["Entries"][1]["EventId"], {"a": 1})


def start_execution(aws, name="run"):
    task = {
        "Type": "Task",
        "Resource": "arn:aws:states:::lambda:invoke",
        "Parameters": {"FunctionName": "Work", "Payload.$": "$"},
        "Retry": [{"ErrorEquals": ["KeyError"], "IntervalSeconds": 3600}],
        "OutputPath": "$.Payload",
        "Next": "Wait",
    }
    states = {"Task": task, "Wait": {"Type": "Wait", "Seconds": 3600, "End": True}}
    client = aws.get_client("stepfunctions")
    state_machine_arn = client.create_state_machine(
        name="machine",
        roleArn=f"arn:aws:iam::{HOME_ACCOUNT}:role/machine",
        definition=json.dumps({"StartAt": "Task", "States": states}),
    )["stateMachineArn"]
    return client.start_execution(stateMachineArn=state_machine_arn, name=name)["executionArn"]


def test_state_machine_retries_and_waits_on_the_scaled_clock(aws):
    attempts = iter([{}, {"result": 1}])
    aws.on_invoke = lambda name, _: {name: next(attempts)["result"]}
    arn, describe = start_execution(aws), aws.get_client("stepfunctions").describe_execution
    while (execution := describe(executionArn=arn))["status"] == "RUNNING":
        time.sleep(0.02)
    assert json.loads(execution["output"]) == {"Work": 1}
    assert {call.principal for call in aws.calls} == {f"arn:aws:iam::{HOME_ACCOUNT}:role/machine"}


def test_reset_stops_an_execution_that_is_waiting_to_retry(aws):
    invocations = queue.Queue()
    aws.wait_scale = 1
    aws.on_invoke = lambda name, payload: invocations.put(name) or payload["missing"]
    start_execution(aws)
    invocations.get()
    aws.reset_state()
    aws.wait_scale = 0
    with pytest.raises(queue.Empty):
        invocations.get(timeout=0.3)


@pytest.mark.parametrize("name", ["a:b", "a/b", "a b"])
def test_invalid_execution_names_are_rejected(aws, name):
    assert capture_error_code(start_execution, aws=aws, name=name) == "InvalidName"
