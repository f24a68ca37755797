"""Every change that a cluster record can undergo, apart from those of its lease. All are pure."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from crossboot.cluster import ClusterInfo
from crossboot.engine.report import Phase, Report
from crossboot.fleet.store.models import (
    ClusterLease,
    ClusterRecord,
    DeregistrationMode,
    HubVerdict,
    Lifecycle,
    ParentReference,
)
from crossboot.reasons import Reason
from crossboot.values import Json, compute_digest

MAX_MESSAGE_LENGTH = 400


# Lifecycle


def create_record(
    key: str, cluster_info: ClusterInfo, predecessor: ClusterRecord | None, now: float
) -> ClusterRecord:
    """Return the record of a new cluster. The lease belongs to the key, so it is carried over."""
    if predecessor is None:
        return ClusterRecord(key=key, cluster_info=cluster_info, lease=ClusterLease(created_at=now))
    lease = replace(predecessor.lease, due_at=0)
    return ClusterRecord(
        key=key, cluster_info=cluster_info, lease=lease, version=predecessor.version
    )


def mark_ineligible(
    record: ClusterRecord, phase: Phase, reason: Reason, message: str
) -> ClusterRecord:
    status = replace(record.status, phase=phase, reason=reason, message=message)
    return replace(record, lifecycle=Lifecycle.INELIGIBLE, status=status)


def enroll_cluster(record: ClusterRecord, profile: str, revision: str, now: float) -> ClusterRecord:
    record = set_desired_revision(record, revision, now)
    return replace(
        record,
        lifecycle=Lifecycle.ENROLLED,
        spec=replace(record.spec, profile=profile, deregistration_mode=None),
        status=replace(record.status, phase=Phase.WAITING, message="enrolled"),
    )


def move_to_profile(
    record: ClusterRecord, profile: str, revision: str, now: float
) -> ClusterRecord:
    was_deregistered = record.lifecycle in (Lifecycle.DEREGISTERING, Lifecycle.DEREGISTERED)
    record = enroll_cluster(record, profile, revision, now)
    spec = replace(
        record.spec,
        rolled_back_from=None,
        provisional_since=None,
        force_repair=True,
        adopt_inventory=record.spec.adopt_inventory or was_deregistered,
    )
    return replace(record, spec=spec)


def request_deregistration(
    record: ClusterRecord, mode: DeregistrationMode, confirmed_deletions: Iterable[str], now: float
) -> ClusterRecord:
    record = _advance_generation(record, "deregistration requested", now)
    spec = replace(
        record.spec,
        deregistration_mode=mode,
        confirmed_deletions=tuple(confirmed_deletions),
        is_canary=False,
        is_paused=False,
    )
    return replace(record, lifecycle=Lifecycle.DEREGISTERING, spec=spec)


def request_cleanup(record: ClusterRecord) -> ClusterRecord:
    """Deregister a child whose cluster the hub has deleted."""
    spec = replace(record.spec, deregistration_mode=DeregistrationMode.GONE)
    return request_reconciliation(replace(record, lifecycle=Lifecycle.DEREGISTERING, spec=spec))


def complete_deregistration(record: ClusterRecord, message: str) -> ClusterRecord:
    return replace(mark_deleted(record, message), lifecycle=Lifecycle.DEREGISTERED)


def mark_deleted(record: ClusterRecord, message: str) -> ClusterRecord:
    spec = replace(
        record.spec,
        profile=None,
        deregistration_mode=None,
        confirmed_deletions=(),
        is_paused=False,
        adopt_inventory=False,
    )
    status = replace(
        record.status,
        phase=Phase.REMOVED,
        reason=None,
        message=message,
        children_digest=None,
        external_resources={},
    )
    return replace(record, lifecycle=Lifecycle.DELETED, spec=spec, status=status)


def mark_duplicate(record: ClusterRecord, primary_key: str) -> ClusterRecord:
    """End the record without a cleanup, since its resources now belong to `primary_key`."""
    end_record = (
        complete_deregistration if record.lifecycle is Lifecycle.DEREGISTERED else mark_deleted
    )
    record = end_record(record, f"this cluster is recorded as {primary_key}")
    return replace(record, spec=replace(record.spec, generation=record.spec.generation + 1))


# Desired state


def request_reconciliation(record: ClusterRecord) -> ClusterRecord:
    """Make the record due for a reconciliation that starts after this moment."""
    lease = replace(record.lease, request_count=record.lease.request_count + 1, due_at=0)
    return replace(record, lease=lease)


def set_desired_revision(
    record: ClusterRecord, revision: str, now: float, *, is_canary: bool = False
) -> ClusterRecord:
    record = _advance_generation(record, f"updating to revision {revision}", now)
    spec = replace(
        record.spec,
        desired_revision=revision,
        is_canary=is_canary,
        force_repair=record.spec.force_repair or revision != record.spec.desired_revision,
    )
    return replace(record, spec=spec)


def restart_attempt(record: ClusterRecord, message: str, now: float) -> ClusterRecord:
    """Keep the desired revision, and restart the deadline for reaching it."""
    return _advance_generation(record, message, now)


def request_retry(
    record: ClusterRecord, confirmed_deletions: Iterable[str], now: float
) -> ClusterRecord:
    deletions = tuple(dict.fromkeys((*record.spec.confirmed_deletions, *confirmed_deletions)))
    record = _advance_generation(record, "retry requested", now)
    return replace(
        record, spec=replace(record.spec, force_repair=True, confirmed_deletions=deletions)
    )


def roll_back_cluster(
    record: ClusterRecord, revision: str, published_revision: str, now: float
) -> ClusterRecord:
    record = set_desired_revision(record, revision, now)
    spec = replace(record.spec, rolled_back_from=published_revision, is_paused=False)
    return replace(record, spec=spec)


def pause_cluster(record: ClusterRecord) -> ClusterRecord:
    return replace(record, spec=replace(record.spec, is_paused=True))


def resume_cluster(record: ClusterRecord, now: float) -> ClusterRecord:
    spec = replace(record.spec, is_paused=False, rolled_back_from=None)
    return replace(record, spec=spec, status=replace(record.status, unready_since=now))


def clear_canary(record: ClusterRecord) -> ClusterRecord:
    return replace(record, spec=replace(record.spec, is_canary=False))


def _advance_generation(record: ClusterRecord, message: str, now: float) -> ClusterRecord:
    # A deletion was confirmed only for the previous generation.
    spec = replace(record.spec, generation=record.spec.generation + 1, confirmed_deletions=())
    status = replace(
        record.status,
        phase=Phase.PROGRESSING,
        reason=None,
        message=message,
        unready_since=now,
        stalled_since=now,
    )
    return request_reconciliation(replace(record, spec=spec, status=status))


# Observed state


def set_cluster_info(record: ClusterRecord, cluster_info: ClusterInfo) -> ClusterRecord:
    """Keep the record's tags, which Discover may have updated since `cluster_info` was read."""
    return replace(record, cluster_info=replace(cluster_info, tags=record.cluster_info.tags))


