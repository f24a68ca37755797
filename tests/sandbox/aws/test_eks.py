import base64

import pytest
from botocore.exceptions import ClientError

from crossboot_sandbox.aws.identities import HOME_ACCOUNT
from crossboot_sandbox.aws.server import FakeAws
from tests.support.eks_access import (
    CLUSTER_ADMIN_POLICY,
    LONG_DELAY_SECONDS,
    build_eks_token,
    create_role,
)


@pytest.fixture(scope="module")
def server():
    with FakeAws() as aws:
        yield aws


@pytest.fixture
def aws(server):
    server.reset_state()
    server.delays.__init__()
    return server


@pytest.fixture
def eks(aws):
    return aws.get_client("eks")


def capture_error(operation, **params):
    with pytest.raises(ClientError) as raised:
        operation(**params)
    return "{Code}: {Message}".format(**raised.value.response["Error"])


def test_recreated_cluster_keeps_its_arn_but_gets_a_new_creation_time_and_issuer(aws, eks):
    cluster = aws.eks.create_cluster("prod", status="CREATING", ca_pem="pem")
    assert "endpoint" not in eks.describe_cluster(name="prod")["cluster"]
    cluster.set_active()
    original = eks.describe_cluster(name="prod")["cluster"]
    assert base64.b64decode(original["certificateAuthority"]["data"]) == b"pem"
    cluster.delete_cluster()
    not_found_error = capture_error(eks.describe_cluster, name="prod")
    assert not_found_error == "ResourceNotFoundException: No cluster found for name: prod."
    aws.eks.create_cluster("prod")
    recreated = eks.describe_cluster(name="prod")["cluster"]
    assert recreated["arn"] == original["arn"]
    assert recreated["createdAt"] > original["createdAt"] == cluster.created_at
    assert recreated["identity"] != original["identity"]


def test_list_clusters_is_paginated_and_scoped_to_the_account(aws, eks):
    for number in range(1000):
        aws.eks.create_cluster(
            f"c{number}", account=HOME_ACCOUNT if number < 150 else f"{number % 99:012}"
        )
    pages = eks.get_paginator("list_clusters").paginate()
    assert [len(page["clusters"]) for page in pages] == [100, 50]


@pytest.mark.parametrize(
    ("region", "partition"), [("cn-north-1", "aws-cn"), ("us-gov-west-1", "aws-us-gov")]
)
def test_cluster_arn_uses_the_partition_of_its_region(aws, region, partition):
    aws.eks.create_cluster("prod", region=region)
    arn = aws.get_client("eks", region=region).describe_cluster(name="prod")["cluster"]["arn"]
    assert arn == f"arn:{partition}:eks:{region}:{HOME_ACCOUNT}:cluster/prod"


def test_only_an_unexpired_token_signed_for_the_cluster_is_accepted(aws):
    cluster = aws.eks.create_cluster("prod", authentication_mode="CONFIG_MAP")
    assert (
        "system:masters" in cluster.authenticate_token(build_eks_token(aws.env, minutes_ago=14))[1]
    )
    for invalid_token in (
        build_eks_token(aws.env, cluster="other"),
        build_eks_token(aws.env, cluster=None),
        build_eks_token(aws.env, minutes_ago=16),
        build_eks_token(aws.env, extra_query="&Other=1"),
        build_eks_token(aws.env, host="sts.example.com"),
        build_eks_token(aws.env | {"AWS_SECRET_ACCESS_KEY": "wrong"}),
        build_eks_token(aws.env) + "=",
        "k8s-aws-v1.abcd",
    ):
        assert cluster.authenticate_token(invalid_token) is None
    assert not aws.eks.create_cluster("unowned", creator_admin=False).authenticate_token(
        build_eks_token(aws.env, "unowned")
    )


def test_authentication_requires_a_propagated_access_entry_for_the_same_role_id(aws, eks):
    cluster, role = aws.eks.create_cluster("prod"), create_role(aws)
    token, entry = (
        build_eks_token(aws.issue_credentials(role)),
        {"clusterName": "prod", "principalArn": role},
    )
    assert "could not be found" in capture_error(
        eks.associate_access_policy, **entry, **CLUSTER_ADMIN_POLICY
    )
    entry_without_role_path = entry | {"principalArn": role.replace("/a/", "/")}
    assert "invalid principal" in capture_error(eks.create_access_entry, **entry_without_role_path)

    aws.delays.access_entry = LONG_DELAY_SECONDS
    eks.create_access_entry(**entry)
    assert capture_error(eks.create_access_entry, **entry).startswith("ResourceInUseException")
    assert cluster.authenticate_token(token) is None
    aws.delays.access_entry = 0
    assert "system:masters" not in cluster.authenticate_token(token)[1]
    eks.associate_access_policy(**entry, **CLUSTER_ADMIN_POLICY)
    assert "system:masters" in cluster.authenticate_token(token)[1]

    aws.get_client("iam").delete_role(RoleName="r")
    create_role(aws)
    assert eks.list_associated_access_policies(**entry)["associatedAccessPolicies"] == [
        CLUSTER_ADMIN_POLICY
    ]
    assert cluster.authenticate_token(token) is None
    eks.delete_access_entry(**entry)
    eks.create_access_entry(**entry)
    assert cluster.authenticate_token(token)


