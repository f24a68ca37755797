"""EventBridge events and rules."""

import json
from collections.abc import Iterable
from itertools import batched
from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession, Service
from crossboot.errors import TemporaryError
from crossboot.reasons import Reason
from crossboot.values import Json

if TYPE_CHECKING:
    from types_boto3_events import EventBridgeClient

EVENTBRIDGE: Service[EventBridgeClient] = Service("events")
MAX_EVENTS_PER_CALL = 10


def put_events(
    aws: AwsSession, bus_name: str, source: str, detail_type: str, details: Iterable[Json]
) -> None:
    for batch in batched(details, MAX_EVENTS_PER_CALL, strict=False):
        with aws.use_client(EVENTBRIDGE) as events:
            response = events.put_events(
                Entries=[
                    {
                        "EventBusName": bus_name,
                        "Source": source,
                        "DetailType": detail_type,
                        "Detail": json.dumps(detail),
                    }
                    for detail in batch
                ]
            )
        if response["FailedEntryCount"]:
            raise TemporaryError(Reason.UNAVAILABLE, f"EventBridge rejected a {detail_type} event")


def get_rule_state(aws: AwsSession, region: str, rule_name: str) -> str | None:
    """Return the state of a rule on the default bus, or None if the rule does not exist."""
    not_found_codes = ("ResourceNotFoundException",)
    with aws.use_client(EVENTBRIDGE, region, ignore_error_codes=not_found_codes) as events:
        return events.describe_rule(Name=rule_name)["State"]
    return None
