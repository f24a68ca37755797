"""Creates many clusters simultaneously, while AWS throttles a fraction of all calls."""

import random
from collections import Counter
from types import SimpleNamespace
from unittest.mock import patch

from bench.result import BenchmarkResult, Target
from bench.settings import Settings
from bench.simulated_fleet import list_records, start_simulated_fleet
from crossboot_sandbox.aws.calls import Call

THROTTLE_PROBABILITY = 0.2
SIMULATED_TIMEOUT_SECONDS = 1800


def run_measure(settings: Settings) -> BenchmarkResult:
    cluster_count = 20 if settings.is_quick else 200
    random_generator = random.Random(0)
    throttled_calls: list[Call] = []
    backoff_delays: list[float] = []
    with start_simulated_fleet(account_count=4, cluster_count=cluster_count) as fleet:
        aws, simulation = fleet.sandbox.aws, fleet.simulation

        def throttle_call(call: Call) -> None:
            if random_generator.random() < THROTTLE_PROBABILITY:
                throttled_calls.append(call)
                aws.faults.inject_fault(
                    "throttle", operation=call.operation, principal=call.principal
                )

        for cluster in fleet.clusters:
            simulation.send_event(cluster.eks.events.build_creation_succeeded())
        aws.calls.clear()
        aws.on_call.append(throttle_call)
        # Record the SDK's backoff delays instead of sleeping. botocore has no option for that.
        with patch("botocore.endpoint.time", SimpleNamespace(sleep=backoff_delays.append)):
            simulated_seconds = simulation.advance_clock(
                SIMULATED_TIMEOUT_SECONDS, until=lambda: not simulation.queue
            )
        aws.on_call.remove(throttle_call)
        aws.faults.clear_faults()
        call_count = len(aws.calls)
        ready_count = sum(record.is_ready for record in list_records(fleet.table))
        runs_by_cluster = Counter(execution["key"] for execution in simulation.executions.values())
        dead_letter_count = len(simulation.dead_letters)

    target = Target(
        description=f"{cluster_count} clusters created at once, under throttling",
        expected="all Ready, one run each",
        measured=f"{ready_count} Ready, {runs_by_cluster.total()} runs",
        is_met=ready_count == runs_by_cluster.total() == len(runs_by_cluster) == cluster_count,
    )
    table = [
        [f"{cluster_count} clusters in {len(fleet.accounts)} accounts", ""],
        ["Calls to AWS", f"{call_count:,}"],
        ["Calls throttled", f"{len(throttled_calls):,}"],
        ["SDK retry backoff per cluster", f"{sum(backoff_delays) / cluster_count:.1f} s"],
        ["State machine and Lambda waits until the last run ends", f"{simulated_seconds:.0f} s"],
        ["Events dead-lettered", str(dead_letter_count)],
    ]
    return BenchmarkResult(targets=[target], tables=[table])