def set_tags(record: ClusterRecord, tags: Mapping[str, str]) -> ClusterRecord:
    return replace(record, cluster_info=replace(record.cluster_info, tags=tags))


def set_parent(record: ClusterRecord, parent: ParentReference | None) -> ClusterRecord:
    return replace(record, parent=parent)


def mark_missing_from_eks(record: ClusterRecord, now: float) -> ClusterRecord:
    """Note the deletion of an enrolled cluster, whose next reconciliation does the cleanup."""
    if record.is_ready:
        report = Report(Phase.PROGRESSING, message="the cluster no longer exists in EKS")
        record = record_progress(record, report, now)
    return clear_canary(record)


def record_progress(record: ClusterRecord, report: Report, now: float) -> ClusterRecord:
    has_become_unready = record.status.phase is Phase.READY and report.phase is not Phase.READY
    status = replace(
        record.status,
        phase=report.phase,
        reason=report.reason,
        message=report.message[:MAX_MESSAGE_LENGTH],
        unready_since=now if has_become_unready else record.status.unready_since,
    )
    return replace(record, status=status)


def record_result(
    record: ClusterRecord, report: Report, started_at: float, now: float
) -> ClusterRecord:
    """Store the `report` of a finished reconciliation of the record's current generation."""
    record = record_progress(record, report, now)
    spec, revision = record.spec, record.spec.desired_revision
    status = replace(record.status, last_attempted_revision=revision, checked_at=started_at)
    step_states = [(step.id, step.state, step.reason) for step in report.steps]
    progress_digest = compute_digest([report.phase, report.reason, step_states])
    if progress_digest != status.progress_digest:
        status = replace(status, progress_digest=progress_digest, stalled_since=now)
    if report.is_settled:
        spec = replace(spec, confirmed_deletions=())
    if report.phase is Phase.READY:
        status = replace(status, last_ready_revision=revision)
        spec = replace(spec, force_repair=False, adopt_inventory=False)
    return replace(record, spec=spec, status=status)


def set_published_outcome(record: ClusterRecord, outcome: str) -> ClusterRecord:
    return replace(record, status=replace(record.status, published_outcome=outcome))


def set_children_digest(record: ClusterRecord, digest: str | None) -> ClusterRecord:
    return replace(record, status=replace(record.status, children_digest=digest))


def add_external_resources(record: ClusterRecord, entries: Mapping[str, Json]) -> ClusterRecord:
    stored = record.status.external_resources
    # An entry keeps the keys that a later release added to it.
    updated = {step_id: stored.get(step_id, {}) | entry for step_id, entry in entries.items()}
    return replace(record, status=replace(record.status, external_resources=stored | updated))


def prune_external_resources(record: ClusterRecord, kept_ids: Iterable[str]) -> ClusterRecord:
    stored = record.status.external_resources
    kept = {step_id: stored[step_id] for step_id in kept_ids if step_id in stored}
    return replace(record, status=replace(record.status, external_resources=kept))


# Deferred enrollment


def defer_enrollment(record: ClusterRecord, message: str, now: float) -> ClusterRecord:
    """Begin a deferral, or replace the `message` of the current one."""
    if not record.is_deferred:
        record = replace(record, status=replace(record.status, deferred_since=now, hub_verdicts={}))
    return mark_ineligible(record, Phase.WAITING, Reason.CHILD_NOT_READY, message)


def set_hub_verdict(record: ClusterRecord, hub_key: str, verdict: HubVerdict) -> ClusterRecord:
    verdicts = record.status.hub_verdicts | {hub_key: verdict}
    return replace(record, status=replace(record.status, hub_verdicts=verdicts))


def end_deferral(record: ClusterRecord) -> ClusterRecord:
    if not record.is_deferred:
        return record
    status = replace(record.status, reason=None, message="", deferred_since=0, hub_verdicts={})
    return replace(record, lifecycle=Lifecycle.DISCOVERED, status=status)


def mark_provisional(record: ClusterRecord, now: float) -> ClusterRecord:
    return replace(record, spec=replace(record.spec, provisional_since=now))
