"""`crossboot status`."""

import os
import signal
import subprocess
import sys

import pytest

from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.admin.status import fetch_status
from crossboot_cli.commands.options import OutputFormat
from crossboot_cli.output.status import watch_status
from tests.support.fleet import MEMBER_ACCOUNT_ID, build_rollout_spec


@pytest.fixture
def mixed_fleet(simulated_fleet):
    """Create two clusters named `a1`, one in a closed wave, and one that no profile matches."""
    simulated_fleet.simulation.add_member(MEMBER_ACCOUNT_ID)
    profiles = [{"name": "all", "match": {"names": ["a*", "b*"]}, "stacks": ["app.yaml"]}]
    accounts = [*simulated_fleet.spec["accounts"], MEMBER_ACCOUNT_ID]
    simulated_fleet.enroll_clusters(
        "a1", "b1", profiles=profiles, accounts=accounts, rollout=build_rollout_spec("a", "b")
    )
    simulated_fleet.create_cluster("a1", account=MEMBER_ACCOUNT_ID).is_unhealthy = True
    simulated_fleet.create_cluster("other")
    simulated_fleet.second_revision = simulated_fleet.publish_version(2)
    return simulated_fleet


def test_fleet_status_shows_the_rollout_and_each_cluster(mixed_fleet):
    first, second = mixed_fleet.first_revision, mixed_fleet.second_revision
    lines = mixed_fleet.run_checked("status").stdout.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        f"Revision {second}: Rolling. a 1/2, b 0/1 (not open)",
        "CLUSTER ACCOUNT REGION PROFILE REVISION PHASE REASON",
        f"a1 111122223333 eu-west-1 all {second} Ready",
        f"b1 111122223333 eu-west-1 all {first} Ready",
        "other 111122223333 eu-west-1 - - Waiting Unmatched",
        f"a1 444455556666 eu-west-1 all {first} Progressing NotHealthy",
    ]
    for filters, expected_names in (
        (["--phase", "ready"], ["a1", "b1"]),
        (["--name", "a*", "--account", MEMBER_ACCOUNT_ID], ["a1"]),
        (["--profile", "all", "--in-region", "eu-*"], ["a1", "b1", "a1"]),
        (["--profile", "n*"], []),
    ):
        assert [
            cluster["name"] for cluster in mixed_fleet.get_status(*filters)["clusters"]
        ] == expected_names


def test_cluster_status_shows_steps_remediations_and_history(mixed_fleet):
    result = mixed_fleet.run_command("status", "a1")
    assert result.exit_code == 2
    assert result.stderr.count("cluster/a1") == 2

    status = mixed_fleet.get_status(f"{MEMBER_ACCOUNT_ID}/a1")
    assert status == mixed_fleet.get_status(status["key"])
    assert "is not Ready. If this persists" in status["steps"][0]["message"]
    assert [(entry["phase"], entry["revision"]) for entry in status["history"]] == [
        ("Ready", mixed_fleet.first_revision),
        ("Progressing", mixed_fleet.second_revision),
    ]
    assert (
        "configured App.simulation.example/web"
        in mixed_fleet.run_checked("status", status["key"]).stdout
    )
    assert (
        "all: its name is other, not a* or b*" in mixed_fleet.run_checked("status", "other").stdout
    )


def test_failed_cluster_is_not_reported_as_unmatched(simulated_fleet):
    simulated_fleet.publish_version(1)
    simulated_fleet.create_cluster("a1", status="FAILED")
    assert simulated_fleet.get_status("a1")["reason"] == "ClusterFailed"


def test_watch_prints_only_changes_and_continues_after_an_outage(simulated_fleet, capsys):
    simulated_fleet.publish_version(1)
    faults = simulated_fleet.sandbox.aws.faults
    actions = [
        lambda: None,
        lambda: faults.inject_fault("error", code="InternalThrottle", operation="Query"),
        lambda: simulated_fleet.create_cluster("a1"),
    ]

    def run_next_action(_seconds):
        if not actions:
            raise KeyboardInterrupt
        actions.pop(0)()

    with simulated_fleet.use_operator_credentials(), pytest.raises(KeyboardInterrupt):
        client = FleetClient("crossboot", None)
        watch_status(lambda: fetch_status(client, None, {}), OutputFormat.TEXT, run_next_action)
    stdout, stderr = capsys.readouterr()
    assert stdout.count("Revision") == 2
    assert stdout.count("\na1 ") == 1
    assert "InternalThrottle" in stderr


def test_watch_option_prints_a_new_revision_and_stops_on_interrupt(simulated_fleet):
    first_revision = simulated_fleet.publish_version(1)
    with subprocess.Popen(
        [sys.executable, "-m", "crossboot_cli", "status", "--watch"],
        env=os.environ | simulated_fleet.deployment.operator_env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert first_revision in process.stdout.readline()
            second_revision = simulated_fleet.publish_version(2)
            assert any(second_revision in line for line in process.stdout)
            process.send_signal(signal.SIGINT)
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()
