"""Sends Kubernetes API requests through the `ApiClient` of the `kubernetes` package."""

import ssl
import sys
from collections.abc import Mapping
from urllib.parse import urlencode

import urllib3
from kubernetes.client.api_client import ApiClient
from kubernetes.client.configuration import Configuration
from kubernetes.client.exceptions import ApiException

from crossboot.clients import http
from crossboot.clients.kubernetes.connection import Connection
from crossboot.clients.kubernetes.transport import TransportResponse
from crossboot.errors import PermanentError
from crossboot.reasons import Reason
from crossboot.values import Json, encode_yaml_safe_json

# The API server's default --request-timeout. A stop request does not end a request earlier, because
# the Lease is released after a stop.
REQUEST_TIMEOUT_SECONDS = 60


class ApiClientTransport:
    def __init__(
        self, connection: Connection, timeout_seconds: float = REQUEST_TIMEOUT_SECONDS
    ) -> None:
        self._limits = http.RequestLimits(timeout_seconds, max_bytes=sys.maxsize)
        self._connection = connection
        self._api_client = _create_api_client(connection)

    def send_request(
        self, method: str, path: str, query: Json, headers: Mapping[str, str], body: Json | None
    ) -> TransportResponse:
        request_headers = dict(headers)
        if token := self._connection.get_token():
            request_headers["Authorization"] = f"Bearer {token}"
        url = f"{self._connection.server.rstrip('/')}{path}?{urlencode(query)}"
        # ApiClient would encode with json.dumps, whose surrogate pairs YAML parsers reject.
        is_yaml = body is not None and headers.get("Content-Type", "").endswith("+yaml")

        def open_response() -> urllib3.BaseHTTPResponse:
            response: urllib3.BaseHTTPResponse = self._api_client.call_api(
                method,
                url,
                request_headers,
                encode_yaml_safe_json(body) if is_yaml else body,
                _request_timeout=(http.CONNECT_TIMEOUT_SECONDS, http.READ_TIMEOUT_SECONDS),
            ).response
            return response

        try:
            response = http.read_response(open_response, url, self._limits)
        except ApiException as error:
            # ApiClient wraps TLS errors in ApiException.
            raise http.build_unreachable_error(url, error.__context__ or error) from None
        return TransportResponse(response.status, response.headers, response.data)


def _create_api_client(connection: Connection) -> ApiClient:
    try:
        ssl_context = connection.create_ssl_context()
    except ssl.SSLError, ValueError, TypeError:
        message = "the cluster's certificate authority or client certificate is not valid PEM"
        raise PermanentError(Reason.UNSAFE_KUBECONFIG, message) from None
    proxy = connection.proxy or http.find_environment_proxy(connection.server)
    configuration = Configuration(
        host=connection.server,
        verify_ssl=not connection.insecure,
        tls_server_name=connection.server_name,
        connection_pool_maxsize=http.MAX_CONNECTIONS,
        # False also disables redirects.
        retries=False,
        # With None, Configuration would read the environment, and proxy loopback addresses too.
        proxy=proxy or "",
        no_proxy="",
        proxy_headers=http.build_proxy_headers(proxy) if proxy else None,
    )
    api_client = ApiClient(configuration)
    # Configuration accepts a client key only as a file, and cannot clear VERIFY_X509_STRICT.
    api_client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = ssl_context
    return api_client
