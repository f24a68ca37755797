"""Defers the enrollment of an EKS cluster whose profile depends on whether a hub created it.

EKS reports a cluster minutes before its managed resource is Ready. So such a cluster waits until
each hub has stored a verdict on its record.
"""

from collections.abc import Sequence
from functools import partial

from crossboot.documents.fleet import Match
from crossboot.fleet.store import run_lease, transitions
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import ClusterRecord, HubVerdict, Lifecycle
from crossboot.fleet.store.snapshot import FleetSnapshot, build_candidate
from crossboot.hub.origin import has_provider_tags
from crossboot.reasons import Reason
from crossboot.render.selectors import find_mismatch

# After this long, a hub without a verdict delays only the clusters that Crossplane has tagged.
HUB_VERDICT_TIMEOUT_SECONDS = 300


def enroll_or_defer(record: ClusterRecord, snapshot: FleetSnapshot, now: float) -> ClusterRecord:
    """Enroll `record` if a profile matches it, unless it might get another as a hub's child."""
    if record.parent or not _can_hub_change_profile(record, snapshot):
        return snapshot.enroll_if_matched(transitions.end_deferral(record), now)
    if record.is_deferred:
        return record
    return transitions.defer_enrollment(record, "checking whether a hub created it", now)


def resolve_deferrals(installation: Installation, snapshot: FleetSnapshot) -> list[ClusterRecord]:
    """Enroll the deferred clusters that need not wait. Return the hubs that owe a verdict."""
    records = installation.table.records.list_items().items
    hubs = [record for record in records if _can_have_children(record, snapshot)]
    deferred = [
        record
        for record in records
        if record.is_deferred
        and snapshot.is_in_scope(record.cluster_info.account, record.cluster_info.region)
    ]
    # A deferred hub waits only for the hubs ahead of it, so no two hubs wait for each other.
    deferred.sort(
        key=lambda record: (not _is_hub(record, snapshot), record.cluster_info.created_at or "")
    )
    pending_hubs: dict[str, ClusterRecord] = {}
    for record in deferred:
        change = partial(_resolve_deferral, snapshot, tuple(hubs), installation.get_time())
        updated = run_lease.update_and_run(installation, record.key, change) or record
        if updated.is_deferred:
            verdicts = updated.status.hub_verdicts
            pending_hubs |= {hub.key: hub for hub in hubs if hub.key not in verdicts}
        if _is_hub(updated, snapshot):
            hubs.append(updated)
    return list(pending_hubs.values())


def request_hub_verdicts(installation: Installation, hubs: Sequence[ClusterRecord]) -> None:
    """Request a reconciliation of each of `hubs`, which includes a full sync of its children."""

    def request_hub_sync(hub: ClusterRecord | None) -> ClusterRecord | None:
        return transitions.request_reconciliation(hub) if hub and hub.is_enrolled else None

    for hub in hubs:
        run_lease.update_and_run(installation, hub.key, request_hub_sync)


def _resolve_deferral(
    snapshot: FleetSnapshot, hubs: Sequence[ClusterRecord], now: float, record: ClusterRecord | None
) -> ClusterRecord | None:
    if record is None or not record.is_deferred:
        return record
    verdicts = {hub.key: record.status.hub_verdicts.get(hub.key) for hub in hubs}
    if message := _describe_wait(record, verdicts, now):
        return transitions.defer_enrollment(record, message, now)
    record = snapshot.enroll_if_matched(transitions.end_deferral(record), now)
    is_certain = {*verdicts.values()} == {HubVerdict.UNRELATED}
    return (
        record
        if is_certain or not record.is_enrolled
        else transitions.mark_provisional(record, now)
    )


def _describe_wait(
    record: ClusterRecord, verdicts: dict[str, HubVerdict | None], now: float
) -> str | None:
    """Return the reason why `record` must stay deferred, or None."""
    for hub_key, verdict in verdicts.items():
        if verdict is HubVerdict.CHILD:
            return f"the hub {hub_key} created it, and enrolls it once its kubeconfig works"
    has_timed_out = now - record.status.deferred_since >= HUB_VERDICT_TIMEOUT_SECONDS
    if has_timed_out and not has_provider_tags(record.cluster_info):
        return None
    for hub_key, verdict in verdicts.items():
        if verdict is None:
            return f"it may be a child of the hub {hub_key}, which has not been listed yet"
    return None


def _can_hub_change_profile(record: ClusterRecord, snapshot: FleetSnapshot) -> bool:
    """Return whether the cluster matches a profile, and could match another one as a child."""
    profiles = snapshot.load_fleet().spec.profiles
    if not any(profile.hub for profile in profiles):
        return False
    candidate, has_earlier_child_profile = build_candidate(record, snapshot.state), False
    for profile in profiles:
        if not find_mismatch(profile.match, candidate):
            # The labels of a child's managed resource override its tags.
            return has_earlier_child_profile or bool(profile.match.tags)
        if not find_mismatch(_remove_child_conditions(profile.match), candidate):
            has_earlier_child_profile = True
    return False


def _remove_child_conditions(match: Match) -> Match:
    return match.model_copy(update={"hubs": None, "namespaces": None, "tags": {}})


def _is_hub(record: ClusterRecord, snapshot: FleetSnapshot) -> bool:
    name = record.spec.profile if record.is_enrolled else snapshot.find_profile_name(record)
    profile = snapshot.load_fleet().find_profile(name)
    return bool(profile and profile.hub)


def _can_have_children(record: ClusterRecord, snapshot: FleetSnapshot) -> bool:
    is_being_created = record.status.reason == Reason.CLUSTER_NOT_ACTIVE
    is_active = record.lifecycle is Lifecycle.ENROLLED and not is_being_created
    return is_active and _is_hub(record, snapshot)
