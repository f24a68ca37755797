"""The items of the table. Times are seconds since the epoch.

`serialization` maps these to the stored format. A new field needs a default and an entry there.
"""

from dataclasses import dataclass, field
from enum import StrEnum

from crossboot.cluster import ClusterInfo
from crossboot.engine.report import Phase
from crossboot.hub.origin import ChildOrigin
from crossboot.reasons import Reason
from crossboot.values import Json

# Each account and region is scanned every ten minutes, less a margin for the schedule's jitter.
SCAN_INTERVAL_SECONDS = 570


@dataclass(frozen=True, kw_only=True)
class Item:
    # The number of writes so far. Each write is conditional on it.
    version: int = 0
    # The body as it was read, including the fields that this release does not know.
    stored_body: Json = field(default_factory=dict, compare=False, repr=False)


class Lifecycle(StrEnum):
    """A cluster's membership of the fleet. Only `transitions` changes it."""

    # It exists, and is enrolled as soon as a profile matches it.
    DISCOVERED = "Discovered"
    # It cannot be enrolled, for the reason in its status.
    INELIGIBLE = "Ineligible"
    ENROLLED = "Enrolled"
    # `let-go` was requested, and the next reconciliation carries it out.
    DEREGISTERING = "Deregistering"
    # It still exists, and only `publish --move` enrolls it again.
    DEREGISTERED = "Deregistered"
    # It no longer exists, and its external resources have been removed.
    DELETED = "Deleted"


class DeregistrationMode(StrEnum):
    # Leave everything installed, for the command line to manage.
    KEEP = "keep"
    # Remove everything that was installed.
    REMOVE = "remove"
    # The child cluster no longer exists, so remove only its external resources.
    GONE = "gone"


class HubVerdict(StrEnum):
    """What a hub's managed resources say about an EKS cluster whose enrollment is deferred."""

    # None of them would give the cluster a different profile.
    UNRELATED = "unrelated"
    # One of them names the cluster, but nothing shows that it created the cluster.
    UNVERIFIED = "unverified"
    # One of them created the cluster, so the hub will enroll it.
    CHILD = "child"


@dataclass(frozen=True, kw_only=True)
class ParentReference(ChildOrigin):
    # The UID of the managed resource.
    uid: str | None = None
    # The managed resource was absent from the hub's last listing.
    is_missing: bool = False
    secret_namespace: str | None = None
    # The child's API server. None until a connection with its kubeconfig has succeeded.
    server: str | None = None
    # The managed resource was observed deleting, under a policy that also deletes the cluster.
    is_being_destroyed: bool = False


@dataclass(frozen=True, kw_only=True)
class ClusterSpec:
    """The desired state, which the rollout and the operator set."""

    # None unless the cluster is enrolled. Empty if only its hub's documents apply to it.
    profile: str | None = None
    desired_revision: str | None = None
    # Counts the changes of the desired state, so that an older reconciliation cannot report on it.
    generation: int = 0
    # The cluster was healthy when it got `desired_revision`, so it passes or halts its wave.
    is_canary: bool = False
    # The revision from which an operator rolled this cluster back.
    rolled_back_from: str | None = None
    is_paused: bool = False
    # Until the cluster is next Ready, changes are applied even under `drift: report`.
    force_repair: bool = False
    # The values of `--destroy`.
    confirmed_deletions: tuple[str, ...] = ()
    deregistration_mode: DeregistrationMode | None = None
    # Take the inventory back from the command line, to which `let-go` transferred it.
    adopt_inventory: bool = False
    # When the cluster was enrolled although it might still turn out to be a hub's child.
    provisional_since: float | None = None


