"""Hold the clients and settings that all steps of one reconciliation share."""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Protocol

from crossboot.cache import Cache
from crossboot.clients.aws import eks
from crossboot.clients.aws.eks import EksCluster
from crossboot.clients.aws.session import AwsSession
from crossboot.clients.console import ConsoleClient
from crossboot.clients.helm.client import HelmClient
from crossboot.clients.helm.repositories import ChartSource
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.secret_reader import SecretReader
from crossboot.cluster import ClusterInfo, build_cluster_arn
from crossboot.errors import PermanentError, TemporaryError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.secrets import SecretRef
from crossboot.steps.helm.release_values import register_history_secrets
from crossboot.steps.kubernetes.policy import ObjectPolicy
from crossboot.steps.step import Step
from crossboot.values import Json


@dataclass(frozen=True)
class Overrides:
    """Hold the operator's confirmations: `adopt` as glob patterns, `destroy` as exact ids."""

    adopt: tuple[str, ...] = ()
    destroy: tuple[str, ...] = ()

    def can_adopt(self, step_id: str) -> bool:
        return any(fnmatchcase(step_id, pattern) for pattern in self.adopt)


class InventoryAccess(Protocol):
    """Give steps the part of the inventory that they read and write while they run."""

    def list_step_ids(self) -> Collection[str]: ...

    def belongs_to_other_fleet(self, step_id: str) -> bool: ...

    def add_prune_candidate(self, step: Step) -> None: ...

    def get_record(self, key: str) -> Json | None: ...

    def put_record(self, key: str, record: Json) -> None:
        """Store `record` until the step whose id is `record["step"]` is removed."""

    def trim_records(self, step_id: str, current_keys: Collection[str]) -> None:
        """Delete the oldest records of `step_id` that are not in `current_keys`."""


@dataclass
class StepContext:
    cluster_info: ClusterInfo
    # None if the cluster has been deleted, so that only its external resources can be removed.
    api: KubernetesClient | None
    # A session in the cluster's AWS account. None if the cluster has no verified account.
    account: AwsSession | None
    secrets: SecretReader
    charts: ChartSource
    overrides: Overrides = field(default_factory=Overrides)
    policies: tuple[ObjectPolicy, ...] = ()
    # Set at the deadline or when the Lease is lost. It terminates Helm and prevents further writes.
    stop: threading.Event = field(default_factory=threading.Event)
    cache: Cache = field(default_factory=Cache)
    # The ids of the Jobs that this reconciliation created.
    started_jobs: set[str] = field(default_factory=set)
    # False in a fleet's drift check, which deletes no managed object.
    may_delete: bool = True

    # The engine sets the remaining fields for each pass over the steps.
    desired_steps: Sequence[Step] = ()
    inventory_access: InventoryAccess | None = None
    # For observations that the writes of one pass may invalidate for the next.
    pass_cache: Cache = field(default_factory=Cache)
    is_plan: bool = False
    is_pruning: bool = False
    # In a plan, True for a live resource that would be pruned, and so blocks no other deletion.
    is_pending_deletion: Callable[[Json], bool] = lambda live: False

    @property
    def kubernetes(self) -> KubernetesClient:
        if self.api is None:
            raise PermanentError(Reason.NO_SUCH_CLUSTER, "the cluster no longer exists")
        return self.api

    @property
    def aws(self) -> AwsSession:
        if self.account is None:
            raise PermanentError(
                Reason.NO_SUCH_CLUSTER,
                "the cluster is not an EKS cluster in one of the Fleet's accounts",
            )
        return self.account

    @property
    def inventory(self) -> InventoryAccess:
        assert self.inventory_access, "a step with Kubernetes objects runs only in an engine"
        return self.inventory_access

    @property
    def helm(self) -> HelmClient:
        return self.cache.get_or_create(
            HelmClient, lambda: HelmClient(self.kubernetes, self.stop.is_set)
        )

    def raise_if_stopped(self) -> None:
        """Raise `TemporaryError` if `stop` is set, after which no write is allowed."""
        if self.stop.is_set():
            raise TemporaryError(Reason.UNAVAILABLE, "the reconciliation stopped before this write")

    def find_policies(self, ref: ObjectRef) -> list[ObjectPolicy]:
        return [policy for policy in self.policies if policy.matches_object(ref)]

    def register_release_secrets(self, namespace: str, name: str) -> None:
        """Make the redactor mask the secrets among the installed values of the release `name`."""
        register_history_secrets(self.secrets.redactor, self.helm.read_history(namespace, name))

    def get_console(self, url: str, token: SecretRef) -> ConsoleClient:
        return self.cache.get_or_create(
            (ConsoleClient, url, token),
            lambda: ConsoleClient(url, token, self.secrets, self.stop.is_set),
        )

    def get_eks_cluster(self, arn: str) -> EksCluster:
        def describe_cluster() -> EksCluster:
            name, region = arn.rpartition("/")[2], arn.split(":")[3]
            eks_cluster = eks.describe_cluster(self.aws, name, region)
            if eks_cluster is None or eks_cluster.arn != arn:
                message = f"EKS cluster {arn} was not found with the current AWS credentials"
                raise PermanentError(Reason.NO_SUCH_CLUSTER, message)
            return eks_cluster

        return self.cache.get_or_create(arn, describe_cluster)

    def get_ownership_tags(self, arn: str) -> dict[str, str]:
        """Return the tags that mark an AWS resource as created for the cluster `arn`.

        A recreated cluster reuses its ARN, so the tags include the creation time.
        """
        created_at = (
            self.cluster_info.created_at or self._verify_eks_cluster(arn).cluster_info.created_at
        )
        return {"crossboot:cluster": arn, "crossboot:created": str(created_at)}

    def _verify_eks_cluster(self, arn: str) -> EksCluster:
        """Return the EKS cluster `arn`, after checking that it is the connected cluster.

        An inventory that was restored from a backup contains the ARN of the original cluster.
        """
        eks_cluster = self.get_eks_cluster(arn)
        cluster_info = self.cluster_info
        expected_arn = build_cluster_arn(
            str(cluster_info.name), str(cluster_info.account), str(cluster_info.region)
        )
        endpoint = eks_cluster.description.get("endpoint")
        if arn != expected_arn and endpoint != self.kubernetes.connection.server:
            message = f"cannot verify that the cluster is {arn}. If it is, select it with --eks"
            raise PermanentError(Reason.NO_SUCH_CLUSTER, message)
        return eks_cluster
