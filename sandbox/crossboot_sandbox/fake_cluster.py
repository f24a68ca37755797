"""An in-memory Kubernetes API that authenticates against the fake EKS access entries."""

import copy
import json
import threading
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field

from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.kubernetes.connection import Connection
from crossboot.clients.kubernetes.transport import TransportResponse
from crossboot.errors import TemporaryError
from crossboot.reasons import Reason
from crossboot.values import Json, deep_merge, get_nested
from crossboot_sandbox.aws.eks import EksCluster

APP_API_VERSION = "simulation.example/v1"
SERVED_KINDS_BY_PATH = {
    "/api/v1": ("Namespace", "ConfigMap", "Secret"),
    "/apis/coordination.k8s.io/v1": ("Lease",),
    f"/apis/{APP_API_VERSION}": ("App",),
}
CLUSTER_SCOPED_KINDS = ("Namespace", "App")


@dataclass(eq=False)
class FakeCluster:
    """Stores a few built-in kinds, and the kind `App`, whose `spec.outcome` selects a failure.

    The outcome `invalid` is rejected, and `unhealthy` never becomes Ready. While `is_unhealthy`
    is set, no App is Ready.
    """

    eks: EksCluster
    is_unhealthy: bool = False
    is_unreachable: bool = False
    # Keyed by URL path. Discovery reports a kind's name as its plural.
    objects: dict[str, Json] = field(default_factory=dict)
    # The method and path of every write.
    writes: list[tuple[str, str]] = field(default_factory=list)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def __post_init__(self) -> None:
        self._store_object("/api/v1/Namespace/kube-system", {"metadata": {"name": "kube-system"}})

    def get_app_spec(self, name: str) -> Json | None:
        spec: Json | None = get_nested(
            self.objects.get(f"/apis/{APP_API_VERSION}/App/{name}"), "spec"
        )
        return spec

    def handle_request(
        self, method: str, path: str, body: Json, is_dry_run: bool
    ) -> TransportResponse:
        """Read or write the object at `path`."""
        if method == "POST":
            path += f"/{body['metadata']['name']}"
        with self._lock:
            live = self.objects.get(path)
            if method == "GET":
                return self._build_object_response(live)
            if get_nested(body, "spec", "outcome") == "invalid":
                return _build_error_response(422, "spec.outcome: Invalid value")
            if _has_conflict(method, body, live):
                return _build_error_response(409, "the object has been modified")
            if is_dry_run:
                metadata = get_nested(live, "metadata") or {}
                return self._build_object_response(deep_merge({"metadata": metadata}, body))
            self.writes.append((method, path))
            if method == "DELETE":
                return self._build_object_response(self.objects.pop(path, None))
            return self._build_object_response(self._store_object(path, body))

    def _store_object(self, path: str, body: Json) -> Json:
        uid = get_nested(self.objects.get(path), "metadata", "uid") or str(uuid.uuid4())
        server_metadata = {"uid": uid, "resourceVersion": str(len(self.writes))}
        self.objects[path] = deep_merge(copy.deepcopy(body), {"metadata": server_metadata})
        return self.objects[path]

    def _build_object_response(self, live: Json | None) -> TransportResponse:
        if live is None:
            return _build_error_response(404, "the server could not find the requested resource")
        if live.get("kind") == "App":
            is_ready = not self.is_unhealthy and get_nested(live, "spec", "outcome") != "unhealthy"
            live = live | {"status": {"conditions": [{"type": "Ready", "status": str(is_ready)}]}}
        return _build_response(200, live)


class FakeTransport:
    """Delivers requests to a `FakeCluster`."""

    def __init__(self, connection: Connection, cluster: FakeCluster) -> None:
        self._connection, self._cluster = connection, cluster
        self._is_authorized = False

    def send_request(
        self, method: str, path: str, query: Json, headers: Mapping[str, str], body: Json | None
    ) -> TransportResponse:
        cluster = self._cluster
        if cluster.is_unreachable or cluster.eks.status == "DELETING":
            raise TemporaryError(Reason.UNREACHABLE, f"{self._connection.server} did not respond")
        if not self._is_authorized:
            user = cluster.eks.authenticate_token(self._connection.get_token())
            if user is None:
                return _build_error_response(401, "Unauthorized")
            if "system:masters" not in user[1]:
                return _build_error_response(403, f"{user[0]} is not an administrator")
            self._is_authorized = True
        if path == "/apis":
            return _build_response(200, {"groups": []})
        if kinds := SERVED_KINDS_BY_PATH.get(path):
            resources = [
                {"kind": kind, "name": kind, "namespaced": kind not in CLUSTER_SCOPED_KINDS}
                for kind in kinds
            ]
            return _build_response(200, {"resources": resources})
        return cluster.handle_request(method, path, body or {}, "dryRun" in query)


class FakeKubernetes(KubernetesClient):
    """The product's client, connected to `cluster` through a `FakeTransport`."""

    def __init__(self, connection: Connection, cluster: FakeCluster) -> None:
        super().__init__(connection, FakeTransport(connection, cluster))


def _has_conflict(method: str, body: Json, live: Json | None) -> bool:
    metadata = body.get("preconditions") or body["metadata"]
    preconditions = {key: metadata[key] for key in ("uid", "resourceVersion") if key in metadata}
    if live is None:
        return bool(preconditions) and method != "DELETE"
    return method == "POST" or not preconditions.items() <= live["metadata"].items()


def _build_response(status: int, body: Json) -> TransportResponse:
    return TransportResponse(status, {}, json.dumps(body).encode())


def _build_error_response(status: int, message: str) -> TransportResponse:
    body = {"kind": "Status", "status": "Failure", "code": status, "message": message}
    return _build_response(status, body)
