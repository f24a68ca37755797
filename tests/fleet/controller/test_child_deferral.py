"""A child that EKS reports before its hub does gets the profile of a child."""

import time
from dataclasses import replace

import pytest

from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.controller.child_deferral import HUB_VERDICT_TIMEOUT_SECONDS
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.support.hub import (
    EKS_CLUSTER_KIND,
    FakeHub,
    build_kubeconfig,
    build_setting_config_map,
    get_child_outcome,
    get_setting_value,
    run_sweep,
    write_fleet,
    write_hub_fleet,
)
from tests.support.polling import wait_until

soak = pytest.mark.soak
LEGACY_EKS_KIND = ("eks.aws.crossplane.io/v1beta1", "Cluster")
PROVIDER_TAGS = {"crossplane-kind": "cluster.eks.aws.m.upbound.io", "crossplane-name": "web"}
DEFERRED = ("Waiting", "ChildNotReady")
HUB_PROFILE = {"name": "hub", "match": {"names": ["hub"]}, "hub": True}


@pytest.fixture
def hub(sandbox):
    return FakeHub(sandbox.create_cluster("hub", compute="nodes", node_count=0))


def publish_hub_fleet(fleet):
    """Publish the profiles `a` for the children in that namespace, `hub` and `default`."""
    directory = write_hub_fleet(
        fleet.directory,
        [build_setting_config_map("hub")],
        {"a": [build_setting_config_map("a")]},
        default_documents=[build_setting_config_map("default")],
    )
    fleet.publish_directory(directory)


def publish_profiles(fleet, *profiles):
    documents = {
        profile["name"]: [build_setting_config_map(profile["name"])] for profile in profiles
    }
    fleet.publish_directory(write_fleet(fleet.directory, profiles, documents))


def create_reported_cluster(fleet, tags=None):
    """Create the EKS cluster `web`, and deliver the event that reports it."""
    cluster = fleet.sandbox.create_cluster("web", tags=tags, compute="nodes", node_count=0)
    fleet.send_event(cluster.eks.events.build_creation_succeeded())
    return cluster


def mark_resource_ready(hub, cluster, namespace="a", metadata=None):
    hub.add_managed_resource(
        EKS_CLUSTER_KIND,
        "web",
        namespace,
        build_kubeconfig(cluster),
        {"arn": cluster.eks.arn},
        metadata,
        forProvider={"region": HOME_REGION},
    )


def list_applied_profiles(cluster):
    return [name for name in ("a", "default") if get_setting_value(cluster, name)]


def expire_verdict_timeout():
    client = FleetClient("crossboot", None)

    def backdate_deferral(record):
        deferred_since = record.status.deferred_since - HUB_VERDICT_TIMEOUT_SECONDS
        return replace(record, status=replace(record.status, deferred_since=deferred_since))

    client.installation.table.update_record(client.get_record("web"), backdate_deferral)


def test_child_reported_by_eks_first_never_gets_default_profile(fleet, hub):
    publish_hub_fleet(fleet)
    hub.add_pending_eks_resource("web", "a")
    child = create_reported_cluster(fleet, PROVIDER_TAGS)
    expire_verdict_timeout()
    fleet.send_event(child.eks.events.build_creation_succeeded())
    assert get_child_outcome(fleet, "web") == DEFERRED
    assert f"the hub {hub.cluster.eks.arn} created it" in fleet.get_status("web")["message"]
    assert not child.list_writes()

    mark_resource_ready(hub, child)
    run_sweep(fleet)
    assert get_child_outcome(fleet, "web") == ("Ready", None)
    assert list_applied_profiles(child) == ["a"]


def test_ordinary_cluster_is_enrolled_without_a_sweep_and_is_not_moved_later(fleet, hub):
    publish_hub_fleet(fleet)
    cluster = create_reported_cluster(fleet)
    assert list_applied_profiles(cluster) == ["default"]

    mark_resource_ready(hub, cluster)
    run_sweep(fleet)
    status = fleet.get_status("web")
    assert (status["hub"], status["profile"]) == (hub.cluster.eks.arn, "default")


@pytest.mark.parametrize(
    "tags", [{}, pytest.param(PROVIDER_TAGS, marks=soak)], ids=["untagged", "tagged"]
)
def test_tenant_can_neither_delay_nor_move_cluster_by_naming_it(fleet, hub, tags):
    publish_hub_fleet(fleet)
    metadata = {"annotations": {"crossplane.io/external-name": "web"}}
    hub.add_pending_eks_resource("impostor", "a", metadata=metadata)
    cluster = create_reported_cluster(fleet, tags)
    assert list_applied_profiles(cluster) == ["default"]

    kubeconfig, at_provider = build_kubeconfig(cluster, "guessed"), {"arn": cluster.eks.arn}
    hub.add_managed_resource(EKS_CLUSTER_KIND, "impostor", "a", kubeconfig, at_provider, metadata)
    run_sweep(fleet)
    status = fleet.get_status(cluster.eks.arn)
    assert (status["phase"], status["hub"], status["profile"]) == ("Ready", None, "default")


