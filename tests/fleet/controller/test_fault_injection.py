"""The fleet's invariants hold when invocations are repeated, reordered, lost, killed or delayed."""

import itertools
import json
import random
from dataclasses import dataclass
from functools import partial

import pytest

from crossboot.clients.aws.dynamodb import DynamoDbTable
from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.store.models import ClusterRecord
from crossboot.fleet.store.serialization import deserialize_item
from crossboot_sandbox.deployment.simulation import InvocationKilled, Job
from tests.support.fleet import APP_PATH, build_rollout_spec

SOAK_SECONDS = 120
FUNCTION_TIMEOUT_SECONDS = 900
# Longer than any lease, and than the scan interval.
RECOVERY_SECONDS = 1020
FAULTS = ("killed before", "killed after", "retried", "delayed")


@dataclass(eq=False)
class Invocation:
    job: Job
    first_write_at: float | None = None


class FaultInjector:
    """Checks the invariants at each table write, and injects `fault` when `countdown` reaches 0."""

    def __init__(self, fleet):
        self.fleet, self.simulation = fleet, fleet.simulation
        self.countdown, self.fault = 0, None
        # An assertion inside a function would only cause a retry, so violations are collected.
        self.violations = []
        # A fault may run other invocations inside the current one, which is the last.
        self._invocations = []
        self._lease_holders, self._provisioned_clusters = {}, set()
        # When each revision was first Ready in the first wave. The first one is stable at once.
        self._verified_at = {fleet.first_revision: 0}
        self._run_job, self.simulation.run_job = self.simulation.run_job, self._run_tracked_job
        # With one thread, a seed always produces the same sequence of writes.
        self.simulation.runtime.override_options(
            create_table=lambda aws, name: InterceptedTable(aws, name, self),
            scan_concurrency=1,
            start_concurrency=1,
        )

    def intercept_write(self, partition, body, write):
        self.countdown -= 1
        fault = self.fault if self.countdown == 0 else None
        self._inject_before_write(fault)
        is_stored = write()
        if is_stored and partition == "cluster":
            record = deserialize_item(ClusterRecord, json.loads(body))
            self._check_lease_holder(record)
            self._check_wave_order(record)
        if fault == "killed after":
            raise InvocationKilled
        return is_stored

    def check_stored_records(self):
        """Check the result of a command, whose writes are not intercepted."""
        for record in FleetClient("crossboot", None).list_records().items:
            self._check_wave_order(record)

    def assert_convergence(self, bad_revisions=()):
        self.fault = None
        self.simulation.advance_clock(RECOVERY_SECONDS)
        assert not self.violations
        active_clusters = self.fleet.list_active_clusters()
        summaries = self.fleet.get_status()["clusters"]
        managed = {summary["key"]: summary for summary in summaries if summary["managed"]}
        assert managed.keys() == {cluster.eks.arn for cluster in active_clusters}
        for cluster in self.simulation.clusters.values():
            has_resource = self.simulation.has_external_resource(cluster)
            assert has_resource == (cluster in active_clusters), cluster.eks
        for cluster in active_clusters:
            if managed[cluster.eks.arn]["target"] not in bad_revisions:
                assert cluster.get_app_spec("web"), f"a request for {cluster.eks.name} was lost"
                assert managed[cluster.eks.arn]["phase"] == "Ready"

    def _run_tracked_job(self, job):
        self._invocations.append(Invocation(job))
        self._run_job(job)
        self._invocations.pop()
        self._check_external_resources()

    def _inject_before_write(self, fault):
        simulation = self.simulation
        match fault:
            case "killed before":
                raise InvocationKilled
            case "retried":
                simulation.queue.append(self._invocations[-1].job)
                for cluster in self.fleet.list_active_clusters()[-1:]:
                    simulation.send_event(cluster.eks.events.build_update_succeeded())
                simulation.send_sweep_event()
            case "delayed":
                simulation.now += RECOVERY_SECONDS
                simulation.send_sweep_event()
            case "drifted":
                cluster = self.fleet.list_active_clusters()[0]
                cluster.objects.pop(APP_PATH, None)
                simulation.send_event(cluster.eks.events.build_update_succeeded())
            case _:
                return
        simulation.wait_until_idle()

    def _check_invariant(self, condition, violation):
        if not condition:
            self.violations.append(violation)

    def _check_lease_holder(self, record):
        writer, now = self._invocations[-1], self.simulation.now
        if writer.job.function != "Reconcile":
            return
        holder = self._lease_holders.get(record.key)
        if writer.first_write_at is not None:
            violation = f"a superseded reconciliation wrote {record.key}"
            self._check_invariant(holder is writer, violation)
            return
        if holder in self._invocations:
            is_retry = holder.job.event == writer.job.event
            has_timed_out = now - holder.first_write_at > FUNCTION_TIMEOUT_SECONDS
            self._check_invariant(is_retry or has_timed_out, f"two runs hold {record.key}")
        writer.first_write_at, self._lease_holders[record.key] = now, writer

    def _check_wave_order(self, record):
        name, revision = record.cluster_info.name, record.spec.desired_revision
        if name.startswith("a") and record.is_ready:
            self._verified_at.setdefault(revision, self.simulation.now)
        if name.startswith("b") and revision:
            soak_ends_at = self._verified_at.get(revision, float("inf")) + SOAK_SECONDS
            violation = f"{record.key} got {revision} before the soak ended"
            self._check_invariant(soak_ends_at <= self.simulation.now, violation)

    def _check_external_resources(self):
        for cluster in self.fleet.list_active_clusters():
            if self.simulation.has_external_resource(cluster):
                self._provisioned_clusters.add(cluster)
            else:
                violation = f"the active cluster {cluster.eks.arn} was cleaned up"
                self._check_invariant(cluster not in self._provisioned_clusters, violation)


