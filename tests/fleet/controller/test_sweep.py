"""Scans, drift checks, and recovery from lost events and AWS errors."""

import json
from collections import Counter

import pytest

from crossboot_sandbox import bundled_files
from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from crossboot_sandbox.deployment.simulation import Simulation
from tests.support.fleet import APP_PATH, MEMBER_ACCOUNT_ID, SimulatedFleetHarness

QUARTER_HOUR_SECONDS = 900


def advance_until_repaired(fleet, cluster):
    """Advance the clock until `cluster` has the App again, and return the elapsed seconds."""
    return fleet.advance_clock(3600, until=lambda: cluster.get_app_spec("web"))


def test_clusters_whose_events_were_lost_are_discovered_within_15_minutes(simulated_fleet):
    [old_cluster] = simulated_fleet.enroll_clusters("old")
    simulated_fleet.simulation.create_cluster("new")
    old_cluster.eks.delete_cluster()
    simulated_fleet.advance_clock(QUARTER_HOUR_SECONDS)
    assert simulated_fleet.get_app_versions() == {"new": 1}
    assert not simulated_fleet.simulation.has_external_resource(old_cluster)


def test_blocked_cluster_recreated_without_an_event_is_discovered_within_15_minutes(
    simulated_fleet,
):
    simulated_fleet.publish_version(1, driftInterval="24h")
    old_cluster = simulated_fleet.create_cluster("a1", authentication_mode="CONFIG_MAP")
    simulated_fleet.simulation.now += 86400
    simulated_fleet.advance_clock(60)
    old_cluster.eks.delete_cluster()
    simulated_fleet.simulation.create_cluster("a1")
    simulated_fleet.advance_clock(QUARTER_HOUR_SECONDS)
    assert simulated_fleet.get_app_versions() == {"a1": 1}


