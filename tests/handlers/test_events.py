"""The events that the handlers accept."""

import json

import pytest

from crossboot.fleet.controller.discover import ReconcileRequest
from crossboot_handlers.discover_events import DiscoverEvent
from crossboot_sandbox import bundled_files
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.support.fleet import APP_PATH

ARN = f"arn:aws:eks:{HOME_REGION}:{HOME_ACCOUNT}:cluster/demo"
SAMPLE_EVENTS = {
    file.stem: json.loads(file.read_bytes())
    for file in bundled_files.EVENTS_DIRECTORY.glob("*.json")
}


def test_every_sample_event_makes_its_cluster_ready(simulated_fleet):
    simulated_fleet.publish_version(1)
    events = {name: event for name, event in SAMPLE_EVENTS.items() if "source" in event}
    assert SAMPLE_EVENTS.keys() - events.keys() == {"doctor", "reconcile"}
    # A drift check applies only to a cluster that is already enrolled.
    del events["check"]
    for name, event in sorted(events.items()):
        cluster = simulated_fleet.simulation.create_cluster("demo")
        # This makes a scan due, for the schedule's event.
        simulated_fleet.simulation.now += 600
        simulated_fleet.send_event(event)
        assert cluster.get_app_spec("web"), name
        cluster.eks.delete_cluster()
    *replaced_clusters, _ = simulated_fleet.simulation.clusters.values()
    assert not any(map(simulated_fleet.simulation.has_external_resource, replaced_clusters))


def test_reconcile_sample_events_install_repair_and_diagnose(simulated_fleet):
    simulation = simulated_fleet.simulation
    assert simulation.invoke_function("Reconcile", SAMPLE_EVENTS["reconcile"])["done"]
    assert simulation.invoke_function("Discover", SAMPLE_EVENTS["scan"]) == {
        "outcome": "nothing is published"
    }
    simulated_fleet.publish_version(1)
    cluster = simulation.create_cluster("demo")
    simulation.invoke_function("Discover", SAMPLE_EVENTS["cluster-created"])
    assert simulation.invoke_function("Reconcile", SAMPLE_EVENTS["reconcile"])["done"]
    assert cluster.get_app_spec("web")
    cluster.objects.pop(APP_PATH)
    simulation.now += 3600
    simulation.invoke_function("Sweep", {})
    assert simulation.invoke_function("Reconcile", SAMPLE_EVENTS["check"])["done"]
    assert cluster.get_app_spec("web")
    assert all(
        check["ok"]
        for check in simulation.invoke_function("Reconcile", SAMPLE_EVENTS["doctor"])["checks"]
    )


@pytest.mark.parametrize(
    ("fields", "name"),
    [
        ({"resources": [ARN]}, "demo"),
        (
            {"resources": [f"arn:aws:eks:{HOME_REGION}:{HOME_ACCOUNT}:nodegroup/demo/workers/1"]},
            "demo",
        ),
        ({"detail": {"a": [{"b": ARN}]}}, "demo"),
        ({"detail": {"clusterName": "demo", "name": "an-update"}}, "demo"),
        ({"detail": {"name": "demo"}}, "demo"),
        ({"detail": {"requestParameters": {"clusterName": "demo"}}}, "demo"),
        ({"detail": {"requestParameters": {"resourceArn": ARN.replace(":", "%3A")}}}, "demo"),
        ({"detail": {"requestParameters": {"tags": {"twin": ARN + "2"}, "name": "demo"}}}, "demo"),
        ({"resources": [ARN.replace(HOME_ACCOUNT, "999999999999")]}, None),
        ({"resources": None, "detail": None}, None),
        ({"resources": [1, None], "detail": ["text"]}, None),
        ({"detail": {"requestParameters": "text", "name": {"a": 1}}}, None),
        ({"detail": {"name": "../demo"}}, None),
        ({"detail": {"name": "demo\n"}}, None),
    ],
)
def test_event_of_any_layout_requests_its_cluster_or_a_scan(fields, name):
    event = {"source": "aws.eks", "account": HOME_ACCOUNT, "region": HOME_REGION} | fields
    request = DiscoverEvent.model_validate(event).root.to_request()
    assert request == ReconcileRequest(HOME_ACCOUNT, HOME_REGION, name)


def test_invalid_or_misleading_events_change_nothing(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("demo")
    write_count = len(cluster.writes)
    failed_call_event = cluster.eks.events.build_cloudtrail_event(
        "DeleteCluster", {"name": "demo"}, None, "AccessDenied"
    )
    for event in (
        {},
        {"source": "crossboot"},
        failed_call_event,
        cluster.eks.events.build_deletion_succeeded(),
    ):
        simulated_fleet.simulation.invoke_function("Discover", event)
    simulated_fleet.simulation.wait_until_idle()
    assert len(cluster.writes) == write_count
    assert simulated_fleet.get_phase_and_reason("demo") == ("Ready", None)
    assert simulated_fleet.simulation.has_external_resource(cluster)
