"""Updates the records from the state of EKS, and starts the runs that this requires."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from crossboot.clients.aws import eks
from crossboot.clients.aws.eks import EksCluster
from crossboot.cluster import build_cluster_arn
from crossboot.engine.report import append_remediation
from crossboot.errors import CrossbootError, TemporaryError
from crossboot.fleet.controller import child_deferral
from crossboot.fleet.store import run_lease, transitions
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import ClusterRecord, Lifecycle, ScanStatus
from crossboot.fleet.store.snapshot import FleetSnapshot
from crossboot.reasons import Reason

# The statuses from which a cluster never becomes ACTIVE.
TERMINAL_STATUS_REASONS = {"DELETING": Reason.NO_SUCH_CLUSTER, "FAILED": Reason.CLUSTER_FAILED}


@dataclass(frozen=True)
class ReconcileRequest:
    """All that is taken from an event. The cluster's state is read from EKS."""

    account: str
    region: str
    # None requests a scan of the account and region.
    cluster_name: str | None = None


def discover_clusters(installation: Installation, request: ReconcileRequest) -> str:
    """Handle `request`, and return a description of the outcome for the log."""
    snapshot = installation.load_snapshot()
    if snapshot is None:
        return "nothing is published"
    if not snapshot.is_in_scope(request.account, request.region):
        return "not in the Fleet"
    scanner = _RegionScanner(installation, snapshot, request.account, request.region)
    try:
        if request.cluster_name:
            record = scanner.refresh_record(request.cluster_name, None, force_reconciliation=True)
            scanner.resolve_deferrals([record])
            return "refreshed"
        scanner.scan_region()
    except CrossbootError as error:
        message = f"{error.reason}: {append_remediation(error.reason, error.message)}"
        scanner.save_scan_status(message)
        # Lambda retries the event. That cannot fix a permanent error, which the next scan retries.
        if isinstance(error, TemporaryError):
            raise
        return message
    scanner.save_scan_status(None)
    return "scanned"


@dataclass(frozen=True)
class _RegionScanner:
    installation: Installation
    snapshot: FleetSnapshot
    account: str
    region: str

    def scan_region(self) -> None:
        prefix = build_cluster_arn("", self.account, self.region)
        listing = self.installation.table.records.list_items(prefix)
        records = {record.key.removeprefix(prefix): record for record in listing.items}
        member = self.installation.get_member_session(self.account)
        names = set(eks.list_cluster_names(member, self.region))
        # Absence from a list is no evidence of deletion, so those clusters are described too.
        names |= {name for name, record in records.items() if record.exists}
        names -= {error.key.removeprefix(prefix) for error in listing.errors}
        with ThreadPoolExecutor(self.installation.options.scan_concurrency) as pool:
            futures = [
                pool.submit(self.refresh_record, name, records.get(name)) for name in sorted(names)
            ]
        # One failure must not keep the other clusters deferred, so errors are raised last.
        self.resolve_deferrals([future.result() for future in futures if not future.exception()])
        for future in futures:
            future.result()

    def refresh_record(
        self, name: str, cached: ClusterRecord | None, *, force_reconciliation: bool = False
    ) -> ClusterRecord | None:
        installation = self.installation
        member = installation.get_member_session(self.account)
        eks_cluster = eks.describe_cluster(member, name, self.region)

        def apply_state(current: ClusterRecord | None) -> ClusterRecord | None:
            record = apply_eks_state(current, eks_cluster, self.snapshot, installation.get_time())
            if record is None or not record.is_enrolled:
                return record
            if (
                force_reconciliation
                or record != current
                or not is_same_cluster(record, eks_cluster)
            ):
                return transitions.request_reconciliation(record)
            return record

        key = build_cluster_arn(name, self.account, self.region)
        return run_lease.update_and_run(installation, key, apply_state, cached)

    def resolve_deferrals(self, refreshed_records: Sequence[ClusterRecord | None]) -> None:
        if any(record and record.is_deferred for record in refreshed_records):
            pending_hubs = child_deferral.resolve_deferrals(self.installation, self.snapshot)
            child_deferral.request_hub_verdicts(self.installation, pending_hubs)

    def save_scan_status(self, error_message: str | None) -> None:
        """Store `error_message` for `status`, until a scan succeeds."""
        key = f"{self.account} {self.region}"

        def set_message(current: ScanStatus | None) -> ScanStatus | None:
            if current is None and error_message is None:
                return None
            return replace(current or ScanStatus(key=key), error_message=error_message)

        self.installation.table.scans.update_item(key, set_message)


def is_same_cluster(record: ClusterRecord, eks_cluster: EksCluster | None) -> bool:
    """Return False if the record's cluster was deleted, or recreated under its name."""
    created_at = record.cluster_info.created_at
    return eks_cluster is not None and eks_cluster.cluster_info.created_at == created_at


def apply_eks_state(
    record: ClusterRecord | None,
    eks_cluster: EksCluster | None,
    snapshot: FleetSnapshot | None,
    now: float,
) -> ClusterRecord | None:
    """Return `record` updated from `eks_cluster`, and enrolled if `snapshot` has a profile for it.

    The cleanup after an enrolled cluster is left to its own reconciliation.
    """
    if record and record.is_enrolled and not is_same_cluster(record, eks_cluster):
        return transitions.mark_missing_from_eks(record, now)
    if eks_cluster is None:
        return transitions.mark_deleted(record, "deleted") if record and record.exists else record
    if record and is_same_cluster(record, eks_cluster):
        record = transitions.set_tags(record, eks_cluster.cluster_info.tags)
    else:
        record = transitions.create_record(eks_cluster.arn, eks_cluster.cluster_info, record, now)
    if reason := TERMINAL_STATUS_REASONS.get(eks_cluster.status):
        if record.lifecycle not in (Lifecycle.DISCOVERED, Lifecycle.INELIGIBLE):
            return transitions.clear_canary(record)
        message = f"the cluster is {eks_cluster.status}"
        return transitions.mark_ineligible(record, record.status.phase, reason, message)
    if record.is_enrolled or record.lifecycle is Lifecycle.DEREGISTERED or snapshot is None:
        return record
    return child_deferral.enroll_or_defer(record, snapshot, now)
