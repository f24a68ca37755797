"""Simulate a crash of crossboot, and of its Helm process, at a selected write."""

import contextlib
import os
import re
import signal
import threading

from crossboot.errors import CrossbootError
from tests.support.fault_proxy import build_fault, start_fault_proxy
from tests.support.harness import LEASE_REF


def run_until_crash(harness, run_reconciliation, should_crash, *, after_call):
    """Call `run_reconciliation(on_start)`, expire its Lease, and return whether it crashed.

    `run_reconciliation` must pass its engine to `on_start`. `should_crash` receives the call ids
    of the writes so far, the current one last. That write takes effect if `after_call`.
    """
    injector = CrashInjector(harness, should_crash, after_call)
    with start_fault_proxy(harness, injector.select_fault), contextlib.suppress(CrossbootError):
        run_reconciliation(injector.attach_engine)
    if lease := harness.api.get_object(*LEASE_REF):
        harness.patch_object(lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    return injector.has_crashed


class CrashInjector:
    """Fail the first write for which `should_crash` is true, and all later calls."""

    def __init__(self, harness, should_crash, after_call):
        self.has_crashed = False
        self._harness, self._should_crash, self._after_call = harness, should_crash, after_call
        self._call_ids, self._lock = [], threading.Lock()
        self._previous_helm_count = len(harness.list_helm_invocations())

    def attach_engine(self, engine):
        self._stop_event = engine.context.stop

    def select_fault(self, system, call, is_write):
        with self._lock:
            if self.has_crashed:
                return build_fault("denied")
            call_id = build_call_id(system, call)
            if not is_write or is_lease_renewal(call_id):
                return None
            self._call_ids.append(call_id)
            if not self._should_crash(self._call_ids):
                return None
            self.has_crashed = True
            self._stop_event.set()
            kill_helm(self._harness, self._previous_helm_count)
            return build_fault("denied", after_call=self._after_call)


def kill_helm(harness, previous_helm_count):
    """Kill the latest Helm process, unless it is among the first `previous_helm_count`."""
    for pid, _ in harness.list_helm_invocations()[previous_helm_count:][-1:]:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def build_call_id(system, call):
    """Return an id without the Helm revision number, which every crash increments."""
    return re.sub(r"\.v\d+$", "", f"{system} {call}")


def is_lease_renewal(call_id):
    return call_id.startswith("kubernetes PUT") and "/leases/" in call_id
