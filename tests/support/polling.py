"""Poll a condition in tests."""

import time


def wait_until(predicate, timeout_seconds=30):
    """Return the first truthy result of `predicate`, or fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout_seconds} s"
        time.sleep(0.05)
    return value


def assert_stays_false(predicate, duration_seconds=0.4):
    deadline = time.monotonic() + duration_seconds
    while time.monotonic() < deadline:
        assert not predicate()
        time.sleep(0.05)
