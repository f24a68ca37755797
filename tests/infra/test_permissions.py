import json

import pytest

from crossboot_sandbox.deployment.policies import ensure_list, get_policy_statements, is_allowed

ACCOUNT = "111122223333"
IAM = f"arn:aws:iam::{ACCOUNT}"
REGION_AND_ACCOUNT = f"eu-west-1:{ACCOUNT}"
EKS = f"arn:aws:eks:{REGION_AND_ACCOUNT}"
BOUNDARY_CONTEXT = {"iam:PermissionsBoundary": f"{IAM}:policy/crossboot-boundary"}
OTHER_BOUNDARY_CONTEXT = {"iam:PermissionsBoundary": f"{IAM}:policy/anything"}
ROLES = ["discover", "reconcile", "sweep", "state-machine", "operator", "member", "forward"]


@pytest.fixture(scope="module")
def parameters():
    return {"OrganizationId": "o-a1b2c3d4e5", "MemberAccounts": "444455556666,777788889999"}


@pytest.fixture
def get_statements(deployment):
    return lambda name: get_policy_statements(deployment.stack, f"crossboot-{name}")


def test_roles_have_no_wildcard_actions_or_resources(get_statements):
    for statement in (statement for role in ROLES for statement in get_statements(role)):
        assert not any("*" in action for action in ensure_list(statement["Action"]))
        if "*" in ensure_list(statement["Resource"]):
            assert statement["Action"] == "eks:ListClusters"


def test_functions_can_assume_only_the_member_role(get_statements):
    for role in ("discover", "reconcile"):
        assert is_allowed(get_statements(role), "sts:AssumeRole", f"{IAM}:role/crossboot-member")
        assert not is_allowed(get_statements(role), "sts:AssumeRole", f"{IAM}:role/admin")


def test_member_role_trusts_only_discover_and_reconcile(deployment):
    role = deployment.stack.resources["Member/MemberRole"]["Properties"]
    trust = role["AssumeRolePolicyDocument"]["Statement"]
    trusted = [
        name
        for name in ROLES
        if is_allowed(
            trust, "sts:AssumeRole", "", {"aws:PrincipalArn": f"{IAM}:role/crossboot-{name}"}
        )
    ]
    assert trusted == ["discover", "reconcile"]


@pytest.mark.parametrize(
    ("action", "arn"),
    [
        ("secretsmanager:GetSecretValue", f"arn:aws:secretsmanager:eu-west-1:{ACCOUNT}:secret:"),
        ("ssm:GetParameter", f"arn:aws:ssm:eu-west-1:{ACCOUNT}:parameter/"),
    ],
)
def test_only_reconcile_reads_secrets_and_only_under_the_prefixes(get_statements, action, arn):
    def list_allowed_roles(name, account=ACCOUNT):
        context = {"aws:ResourceAccount": account}
        return [
            role for role in ROLES if is_allowed(get_statements(role), action, arn + name, context)
        ]

    assert (
        list_allowed_roles("crossboot/token") == list_allowed_roles("plural/token") == ["reconcile"]
    )
    assert list_allowed_roles("payroll/token") == list_allowed_roles("plural-x") == []
    assert list_allowed_roles("plural/token", "444455556666") == []


def test_only_operators_write_revisions(deployment, get_statements):
    key = f"arn:aws:s3:::{deployment.outputs['Bucket']}/revisions/1"
    assert [role for role in ROLES if is_allowed(get_statements(role), "s3:PutObject", key)] == [
        "operator"
    ]


@pytest.mark.parametrize("action", ["iam:CreateRole", "iam:AttachRolePolicy", "iam:PutRolePolicy"])
@pytest.mark.parametrize(("name", "path"), [("member", "crossboot"), ("boundary", "crossplane")])
def test_role_changes_require_the_path_and_the_boundary(get_statements, name, path, action):
    assert is_allowed(get_statements(name), action, f"{IAM}:role/{path}/x", BOUNDARY_CONTEXT)
    assert not is_allowed(get_statements(name), action, f"{IAM}:role/{path}/x")
    assert not is_allowed(
        get_statements(name), action, f"{IAM}:role/{path}/x", OTHER_BOUNDARY_CONTEXT
    )
    assert not is_allowed(get_statements(name), action, f"{IAM}:role/x", BOUNDARY_CONTEXT)


def test_member_role_can_pass_roles_only_to_pods(get_statements):
    def can_pass_role(role, service):
        context = {"iam:PassedToService": f"{service}.amazonaws.com"}
        return is_allowed(get_statements("member"), "iam:PassRole", f"{IAM}:role/{role}", context)

    assert can_pass_role("crossboot/x", "pods.eks")
    assert not can_pass_role("crossboot/x", "lambda")
    assert not can_pass_role("admin", "pods.eks")


def test_member_role_can_create_access_entry_only_for_itself(get_statements):
    for role, allowed in [("crossboot-member", True), ("other", False)]:
        context = {"eks:principalArn": f"{IAM}:role/{role}"}
        entry = f"{EKS}:access-entry/demo/role/{ACCOUNT}/{role}/1"
        member = get_statements("member")
        assert (
            is_allowed(member, "eks:CreateAccessEntry", f"{EKS}:cluster/demo", context) == allowed
        )
        assert is_allowed(member, "eks:AssociateAccessPolicy", entry) == allowed


