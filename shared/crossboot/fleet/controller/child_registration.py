"""Identifies the cluster behind a new managed resource, and gives that cluster one record."""

import contextlib
import threading
from collections.abc import Sequence

from crossboot.engine.report import Phase
from crossboot.errors import CrossbootError, TemporaryError
from crossboot.fleet.controller.child_records import (
    attach_parent_and_correct_profile,
    build_parent_reference,
    enroll_child,
    has_hub_documents,
    is_child_of_hub,
)
from crossboot.fleet.controller.cluster_context import ClusterContext
from crossboot.fleet.controller.discover import apply_eks_state, is_same_cluster
from crossboot.fleet.store import run_lease, transitions
from crossboot.fleet.store.models import ClusterRecord, Lifecycle, ParentReference
from crossboot.fleet.store.table import UnreadableItemError
from crossboot.hub.child import Child
from crossboot.hub.connection import ChildObservation, normalize_server
from crossboot.reasons import Reason


class ChildRegistrar:
    def __init__(self, hub: ClusterContext, records: Sequence[ClusterRecord]) -> None:
        self._hub = hub
        self._connector = hub.create_child_connector(hub.secrets)
        self._records_by_ref = {
            record.parent.ref: record
            for record in records
            if record.parent and is_child_of_hub(hub, record)
        }
        # For the whole fleet, by the UID of kube-system, which also identifies Console's records.
        self._keys_by_uid = {
            record.cluster_info.uid: record.key for record in records if record.exists
        }
        self._key_lock = threading.Lock()

    def needs_registration(self, child: Child) -> bool:
        if not child.is_ready:
            return False
        record = self._records_by_ref.get(child.ref)
        if record is None:
            return True
        if not (record.parent and record.parent.server):
            return self._should_connect(child) or record.lifecycle is Lifecycle.INELIGIBLE
        # Its account may have joined the Fleet since, in which case its key becomes its ARN.
        is_deregistered = record.lifecycle in (Lifecycle.DEREGISTERING, Lifecycle.DEREGISTERED)
        may_change_key = not (record.is_eks or is_deregistered)
        return may_change_key and self._find_reported_account(child) is not None

    def has_record(self, child: Child) -> bool:
        return child.ref in self._records_by_ref

    def register_child(self, child: Child) -> bool:
        """Return False if the registration has to be retried."""
        try:
            if self._should_connect(child):
                self._save_observed_child(child, self._observe_child(child))
            else:
                self._save_unconnected_child(child, None)
        except CrossbootError as error:
            # `status` lists an unreadable record, which must not block the hub.
            with contextlib.suppress(UnreadableItemError):
                self._save_unconnected_child(child, error)
            return False
        return True

    def _should_connect(self, child: Child) -> bool:
        """A child to which nothing applies is never connected to, so it receives no token."""
        hub = self._hub
        return bool(
            has_hub_documents(hub, build_parent_reference(hub, child, None))
            or hub.snapshot.find_profile_name(self._build_unconnected_record(child, None))
            or self._find_reported_account(child)
        )

    def _find_reported_account(self, child: Child) -> str | None:
        """Return the account of the child's unverified ARN, if the Fleet includes it."""
        arn = child.reported_arn
        is_in_scope = arn and self._hub.snapshot.is_in_scope(arn.account, arn.region)
        return arn.account if arn and is_in_scope else None

    def _observe_child(self, child: Child) -> ChildObservation:
        account = self._find_reported_account(child)
        member = self._hub.installation.get_member_session(account) if account else None
        return self._connector.observe_child(child, self._hub.record.key, member)

    def _save_observed_child(self, child: Child, observation: ChildObservation) -> None:
        child_key, uid = self._build_child_key(child), observation.cluster_info.uid
        with self._key_lock:
            eks_cluster = observation.eks_cluster
            key = eks_cluster.arn if eks_cluster else self._keys_by_uid.get(uid, child_key)
            self._keys_by_uid[uid] = key
            # A hub may have a managed resource for itself.
            if key != self._hub.record.key:
                self._update_record(
                    key, lambda record: self._attach_parent(record, key, child, observation)
                )
        if key != child_key:
            self._update_record(child_key, lambda record: _end_duplicate(record, key, uid))

    def _attach_parent(
        self,
        record: ClusterRecord | None,
        key: str,
        child: Child,
        observation: ChildObservation,
    ) -> ClusterRecord | None:
        server = normalize_server(observation.kubernetes.connection.server)
        parent = build_parent_reference(self._hub, child, server)
        now = self._hub.installation.get_time()
        if observation.eks_cluster:
            record = apply_eks_state(record, observation.eks_cluster, None, now)
            if record and not is_same_cluster(record, observation.eks_cluster):
                message = f"the cleanup after an earlier cluster {key} has not finished"
                raise TemporaryError(Reason.CHILD_NOT_READY, message)
        elif record and record.is_eks:
            return record
        elif not _is_identified(record):
            record = transitions.create_record(key, observation.cluster_info, record, now)
        if record is None or not record.exists or not self._can_replace_parent(record, parent):
            return record
        if record.is_enrolled:
            return attach_parent_and_correct_profile(self._hub, record, parent, child)
        return enroll_child(self._hub, transitions.set_parent(record, parent))

    def _can_replace_parent(self, record: ClusterRecord, candidate: ParentReference) -> bool:
        """Of two managed resources for one cluster the first is kept, with two exceptions."""
        current = record.parent
        if current is None or current.server is None:
            return True
        if (current.hub_key, current.server) != (candidate.hub_key, candidate.server):
            return False
        if has_hub_documents(self._hub, candidate) and not has_hub_documents(self._hub, current):
            return True
        # A cluster stays with its tenant's namespace. A cluster-scoped resource had no tenant.
        return current.is_missing and current.ref.namespace in ("", candidate.ref.namespace)

    def _save_unconnected_child(self, child: Child, error: CrossbootError | None) -> None:
        """Make `child` visible in `status`, with the `error` that prevented a connection."""

        def build_record(current: ClusterRecord | None) -> ClusterRecord | None:
            if _is_identified(current):
                return None
            record = self._build_unconnected_record(child, current)
            if error is None:
                return record
            phase = Phase.WAITING if isinstance(error, TemporaryError) else Phase.BLOCKED
            message = self._hub.secrets.redactor.redact_text(error.message)
            return transitions.mark_ineligible(record, phase, error.reason, message)

        self._update_record(self._build_child_key(child), build_record)

    def _build_unconnected_record(
        self, child: Child, predecessor: ClusterRecord | None
    ) -> ClusterRecord:
        hub = self._hub
        cluster_info, now = child.build_cluster_info(hub.record.key), hub.installation.get_time()
        key = self._build_child_key(child)
        record = transitions.create_record(key, cluster_info, predecessor, now)
        return transitions.set_parent(record, build_parent_reference(hub, child, None))

    def _build_child_key(self, child: Child) -> str:
        return f"child:{self._hub.record.key}/{child.ref}"

    def _update_record(self, key: str, change: run_lease.RecordChange) -> None:
        run_lease.update_and_run(self._hub.installation, key, change)


def _is_identified(record: ClusterRecord | None) -> bool:
    """Return whether `record` holds more than the reason why a connection failed."""
    return bool(record and record.exists and (record.is_enrolled or record.cluster_info.uid))


def _end_duplicate(
    record: ClusterRecord | None, primary_key: str, uid: str | None
) -> ClusterRecord | None:
    if record is None or not record.exists or record.cluster_info.uid not in (None, uid):
        return None
    return transitions.mark_duplicate(record, primary_key)
