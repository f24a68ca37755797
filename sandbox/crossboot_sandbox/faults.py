"""Injects failures into the fake AWS and Console servers."""

import threading
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

FaultKind = Literal["throttle", "server_error", "hang", "bad_token", "denied", "error"]


@dataclass
class Fault:
    """Describes an injected failure. `FaultInjector.inject_fault` documents the fields."""

    kind: FaultKind
    filters: dict[str, object]
    times: int | None
    skip: int
    after_call: bool
    hang_seconds: float
    code: str
    message: str
    hit_count: int = 0
    cleared: threading.Event = field(default_factory=threading.Event)

    def clear_fault(self) -> None:
        """Deactivate the fault and unblock the calls that are hanging on it."""
        self.cleared.set()

    def simulate_hang(self) -> None:
        self.cleared.wait(self.hang_seconds)


class FaultInjector:
    """Holds the faults of one server, whose calls are instances of the dataclass `call_type`."""

    def __init__(self, call_type: Any) -> None:
        self._field_names = {call_field.name for call_field in fields(call_type)}
        self._faults: list[Fault] = []
        self._lock = threading.Lock()

    def inject_fault(
        self,
        kind: FaultKind,
        *,
        times: int | None = 1,
        skip: int = 0,
        after_call: bool = False,
        hang_seconds: float = 60,
        code: str = "InvalidRequestException",
        message: str = "unknown error (check the logs for more details)",
        **filters: object,
    ) -> Fault:
        """Fail the calls whose fields equal `filters`, such as `operation="DescribeCluster"`.

        The first `skip` matching calls succeed. The next `times` calls fail, or all of them if
        `times` is None. With `after_call`, the call takes effect and only its response is lost.

        A `hang` blocks for `hang_seconds` and then returns HTTP 504. An `error` returns `message`
        and, from AWS, `code`.
        """
        if kind not in get_args(FaultKind):
            raise ValueError(f"unknown fault kind {kind!r}; expected one of {get_args(FaultKind)}")
        if unknown_fields := filters.keys() - self._field_names:
            raise ValueError(
                f"unknown call fields {sorted(unknown_fields)}; "
                f"expected any of {sorted(self._field_names)}"
            )
        fault = Fault(kind, filters, times, skip, after_call, hang_seconds, code, message)
        with self._lock:
            self._faults.append(fault)
        return fault

    def clear_faults(self) -> None:
        with self._lock:
            for fault in self._faults:
                fault.clear_fault()
            self._faults.clear()

    def match_fault(self, call: object) -> Fault | None:
        """Return the first active fault that applies to `call`, if any, and count the hit."""
        with self._lock:
            for fault in self._faults:
                if fault.cleared.is_set() or fault.hit_count == fault.times:
                    continue
                if any(getattr(call, name) != value for name, value in fault.filters.items()):
                    continue
                if fault.skip:
                    fault.skip -= 1
                    continue
                fault.hit_count += 1
                return fault
        return None
