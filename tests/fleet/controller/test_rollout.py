"""Waves, canaries, soaking and halts."""

import pytest

from tests.support.fleet import build_rollout_spec

HOUR_SECONDS = 3600


def list_clusters_targeting(fleet, revision):
    clusters = fleet.get_status()["clusters"]
    return [cluster["name"] for cluster in clusters if cluster["target"] == revision]


def advance_until_updated(fleet, name):
    """Advance the clock until the cluster `name` has version 2, and return the elapsed seconds."""
    return fleet.advance_clock(
        HOUR_SECONDS, until=lambda: name in fleet.find_clusters_with_version(2)
    )


@pytest.mark.parametrize("sizes", [(2, 2, 2), pytest.param((5, 15, 30), marks=pytest.mark.soak)])
def test_bad_revision_reaches_only_the_first_wave_and_rollback_restores_it(simulated_fleet, sizes):
    names = [
        f"{wave}{index}" for wave, size in zip("abc", sizes, strict=True) for index in range(size)
    ]
    first_wave = set(names[: sizes[0]])
    simulated_fleet.enroll_clusters(
        *names, rollout=build_rollout_spec("a", "b", "c", deadline="2m")
    )

    bad_revision = simulated_fleet.publish_version(2, "unhealthy")
    simulated_fleet.advance_clock(300)
    assert simulated_fleet.find_clusters_with_version(2) == first_wave
    assert simulated_fleet.get_rollout_status()["state"] == "Halted"
    [halt] = simulated_fleet.list_event_details("Rollout Halted")
    assert halt["revision"] == bad_revision
    assert "a0 was not Ready within 120 s" in halt["message"]

    simulated_fleet.run_checked("rollback", "--yes")
    assert simulated_fleet.find_clusters_with_version(1) == set(names)
    assert simulated_fleet.run_command("wait", "--timeout", 0).exit_code == 0
    assert not simulated_fleet.list_event_details("Rollout Finished")


def test_blocked_cluster_halts_the_rollout_before_the_next_batch(simulated_fleet):
    simulated_fleet.enroll_clusters("a1", "a2", "a3", rollout={"concurrency": 1})
    bad_revision = simulated_fleet.publish_version(2, "invalid")
    simulated_fleet.advance_clock(300)
    assert "a1 is Blocked" in simulated_fleet.get_rollout_status()["message"]
    assert list_clusters_targeting(simulated_fleet, bad_revision) == ["a1"]

    for command in ("resume", "retry"):
        simulated_fleet.run_checked(command)
        simulated_fleet.advance_clock(120)
        assert list_clusters_targeting(simulated_fleet, bad_revision) == ["a1"]
    assert len(simulated_fleet.list_event_details("Rollout Halted")) == 3


@pytest.mark.soak
def test_concurrency_limits_the_clusters_that_update_at_once(simulated_fleet):
    clusters = simulated_fleet.enroll_clusters(
        *(f"a{index}" for index in range(7)), rollout={"concurrency": 3}
    )
    for cluster in clusters:
        cluster.is_unhealthy = True
    simulated_fleet.publish_version(2)
    simulated_fleet.advance_clock(60)
    assert simulated_fleet.find_clusters_with_version(2) == {"a0", "a1", "a2"}
    clusters[0].is_unhealthy = False
    simulated_fleet.advance_clock(60)
    assert simulated_fleet.find_clusters_with_version(2) == {"a0", "a1", "a2", "a3"}


def test_next_wave_opens_after_the_soak(simulated_fleet):
    simulated_fleet.enroll_clusters("a1", "b1", rollout=build_rollout_spec("a", "b", soak="20m"))
    revision = simulated_fleet.publish_version(2)
    seconds = advance_until_updated(simulated_fleet, "b1")
    assert 1200 <= seconds <= 1380
    simulated_fleet.advance_clock(120)
    assert simulated_fleet.list_event_details("Rollout Finished") == [
        {"format": 1, "revision": revision}
    ]
    assert simulated_fleet.get_rollout_status()["good"] == revision


@pytest.mark.soak
def test_canary_that_becomes_unhealthy_during_the_soak_halts_the_rollout(simulated_fleet):
    canary, _ = simulated_fleet.enroll_clusters(
        "a1", "b1", rollout=build_rollout_spec("a", "b", soak="5m", deadline="2m")
    )
    simulated_fleet.publish_version(2)
    simulated_fleet.advance_clock(120)
    canary.is_unhealthy = True
    simulated_fleet.advance_clock(600)
    assert simulated_fleet.find_clusters_with_version(2) == {"a1"}
    assert "a1 was not Ready" in simulated_fleet.get_rollout_status()["message"]

    canary.is_unhealthy = False
    simulated_fleet.run_checked("retry")
    assert advance_until_updated(simulated_fleet, "b1") in range(300, 600)


def make_unhealthy(simulated_fleet, cluster):
    cluster.is_unhealthy = True
    simulated_fleet.send_event(cluster.eks.events.build_update_succeeded())


