"""Reads and writes Kubernetes objects as untyped JSON."""

import json
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from email.utils import parsedate_to_datetime
from urllib.parse import quote

from crossboot.clients import http
from crossboot.clients.kubernetes.connection import Connection
from crossboot.clients.kubernetes.transport import Transport
from crossboot.errors import AggregatedApiError, CrossbootError, PermanentError, TemporaryError
from crossboot.objects import ObjectRef, get_condition
from crossboot.reasons import Reason
from crossboot.values import Json, get_nested, omit_empty

FIELD_MANAGER = "crossboot"
PAGE_SIZE = 250
JSON = "application/json"
METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
OBJECT_METADATA_ONLY = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
TYPE_ERROR = re.compile("failed to create typed|failed to convert|cannot unmarshal")


class ConflictError(TemporaryError):
    """Another client modified the object after it was read."""


@dataclass(frozen=True)
class ApiResource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    categories: tuple[str, ...]
    verbs: tuple[str, ...]

    def build_path(self, namespace: str = "", name: str = "") -> str:
        scope = ["namespaces", namespace] if self.namespaced and namespace else []
        parts = [quote(part, safe=":") for part in (*scope, self.plural, name) if part]
        return "/".join([_build_api_root(self.api_version), *parts])


class KubernetesClient:
    def __init__(self, connection: Connection, transport: Transport | None = None) -> None:
        """Create a client for `connection`. By default, `transport` uses the network."""
        self.connection = connection
        self._transport = transport or _create_default_transport(connection)
        self._resources_by_version: dict[str, dict[str, ApiResource]] = {}
        self._discovery_lock = threading.RLock()
        self._last_date_header = "", 0.0

    def get_server_time(self) -> float:
        """Return the API server's time, accurate to one second. All writers share that clock."""
        date, read_at = self._last_date_header
        if not date:
            return time.time()
        return parsedate_to_datetime(date).timestamp() + time.monotonic() - read_at

    def find_resource(self, api_version: str, kind: str) -> ApiResource | None:
        """Return the API resource for `kind`, or None if the server does not currently serve it."""
        if resource := self._resources_by_version.get(api_version, {}).get(kind):
            return resource
        with self._discovery_lock:
            resource = self._resources_by_version.get(api_version, {}).get(kind)
            return resource or self._discover_resources(api_version).get(kind)

    def list_resources(self, group: str) -> list[ApiResource]:
        """Return the preferred version of every kind in `group`, which is empty for core kinds."""
        versions = ["v1"]
        if group:
            response = self._send_request("GET", f"/apis/{quote(group)}", missing_ok=True)
            versions = [version["groupVersion"] for version in response.get("versions", ())]
        resources = [
            resource
            for version in versions
            for resource in self._discover_resources(version).values()
        ]
        # Discovery lists the preferred version first, so in reverse order it overwrites the others.
        resources_by_group_kind = {
            (resource.api_version.rpartition("/")[0], resource.kind): resource
            for resource in reversed(resources)
        }
        return list(resources_by_group_kind.values())

    def list_api_versions(self) -> set[str]:
        groups = self._send_request("GET", "/apis")["groups"]
        versions = (version for group in groups for version in group.get("versions") or ())
        return {"v1", *(version["groupVersion"] for version in versions)}

    def resolve_namespace(self, ref: ObjectRef, default_namespace: str = "default") -> ObjectRef:
        """Return `ref` with its effective namespace, which is empty for a cluster-scoped kind."""
        resource = self.find_resource(ref.api_version, ref.kind)
        if resource is None:
            return ref
        namespace = (ref.namespace or default_namespace) if resource.namespaced else ""
        return replace(ref, namespace=namespace)

    def get_object(self, ref: ObjectRef, *, full: bool = True) -> Json | None:
        """Return the object or, if `full` is false, its metadata. Return None if it is absent."""
        resource = self.find_resource(ref.api_version, ref.kind)
        if resource is None:
            return None
        path = resource.build_path(ref.namespace or "default", ref.name)
        accept = JSON if full else OBJECT_METADATA_ONLY
        live = self._send_request("GET", path, accept=accept, missing_ok=True)
        return live | {"apiVersion": ref.api_version, "kind": ref.kind} if live else None

    def find_object(self, ref: ObjectRef, *, full: bool = True) -> Json | None:
        """Return the object in any served version, because `ref.api_version` may be retired."""
        if not ref.api_version.endswith("/") and self.find_resource(ref.api_version, ref.kind):
            return self.get_object(ref, full=full)
        for resource in self.list_resources(ref.group):
            if resource.kind == ref.kind:
                return self.get_object(replace(ref, api_version=resource.api_version), full=full)
        return None

    def list_objects(
        self, api_version: str, kind: str, namespace: str = "", labels: str = "", full: bool = True
    ) -> Iterator[Json]:
        resource = self.find_resource(api_version, kind)
        query = omit_empty(limit=PAGE_SIZE, labelSelector=labels)
        while resource:
            path, accept = resource.build_path(namespace), JSON if full else METADATA_ONLY
            page = self._send_request("GET", path, query, accept=accept, missing_ok=True)
            for item in page.get("items") or ():
                yield item | {"apiVersion": api_version, "kind": kind}
            query["continue"] = get_nested(page, "metadata", "continue")
            if not query["continue"]:
                return

    def apply_object(
        self, manifest: Json, manager: str = FIELD_MANAGER, dry_run: bool = False
    ) -> Json:
        query = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        query |= {"dryRun": "All"} if dry_run else {}
        path = self._build_object_path(ObjectRef.from_manifest(manifest))
        return self._send_request("PATCH", path, query, manifest, "application/apply-patch+yaml")

    def save_object(self, manifest: Json, *, dry_run: bool = False) -> Json:
        """Create the object or, if `manifest` has a resourceVersion, replace that version."""
        ref, query = ObjectRef.from_manifest(manifest), {"fieldManager": FIELD_MANAGER}
        query |= {"fieldValidation": "Strict"} | ({"dryRun": "All"} if dry_run else {})
        if "resourceVersion" in manifest["metadata"]:
            return self._send_request("PUT", self._build_object_path(ref), query, manifest)
        return self._send_request(
            "POST", self._build_object_path(replace(ref, name="")), query, manifest
        )

    def patch_object(self, ref: ObjectRef, changes: Json, *, is_strategic: bool = False) -> Json:
        query = {"fieldManager": FIELD_MANAGER}
        content_type = f"application/{'strategic-merge' if is_strategic else 'merge'}-patch+json"
        path = self._build_object_path(ref)
        return self._send_request("PATCH", path, query, changes, content_type)

    def delete_object(self, live: Json, exact_version: bool = False) -> None:
        """Delete the object with the UID of `live`, never a newer object with the same name."""
        keys = ("uid", "resourceVersion") if exact_version else ("uid",)
        preconditions = {key: live["metadata"][key] for key in keys}
        options = {"propagationPolicy": "Background", "preconditions": preconditions}
        self._send_request(
            "DELETE",
            self._build_object_path(ObjectRef.from_manifest(live)),
            body=options,
            missing_ok=True,
        )

    def _build_object_path(self, ref: ObjectRef) -> str:
        resource = self.find_resource(ref.api_version, ref.kind)
        if resource is None:
            message = f"the cluster does not serve {ref.kind} in {ref.api_version}"
            raise TemporaryError(Reason.KIND_NOT_SERVED, message)
        return resource.build_path(ref.namespace or "default", ref.name)

    def _discover_resources(self, api_version: str) -> dict[str, ApiResource]:
        resources = (
            self._send_request("GET", _build_api_root(api_version), missing_ok=True).get(
                "resources"
            )
            or ()
        )
        kinds = {
            resource["kind"]: ApiResource(
                api_version,
                resource["kind"],
                resource["name"],
                resource["namespaced"],
                tuple(resource.get("categories") or ()),
                tuple(resource.get("verbs") or ()),
            )
            for resource in resources
            if "/" not in resource["name"]
        }
        self._resources_by_version[api_version] = kinds
        return kinds

    def _check_aggregated_api(self, path: str) -> None:
        """Raise `AggregatedApiError` if a Service, and not the API server, serves `path`."""
        match = re.match(r"/apis/([^/]+\.[^/]+)/([^/]+)", path)
        if match is None or match[1] == "apiregistration.k8s.io":
            return
        name = f"{match[2]}.{match[1]}"
        api_service = self.get_object(ObjectRef("apiregistration.k8s.io/v1", "APIService", name))
        if api_service and get_nested(api_service, "spec", "service"):
            cause = get_condition(api_service, "Available").get("message") or "HTTP 503"
            message = f"the APIService {name} is unavailable: {cause}"
            raise AggregatedApiError(Reason.UNAVAILABLE, message)

    def _send_request(
        self,
        method: str,
        path: str,
        query: Json | None = None,
        body: Json | None = None,
        content_type: str = JSON,
        accept: str = JSON,
        missing_ok: bool = False,
    ) -> Json:
        headers = {"Accept": accept, "Content-Type": content_type, "User-Agent": FIELD_MANAGER}
        response = self._transport.send_request(method, path, query or {}, headers, body)
        if response.status == 503:
            self._check_aggregated_api(path)
        if response.status == 429 and b"conversion webhook" in response.body:
            raise TemporaryError(Reason.UNAVAILABLE, json.loads(response.body)["message"])
        http.raise_for_transient_status(self.connection.server, response.status)
        self._last_date_header = response.headers.get("Date", ""), time.monotonic()
        if response.status == 404 and missing_ok:
            return {}
        try:
            response_body: Json = json.loads(response.body)
        except ValueError:
            response_body = {"message": f"HTTP {response.status} with a body that is not JSON"}
            raise _build_api_error(max(response.status, 400), response_body) from None
        if response.status >= 300:
            raise _build_api_error(response.status, response_body)
        return response_body


def _create_default_transport(connection: Connection) -> Transport:
    # The `kubernetes` package is slow to import, and offline commands do not need it.
    from crossboot.clients.kubernetes.api_client_transport import ApiClientTransport

    return ApiClientTransport(connection)


def _build_api_root(api_version: str) -> str:
    return ("/apis/" if "/" in api_version else "/api/") + quote(api_version)


def _build_api_error(status: int, response_body: Json) -> CrossbootError:
    message = str(response_body.get("message"))
    match status:
        case 401:
            return TemporaryError(Reason.ACCESS_PENDING, "the API server rejected the credentials")
        case 403 if "being terminated" in message:
            return TemporaryError(Reason.DELETING, message)
        case 403:
            return PermanentError(Reason.FORBIDDEN, message)
        case 404 if get_nested(response_body, "details", "kind") == "namespaces":
            return TemporaryError(Reason.NO_NAMESPACE, message)
        case 404 | 405:
            return TemporaryError(Reason.KIND_NOT_SERVED, message)
        case 409 | 410:
            return ConflictError(Reason.UNAVAILABLE, message)
        case 500 if not TYPE_ERROR.search(message):
            return TemporaryError(Reason.UNAVAILABLE, message)
    return PermanentError(Reason.INVALID, message)
