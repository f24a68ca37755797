import pytest

from bench import prices
from crossboot_sandbox.aws.calls import Call


def build_call(service, operation, **params):
    return Call(service, operation, f"{service}:{operation}", "", "", "", params, is_write=False)


def test_dynamodb_usage_is_rounded_up_to_whole_units():
    calls = [
        build_call("dynamodb", "PutItem", Item={"body": {"S": "x" * 1021}}),
        build_call("dynamodb", "GetItem", Key={"pk": {"S": "details"}}),
        build_call("eks", "DescribeCluster"),
    ]
    usage = prices.calculate_call_usage(calls, {"details": 8193})
    assert usage == {"DynamoDB write units": 2, "DynamoDB read units": 3}
    cost = prices.calculate_cost(prices.aggregate_usage((10**6, usage)))
    assert cost == pytest.approx(2 * 0.625 + 3 * 0.125)


def test_call_without_price_is_rejected():
    with pytest.raises(ValueError, match="dynamodb:Scan"):
        prices.calculate_call_usage([build_call("dynamodb", "Scan")], {})
