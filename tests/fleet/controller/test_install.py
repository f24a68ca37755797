"""Installation and cleanup, from the EKS event onwards, with real API servers."""

import json

import pytest

from crossboot_sandbox import bundled_files
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.support.cli import copy_example
from tests.support.fleet import MEMBER_ACCOUNT_ID, build_stack_document, get_crossplane_deployment

TEAM_TAGS = {"team": "platform"}
PACKAGE_API_VERSION = "pkg.crossplane.io/v1"


def list_roles(sandbox, account=HOME_ACCOUNT):
    return sandbox.aws.get_client("iam", account).list_roles(PathPrefix="/crossboot/")["Roles"]


def list_oidc_providers(sandbox, account=HOME_ACCOUNT):
    response = sandbox.aws.get_client("iam", account).list_open_id_connect_providers()
    return response["OpenIDConnectProviderList"]


def assert_providers_work(sandbox, cluster):
    providers = cluster.api.list_objects(PACKAGE_API_VERSION, "Provider")
    assert len(providers) == 5
    for provider in providers:
        assert {condition["status"] for condition in provider["status"]["conditions"]} == {"True"}
    [role] = list_roles(sandbox, cluster.account)
    assert role["RoleName"].startswith(cluster.name)
    pods = cluster.api.list_objects("v1", "Pod", "crossplane-system")
    aws_pods = [pod for pod in pods if "aws" in pod["metadata"]["name"]]
    assert [cluster.find_pod_role_arn(pod) for pod in aws_pods] == [role["Arn"]] * 3


def test_same_named_clusters_in_two_accounts_are_installed_idempotently_and_cleaned_up(
    sandbox, fleet, tmp_path, monkeypatch
):
    fleet.deployment.add_member(MEMBER_ACCOUNT_ID, [HOME_REGION, "us-east-1"])
    revision = fleet.publish_directory(copy_example("fleet", tmp_path, sandbox))["revision"]
    sandbox.charts.is_unavailable = True
    sandbox.charts.requests.clear()
    home_cluster = sandbox.create_cluster("prod", tags=TEAM_TAGS)
    member_cluster = sandbox.create_cluster(
        "prod", MEMBER_ACCOUNT_ID, "us-east-1", TEAM_TAGS | {"env": "prod"}, "fargate"
    )
    fleet.deployment.send_event(home_cluster.eks.events.build_creation_succeeded())
    fleet.deployment.send_event(home_cluster.eks.events.build_creation_succeeded())
    fleet.send_event(member_cluster.eks.events.build_create_cluster())

    for cluster, replicas in ((home_cluster, 1), (member_cluster, 2)):
        assert fleet.get_phase_and_reason(cluster.eks.arn) == ("Ready", None)
        assert_providers_work(sandbox, cluster)
        assert get_crossplane_deployment(cluster)["spec"]["replicas"] == replicas
        selector = "owner=helm,name=crossplane"
        assert len(cluster.api.list_objects("v1", "Secret", label_selector=selector)) == 1
    assert [record.healthy for record in sandbox.console.clusters] == [True, True]
    assert len(list_oidc_providers(sandbox, MEMBER_ACCOUNT_ID)) == 1
    assert not sandbox.charts.requests
    details = fleet.list_event_details("Cluster Ready")
    assert sorted(details, key=lambda detail: detail["account"]) == [
        {"format": 1, "key": cluster.eks.arn, "name": "prod", "revision": revision}
        | {"account": cluster.account, "region": cluster.eks.region, "profile": profile}
        for cluster, profile in ((home_cluster, "development"), (member_cluster, "production"))
    ]

    # The second reconciliation would fail if it started Helm.
    monkeypatch.setenv("CROSSBOOT_HELM", str(tmp_path / "no-helm"))
    monkeypatch.setattr("subprocess.Popen", None)
    initial_writes = home_cluster.list_writes(), member_cluster.list_writes()
    sandbox.aws.calls.clear()
    sandbox.console.calls.clear()
    for cluster in (home_cluster, member_cluster):
        fleet.send_event(cluster.eks.events.build_update_succeeded())
        steps = fleet.get_status(cluster.eks.arn)["steps"]
        assert {(step["state"], step["action"]) for step in steps} == {("ready", "unchanged")}
    monkeypatch.undo()
    assert (home_cluster.list_writes(), member_cluster.list_writes()) == initial_writes
    written_services = {call.service for call in sandbox.aws.calls if call.is_write}
    assert written_services == {"dynamodb", "stepfunctions", "lambda"}
    assert sandbox.console.calls and not any(call.is_write for call in sandbox.console.calls)
    assert len(fleet.list_event_details("Cluster Ready")) == 2

    member_cluster.delete_cluster()
    fleet.send_event(member_cluster.eks.events.build_deletion_succeeded())
    assert list_roles(sandbox, MEMBER_ACCOUNT_ID) == []
    assert list_oidc_providers(sandbox, MEMBER_ACCOUNT_ID) == []
    assert len(list_roles(sandbox)) == 1
    assert len(sandbox.console.clusters) == 1

    home_cluster.delete_cluster()
    fleet.send_event(json.loads((bundled_files.EVENTS_DIRECTORY / "scan.json").read_bytes()))
    assert list_roles(sandbox) == []
    assert sandbox.console.clusters == []
    details = fleet.list_event_details("Cluster Removed")
    assert [detail["name"] for detail in details] == ["prod", "prod"]


