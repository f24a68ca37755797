"""Runs once a minute: requests scans, advances the rollout, and starts the runs that are due."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from crossboot.documents.fleet import Fleet
from crossboot.engine.report import Phase
from crossboot.errors import CrossbootError, TemporaryError
from crossboot.fleet.controller import rollout
from crossboot.fleet.controller.organizational_units import (
    group_units_by_account,
    list_referenced_units,
)
from crossboot.fleet.store import run_lease, transitions
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import SCAN_INTERVAL_SECONDS, ClusterRecord, FleetState
from crossboot.fleet.store.snapshot import list_accounts
from crossboot.fleet.store.table import STATE_KEY
from crossboot.values import Json, compute_digest, omit_empty

# Accounts and regions are hashed into slots, which spreads their scans over the interval.
SCAN_SLOT_COUNT = 10
# A sweep starts no further slot once it has requested this many scans.
MAX_SCANS_PER_SWEEP = 100
MAX_RUNS_PER_SWEEP = 1000

logger = logging.getLogger(__name__)

type Transition = Callable[[ClusterRecord], ClusterRecord | None]


def sweep_fleet(installation: Installation) -> dict[str, float]:
    """Run one sweep, and return the fleet's metrics."""
    snapshot, now = installation.load_snapshot(), installation.get_time()
    if snapshot is None:
        return _compute_metrics([], 0, now)
    fleet, table = snapshot.load_fleet(), installation.table
    listing = table.records.list_items()
    for error in listing.errors:
        logger.warning("Skipping a cluster: %s", error.message)
    state, scans = select_due_scans(fleet, snapshot.state, now)
    are_units_stale = now - state.units_listed_at >= SCAN_INTERVAL_SECONDS
    should_list_units = are_units_stale and bool(list_referenced_units(fleet))
    if should_list_units:
        state = replace(state, units_listed_at=now)
    installation.publish_events("Scan Requested", scans)
    decision = rollout.plan_rollout(fleet, state, listing.items, now)
    # A publish or an operator's command since the snapshot invalidates the decision.
    is_unchanged = decision.state == snapshot.state
    if is_unchanged or table.fleet.put_item(STATE_KEY, decision.state, snapshot.state):
        _RunStarter(installation, decision, installation.get_time()).start_runs(listing.items)
        _publish_rollout_outcome(installation, decision.state)
        # This comes last, so that a slow listing delays nothing else.
        if should_list_units:
            _refresh_organizational_units(installation, fleet, state)
    unpaused = [record for record in listing.items if not state.is_cluster_paused(record)]
    return _compute_metrics(unpaused, len(listing.errors), now)


def select_due_scans(fleet: Fleet, state: FleetState, now: float) -> tuple[FleetState, list[Json]]:
    """Return `state` with the new scan times, and the account and region of each scan."""
    slots = defaultdict(list)
    for account in list_accounts(fleet, state):
        for region in fleet.spec.regions:
            slot = zlib.crc32(f"{account}{region}".encode()) % SCAN_SLOT_COUNT
            slots[slot].append({"account": account, "region": region})
    scans: list[Json] = []
    scanned_at = dict(state.scanned_at)
    for slot in sorted(slots, key=lambda slot: scanned_at.get(slot, 0)):
        is_due = now - scanned_at.get(slot, 0) >= SCAN_INTERVAL_SECONDS
        if is_due and len(scans) < MAX_SCANS_PER_SWEEP:
            scans += slots[slot]
            scanned_at[slot] = now
    return replace(state, scanned_at=scanned_at), scans


