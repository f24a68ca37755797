"""Simulate Google's OAuth token endpoint for one service account, and GKE's clusters.get."""

import base64
import json
import re
import secrets
import threading
import time
from functools import cached_property
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from moto.core.request import Request

from crossboot_sandbox.aws.wire import HttpResponse, KeepAliveServer

_SERVICE_ACCOUNT_EMAIL = "crossplane@sandbox.iam.gserviceaccount.com"
_GRANT_TYPE = "urn:ietf:params:oauth:grant-type:jwt-bearer"
_AUDIENCE = "https://oauth2.googleapis.com/token"
_SCOPE_PREFIX = "https://www.googleapis.com/auth/"


class FakeGke:
    """Implement `GET /v1/{name=projects/*/locations/*/clusters/*}` of the Kubernetes Engine API."""

    def __init__(self) -> None:
        # The projects in which the service account lacks container.clusters.get.
        self.denied_projects: set[str] = set()
        self._clusters: dict[str, dict[str, object]] = {}

    def add_cluster(
        self, project: str, location: str, name: str, endpoint: str, ca_pem: str
    ) -> str:
        """Add a running cluster, and return its resource name."""
        resource_name = f"projects/{project}/locations/{location}/clusters/{name}"
        self._clusters[resource_name] = {
            "name": name,
            "location": location,
            "status": "RUNNING",
            "endpoint": endpoint,
            "masterAuth": {"clusterCaCertificate": base64.b64encode(ca_pem.encode()).decode()},
            "selfLink": f"https://container.googleapis.com/v1/{resource_name}",
        }
        return resource_name

    def delete_cluster(self, resource_name: str) -> None:
        self._clusters.pop(resource_name, None)

    def handle_request(self, request: Request, scopes: list[str] | None) -> HttpResponse:
        """Respond to a request whose token has `scopes`, which is None for an invalid token."""
        match = re.fullmatch("/v1/(projects/([^/]+)/locations/[^/]+/clusters/[^/]+)", request.path)
        if match is None or request.method != "GET":
            return _build_api_error(404, "NOT_FOUND", "The requested URL was not found.")
        resource_name, project = match.groups()
        if scopes is None:
            return _build_api_error(
                401, "UNAUTHENTICATED", "Request had invalid authentication credentials."
            )
        if f"{_SCOPE_PREFIX}cloud-platform" not in scopes:
            return _build_api_error(
                403, "PERMISSION_DENIED", "Request had insufficient authentication scopes."
            )
        if project in self.denied_projects:
            message = f'Required "container.clusters.get" permission(s) for "{resource_name}".'
            return _build_api_error(403, "PERMISSION_DENIED", message)
        if resource_name not in self._clusters:
            return _build_api_error(404, "NOT_FOUND", f"Not found: {resource_name}.")
        return _build_json_response(200, self._clusters[resource_name])


class FakeGoogleAuth:
    """Serve the token endpoint and `gke` on loopback while used as a context manager."""

    def __init__(self) -> None:
        self._server = KeepAliveServer(self._handle_request)
        self.token_uri = f"{self._server.url}/token"
        self.gke = FakeGke()
        self._scopes_by_token: dict[str, list[str]] = {}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.2,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    @property
    def service_account_key(self) -> str:
        """Return the content of the service account's JSON key file."""
        pem = self._private_key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {
            "type": "service_account",
            "project_id": "sandbox",
            "client_email": _SERVICE_ACCOUNT_EMAIL,
        }
        key = {"private_key_id": "1", "private_key": pem.decode(), "token_uri": self.token_uri}
        return json.dumps(account | key)

    def authenticate_token(self, token: str) -> tuple[str, list[str]] | None:
        """Return the Kubernetes user and groups that GKE maps `token` to, or None if invalid."""
        scopes = self._scopes_by_token.get(token, [])
        if all(_SCOPE_PREFIX + scope in scopes for scope in ("cloud-platform", "userinfo.email")):
            return _SERVICE_ACCOUNT_EMAIL, ["system:masters"]
        return None

    @cached_property
    def _private_key(self) -> rsa.RSAPrivateKey:
        return rsa.generate_private_key(65537, 2048)

    def _handle_request(self, request: Request) -> HttpResponse:
        if request.path == "/token":
            return self._issue_token(request)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return self.gke.handle_request(request, self._scopes_by_token.get(token))

    def _issue_token(self, request: Request) -> HttpResponse:
        try:
            signing_input, _, signature = request.form["assertion"].rpartition(".")
            self._private_key.public_key().verify(
                _decode_jwt_segment(signature),
                signing_input.encode(),
                padding.PKCS1v15(),
                hashes.SHA256(),
            )
            claims = json.loads(_decode_jwt_segment(signing_input.partition(".")[2]))
            is_valid = (
                (request.form["grant_type"], claims["iss"], claims["aud"])
                == (_GRANT_TYPE, _SERVICE_ACCOUNT_EMAIL, _AUDIENCE)
            ) and time.time() < claims["exp"] <= claims["iat"] + 3600
        except KeyError, ValueError, InvalidSignature:
            is_valid = False
        if not is_valid:
            return _build_json_response(
                400, {"error": "invalid_grant", "error_description": "Invalid JWT."}
            )
        token = f"ya29.{secrets.token_urlsafe(32)}"
        self._scopes_by_token[token] = claims.get("scope", "").split()
        return _build_json_response(
            200, {"access_token": token, "expires_in": 3599, "token_type": "Bearer"}
        )


def _decode_jwt_segment(segment: str) -> bytes:
    return base64.urlsafe_b64decode(segment + "==")


def _build_api_error(code: int, status: str, message: str) -> HttpResponse:
    return _build_json_response(
        code, {"error": {"code": code, "message": message, "status": status}}
    )


def _build_json_response(status: int, body: object) -> HttpResponse:
    return HttpResponse(status, json.dumps(body).encode(), {"Content-Type": "application/json"})