@pytest.mark.soak
def test_recreated_cluster_gets_new_resources_that_a_late_deletion_event_keeps(
    sandbox, fleet, tmp_path
):
    old_cluster = sandbox.create_cluster(tags=TEAM_TAGS, compute="fargate")
    fleet.publish_directory(copy_example("fleet", tmp_path, sandbox))
    [old_role], [old_issuer], [old_record] = (
        list_roles(sandbox),
        list_oidc_providers(sandbox),
        sandbox.console.clusters,
    )
    old_cluster.delete_cluster()
    new_cluster = sandbox.create_cluster(tags=TEAM_TAGS, compute="fargate")
    fleet.send_event(new_cluster.eks.events.build_creation_succeeded())
    [role], [issuer], [record] = (
        list_roles(sandbox),
        list_oidc_providers(sandbox),
        sandbox.console.clusters,
    )
    assert role["RoleId"] != old_role["RoleId"]
    assert issuer != old_issuer
    assert record.id != old_record.id

    fleet.send_event(old_cluster.eks.events.build_delete_cluster())
    fleet.send_event(old_cluster.eks.events.build_deletion_succeeded())
    assert list_roles(sandbox) == [role]
    assert list_oidc_providers(sandbox) == [issuer]
    assert sandbox.console.clusters == [record]
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)
    assert_providers_work(sandbox, new_cluster)


def test_member_policy_suffices_to_repair_and_remove_the_role_and_association(sandbox, fleet):
    cluster, iam = sandbox.create_cluster(compute="nodes"), sandbox.aws.get_client("iam")
    statement = {"Effect": "Allow", "Action": "s3:ListAllMyBuckets", "Resource": "*"}
    policy = {"Version": "2012-10-17", "Statement": [statement]}
    aws = build_stack_document(
        "AWSProviderStack",
        "aws",
        aws={
            "policyArns": ["arn:aws:iam::aws:policy/AmazonS3FullAccess"],
            "inlinePolicies": {"list": policy},
        },
    )
    fleet.publish_documents(build_stack_document("CrossplaneStack", "crossplane"), aws)
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)

    def read_role_state():
        [role_summary] = list_roles(sandbox)
        role_argument = {"RoleName": role_summary["RoleName"]}
        role = iam.get_role(**role_argument)["Role"]
        return (
            role["AssumeRolePolicyDocument"],
            role["PermissionsBoundary"]["PermissionsBoundaryArn"],
            iam.list_attached_role_policies(**role_argument)["AttachedPolicies"],
            iam.list_role_policies(**role_argument)["PolicyNames"],
            [association.fields["roleArn"] for association in cluster.eks.associations.values()],
        )

    expected_state, role_argument = (
        read_role_state(),
        {"RoleName": list_roles(sandbox)[0]["RoleName"]},
    )
    assert expected_state[1].endswith("/crossboot-boundary")
    public_statement = {"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "*"}}
    trust = json.dumps({"Version": "2012-10-17", "Statement": [public_statement]})
    iam.update_assume_role_policy(**role_argument, PolicyDocument=trust)
    iam.delete_role_permissions_boundary(**role_argument)
    iam.detach_role_policy(**role_argument, PolicyArn=expected_state[2][0]["PolicyArn"])
    iam.delete_role_policy(**role_argument, PolicyName=expected_state[3][0])
    [association] = cluster.eks.associations.values()
    association.fields["roleArn"] += "-other"
    fleet.run_checked("retry", "dev-1")
    assert read_role_state() == expected_state

    fleet.run_checked("let-go", "dev-1", "--remove", "--yes")
    assert fleet.get_phase_and_reason("dev-1") == ("Removed", None)
    assert list_roles(sandbox) == []
    assert cluster.eks.associations == {}
    assert cluster.eks.addons == {}
    assert get_crossplane_deployment(cluster) is None
    assert not any("crossboot-member" in principal for principal in cluster.eks.access_entries)
