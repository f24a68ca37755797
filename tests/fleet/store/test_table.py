"""An unreadable item affects only its own cluster."""

import json

import pytest

from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.support.table import put_raw_item, read_raw_body, read_raw_item

SCAN_EVENT = {"source": "crossboot", "detail": {"account": HOME_ACCOUNT, "region": HOME_REGION}}
# Each maps a valid body to an unreadable body and its format version.
CORRUPTIONS = {
    "later format": lambda body: (json.dumps(body), 2),
    "truncated JSON": lambda body: (json.dumps(body)[:-1], 1),
    "invalid gzip": lambda body: (json.dumps(body).encode(), 1),
    "corrupt nested value": lambda body: (json.dumps(body | {"facts": "text"}), 1),
    "unknown enum value": lambda body: (json.dumps(body | {"phase": "Hibernating"}), 1),
}


def corrupt_record(fleet, cluster, corruption):
    body = read_raw_body(fleet, "cluster", cluster.eks.arn)
    put_raw_item(fleet, "cluster", cluster.eks.arn, *CORRUPTIONS[corruption](body))


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_unreadable_record_fails_no_sweep_scan_status_or_publish(simulated_fleet, corruption):
    fleet, simulation = simulated_fleet, simulated_fleet.simulation
    cluster, _ = fleet.enroll_clusters("a1", "a2")
    corrupt_record(fleet, cluster, corruption)
    corrupt_item = read_raw_item(fleet, "cluster", cluster.eks.arn)

    metrics = simulation.invoke_function("Sweep", {})
    assert metrics["ClustersReady"] == metrics["ClustersBlocked"] == 1

    simulation.create_cluster("a3")
    assert simulation.invoke_function("Discover", SCAN_EVENT) == {"outcome": "scanned"}
    simulation.wait_until_idle()

    status = fleet.get_status()
    phases = {summary["name"]: summary["phase"] for summary in status["clusters"]}
    assert phases == {"a2": "Ready", "a3": "Ready"}
    [unreadable] = status["unreadable"]
    assert unreadable["key"] == cluster.eks.arn
    assert unreadable["reason"] == "UnknownFormat"
    assert fleet.run_command("wait", "--timeout", 0).exit_code == 1

    assert cluster.eks.arn in fleet.run_checked("publish", fleet.write_version(2), "--yes").stderr
    assert fleet.get_app_versions() == {"a1": 1, "a2": 2, "a3": 2}
    assert simulation.has_external_resource(cluster)
    assert read_raw_item(fleet, "cluster", cluster.eks.arn) == corrupt_item


def test_publish_skips_an_unreadable_record_in_a_region_that_it_adds(simulated_fleet):
    cluster, _ = simulated_fleet.enroll_clusters("a1", "a2")
    simulated_fleet.publish_version(1, regions=["us-east-1"])
    corrupt_record(simulated_fleet, cluster, "later format")
    outcome = simulated_fleet.publish_directory(
        simulated_fleet.write_version(2, regions=[HOME_REGION])
    )
    assert [effect["name"] for effect in outcome["clusters"]] == ["a2"]
    assert simulated_fleet.get_app_versions() == {"a1": 1, "a2": 2}


def test_unreadable_scan_status_fails_no_scan_or_status(simulated_fleet):
    simulated_fleet.enroll_clusters("a1")
    key = f"{HOME_ACCOUNT} {HOME_REGION}"
    put_raw_item(simulated_fleet, "account", key, "{}", format_version=2)
    outcome = simulated_fleet.simulation.invoke_function("Discover", SCAN_EVENT)
    assert outcome == {"outcome": "scanned"}
    assert [item["key"] for item in simulated_fleet.get_status()["unreadable"]] == [key]


def test_unreadable_details_fail_no_reconciliation(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1")
    put_raw_item(simulated_fleet, "details", cluster.eks.arn, "{")
    revision = simulated_fleet.publish_version(2)
    [summary] = simulated_fleet.get_status()["clusters"]
    assert summary["phase"] == "Ready"
    assert summary["revision"] == revision
    assert "UnknownFormat" in simulated_fleet.run_command("status", "a1").stderr