@dataclass(frozen=True, kw_only=True)
class ClusterStatus:
    """The observed state, which reconciliations write."""

    phase: Phase = Phase.WAITING
    reason: str | None = None
    message: str = ""
    last_ready_revision: str | None = None
    # The revision and the start time of the last reconciliation that finished.
    last_attempted_revision: str | None = None
    checked_at: float = 0
    unready_since: float = 0
    # A digest of the steps' states, which has not changed since `stalled_since`.
    progress_digest: str = ""
    stalled_since: float = 0
    # The phase, revision and reason of the last outcome event.
    published_outcome: str = ""
    # For a hub, a digest of its last listing of children.
    children_digest: str | None = None
    # Inventory entries for what crossboot may have created outside the cluster.
    external_resources: dict[str, Json] = field(default_factory=dict)
    # While the enrollment waits for the hubs: since when, and the verdicts so far by hub key.
    deferred_since: float = 0
    hub_verdicts: dict[str, HubVerdict] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ClusterLease:
    """Lets one run at a time reconcile the cluster. Only `run_lease` starts and ends runs."""

    # When the item was created. It makes execution names unique after an item has expired.
    created_at: float = 0
    # A reconciliation's writes are conditional on both of these numbers.
    run: int = 0
    reconciliation_count: int = 0
    # The run is waiting between reconciliations, so a new run may replace it.
    is_idle: bool = False
    expires_at: float = 0
    # Counts the reconcile requests. A run ends only if none arrived during its last reconciliation.
    request_count: int = 0
    due_at: float = 0


@dataclass(frozen=True, kw_only=True)
class ClusterRecord(Item):
    # The cluster's ARN or, for a child outside the Fleet's EKS, `child:HUB/RESOURCE`.
    key: str
    cluster_info: ClusterInfo
    parent: ParentReference | None = None
    lifecycle: Lifecycle = Lifecycle.DISCOVERED
    spec: ClusterSpec = field(default_factory=ClusterSpec)
    status: ClusterStatus = field(default_factory=ClusterStatus)
    lease: ClusterLease = field(default_factory=ClusterLease)

    @property
    def is_enrolled(self) -> bool:
        return self.lifecycle in (Lifecycle.ENROLLED, Lifecycle.DEREGISTERING)

    @property
    def exists(self) -> bool:
        return self.lifecycle is not Lifecycle.DELETED

    @property
    def is_eks(self) -> bool:
        return self.key.startswith("arn:")

    @property
    def is_deferred(self) -> bool:
        """Whether a profile matches, but a hub may yet report the cluster as its child."""
        is_ineligible = self.lifecycle is Lifecycle.INELIGIBLE
        return self.is_eks and is_ineligible and self.status.reason == Reason.CHILD_NOT_READY

    @property
    def is_ready(self) -> bool:
        has_desired_revision = self.status.last_ready_revision == self.spec.desired_revision
        return self.status.phase is Phase.READY and has_desired_revision


@dataclass(frozen=True, kw_only=True)
class FleetState(Item):
    published_revision: str
    # The last revision that reached every wave, and the stable revisions before it.
    stable_revision: str
    earlier_revisions: tuple[str, ...] = ()
    open_wave_index: int = 0
    soaking_since: float | None = None
    # At least one wave has passed with healthy canaries.
    is_verified: bool = False
    halt_message: str | None = None
    # The wave that halted because it had no canary. After `resume`, it is skipped.
    unverified_wave_index: int | None = None
    is_paused: bool = False
    # A digest of the last halt or finish that was published as an event.
    published_outcome: str = ""
    # For each account, those of the Fleet's organizational units that are above it.
    organizational_units: dict[str, tuple[str, ...]] = field(default_factory=dict)
    units_listed_at: float = 0
    # When each slot of accounts and regions was last scanned.
    scanned_at: dict[int, float] = field(default_factory=dict)

    @property
    def is_rolling_out(self) -> bool:
        return self.published_revision != self.stable_revision

    def is_cluster_paused(self, record: ClusterRecord) -> bool:
        # These modes change nothing in the cluster, so a pause does not delay them.
        if record.spec.deregistration_mode in (DeregistrationMode.KEEP, DeregistrationMode.GONE):
            return False
        return self.is_paused or record.spec.is_paused

    def is_excluded_from_rollout(self, record: ClusterRecord) -> bool:
        return (
            record.spec.is_paused
            or record.lifecycle is Lifecycle.DEREGISTERING
            or record.spec.rolled_back_from == self.published_revision
        )


@dataclass(frozen=True, kw_only=True)
class ScanStatus(Item):
    """The result of the last scan of one account and region."""

    # `ACCOUNT REGION`.
    key: str
    error_message: str | None = None


@dataclass(frozen=True, kw_only=True)
class ClusterDetails(Item):
    """A cluster's last report and recent history, stored apart so that Sweep need not read them."""

    report: Json = field(default_factory=dict)
    history: tuple[Json, ...] = ()
