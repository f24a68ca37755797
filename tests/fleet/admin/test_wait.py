"""`crossboot wait`."""

from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.admin.wait import wait_until_ready
from tests.support.fleet import build_rollout_spec


def test_wait_includes_the_clusters_as_soon_as_publish_returns(simulated_fleet):
    simulated_fleet.simulation.create_cluster("a1")
    simulated_fleet.simulation.create_cluster("broken", status="FAILED")
    directory = simulated_fleet.write_version(1)
    assert simulated_fleet.run_command("publish", directory, "--yes").exit_code == 0
    result = simulated_fleet.run_command("wait", "--timeout", 0)
    assert result.exit_code == 1
    assert result.stdout == ""
    assert result.stderr.startswith("1 of 1 are not Ready. a1: Waiting")
    simulated_fleet.simulation.wait_until_idle()
    assert simulated_fleet.run_command("wait", "--timeout", 0).stdout == "Ready\n"


def test_wait_follows_a_cluster_from_before_its_creation_until_it_is_ready(simulated_fleet):
    simulated_fleet.publish_version(1)
    clusters, messages = simulated_fleet.simulation.clusters, []
    actions = [
        lambda: simulated_fleet.create_cluster("a1", status="CREATING"),
        lambda: next(iter(clusters.values())).eks.set_active(),
        lambda: simulated_fleet.advance_clock(20),
    ]
    with simulated_fleet.use_operator_credentials():
        client = FleetClient("crossboot", None)
        assert wait_until_ready(
            client, "a1", 3600, messages.append, sleep=lambda _: actions.pop(0)()
        )
    assert actions == []
    assert messages[0] == "a1 has not been discovered yet"
    assert "the cluster is CREATING" in messages[1]
    result = simulated_fleet.run_command("wait", "a1", "-o", "json")
    assert result.exit_code == 0
    assert result.json["phase"] == "Ready"


def test_wait_fails_immediately_if_an_operator_has_to_act(simulated_fleet):
    simulated_fleet.enroll_clusters("a1", "b1", rollout=build_rollout_spec("a", "b"))
    simulated_fleet.publish_version(2, "invalid")
    result = simulated_fleet.run_command("wait", "b1", "--timeout", 0)
    assert "b1 waits for its wave" in result.stderr
    simulated_fleet.advance_clock(60)
    for arguments, cause in (([], "is halted"), (["b1"], "is halted"), (["a1"], "a1: Blocked")):
        result = simulated_fleet.run_command("wait", *arguments)
        assert result.exit_code == 1, result
        assert cause in result.stderr, result
