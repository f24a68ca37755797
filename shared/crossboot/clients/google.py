"""Connects to GKE clusters with a Google service account key."""

import base64
import ipaddress
import json
import re
import threading
from typing import Any
from urllib.parse import urljoin

from google.auth import exceptions
from google.oauth2.service_account import Credentials

from crossboot.clients import http
from crossboot.clients.kubernetes.connection import Connection
from crossboot.errors import PermanentError, TemporaryError
from crossboot.names import is_loopback
from crossboot.reasons import Reason
from crossboot.values import Json, get_nested

TOKEN_URIS = ("https://oauth2.googleapis.com/token", "https://accounts.google.com/o/oauth2/token")
GKE_API_URL = "https://container.googleapis.com/v1/"
REQUEST_LIMITS = http.RequestLimits(timeout_seconds=30, max_bytes=16 << 20)
SCOPES = [
    f"https://www.googleapis.com/auth/{name}" for name in ("cloud-platform", "userinfo.email")
]
# The id of a domain-scoped project has the form example.com:name.
CLUSTER_PATH_PATTERN = r"projects/[a-z0-9][a-z0-9.:-]*/locations/[a-z0-9-]+/clusters/[a-z0-9-]+"
# A DNS endpoint has a publicly trusted certificate, instead of one from the cluster's CA.
DNS_ENDPOINT_SUFFIX = ".gke.goog"


class GoogleClient:
    def __init__(self, key: bytes, limits: http.RequestLimits = REQUEST_LIMITS) -> None:
        self._limits = limits
        self._credentials, self._token_uri = _parse_credentials(key)
        # A token from an emulator on loopback is valid only for that emulator.
        is_emulated = is_loopback(self._token_uri)
        self._api_url = urljoin(self._token_uri, "/v1/") if is_emulated else GKE_API_URL
        self._refresh_lock = threading.Lock()

    def create_gke_connection(self, project: str | None, location: str, name: str) -> Connection:
        """Return a connection with the endpoint and CA that GKE reports for the cluster.

        The arguments may be untrusted. `project` defaults to the project of the key.
        """
        key_project = self._credentials.project_id
        project = project or key_project or ""
        path = f"projects/{project}/locations/{location}/clusters/{name}"
        cluster = self._get_cluster(path)
        endpoint = cluster.get("endpoint")
        encoded_ca = get_nested(cluster, "masterAuth", "clusterCaCertificate")
        if not (endpoint and encoded_ca):
            raise TemporaryError(Reason.CHILD_NOT_READY, f"GKE reports no endpoint for {path} yet")
        # A project's owner chooses its private addresses, and can get certificates from its CA.
        if project != key_project and _is_private_address(endpoint):
            message = (
                f"{path} has the private address {endpoint}, which receives Google's token only "
                f"for a cluster in the key's project, {key_project}"
            )
            raise PermanentError(Reason.UNSAFE_KUBECONFIG, message)
        is_dns_endpoint = endpoint.endswith(DNS_ENDPOINT_SUFFIX)
        return Connection(
            server=f"https://{endpoint}",
            authority="" if is_dns_endpoint else base64.b64decode(encoded_ca).decode(),
            get_token=self._get_token,
        )

    def _get_cluster(self, path: str) -> Json:
        """Call projects.locations.clusters.get."""
        if not re.fullmatch(CLUSTER_PATH_PATTERN, path):
            message = f"{path[:200]!r} is not a valid GKE cluster name"
            raise PermanentError(Reason.NO_SUCH_CLUSTER, message)
        url, headers = self._api_url + path, {"Authorization": f"Bearer {self._get_token()}"}
        response = self._send_request(url, headers=headers)
        if response.status in (400, 404):
            raise PermanentError(Reason.NO_SUCH_CLUSTER, f"GKE has no cluster {path}")
        message = f"GKE returned HTTP {response.status} for {path}"
        if response.status in (401, 403):
            message += ". Grant roles/container.admin in that project to the key's service account"
            raise PermanentError(Reason.FORBIDDEN, message)
        if response.status != 200:
            raise TemporaryError(Reason.UNAVAILABLE, message)
        try:
            return dict(json.loads(response.data))
        except ValueError, TypeError:
            raise TemporaryError(Reason.UNAVAILABLE, f"{message} without a JSON object") from None

    def _send_request(self, url: str, method: str = "GET", **options: Any) -> http.Response:
        """Send one request. The signature is that of `google.auth.transport.Request`."""
        try:
            with http.create_pool(url) as pool:
                return http.send_request(pool, method, url, self._limits, **options)
        except http.ResponseTooLargeError:
            message = f"{url} returned more than {self._limits.max_bytes >> 20} MB"
            raise TemporaryError(Reason.UNAVAILABLE, message) from None

    def _get_token(self) -> str:
        with self._refresh_lock:
            try:
                if not self._credentials.valid:
                    self._credentials.refresh(self._send_request)
            except exceptions.GoogleAuthError as error:
                if error.retryable:
                    raise TemporaryError(
                        Reason.UNAVAILABLE, "Google's token endpoint is unavailable"
                    ) from None
                raise PermanentError(
                    Reason.SECRET_UNREADABLE, f"Google rejected the key: {error.args[0]}"
                ) from None
            return str(self._credentials.token)


def _is_private_address(endpoint: str) -> bool:
    try:
        return not ipaddress.ip_address(endpoint).is_global
    except ValueError:
        return False


def _parse_credentials(key: bytes) -> tuple[Any, str]:
    """Parse a service account `key`. Other key types can run executables and read files."""
    try:
        info = json.loads(key)
        uri = info["token_uri"]
        # In another universe, google-auth skips token_uri and sends a self-signed JWT.
        is_default_universe = info.get("universe_domain", "googleapis.com") == "googleapis.com"
        is_trusted = is_default_universe and (uri in TOKEN_URIS or is_loopback(uri))
        if info["type"] == "service_account" and is_trusted:
            return Credentials.from_service_account_info(info, scopes=SCOPES), uri  # type: ignore[no-untyped-call]
    except ValueError, KeyError, TypeError, AttributeError:
        pass
    message = "the Google key is not a service account key with a Google token_uri"
    raise PermanentError(Reason.SECRET_UNREADABLE, message)