def test_drift_is_repaired_within_the_interval_with_one_run(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1", driftInterval="20m")
    del cluster.objects[APP_PATH]
    assert 1140 <= advance_until_repaired(simulated_fleet, cluster) <= 1260
    assert len(simulated_fleet.list_event_details("Check Requested")) == 1
    assert len(simulated_fleet.simulation.executions) == 1


def test_drift_check_that_has_to_wait_continues_in_an_execution(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1", driftInterval="20m")
    del cluster.objects[APP_PATH]
    cluster.is_unreachable = True
    simulated_fleet.advance_clock(
        3600, until=lambda: simulated_fleet.list_event_details("Check Requested")
    )
    assert len(simulated_fleet.simulation.executions) == 2
    cluster.is_unreachable = False
    assert advance_until_repaired(simulated_fleet, cluster) <= 5


def test_failed_drift_check_is_retried_within_a_minute(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1", driftInterval="20m")
    del cluster.objects[APP_PATH]
    simulated_fleet.simulation.now += 1200
    simulated_fleet.simulation.invoke_function("Sweep", {})
    simulated_fleet.simulation.queue.sort(key=lambda job: job.function != "Reconcile")
    fault = simulated_fleet.sandbox.aws.faults.inject_fault("error", skip=1, operation="GetItem")
    assert advance_until_repaired(simulated_fleet, cluster) == 60
    assert fault.hit_count == 1


def test_denied_execution_start_does_not_delay_a_drift_check(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1", driftInterval="20m")
    simulated_fleet.create_cluster("blocked", authentication_mode="CONFIG_MAP")
    simulated_fleet.sandbox.aws.faults.inject_fault("denied", operation="StartExecution")
    simulated_fleet.simulation.now += 1200
    with pytest.raises(FunctionError):
        simulated_fleet.simulation.invoke_function("Sweep", {})
    [check] = simulated_fleet.list_event_details("Check Requested")
    assert check["key"] == cluster.eks.arn


def test_drift_check_is_requested_again_if_its_event_is_lost(simulated_fleet):
    [cluster] = simulated_fleet.enroll_clusters("a1", driftInterval="20m")
    del cluster.objects[APP_PATH]
    simulated_fleet.simulation.now += 1200
    simulated_fleet.simulation.invoke_function("Sweep", {})
    simulated_fleet.simulation.queue.clear()
    assert 180 <= advance_until_repaired(simulated_fleet, cluster) <= 300
    assert len(simulated_fleet.list_event_details("Check Requested")) == 2


@pytest.mark.soak
def test_persistently_unhealthy_cluster_backs_off_and_raises_the_alarm_metric(simulated_fleet):
    simulated_fleet.publish_version(1, "unhealthy")
    simulated_fleet.create_cluster("a1")

    def count_reconciliations():
        return sum('"message":"reconciliation"' in line for line in simulated_fleet.simulation.logs)

    simulated_fleet.advance_clock(3600)
    first_hour_count = count_reconciliations()
    simulated_fleet.advance_clock(3600)
    assert first_hour_count <= 80
    assert 3 <= count_reconciliations() - first_hour_count <= 5
    assert simulated_fleet.simulation.invoke_function("Sweep", {})["LongestRunSeconds"] == 7200


@pytest.mark.parametrize("count", [20, pytest.param(200, marks=pytest.mark.soak)])
def test_clusters_created_at_once_get_one_run_each(simulated_fleet, count):
    simulated_fleet.publish_version(1)
    simulation = simulated_fleet.simulation
    clusters = [simulation.create_cluster(f"a{index}") for index in range(count)]
    for cluster in clusters:
        simulation.send_event(cluster.eks.events.build_creation_succeeded())
    scan = {"account": HOME_ACCOUNT, "region": HOME_REGION}
    simulation.invoke_function("Discover", {"source": "crossboot", "detail": scan})
    simulation.queue.sort(key=lambda job: job.function != "Discover")
    simulated_fleet.advance_clock(60)
    assert len(simulated_fleet.find_clusters_with_version(1)) == count
    run_counts = Counter(execution["key"] for execution in simulation.executions.values())
    assert len(run_counts) == count
    assert set(run_counts.values()) == {1}


@pytest.mark.soak
def test_scan_reads_every_page(simulated_fleet):
    simulated_fleet.publish_version(
        1, profiles=[{"name": "z", "match": {"names": ["z"]}, "stacks": ["app.yaml"]}]
    )
    for name in (*(f"a{index}" for index in range(100)), "z"):
        simulated_fleet.simulation.create_cluster(name)
    simulated_fleet.send_event(
        json.loads((bundled_files.EVENTS_DIRECTORY / "scan.json").read_bytes())
    )
    assert simulated_fleet.find_clusters_with_version(1) == {"z"}
    assert any(call.params.get("nextToken") for call in simulated_fleet.sandbox.aws.calls)


@pytest.mark.parametrize("service", ["dynamodb", "eks", "events", "s3", "stepfunctions", "sts"])
def test_throttling_delays_a_run_and_does_not_fail_it(simulated_fleet, service, monkeypatch):
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    simulated_fleet.simulation.create_cluster("a1")
    simulated_fleet.simulation.add_member(MEMBER_ACCOUNT_ID)
    simulated_fleet.run_command(
        "publish",
        simulated_fleet.write_version(1, accounts=[HOME_ACCOUNT, MEMBER_ACCOUNT_ID]),
        "--yes",
    )
    simulation = simulated_fleet.simulation
    simulation.run_job(simulation.queue[0])
    # After a cold start, a function has no cached credentials or revisions.
    simulated_fleet.simulate_cold_start()
    cluster = simulation.create_cluster("a2", account=MEMBER_ACCOUNT_ID)
    simulation.send_event(cluster.eks.events.build_creation_succeeded())
    fault = simulated_fleet.sandbox.aws.faults.inject_fault("throttle", times=None, service=service)
    simulated_fleet.advance_clock(59)
    fault.clear_fault()
    simulated_fleet.advance_clock(QUARTER_HOUR_SECONDS)
    assert fault.hit_count
    assert simulated_fleet.find_clusters_with_version(1) == {"a1", "a2"}
    details = simulated_fleet.list_event_details("Cluster Ready")
    assert {detail["name"] for detail in details} == {"a1", "a2"}


def test_inaccessible_account_does_not_affect_others_and_nothing_is_deleted(simulated_fleet):
    simulation, faults = simulated_fleet.simulation, simulated_fleet.sandbox.aws.faults
    simulation.add_member(MEMBER_ACCOUNT_ID)
    simulated_fleet.publish_version(
        1, accounts=[HOME_ACCOUNT, MEMBER_ACCOUNT_ID], driftInterval="5m"
    )
    member_cluster = simulated_fleet.create_cluster("member", account=MEMBER_ACCOUNT_ID)
    fault = faults.inject_fault("denied", times=None, account=MEMBER_ACCOUNT_ID)
    simulation.create_cluster("home")
    simulated_fleet.advance_clock(QUARTER_HOUR_SECONDS)
    assert simulated_fleet.get_phase_and_reason("home") == ("Ready", None)
    assert simulated_fleet.get_phase_and_reason("member") == ("Blocked", "AccessDenied")
    assert simulation.has_external_resource(member_cluster)
    assert (
        f"{MEMBER_ACCOUNT_ID} {HOME_REGION}: AccessDenied"
        in simulated_fleet.run_checked("status").stdout
    )

    fault.clear_fault()
    simulated_fleet.advance_clock(QUARTER_HOUR_SECONDS)
    assert simulated_fleet.get_phase_and_reason("member") == ("Ready", None)
    assert simulated_fleet.get_status()["accounts"] == []


def test_failed_scan_is_reported_and_retried(simulated_fleet):
    simulated_fleet.publish_version(1)
    simulated_fleet.simulation.create_cluster("a1")
    simulated_fleet.sandbox.aws.faults.inject_fault(
        "error", code="InternalThrottle", operation="ListClusters"
    )
    simulated_fleet.advance_clock(600)
    assert "Unavailable" in simulated_fleet.get_status()["accounts"][0]["message"]
    simulated_fleet.advance_clock(60)
    assert simulated_fleet.get_app_versions() == {"a1": 1}
    assert simulated_fleet.get_status()["accounts"] == []


def test_run_ends_at_the_reconciliation_limit_and_sweep_starts_another(
    simulated_fleet, monkeypatch
):
    [cluster] = simulated_fleet.enroll_clusters("a1")
    simulated_fleet.simulation.runtime.override_options(max_reconciliations_per_run=3)
    simulation, handle_request = simulated_fleet.simulation, cluster.handle_request

    def handle_and_request_reconciliation(method, path, *arguments):
        if path == APP_PATH:
            simulation.invoke_function("Discover", cluster.eks.events.build_update_succeeded())
        return handle_request(method, path, *arguments)

    monkeypatch.setattr(cluster, "handle_request", handle_and_request_reconciliation)
    simulated_fleet.send_event(cluster.eks.events.build_update_succeeded())
    assert len(simulation.executions) == 2
    assert simulation.queue == []
    simulated_fleet.advance_clock(60)
    assert len(simulation.executions) == 3


def test_events_from_outside_the_fleet_assume_no_role(simulated_fleet):
    simulated_fleet.simulation.add_member(MEMBER_ACCOUNT_ID)
    simulated_fleet.publish_version(1)
    simulated_fleet.create_cluster("a1", account=MEMBER_ACCOUNT_ID)
    assert MEMBER_ACCOUNT_ID not in json.dumps(
        [call.params.get("RoleArn") for call in simulated_fleet.sandbox.aws.calls]
    )
    assert simulated_fleet.get_status()["clusters"] == []


def test_accounts_are_discovered_in_nested_organizational_units(simulated_fleet):
    simulation = simulated_fleet.simulation
    organizations = simulated_fleet.sandbox.aws.get_client("organizations")
    organizations.create_organization()
    root = organizations.list_roots()["Roots"][0]["Id"]

    def create_unit(parent):
        response = organizations.create_organizational_unit(ParentId=parent, Name="unit")
        return response["OrganizationalUnit"]["Id"]

    def create_member_cluster(name, parent):
        response = organizations.create_account(AccountName=name, Email=f"{name}@example.com")
        account = response["CreateAccountStatus"]["AccountId"]
        organizations.move_account(
            AccountId=account, SourceParentId=root, DestinationParentId=parent
        )
        simulation.add_member(account)
        return simulation.create_cluster(name, account=account)

    workloads = create_unit(root)
    nested_cluster = create_member_cluster("deep", create_unit(workloads))
    create_member_cluster("outside", create_unit(root))
    simulated_fleet.publish_version(1, accounts=[], organizationalUnits=[workloads])
    assert simulated_fleet.get_app_versions() == {"deep": 1, "outside": None}
    create_member_cluster("later", workloads)
    simulated_fleet.advance_clock(QUARTER_HOUR_SECONDS)
    assert simulated_fleet.find_clusters_with_version(1) == {"deep", "later"}

    simulated_fleet.sandbox.aws.faults.inject_fault("denied", times=None, service="organizations")
    simulated_fleet.advance_clock(QUARTER_HOUR_SECONDS)
    simulated_fleet.send_event(nested_cluster.eks.events.build_update_succeeded())
    assert simulated_fleet.get_phase_and_reason("deep") == ("Ready", None)
    result = simulated_fleet.run_command("publish", simulated_fleet.write_version(2), "--yes")
    assert "cannot be listed" in result.stderr


def test_fleet_runs_in_another_partition(sandbox, tmp_path):
    region = "cn-north-1"
    with Simulation(sandbox.aws, region=region) as simulation:
        fleet = SimulatedFleetHarness(sandbox, simulation, tmp_path)
        fleet.publish_version(1, regions=[region])
        cluster = fleet.create_cluster("a1", region=region)
        assert fleet.get_app_versions() == {"a1": 1}
        assert f"arn:aws-cn:iam::{HOME_ACCOUNT}:role/crossboot-member" in cluster.eks.access_entries
        assert fleet.get_status("a1")["key"] == f"arn:aws-cn:eks:{region}:{HOME_ACCOUNT}:cluster/a1"
        assert fleet.run_checked("doctor")
