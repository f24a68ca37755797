"""The live cluster behind a record: whether it exists, and the connection to it."""

from dataclasses import replace

from crossboot.cache import Cache
from crossboot.clients.aws import eks
from crossboot.clients.aws.eks import EksCluster
from crossboot.clients.aws.session import AssumedRoleSession
from crossboot.clients.kubernetes import access
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.secret_reader import SecretReader
from crossboot.cluster import ClusterInfo
from crossboot.documents.fleet import Profile
from crossboot.errors import PermanentError, TemporaryError
from crossboot.fleet.controller.discover import is_same_cluster
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import ClusterRecord, ParentReference
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.fleet.store.revisions import Revision
from crossboot.fleet.store.snapshot import FleetSnapshot
from crossboot.hub.child import Child
from crossboot.hub.connection import ChildConnector, is_same_server
from crossboot.hub.hub import Hub
from crossboot.reasons import Reason

MAX_HUB_DEPTH = 5
RESTRICTED_ENDPOINT_REASONS = (Reason.PRIVATE_ENDPOINT, Reason.ADDRESS_NOT_ALLOWED)
# For this long, a timeout of a restricted endpoint that has responded before counts as an outage.
OUTAGE_GRACE_SECONDS = 300


class ClusterContext:
    """Each lookup is made at most once, so an instance serves one reconciliation."""

    def __init__(
        self,
        installation: Installation,
        snapshot: FleetSnapshot,
        record: ClusterRecord,
        hub_depth: int = 0,
    ) -> None:
        self.installation, self.snapshot, self.record = installation, snapshot, record
        self.secrets = SecretReader(
            installation.aws, local=False, hub=lambda: self.get_parent_context().get_client()
        )
        self._hub_depth, self._cache = hub_depth, Cache()

    def load_revision(self) -> Revision:
        return self._cache.get_or_create(
            Revision,
            lambda: self.installation.revisions.load_revision(self.record.spec.desired_revision),
        )

    def find_profile(self) -> Profile | None:
        return self.load_revision().fleet.find_profile(self.record.spec.profile)

    def is_hub(self) -> bool:
        profile = self.find_profile()
        return bool(profile and profile.hub)

    def is_in_scope(self) -> bool:
        info = self.record.cluster_info
        return not self.record.is_eks or self.snapshot.is_in_scope(info.account, info.region)

    def get_member_session(self) -> AssumedRoleSession | None:
        """Return the session for the cluster's account, or None for a child outside EKS."""
        info = self.record.cluster_info
        if not self.is_in_scope():
            message = f"account {info.account} in {info.region} is not in the Fleet"
            raise PermanentError(Reason.NOT_IN_FLEET, message)
        return self.installation.get_member_session(info.account) if self.record.is_eks else None

    def describe_eks_cluster(self) -> EksCluster | None:
        """Return whichever cluster has the record's ARN now."""
        member, info = self.get_member_session(), self.record.cluster_info
        if member is None:
            return None
        return self._cache.get_or_create(
            EksCluster, lambda: eks.describe_cluster(member, str(info.name), info.region)
        )

    def is_deleted(self) -> bool:
        """Return True only on evidence of the cluster's deletion."""
        if self.record.is_eks:
            return not is_same_cluster(self.record, self.describe_eks_cluster())
        return self._parent.is_being_destroyed and self._find_managed_resource() is None

    def get_client(self) -> KubernetesClient:
        return self._cache.get_or_create(KubernetesClient, self._create_client)

    def inspect_cluster(self) -> ClusterInfo:
        stored_info, kubernetes = self.record.cluster_info, self.get_client()
        if eks_cluster := self.describe_eks_cluster():
            info = access.inspect_eks_cluster(eks_cluster, kubernetes)
            return replace(info, boundary=self.installation.build_boundary_arn(str(info.account)))
        info = access.inspect_cluster(stored_info, kubernetes)
        if stored_info.uid not in (None, info.uid):
            message = "the kubeconfig on the hub now points to another cluster"
            raise PermanentError(Reason.CHILD_VANISHED, message)
        return info

    def get_parent_context(self) -> ClusterContext:
        """Return the context of the hub that created this cluster."""
        return self._cache.get_or_create(ClusterContext, self._load_parent_context)

    def get_hub(self) -> Hub:
        """Return this cluster in its role as a hub."""

        def create_hub() -> Hub:
            graph = RevisionRenderer(self.load_revision()).render_record(self.record)
            return Hub(self.get_client(), graph)

        return self._cache.get_or_create(Hub, create_hub)

    def create_child_connector(self, secrets: SecretReader) -> ChildConnector:
        profile = self.find_profile()
        google_key = profile.google_service_account_key if profile else None
        return ChildConnector(self.get_hub(), secrets, google_key)

    @property
    def _parent(self) -> ParentReference:
        assert self.record.parent, "only a child has a hub"
        return self.record.parent

    def _load_parent_context(self) -> ClusterContext:
        hub_key = self._parent.hub_key
        hub_record = self.installation.table.records.get_item(hub_key)
        if hub_record is None or not hub_record.is_enrolled or self._hub_depth >= MAX_HUB_DEPTH:
            message = f"the hub {hub_key} is no longer in the fleet"
            if self.record.is_eks:
                message += ". `publish --move` manages this cluster without the hub"
            raise PermanentError(Reason.CHILD_VANISHED, message)
        return ClusterContext(self.installation, self.snapshot, hub_record, self._hub_depth + 1)

    def _find_managed_resource(self) -> Child | None:
        return self._cache.get_or_create(
            Child, lambda: self.get_parent_context().get_hub().find_child(self._parent.ref)
        )

    def _create_client(self) -> KubernetesClient:
        member, eks_cluster = self.get_member_session(), self.describe_eks_cluster()
        if member is None:
            return self._connect_with_kubeconfig()
        if eks_cluster is None or self.is_deleted():
            raise PermanentError(Reason.CHILD_VANISHED, f"{self.record.key} no longer exists")
        if eks_cluster.supports_access_entries or not self.record.parent:
            return self._connect_with_access_entry(eks_cluster, member)
        kubernetes = self._connect_with_kubeconfig()
        # Otherwise any writer of the Secret could receive what is meant for this cluster.
        if not is_same_server(eks_cluster.endpoint, kubernetes.connection.server):
            message = "the hub's kubeconfig for this cluster does not name its EKS endpoint"
            raise PermanentError(Reason.UNSAFE_KUBECONFIG, message)
        return kubernetes

    def _connect_with_access_entry(
        self, eks_cluster: EksCluster, member: AssumedRoleSession
    ) -> KubernetesClient:
        profile = self.find_profile()
        try:
            return access.connect_to_eks(
                eks_cluster,
                lambda: member.role_arn,
                may_switch_mode=bool(profile and profile.switch_authentication_mode),
                create_client=self.installation.options.create_kubernetes_client,
            )
        except PermanentError as error:
            if self._is_probable_outage(error.reason):
                raise TemporaryError(error.reason, error.message) from None
            raise

    def _is_probable_outage(self, reason: Reason) -> bool:
        status, has_connected_before = self.record.status, bool(self.record.cluster_info.uid)
        unready_seconds = self.installation.get_time() - status.unready_since
        has_persisted = status.reason == reason and unready_seconds > OUTAGE_GRACE_SECONDS
        return reason in RESTRICTED_ENDPOINT_REASONS and has_connected_before and not has_persisted

    def _connect_with_kubeconfig(self) -> KubernetesClient:
        child = self._find_managed_resource()
        if child is None:
            message = f"the hub no longer has {self._parent.ref}, but the cluster may still exist"
            raise PermanentError(Reason.CHILD_VANISHED, message)
        if not child.is_ready:
            raise TemporaryError(Reason.CHILD_NOT_READY, f"{child.ref} is not Ready")
        connector = self.get_parent_context().create_child_connector(self.secrets)
        return KubernetesClient(connector.create_connection(child, self._parent.secret_namespace))
