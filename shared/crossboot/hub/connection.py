"""Connects to a child cluster with the kubeconfig Secret on its hub."""

import base64
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from crossboot.cache import Cache
from crossboot.clients.aws import eks
from crossboot.clients.aws.session import AwsSession
from crossboot.clients.kubernetes import access
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.kubernetes.connection import Connection
from crossboot.clients.kubernetes.kubeconfig import load_untrusted_kubeconfig
from crossboot.clients.secret_reader import SecretReader
from crossboot.cluster import ClusterInfo
from crossboot.errors import PermanentError, TemporaryError
from crossboot.hub.child import Child
from crossboot.hub.hub import Hub
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.secrets import SecretRef
from crossboot.values import Json, get_nested

KUBECONFIG_KEYS = ("kubeconfig", "kubeconfig.json", "attribute.kubeconfig")
DEFAULT_SECRET_NAMESPACE = "crossplane-system"
# A kubeconfig's token may expire within five minutes, so the Secret is read again this often.
KUBECONFIG_REFRESH_SECONDS = 30


@dataclass(frozen=True)
class ChildObservation:
    """A child cluster, as its own API server identified it."""

    kubernetes: KubernetesClient
    cluster_info: ClusterInfo
    # Set if EKS confirmed the ARN that the managed resource reports.
    eks_cluster: eks.EksCluster | None


@dataclass(frozen=True)
class ChildConnector:
    hub: Hub
    secrets: SecretReader
    google_key: SecretRef | None = None
    clock: Callable[[], float] = time.time
    _cluster_auths: Cache = field(default_factory=Cache)

    def observe_child(
        self, child: Child, hub_id: str, reported_account: AwsSession | None
    ) -> ChildObservation:
        """Connect to `child` and identify it. `reported_account` is used to verify its ARN."""
        kubernetes = KubernetesClient(self.create_connection(child))
        # Anyone can name a server in a kubeconfig. Only its administrator may represent it.
        kubernetes.get_object(access.ADMIN_PROBE_SECRET)
        cluster_info = access.inspect_cluster(child.build_cluster_info(hub_id), kubernetes)
        server = kubernetes.connection.server
        eks_cluster = _verify_arn(child, reported_account, server) if reported_account else None
        return ChildObservation(kubernetes, cluster_info, eks_cluster)

    def create_connection(
        self, child: Child, last_secret_namespace: str | None = None
    ) -> Connection:
        """Return a connection to `child`.

        `last_secret_namespace` is where its Secret was when a document last named the namespace.
        """
        kubeconfigs = Cache()
        namespace = (
            self.hub.find_secret_namespace(child)
            or last_secret_namespace
            or DEFAULT_SECRET_NAMESPACE
        )

        def read_kubeconfig() -> bytes:
            period = self.clock() // KUBECONFIG_REFRESH_SECONDS
            kubeconfig = kubeconfigs.get_or_create(
                period, lambda: self._read_kubeconfig(child, namespace)
            )
            self.secrets.redactor.register_secret(kubeconfig)
            return kubeconfig

        connection = load_untrusted_kubeconfig(read_kubeconfig)
        if child.cloud != "gcp" or connection.get_token() or connection.certificate:
            return connection
        return self._create_gke_connection(child, connection.server)

    def _create_gke_connection(self, child: Child, kubeconfig_server: str) -> Connection:
        if self.google_key is None:
            message = (
                "a GKE kubeconfig has no token. Set googleServiceAccountKey in the hub's profile, "
                "or pass --google-key to a local command"
            )
            raise PermanentError(Reason.SECRET_UNREADABLE, message)
        from crossboot.clients.google import GoogleClient

        # The token grants all that the key does, and a tenant can write both the kubeconfig and
        # the resource's status. So the server and its CA come only from GKE.
        google = GoogleClient(self.secrets.read_bytes(self.google_key))
        connection = google.create_gke_connection(child.project, child.region or "", child.name)
        if not is_same_server(connection.server, kubeconfig_server):
            message = (
                f"the kubeconfig's server is not the endpoint that GKE reports for {child.ref}"
            )
            raise PermanentError(Reason.UNSAFE_KUBECONFIG, message)
        return connection

    def _read_kubeconfig(self, child: Child, default_namespace: str) -> bytes:
        searched = []
        for ref in self._iter_secret_refs(child, default_namespace):
            searched.append(str(ref))
            data = get_nested(self.hub.kubernetes.get_object(ref), "data") or {}
            if encoded := next(filter(None, map(data.get, KUBECONFIG_KEYS)), None):
                return base64.b64decode(encoded)
        cause = f"is not in {' or '.join(searched)}" if searched else "is not written to any Secret"
        raise TemporaryError(Reason.CHILD_NOT_READY, f"the kubeconfig of {child.ref} {cause}")

    def _iter_secret_refs(self, child: Child, default_namespace: str) -> Iterator[ObjectRef]:
        yield from _iter_connection_secrets(child.live, default_namespace)
        if child.cloud != "aws":
            return
        query = child.ref.group, "ClusterAuth", child.ref.namespace
        for auth in self._cluster_auths.get_or_create(
            query, lambda: list(self.hub.list_objects(*query))
        ):
            if _is_auth_for_child(auth, child):
                yield from _iter_connection_secrets(auth, default_namespace)


def normalize_server(server: str) -> str:
    return server.lower().removeprefix("https://").rstrip("/").removesuffix(":443")


def is_same_server(first: str, second: str) -> bool:
    return normalize_server(first) == normalize_server(second)


def _verify_arn(child: Child, account: AwsSession, server: str) -> eks.EksCluster | None:
    """Return the cluster with the reported ARN, if EKS gives `server` as its endpoint."""
    if (arn := child.reported_arn) is None:
        return None
    cluster = eks.describe_cluster(account, arn.cluster_name, arn.region)
    is_verified = cluster and cluster.arn == arn.text and is_same_server(cluster.endpoint, server)
    return cluster if is_verified else None


def _iter_connection_secrets(live: Json, default_namespace: str) -> Iterator[ObjectRef]:
    for key in ("writeConnectionSecretToRef", "publishConnectionDetailsTo"):
        if name := get_nested(live, "spec", key, "name"):
            # A namespaced resource can write only to its own namespace, whatever its spec says.
            namespace = live["metadata"].get("namespace") or live["spec"][key].get("namespace")
            yield ObjectRef("v1", "Secret", name, namespace or default_namespace)


def _is_auth_for_child(auth: Json, child: Child) -> bool:
    parameters = get_nested(auth, "spec", "forProvider") or {}
    # A reference sets clusterName once, and has no effect if clusterName is already set.
    if parameters.get("clusterName") not in (None, "", child.name):
        return False
    if reference := parameters.get("clusterNameRef"):
        namespace = reference.get("namespace") or child.ref.namespace
        return (reference.get("name"), namespace) == (child.ref.name, child.ref.namespace)
    # A cluster name is unique only within one account and region.
    scope_paths = (("spec", "providerConfigRef"), ("spec", "forProvider", "region"))
    return bool(parameters.get("clusterName")) and all(
        get_nested(auth, *path) == get_nested(child.live, *path) for path in scope_paths
    )