def test_authentication_mode_change_requires_the_parameter(deployment, get_statements):
    deployment.add_member("444455556666", AllowAuthenticationModeChange="true")
    opted_in = get_policy_statements(
        deployment.member_stacks["444455556666", "eu-west-1"], "crossboot-member"
    )
    cluster = "arn:aws:eks:eu-west-1:444455556666:cluster/demo"
    mode = {"eks:authenticationMode": "API_AND_CONFIG_MAP"}
    assert is_allowed(opted_in, "eks:UpdateClusterConfig", cluster, mode)
    assert not is_allowed(opted_in, "eks:UpdateClusterConfig", cluster)
    assert not is_allowed(
        get_statements("member"), "eks:UpdateClusterConfig", f"{EKS}:cluster/demo", mode
    )


def test_boundary_allows_typical_provider_actions(get_statements):
    assert is_allowed(get_statements("boundary"), "s3:CreateBucket", "arn:aws:s3:::reports")
    assert is_allowed(
        get_statements("boundary"),
        "ssm:PutParameter",
        f"arn:aws:ssm:{REGION_AND_ACCOUNT}:parameter/shop/a",
    )
    assert is_allowed(get_statements("boundary"), "eks:CreateCluster", f"{EKS}:cluster/demo")
    assert is_allowed(get_statements("boundary"), "iam:PassRole", f"{IAM}:role/crossplane/nodes")


def test_boundary_denies_privilege_escalation_and_access_to_crossboot(deployment, get_statements):
    outputs = deployment.outputs
    for action, resource in [
        ("iam:CreatePolicyVersion", BOUNDARY_CONTEXT["iam:PermissionsBoundary"]),
        ("iam:DeleteRolePermissionsBoundary", f"{IAM}:role/crossplane/x"),
        ("iam:UpdateAssumeRolePolicy", f"{IAM}:role/crossboot-member"),
        ("iam:AttachRolePolicy", f"{IAM}:role/crossboot/x"),
        ("iam:CreateAccessKey", f"{IAM}:user/admin"),
        ("iam:AddUserToGroup", f"{IAM}:group/admins"),
        ("iam:PassRole", f"{IAM}:role/admin"),
        ("sts:AssumeRole", f"{IAM}:role/admin"),
        ("organizations:LeaveOrganization", "*"),
        ("lambda:UpdateFunctionCode", deployment.functions["Reconcile"].arn),
        ("states:UpdateStateMachine", outputs["StateMachine"]),
        ("events:PutEvents", outputs["BusArn"]),
        ("dynamodb:PutItem", f"arn:aws:dynamodb:eu-west-1:{ACCOUNT}:table/{outputs['Table']}"),
        ("s3:PutObject", f"arn:aws:s3:::{outputs['Bucket']}/revisions/1"),
        (
            "secretsmanager:GetSecretValue",
            f"arn:aws:secretsmanager:{REGION_AND_ACCOUNT}:secret:plural/token-a1",
        ),
        (
            "secretsmanager:PutSecretValue",
            f"arn:aws:secretsmanager:{REGION_AND_ACCOUNT}:secret:crossboot/a-a1",
        ),
        ("ssm:GetParameter", f"arn:aws:ssm:{REGION_AND_ACCOUNT}:parameter/plural/token"),
        ("ssm:GetParametersByPath", f"arn:aws:ssm:{REGION_AND_ACCOUNT}:parameter/"),
        ("cloudformation:UpdateStack", get_statements("operator")[0]["Resource"]),
    ]:
        assert not is_allowed(get_statements("boundary"), action, resource, BOUNDARY_CONTEXT), (
            action
        )


def test_parameters_restrict_boundary_actions_and_allow_listed_roles(deployment):
    nodes = "arn:aws:iam::777788889999:role/nodes"
    deployment.add_member("777788889999", ProviderActions="s3:*,iam:*", ProviderRoles=nodes)
    boundary = get_policy_statements(
        deployment.member_stacks["777788889999", "eu-west-1"], "crossboot-boundary"
    )
    assert is_allowed(boundary, "s3:CreateBucket", "arn:aws:s3:::reports")
    assert is_allowed(boundary, "iam:PassRole", nodes)
    assert not is_allowed(boundary, "ec2:RunInstances", "*")
    assert not is_allowed(boundary, "iam:AttachRolePolicy", nodes)


def test_policies_fit_iam_size_limits_with_margin_for_parameters(get_statements):
    assert len(json.dumps(get_statements("boundary"), separators=(",", ":"))) < 6144 - 1500
    assert len(json.dumps(get_statements("member"), separators=(",", ":"))) < 10240


def test_other_accounts_can_send_only_aws_events(deployment):
    grants = deployment.stack.find_resources("AWS::Events::EventBusPolicy").values()
    assert len(grants) == 2
    sender = {
        "aws:PrincipalOrgID": "o-a1b2c3d4e5",
        "aws:PrincipalArn": "arn:aws:iam::444455556666:role/crossboot-forward",
    }
    for grant in grants:
        for sources, allowed in [
            (["aws.eks"], True),
            (["aws.tag"], True),
            (["crossboot"], False),
            (["aws.eks", "crossboot"], False),
            (None, False),
        ]:
            context = sender | {"events:source": sources}
            bus = deployment.outputs["BusArn"]
            assert is_allowed([grant["Statement"]], "events:PutEvents", bus, context) == allowed
