"""Local commands run on a hub and on its children."""

import json
import subprocess
import sys

import pytest

from crossboot_sandbox.aws.identities import HOME_ACCOUNT
from tests.support.cli import CommandResult, copy_example, run_crossboot
from tests.support.cluster_objects import apply_object
from tests.support.fleet import MEMBER_ACCOUNT_ID
from tests.support.hub import (
    AGENT_NAMESPACE,
    AKS_CLUSTER_KIND,
    EKS_CLUSTER_KIND,
    FakeHub,
    build_cluster_claim,
    build_cluster_registration,
    build_console_stack,
    build_crossplane_stacks,
    build_kubeconfig,
    build_manifest,
    build_setting_config_map,
    create_organizational_unit,
    find_console_cluster,
    get_setting_value,
    verify_claimed_cluster,
    write_documents_file,
    write_fleet,
    write_hub_fleet,
)

soak = pytest.mark.soak


@soak
@pytest.mark.parametrize("cloud", ["aws", "azure", "google"])
def test_claimed_cluster_is_destroyed_only_after_confirmation(sandbox, tmp_path, cloud):
    hub, stacks = sandbox.create_cluster("hub"), build_crossplane_stacks(sandbox, cloud)
    directory, key = tmp_path / "fleet", tmp_path / "key.json"
    key.write_text(sandbox.google_key)
    hub_arguments = directory, "--hub", "--eks", "hub", "--google-key", key

    write_hub_fleet(
        directory, [*stacks, build_cluster_claim(cloud)], {"teams": [build_console_stack(sandbox)]}
    )
    applied = run_crossboot("apply", *hub_arguments, "-o", "json")
    assert applied.exit_code == 0, applied
    child = verify_claimed_cluster(sandbox, hub, *applied.json["claims"])
    assert applied.steps["teams/orders:Agent"]["action"] == "created"
    planned = run_crossboot("plan", *hub_arguments)
    assert planned.exit_code == 0, planned
    assert f"clusterName: {child.name}, controlPlaneStatus: Available" in planned.stdout

    resources, writes = set(sandbox.cloud.resources), child.list_writes()
    write_hub_fleet(directory, stacks, {"teams": [build_console_stack(sandbox)]})
    pruned = run_crossboot("apply", *hub_arguments, "--prune", "--yes", "-o", "json")
    assert (pruned.exit_code, pruned.json["reason"]) == (1, "WouldDestroy")
    assert (set(sandbox.cloud.resources), child.list_writes()) == (resources, writes)
    assert find_console_cluster(sandbox, child)

    if cloud == "google":
        write_hub_fleet(
            directory,
            [*stacks, build_cluster_claim(cloud)],
            {"teams": [build_console_stack(sandbox)]},
        )
    command = ["remove"] if cloud == "google" else ["apply", "--prune"]
    destroyed = run_crossboot(*command, *hub_arguments, "--yes", "--destroy", "ClusterClaim/orders")
    assert destroyed.exit_code == 0, destroyed
    assert child.is_deleted
    assert not sandbox.cloud.resources
    assert not sandbox.console.clusters


