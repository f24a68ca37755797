"""Hold the Kubernetes Lease that allows only one crossboot process to write to a cluster."""

import contextlib
import threading
import time
import uuid
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from crossboot.errors import CrossbootError, TemporaryError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.values import Json, get_nested

if TYPE_CHECKING:
    from crossboot.clients.kubernetes.client import KubernetesClient

LEASE_REF = ObjectRef("coordination.k8s.io/v1", "Lease", "crossboot", "kube-system")
LEASE_DURATION_SECONDS = 15
# A holder that cannot renew stops before the Lease expires, so that its Helm process has exited
# by the time another holder acquires the Lease.
RENEW_DEADLINE_SECONDS = 10


class Lease:
    """Renew the Lease in a background thread, and set `lost_event` if it is lost."""

    def __init__(
        self,
        kubernetes: KubernetesClient,
        owner: str,
        lost_event: threading.Event,
        renew_interval_seconds: float,
    ) -> None:
        self._kubernetes = kubernetes
        self._lost_event = lost_event
        self._renew_interval_seconds = renew_interval_seconds
        self._holder_identity = f"{owner} {uuid.uuid4().hex[:8]}"
        self._released_event = threading.Event()
        self._write_lock = threading.Lock()
        # None until the Lease has been acquired.
        self._deadline_timer: threading.Timer | None = None

    def acquire(self) -> None:
        """Acquire the Lease, or raise `TemporaryError` if another process holds it."""
        if self._deadline_timer is None:
            self._write_lease()
            threading.Thread(target=self._renew_until_released, daemon=True).start()

    def release(self) -> None:
        """Stop renewing, and delete the Lease if this process still holds it."""
        self._released_event.set()
        if self._deadline_timer is None:
            return
        with self._write_lock, contextlib.suppress(CrossbootError):
            self._deadline_timer.cancel()
            live = self._kubernetes.get_object(LEASE_REF)
            if live and get_nested(live, "spec", "holderIdentity") == self._holder_identity:
                self._kubernetes.delete_object(live, exact_version=True)

    def _renew_until_released(self) -> None:
        while not self._released_event.wait(self._renew_interval_seconds):
            with self._write_lock, contextlib.suppress(CrossbootError):
                if not self._released_event.is_set() and not self._lost_event.is_set():
                    self._write_lease()

    def _write_lease(self) -> None:
        requested_at = time.monotonic()
        live = self._kubernetes.get_object(LEASE_REF) or LEASE_REF.to_manifest()
        holder_identity = get_nested(live, "spec", "holderIdentity")
        if holder_identity not in (None, self._holder_identity) and not self._has_expired(live):
            if self._deadline_timer:
                self._lost_event.set()
            message = f"Lease {LEASE_REF.namespace}/{LEASE_REF.name} is held by {holder_identity}"
            raise TemporaryError(Reason.ANOTHER_WRITER, message)
        server_time = datetime.fromtimestamp(self._kubernetes.get_server_time(), UTC)
        spec = {
            "holderIdentity": self._holder_identity,
            "leaseDurationSeconds": LEASE_DURATION_SECONDS,
            "renewTime": server_time.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        self._kubernetes.save_object(live | {"spec": spec})
        self._restart_deadline_timer(requested_at + RENEW_DEADLINE_SECONDS)

    def _restart_deadline_timer(self, deadline: float) -> None:
        if self._deadline_timer:
            self._deadline_timer.cancel()
        self._deadline_timer = threading.Timer(deadline - time.monotonic(), self._lost_event.set)
        self._deadline_timer.daemon = True
        self._deadline_timer.start()

    def _has_expired(self, live: Json) -> bool:
        renew_time = live["spec"].get("renewTime") or live["metadata"]["creationTimestamp"]
        duration_seconds: int = live["spec"].get("leaseDurationSeconds") or LEASE_DURATION_SECONDS
        expires_at = datetime.fromisoformat(renew_time).timestamp() + duration_seconds
        return self._kubernetes.get_server_time() > expires_at
