from collections import Counter

import pytest

from bench.quotas import estimate_quota_usage


@pytest.mark.parametrize(
    ("sts_call_count", "expected_name"),
    [(0, "DynamoDB write units per second, one partition"), (9, "STS calls per second")],
)
def test_quota_with_highest_utilization_is_first(sts_call_count, expected_name):
    calls = Counter(sts=sts_call_count)
    quotas = estimate_quota_usage(
        check_seconds=1, write_units=2, record_bytes=100, calls_by_service=calls
    )
    assert quotas[0].name == expected_name
