"""The sandbox enforces the templates' policies on calls made with the deployed roles' keys."""

import json
from contextlib import contextmanager

import boto3
import pytest
from botocore.exceptions import ClientError

from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.support.permissions_plugin import find_unused_grants

MEMBER_ACCOUNT = "444455556666"
IAM_ARN_PREFIX = f"arn:aws:iam::{MEMBER_ACCOUNT}"
BOUNDARY_ARN = f"{IAM_ARN_PREFIX}:policy/crossboot-boundary"
POD_PRINCIPAL = {"Service": "pods.eks.amazonaws.com"}
TRUST_STATEMENT = {
    "Effect": "Allow",
    "Principal": POD_PRINCIPAL,
    "Action": ["sts:AssumeRole", "sts:TagSession"],
}
TRUST_POLICY = json.dumps({"Version": "2012-10-17", "Statement": [TRUST_STATEMENT]})
READ_ONLY_POLICY_ARN = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"


@pytest.fixture(scope="module", autouse=True)
def cluster(aws, deployment):
    deployment.add_member(MEMBER_ACCOUNT)
    return aws.eks.create_cluster("demo", account=MEMBER_ACCOUNT)


@pytest.fixture(scope="module")
def create_client(aws):
    session = boto3.Session()

    def create_client(service, role, account=HOME_ACCOUNT):
        keys = aws.issue_credentials(f"arn:aws:iam::{account}:role/crossboot-{role}")
        keys = {name.lower(): value for name, value in keys.items()}
        return session.client(service, HOME_REGION, endpoint_url=aws.url, **keys)

    return create_client


@pytest.fixture
def expect_denial(deployment):
    @contextmanager
    def expect_denial(action):
        with pytest.raises(ClientError, match=f"AccessDenied.*{action} on resource"):
            yield
        assert action in deployment.permissions.denials.pop()

    return expect_denial


def test_denied_write_changes_nothing(aws, deployment, create_client, expect_denial):
    item = {"TableName": deployment.outputs["Table"], "Key": {"pk": {"S": "a"}, "sk": {"S": "b"}}}
    create_client("dynamodb", "discover").put_item(TableName=item["TableName"], Item=item["Key"])
    with expect_denial("dynamodb:DeleteItem"):
        create_client("dynamodb", "discover").delete_item(**item)
    with expect_denial("dynamodb:DeleteItem"):
        create_client("dynamodb", "discover").transact_write_items(TransactItems=[{"Delete": item}])
    with expect_denial("dynamodb:GetItem"):
        create_client("dynamodb", "discover").get_item(**item | {"TableName": "payroll"})
    assert "Item" in aws.get_client("dynamodb").get_item(**item)
    assert ("crossboot-discover", "dynamodb:PutItem") in deployment.permissions.used_grants


def test_secrets_are_readable_only_under_the_prefixes(aws, create_client, expect_denial):
    for name in ("plural/token", "payroll/token"):
        aws.get_client("secretsmanager").create_secret(Name=name, SecretString="value")
        aws.get_client("ssm").put_parameter(Name=f"/{name}", Value="value", Type="SecureString")
    secrets, parameters = (
        create_client("secretsmanager", "reconcile"),
        create_client("ssm", "reconcile"),
    )
    assert secrets.get_secret_value(SecretId="plural/token")["SecretString"] == "value"
    assert parameters.get_parameter(Name="/plural/token")["Parameter"]["Name"] == "/plural/token"
    with expect_denial("secretsmanager:GetSecretValue"):
        secrets.get_secret_value(SecretId="payroll/token")
    with expect_denial("ssm:GetParameter"):
        parameters.get_parameter(Name="/payroll/token")


def test_operator_can_describe_stack_and_write_revisions_that_functions_read(
    deployment, create_client, expect_denial
):
    (stack,) = create_client("cloudformation", "operator").describe_stacks(StackName="crossboot")[
        "Stacks"
    ]
    assert stack["StackName"] == "crossboot"
    revision = {"Bucket": deployment.outputs["Bucket"], "Key": "revisions/1"}
    create_client("s3", "operator").put_object(**revision, Body=b"one")
    assert create_client("s3", "sweep").get_object(**revision)["Body"].read() == b"one"
    with expect_denial("s3:PutObject"):
        create_client("s3", "reconcile").put_object(**revision, Body=b"two")
    with expect_denial("s3:ListBucket"):
        create_client("s3", "sweep").get_object(**revision | {"Key": "revisions/2"})


