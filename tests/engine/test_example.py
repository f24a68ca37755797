"""Test the lifecycle of the example fleet's stacks in one cluster.

The tests run in order, and the last two remove the stacks.
"""

import json

import pytest

from tests.support.cli import copy_example
from tests.support.cluster_objects import PACKAGE_API_VERSION, is_condition_true
from tests.support.documents import S3_POLICY_ARN, SQS_POLICY_ARN, build_document
from tests.support.harness import INVENTORY_REF, LEASE_REF, create_harness, get_step_diff
from tests.support.polling import wait_until

SERVICE_ACCOUNT = "crossplane-system", "dev-1-crossplane-aws"
S3_PROVIDER_STEP = "Provider.pkg.crossplane.io/crossplane-contrib-provider-aws-s3"
CROSSPLANE_STEP = "Release/crossplane-system/crossplane"


@pytest.fixture(scope="module")
def harness(shared_sandbox):
    with create_harness(shared_sandbox, tags={"team": "platform"}) as harness:
        harness.example = copy_example("fleet", harness.directory / "fleet", harness.sandbox)
        with harness.assert_no_writes(allow_rendering=True):
            harness.first_plan = harness.run_plan(harness.example)
        harness.first_apply = harness.run_apply(harness.example)
        yield harness


def test_first_plan_lists_the_steps_that_the_first_apply_creates(harness):
    assert harness.first_apply.json["phase"] == "Ready"
    assert {step["action"] for step in harness.first_plan.steps.values()} == {"created"}
    assert harness.first_plan.steps.keys() == harness.first_apply.steps.keys()
    assert harness.first_apply.steps[CROSSPLANE_STEP]["action"] == "created"
    assert harness.api.get_object(*LEASE_REF) is None


def test_all_packages_are_healthy_and_crossplane_runs_on_its_node_pool(harness):
    packages = harness.api.list_objects(PACKAGE_API_VERSION, "Provider") + harness.api.list_objects(
        PACKAGE_API_VERSION, "Function"
    )
    assert len(packages) == 6
    assert all(is_condition_true(harness.cluster, package, "Healthy") for package in packages)
    [pod] = harness.api.list_objects("v1", "Pod", "crossplane-system", "app=crossplane")
    node = harness.api.get_object("v1", "Node", pod["spec"]["nodeName"])
    assert node["metadata"]["labels"]["workload-type"] == "crossplane"


def test_role_trusts_one_service_account_of_one_cluster_and_the_pods_assume_it(harness):
    [role] = harness.list_roles()
    [statement] = role["AssumeRolePolicyDocument"]["Statement"]
    assert statement["Principal"] == {"Service": "pods.eks.amazonaws.com"}
    assert statement["Condition"]["StringEquals"] == {
        "aws:RequestTag/eks-cluster-arn": harness.cluster.eks.arn,
        "aws:RequestTag/kubernetes-namespace": SERVICE_ACCOUNT[0],
        "aws:RequestTag/kubernetes-service-account": SERVICE_ACCOUNT[1],
    }
    assert harness.list_attached_policies(role) == [S3_POLICY_ARN, SQS_POLICY_ARN]
    assert harness.cluster.eks.find_role_arn(*SERVICE_ACCOUNT) == role["Arn"]
    assert [harness.cluster.find_pod_role_arn(pod) for pod in harness.list_provider_pods()] == [
        role["Arn"]
    ] * 3
    assert not harness.cluster.eks.addons


def test_console_has_a_healthy_record_of_the_cluster(harness):
    [record] = harness.sandbox.console.clusters
    assert (record.name, record.tags["team"], record.healthy) == ("dev-1", "platform", True)


def test_second_reconciliation_writes_nothing_and_does_not_run_helm(harness):
    with harness.assert_no_writes():
        second_apply = harness.run_apply(harness.example)
        harness.run_plan(harness.example, code=0)
        harness.run_prune(harness.example)
    assert {step["action"] for step in second_apply.steps.values()} == {"unchanged"}


def test_added_fields_and_agent_self_updates_are_not_drift(harness):
    [role], [record] = harness.list_roles(), harness.sandbox.console.clusters
    harness.iam.tag_role(RoleName=role["RoleName"], Tags=[{"Key": "cost", "Value": "42"}])
    record.tags["tier"] = "gold"
    record.rotate_token()
    crossplane = harness.get_object("Deployment", "crossplane", "crossplane-system")
    harness.patch_object(
        crossplane, {"metadata": {"labels": {"team": "a"}}, "spec": {"minReadySeconds": 0}}
    )
    agent = harness.get_object("Deployment", "deployment-operator", "plrl-deploy-operator")
    harness.patch_object(agent, {"metadata": {"labels": {"app.kubernetes.io/version": "0.7.0"}}})
    with harness.assert_no_writes():
        harness.run_apply(harness.example)


