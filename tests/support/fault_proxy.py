"""Intercept crossboot's calls to Kubernetes, AWS and Console, to record them or inject faults."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

import urllib3

from crossboot_sandbox.faults import Fault

FAULT_RESPONSES = {
    "throttle": (429, "Too many requests, please try again later."),
    "server_error": (500, "etcdserver: leader changed"),
    "hang": (504, "the server was unable to return a response in the time allotted"),
    "bad_token": (401, "Unauthorized"),
    "denied": (403, "the client process has crashed"),
}


def build_fault(kind, *, after_call=False):
    return Fault(
        kind, {}, times=1, skip=0, after_call=after_call, seconds=0.05, code="", message=""
    )


def create_kubernetes_proxy(cluster, select_fault):
    """Return a loopback HTTP server that forwards requests to the API server of `cluster`."""
    upstream = urllib3.connection_from_url(
        cluster.endpoint, ca_certs=cluster.certificates.ca, maxsize=32, retries=False
    )
    token = cluster.control_plane.tokens["operator"]

    class ProxyHandler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def forward_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            system = "kubernetes" if self.headers["User-Agent"] == "crossboot" else "helm"
            is_write = self.command != "GET" and "dryRun" not in self.path
            fault = select_fault(system, f"{self.command} {self.path.partition('?')[0]}", is_write)
            if fault is None or fault.after_call:
                headers = dict(self.headers) | {"Authorization": f"Bearer {token}"}
                headers["Accept-Encoding"] = "identity"
                response = upstream.urlopen(self.command, self.path, body, headers)
                status, data = response.status, response.data
                content_type = response.headers["Content-Type"]
            if fault:
                status, message = FAULT_RESPONSES[fault.kind]
                failure = {"apiVersion": "v1", "kind": "Status", "status": "Failure"}
                data = json.dumps(failure | {"code": status, "message": message}).encode()
                content_type = "application/json"
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward_request

        def log_message(self, *_):
            pass

    class ProxyServer(ThreadingHTTPServer):
        request_queue_size = 64

        def handle_error(self, *_):
            """Ignore the connection errors that a killed Helm process causes."""

    return ProxyServer(("127.0.0.1", 0), ProxyHandler)


def build_proxy_kubeconfig(port):
    return {
        "current-context": "proxy",
        "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        "clusters": [{"name": "proxy", "cluster": {"server": f"http://127.0.0.1:{port}"}}],
    }


@contextmanager
def start_fault_proxy(harness, select_fault):
    """Inject the fault, if any, that `select_fault(system, call, is_write)` returns for a call."""
    aws, console = harness.sandbox.aws, harness.sandbox.console

    def select_aws_fault(call):
        return select_fault("aws", call.action, call.is_write)

    def select_console_fault(call):
        is_agent = call.path == "/ext/gql"
        return None if is_agent else select_fault("console", call.operation, call.is_write)

    with create_kubernetes_proxy(harness.cluster, select_fault) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        kubeconfig_path = harness.directory / "proxy.kubeconfig"
        kubeconfig_path.write_text(json.dumps(build_proxy_kubeconfig(server.server_port)))
        try:
            with (
                patch.object(harness, "kubeconfig", kubeconfig_path),
                patch.object(aws.faults, "match_fault", select_aws_fault),
                patch.object(console.faults, "match_fault", select_console_fault),
            ):
                yield
        finally:
            server.shutdown()
