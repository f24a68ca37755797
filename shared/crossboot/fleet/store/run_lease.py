"""One run per cluster, under a numbered lease in its record.

A run is a series of reconciliations: one execution of the state machine, or a single drift check.
"""

import re
from collections.abc import Callable
from dataclasses import replace

from crossboot.clients.aws import stepfunctions
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import ClusterRecord
from crossboot.values import compute_digest

# The time that an execution has to start its next reconciliation, before Sweep replaces it.
START_TIMEOUT_SECONDS = 180
# Added to the function's timeout.
EXPIRY_MARGIN_SECONDS = 30

type RecordChange = Callable[[ClusterRecord | None], ClusterRecord | None]


class LeaseLostError(Exception):
    """A later run or reconciliation holds the lease."""


def begin_run(record: ClusterRecord, now: float) -> ClusterRecord:
    """Give the lease to a new run, unless a run that is not idle holds it."""
    if record.lease.expires_at > now and not record.lease.is_idle:
        return record
    lease = replace(
        record.lease,
        run=record.lease.run + 1,
        reconciliation_count=0,
        is_idle=False,
        expires_at=now + START_TIMEOUT_SECONDS,
    )
    return replace(record, lease=lease)


def begin_scheduled_run(record: ClusterRecord, now: float) -> ClusterRecord:
    """Begin a run. A Ready cluster's run is a drift check, idle until its event arrives."""
    record = begin_run(record, now)
    return replace(record, lease=replace(record.lease, is_idle=record.is_ready))


def end_run(record: ClusterRecord) -> ClusterRecord:
    return replace(record, lease=replace(record.lease, expires_at=0, is_idle=False))


def start_execution(installation: Installation, record: ClusterRecord | None) -> None:
    """Start the execution of a run that has not reconciled yet. This is idempotent."""
    if record is None:
        return
    lease = record.lease
    if lease.reconciliation_count or lease.is_idle or lease.expires_at <= installation.get_time():
        return
    prefix = re.sub(r"[^A-Za-z0-9_-]", "-", record.cluster_info.name or "")[:50]
    name = f"{prefix}-{compute_digest([record.key, lease.created_at], 12)}-{lease.run}"
    payload = {"key": record.key, "run": lease.run}
    stepfunctions.start_execution(
        installation.aws, installation.names.state_machine_arn, name, payload
    )


def update_and_run(
    installation: Installation, key: str, change: RecordChange, cached: ClusterRecord | None = None
) -> ClusterRecord | None:
    """Apply `change` to a record, and start a run if the change requested a reconciliation."""

    def change_and_begin_run(current: ClusterRecord | None) -> ClusterRecord | None:
        record = change(current)
        request_count = current.lease.request_count if current else 0
        if record and record.is_enrolled and record.lease.request_count != request_count:
            return begin_run(record, installation.get_time())
        return record

    record = installation.table.records.update_item(key, change_and_begin_run, cached)
    start_execution(installation, record)
    return record


def convert_check_to_execution(installation: Installation, key: str, run: int) -> None:
    """Continue a drift check that has to wait as a run of the state machine."""

    def begin_next_run(record: ClusterRecord | None) -> ClusterRecord | None:
        if record is None or record.lease.run != run:
            return None
        return begin_run(end_run(record), installation.get_time())

    start_execution(installation, installation.table.records.update_item(key, begin_next_run))


class RunLease:
    """The lease of one reconciliation. Every method raises `LeaseLostError` once it is lost."""

    def __init__(self, installation: Installation, initial_record: ClusterRecord) -> None:
        self._installation = installation
        # The record as it was when the lease was acquired, and as it was last written.
        self.initial_record = self.record = initial_record

    def update_record(self, change: Callable[[ClusterRecord], ClusterRecord]) -> ClusterRecord:
        holder = self.initial_record.lease

        def change_if_held(record: ClusterRecord) -> ClusterRecord:
            lease = record.lease
            if (lease.run, lease.reconciliation_count) != (holder.run, holder.reconciliation_count):
                raise LeaseLostError
            return change(record)

        updated = self._installation.table.update_record(self.record, change_if_held)
        if updated is None:
            raise LeaseLostError
        self.record = updated
        return updated

    def release_lease(self, wait_seconds: int | None, due_at: float) -> int | None:
        """Release the lease for `wait_seconds` or, if that is None, end the run until `due_at`.

        Return `wait_seconds`, 0 if a reconciliation was requested meanwhile, or None if the run
        is complete.
        """

        def release_record(record: ClusterRecord) -> ClusterRecord:
            lease, start_by = record.lease, self._installation.get_time() + START_TIMEOUT_SECONDS
            if lease.reconciliation_count >= self._installation.options.max_reconciliations_per_run:
                lease = replace(lease, expires_at=0, due_at=0)
            elif lease.request_count != self.initial_record.lease.request_count:
                lease = replace(lease, expires_at=start_by)
            elif wait_seconds is None:
                lease = replace(lease, expires_at=0, due_at=due_at)
            else:
                lease = replace(lease, expires_at=start_by + wait_seconds, is_idle=True, due_at=0)
            return replace(record, lease=lease)

        lease = self.update_record(release_record).lease
        if lease.is_idle:
            return wait_seconds
        return 0 if lease.expires_at else None


def acquire_lease(
    installation: Installation, key: str, run: int, duration_seconds: float
) -> RunLease:
    """Begin the next reconciliation of `run`. Raise `LeaseLostError` if that run has ended."""

    def begin_reconciliation(record: ClusterRecord | None) -> ClusterRecord:
        if record is None or record.lease.run != run or not record.lease.expires_at:
            raise LeaseLostError
        lease = replace(
            record.lease,
            reconciliation_count=record.lease.reconciliation_count + 1,
            is_idle=False,
            expires_at=installation.get_time() + duration_seconds + EXPIRY_MARGIN_SECONDS,
        )
        return replace(record, lease=lease)

    record = installation.table.records.update_item(key, begin_reconciliation)
    assert record
    return RunLease(installation, record)