class InterceptedTable(DynamoDbTable):
    def __init__(self, aws, table_name, injector):
        super().__init__(aws, table_name)
        self._injector = injector

    def put_item(self, partition, key, body, **options):
        write = partial(super().put_item, partition, key, body, **options)
        return self._injector.intercept_write(partition, body, write)


class RandomScenario:
    """Performs a seeded sequence of cluster changes, events, commands and faults."""

    def __init__(self, injector, seed):
        self.bad_revisions = set()
        self._injector, self._fleet = injector, injector.fleet
        self._simulation, self._random = injector.simulation, random.Random(seed)
        self._sent_events, self._versions = [], itertools.count(2)

    def run_actions(self, count):
        weights = {
            self._create_or_delete_cluster: 6,
            self._cause_drift: 3,
            self._repeat_event: 2,
            self._run_jobs: 8,
            self._schedule_sweep: 3,
            self._advance_clock: 1,
            self._publish_revision: 1.5,
            self._run_operator_command: 0.5,
        }
        for action in self._random.choices(list(weights), list(weights.values()), k=count):
            action()

    def _send_event(self, event, min_deliveries=0):
        self._sent_events.append(event)
        for _ in range(self._random.randint(min_deliveries, 2)):
            self._simulation.send_event(event)

    def _create_or_delete_cluster(self):
        name = self._random.choice(["a1", "a2", "b1"])
        clusters = {cluster.eks.name: cluster for cluster in self._fleet.list_active_clusters()}
        if cluster := clusters.get(name):
            cluster.eks.delete_cluster()
            self._send_event(cluster.eks.events.build_deletion_succeeded())
        else:
            cluster = self._simulation.create_cluster(name)
            self._send_event(cluster.eks.events.build_creation_succeeded())

    def _cause_drift(self):
        cluster = self._random.choice(self._fleet.list_active_clusters())
        cluster.objects.pop(APP_PATH, None)
        self._send_event(cluster.eks.events.build_update_succeeded(), min_deliveries=1)

    def _repeat_event(self):
        if self._sent_events:
            self._simulation.send_event(self._random.choice(self._sent_events))

    def _run_jobs(self):
        for _ in range(self._random.randint(1, 6)):
            if not self._simulation.due_jobs:
                break
            job = self._random.choice(self._simulation.due_jobs)
            # A job gets at most one fault, since its retries are limited.
            is_exempt = job.failure_count or self._random.random() < 0.5
            self._injector.countdown = 0 if is_exempt else self._random.randint(1, 6)
            self._injector.fault = self._random.choice(FAULTS)
            self._simulation.run_job(job)
        self._injector.fault = None

    def _schedule_sweep(self):
        self._simulation.now += self._random.choice([60, 60, 180])
        self._simulation.send_sweep_event()

    def _advance_clock(self):
        self._simulation.advance_clock(180)

    def _publish_revision(self):
        outcome = self._random.choice(["healthy", "healthy", "invalid"])
        directory = self._fleet.write_version(next(self._versions), outcome)
        result = self._fleet.run_command("publish", directory, "--yes", "-o", "json")
        if outcome == "invalid":
            self.bad_revisions.add(result.json["revision"])
        self._injector.check_stored_records()

    def _run_operator_command(self):
        self._fleet.run_command(*self._random.choice([["retry"], ["rollback", "--yes"]]))
        self._injector.check_stored_records()


@pytest.fixture
def injector(simulated_fleet):
    # With this drift interval, no drift check can compensate for a lost reconcile request.
    rollout = build_rollout_spec("a", "b", soak=f"{SOAK_SECONDS}s")
    simulated_fleet.enroll_clusters("a0", "b0", driftInterval="30d", rollout=rollout)
    return FaultInjector(simulated_fleet)


@pytest.mark.parametrize(
    "fault",
    [
        fault if fault == "killed after" else pytest.param(fault, marks=pytest.mark.soak)
        for fault in FAULTS
    ],
)
def test_fleet_converges_after_a_fault_at_any_table_write(injector, fault):
    fleet = injector.fleet
    for write_number in itertools.count(1):
        injector.countdown, injector.fault = write_number, fault
        name = f"a{write_number}"
        fleet.create_cluster(name).eks.delete_cluster()
        fleet.create_cluster(name)
        if injector.countdown > 0:
            break
    assert write_number > 15
    injector.assert_convergence()
    ready_names = {detail["name"] for detail in fleet.list_event_details("Cluster Ready")}
    assert len(ready_names) == write_number + 2


def test_request_at_any_table_write_causes_another_reconciliation_immediately(injector):
    cluster = injector.fleet.list_active_clusters()[0]
    for write_number in itertools.count(1):
        injector.countdown, injector.fault = write_number, "drifted"
        injector.fleet.send_event(cluster.eks.events.build_update_succeeded())
        assert cluster.get_app_spec("web")
        if injector.countdown > 0:
            break
    assert write_number > 3
    assert not injector.violations


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(2, 25))]
)
def test_fleet_converges_after_random_events_faults_and_commands(injector, seed):
    scenario = RandomScenario(injector, seed)
    scenario.run_actions(60)
    injector.assert_convergence(scenario.bad_revisions)
    # Sweep is not retried, so a killed invocation of it is an expected dead letter.
    dead_letters = injector.simulation.dead_letters
    killed_sweeps = [letter for letter in dead_letters if letter.function == "Sweep"]
    assert all(letter.error.error_type == "Sandbox.Timedout" for letter in killed_sweeps)
    dead_letters[:] = [letter for letter in dead_letters if letter not in killed_sweeps]
