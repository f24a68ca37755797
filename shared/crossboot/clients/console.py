"""A client for Plural Console's GraphQL API, which reports errors in HTTP 200 responses."""

import json
import re
from collections.abc import Callable
from typing import Any

from crossboot.clients import http
from crossboot.clients.secret_reader import SecretReader
from crossboot.errors import CrossbootError, PermanentError, TemporaryError
from crossboot.reasons import Reason
from crossboot.secrets import SecretRef
from crossboot.values import Json, get_nested

BINDING_FIELDS = "{ id user { id } group { id } }"
CLUSTER_FIELDS = f"""{{
  id name handle self metadata protect deletedAt pingedAt healthy agentUrl kasUrl
  version currentVersion distro project {{ id name }} tags {{ name value }}
  readBindings {BINDING_FIELDS} writeBindings {BINDING_FIELDS}
}}"""
REQUEST_TIMEOUT_SECONDS = 60
MAX_RESPONSE_BYTES = 16 * 1024 * 1024
NOT_FOUND = "could not find resource"
TRANSIENT_ERRORS = re.compile("unknown error|has already been taken")


class ConsoleClient:
    def __init__(
        self,
        url: str,
        token: SecretRef,
        secrets: SecretReader,
        must_stop: Callable[[], bool] = lambda: False,
    ) -> None:
        self.url = url
        self._token, self._secrets = token, secrets
        self._pool = http.create_pool(url)
        self._limits = http.RequestLimits(REQUEST_TIMEOUT_SECONDS, MAX_RESPONSE_BYTES, must_stop)

    def get_current_user_id(self) -> str:
        return str(self._execute_required_query("query { me { id } }")["id"])

    def lookup_id(self, kind: str, name: str) -> str:
        """Return the id of a user by email, or of a group or project by name."""
        argument = "email" if kind == "user" else "name"
        result = self._execute_query(
            f"query($n: String!) {{ {kind}({argument}: $n) {{ id }} }}", n=name
        )
        if result is None:
            raise TemporaryError(Reason.CONSOLE_MISSING, f"Console has no {kind} {name}")
        return str(result["id"])

    def find_cluster_by_handle(self, handle: str) -> Json | None:
        try:
            result = self._execute_query(
                f"query($h: String) {{ cluster(handle: $h) {CLUSTER_FIELDS} }}", h=handle
            )
        except PermanentError as error:
            if not error.message.endswith("forbidden"):
                raise
            message = f"the handle {handle} belongs to a cluster that the Console token cannot read"
            raise PermanentError(Reason.HANDLE_TAKEN, message) from None
        # Console also looks up an unknown handle as an id.
        return result if result and result["handle"] == handle else None

    def find_cluster_by_tag(self, name: str, value: str) -> Json | None:
        query = f"query($t: TagInput) {{ clusters(first: 1, tag: $t) {{ edges {{ node {CLUSTER_FIELDS} }} }} }}"  # noqa: E501
        edges = self._execute_required_query(query, t={"name": name, "value": value})["edges"]
        return edges[0]["node"] if edges else None

    def create_cluster(self, attributes: Json) -> None:
        query = "mutation($a: ClusterAttributes!) { createCluster(attributes: $a) { id } }"
        self._execute_required_query(query, a=_serialize_attributes(attributes))

    def update_cluster(self, cluster_id: str, attributes: Json) -> None:
        query = """mutation($id: ID!, $a: ClusterUpdateAttributes!) {
          updateCluster(id: $id, attributes: $a) { id } }"""
        self._execute_required_query(query, id=cluster_id, a=_serialize_attributes(attributes))

    def detach_cluster(self, cluster_id: str) -> None:
        """Remove the cluster from Console. Unlike deletion, this keeps its workloads."""
        self._execute_query("mutation($id: ID!) { detachCluster(id: $id) { id } }", id=cluster_id)

    def fetch_deploy_token(self, cluster_id: str) -> str:
        query = "query($id: ID) { cluster(id: $id) { deployToken } }"
        token = self._execute_required_query(query, id=cluster_id)["deployToken"]
        if not token:
            raise PermanentError(Reason.CONSOLE_REFUSED, "Console returned no deploy token")
        self._secrets.redactor.register_secret(token.encode())
        return str(token)

    def fetch_settings(self) -> Json:
        query = "query {{ deploymentSettings {{ agentVsn agentHelmValues {} }} }}"
        try:
            return self._execute_required_query(query.format("agentHelmValuesTemplateable"))
        except PermanentError as error:
            # An older Console rejects the whole query because of the unknown field.
            if "agentHelmValuesTemplateable" not in error.message:
                raise
            return self._execute_required_query(query.format(""))

    def fetch_agent_chart(self) -> bytes | None:
        """Return the agent chart, or None if Console has none and returns its web page instead."""
        response = self._send_request("GET", "/ext/v1/agent/chart")
        if response.status == 500:
            raise TemporaryError(
                Reason.UNAVAILABLE, "Console returned HTTP 500 for the agent's chart"
            )
        return response.data if response.data.startswith(b"\x1f\x8b") else None

    def _send_request(self, method: str, path: str, **options: Any) -> http.Response:
        try:
            return http.send_request(self._pool, method, self.url + path, self._limits, **options)
        except http.ResponseTooLargeError:
            message = f"{self.url}{path} returned more than {MAX_RESPONSE_BYTES >> 20} MB"
            raise PermanentError(Reason.CONSOLE_REFUSED, message) from None

    def _execute_required_query(self, query: str, **variables: object) -> Json:
        result = self._execute_query(query, **variables)
        if result is None:
            raise PermanentError(Reason.CONSOLE_REFUSED, "Console returned null without an error")
        return result

    def _execute_query(self, query: str, **variables: object) -> Json | None:
        """Return the only field of the result of `query`, or None if the resource is not found."""
        token = self._secrets.read_text(self._token)
        if not re.fullmatch(r"[!-~]+", token):
            raise PermanentError(Reason.CONSOLE_TOKEN, f"{self._token} holds more than a token")
        response = self._send_request(
            "POST",
            "/gql",
            headers={"Authorization": f"Token {token}"},
            json={"query": query, "variables": variables},
        )
        try:
            response_body = json.loads(response.data)
        except ValueError:
            response_body = None
        messages = [
            str(get_nested(error, "message")) for error in get_nested(response_body, "errors") or ()
        ]
        if response.status in (401, 403) or "unauthenticated" in messages:
            raise self._handle_rejected_token()
        if messages == [NOT_FOUND]:
            return None
        if messages:
            error_class = TemporaryError if TRANSIENT_ERRORS.search(messages[0]) else PermanentError
            reason = Reason.UNAVAILABLE if error_class is TemporaryError else Reason.CONSOLE_REFUSED
            raise error_class(reason, f"Console: {'; '.join(messages)}")
        if response.status != 200 or not get_nested(response_body, "data"):
            message = f"{self.url}/gql returned HTTP {response.status}, with no GraphQL result"
            raise TemporaryError(Reason.UNAVAILABLE, message)
        field: Json | None = next(iter(response_body["data"].values()))
        return field

    def _handle_rejected_token(self) -> CrossbootError:
        """Invalidate the cached token, which may have been rotated, and return the error."""
        self._secrets.invalidate_secret(self._token)
        return TemporaryError(
            Reason.CONSOLE_TOKEN, f"Console does not accept the token in {self._token}"
        )


def _serialize_attributes(attributes: Json) -> Json:
    serialized: Json = {}
    if "metadata" in attributes:
        serialized["metadata"] = json.dumps(attributes["metadata"])
    if "tags" in attributes:
        serialized["tags"] = [
            {"name": name, "value": value} for name, value in attributes["tags"].items()
        ]
    return attributes | serialized
