"""Implements PutEvents, because moto cannot deliver to a function or a state machine."""

import json
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.wire import AwsError


class Event(dict[str, Any]):
    """Holds an EventBridge event.

    `bus` is the name or ARN of the destination bus. It is an attribute because the event format has
    no key for it.
    """

    bus = "default"


def format_current_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def build_event(
    source: str, detail_type: str, account: str, region: str, resources: list[str], detail: object
) -> Event:
    return Event(
        {
            "version": "0",
            "id": str(uuid.uuid4()),
            "detail-type": detail_type,
            "source": source,
            "account": account,
            "time": format_current_time(),
            "region": region,
            "resources": resources,
            "detail": detail,
        }
    )


def put_events(call: Call, deliver_event: Callable[[Event], None]) -> dict[str, Any]:
    if len(call.params["Entries"]) > 10:
        message = "Value at 'entries' must have length less than or equal to 10"
        raise AwsError(400, "ValidationException", message)
    results = [_put_entry(entry, call, deliver_event) for entry in call.params["Entries"]]
    return {
        "FailedEntryCount": sum("ErrorCode" in result for result in results),
        "Entries": results,
    }


def _put_entry(
    entry: dict[str, Any], call: Call, deliver_event: Callable[[Event], None]
) -> dict[str, str]:
    for name in ("Source", "DetailType", "Detail"):
        if not entry.get(name):
            return _build_failed_entry(
                "InvalidArgument", f"Parameter {name} is not valid. It is required."
            )
    if entry["Source"].startswith("aws."):
        return _build_failed_entry(
            "NotAuthorizedForSourceException", "Not authorized for the source."
        )
    try:
        detail = json.loads(entry["Detail"])
    except ValueError:
        detail = None
    if not isinstance(detail, dict):
        return _build_failed_entry("MalformedDetail", "Detail is malformed.")
    resources = entry.get("Resources", [])
    event = build_event(
        entry["Source"], entry["DetailType"], call.account, call.region, resources, detail
    )
    event.bus = entry.get("EventBusName", "default")
    deliver_event(event)
    return {"EventId": event["id"]}


def _build_failed_entry(code: str, message: str) -> dict[str, str]:
    return {"ErrorCode": code, "ErrorMessage": message}
