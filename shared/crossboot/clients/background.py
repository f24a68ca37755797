"""Bounds the wait for a blocking call that has no overall timeout and cannot be cancelled."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait

STOP_CHECK_INTERVAL_SECONDS = 0.25


class CallAbandonedError(Exception):
    """The caller stopped waiting. The message completes a sentence whose subject is the call."""


def call_with_timeout[T](
    function: Callable[[], T], timeout_seconds: float, must_stop: Callable[[], bool] = lambda: False
) -> T:
    """Return the result of `function`, which runs in a daemon thread.

    Raise `CallAbandonedError` after `timeout_seconds`, or once `must_stop` returns True. The thread
    then continues until `function` returns, but does not delay the exit of the process.
    """
    future = Future[T]()

    def store_result() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    deadline = time.monotonic() + timeout_seconds
    threading.Thread(target=store_result, daemon=True).start()
    while not wait([future], STOP_CHECK_INTERVAL_SECONDS).done:
        if must_stop():
            raise CallAbandonedError("did not finish before the reconciliation ended")
        if time.monotonic() >= deadline:
            raise CallAbandonedError(f"did not finish within {timeout_seconds:g} s")
    return future.result()
