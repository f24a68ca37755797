"""Simulate the Plural agent's periodic ping to Console."""

import re
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import urllib3

from crossboot_sandbox.cluster import secret_values
from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import ObjectCache
from crossboot_sandbox.cluster.kubelet import list_running_pods

_PING_MUTATION = {"query": "mutation { pingCluster(attributes: {}) { id } }"}


class FakeAgent:
    """Ping Console for every running agent pod, unless `is_ping_disabled` is set."""

    def __init__(self, cache: ObjectCache) -> None:
        self.is_ping_disabled = False
        self.ping_interval_seconds = 2.0
        self._cache = cache
        self._tokens_by_pod_uid: dict[str, str | None] = {}
        self._last_ping_times: dict[str, float] = {}

    def reconcile_pods(self) -> None:
        for pod in list_running_pods(self._cache, "deployment-operator"):
            self._reconcile_pod(pod)

    def _reconcile_pod(self, pod: KubernetesObject) -> None:
        uid, namespace = pod["metadata"]["uid"], pod["metadata"]["namespace"]
        # The token is an environment variable, so a pod keeps the one that it started with.
        token = self._tokens_by_pod_uid[uid] = self._tokens_by_pod_uid.get(
            uid
        ) or secret_values.read_secret_value(
            self._cache, namespace, "deployment-operator-env", "DEPLOY_TOKEN"
        )
        url = _find_console_url(pod)
        if not token or not url or not self._cache.has_delay_elapsed("ping", uid):
            return
        if self.is_ping_disabled:
            self._cache.schedule_reconciliation()
            return
        if (
            time.monotonic()
            >= self._last_ping_times.get(uid, float("-inf")) + self.ping_interval_seconds
        ):
            self._last_ping_times[uid] = time.monotonic()
            threading.Thread(target=_send_ping, args=(url, token), daemon=True).start()
        self._cache.schedule_reconciliation(
            self._last_ping_times[uid] + self.ping_interval_seconds - time.monotonic()
        )


def _find_console_url(pod: KubernetesObject) -> str | None:
    """Return the pod's `--console-url` argument, or None unless it is a loopback address."""
    for container in pod["spec"]["containers"]:
        for argument in container.get("args", []):
            match = re.fullmatch(r"--?console-url=(.+)", argument)
            if match and urlsplit(match[1]).hostname in ("127.0.0.1", "localhost"):
                return match[1]
    return None


def _send_ping(url: str, token: str) -> None:
    headers = {"Authorization": f"Token {token}"}
    with suppress(urllib3.exceptions.HTTPError, ValueError), urllib3.PoolManager() as pool:
        pool.request("POST", url, json=_PING_MUTATION, headers=headers, timeout=10, retries=False)
