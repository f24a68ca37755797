"""Synchronizes the records of a hub's children with its managed resources."""

import random
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from crossboot.engine.engine import Engine
from crossboot.fleet.controller import child_deferral, child_records
from crossboot.fleet.controller.child_registration import ChildRegistrar
from crossboot.fleet.controller.cluster_context import ClusterContext
from crossboot.fleet.store import run_lease, transitions
from crossboot.fleet.store.models import ClusterRecord
from crossboot.hub.child import Child
from crossboot.steps.step import Step
from crossboot.values import compute_digest

# It equals no digest, so the next listing is processed whatever it contains.
INCOMPLETE_SYNC_DIGEST = ""
# Records change for other reasons too, so even an unchanged listing is processed this often.
RESYNC_INTERVAL_SECONDS = 600
REGISTRATION_CONCURRENCY = 8
# No further registration starts after this long in one reconciliation.
REGISTRATION_TIMEOUT_SECONDS = 20


def sync_children(hub: ClusterContext) -> str:
    """Return a digest of the hub's children. The table is read only if that has changed."""
    listed_at = hub.installation.get_time()
    children = hub.get_hub().list_children()
    digest = _compute_listing_digest(hub, children)
    if digest == hub.record.status.children_digest:
        return digest
    children_by_ref = {child.ref: child for child in children}
    records = hub.installation.table.records.list_items().items
    for index, record in enumerate(records):
        if record.parent and child_records.is_child_of_hub(hub, record):
            records[index] = _sync_record(hub, record, children_by_ref.get(record.parent.ref))
    is_complete = _register_children(ChildRegistrar(hub, records), children)
    if deferred_records := [record for record in records if record.is_deferred]:
        for record in deferred_records:
            _save_verdict(hub, children, record, listed_at)
        child_deferral.resolve_deferrals(hub.installation, hub.snapshot)
    return digest if is_complete else INCOMPLETE_SYNC_DIGEST


@contextmanager
def track_child_destruction(
    hub: ClusterContext, engine: Engine, desired_steps: Sequence[Step]
) -> Iterator[None]:
    """Mark the children that the block destroys, which may be gone before the next listing."""
    table, marked_records = hub.installation.table, []
    if (confirmed_ids := engine.context.overrides.destroy) and hub.is_hub():
        steps_to_delete = engine.list_prune_candidates(desired_steps)
        children = hub.get_hub().list_children_to_destroy(steps_to_delete, confirmed_ids)
        refs = {child.ref for child in children}
        # The marks are written first, so that a crash during the removal loses nothing.
        marked_records = [
            table.update_record(record, child_records.mark_being_destroyed)
            for record in (table.records.list_items().items if refs else ())
            if record.parent
            and record.parent.ref in refs
            and child_records.is_child_of_hub(hub, record)
        ]
    yield
    for record in marked_records:
        if record and record.parent:
            _sync_record(hub, record, hub.get_hub().find_child(record.parent.ref))


def _compute_listing_digest(hub: ClusterContext, children: Sequence[Child]) -> str:
    states = [
        (child.uid, child.is_ready, child.is_being_destroyed, child.labels, child.reported_endpoint)
        for child in children
    ]
    revisions = hub.snapshot.state.published_revision, hub.record.spec.desired_revision
    period = hub.installation.get_time() // RESYNC_INTERVAL_SECONDS
    # A request may be for a verdict on a deferred cluster, which the listing does not show.
    return compute_digest([states, *revisions, period, hub.record.lease.request_count])


def _save_verdict(
    hub: ClusterContext, children: Sequence[Child], record: ClusterRecord, listed_at: float
) -> None:
    def set_verdict(current: ClusterRecord) -> ClusterRecord | None:
        # A listing from before the deferral may predate the cluster's managed resource.
        if not current.is_deferred or listed_at < current.status.deferred_since:
            return None
        verdict = child_records.determine_hub_verdict(hub, children, current)
        return transitions.set_hub_verdict(current, hub.record.key, verdict)

    hub.installation.table.update_record(record, set_verdict)


def _sync_record(hub: ClusterContext, record: ClusterRecord, child: Child | None) -> ClusterRecord:
    change = partial(child_records.apply_hub_state, hub, child)
    return run_lease.update_and_run(hub.installation, record.key, change, record) or record


def _register_children(registrar: ChildRegistrar, children: Sequence[Child]) -> bool:
    """Return False if any registration has to be retried."""
    pending = [child for child in children if registrar.needs_registration(child)]
    # Unreachable children must starve neither a new child nor each other.
    random.shuffle(pending)
    pending.sort(key=registrar.has_record)
    deadline = time.monotonic() + REGISTRATION_TIMEOUT_SECONDS

    def register_before_deadline(child: Child) -> bool:
        return time.monotonic() < deadline and registrar.register_child(child)

    with ThreadPoolExecutor(REGISTRATION_CONCURRENCY) as pool:
        return all(list(pool.map(register_before_deadline, pending)))
