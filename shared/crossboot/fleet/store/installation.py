"""One deployed crossboot: its table, bucket, state machine and event bus, and its member roles."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from crossboot.clients.aws import eventbridge
from crossboot.clients.aws.dynamodb import DynamoDbTable
from crossboot.clients.aws.s3 import S3Bucket
from crossboot.clients.aws.session import AssumedRoleSession, AwsSession
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.kubernetes.connection import Connection
from crossboot.cluster import get_partition
from crossboot.fleet.store.revisions import RevisionStore
from crossboot.fleet.store.snapshot import FleetSnapshot
from crossboot.fleet.store.table import Table
from crossboot.steps.step import Step
from crossboot.values import Json

MEMBER_ROLE_NAME = "crossboot-member"
BOUNDARY_POLICY_NAME = "crossboot-boundary"
EVENT_SOURCE = "crossboot"
EVENT_FORMAT_VERSION = 1
# Stored in each cluster's inventory. It does not use the Fleet's name, which a user may change.
INVENTORY_OWNER_TEMPLATE = "the fleet of account {account}"


@dataclass(frozen=True)
class ResourceNames:
    table: str
    bucket: str
    state_machine_arn: str
    bus: str


@dataclass(frozen=True, kw_only=True)
class RuntimeOptions:
    """The dependencies and limits that a simulation replaces."""

    clock: Callable[[], float] = time.time
    create_table: Callable[[AwsSession, str], DynamoDbTable] = DynamoDbTable
    create_kubernetes_client: Callable[[Connection], KubernetesClient] = KubernetesClient
    # Steps that every cluster gets in addition to those of its profile.
    additional_steps: tuple[Step, ...] = ()
    # If False, a reconciliation returns instead of waiting for a step that is progressing.
    should_poll: bool = True
    # The threads of one scan. EKS allows about ten reads a second for each account and region.
    scan_concurrency: int = 4
    # The threads with which Sweep starts runs.
    start_concurrency: int = 8
    # An execution's history is limited, so a longer run ends and Sweep starts another.
    max_reconciliations_per_run: int = 200


class Installation:
    def __init__(
        self, aws: AwsSession, names: ResourceNames, options: RuntimeOptions | None = None
    ) -> None:
        self.aws, self.names, self.options = aws, names, options or RuntimeOptions()
        self.table = Table(self.options.create_table(aws, names.table))
        self.revisions = RevisionStore(S3Bucket(aws, names.bucket))
        # Each session holds several clients, so a warm function keeps only the recent ones.
        self.get_member_session = lru_cache(maxsize=32)(self._create_member_session)

    @property
    def home_account(self) -> str:
        return self.names.state_machine_arn.split(":")[4]

    @property
    def home_region(self) -> str:
        return self.names.state_machine_arn.split(":")[3]

    @property
    def inventory_owner(self) -> str:
        return INVENTORY_OWNER_TEMPLATE.format(account=self.home_account)

    def get_time(self) -> float:
        return self.options.clock()

    def load_snapshot(self) -> FleetSnapshot | None:
        """Return None until the first revision is published."""
        state = self.table.get_state()
        return FleetSnapshot(state, self.revisions) if state else None

    def build_boundary_arn(self, account: str) -> str:
        return self._build_iam_arn(account, f"policy/{BOUNDARY_POLICY_NAME}")

    def publish_events(self, detail_type: str, details: Iterable[Json]) -> None:
        details = ({"format": EVENT_FORMAT_VERSION} | detail for detail in details)
        eventbridge.put_events(self.aws, self.names.bus, EVENT_SOURCE, detail_type, details)

    def _create_member_session(self, account: str) -> AssumedRoleSession:
        role_arn = self._build_iam_arn(account, f"role/{MEMBER_ROLE_NAME}")
        return AssumedRoleSession(self.aws, role_arn)

    def _build_iam_arn(self, account: str, resource: str) -> str:
        return f"arn:{get_partition(self.home_region)}:iam::{account}:{resource}"
