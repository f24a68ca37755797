"""One reconciliation of a run: do the work, store the outcome, and schedule the next one."""

import contextlib
import time
import zlib
from collections.abc import Callable
from dataclasses import replace

from crossboot.engine.report import Phase, Report, StepReport, report_error, to_crossboot_error
from crossboot.engine.scheduler import Timeouts
from crossboot.errors import CrossbootError
from crossboot.fleet.controller.child_sync import sync_children
from crossboot.fleet.controller.cluster_context import ClusterContext
from crossboot.fleet.controller.cluster_reconciler import ClusterReconciler
from crossboot.fleet.controller.discover import apply_eks_state
from crossboot.fleet.controller.status_writer import StatusWriter
from crossboot.fleet.store import transitions
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import ClusterRecord, DeregistrationMode
from crossboot.fleet.store.run_lease import LeaseLostError, RunLease, acquire_lease
from crossboot.reasons import Reason

# How long before the function's timeout Helm is stopped, and no new work is started.
DEADLINE_MARGIN_SECONDS = 45
SOFT_DEADLINE_MARGIN_SECONDS = 360
# A reconciliation returns when no step has changed for this long.
IDLE_TIMEOUT_SECONDS = 45
# A cluster that has made no progress for STALL_THRESHOLD_SECONDS gets the shorter idle timeout.
STALL_THRESHOLD_SECONDS = 180
STALLED_IDLE_TIMEOUT_SECONDS = 5
# A hub's steps get this long, so that its children are still listed every minute.
HUB_SOFT_DEADLINE_SECONDS = 45
# A run ends after this long without progress. Sweep then starts short runs with a backoff.
MAX_STALL_SECONDS = 1200
MAX_WAIT_SECONDS = 30
MAX_CLUSTER_CREATION_WAIT_SECONDS = 10
MAX_RETRY_INTERVAL_SECONDS = 900


def reconcile_cluster(
    installation: Installation,
    key: str,
    run: int,
    remaining_seconds: float,
    log_step: Callable[[StepReport], None],
) -> int | None:
    """Return the seconds to wait before the next reconciliation, or None if the run is complete."""
    try:
        lease = acquire_lease(installation, key, run, remaining_seconds)
        return _Reconciliation(installation, lease, remaining_seconds, log_step).run_and_release()
    except LeaseLostError:
        return None


