"""Serve the API server's token review and pod admission webhooks over HTTPS."""

import base64
import json
import ssl
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from crossboot_sandbox.cluster.api import KubernetesObject, KubernetesObjects
from crossboot_sandbox.cluster.certificates import Certificates

TokenAuthenticator = Callable[[str], tuple[str, list[str]] | None]


class WebhookServer(ThreadingHTTPServer):
    """Handle reviews. `mutate` takes a namespace and a new pod, and returns a JSON patch."""

    block_on_close = False

    def __init__(
        self,
        certificates: Certificates,
        authenticate: TokenAuthenticator,
        mutate: Callable[[str, KubernetesObject], KubernetesObjects],
    ) -> None:
        super().__init__(("127.0.0.1", 0), _ReviewHandler)
        self._certificates, self._authenticate, self._mutate = certificates, authenticate, mutate
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificates.certificate, certificates.key)
        self.socket = context.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self._is_stopped = False
        threading.Thread(target=self._serve_requests, daemon=True).start()

    def stop_server(self) -> None:
        self._is_stopped = True

    def build_pod_webhook_configuration(self) -> KubernetesObject:
        ca_bundle = base64.b64encode(self._certificates.ca.read_bytes()).decode()
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}
        return {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": "pod-identity-webhook"},
            "webhooks": [
                {
                    "name": "iam-for-pods.amazonaws.com",
                    "admissionReviewVersions": ["v1"],
                    "sideEffects": "None",
                    "timeoutSeconds": 30,
                    "clientConfig": {"url": self.url, "caBundle": ca_bundle},
                    "rules": [rule | {"operations": ["CREATE"]}],
                }
            ],
        }

    def handle_review(self, review: KubernetesObject) -> KubernetesObject:
        type_meta = {"apiVersion": review["apiVersion"], "kind": review["kind"]}
        if review["kind"] == "TokenReview":
            status: KubernetesObject = {"authenticated": False}
            if user := self._authenticate(review["spec"]["token"]):
                status = {"authenticated": True, "user": {"username": user[0], "groups": user[1]}}
            return type_meta | {"status": status}
        request = review["request"]
        response = {"uid": request["uid"], "allowed": True}
        if patch := self._mutate(request["namespace"], request["object"]):
            encoded = base64.b64encode(json.dumps(patch).encode()).decode()
            response |= {"patchType": "JSONPatch", "patch": encoded}
        return type_meta | {"response": response}

    def handle_error(self, *_: object) -> None:
        """Ignore connection errors, which occur whenever the API server is killed."""

    def _serve_requests(self) -> None:
        self.timeout = 1
        with self:
            while not self._is_stopped:
                self.handle_request()


class _ReviewHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: WebhookServer

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        body = json.dumps(self.server.handle_review(review)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass
