"""Access to clusters that crossboot did not create."""

import time

import pytest

from crossboot_sandbox.aws.identities import HOME_ACCOUNT
from crossboot_sandbox.deployment.simulation import Simulation
from tests.support.fleet import FleetHarness, build_note_config_map, build_stack_document
from tests.support.polling import wait_until

MEMBER_ROLE_ARN = f"arn:aws:iam::{HOME_ACCOUNT}:role/crossboot-member"


def test_config_map_authentication_mode_is_switched_only_if_the_profile_enables_it(
    sandbox, tmp_path
):
    parameters = {"AllowAuthenticationModeChange": "true"}
    with Simulation(sandbox.aws, parameters=parameters) as simulation:
        fleet = FleetHarness(sandbox, simulation, tmp_path)
        cluster = simulation.create_cluster("dev-1", authentication_mode="CONFIG_MAP")
        fleet.publish_documents(build_note_config_map("hello"))
        assert fleet.get_phase_and_reason("dev-1") == ("Blocked", "AuthModeConfigMap")
        assert fleet.list_event_details("Cluster Blocked")[0]["reason"] == "AuthModeConfigMap"
        assert cluster.eks.authentication_mode == "CONFIG_MAP"
        assert "AuthModeConfigMap" in fleet.run_command("doctor", "-o", "json").stdout

        fleet.run_checked("pause")
        fleet.publish_documents(build_note_config_map("hello"), switchAuthenticationMode=True)
        assert fleet.run_command("doctor").exit_code == 0
        assert cluster.eks.authentication_mode == "CONFIG_MAP"
        fleet.run_checked("resume")
        simulation.advance_clock(10)
        assert cluster.eks.authentication_mode == "API_AND_CONFIG_MAP"
        assert "/api/v1/namespaces/default/ConfigMap/note" in cluster.objects


def test_authentication_mode_is_not_switched_if_the_account_denies_it(simulated_fleet):
    profile = {"name": "all", "stacks": ["app.yaml"], "switchAuthenticationMode": True}
    simulated_fleet.publish_version(1, profiles=[profile])
    cluster = simulated_fleet.create_cluster("a1", authentication_mode="CONFIG_MAP")
    assert "eks:UpdateClusterConfig" in simulated_fleet.simulation.permissions.denials.pop()
    assert simulated_fleet.get_phase_and_reason("a1") == ("Blocked", "AccessDenied")
    assert cluster.eks.authentication_mode == "CONFIG_MAP"


def test_unreachable_endpoint_is_reported_within_seconds_with_its_cause(sandbox, fleet, cluster):
    fleet.publish_documents(build_note_config_map("hello"))
    cluster.disable_endpoint("hang")
    cluster.eks.private_only = True
    restricted = sandbox.aws.eks.create_cluster("restricted", public_cidrs=["192.0.2.0/24"])
    started_at = time.monotonic()
    fleet.deployment.send_event(cluster.eks.events.build_update_succeeded())
    fleet.deployment.send_event(restricted.events.build_creation_succeeded())
    wait_until(
        lambda: fleet.get_status("dev-1")["reason"] and fleet.get_status("restricted")["reason"]
    )
    assert time.monotonic() - started_at < 15
    assert fleet.get_phase_and_reason("dev-1") == ("Waiting", "PrivateEndpoint")
    assert fleet.get_phase_and_reason("restricted") == ("Blocked", "AddressNotAllowed")
    assert "allows only 192.0.2.0/24" in fleet.get_status("restricted")["message"]

    cluster.restore_endpoint()
    fleet.send_event(cluster.eks.events.build_update_cluster_config())
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)


def test_private_endpoint_outage_only_delays_a_rollout(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1")
    cluster.eks.private_only = cluster.is_unreachable = True
    simulated_fleet.publish_version(2)
    simulated_fleet.advance_clock(120)
    assert simulated_fleet.get_phase_and_reason("a1") == ("Waiting", "PrivateEndpoint")
    cluster.is_unreachable = False
    simulated_fleet.advance_clock(120)
    assert simulated_fleet.get_app_versions() == {"a1": 2}
    assert simulated_fleet.get_rollout_status()["state"] == "Done"


@pytest.mark.soak
def test_persistently_unreachable_cluster_is_blocked_and_can_be_deregistered(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1")
    cluster.eks.private_only = cluster.is_unreachable = True
    simulated_fleet.send_event(cluster.eks.events.build_update_succeeded())
    simulated_fleet.advance_clock(360)
    assert simulated_fleet.get_phase_and_reason("a1") == ("Blocked", "PrivateEndpoint")
    simulated_fleet.run_checked("let-go", "a1", "--yes")
    simulated_fleet.advance_clock(360)
    assert simulated_fleet.get_phase_and_reason("a1") == ("Removed", None)


def test_access_entry_of_a_recreated_role_is_replaced(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1")
    entry = cluster.eks.access_entries[MEMBER_ROLE_ARN]
    entry.principal_id = "AROAEARLIER"
    entry.fields["createdAt"] -= 3600
    simulated_fleet.publish_version(2)
    assert simulated_fleet.get_app_versions() == {"a1": 2}
    assert cluster.eks.access_entries[MEMBER_ROLE_ARN] is not entry


@pytest.mark.soak
def test_cluster_without_nodes_reports_no_nodes_and_continues_once_they_exist(sandbox, fleet):
    cluster = sandbox.create_cluster(compute="nodes", node_count=0)
    fleet.run_command(
        "publish",
        fleet.write_documents(build_stack_document("CrossplaneStack", "crossplane")),
        "--yes",
    )
    wait_until(lambda: fleet.get_status("dev-1")["checkedAt"], 90)
    wait_until(lambda: fleet.get_phase_and_reason("dev-1") == ("Waiting", "NoNodes"))
    assert "Add nodes" in fleet.get_status("dev-1")["message"]

    cluster.add_nodes()
    fleet.send_event(cluster.eks.events.build_create_nodegroup())
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)
    assert len(cluster.api.list_objects("v1", "Secret", label_selector="owner=helm")) == 1
