"""The status of the fleet and of one cluster, as `crossboot status -o json` prints it."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase

from crossboot.engine.report import Phase, append_remediation
from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.controller.rollout import group_by_wave
from crossboot.fleet.store.models import ClusterDetails, ClusterRecord, FleetState, Lifecycle
from crossboot.fleet.store.snapshot import FleetSnapshot, build_candidate
from crossboot.reasons import Reason
from crossboot.render.selectors import describe_profile_mismatches, get_wave_name
from crossboot.values import Json

REASONS_BY_CODE = {reason.value: reason for reason in Reason}


def fetch_status(client: FleetClient, name: str | None, filters: Mapping[str, str | None]) -> Json:
    """Return the status of the cluster `name` or, if that is None, of the fleet.

    `filters` maps a field of the clusters' summaries to a pattern.
    """
    return _fetch_fleet_status(client, filters) if name is None else _fetch_cluster(client, name)


def summarize_cluster(record: ClusterRecord, snapshot: FleetSnapshot) -> Json:
    info, status = record.cluster_info, record.status
    phase, reason, message = status.phase, REASONS_BY_CODE.get(status.reason or ""), status.message
    if record.is_enrolled and snapshot.state.is_cluster_paused(record):
        phase, reason, message = Phase.PAUSED, Reason.PAUSED, f"it was {status.phase}"
    elif record.lifecycle is Lifecycle.DISCOVERED:
        candidate = build_candidate(record, snapshot.state)
        reason = Reason.UNMATCHED
        message = describe_profile_mismatches(snapshot.load_fleet(), candidate)
    return {
        "key": record.key,
        "name": info.name,
        "account": info.account,
        "region": info.region,
        "hub": record.parent.hub_key if record.parent else None,
        "managed": record.is_enrolled,
        "profile": record.spec.profile or None,
        "matches": snapshot.find_profile_name(record),
        "phase": phase,
        "reason": reason or status.reason,
        "message": append_remediation(reason, message),
        "revision": status.last_ready_revision,
        "target": record.spec.desired_revision,
        "checkedAt": _format_time(status.checked_at),
    }


def _fetch_fleet_status(client: FleetClient, filters: Mapping[str, str | None]) -> Json:
    snapshot, records = client.load_snapshot(), client.list_records()
    scans = client.installation.table.scans.list_items()
    summaries = (summarize_cluster(record, snapshot) for record in records.items)
    return {
        "rollout": _summarize_rollout(snapshot, records.items),
        "clusters": [summary for summary in summaries if _matches_filters(summary, filters)],
        "accounts": [
            {"where": scan.key, "message": scan.error_message}
            for scan in scans.items
            if scan.error_message and snapshot.is_in_scope(*scan.key.split())
        ],
        "unreadable": [
            {
                "key": error.key,
                "reason": error.reason,
                "message": append_remediation(error.reason, error.message),
            }
            for error in (*records.errors, *scans.errors)
        ],
    }


def _fetch_cluster(client: FleetClient, name: str) -> Json:
    snapshot, record = client.load_snapshot(), client.get_record(name)
    details = client.installation.table.details.get_item(record.key) or ClusterDetails()
    # The details of an earlier cluster of this name stay until the new one is first reconciled.
    is_new = not record.status.checked_at and record.status.phase is Phase.WAITING
    report = {} if is_new else details.report
    return summarize_cluster(record, snapshot) | {
        "steps": report.get("steps", []),
        "claims": report.get("claims", []),
        "history": [entry | {"time": _format_time(entry["time"])} for entry in details.history],
    }


def _matches_filters(summary: Json, filters: Mapping[str, str | None]) -> bool:
    return all(
        fnmatchcase((summary[field] or "").lower(), pattern.lower())
        for field, pattern in filters.items()
        if pattern
    )


def _summarize_rollout(snapshot: FleetSnapshot, records: Sequence[ClusterRecord]) -> Json:
    state, fleet = snapshot.state, snapshot.load_fleet()
    soak_ends_at = state.soaking_since + fleet.spec.rollout.soak if state.soaking_since else 0
    return {
        "revision": state.published_revision,
        "good": state.stable_revision,
        "state": _describe_rollout_state(state),
        "message": state.halt_message,
        "soakEnds": _format_time(soak_ends_at),
        "waves": [
            {
                "name": get_wave_name(fleet, index),
                "open": not state.is_rolling_out or index <= state.open_wave_index,
                "clusters": len(wave),
                "ready": sum(
                    record.is_ready and record.spec.desired_revision == state.published_revision
                    for record in wave
                ),
            }
            for index, wave in group_by_wave(fleet, state, records).items()
        ],
    }


def _describe_rollout_state(state: FleetState) -> str:
    if state.is_paused:
        return "Paused"
    if state.halt_message:
        return "Halted"
    return "Rolling" if state.is_rolling_out else "Done"


def _format_time(timestamp: float) -> str | None:
    if not timestamp:
        return None
    return datetime.fromtimestamp(int(timestamp), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