@dataclass(frozen=True)
class _RunStarter:
    installation: Installation
    decision: rollout.RolloutDecision
    now: float

    def start_runs(self, records: Sequence[ClusterRecord]) -> None:
        due_records = sorted(filter(self._is_due, records), key=lambda record: record.lease.due_at)
        work: dict[str, tuple[ClusterRecord, Transition]] = {}
        # A later entry for the same cluster replaces an earlier one.
        for group, transition in (
            (due_records[:MAX_RUNS_PER_SWEEP], self._begin_due_run),
            (self.decision.records_to_recheck, self._begin_recheck),
            (self.decision.records_to_update, self._begin_update),
        ):
            work |= {record.key: (record, transition) for record in group}
        with ThreadPoolExecutor(self.installation.options.start_concurrency) as pool:
            futures = [pool.submit(self._start_run, *arguments) for arguments in work.values()]
        # One failure must not withhold the other clusters' checks, so errors are raised last.
        checks = [future.result() for future in futures if not future.exception()]
        self.installation.publish_events("Check Requested", filter(None, checks))
        for future in futures:
            future.result()

    def _start_run(self, record: ClusterRecord, transition: Transition) -> Json | None:
        """Start an execution or, for a drift check, return the detail of the event to publish."""
        try:
            updated = self.installation.table.update_record(record, transition)
            # A check seldom has to wait, and an execution would cost more than the check.
            if updated and updated.lease.is_idle:
                return {"key": updated.key, "run": updated.lease.run}
            run_lease.start_execution(self.installation, updated)
        except TemporaryError as error:
            logger.warning("A later sweep will start %s: %s", record.key, error.message)
        return None

    def _is_due(self, record: ClusterRecord) -> bool:
        if not record.is_enrolled or self.decision.state.is_cluster_paused(record):
            return False
        # A hub is always due, so that its children are listed every minute.
        is_hub = record.status.children_digest is not None
        return record.lease.expires_at <= self.now and (is_hub or record.lease.due_at <= self.now)

    def _begin_due_run(self, record: ClusterRecord) -> ClusterRecord | None:
        return run_lease.begin_scheduled_run(record, self.now) if self._is_due(record) else None

    def _begin_recheck(self, record: ClusterRecord) -> ClusterRecord | None:
        if record.lease.expires_at > self.now:
            return None
        return run_lease.begin_scheduled_run(transitions.request_reconciliation(record), self.now)

    def _begin_update(self, record: ClusterRecord) -> ClusterRecord | None:
        state = self.decision.state
        is_updated = record.spec.desired_revision == state.published_revision
        if is_updated or not record.is_enrolled or state.is_excluded_from_rollout(record):
            return None
        is_canary = rollout.qualifies_as_canary(state, record)
        record = transitions.set_desired_revision(
            record, state.published_revision, self.now, is_canary=is_canary
        )
        return run_lease.begin_run(record, self.now)


def _refresh_organizational_units(
    installation: Installation, fleet: Fleet, state: FleetState
) -> None:
    try:
        units = group_units_by_account(installation.aws, fleet)
    except CrossbootError as error:
        logger.warning("Keeping the last listing of organizational units: %s", error.message)
        return

    def set_units(current: FleetState) -> FleetState:
        # A publish since then has listed the units of its own Fleet.
        is_same_fleet = current.published_revision == state.published_revision
        if not is_same_fleet or current.organizational_units == units:
            return current
        # An account that has joined is scanned at once.
        return replace(current, organizational_units=units, scanned_at={})

    installation.table.update_state(set_units)


def _publish_rollout_outcome(installation: Installation, state: FleetState) -> None:
    """Publish the event before recording it, so that it may be repeated but is never lost."""
    outcome = ""
    if state.halt_message:
        outcome = "Halted"
    elif state.is_verified and not state.is_rolling_out:
        outcome = "Finished"
    digest = outcome and compute_digest([state.published_revision, state.halt_message])
    if digest == state.published_outcome:
        return
    if outcome:
        detail = omit_empty(revision=state.published_revision, message=state.halt_message)
        installation.publish_events(f"Rollout {outcome}", [detail])
    installation.table.update_state(lambda current: replace(current, published_outcome=digest))


def _compute_metrics(
    records: Sequence[ClusterRecord], unreadable_count: int, now: float
) -> dict[str, float]:
    enrolled = [record for record in records if record.is_enrolled]
    unready = [record.status for record in enrolled if not record.is_ready]
    waits = [now - status.unready_since for status in unready if status.phase is not Phase.BLOCKED]
    return {
        "ClustersReady": len(enrolled) - len(unready),
        "ClustersBlocked": len(unready) - len(waits) + unreadable_count,
        "ClustersUnsettled": len(waits),
        # This is not one execution's age: a long wait consists of many short runs.
        "LongestRunSeconds": max(waits, default=0),
    }
