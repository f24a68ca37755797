"""An operator's commands for the fleet or for one cluster. Sweep starts the runs that follow."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from crossboot.errors import CrossbootError, InvalidInputError
from crossboot.fleet.controller.child_deferral import enroll_or_defer
from crossboot.fleet.controller.rollout import start_rollout
from crossboot.fleet.store import run_lease, transitions
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import ClusterRecord, DeregistrationMode, FleetState, Lifecycle
from crossboot.fleet.store.snapshot import FleetSnapshot

type Transition = Callable[[ClusterRecord], ClusterRecord]


class FleetCommands:
    def __init__(self, installation: Installation, snapshot: FleetSnapshot) -> None:
        self._installation, self._table = installation, installation.table
        self._snapshot, self._now = snapshot, installation.get_time()

    def pause_cluster(self, record: ClusterRecord) -> None:
        self._update_enrolled(record, transitions.pause_cluster)

    def pause_fleet(self) -> None:
        self._table.update_state(lambda state: replace(state, is_paused=True))

    def resume_cluster(self, record: ClusterRecord) -> None:
        self._update_enrolled(
            record, lambda current: transitions.resume_cluster(current, self._now)
        )

    def resume_fleet(self) -> None:
        def restart_attempt(record: ClusterRecord) -> ClusterRecord:
            return transitions.restart_attempt(record, "retry requested", self._now)

        # The canaries come first, so that no sweep halts again on their previous status.
        for record in self._list_unready_records():
            if record.spec.is_canary:
                self._update_enrolled(record, restart_attempt)
        self._table.update_state(lambda state: replace(state, halt_message=None, is_paused=False))

    def retry_cluster(self, record: ClusterRecord, confirmed_deletions: Sequence[str] = ()) -> None:
        if record.spec.is_paused:
            name = record.cluster_info.name
            raise InvalidInputError(f"{name} is paused. Run `crossboot resume {name}` first")
        self._require_unpaused_fleet()
        self._update_enrolled(
            record,
            lambda current: transitions.request_retry(current, confirmed_deletions, self._now),
        )

    def retry_fleet(self) -> list[ClusterRecord]:
        """Retry the clusters that are not Ready, and return them."""
        self._require_unpaused_fleet()
        records = self._list_unready_records()
        for record in records:
            self.retry_cluster(record)
        # Unlike `resume`, this does not skip a wave that had no canary.
        self._table.update_state(
            lambda state: replace(state, halt_message=None, unverified_wave_index=None)
        )
        return records

    def find_fleet_rollback_revision(self) -> str:
        return self._list_rollback_revisions(self._snapshot.state.published_revision)[-1]

    def find_cluster_rollback_revision(self, record: ClusterRecord) -> str:
        revisions = self._list_rollback_revisions(record.spec.desired_revision)
        # A cluster that was excluded from a rollout may never have had the latest of them.
        last_ready = record.status.last_ready_revision
        return last_ready if last_ready and last_ready in revisions else revisions[-1]

    def roll_back_cluster(self, record: ClusterRecord, revision: str) -> None:
        published = self._snapshot.state.published_revision
        self._update_enrolled(
            record,
            lambda current: transitions.roll_back_cluster(current, revision, published, self._now),
        )

    def roll_back_fleet(self, revision: str) -> None:
        def restore_revision(state: FleetState) -> FleetState:
            if state.published_revision not in (self._snapshot.state.published_revision, revision):
                raise InvalidInputError(
                    "another revision was published meanwhile. Check `crossboot status` first"
                )
            earlier = state.earlier_revisions
            return replace(
                start_rollout(state, revision),
                stable_revision=revision,
                earlier_revisions=earlier[:-1] if earlier[-1:] == (revision,) else earlier,
                is_paused=False,
            )

        self._table.update_state(restore_revision)

    def enroll_cluster(self, discovered: ClusterRecord) -> None:
        """Enroll a cluster ahead of the next scan, so that `wait` includes it from now on."""

        def enroll_if_discovered(current: ClusterRecord | None) -> ClusterRecord:
            record = current or discovered
            if record.lifecycle is not Lifecycle.DISCOVERED:
                return record
            return enroll_or_defer(record, self._snapshot, self._now)

        self._table.records.update_item(discovered.key, enroll_if_discovered)

    def move_cluster(self, record: ClusterRecord) -> None:
        """Enroll it under the profile that it matches, at the revision that has that profile."""

        def move_record(current: ClusterRecord) -> ClusterRecord:
            hub = self._table.records.get_item(current.parent.hub_key) if current.parent else None
            if current.is_eks and not (hub and hub.is_enrolled):
                current = transitions.set_parent(current, None)
            profile_name = self._snapshot.find_profile_name(current) or current.spec.profile
            if profile_name is None:
                return current
            revision = self._snapshot.state.published_revision
            return transitions.move_to_profile(current, profile_name, revision, self._now)

        self._update_record(record, move_record)

    def deregister_cluster(
        self, record: ClusterRecord, mode: DeregistrationMode, confirmed_deletions: Sequence[str]
    ) -> None:
        if mode is DeregistrationMode.GONE and record.is_eks:
            raise InvalidInputError(
                "--gone is only for a hub's children. EKS reports the deletion of its own clusters"
            )
        self._update_enrolled(
            record,
            lambda current: transitions.request_deregistration(
                current, mode, confirmed_deletions, self._now
            ),
        )

    def request_sweep(self) -> None:
        # The scheduled sweep follows anyway, and an error would make users repeat the command.
        with contextlib.suppress(CrossbootError):
            self._installation.publish_events("Sweep Requested", [{}])

    def _require_unpaused_fleet(self) -> None:
        if self._snapshot.state.is_paused:
            raise InvalidInputError("the fleet is paused. Run `crossboot resume` first")

    def _list_rollback_revisions(self, current_revision: str | None) -> list[str]:
        """Return the stable revisions that precede `current_revision`, oldest first."""
        state = self._snapshot.state
        revisions = [*state.earlier_revisions, state.stable_revision]
        if state.is_rolling_out and current_revision == state.published_revision:
            # It is unverified, even if the same documents were stable once before.
            revisions = [revision for revision in revisions if revision != current_revision]
        elif current_revision in revisions:
            while revisions.pop() != current_revision:
                pass
        if not revisions:
            raise InvalidInputError("there is no earlier revision to roll back to")
        return revisions

    def _list_unready_records(self) -> list[ClusterRecord]:
        return [
            record
            for record in self._table.records.list_items().items
            if record.is_enrolled and not (record.is_ready or record.spec.is_paused)
        ]

    def _update_enrolled(self, record: ClusterRecord, transition: Transition) -> None:
        """Apply `transition`, unless the cluster has left the fleet since `record` was read."""
        self._update_record(
            record, lambda current: transition(current) if current.is_enrolled else current
        )

    def _update_record(self, record: ClusterRecord, transition: Transition) -> None:
        def update_and_request(current: ClusterRecord) -> ClusterRecord:
            updated = transitions.request_reconciliation(transition(current))
            # An idle run is ended, so that the command does not have to wait for it.
            return run_lease.end_run(updated) if current.lease.is_idle else updated

        self._table.update_record(record, update_and_request)
