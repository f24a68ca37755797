import contextlib
import gzip
import json
import socketserver
import threading
import time

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from crossboot.chart import Chart
from crossboot.clients import http
from crossboot.clients.aws.session import AwsSession
from crossboot.clients.console import ConsoleClient
from crossboot.clients.google import GoogleClient
from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.clients.kubernetes.api_client_transport import ApiClientTransport
from crossboot.clients.kubernetes.connection import Connection
from crossboot.clients.secret_reader import SecretReader
from crossboot.errors import PermanentError, TemporaryError
from crossboot.secrets import SecretRef

STATUS_LINE = b"HTTP/1.1 200 OK\r\n"
INCOMPLETE_HEADERS = STATUS_LINE + b"Server: "
INCOMPLETE_BODY = STATUS_LINE + b"Content-Length: 100000\r\n\r\n"
OVERSIZED_BODY = STATUS_LINE + b"Content-Length: 200000000\r\n\r\n"


class SlowHandler(socketserver.BaseRequestHandler):
    """Send the server's `response_prefix`, and then 20 bytes per second."""

    def handle(self):
        self.request.recv(65536)
        self.server.requested.set()
        with contextlib.suppress(OSError):
            self.request.sendall(self.server.response_prefix)
            while not self.server.closing.wait(0.05):
                self.request.sendall(b"#")
        self.server.disconnected.set()


@pytest.fixture
def server():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SlowHandler) as server:
        server.requested, server.disconnected = threading.Event(), threading.Event()
        server.closing = threading.Event()
        server.host = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.closing.set()
        server.shutdown()


def send_request(server, limits):
    url = f"http://{server.host}"
    return http.send_request(http.create_pool(url), "GET", url, limits)


def call_client(client, host, must_stop):
    secrets = SecretReader(AwsSession(), local=True)
    if client == "console":
        token = SecretRef("inline", inline=b"dummy-token")
        return ConsoleClient(f"http://{host}", token, secrets, must_stop).get_current_user_id()
    chart = {
        "index": Chart("web", f"http://{host}"),
        "archive": Chart(f"http://{host}/web.tgz"),
        "registry": Chart("web", f"oci://{host}/charts"),
    }[client]
    return ChartRepositories(None, secrets, must_stop).fetch_archive(chart, "1.0.0")


@pytest.mark.parametrize("response_prefix", [INCOMPLETE_HEADERS, INCOMPLETE_BODY])
def test_timeout_applies_to_whole_request(server, response_prefix):
    server.response_prefix = response_prefix
    with pytest.raises(TemporaryError, match=rf"{server.host} did not finish within 0\.3 s"):
        send_request(server, http.RequestLimits(timeout_seconds=0.3, max_bytes=100_000))


@pytest.mark.parametrize("response_prefix", [INCOMPLETE_HEADERS, INCOMPLETE_BODY])
def test_timeout_applies_to_whole_kubernetes_request(server, response_prefix):
    server.response_prefix = response_prefix
    transport = ApiClientTransport(Connection(f"http://{server.host}"), timeout_seconds=0.3)
    with pytest.raises(TemporaryError, match=rf"{server.host} did not finish within 0\.3 s"):
        transport.send_request("GET", "/api/v1", {}, {}, None)


@pytest.mark.parametrize("response_prefix", [INCOMPLETE_HEADERS, INCOMPLETE_BODY])
def test_timeout_applies_to_whole_google_token_request(server, response_prefix):
    server.response_prefix = response_prefix
    private_key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = {
        "type": "service_account",
        "client_email": "crossboot@sandbox.example",
        "private_key": private_key.decode(),
        "token_uri": f"http://{server.host}/token",
    }
    limits = http.RequestLimits(timeout_seconds=0.3, max_bytes=100_000)
    client = GoogleClient(json.dumps(key).encode(), limits)
    with pytest.raises(TemporaryError, match=rf"{server.host} did not finish within 0\.3 s"):
        client.create_gke_connection("sandbox", "us-east1", "web")


def test_abandoned_download_closes_its_connection(server):
    server.response_prefix = INCOMPLETE_BODY
    with pytest.raises(TemporaryError):
        send_request(server, http.RequestLimits(timeout_seconds=0.3, max_bytes=100_000))
    assert server.disconnected.wait(5)


@pytest.mark.parametrize("client", ["index", "archive", "registry", "console"])
def test_stop_request_ends_slow_response(server, client):
    server.response_prefix, started_at = INCOMPLETE_HEADERS, time.monotonic()
    with pytest.raises(TemporaryError, match=server.host):
        call_client(client, server.host, server.requested.is_set)
    assert time.monotonic() - started_at < 10


@pytest.mark.parametrize("client", ["index", "archive", "console"])
def test_oversized_content_length_is_rejected_before_download(server, client):
    server.response_prefix = OVERSIZED_BODY
    with pytest.raises(PermanentError, match=r"than \d+ MB"):
        call_client(client, server.host, lambda: False)


@pytest.mark.parametrize(
    "response_suffix",
    [b"\r\n" + bytes(2000), b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(bytes(100_000))],
    ids=["no-content-length", "gzip"],
)
def test_size_limit_applies_to_decoded_body(server, response_suffix):
    server.response_prefix = STATUS_LINE + response_suffix
    with pytest.raises(http.ResponseTooLargeError):
        send_request(server, http.RequestLimits(timeout_seconds=10, max_bytes=1000))


def test_truncated_body_is_temporary_error(server):
    server.response_prefix = INCOMPLETE_BODY
    server.closing.set()
    with pytest.raises(TemporaryError, match="IncompleteRead"):
        send_request(server, http.RequestLimits(timeout_seconds=10, max_bytes=100_000))
