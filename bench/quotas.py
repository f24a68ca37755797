"""Estimates how much of each AWS quota the hourly drift checks of a large fleet use."""

from collections import Counter
from dataclasses import dataclass

from bench.prices import READ_UNIT_BYTES

CLUSTER_COUNT = 10_000
# Sweep starts one minute's checks together. The SDK's retries spread out the throttled calls.
CHECKS_PER_SWEEP = CLUSTER_COUNT / 60


@dataclass(frozen=True)
class Quota:
    name: str
    peak_usage: float
    limit: float

    @property
    def utilization(self) -> float:
        return self.peak_usage / self.limit


def estimate_quota_usage(
    *, check_seconds: float, write_units: float, record_bytes: int, calls_by_service: Counter[str]
) -> list[Quota]:
    """Extrapolate from one drift check, and return the quotas by descending utilization.

    Each peak is for the busiest second, assuming that Sweep reads the table and starts all its
    checks within one second.
    """
    checks_per_second = CHECKS_PER_SWEEP / max(check_seconds, 1)
    call_rates = {
        service: checks_per_second * calls_by_service[service]
        for service in ("sts", "secretsmanager", "eks")
    }
    read_units = CLUSTER_COUNT * record_bytes / READ_UNIT_BYTES
    quotas = [
        # One call sends ten events. The limit is that of the smallest regions.
        Quota("EventBridge PutEvents calls per second", CHECKS_PER_SWEEP / 10, 400),
        Quota("Lambda concurrency", CHECKS_PER_SWEEP, 1000),
        Quota(
            "DynamoDB write units per second, one partition", checks_per_second * write_units, 1000
        ),
        Quota("DynamoDB read units per second, one partition", read_units, 3000),
        Quota("STS calls per second", call_rates["sts"], 600),
        Quota("Secrets Manager reads per second", call_rates["secretsmanager"], 10_000),
        # By default, an account has at most 100 of the 10,000 clusters in one region.
        Quota("EKS reads per second, one account and region", call_rates["eks"] / 100, 10),
    ]
    return sorted(quotas, key=lambda quota: -quota.utilization)