def test_drift_in_aws_is_planned_and_repaired(harness):
    [role] = harness.list_roles()
    role_name, [association] = role["RoleName"], harness.cluster.eks.associations.values()
    trust_all_statement = {"Effect": "Allow", "Principal": {"AWS": "*"}, "Action": "sts:AssumeRole"}
    trust_policy = json.dumps({"Version": "2012-10-17", "Statement": [trust_all_statement]})
    harness.iam.update_assume_role_policy(RoleName=role_name, PolicyDocument=trust_policy)
    harness.iam.detach_role_policy(RoleName=role_name, PolicyArn=SQS_POLICY_ARN)
    allow_all_statement = '{"Effect": "Allow", "Action": "*", "Resource": "*"}'
    policy = f'{{"Version": "2012-10-17", "Statement": [{allow_all_statement}]}}'
    harness.iam.put_role_policy(RoleName=role_name, PolicyName="extra", PolicyDocument=policy)
    association.fields["roleArn"] = "arn:aws:iam::111122223333:role/other"

    plan_steps = harness.run_plan(harness.example).steps
    assert get_step_diff(plan_steps[f"IamRole/{role_name}"])["policyArns"][0] == [S3_POLICY_ARN]
    assert (
        get_step_diff(plan_steps["PodIdentity/" + "/".join(SERVICE_ACCOUNT)])["roleArn"][1]
        == role["Arn"]
    )
    harness.run_apply(harness.example)
    assert harness.list_roles()[0]["AssumeRolePolicyDocument"] == role["AssumeRolePolicyDocument"]
    assert harness.list_attached_policies(role) == [S3_POLICY_ARN, SQS_POLICY_ARN]
    assert harness.iam.list_role_policies(RoleName=role_name)["PolicyNames"] == []
    assert harness.cluster.eks.find_role_arn(*SERVICE_ACCOUNT) == role["Arn"]


def test_pod_created_before_its_association_is_recreated(harness):
    harness.cluster.eks.associations.clear()
    harness.delete_object(harness.list_provider_pods("s3")[0])
    [pod_without_credentials] = wait_until(
        lambda: [
            pod
            for pod in harness.list_provider_pods("s3")
            if "AWS_CONTAINER" not in str(pod["spec"])
        ]
    )
    harness.sandbox.delays.association = 0.5
    harness.run_apply(harness.example)
    harness.clear_faults()
    [pod] = harness.list_provider_pods("s3")
    assert pod["metadata"]["uid"] != pod_without_credentials["metadata"]["uid"]
    assert harness.cluster.find_pod_role_arn(pod) == harness.list_roles()[0]["Arn"]


def test_drifted_release_objects_are_repaired_without_helm(harness):
    harness.delete_object(harness.get_object("Service", "crossplane-webhooks", "crossplane-system"))
    rbac_manager = harness.get_object("Deployment", "crossplane-rbac-manager", "crossplane-system")
    harness.patch_object(rbac_manager, {"spec": {"replicas": 0}})
    diff = get_step_diff(harness.run_plan(harness.example).steps[CROSSPLANE_STEP])
    assert diff == {
        "Service/crossplane-system/crossplane-webhooks": (None, "present"),
        "Deployment.apps/crossplane-system/crossplane-rbac-manager spec.replicas": (0, 1),
    }
    helm_invocations = harness.list_helm_invocations()
    harness.run_apply(harness.example)
    assert harness.get_object("Service", "crossplane-webhooks", "crossplane-system")
    rbac_manager = harness.get_object("Deployment", "crossplane-rbac-manager", "crossplane-system")
    assert rbac_manager["status"]["availableReplicas"] == 1
    assert harness.list_helm_invocations() == helm_invocations


def test_provider_with_managed_resources_is_kept_with_its_dependencies(harness):
    spec = {"forProvider": {"region": "eu-west-1"}}
    bucket = build_document(
        "s3.aws.m.upbound.io/v1beta1", "Bucket", "unmanaged", "default", spec=spec
    )
    harness.api.wait_until_served(bucket["apiVersion"], "Bucket")
    harness.api.apply_object(bucket)
    wait_until(lambda: is_condition_true(harness.cluster, bucket, "Ready"))

    result = harness.run_remove(harness.example, code=1)
    assert result.json["phase"] == "Blocked"
    assert result.steps[S3_PROVIDER_STEP]["reason"] == "WouldDestroy"
    assert (
        "Bucket.s3.aws.m.upbound.io/default/unmanaged" in result.steps[S3_PROVIDER_STEP]["message"]
    )
    assert (
        harness.cluster.find_pod_role_arn(harness.list_provider_pods("s3")[0])
        == harness.list_roles()[0]["Arn"]
    )
    assert harness.list_release_statuses("crossplane") == ["deployed"]
    assert harness.api.get_object("karpenter.sh/v1", "NodePool", "hops-crossplane")
    assert is_condition_true(harness.cluster, bucket, "Synced")
    assert ("s3.aws.Bucket", "unmanaged") in harness.sandbox.cloud.resources
    assert not harness.sandbox.console.clusters

    harness.delete_object(bucket)
    wait_until(lambda: not harness.api.list_objects(bucket["apiVersion"], "Bucket"))


def test_remove_all_needs_no_documents_and_deletes_the_node_pool_after_crossplane(harness):
    harness.run_remove("--all")
    deleted_resources = [
        write.resource for write in harness.cluster.list_writes() if write.verb == "delete"
    ]
    last_index = {resource: index for index, resource in enumerate(deleted_resources)}
    assert (
        last_index["providers"]
        < last_index["deployments"]
        < last_index["secrets"]
        < last_index["nodepools"]
    )
    assert not harness.list_roles()
    assert not harness.cluster.eks.associations
    assert not harness.api.list_objects(PACKAGE_API_VERSION, "ProviderRevision")
    assert not harness.api.get_object("karpenter.sh/v1", "NodePool", "hops-crossplane")
    assert not harness.get_object("Namespace", "crossplane-system")
    assert not harness.get_object("Namespace", "plrl-deploy-operator")
    assert harness.api.get_object(*INVENTORY_REF) is harness.api.get_object(*LEASE_REF) is None
    with harness.assert_no_writes():
        harness.run_remove(harness.example, "--all")
