"""Estimates the monthly AWS bill from the calls, logs and durations of the built functions."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from bench.bootstrap import measure_time_to_ready
from bench.invocation_meter import Invocation, InvocationMeter, select_median
from bench.prices import (
    PRICES,
    READ_UNIT_BYTES,
    BillableUsage,
    aggregate_usage,
    calculate_call_usage,
    calculate_cost,
)
from bench.quotas import CLUSTER_COUNT, Quota, estimate_quota_usage
from bench.result import BenchmarkResult, TableRows, build_maximum_target, format_duration
from bench.settings import Settings
from bench.simulated_fleet import list_records, load_event
from crossboot.fleet.store.models import SCAN_INTERVAL_SECONDS
from crossboot.values import get_nested
from crossboot_cli.sandbox.demo_environment import DEMO_CLUSTER_TAGS, start_demo_environment
from crossboot_sandbox.delays import Delays

HOURS_PER_MONTH = 730
SWEEPS_PER_MONTH = HOURS_PER_MONTH * 60
SCANS_PER_MONTH = SWEEPS_PER_MONTH / math.ceil(SCAN_INTERVAL_SECONDS / 60)
# Jitter makes an hourly drift check up to 5% early, and so 2.5% early on average.
CHECKS_PER_MONTH = HOURS_PER_MONTH / 0.975
# The example fleet has two accounts in two regions.
SCAN_LOCATION_COUNT = 4
# The number of records in the table when Sweep's cost per record is measured.
SWEPT_RECORD_COUNT = 101


@dataclass(frozen=True, kw_only=True)
class Measurements:
    empty_sweep: Invocation
    populated_sweep: Invocation
    empty_scan: Invocation
    one_cluster_scan: Invocation
    warm_check: Invocation
    cold_check: Invocation
    metric_count: int
    alarm_count: int
    record_bytes: int


def run_measure(settings: Settings) -> BenchmarkResult:
    measurements = _collect_measurements(settings)
    cluster_usage = _estimate_cluster_usage(measurements)
    idle_usage = _estimate_idle_usage(measurements)
    cluster_cost, idle_cost = calculate_cost(cluster_usage), calculate_cost(idle_usage)
    quotas = _estimate_quotas(measurements)
    return BenchmarkResult(
        targets=[
            build_maximum_target(
                "Monthly AWS cost of a Ready cluster", 0.10, cluster_cost, "${:.3f}"
            ),
            build_maximum_target(
                "Monthly AWS cost of an idle installation", 3, idle_cost, "${:.2f}"
            ),
        ],
        tables=[_build_cost_table(cluster_usage, idle_usage), _build_quota_table(quotas)],
        notes=[
            "† Not confirmed against AWS's documentation.",
            _format_check_note(measurements, cluster_cost),
            _format_quota_note(measurements, quotas[0]),
        ],
    )


def _collect_measurements(settings: Settings) -> Measurements:
    artifact, repetitions = settings.resolve_artifact(), settings.get_repetitions(9)
    sweep_event, scan_event = load_event("schedule"), load_event("scan")
    with start_demo_environment("fleet", Delays(), artifact) as demo:
        deployment = demo.deployment
        meter = InvocationMeter(demo.sandbox.aws, deployment)
        deployment.send_sweep_event()
        deployment.wait_until_idle()
        empty_sweep = meter.measure_warm_invocation("Sweep", sweep_event, repetitions)
        empty_scan = meter.measure_warm_invocation("Discover", scan_event, repetitions)
        metric_count = len(deployment.invoke_function("Sweep", sweep_event))

        cluster = demo.sandbox.create_cluster(tags=DEMO_CLUSTER_TAGS, compute="nodes")
        measure_time_to_ready(deployment, cluster)
        deployment.wait_until_idle()
        # Discard the first check, the only one that rewrites the report of the install.
        meter.measure_warm_drift_check()
        warm_checks = [meter.measure_warm_drift_check() for _ in settings.get_repetitions(5)]
        cold_checks = [
            meter.measure_cold_drift_check(artifact) for _ in settings.get_repetitions(3)
        ]
        one_cluster_scan = meter.measure_warm_invocation("Discover", scan_event, repetitions)
        record_bytes = meter.read_item_bytes()["cluster"]

        [record] = list_records(meter.table)
        for index in range(SWEPT_RECORD_COUNT - 1):
            key = f"{record.key}-{index}"
            meter.table.records.put_item(key, replace(record, key=key), None)
        return Measurements(
            empty_sweep=empty_sweep,
            populated_sweep=meter.measure_warm_invocation("Sweep", sweep_event, repetitions),
            empty_scan=empty_scan,
            one_cluster_scan=one_cluster_scan,
            warm_check=select_median(warm_checks),
            cold_check=select_median(cold_checks),
            metric_count=metric_count,
            alarm_count=len(deployment.stack.find_resources("AWS::CloudWatch::Alarm")),
            record_bytes=record_bytes,
        )


def _estimate_idle_usage(measurements: Measurements) -> BillableUsage:
    """Return the monthly usage of an installation that has no clusters."""
    scan_count = SCANS_PER_MONTH * SCAN_LOCATION_COUNT
    return aggregate_usage(
        (SWEEPS_PER_MONTH, measurements.empty_sweep.usage),
        (scan_count, measurements.empty_scan.usage),
        (scan_count, {"EventBridge events": 1}),
        (measurements.metric_count, {"CloudWatch metric-months": 1}),
        (measurements.alarm_count, {"CloudWatch alarm-months": 1}),
    )


def _estimate_cluster_usage(measurements: Measurements) -> BillableUsage:
    """Return the monthly usage that one Ready cluster adds."""
    sweep_increase = _subtract_usage(measurements.populated_sweep, measurements.empty_sweep)
    scan_increase = _subtract_usage(measurements.one_cluster_scan, measurements.empty_scan)
    record_read = {"DynamoDB read units": measurements.record_bytes / READ_UNIT_BYTES}
    return aggregate_usage(
        (CHECKS_PER_MONTH, measurements.warm_check.usage | {"EventBridge events": 1}),
        (SWEEPS_PER_MONTH / SWEPT_RECORD_COUNT, sweep_increase),
        (SCANS_PER_MONTH, scan_increase),
        (SWEEPS_PER_MONTH + SCANS_PER_MONTH, record_read),
    )


def _subtract_usage(invocation: Invocation, baseline: Invocation) -> BillableUsage:
    """Return the usage of `invocation` above `baseline`, with negative amounts clamped to 0."""
    difference = aggregate_usage((1, invocation.usage), (-1, baseline.usage))
    return {name: max(amount, 0) for name, amount in difference.items()}


def _estimate_quotas(measurements: Measurements) -> list[Quota]:
    record_writes = [
        call
        for call in measurements.warm_check.calls
        if get_nested(call.params, "Item", "pk", "S") == "cluster"
    ]
    return estimate_quota_usage(
        check_seconds=measurements.warm_check.lambda_seconds,
        write_units=calculate_call_usage(record_writes, {})["DynamoDB write units"],
        record_bytes=measurements.record_bytes,
        # In a large fleet, a function seldom has an account's credentials cached, as if cold.
        calls_by_service=_count_calls_by_service(measurements.cold_check),
    )


def _count_calls_by_service(invocation: Invocation) -> Counter[str]:
    return Counter(call.service for call in invocation.calls)


def _build_cost_table(cluster_usage: BillableUsage, idle_usage: BillableUsage) -> TableRows:
    rows = [["Monthly usage", "Price", "A Ready cluster", "An idle installation"]]
    for name, price in PRICES.items():
        unit = "each" if price.unit_count == 1 else f"per {price.unit_count:,}"
        footnote = "" if price.is_confirmed else " †"
        cells = [
            f"{amount:,.0f}: ${calculate_cost({name: amount}):.4f}" if amount else "-"
            for amount in (cluster_usage[name], idle_usage[name])
        ]
        rows.append([name, f"${price.dollars:g} {unit}{footnote}", *cells])
    totals = [f"${calculate_cost(cluster_usage):.3f}", f"${calculate_cost(idle_usage):.2f}"]
    return [*rows, ["Total", "", *totals]]


def _build_quota_table(quotas: list[Quota]) -> TableRows:
    header = [
        f"Quota, at {CLUSTER_COUNT:,} clusters",
        "Busiest second",
        "Default limit",
        "Utilization",
    ]
    rows = [
        [quota.name, f"{quota.peak_usage:,.0f}", f"{quota.limit:,} †", f"{quota.utilization:.0%}"]
        for quota in quotas
    ]
    return [header, *rows]


def _format_check_note(measurements: Measurements, cluster_cost: float) -> str:
    warm_check, cold_check = measurements.warm_check, measurements.cold_check
    cold_start_cost = calculate_cost(cold_check.usage) - calculate_cost(warm_check.usage)
    call_counts = ", ".join(
        f"{count} {service}" for service, count in _count_calls_by_service(cold_check).most_common()
    )
    return (
        f"A drift check takes an estimated {format_duration(warm_check.lambda_seconds)} on Lambda. "
        "In a fleet so small that every check is a cold start, it takes "
        f"{format_duration(cold_check.lambda_seconds)}, and a cluster costs "
        f"${cluster_cost + CHECKS_PER_MONTH * cold_start_cost:.3f}. "
        f"A cold check makes these calls: {call_counts}. "
        f"A cluster record is {measurements.record_bytes:,} bytes."
    )


def _format_quota_note(measurements: Measurements, limiting_quota: Quota) -> str:
    read_seconds = (
        measurements.populated_sweep.lambda_seconds - measurements.empty_sweep.lambda_seconds
    )
    seconds_per_record = max(read_seconds, 0) / SWEPT_RECORD_COUNT
    return (
        f"At {CLUSTER_COUNT:,} clusters the quota with the highest utilization is "
        f"**{limiting_quota.name}**. At the measured rate, which includes the fake DynamoDB's "
        f"time, `Sweep` would spend {seconds_per_record * CLUSTER_COUNT:.0f} s reading the records."
    )
