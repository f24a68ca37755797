"""The published Fleet and the state of its rollout, as they were read at one moment."""

from dataclasses import dataclass

from crossboot.documents.fleet import Fleet
from crossboot.fleet.store import transitions
from crossboot.fleet.store.models import ClusterRecord, FleetState
from crossboot.fleet.store.revisions import RevisionStore
from crossboot.hub.origin import build_child_candidate
from crossboot.render.selectors import ClusterCandidate, find_matching_profile, find_wave_index


def build_candidate(record: ClusterRecord, state: FleetState) -> ClusterCandidate:
    """Return what a profile's or a wave's `match` is evaluated against."""
    units = state.organizational_units.get(record.cluster_info.account or "", ())
    if record.parent:
        return build_child_candidate(record.cluster_info, record.parent, units)
    return ClusterCandidate(record.cluster_info, units)


def includes_account(fleet: Fleet, state: FleetState, account: str | None) -> bool:
    units = state.organizational_units.get(account or "", ())
    return account in fleet.spec.accounts or not {*units}.isdisjoint(
        fleet.spec.organizational_units
    )


def list_accounts(fleet: Fleet, state: FleetState) -> list[str]:
    candidates = {*fleet.spec.accounts, *state.organizational_units}
    return sorted(account for account in candidates if includes_account(fleet, state, account))


@dataclass(frozen=True)
class FleetSnapshot:
    state: FleetState
    revisions: RevisionStore

    def load_fleet(self) -> Fleet:
        return self.revisions.load_revision(self.state.published_revision).fleet

    def is_in_scope(self, account: str | None, region: str | None) -> bool:
        fleet = self.load_fleet()
        return includes_account(fleet, self.state, account) and region in fleet.spec.regions

    def find_profile_name(self, record: ClusterRecord) -> str | None:
        """Return the profile that the cluster would get if it were enrolled now."""
        profile = find_matching_profile(self.load_fleet(), build_candidate(record, self.state))
        return profile.name if profile else None

    def select_initial_revision(self, record: ClusterRecord, profile_name: str) -> str:
        """Return the stable revision, unless the cluster's wave is open or its profile is new."""
        state = self.state
        candidate = build_candidate(record, state)
        wave_index = find_wave_index(self.load_fleet(), candidate, profile_name)
        is_wave_open = wave_index <= state.open_wave_index and not state.halt_message
        stable_fleet = self.revisions.load_revision(state.stable_revision).fleet
        if is_wave_open or stable_fleet.find_profile(profile_name) is None:
            return state.published_revision
        return state.stable_revision

    def enroll_if_matched(self, record: ClusterRecord, now: float) -> ClusterRecord:
        profile_name = self.find_profile_name(record)
        if profile_name is None:
            return record
        revision = self.select_initial_revision(record, profile_name)
        return transitions.enroll_cluster(record, profile_name, revision, now)
