"""Reads the state of the cluster that an event names from EKS, and starts a run."""

from dataclasses import asdict

from aws_lambda_powertools.utilities.parser import ValidationError, parse
from aws_lambda_powertools.utilities.typing import LambdaContext

from crossboot.fleet.controller.discover import discover_clusters
from crossboot.fleet.store.installation import Installation
from crossboot.values import Json
from crossboot_handlers.dependencies import get_default_installation, logger
from crossboot_handlers.discover_events import AwsEvent, DiscoverEvent


@logger.inject_lambda_context
def handler(event: Json, context: LambdaContext, installation: Installation | None = None) -> Json:
    try:
        parsed_event = parse(event, DiscoverEvent).root
    except ValidationError:
        # A retry cannot make the event valid.
        logger.warning("Ignoring an event that names no account and region")
        return {"outcome": "the event is not valid"}
    if isinstance(parsed_event, AwsEvent) and parsed_event.is_failed_call:
        return {"outcome": "the call failed"}
    request = parsed_event.to_request()
    outcome = discover_clusters(installation or get_default_installation(), request)
    logger.info(outcome, request=asdict(request), trigger=parsed_event.detail_type)
    return {"outcome": outcome}