@soak
def test_resource_newer_than_tagged_cluster_does_not_delay_it(fleet, sandbox, hub):
    publish_hub_fleet(fleet)
    cluster = sandbox.create_cluster("web", tags=PROVIDER_TAGS, compute="nodes", node_count=0)
    # A creationTimestamp has whole seconds.
    wait_until(lambda: time.time() > cluster.eks.created_at.timestamp() + 1)
    hub.add_pending_eks_resource("web", "a")
    fleet.send_event(cluster.eks.events.build_creation_succeeded())
    assert list_applied_profiles(cluster) == ["default"]


def test_unreachable_hub_delays_untagged_cluster_until_timeout_and_moves_it_later(fleet, hub):
    publish_hub_fleet(fleet)
    hub.add_pending_eks_resource("web", "a")
    hub.cluster.disable_endpoint("refuse")
    child = fleet.sandbox.create_cluster("web", compute="nodes", node_count=0)
    # The hub's run retries until the endpoint is restored, so the deployment is never idle.
    client = FleetClient("crossboot", None)
    fleet.deployment.send_event(child.eks.events.build_creation_succeeded())
    wait_until(lambda: client.get_record("hub").status.reason == "Unreachable")
    assert "has not been listed" in client.get_record("web").status.message
    assert not child.list_writes()

    expire_verdict_timeout()
    fleet.deployment.send_event(child.eks.events.build_creation_succeeded())
    wait_until(lambda: list_applied_profiles(child) == ["default"])

    hub.cluster.restore_endpoint()
    mark_resource_ready(hub, child)
    fleet.deployment.wait_until_idle()
    run_sweep(fleet)
    assert (fleet.get_status("web")["profile"], list_applied_profiles(child)) == ("a", ["a"])


@soak
def test_tagged_cluster_waits_for_paused_hub_until_it_is_moved(fleet, hub):
    publish_hub_fleet(fleet)
    fleet.run_checked("pause", "hub")
    cluster = create_reported_cluster(fleet, PROVIDER_TAGS)
    expire_verdict_timeout()
    fleet.send_event(cluster.eks.events.build_creation_succeeded())
    assert get_child_outcome(fleet, "web") == DEFERRED

    fleet.publish_directory(fleet.directory, "--move", "web")
    assert list_applied_profiles(cluster) == ["default"]


@soak
def test_cluster_scoped_resource_defers_untagged_cluster_until_it_is_deleted(fleet, hub):
    children = {"name": "a", "match": {"hubs": ["hub"]}}
    publish_profiles(fleet, children, HUB_PROFILE, {"name": "default"})
    hub.add_pending_eks_resource("web", None, LEGACY_EKS_KIND)
    cluster = create_reported_cluster(fleet)
    assert get_child_outcome(fleet, "web") == DEFERRED

    hub.api.delete_object(*LEGACY_EKS_KIND, "web")
    run_sweep(fleet)
    assert list_applied_profiles(cluster) == ["default"]


@soak
def test_child_waits_for_profile_that_matches_its_labels(fleet, hub):
    labeled = {"name": "a", "match": {"tags": {"team": "a"}}}
    publish_profiles(fleet, HUB_PROFILE, labeled, {"name": "default"})
    metadata = {"labels": {"team": "a"}}
    hub.add_pending_eks_resource("web", "a", metadata=metadata)
    child = create_reported_cluster(fleet, PROVIDER_TAGS)
    assert get_child_outcome(fleet, "web") == DEFERRED

    mark_resource_ready(hub, child, metadata=metadata)
    run_sweep(fleet)
    assert list_applied_profiles(child) == ["a"]


@soak
def test_child_with_the_same_profile_either_way_is_not_delayed(fleet, hub):
    publish_hub_fleet(fleet)
    hub.add_pending_eks_resource("web", "unmatched")
    assert list_applied_profiles(create_reported_cluster(fleet, PROVIDER_TAGS)) == ["default"]


@pytest.mark.parametrize("hub_profiles", [[], [HUB_PROFILE]], ids=["no-profile", "no-cluster"])
def test_fleet_without_hub_enrolls_cluster_on_its_event(fleet, hub_profiles):
    labeled = {"name": "a", "match": {"tags": {"team": "a"}}}
    default = {"name": "default", "match": {"accounts": [HOME_ACCOUNT]}}
    publish_profiles(fleet, *hub_profiles, labeled, default)
    assert list_applied_profiles(create_reported_cluster(fleet, PROVIDER_TAGS)) == ["default"]


def test_first_publish_defers_existing_child_and_wait_includes_it(fleet, sandbox, hub):
    hub.add_pending_eks_resource("web", "a")
    child = sandbox.create_cluster("web", tags=PROVIDER_TAGS, compute="nodes", node_count=0)
    publish_hub_fleet(fleet)
    assert get_child_outcome(fleet, "web") == DEFERRED
    assert not child.list_writes()
    result = fleet.run_command("wait", "--timeout", "0")
    assert result.exit_code != 0
    assert "1 of 2 are not Ready" in result.stderr

    mark_resource_ready(hub, child)
    run_sweep(fleet)
    assert list_applied_profiles(child) == ["a"]
