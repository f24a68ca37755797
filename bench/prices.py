"""Lists AWS prices, and converts calls and durations to billable units."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from crossboot_sandbox.aws.calls import Call

# Lambda allocates one full core at this memory size, and proportionally less below it.
FULL_CORE_MEMORY_MB = 1769
READ_UNIT_BYTES = 4096
WRITE_UNIT_BYTES = 1024


@dataclass(frozen=True)
class Price:
    dollars: float
    unit_count: int = 1
    is_confirmed: bool = False


# These are the prices in us-east-1, without the free tier.
PRICES = {
    "Lambda GB-seconds": Price(16.67, 10**6, is_confirmed=True),
    "Lambda requests": Price(0.20, 10**6, is_confirmed=True),
    "DynamoDB read units": Price(0.125, 10**6),
    "DynamoDB write units": Price(0.625, 10**6),
    "S3 reads": Price(0.40, 10**6),
    "Secrets Manager calls": Price(5, 10**6),
    "EventBridge events": Price(1, 10**6),
    "CloudWatch log bytes": Price(0.50, 10**9),
    "CloudWatch metric-months": Price(0.30),
    "CloudWatch alarm-months": Price(0.10),
}

# Maps keys of `PRICES` to the number of units consumed.
type BillableUsage = Mapping[str, float]


def calculate_cost(usage: BillableUsage) -> float:
    """Return the cost of `usage` in dollars."""
    return sum(
        amount * PRICES[name].dollars / PRICES[name].unit_count for name, amount in usage.items()
    )


def aggregate_usage(*terms: tuple[float, BillableUsage]) -> dict[str, float]:
    """Return the weighted sum of `terms`, each of which is a multiplier and a usage."""
    return {
        name: sum(multiplier * usage.get(name, 0) for multiplier, usage in terms) for name in PRICES
    }


def estimate_lambda_seconds(measured_seconds: float, memory_mb: int) -> float:
    """Scale `measured_seconds` to the CPU share of `memory_mb`, as if it were all CPU time."""
    return measured_seconds * max(FULL_CORE_MEMORY_MB / memory_mb, 1)


def calculate_call_usage(
    calls: Iterable[Call], item_bytes_by_partition: Mapping[str, int]
) -> dict[str, float]:
    """Return the billable usage of `calls`. Calls to IAM, STS and EKS are free."""
    usage: Counter[str] = Counter()
    for call in calls:
        match call.service, call.operation:
            case "dynamodb", "PutItem":
                item_bytes = calculate_item_bytes(call.params["Item"])
                usage["DynamoDB write units"] += math.ceil(item_bytes / WRITE_UNIT_BYTES)
            case "dynamodb", "GetItem":
                item_bytes = item_bytes_by_partition.get(call.params["Key"]["pk"]["S"], 1)
                usage["DynamoDB read units"] += math.ceil(item_bytes / READ_UNIT_BYTES)
            case "dynamodb", "Query":
                # This is the minimum charge. Each record that it reads is charged to its cluster.
                usage["DynamoDB read units"] += 1
            case "s3", "GetObject" | "HeadObject":
                usage["S3 reads"] += 1
            case "secretsmanager", _:
                usage["Secrets Manager calls"] += 1
            case "events", "PutEvents":
                usage["EventBridge events"] += len(call.params["Entries"])
            case "dynamodb" | "s3", _:
                raise ValueError(f"{call.action} has no price. Add one to bench/prices.py")
    return dict(usage)


def calculate_item_bytes(item: Mapping[str, Mapping[str, str | bytes]]) -> int:
    """Return the size of `item` as DynamoDB bills it: its attribute names plus their values."""
    return sum(
        len(name) + len(value) for name, attribute in item.items() for value in attribute.values()
    )
