"""The commands `pause`, `resume`, `retry`, `rollback`, `let-go` and `publish --move`."""

import pytest

from tests.support.fleet import APP_PATH, build_rollout_spec

TWO_PROFILES = [
    {"name": "production", "match": {"tags": {"env": "prod"}}, "stacks": ["app.yaml"]},
    {"name": "development", "match": {"names": ["a*"]}, "stacks": ["app.yaml"]},
]


@pytest.mark.soak
def test_paused_cluster_is_not_changed_until_it_is_resumed(simulated_fleet):
    paused_cluster, _ = simulated_fleet.enroll_clusters("a1", "a2", driftInterval="2m")
    simulated_fleet.run_checked("pause", "a1")
    del paused_cluster.objects[APP_PATH]
    simulated_fleet.send_event(paused_cluster.eks.events.build_update_succeeded())
    simulated_fleet.publish_version(2)
    simulated_fleet.advance_clock(300)
    assert simulated_fleet.get_app_versions() == {"a1": None, "a2": 2}
    assert simulated_fleet.get_phase_and_reason("a1") == ("Paused", "Paused")
    assert simulated_fleet.get_rollout_status()["state"] == "Done"
    result = simulated_fleet.run_and_wait("retry", "a1")
    assert result.exit_code == 2
    assert "crossboot resume a1" in result.stderr

    simulated_fleet.run_checked("resume", "a1")
    assert simulated_fleet.find_clusters_with_version(2) == {"a1", "a2"}


@pytest.mark.parametrize("command", [["resume"], ["rollback", "--yes"]])
def test_paused_fleet_defers_every_change_until_the_pause_ends(simulated_fleet, command):
    simulated_fleet.enroll_clusters("a1", rollout={"deadline": "1m"})
    simulated_fleet.run_checked("pause")
    result = simulated_fleet.run_checked("publish", simulated_fleet.write_version(2), "--yes")
    assert "paused" in result.stderr
    simulated_fleet.create_cluster("a2")
    execution_count = len(simulated_fleet.simulation.executions)
    simulated_fleet.advance_clock(300)
    assert simulated_fleet.get_app_versions() == {"a1": 1, "a2": None}
    assert len(simulated_fleet.simulation.executions) == execution_count
    assert not simulated_fleet.list_event_details("Check Requested")

    simulated_fleet.run_checked(*command)
    expected_version = 2 if command == ["resume"] else 1
    assert simulated_fleet.find_clusters_with_version(expected_version) == {"a1", "a2"}


def test_pause_does_not_count_against_the_deadline(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1", rollout={"deadline": "2m"})
    cluster.is_unhealthy = True
    simulated_fleet.publish_version(2)
    simulated_fleet.run_checked("pause")
    simulated_fleet.advance_clock(300)
    cluster.is_unhealthy = False
    simulated_fleet.run_checked("resume")
    simulated_fleet.advance_clock(60)
    assert simulated_fleet.get_rollout_status()["state"] == "Done"


def test_cluster_rollback_lasts_until_resume_or_the_next_publish(simulated_fleet):
    simulated_fleet.enroll_clusters("a1", "a2")
    simulated_fleet.publish_version(2)
    simulated_fleet.run_checked("rollback", "a1", "--yes")
    simulated_fleet.advance_clock(180)
    assert simulated_fleet.get_app_versions() == {"a1": 1, "a2": 2}
    assert simulated_fleet.run_command("wait", "--timeout", 0).exit_code == 0
    simulated_fleet.run_checked("resume", "a1")
    assert simulated_fleet.find_clusters_with_version(2) == {"a1", "a2"}
    simulated_fleet.run_checked("rollback", "a1", "--yes")
    simulated_fleet.publish_version(3)
    assert simulated_fleet.find_clusters_with_version(3) == {"a1", "a2"}


@pytest.mark.parametrize("cluster_arguments", [[], ["a1"]])
@pytest.mark.soak
def test_repeated_rollback_selects_an_earlier_revision_each_time(
    simulated_fleet, cluster_arguments
):
    simulated_fleet.enroll_clusters("a1")
    for version in (2, 3):
        simulated_fleet.publish_version(version)
        simulated_fleet.advance_clock(60)
    for version in (2, 1):
        simulated_fleet.run_checked("rollback", *cluster_arguments, "--yes")
        assert simulated_fleet.get_app_versions() == {"a1": version}
    for arguments in (cluster_arguments, ["a1"]):
        result = simulated_fleet.run_and_wait("rollback", *arguments, "--yes")
        assert result.exit_code == 2
        assert result.stderr == "there is no earlier revision to roll back to\n"


@pytest.mark.parametrize("command", [["rollback"], ["let-go", "a1"], ["publish"]])
def test_declined_confirmation_changes_nothing(simulated_fleet, command):
    simulated_fleet.enroll_clusters("a1")
    simulated_fleet.publish_version(2)
    arguments = [simulated_fleet.write_version(3)] if command == ["publish"] else []
    initial_status = simulated_fleet.get_status()
    assert simulated_fleet.run_and_wait(*command, *arguments, stdin="n\n").exit_code == 1
    assert simulated_fleet.get_status() == initial_status


@pytest.mark.parametrize("cluster_arguments", [[], ["a1"]])
def test_rollback_of_a_republished_revision_selects_the_last_stable_revision(
    simulated_fleet, cluster_arguments
):
    simulated_fleet.enroll_clusters("a1", "b1", rollout=build_rollout_spec("a", "b"))
    for version in (2, 3):
        simulated_fleet.publish_version(version)
        simulated_fleet.advance_clock(180)
    simulated_fleet.publish_version(2)
    assert simulated_fleet.get_app_versions() == {"a1": 2, "b1": 3}
    simulated_fleet.run_checked("rollback", *cluster_arguments, "--yes")
    assert simulated_fleet.get_app_versions() == {"a1": 3, "b1": 3}


def test_rollback_succeeds_if_the_sweep_request_fails(simulated_fleet):
    simulated_fleet.enroll_clusters("a1")
    simulated_fleet.publish_version(2)
    simulated_fleet.sandbox.aws.faults.inject_fault("denied", operation="PutEvents")
    simulated_fleet.run_checked("rollback", "--yes")
    simulated_fleet.advance_clock(60)
    assert simulated_fleet.get_app_versions() == {"a1": 1}


def test_reported_drift_is_not_repaired_until_retry(simulated_fleet):
    profiles = [{"name": "all", "stacks": ["app.yaml"], "drift": "report"}]
    clusters = simulated_fleet.enroll_clusters("a1", "a2", profiles=profiles, driftInterval="5m")
    for cluster in clusters:
        cluster.objects[APP_PATH]["spec"]["version"] = 7
    simulated_fleet.advance_clock(600)
    assert simulated_fleet.get_phase_and_reason("a1") == ("Blocked", "Drifted")
    simulated_fleet.run_checked("retry", "a1")
    assert simulated_fleet.get_app_versions() == {"a1": 1, "a2": 7}
    assert simulated_fleet.run_checked("retry").stdout == "Retrying a2.\n"
    assert simulated_fleet.find_clusters_with_version(1) == {"a1", "a2"}

    clusters[0].objects[APP_PATH]["spec"]["version"] = 7
    simulated_fleet.advance_clock(360)
    assert simulated_fleet.get_app_versions()["a1"] == 7


def test_cluster_keeps_its_profile_until_an_operator_moves_it(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1", profiles=TWO_PROFILES)
    cluster.eks.set_tags({"env": "prod"})
    simulated_fleet.send_event(cluster.eks.events.build_tag_change())
    assert "development (now matches production)" in simulated_fleet.run_checked("status").stdout

    outcome = simulated_fleet.publish_directory(simulated_fleet.directory, "--move", "a1")
    [effect] = outcome["clusters"]
    assert effect["effect"] == "moved"
    assert effect["profile"] == "production"
    assert simulated_fleet.get_status("a1")["profile"] == "production"
    assert simulated_fleet.get_phase_and_reason("a1") == ("Ready", None)


def test_cluster_that_was_never_reachable_is_deregistered_without_a_connection(simulated_fleet):
    simulated_fleet.publish_version(1)
    cluster = simulated_fleet.simulation.create_cluster("a1")
    cluster.is_unreachable = True
    simulated_fleet.send_event(cluster.eks.events.build_creation_succeeded())
    simulated_fleet.run_checked("let-go", "a1", "--yes")
    assert simulated_fleet.get_phase_and_reason("a1") == ("Removed", None)

    cluster.is_unreachable = False
    simulated_fleet.publish_version(2)
    simulated_fleet.advance_clock(660)
    assert not cluster.writes


def test_cluster_whose_region_leaves_the_fleet_is_unchanged_and_can_be_deregistered(
    simulated_fleet,
):
    [cluster] = simulated_fleet.enroll_clusters("a1")
    directory = simulated_fleet.write_version(2, regions=["us-east-1"])
    [effect] = simulated_fleet.publish_directory(directory)["clusters"]
    assert effect["effect"] == "blocked"
    assert simulated_fleet.get_phase_and_reason("a1") == ("Blocked", "NotInFleet")
    simulated_fleet.run_checked("let-go", "a1", "--yes")
    assert simulated_fleet.get_phase_and_reason("a1") == ("Removed", None)
    assert simulated_fleet.get_app_versions() == {"a1": 1}
    assert simulated_fleet.simulation.has_external_resource(cluster)


def test_invalid_requests_are_rejected_with_their_cause(simulated_fleet):
    assert "Unpublished" in simulated_fleet.run_command("status").stderr
    simulated_fleet.enroll_clusters("a1", profiles=TWO_PROFILES)
    simulated_fleet.create_cluster("other")
    for arguments, exit_code, cause in (
        (["pause", "nobody"], 1, "NoSuchCluster"),
        (["pause", ""], 1, "NoSuchCluster"),
        (["pause", "other"], 2, "is not managed"),
        (["retry", "--destroy", "x"], 2, "requires a cluster's name"),
        (["let-go", "a1", "--gone", "--yes"], 2, "for a hub's children"),
        (["let-go", "a1", "--destroy", "x", "--yes"], 2, "requires --remove"),
        (["publish", simulated_fleet.directory, "--move", "other"], 2, "no profile matches"),
        (
            ["status", "--stack", "crossboot", "--region", "us-east-1"],
            2,
            "no readable crossboot stack",
        ),
    ):
        result = simulated_fleet.run_and_wait(*arguments)
        assert result.exit_code == exit_code, result
        assert cause in result.stderr, result
    assert "us-east-1" in simulated_fleet.simulation.permissions.denials.pop()
    assert simulated_fleet.get_phase_and_reason("a1") == ("Ready", None)
