"""Sends requests to an HTTPS server on loopback whose certificates have no key identifiers."""

import json
import ssl
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from crossboot.clients.kubernetes.api_client_transport import ApiClientTransport
from crossboot.clients.kubernetes.connection import Connection
from crossboot.errors import TemporaryError

SERVER_NAME = "api.cluster.example"


class RecordingHandler(BaseHTTPRequestHandler):
    """Responds with the status code in the path, or disconnects if the path is /disconnect."""

    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, body))
        path = self.path.partition("?")[0]
        if path == "/disconnect":
            return
        self.send_response(403 if self.command == "CONNECT" else int(path[1:]))
        self.send_header("Location", "/200")
        self.send_header("Retry-After", "0")
        self.end_headers()

    do_GET = do_PATCH = do_CONNECT = handle_request

    def log_message(self, *_):
        pass


def issue_certificate(common_name, key, issuer_key, extension):
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={common_name}"))
        .issuer_name(x509.Name.from_rfc4514_string("CN=ca"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=1))
        .add_extension(extension, critical=False)
        .sign(issuer_key, hashes.SHA256())
    )
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


@pytest.fixture
def requests():
    return []


@pytest.fixture
def start_server(requests):
    servers = []

    def start_server(ssl_context=None):
        server = ThreadingHTTPServer(("127.0.0.1", 0), RecordingHandler)
        server.requests = requests
        if ssl_context:
            server.socket = ssl_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"127.0.0.1:{server.server_port}"

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def connection(start_server, tmp_path):
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    authority = issue_certificate("ca", ca_key, ca_key, x509.BasicConstraints(True, None))
    names = x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)])
    key_pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    chain = tmp_path / "server.pem"
    chain.write_text(issue_certificate("server", key, ca_key, names) + key_pem.decode())
    ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ssl_context.load_cert_chain(chain)
    server = f"https://{start_server(ssl_context)}"
    return Connection(server, authority, get_token=lambda: "MARKER", server_name=SERVER_NAME)


def get_status(connection, path):
    return ApiClientTransport(connection).send_request("GET", path, {}, {}, None).status


def test_ca_without_key_identifiers_is_trusted_and_token_is_sent(connection, requests):
    assert get_status(connection, "/200") == 200
    assert requests[0][2]["Authorization"] == "Bearer MARKER"


@pytest.mark.parametrize("changes", [{"server_name": None}, {"authority": ""}])
def test_unverified_server_receives_no_request_unless_insecure(connection, requests, changes):
    connection = replace(connection, **changes)
    with pytest.raises(TemporaryError, match="certificate verify failed") as raised:
        get_status(connection, "/200")
    assert (raised.value.reason, requests) == ("Unreachable", [])
    assert "MARKER" not in str(raised.value)
    assert get_status(replace(connection, insecure=True), "/200") == 200


@pytest.mark.parametrize("status", [307, 429, 503])
def test_response_is_neither_redirected_nor_retried(connection, requests, status):
    assert (get_status(connection, f"/{status}"), len(requests)) == (status, 1)


def test_dropped_connection_is_not_retried(connection, requests):
    with pytest.raises(TemporaryError, match="did not respond"):
        get_status(connection, "/disconnect")
    assert len(requests) == 1


@pytest.mark.parametrize(
    ("content_type", "parse_body"),
    [
        ("application/apply-patch+yaml", yaml.safe_load),
        ("application/merge-patch+json", json.loads),
    ],
)
def test_body_preserves_non_ascii_characters(connection, requests, content_type, parse_body):
    body = {"text": "\U0001f600 \x85 \x7f \u2028"}
    headers = {"Content-Type": content_type}
    ApiClientTransport(connection).send_request("PATCH", "/200", {}, headers, body)
    assert parse_body(requests[0][3]) == body


def test_proxy_url_is_used_with_its_credentials(connection, requests, start_server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with pytest.raises(TemporaryError, match="403") as raised:
        get_status(replace(connection, proxy=f"http://me:MARKER@{start_server()}"), "/200")
    [(method, _, headers, _)] = requests
    assert (method, headers["Proxy-Authorization"]) == ("CONNECT", "Basic bWU6TUFSS0VS")
    assert "MARKER" not in str(raised.value)


def test_environment_proxy_is_bypassed_for_loopback(connection, start_server, monkeypatch):
    monkeypatch.setenv("https_proxy", f"http://{start_server()}")
    monkeypatch.setenv("no_proxy", "")
    assert get_status(connection, "/200") == 200