def test_plural_crossplane_cluster_sets_handle_tags_bindings_and_agent_values(sandbox, tmp_path):
    hub = FakeHub(sandbox.create_cluster("hub", eks=False))
    child, directory = (
        sandbox.create_cluster("web", eks=False),
        copy_example("registration", tmp_path, sandbox),
    )
    legacy_kind = "containerservice.azure.upbound.io/v1beta1", "KubernetesCluster"
    user = sandbox.console.add_user("reader@example.com")
    readers, admins = map(sandbox.console.add_group, ("readers", "admins"))
    hub_arguments = (
        "--kubeconfig",
        hub.cluster.kubeconfig,
        "--cluster",
        "hub",
        "--account",
        HOME_ACCOUNT,
        "-ojson",
    )
    assert (
        run_crossboot("plan", directory, *hub_arguments).steps["web"]["reason"] == "ChildNotReady"
    )

    hub.apply_secret("team", "connection", kubeconfig=build_kubeconfig(child))
    hub.add_managed_resource(
        legacy_kind, "web", None, publishConnectionDetailsTo={"name": "connection"}
    )
    hub.apply_secret("team", "console", token=sandbox.console.token)
    hub.apply_secret("team", "values", agent="{replicaCount: 2, second: secret}")
    values = {"agent": "{replicaCount: 3, second: map, first: map}"}
    apply_object(hub.cluster, "v1", "ConfigMap", "values", "team", data=values)
    applied = run_crossboot("apply", directory, *hub_arguments)
    assert applied.exit_code == 0, applied
    assert sandbox.console.token not in applied.stdout + applied.stderr

    record, service_account = find_console_cluster(sandbox, child), sandbox.console.service_account
    assert (record.name, record.handle, record.healthy) == ("web", "web-eu", True)
    assert (record.tags["env"], record.metadata["cost"]) == ("prod", {"centre": 7})
    assert get_principal_ids(record.read_bindings) == {user.id, readers.id}
    assert get_principal_ids(record.write_bindings) == {admins.id, service_account.id}
    expected_values = {"replicaCount": 1, "second": "secret", "first": "map"}
    assert expected_values.items() <= get_agent_values(sandbox, child).items()

    # Without a ConsoleStack, the Console URL comes from the agent's release on the hub.
    bindings = {"read": [{"UserID": user.id}], "write": [{"groupID": readers.id, "id": "7"}]}
    path = write_documents_file(
        tmp_path / "web.yaml",
        build_cluster_registration(legacy_kind, "web", "team", cluster={"bindings": bindings}),
    )
    assert run_crossboot("apply", path, "--hub", *hub_arguments).exit_code == 0
    assert (record.handle, "env" in record.tags) == ("web", False)
    assert get_principal_ids(record.read_bindings) == {user.id}
    assert get_principal_ids(record.write_bindings) == {readers.id, service_account.id}


def get_principal_ids(bindings):
    return {binding.user_id or binding.group_id for binding in bindings}


def get_agent_values(sandbox, cluster):
    command = [
        sandbox.env["CROSSBOOT_HELM"],
        "get",
        "values",
        "deploy-operator",
        "-n",
        AGENT_NAMESPACE,
        "-ojson",
    ]
    return json.loads(subprocess.check_output([*command, "--kubeconfig", cluster.kubeconfig]))


def test_reference_to_non_cluster_kind_is_rejected(tmp_path):
    path = write_documents_file(
        tmp_path / "hub.yaml",
        build_cluster_registration((AKS_CLUSTER_KIND[0], "Cluster"), "web", "team"),
    )
    result = run_crossboot("validate", path, "--hub")
    assert result.exit_code == 2
    assert "spec.crossplaneClusterRef: must be a cluster's managed resource" in result.stderr


def test_validate_lists_providers_missing_from_hub(tmp_path):
    crossplane = build_manifest("aws.hops.ops.com.ai/v1alpha1", "CrossplaneStack", "crossplane")
    result = run_crossboot(
        "validate",
        write_documents_file(tmp_path / "hub.yaml", crossplane, build_cluster_claim("aws")),
        "--hub",
    )
    for service in ("ec2", "eks", "iam"):
        assert f"provider-aws-{service}" in result.stdout + result.stderr


@soak
def test_profile_is_applied_once_per_child_and_only_with_verified_arn(sandbox, tmp_path):
    hub = FakeHub(sandbox.create_cluster("hub", compute="nodes", node_count=0))
    eks = sandbox.create_cluster("eks", compute="nodes", node_count=0)
    other = sandbox.create_cluster("other", eks=False, node_count=0)
    hub.add_managed_resource(
        EKS_CLUSTER_KIND, "eks", "a", build_kubeconfig(eks), {"arn": eks.eks.arn}
    )
    hub.add_managed_resource(
        EKS_CLUSTER_KIND, "eks-again", "a", build_kubeconfig(eks), {"arn": eks.eks.arn}
    )
    hub.add_managed_resource(
        EKS_CLUSTER_KIND, "forged-arn", "b", build_kubeconfig(other), {"arn": eks.eks.arn}
    )
    hub.add_managed_resource(AKS_CLUSTER_KIND, "unmatched", "c", build_kubeconfig(other))
    directory = write_hub_fleet(
        tmp_path,
        [build_setting_config_map("hub")],
        dict.fromkeys("ab", (build_setting_config_map("arn", "${cluster.arn}"),)),
    )

    result = run_crossboot("apply", directory, "--eks", "hub", "-o", "json")
    assert get_setting_value(eks, "arn") == eks.eks.arn
    assert sum(step_id.endswith(":ConfigMap/arn") for step_id in result.steps) == 1
    assert (result.exit_code, result.steps["b/forged-arn"]["reason"]) == (1, "BadDocuments")
    assert not other.list_writes()