class _Reconciliation:
    def __init__(
        self,
        installation: Installation,
        lease: RunLease,
        remaining_seconds: float,
        log_step: Callable[[StepReport], None],
    ) -> None:
        snapshot = installation.load_snapshot()
        assert snapshot, "a record is created only after a revision is published"
        self._installation, self._lease, self._snapshot = installation, lease, snapshot
        self._started_at = installation.get_time()
        self._cluster = ClusterContext(installation, snapshot, lease.record)
        self._drift_interval = snapshot.load_fleet().spec.drift_interval
        self._status_writer = StatusWriter(installation, lease, log_step)
        timeouts = self._build_timeouts(remaining_seconds)
        self._reconciler = ClusterReconciler(self._cluster, lease, timeouts)

    def run_and_release(self) -> int | None:
        record = self._lease.record
        if not record.is_enrolled:
            return self._enroll_replacement()
        try:
            if self._is_child_sync_only():
                if not self._snapshot.state.is_cluster_paused(record):
                    self._sync_children()
                return self._lease.release_lease(None, record.lease.due_at)
            report = self._run_action()
        except LeaseLostError:
            raise
        except Exception as error:
            report = report_error(to_crossboot_error(error))
            message = self._cluster.secrets.redactor.redact_text(report.message)
            report = replace(report, message=message)
        if report.phase is Phase.PAUSED:
            # The cluster stays due, for the first sweep after the pause.
            return self._lease.release_lease(None, 0)
        claims = self._reconciler.claim_statuses
        record = self._status_writer.save_result(report, claims, self._started_at)
        if not record.is_enrolled:
            return self._enroll_replacement()
        return self._schedule_next(record, report)

    def _run_action(self) -> Report:
        cluster, record, reconciler = self._cluster, self._cluster.record, self._reconciler
        mode = record.spec.deregistration_mode
        if mode is DeregistrationMode.KEEP:
            return reconciler.deregister_cluster()
        if (mode is DeregistrationMode.GONE and not record.is_eks) or cluster.is_deleted():
            return reconciler.remove_external_resources()
        if self._snapshot.state.is_cluster_paused(record):
            return Report(Phase.PAUSED)
        if mode is DeregistrationMode.REMOVE:
            return reconciler.deregister_cluster()
        if cluster.is_hub():
            return self._reconcile_hub()
        self._lease.update_record(lambda current: transitions.set_children_digest(current, None))
        return reconciler.reconcile_steps()

    def _reconcile_hub(self) -> Report:
        timeouts = self._reconciler.timeouts
        soft_deadline = min(timeouts.soft_deadline, time.monotonic() + HUB_SOFT_DEADLINE_SECONDS)
        self._reconciler.timeouts = replace(timeouts, soft_deadline=soft_deadline)
        report = self._reconciler.reconcile_steps()
        self._cluster.record = self._lease.record
        self._sync_children()
        return report

    def _is_child_sync_only(self) -> bool:
        """A hub is reconciled every minute, but checked for drift only at the drift interval."""
        record = self._lease.record
        return record.status.children_digest is not None and record.lease.due_at > self._started_at

    def _sync_children(self) -> None:
        digest = sync_children(self._cluster)
        self._lease.update_record(lambda record: transitions.set_children_digest(record, digest))

    def _enroll_replacement(self) -> int | None:
        """Enroll a cluster of the same name that was created during the old one's cleanup."""
        cluster = ClusterContext(self._installation, self._snapshot, self._lease.record)
        if cluster.record.is_eks and cluster.is_in_scope():
            # After a failure here, the next scan enrolls it.
            with contextlib.suppress(CrossbootError):
                eks_cluster, now = cluster.describe_eks_cluster(), self._installation.get_time()
                self._lease.update_record(
                    lambda record: (
                        apply_eks_state(record, eks_cluster, self._snapshot, now) or record
                    )
                )
        return self._lease.release_lease(None, 0)

    def _schedule_next(self, record: ClusterRecord, report: Report) -> int | None:
        now, stall_seconds = self._installation.get_time(), self._get_stall_seconds(record)
        if report.phase is Phase.READY:
            # Up to 5% of jitter spreads the checks of clusters that were created together.
            jitter = zlib.crc32(record.key.encode()) % 50 / 1000
            return self._lease.release_lease(None, now + self._drift_interval * (1 - jitter))
        if report.is_settled or stall_seconds > MAX_STALL_SECONDS:
            max_interval = self._drift_interval
            if not report.is_settled:
                max_interval = min(max_interval, MAX_RETRY_INTERVAL_SECONDS)
            interval = min(max(stall_seconds / 4, 60), max_interval)
            return self._lease.release_lease(None, now + interval)
        # An event ends any wait early, and EKS sends one when a cluster becomes ACTIVE.
        is_creating = report.reason is Reason.CLUSTER_NOT_ACTIVE
        max_wait = MAX_CLUSTER_CREATION_WAIT_SECONDS if is_creating else MAX_WAIT_SECONDS
        return self._lease.release_lease(int(min(1 + stall_seconds / 10, max_wait)), 0)

    def _build_timeouts(self, remaining_seconds: float) -> Timeouts:
        record, ends_at = self._lease.record, time.monotonic() + remaining_seconds
        is_stalled = (
            not record.is_ready and self._get_stall_seconds(record) > STALL_THRESHOLD_SECONDS
        )
        return Timeouts(
            deadline=ends_at - min(DEADLINE_MARGIN_SECONDS, remaining_seconds / 4),
            soft_deadline=ends_at - min(SOFT_DEADLINE_MARGIN_SECONDS, remaining_seconds / 2),
            idle_timeout_seconds=STALLED_IDLE_TIMEOUT_SECONDS
            if is_stalled
            else IDLE_TIMEOUT_SECONDS,
            should_poll=self._installation.options.should_poll,
            on_change=self._status_writer.report_progress,
        )

    def _get_stall_seconds(self, record: ClusterRecord) -> float:
        return self._installation.get_time() - record.status.stalled_since
