"""Run the real servers: a shared etcd, and each cluster's Kubernetes control plane."""

import base64
import json
import platform
import secrets
import subprocess
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import urllib3

from crossboot.clients.conda import install_packages
from crossboot_sandbox.cluster import audit
from crossboot_sandbox.cluster.api import ApiClient, ApiError
from crossboot_sandbox.cluster.certificates import Certificates
from crossboot_sandbox.processes import ProcessGroup, find_free_port

# The node lifecycle controller is omitted: it would evict pods from nodes with no heartbeat.
_CONTROLLERS = (
    "clusterrole-aggregation,daemonset,deployment,garbagecollector,job,namespace,pv-protection,"
    "pvc-protection,replicaset,root-ca-cert-publisher,serviceaccount,statefulset,"
    "ttl-after-finished"
)
_STARTUP_TIMEOUT_SECONDS = 120


@cache
def install_server_executables() -> Path:
    if (platform.system(), platform.machine()) == ("Linux", "x86_64"):
        return install_packages("kubernetes-server ==1.34.3", "etcd ==3.4.16")
    return install_packages("kubernetes-server >=1.32,<1.36", "etcd >=3.4")


class Etcd:
    def __init__(self, processes: ProcessGroup) -> None:
        self._processes = processes
        self.url = ""
        _start_listener(
            processes, self._start_server, self._is_ready, processes.directory / "etcd.log"
        )

    def delete_prefix(self, prefix: str) -> None:
        key_range = {"key": f"{prefix}/", "range_end": f"{prefix}0"}
        body = {name: base64.b64encode(key.encode()).decode() for name, key in key_range.items()}
        urllib3.request("POST", f"{self.url}/v3/kv/deleterange", json=body)

    def _start_server(self, log_path: Path) -> subprocess.Popen[bytes]:
        self.url, peer_url = (f"http://127.0.0.1:{find_free_port()}" for _ in range(2))
        flags = {
            "data-dir": self._processes.directory / f"etcd-{secrets.token_hex(4)}",
            "listen-client-urls": self.url,
            "advertise-client-urls": self.url,
            "listen-peer-urls": peer_url,
            "initial-advertise-peer-urls": peer_url,
            "initial-cluster": f"default={peer_url}",
            "unsafe-no-fsync": "true",
            "auto-compaction-retention": "5m",
        }
        return self._processes.start_process(install_server_executables() / "etcd", flags, log_path)

    def _is_ready(self) -> bool:
        return urllib3.request("GET", f"{self.url}/health", retries=False, timeout=5).status == 200