def test_previously_unhealthy_cluster_does_not_halt_its_wave(simulated_fleet):
    unhealthy_cluster, *_ = simulated_fleet.enroll_clusters(
        "a1", "a2", "b1", rollout=build_rollout_spec("a", "b", deadline="1m")
    )
    make_unhealthy(simulated_fleet, unhealthy_cluster)
    simulated_fleet.publish_version(2)
    simulated_fleet.advance_clock(180)
    assert simulated_fleet.find_clusters_with_version(2) == {"a1", "a2", "b1"}
    assert simulated_fleet.get_rollout_status()["state"] == "Done"


@pytest.mark.parametrize(
    "first_wave",
    ["empty", *(pytest.param(state, marks=pytest.mark.soak) for state in ("unhealthy", "deleted"))],
)
def test_wave_without_a_healthy_cluster_halts_the_rollout_until_resume(simulated_fleet, first_wave):
    order = ("z", "b") if first_wave == "empty" else ("a", "b")
    canary, _ = simulated_fleet.enroll_clusters(
        "a1", "b1", rollout=build_rollout_spec(*order, soak="2m")
    )
    if first_wave == "unhealthy":
        make_unhealthy(simulated_fleet, canary)
    simulated_fleet.publish_version(2)
    if first_wave == "deleted":
        canary.eks.status = "DELETING"
        simulated_fleet.send_event(canary.eks.events.build_deletion_started())
    simulated_fleet.advance_clock(180)
    simulated_fleet.run_checked("retry")
    simulated_fleet.advance_clock(120)
    assert "no healthy cluster to verify" in simulated_fleet.get_rollout_status()["message"]
    assert simulated_fleet.get_app_versions()["b1"] == 1

    simulated_fleet.run_checked("resume")
    assert simulated_fleet.get_app_versions()["b1"] == 2


@pytest.mark.soak
def test_canary_broken_by_a_bad_revision_verifies_the_fix_before_other_clusters(simulated_fleet):
    simulated_fleet.enroll_clusters(
        "a1", "a2", "b1", rollout=build_rollout_spec("a", "b", concurrency=1)
    )
    for version in (2, 3):
        bad_revision = simulated_fleet.publish_version(version, "invalid")
        simulated_fleet.advance_clock(120)
        assert "a1 is Blocked" in simulated_fleet.get_rollout_status()["message"]
        assert simulated_fleet.get_status("a2")["target"] != bad_revision
    simulated_fleet.publish_version(4)
    simulated_fleet.advance_clock(240)
    assert simulated_fleet.find_clusters_with_version(4) == {"a1", "a2", "b1"}


def test_new_cluster_gets_the_stable_revision_unless_its_wave_is_open(simulated_fleet):
    canary, _ = simulated_fleet.enroll_clusters(
        "a1", "b1", rollout=build_rollout_spec("a", "b", deadline="1m")
    )
    canary.is_unhealthy = True
    simulated_fleet.publish_version(2)
    simulated_fleet.create_cluster("a2")
    simulated_fleet.create_cluster("b2")
    simulated_fleet.advance_clock(180)
    simulated_fleet.create_cluster("a3")
    assert simulated_fleet.get_rollout_status()["state"] == "Halted"
    assert simulated_fleet.get_app_versions() == {"a1": 2, "a2": 2, "a3": 1, "b1": 1, "b2": 1}


def test_revision_does_not_become_stable_if_its_only_cluster_was_rolled_back(simulated_fleet):
    simulated_fleet.enroll_clusters("a1")
    simulated_fleet.publish_version(2, "invalid")
    simulated_fleet.advance_clock(60)
    simulated_fleet.run_checked("rollback", "a1", "--yes")
    simulated_fleet.run_checked("resume")
    simulated_fleet.advance_clock(120)
    assert simulated_fleet.get_rollout_status()["good"] == simulated_fleet.first_revision


def test_revision_soaks_even_if_every_later_cluster_is_paused(simulated_fleet):
    simulated_fleet.enroll_clusters("a1", "b1", rollout=build_rollout_spec("a", "b", soak="5m"))
    simulated_fleet.run_checked("pause", "b1")
    simulated_fleet.publish_version(2)
    simulated_fleet.advance_clock(120)
    simulated_fleet.run_checked("resume", "b1")
    assert advance_until_updated(simulated_fleet, "b1") in range(180, 420)


def test_rollback_restores_a_cluster_whose_drift_is_only_reported(simulated_fleet):
    simulated_fleet.enroll_clusters(
        "a1", profiles=[{"name": "all", "stacks": ["app.yaml"], "drift": "report"}]
    )
    simulated_fleet.publish_version(2, "unhealthy")
    assert simulated_fleet.get_app_versions() == {"a1": 2}
    simulated_fleet.run_checked("rollback", "--yes")
    assert simulated_fleet.get_app_versions() == {"a1": 1}


def test_rollout_event_is_published_after_an_eventbridge_failure(simulated_fleet):
    simulated_fleet.enroll_clusters("a1")
    simulated_fleet.publish_version(2, "invalid")
    simulated_fleet.sandbox.aws.faults.inject_fault("error", operation="PutEvents")
    simulated_fleet.advance_clock(180)
    assert simulated_fleet.simulation.dead_letters.pop().function == "Sweep"
    assert len(simulated_fleet.list_event_details("Rollout Halted")) == 1
