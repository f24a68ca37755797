"""A fleet creates, registers and destroys the cluster of a claim in a hub's profile."""

import pytest

from tests.support.hub import (
    build_cluster_claim,
    build_console_stack,
    build_crossplane_stacks,
    find_console_cluster,
    get_child_phases,
    get_child_statuses,
    run_sweep,
    verify_claimed_cluster,
    write_hub_fleet,
)

soak = pytest.mark.soak


def create_claimed_cluster(fleet, sandbox, directory, cloud):
    """Publish a claim. Return its cluster, and a function that publishes without the claim."""
    hub, stacks = sandbox.create_cluster("hub"), build_crossplane_stacks(sandbox, cloud)

    def publish_claims(*claims):
        key = {"googleServiceAccountKey": {"secretsManager": "crossboot/cloud"}}
        profiles = {"teams": [build_console_stack(sandbox)]}
        fleet.publish_directory(write_hub_fleet(directory, [*stacks, *claims], profiles, **key))

    publish_claims(build_cluster_claim(cloud))
    hub_status = fleet.get_status("hub")
    assert hub_status["phase"] == "Ready", hub_status
    child = verify_claimed_cluster(sandbox, hub, *hub_status["claims"])
    [status] = get_child_statuses(fleet).values()
    assert (status["name"], status["phase"], status["profile"]) == (child.name, "Ready", "teams")
    return child, publish_claims


@pytest.mark.parametrize(
    "cloud", [pytest.param("aws", marks=soak), pytest.param("azure", marks=soak), "google"]
)
def test_claimed_cluster_is_destroyed_only_after_confirmation(fleet, sandbox, tmp_path, cloud):
    child, publish_without_claim = create_claimed_cluster(fleet, sandbox, tmp_path, cloud)
    assert (
        f"clusterName: {child.name}, controlPlaneStatus: Available"
        in fleet.run_command("status", "hub").stdout
    )
    resources = set(sandbox.cloud.resources)

    publish_without_claim()
    status = fleet.get_status("hub")
    assert (status["phase"], status["reason"]) == ("Blocked", "WouldDestroy")
    assert set(sandbox.cloud.resources) == resources
    assert child.api.get_object("apps/v1", "Deployment", "traefik", "traefik")
    assert find_console_cluster(sandbox, child)

    # The fake providers delete immediately, so no listing observes the deletion.
    assert fleet.run_and_wait("retry", "hub", "--destroy", "ClusterClaim/orders").exit_code == 0
    assert child.is_deleted
    assert not sandbox.cloud.resources
    assert not sandbox.console.clusters
    assert fleet.get_status("hub")["phase"] == "Ready"
    assert list(get_child_phases(fleet).values()) == ["Removed"]


@soak
def test_child_destroyed_by_hub_deregistration_is_detached_from_console(fleet, sandbox, tmp_path):
    child, _ = create_claimed_cluster(fleet, sandbox, tmp_path, "azure")
    fleet.run_and_wait("let-go", "hub", "--remove", "--destroy", "ClusterClaim/orders", "--yes")
    run_sweep(fleet)
    assert child.is_deleted
    assert not sandbox.console.clusters
    assert list(get_child_phases(fleet).values()) == ["Removed"]