@soak
def test_demo_creates_and_registers_claimed_cluster():
    # moto's state is global to a process, so the demo runs in a subprocess.
    command = [sys.executable, "-m", "crossboot_cli", "demo", "--hub", "-o", "json"]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    result = CommandResult(process.returncode, process.stdout, process.stderr)
    assert (result.exit_code, result.json["phase"], result.json["profile"]) == (
        0,
        "Ready",
        "children",
    )
    assert "controlPlaneStatus: Available, nodePoolStatus: Available" in result.stderr
    assert {result.steps[step_id]["state"] for step_id in ("Agent", "Release/traefik/traefik")} == {
        "ready"
    }


@pytest.mark.parametrize("is_in_unit", [True, False])
def test_child_matches_organizational_units_of_its_account(sandbox, tmp_path, is_in_unit):
    unit_id = create_organizational_unit(sandbox, contains_home_account=is_in_unit)
    hub = FakeHub(sandbox.create_cluster("hub", compute="nodes", node_count=0))
    child = sandbox.create_cluster("web", compute="nodes", node_count=0)
    at_provider = {"arn": child.eks.arn}
    hub.add_managed_resource(EKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child), at_provider)
    directory = write_fleet_with_child_profiles(tmp_path, organizationalUnits=[unit_id])

    result = run_crossboot("apply", directory, "--eks", "hub")
    assert result.exit_code == 0, result
    assert get_setting_value(child, "profile") == ("specific" if is_in_unit else "fallback")


def test_child_is_blocked_if_unverifiable_account_decides_its_profile(sandbox, tmp_path):
    hub = FakeHub(sandbox.create_cluster("hub", compute="nodes", node_count=0))
    child = sandbox.create_cluster("web", MEMBER_ACCOUNT_ID, compute="nodes", node_count=0)
    at_provider = {"arn": child.eks.arn}
    hub.add_managed_resource(EKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child), at_provider)
    directory = write_fleet_with_child_profiles(tmp_path, accounts=[MEMBER_ACCOUNT_ID])

    result = run_crossboot("apply", directory, "--eks", "hub", "-o", "json")
    assert (result.exit_code, result.steps["a/web"]["state"]) == (1, "blocked")
    assert f"account {MEMBER_ACCOUNT_ID}" in result.steps["a/web"]["message"]
    assert not child.list_writes()


def write_fleet_with_child_profiles(directory, **specific_match):
    profiles = [
        {"name": "hub", "match": {"names": ["hub"]}, "hub": True},
        {"name": "specific", "match": {"hubs": ["hub"]} | specific_match},
        {"name": "fallback", "match": {"hubs": ["hub"]}},
    ]
    names = [profile["name"] for profile in profiles]
    documents = {name: [build_setting_config_map("profile", name)] for name in names}
    return write_fleet(directory, profiles, documents, accounts=[HOME_ACCOUNT, MEMBER_ACCOUNT_ID])


def test_child_gets_the_same_default_console_handle_as_in_a_fleet(fleet, sandbox, tmp_path):
    hub = FakeHub(sandbox.create_cluster("hub", compute="nodes", node_count=0))
    child = sandbox.create_cluster("web", eks=False)
    hub.add_managed_resource(AKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child))
    directory = write_hub_fleet(
        tmp_path / "fleet", [build_setting_config_map("hub")], {"a": [build_console_stack(sandbox)]}
    )
    fleet.publish_directory(directory)
    fleet_handle = find_console_cluster(sandbox, child).handle
    for name in ("web", "hub"):
        fleet.run_checked("let-go", name, "--remove", "--yes")
    assert not sandbox.console.clusters

    result = run_crossboot("apply", directory, "--eks", "hub")
    assert result.exit_code == 0, result
    assert find_console_cluster(sandbox, child).handle == fleet_handle
