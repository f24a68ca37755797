"""Decides which clusters get the published revision next. Every function is pure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from crossboot.documents.fleet import Fleet
from crossboot.engine.report import Phase
from crossboot.fleet.store.models import SCAN_INTERVAL_SECONDS, ClusterRecord, FleetState
from crossboot.fleet.store.snapshot import build_candidate
from crossboot.render.selectors import find_wave_index, get_wave_name

MAX_EARLIER_REVISIONS = 20


@dataclass(frozen=True)
class RolloutDecision:
    state: FleetState
    # These clusters get the published revision now.
    records_to_update: list[ClusterRecord] = field(default_factory=list)
    # These canaries have soaked, and must be observed to be still healthy.
    records_to_recheck: list[ClusterRecord] = field(default_factory=list)


def start_rollout(state: FleetState, revision: str) -> FleetState:
    return replace(
        state,
        published_revision=revision,
        open_wave_index=0,
        soaking_since=None,
        is_verified=False,
        halt_message=None,
        unverified_wave_index=None,
        # Every scan becomes due, and the oldest still runs first.
        units_listed_at=0,
        scanned_at={slot: time - SCAN_INTERVAL_SECONDS for slot, time in state.scanned_at.items()},
    )


def group_by_wave(
    fleet: Fleet, state: FleetState, records: Sequence[ClusterRecord]
) -> dict[int, list[ClusterRecord]]:
    """Return the clusters that take part in the rollout, by wave index."""
    waves = defaultdict(list)
    for record in sorted(records, key=lambda record: record.key):
        if record.is_enrolled and not state.is_excluded_from_rollout(record):
            waves[_find_wave(fleet, state, record)].append(record)
    return dict(sorted(waves.items()))


def qualifies_as_canary(state: FleetState, record: ClusterRecord) -> bool:
    """A cluster that an unverified revision broke qualifies too, so that it can verify the fix."""
    verified_revisions = (state.stable_revision, *state.earlier_revisions)
    has_unverified_revision = record.spec.desired_revision not in verified_revisions
    return record.is_ready or (record.spec.is_canary and has_unverified_revision)


def plan_rollout(
    fleet: Fleet, state: FleetState, records: Sequence[ClusterRecord], now: float
) -> RolloutDecision:
    if state.is_paused or state.halt_message:
        return RolloutDecision(state)
    waves = group_by_wave(fleet, state, records)
    if not state.is_rolling_out:
        # After a rollback, or for a cluster that was excluded, there is nothing to verify.
        all_records = [record for wave in waves.values() for record in wave]
        return RolloutDecision(state, _select_next(fleet, state, all_records, now))
    open_records = [
        record for index, wave in waves.items() if index <= state.open_wave_index for record in wave
    ]
    if decision := _plan_open_waves(fleet, state, open_records, now):
        return decision
    if _is_last_wave_open(fleet, state, records):
        return RolloutDecision(_finish_rollout(state, records, open_records))
    decision = _verify_wave(fleet, state, waves.get(state.open_wave_index, []), now)
    if decision.state.open_wave_index == state.open_wave_index:
        return decision
    return plan_rollout(fleet, decision.state, records, now)


def _plan_open_waves(
    fleet: Fleet, state: FleetState, open_records: list[ClusterRecord], now: float
) -> RolloutDecision | None:
    """Return None once every open cluster has the revision and every canary is Ready."""
    updated = [record for record in open_records if _has_published_revision(state, record)]
    canaries = [record for record in updated if record.spec.is_canary]
    for canary in canaries:
        if failure := _describe_failure(fleet, canary, now):
            message = f"{canary.cluster_info.name} {failure}"
            return RolloutDecision(replace(state, halt_message=message, soaking_since=None))
    if len(updated) == len(open_records) and all(canary.is_ready for canary in canaries):
        return None
    next_records = _select_next(fleet, state, open_records, now)
    return RolloutDecision(replace(state, soaking_since=None), next_records)


def _is_last_wave_open(fleet: Fleet, state: FleetState, records: Sequence[ClusterRecord]) -> bool:
    # Excluded clusters count here, since they too will get the revision once it is stable.
    return all(
        _find_wave(fleet, state, record) <= state.open_wave_index
        for record in records
        if record.is_enrolled
    )


def _finish_rollout(
    state: FleetState, records: Sequence[ClusterRecord], open_records: list[ClusterRecord]
) -> FleetState:
    """Make the published revision stable, unless there are clusters and none has verified it."""
    has_clusters = any(record.is_enrolled for record in records)
    if has_clusters and not (state.is_verified or any(record.is_ready for record in open_records)):
        return state
    return replace(
        state,
        stable_revision=state.published_revision,
        earlier_revisions=(*state.earlier_revisions, state.stable_revision)[
            -MAX_EARLIER_REVISIONS:
        ],
        soaking_since=None,
        is_verified=True,
    )


def _verify_wave(
    fleet: Fleet, state: FleetState, wave: list[ClusterRecord], now: float
) -> RolloutDecision:
    """Soak the open `wave`, whose canaries are all Ready, and then open the next one."""
    index = state.open_wave_index
    next_state = replace(state, open_wave_index=index + 1, soaking_since=None)
    canaries = [record for record in wave if record.spec.is_canary]
    if not canaries:
        if state.unverified_wave_index == index or (state.is_verified and not wave):
            return RolloutDecision(next_state)
        message = (
            f"wave {get_wave_name(fleet, index)} had no healthy cluster to verify the revision"
        )
        return RolloutDecision(replace(state, halt_message=message, unverified_wave_index=index))
    if soak_seconds := fleet.spec.rollout.soak:
        soaking_since = state.soaking_since or now
        soak_ends_at = soaking_since + soak_seconds
        if unchecked := [canary for canary in canaries if canary.status.checked_at < soak_ends_at]:
            return RolloutDecision(
                replace(state, soaking_since=soaking_since),
                records_to_recheck=unchecked if now >= soak_ends_at else [],
            )
    return RolloutDecision(replace(next_state, is_verified=True))


def _select_next(
    fleet: Fleet, state: FleetState, records: list[ClusterRecord], now: float
) -> list[ClusterRecord]:
    """Return as many clusters without the published revision as the concurrency allows."""
    updating_count = sum(_is_updating(fleet, state, record, now) for record in records)
    pending = [record for record in records if not _has_published_revision(state, record)]
    return pending[: max(fleet.spec.rollout.concurrency - updating_count, 0)]


def _is_updating(fleet: Fleet, state: FleetState, record: ClusterRecord, now: float) -> bool:
    status = record.status
    if not _has_published_revision(state, record) or record.is_ready:
        return False
    if status.phase is Phase.BLOCKED or _is_overdue(fleet, record, now):
        return False
    # A cluster that was already unhealthy counts only until its first attempt.
    is_unattempted = status.last_attempted_revision != state.published_revision
    return record.spec.is_canary or (bool(status.last_ready_revision) and is_unattempted)


def _describe_failure(fleet: Fleet, record: ClusterRecord, now: float) -> str | None:
    if record.status.phase is Phase.BLOCKED:
        return f"is Blocked: {record.status.message}"
    if not record.is_ready and _is_overdue(fleet, record, now):
        return f"was not Ready within {fleet.spec.rollout.deadline} s: {record.status.message}"
    return None


def _has_published_revision(state: FleetState, record: ClusterRecord) -> bool:
    return record.spec.desired_revision == state.published_revision


def _is_overdue(fleet: Fleet, record: ClusterRecord, now: float) -> bool:
    return now - record.status.unready_since > fleet.spec.rollout.deadline


def _find_wave(fleet: Fleet, state: FleetState, record: ClusterRecord) -> int:
    return find_wave_index(fleet, build_candidate(record, state), record.spec.profile)