class ControlPlane:
    api: ApiClient
    endpoint: str

    def __init__(
        self, processes: ProcessGroup, etcd: Etcd, directory: Path, certificates: Certificates
    ) -> None:
        self.audit_log = directory / "audit.log"
        self._processes = processes
        self._etcd = etcd
        self._directory = directory
        self._certificates = certificates
        users = ("operator", "provider", *audit.INTERNAL_USERS)
        self.tokens = {user: secrets.token_hex(16) for user in users}
        self._servers: list[subprocess.Popen[bytes]] = []

    def start_servers(self, token_review_url: str) -> None:
        self._write_kubeconfig("token-review", token_review_url, "unused")
        log_path = self._directory / "kube-apiserver.log"
        self._servers.append(
            _start_listener(self._processes, self._start_api_server, self._is_ready, log_path)
        )
        self._start_component("kube-scheduler", {})

    def finish_startup(self) -> None:
        """Wait for /readyz, then start the controller manager.

        The API server accepts requests about one second before it creates the built-in RBAC roles.
        """
        deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
        while not _is_probe_successful(lambda: self.api.send_request("GET", "/readyz", {})):
            if time.monotonic() > deadline:
                raise TimeoutError(
                    f"kube-apiserver was not ready within {_STARTUP_TIMEOUT_SECONDS} s"
                )
            time.sleep(0.05)
        self._start_component(
            "kube-controller-manager",
            {"controllers": _CONTROLLERS, "root-ca-file": self._certificates.ca},
        )

    def write_user_kubeconfig(self, user: str) -> Path:
        return self._write_kubeconfig(user, self.endpoint, self.tokens[user])

    def stop_servers(self) -> None:
        while self._servers:
            self._processes.stop_process(self._servers.pop())
        self._etcd.delete_prefix(f"/{self._directory.name}")

    def _start_api_server(self, log_path: Path) -> subprocess.Popen[bytes]:
        port = find_free_port()
        self.endpoint = f"https://127.0.0.1:{port}"
        self.api = ApiClient(self.endpoint, self._certificates.ca, self.tokens["sandbox"])
        tokens_path = self._directory / "tokens.csv"
        tokens_path.write_text(
            "".join(
                f"{token},{user},{user},system:masters\n" for user, token in self.tokens.items()
            )
        )
        policy_path = self._directory / "audit-policy.json"
        policy_path.write_text(json.dumps(audit.AUDIT_POLICY))
        flags = {
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "etcd-servers": self._etcd.url,
            "etcd-prefix": f"/{self._directory.name}",
            "etcd-compaction-interval": "0",
            "etcd-count-metric-poll-period": "0",
            "tls-cert-file": self._certificates.certificate,
            "tls-private-key-file": self._certificates.key,
            "client-ca-file": self._certificates.ca,
            "authorization-mode": "RBAC",
            "token-auth-file": tokens_path,
            "authentication-token-webhook-config-file": self._directory / "token-review.kubeconfig",
            "authentication-token-webhook-version": "v1",
            "authentication-token-webhook-cache-ttl": "0s",
            "service-cluster-ip-range": "10.100.0.0/16",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": self._certificates.certificate,
            "service-account-signing-key-file": self._certificates.key,
            "audit-policy-file": policy_path,
            "audit-log-path": self.audit_log,
            # No controller would remove the not-ready taint from a new node.
            "disable-admission-plugins": "TaintNodesByCondition",
            "enable-priority-and-fairness": "false",
            "watch-cache": "false",
            "profiling": "false",
        }
        return self._processes.start_process(
            install_server_executables() / "kube-apiserver", flags, log_path
        )

    def _is_ready(self) -> bool:
        return self.api.get_object("v1", "Namespace", "default") is not None

    def _start_component(self, executable_name: str, flags: dict[str, object]) -> None:
        flags = flags | {
            "kubeconfig": self.write_user_kubeconfig(f"system:{executable_name}"),
            "secure-port": 0,
            "leader-elect": "false",
            "kube-api-qps": 500,
            "kube-api-burst": 1000,
        }
        log_path = self._directory / f"{executable_name}.log"
        self._servers.append(
            self._processes.start_process(
                install_server_executables() / executable_name, flags, log_path
            )
        )

    def _write_kubeconfig(self, user: str, server: str, token: str) -> Path:
        path = self._directory / f"{user.removeprefix('system:')}.kubeconfig"
        path.touch(0o600)
        path.write_text(render_kubeconfig(server, self._certificates.ca, {"token": token}))
        return path


def render_kubeconfig(server: str, ca_path: Path, user: dict[str, str]) -> str:
    ca_data = base64.b64encode(ca_path.read_bytes()).decode()
    cluster = {"server": server, "certificate-authority-data": ca_data}
    return json.dumps(
        {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": user}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "sandbox"}}],
            "current-context": "sandbox",
        }
    )


def _is_probe_successful(probe: Callable[[], object]) -> bool:
    try:
        return bool(probe())
    except ApiError, urllib3.exceptions.HTTPError:
        return False


def _start_listener(
    processes: ProcessGroup,
    start_server: Callable[[Path], subprocess.Popen[bytes]],
    is_ready: Callable[[], bool],
    log_path: Path,
) -> subprocess.Popen[bytes]:
    """Start a server and wait until `is_ready`, retrying if its port is already in use."""
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    while True:
        server = start_server(log_path)
        while server.poll() is None and time.monotonic() < deadline:
            if _is_probe_successful(is_ready):
                return server
            time.sleep(0.05)
        processes.stop_process(server)
        output = log_path.read_text(errors="replace")
        # Another process can take the free port before the server binds it.
        if "address already in use" not in output or time.monotonic() > deadline:
            raise RuntimeError(f"{log_path.stem} did not start. End of its log:\n{output[-2000:]}")
