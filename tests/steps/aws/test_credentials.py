"""Test that provider pods get AWS credentials with each compute type."""

import pytest

from crossboot.steps.context import Overrides
from tests.support.documents import (
    build_aws_provider_stack,
    build_config_map,
    build_crossplane_stack,
    build_document,
)
from tests.support.harness import INVENTORY_REF, ClusterHarness
from tests.support.polling import wait_until

ADDON = "eks-pod-identity-agent"
ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"


def list_oidc_providers(harness):
    return harness.iam.list_open_id_connect_providers()["OpenIDConnectProviderList"]


def test_apply_waits_for_nodes_and_then_installs_the_pod_identity_addon(sandbox):
    harness = ClusterHarness(sandbox, compute="nodes", node_count=0)
    report = harness.apply_until_reason(
        "NoNodes",
        build_crossplane_stack(),
        build_aws_provider_stack(),
        build_config_map("independent"),
    )
    assert (report["phase"], report["reason"]) == ("Waiting", "NoNodes")
    assert "Add nodes" in report["message"]
    assert harness.get_object("ConfigMap", "independent")

    harness.cluster.add_nodes()
    harness.run_apply(build_crossplane_stack(), build_aws_provider_stack())
    [role], [pod] = harness.list_roles(), harness.list_provider_pods()
    assert harness.cluster.eks.addons[ADDON].status == "ACTIVE"
    assert harness.cluster.find_pod_role_arn(pod) == role["Arn"]
    assert harness.list_release_statuses("crossplane") == ["deployed"]

    assert (
        harness.run_plan(build_crossplane_stack(), "--prune").steps[f"Addon/{ADDON}"]["action"]
        == "deleted"
    )
    eks = sandbox.aws.get_client("eks")
    unmanaged_association = {"clusterName": "dev-1", "namespace": "web", "serviceAccount": "app"}
    eks.create_pod_identity_association(**unmanaged_association, roleArn=role["Arn"])
    assert (
        "web/app"
        in harness.run_prune(build_crossplane_stack(), code=1).steps[f"Addon/{ADDON}"]["message"]
    )
    assert (harness.list_roles(), list(harness.cluster.eks.addons)) == ([], [ADDON])
    harness.run_prune(build_crossplane_stack(), "--destroy", f"Addon/{ADDON}")
    assert not harness.cluster.eks.addons
    assert len(harness.cluster.eks.associations) == 1


def test_fargate_pods_assume_the_role_through_the_oidc_provider(sandbox):
    harness = ClusterHarness(sandbox, compute="fargate")
    harness.run_apply(build_crossplane_stack(), build_aws_provider_stack())
    [role], [pod], [oidc_provider] = (
        harness.list_roles(),
        harness.list_provider_pods(),
        list_oidc_providers(harness),
    )
    [statement] = role["AssumeRolePolicyDocument"]["Statement"]
    host = harness.cluster.eks.issuer.removeprefix("https://")
    assert statement["Principal"] == {"Federated": oidc_provider["Arn"]}
    assert statement["Condition"]["StringEquals"] == {
        f"{host}:sub": "system:serviceaccount:crossplane-system:dev-1-crossplane-aws",
        f"{host}:aud": "sts.amazonaws.com",
    }
    assert harness.cluster.find_pod_role_arn(pod) == role["Arn"]
    assert not harness.cluster.eks.associations
    assert not harness.cluster.eks.addons

    # The pod must be recreated, or it would keep the pruned role.
    harness.run_prune(build_crossplane_stack(), build_aws_provider_stack(rolePrefix="new-"))
    [role], [pod] = harness.list_roles(), harness.list_provider_pods()
    assert role["RoleName"].startswith("new-")
    assert harness.cluster.find_pod_role_arn(pod) == role["Arn"]

    assert (
        harness.run_plan(build_crossplane_stack(), "--prune").steps["OidcProvider"]["action"]
        == "deleted"
    )
    metadata = {"annotations": {ROLE_ANNOTATION: "arn:aws:iam::111122223333:role/unmanaged"}}
    unmanaged_account = harness.api.apply_object(
        build_document("v1", "ServiceAccount", "unmanaged", metadata=metadata)
    )
    assert (
        harness.run_prune(build_crossplane_stack(), code=1).steps["OidcProvider"]["reason"]
        == "WouldDestroy"
    )
    harness.delete_object(unmanaged_account)
    harness.run_prune(build_crossplane_stack())
    assert (harness.list_roles(), list_oidc_providers(harness)) == ([], [])


@pytest.mark.soak
def test_switching_to_irsa_deletes_the_association_and_switching_back_recreates_it(sandbox):
    harness = ClusterHarness(sandbox)
    harness.run_apply(build_crossplane_stack(), build_aws_provider_stack())
    irsa_stack = build_aws_provider_stack()
    irsa_stack["spec"]["source"] = "IRSA"
    for stack, association_count in ((irsa_stack, 0), (build_aws_provider_stack(), 1)):
        harness.run_prune(build_crossplane_stack(), stack)
        [role], [pod] = harness.list_roles(), harness.list_provider_pods()
        assert harness.cluster.find_pod_role_arn(pod) == role["Arn"]
        assert len(harness.cluster.eks.associations) == association_count


@pytest.mark.soak
def test_inventory_restored_into_another_cluster_deletes_nothing_of_the_original(sandbox):
    harness = ClusterHarness(sandbox)
    engine, steps = harness.create_engine(build_aws_provider_stack())
    engine.apply_steps([step for step in steps if step.kind == "IamRole"])
    restored_harness = ClusterHarness(sandbox, name="copy", eks=False)
    inventory = harness.api.get_object(*INVENTORY_REF)
    restored_harness.api.apply_object(
        inventory | {"metadata": {"name": INVENTORY_REF[2], "namespace": INVENTORY_REF[3]}}
    )
    assert (
        "cannot verify that the cluster is"
        in restored_harness.run_remove("--all", code=1).json["message"]
    )
    assert len(harness.list_roles()) == 1


@pytest.mark.soak
def test_karpenter_node_pool_uses_ec2_node_class_and_unmanaged_addon_is_kept(sandbox):
    harness = ClusterHarness(sandbox, compute="karpenter")
    harness.create_unmanaged_namespaces("crossplane-system")
    sandbox.aws.get_client("eks").create_addon(clusterName="dev-1", addonName=ADDON)
    harness.run_apply(build_crossplane_stack(node_pool_enabled=True), build_aws_provider_stack())
    pool = harness.api.get_object("karpenter.sh/v1", "NodePool", "hops-crossplane")
    assert pool["spec"]["template"]["spec"]["nodeClassRef"]["kind"] == "EC2NodeClass"
    [pod] = harness.api.list_objects("v1", "Pod", "crossplane-system", "app=crossplane")
    node = harness.api.get_object("v1", "Node", pod["spec"]["nodeName"])
    assert node["metadata"]["labels"]["workload-type"] == "crossplane"
    harness.run_remove("--all")
    assert list(harness.cluster.eks.addons) == [ADDON]
    wait_until(lambda: not harness.api.list_objects("apps/v1", "Deployment"))


def test_unmanaged_role_and_association_are_not_modified_until_adopted(sandbox):
    harness = ClusterHarness(sandbox)
    trust = (
        '{"Statement": [{"Effect": "Allow", "Action": "sts:*",'
        ' "Principal": {"Service": "pods.eks.amazonaws.com"}}]}'
    )
    _, steps = harness.create_engine(build_aws_provider_stack())
    role, association = (
        next(step for step in steps if step.kind == kind) for kind in ("IamRole", "PodIdentity")
    )
    harness.iam.create_role(RoleName=role.name, Path="/crossboot/", AssumeRolePolicyDocument=trust)
    account = {"namespace": association.namespace, "serviceAccount": association.service_account}
    sandbox.aws.get_client("eks").create_pod_identity_association(
        clusterName="dev-1", roleArn=role.arn, **account
    )
    plan_steps = harness.run_plan(build_aws_provider_stack(), code=1).steps
    assert plan_steps[role.id]["reason"] == plan_steps[association.id]["reason"] == "NotOurs"
    with harness.assert_no_writes():
        harness.run_remove(build_aws_provider_stack())

    engine, _ = harness.create_engine(build_aws_provider_stack())
    engine.context.overrides = Overrides(adopt=("*",))
    assert engine.apply_steps([role, association]).phase == "Ready"
    assert harness.list_attached_policies({"RoleName": role.name}) == list(role.policy_arns)
    harness.run_remove(build_aws_provider_stack())
    assert (harness.list_roles(), harness.cluster.eks.associations) == ([], {})