def test_authentication_mode_can_only_be_updated_to_the_next_mode(aws, eks):
    def set_authentication_mode(mode):
        eks.update_cluster_config(name="prod", accessConfig={"authenticationMode": mode})

    aws.eks.create_cluster("prod", authentication_mode="CONFIG_MAP")
    assert "update from CONFIG_MAP to API" in capture_error(set_authentication_mode, mode="API")
    aws.delays.access_entry = LONG_DELAY_SECONDS
    set_authentication_mode("API_AND_CONFIG_MAP")
    assert "update in progress" in capture_error(set_authentication_mode, mode="API")
    assert "authentication mode must be" in capture_error(
        eks.list_access_entries, clusterName="prod"
    )
    aws.delays.access_entry = 0
    assert eks.list_access_entries(clusterName="prod")["accessEntries"] == [aws.operator.arn]
    assert "Unsupported" in capture_error(set_authentication_mode, mode="API_AND_CONFIG_MAP")


def test_pod_identity_requires_a_propagated_role_with_a_pod_trust_policy(aws, eks):
    def create_association(role):
        return eks.create_pod_identity_association(
            clusterName="prod", namespace="ns", serviceAccount="sa", roleArn=role, tags={"a": "b"}
        )["association"]

    cluster, role = aws.eks.create_cluster("prod"), create_role(aws)
    assert "Trust policy" in capture_error(
        create_association, role=create_role(aws, "no-tag-session", "sts:AssumeRole")
    )
    aws.delays.iam = aws.delays.association = LONG_DELAY_SECONDS
    assert "does not exist" in capture_error(create_association, role=role)
    aws.delays.iam = 0
    association = create_association(role)
    assert cluster.find_role_arn("ns", "sa") is None
    aws.delays.association = 0
    assert cluster.find_role_arn("ns", "sa") == role
    assert capture_error(create_association, role=role).endswith(
        f"already exists: {association['associationId']}"
    )
    [summary] = eks.list_pod_identity_associations(clusterName="prod", namespace="ns")[
        "associations"
    ]
    assert "roleArn" not in summary

    association_key, other_role = (
        {"clusterName": "prod", "associationId": association["associationId"]},
        create_role(aws, "o"),
    )
    eks.tag_resource(resourceArn=association["associationArn"], tags={"c": "d"})
    updated = eks.update_pod_identity_association(**association_key, roleArn=other_role)[
        "association"
    ]
    assert (updated["tags"], cluster.find_role_arn("ns", "sa")) == (
        {"a": "b", "c": "d"},
        other_role,
    )
    eks.delete_pod_identity_association(**association_key)
    assert cluster.find_role_arn("ns", "sa") is None


def test_addon_is_creating_before_it_is_active(aws, eks):
    cluster = aws.eks.create_cluster("prod")
    addon = {"clusterName": "prod", "addonName": "eks-pod-identity-agent"}
    aws.delays.addon = LONG_DELAY_SECONDS
    eks.create_addon(**addon)
    assert eks.describe_addon(**addon)["addon"]["status"] == "CREATING"
    aws.delays.addon = 0
    assert eks.describe_addon(**addon)["addon"]["status"] == "ACTIVE"
    cluster.addons[addon["addonName"]].status = "DEGRADED"
    assert eks.describe_addon(**addon)["addon"]["status"] == "DEGRADED"
    eks.delete_addon(**addon)
    assert capture_error(eks.describe_addon, **addon).startswith("ResourceNotFoundException")


def test_fargate_profiles_select_the_configured_namespaces(aws, eks):
    aws.eks.create_cluster("prod", fargate_namespaces=["web"])
    [name] = eks.list_fargate_profiles(clusterName="prod")["fargateProfileNames"]
    profile = eks.describe_fargate_profile(clusterName="prod", fargateProfileName=name)
    assert profile["fargateProfile"]["selectors"] == [{"namespace": "web"}]


def test_cloudtrail_events_match_the_format_of_captured_records(aws):
    cluster = aws.eks.create_cluster("prod", tags={"env": "prod"})
    created, deleted = (
        event["detail"]["responseElements"]["cluster"]
        for event in (cluster.events.build_create_cluster(), cluster.events.build_delete_cluster())
    )
    assert (created["status"], deleted["status"]) == ("CREATING", "DELETING")
    assert created["createdAt"] == deleted["createdAt"]
    assert deleted.keys() - created.keys() == {"endpoint", "identity"}
    tag_request = cluster.events.build_tag_resource()["detail"]["requestParameters"]
    assert (
        tag_request["resourceArn"]
        == f"arn%3Aaws%3Aeks%3Aeu-west-1%3A{HOME_ACCOUNT}%3Acluster%2Fprod"
    )
    assert cluster.events.build_tag_change()["resources"] == [cluster.arn]
