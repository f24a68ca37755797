"""Publishes a fleet of fake clusters, and runs commands and functions on it as subprocesses."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from bench import workloads
from bench.process import (
    CROSSBOOT_EXECUTABLE,
    ProcessUsage,
    measure_command_usage,
    measure_handler_usage,
    run_command,
)
from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.store.models import ClusterRecord
from crossboot.fleet.store.table import Table
from crossboot.values import Json
from crossboot_sandbox import bundled_files
from crossboot_sandbox.aws.identities import HOME_REGION
from crossboot_sandbox.deployment.simulation import Simulation
from crossboot_sandbox.sandbox import Sandbox

FIRST_ACCOUNT_ID = 200_000_000_000


class SimulatedFleet:
    def __init__(
        self, sandbox: Sandbox, simulation: Simulation, *, account_count: int, cluster_count: int
    ) -> None:
        self.sandbox, self.simulation = sandbox, simulation
        self.accounts = [str(FIRST_ACCOUNT_ID + index) for index in range(account_count)]
        for account in self.accounts:
            simulation.add_member(account)
        self.directory = workloads.write_documents(
            sandbox.directory / "fleet", [workloads.build_fleet(self.accounts, HOME_REGION)]
        )
        self.write_objects(2)
        run_command([CROSSBOOT_EXECUTABLE, "publish", self.directory, "--yes"])
        simulation.wait_until_idle()
        self.table = connect_table()
        self.clusters = [
            simulation.create_cluster(f"dev-{index}", account=self.accounts[index % account_count])
            for index in range(cluster_count)
        ]

    def write_objects(self, object_count: int) -> None:
        """Replace the profile's documents in `directory`, without publishing them."""
        workloads.write_documents(self.directory / "stacks", workloads.build_objects(object_count))

    def measure_command_usage(
        self, *arguments: str | Path, exit_codes: Sequence[int] = (0,)
    ) -> ProcessUsage:
        return self._count_aws_calls(
            lambda: measure_command_usage(*arguments, exit_codes=exit_codes)
        )

    def measure_function_usage(self, logical_id: str, *events: Json) -> ProcessUsage:
        function = self.simulation.functions[logical_id]
        env = {**os.environ, **function.environment, **function.credentials}
        return self._count_aws_calls(lambda: measure_handler_usage(function.handler, events, env))

    def measure_scan_usage(self) -> ProcessUsage:
        """Run Discover once for each account, in one process."""
        events = [
            load_event("scan") | {"detail": {"account": account, "region": HOME_REGION}}
            for account in self.accounts
        ]
        return self.measure_function_usage("Discover", *events)

    def mark_clusters_ready(self) -> None:
        """Reconcile one discovered cluster, and copy its Ready state to the other records."""
        self.simulation.run_job(self.simulation.queue[0])
        self.simulation.queue.clear()
        records = list_records(self.table)
        if len(records) != len(self.clusters):
            raise RuntimeError(f"{len(records)} of {len(self.clusters)} clusters were discovered")
        [ready_record] = [record for record in records if record.is_ready]

        def copy_ready_state(record: ClusterRecord) -> ClusterRecord:
            lease = replace(ready_record.lease, created_at=record.lease.created_at)
            return replace(record, spec=ready_record.spec, status=ready_record.status, lease=lease)

        self._update_records(copy_ready_state)

    def mark_clusters_due(self) -> None:
        self._update_records(lambda record: replace(record, lease=replace(record.lease, due_at=0)))

    def _update_records(self, change: Callable[[ClusterRecord], ClusterRecord]) -> None:
        for record in list_records(self.table):
            self.table.update_record(record, change)

    def _count_aws_calls(self, run_process: Callable[[], ProcessUsage]) -> ProcessUsage:
        """Count calls at the fake AWS, to include those that Reconcile makes for a command."""
        initial_count = len(self.sandbox.aws.calls)
        usage = run_process()
        return replace(usage, call_count=len(self.sandbox.aws.calls) - initial_count)


@contextmanager
def start_simulated_fleet(*, account_count: int, cluster_count: int) -> Iterator[SimulatedFleet]:
    with (
        Sandbox() as sandbox,
        patch.dict(os.environ, sandbox.subprocess_env, clear=True),
        Simulation(sandbox.aws) as simulation,
    ):
        yield SimulatedFleet(
            sandbox, simulation, account_count=account_count, cluster_count=cluster_count
        )


def connect_table() -> Table:
    """Return the table of the stack `crossboot`, in the sandbox that `os.environ` points to."""
    return FleetClient("crossboot", None).installation.table


def list_records(table: Table) -> list[ClusterRecord]:
    """Return every cluster record. Raise if one is unreadable, since it would skew a figure."""
    listing = table.records.list_items()
    if listing.errors:
        raise listing.errors[0]
    return listing.items


def load_event(name: str) -> Json:
    return dict(json.loads((bundled_files.EVENTS_DIRECTORY / f"{name}.json").read_bytes()))
