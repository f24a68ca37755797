"""Waits until a cluster, or the whole fleet, is Ready with the published revision."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from crossboot.engine.report import Phase
from crossboot.errors import TemporaryError
from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.admin.status import summarize_cluster
from crossboot.fleet.store.models import ClusterRecord, Lifecycle
from crossboot.fleet.store.snapshot import FleetSnapshot
from crossboot.fleet.store.table import ItemListing

POLL_INTERVAL_SECONDS = 2


@dataclass(frozen=True)
class WaitStatus:
    """The reason why a wait is not over."""

    message: str
    # Nothing will change until an operator acts.
    needs_operator: bool = False
    # The cluster's key once it is enrolled, which makes later polls cheaper.
    key: str | None = None


def wait_until_ready(
    client: FleetClient,
    name: str | None,
    timeout_seconds: float,
    report_progress: Callable[[str], None],
    sleep: Callable[[float], None] = time.sleep,
) -> bool:
    """Return True on Ready, and False on the timeout or as soon as an operator has to act."""
    deadline, last_message = time.monotonic() + timeout_seconds, ""
    while status := _fetch_wait_status(client, name):
        if status.message != last_message:
            last_message = status.message
            report_progress(status.message)
        remaining_seconds = deadline - time.monotonic()
        if status.needs_operator or remaining_seconds <= 0:
            return False
        name = status.key or name
        sleep(min(POLL_INTERVAL_SECONDS, remaining_seconds))
    return True


def _fetch_wait_status(client: FleetClient, name: str | None) -> WaitStatus | None:
    try:
        snapshot = client.load_snapshot()
        if name is None:
            return _check_fleet(snapshot, client.list_records())
        if record := client.find_record(name):
            return _check_cluster(snapshot, record)
    except TemporaryError as error:
        return WaitStatus(error.message)
    return WaitStatus(f"{name} has not been discovered yet")


def _check_cluster(snapshot: FleetSnapshot, record: ClusterRecord) -> WaitStatus | None:
    state, summary = snapshot.state, summarize_cluster(record, snapshot)
    message = f"{summary['name']}: {summary['phase']}: {summary['message']}"
    if not record.is_enrolled:
        return WaitStatus(message, needs_operator=record.lifecycle is Lifecycle.DEREGISTERED)
    is_up_to_date = state.published_revision in (
        record.spec.desired_revision,
        record.spec.rolled_back_from,
    )
    if is_up_to_date and record.is_ready:
        return None
    if state.is_cluster_paused(record) or record.lifecycle is Lifecycle.DEREGISTERING:
        return WaitStatus(message, needs_operator=True)
    if is_up_to_date:
        is_blocked = record.status.phase is Phase.BLOCKED
        return WaitStatus(message, needs_operator=is_blocked, key=record.key)
    message = f"{summary['name']} waits for its wave"
    return _check_halt(snapshot) or WaitStatus(message, key=record.key)


def _check_fleet(snapshot: FleetSnapshot, listing: ItemListing[ClusterRecord]) -> WaitStatus | None:
    """Paused and deregistering clusters are not waited for."""
    if halt := _check_halt(snapshot):
        return halt
    if listing.errors:
        return WaitStatus(listing.errors[0].message, needs_operator=True)
    records = [
        record
        for record in listing.items
        if record.is_deferred
        or (record.lifecycle is Lifecycle.ENROLLED and not record.spec.is_paused)
    ]
    if pending := list(filter(None, (_check_cluster(snapshot, record) for record in records))):
        first = max(pending, key=lambda status: status.needs_operator)
        message = f"{len(pending)} of {len(records)} are not Ready. {first.message}"
        return replace(first, message=message, key=None)
    if snapshot.state.is_rolling_out:
        return WaitStatus("the rollout has not finished", needs_operator=snapshot.state.is_paused)
    return None


def _check_halt(snapshot: FleetSnapshot) -> WaitStatus | None:
    if message := snapshot.state.halt_message:
        return WaitStatus(f"the rollout is halted: {message}", needs_operator=True)
    return None
