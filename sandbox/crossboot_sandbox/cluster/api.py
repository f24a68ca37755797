"""A small, thread-safe Kubernetes client for fakes and tests."""

import time
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
from kubernetes.client import api_client
from kubernetes.client.configuration import Configuration
from kubernetes.client.exceptions import ApiException

KubernetesObject = dict[str, Any]
KubernetesObjects = list[KubernetesObject]


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


class ApiClient:
    def __init__(self, endpoint: str, ca: Path, token: str) -> None:
        self._endpoint = endpoint
        self._client = api_client.ApiClient(
            Configuration(
                host=endpoint,
                ssl_ca_cert=str(ca),
                connection_pool_maxsize=128,
                retries=False,
                # With None, Configuration would use the environment's proxy for loopback.
                proxy="",
            )
        )
        self._headers = {"Authorization": f"Bearer {token}", "User-Agent": "sandbox"}
        self._resources: dict[tuple[str, str], KubernetesObject] = {}

    def get_object(
        self, api_version: str, kind: str, name: str, namespace: str | None = None
    ) -> KubernetesObject | None:
        """Return the object, or None if it is absent or its kind is not served."""
        return self._request_if_exists("GET", api_version, kind, name, namespace)

    def list_objects(
        self, api_version: str, kind: str, namespace: str | None = None, label_selector: str = ""
    ) -> KubernetesObjects:
        response_body = self._request_if_exists(
            "GET", api_version, kind, None, namespace, labelSelector=label_selector
        )
        items = response_body["items"] if response_body else []
        return [{"apiVersion": api_version, "kind": kind, **item} for item in items]

    def apply_object(
        self, manifest: KubernetesObject, field_manager: str = "sandbox"
    ) -> KubernetesObject:
        """Apply `manifest` with a forced server-side apply."""
        return self.request_json(
            "PATCH",
            self.build_path(*get_object_address(manifest)),
            manifest,
            "application/apply-patch+yaml",
            fieldManager=field_manager,
            force="true",
        )

    def patch_object(
        self,
        api_version: str,
        kind: str,
        name: str,
        namespace: str | None,
        patch: KubernetesObject,
        subresource: str = "",
    ) -> KubernetesObject:
        """Apply `patch` as a JSON merge patch."""
        path = self.build_path(api_version, kind, name, namespace)
        path += f"/{subresource}" if subresource else ""
        return self.request_json("PATCH", path, patch, "application/merge-patch+json")

    def delete_object(
        self, api_version: str, kind: str, name: str, namespace: str | None = None, **options: str
    ) -> None:
        options = {"propagationPolicy": "Background", **options}
        self._request_if_exists("DELETE", api_version, kind, name, namespace, **options)

    def wait_until_served(self, api_version: str, kind: str, timeout_seconds: float = 60) -> None:
        deadline = time.monotonic() + timeout_seconds
        while self._request_if_exists("GET", api_version, kind, None, None, limit="1") is None:
            if time.monotonic() > deadline:
                raise TimeoutError(f"{api_version} did not serve {kind} within {timeout_seconds} s")
            time.sleep(0.02)

    def build_path(
        self, api_version: str, kind: str, name: str | None = None, namespace: str | None = None
    ) -> str:
        root = "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
        if (api_version, kind) not in self._resources:
            for api_resource in self.request_json("GET", root)["resources"]:
                if "/" not in api_resource["name"]:
                    self._resources[api_version, api_resource["kind"]] = api_resource
        resource = self._resources.get((api_version, kind))
        if resource is None:
            raise ApiError(404, f"{api_version} does not serve {kind}")
        if resource["namespaced"] and (namespace or name):
            root += f"/namespaces/{namespace or 'default'}"
        return f"{root}/{resource['name']}" + (f"/{quote(name)}" if name else "")

    def request_json(
        self,
        method: str,
        path: str,
        body: KubernetesObject | None = None,
        content_type: str = "application/json",
        **query: str,
    ) -> KubernetesObject:
        response_body: KubernetesObject = self.send_request(
            method, path, query, body, {"Content-Type": content_type}
        ).json()
        return response_body

    def send_request(
        self,
        method: str,
        path: str,
        query: dict[str, str],
        body: KubernetesObject | None = None,
        headers: dict[str, str] | None = None,
    ) -> urllib3.BaseHTTPResponse:
        """Return the response. For a watch, the caller streams the body."""
        is_watch = "watch" in query
        try:
            response: urllib3.BaseHTTPResponse = self._client.call_api(
                method,
                f"{self._endpoint}{path}?{urlencode(query)}",
                self._headers | (headers or {}),
                body,
                _request_timeout=None if is_watch else (60, 60),
            ).response
        except ApiException as error:
            # The package wraps TLS errors, but no other connection errors, in ApiException.
            raise urllib3.exceptions.SSLError(error.reason) from error
        if is_watch and response.status < 400:
            return response
        # Reading the body caches it and returns the connection to the pool.
        response_body = response.data
        if response.status >= 400:
            raise ApiError(response.status, response_body.decode())
        return response

    def close(self) -> None:
        """Close the connections. Later requests raise `ClosedPoolError`."""
        self._client.rest_client.pool_manager.connection_from_url(self._endpoint).close()

    def _request_if_exists(
        self,
        method: str,
        api_version: str,
        kind: str,
        name: str | None,
        namespace: str | None,
        **query: str,
    ) -> KubernetesObject | None:
        try:
            response_body: KubernetesObject = self.send_request(
                method, self.build_path(api_version, kind, name, namespace), query
            ).json()
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        return response_body


def get_object_address(manifest: KubernetesObject) -> tuple[str, str, str, str | None]:
    """Return the API version, kind, name and namespace of `manifest`."""
    metadata = manifest["metadata"]
    return manifest["apiVersion"], manifest["kind"], metadata["name"], metadata.get("namespace")
