"""Run a cluster's fake controllers in sequence whenever a watched object changes."""

import logging
import threading
import time
from collections.abc import Callable, Sequence

from urllib3.exceptions import HTTPError

from crossboot_sandbox.cluster.api import ApiError
from crossboot_sandbox.cluster.cache import ObjectCache

_log = logging.getLogger(__name__)


class ReconcileLoop:
    def __init__(
        self, cache: ObjectCache, controllers: Sequence[Callable[[], None]], errors: list[Exception]
    ) -> None:
        self._cache, self._controllers, self._errors = cache, controllers, errors
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()

    def stop_thread(self) -> None:
        self._stopped.set()
        self._cache.changed.set()
        self._thread.join()

    def _run_loop(self) -> None:
        # The delay coalesces a burst of changes into one reconciliation.
        while not self._stopped.wait(0.02):
            for controller in (self._cache.start_reconciliation, *self._controllers):
                if self._stopped.is_set():
                    return
                self._run_controller(controller)
            if not self._stopped.is_set():
                self._cache.changed.wait(min(self._cache.next_reconcile_at - time.monotonic(), 60))

    def _run_controller(self, controller: Callable[[], None]) -> None:
        try:
            controller()
        except (ApiError, HTTPError) as error:
            _log.debug("%s: %s", controller, error)
            self._cache.schedule_reconciliation(0.2)
        except Exception as error:
            if repr(error) not in map(repr, self._errors):
                _log.exception("Fake controller %s raised an unexpected exception", controller)
                self._errors.append(error)