def test_functions_can_assume_only_the_member_role(create_client, expect_denial):
    session = {"RoleArn": f"{IAM_ARN_PREFIX}:role/crossboot-member", "RoleSessionName": "test"}
    assert (
        MEMBER_ACCOUNT
        in create_client("sts", "reconcile").assume_role(**session)["AssumedRoleUser"]["Arn"]
    )
    with expect_denial("sts:AssumeRole"):
        create_client("sts", "sweep").assume_role(**session)
    with expect_denial("sts:AssumeRole"):
        create_client("sts", "reconcile").assume_role(
            **session | {"RoleArn": f"{IAM_ARN_PREFIX}:role/admin"}
        )


def test_member_role_manages_provider_roles_only_with_the_boundary(
    cluster, create_client, expect_denial
):
    iam, eks = (
        create_client("iam", "member", MEMBER_ACCOUNT),
        create_client("eks", "member", MEMBER_ACCOUNT),
    )
    role = {"RoleName": "provider", "Path": "/crossboot/", "AssumeRolePolicyDocument": TRUST_POLICY}
    with pytest.raises(iam.exceptions.NoSuchEntityException):
        iam.get_role(RoleName="provider")
    with expect_denial("iam:CreateRole"):
        iam.create_role(**role)
    tags = [{"Key": "a", "Value": "b"}]
    arn = iam.create_role(**role, PermissionsBoundary=BOUNDARY_ARN, Tags=tags)["Role"]["Arn"]
    iam.attach_role_policy(RoleName="provider", PolicyArn=READ_ONLY_POLICY_ARN)
    with expect_denial("iam:AttachRolePolicy"):
        iam.attach_role_policy(RoleName="crossboot-member", PolicyArn=READ_ONLY_POLICY_ARN)

    pods = {"clusterName": "demo", "namespace": "a", "serviceAccount": "b", "tags": {"a": "b"}}
    with expect_denial("iam:PassRole"):
        eks.create_pod_identity_association(**pods, roleArn=f"{IAM_ARN_PREFIX}:role/admin")
    association = eks.create_pod_identity_association(**pods, roleArn=arn)["association"]
    eks.delete_pod_identity_association(
        clusterName="demo", associationId=association["associationId"]
    )
    iam.detach_role_policy(RoleName="provider", PolicyArn=READ_ONLY_POLICY_ARN)
    iam.delete_role(RoleName="provider")
    assert not cluster.associations

    issuer = iam.create_open_id_connect_provider(Url=cluster.issuer, Tags=tags)
    iam.delete_open_id_connect_provider(OpenIDConnectProviderArn=issuer["OpenIDConnectProviderArn"])


def test_member_role_modifies_only_its_access_entry_and_pod_identity_addon(
    cluster, create_client, expect_denial
):
    eks = create_client("eks", "member", MEMBER_ACCOUNT)
    assert eks.list_clusters()["clusters"] == ["demo"]
    entry = {"clusterName": "demo", "principalArn": f"{IAM_ARN_PREFIX}:role/crossboot-member"}
    eks.create_access_entry(**entry, tags={"a": "b"})
    scope = {"policyArn": cluster.admin_policy_arn, "accessScope": {"type": "cluster"}}
    eks.associate_access_policy(**entry, **scope)
    eks.create_addon(clusterName="demo", addonName="eks-pod-identity-agent")
    eks.delete_addon(clusterName="demo", addonName="eks-pod-identity-agent")
    with expect_denial("eks:DeleteAccessEntry"):
        eks.delete_access_entry(**entry | {"principalArn": f"{IAM_ARN_PREFIX}:role/admin"})
    with expect_denial("eks:DeleteAddon"):
        eks.delete_addon(clusterName="demo", addonName="vpc-cni")
    with expect_denial("eks:UpdateClusterConfig"):
        eks.update_cluster_config(name="demo", accessConfig={"authenticationMode": "API"})


def test_grant_is_reported_unless_used_or_exempt():
    query, put = ("crossboot-sweep", "dynamodb:Query"), ("crossboot-sweep", "dynamodb:PutItem")
    logs = ("crossboot-sweep", "logs:PutLogEvents")
    assert find_unused_grants({query, put, logs}, {query}) == ["crossboot-sweep dynamodb:PutItem"]
