"""Invokes the built functions under the Lambda emulator, and records their billable usage."""

import json
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from bench import prices
from bench.simulated_fleet import connect_table, list_records
from crossboot.fleet.store import run_lease
from crossboot.values import Json
from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.deployment.deployment import Deployment
from crossboot_sandbox.deployment.emulator import EmulatorRuntime
from crossboot_sandbox.deployment.in_process import InProcessRuntime

type Runtime = EmulatorRuntime | InProcessRuntime


@dataclass(frozen=True)
class Invocation:
    # The estimated duration on Lambda, which is longer than the measured one.
    lambda_seconds: float
    calls: list[Call]
    usage: dict[str, float]


class InvocationMeter:
    def __init__(self, aws: FakeAws, deployment: Deployment) -> None:
        self._aws, self._deployment = aws, deployment
        self.table = connect_table()

    def measure_warm_invocation(
        self, logical_id: str, event: Json, repetitions: range
    ) -> Invocation:
        """Invoke the function once to warm it, then return the median of `repetitions`."""
        self._deployment.invoke_function(logical_id, event)
        runtime = self._deployment.runtime
        return select_median(
            self._measure_invocation(runtime, logical_id, event) for _ in repetitions
        )

    def measure_warm_drift_check(self) -> Invocation:
        return self._measure_drift_check(self._deployment.runtime)

    def measure_cold_drift_check(self, artifact: Path) -> Invocation:
        with EmulatorRuntime(artifact, self._deployment.logs) as cold_runtime:
            return self._measure_drift_check(cold_runtime)

    def read_item_bytes(self) -> dict[str, int]:
        """Return the size of one table item from each partition."""
        table_name = self._deployment.outputs["Table"]
        items = self._aws.get_client("dynamodb").scan(TableName=table_name)["Items"]
        return {item["pk"]["S"]: prices.calculate_item_bytes(item) for item in items}

    def _measure_drift_check(self, runtime: Runtime) -> Invocation:
        """Begin a run as Sweep does, and reconcile the only cluster. Include Sweep's write."""
        first_call_index = len(self._aws.calls)
        [initial_record] = list_records(self.table)
        started_record = self.table.update_record(
            initial_record, lambda record: run_lease.begin_scheduled_run(record, time.time())
        )
        assert started_record
        sweep_writes = [call for call in self._aws.calls[first_call_index:] if call.is_write]
        event = {"detail": {"key": started_record.key, "run": started_record.lease.run}}
        invocation = self._measure_invocation(runtime, "Reconcile", event)

        [final_record] = list_records(self.table)
        was_checked = final_record.status.checked_at != initial_record.status.checked_at
        if not (was_checked and final_record.is_ready) or final_record.lease.expires_at:
            raise RuntimeError(
                "the drift check did not end Ready after one reconciliation: "
                f"{final_record.status.message}"
            )
        sweep_usage = prices.calculate_call_usage(sweep_writes, {})
        usage = prices.aggregate_usage((1, invocation.usage), (1, sweep_usage))
        return Invocation(invocation.lambda_seconds, sweep_writes + invocation.calls, usage)

    def _measure_invocation(self, runtime: Runtime, logical_id: str, event: Json) -> Invocation:
        function, logs = self._deployment.functions[logical_id], self._deployment.logs
        first_call_index, first_log_index = len(self._aws.calls), len(logs)
        started_at = time.perf_counter()
        runtime.invoke_function(function, json.dumps(event))
        measured_seconds = time.perf_counter() - started_at
        lambda_seconds = prices.estimate_lambda_seconds(measured_seconds, function.memory_mb)
        calls = self._aws.calls[first_call_index:]
        usage = prices.calculate_call_usage(calls, self.read_item_bytes()) | {
            "Lambda GB-seconds": lambda_seconds * function.memory_mb / 1024,
            "Lambda requests": 1,
            "CloudWatch log bytes": sum(len(line.encode()) for line in logs[first_log_index:]),
        }
        return Invocation(lambda_seconds, calls, usage)


def select_median(invocations: Iterable[Invocation]) -> Invocation:
    """Return the invocation that has the median duration."""
    sorted_invocations = sorted(invocations, key=lambda invocation: invocation.lambda_seconds)
    return sorted_invocations[len(sorted_invocations) // 2]
