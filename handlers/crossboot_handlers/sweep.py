"""Requests scans, advances the rollout, and starts the runs that are due."""

from aws_lambda_powertools.metrics import EphemeralMetrics, MetricUnit
from aws_lambda_powertools.utilities.parser import BaseModel, Field, parse
from aws_lambda_powertools.utilities.typing import LambdaContext

from crossboot.fleet.controller.sweep import sweep_fleet
from crossboot.fleet.store.installation import Installation
from crossboot.values import Json
from crossboot_handlers.dependencies import get_default_installation, logger


class SweepEvent(BaseModel):
    """The schedule's event, or a command's request to sweep now."""

    detail_type: str = Field("", alias="detail-type")


@logger.inject_lambda_context
def handler(event: Json, context: LambdaContext, installation: Installation | None = None) -> Json:
    logger.debug("sweep", trigger=parse(event, SweepEvent).detail_type)
    values, metrics = sweep_fleet(installation or get_default_installation()), EphemeralMetrics()
    for name, value in values.items():
        unit = MetricUnit.Seconds if name.endswith("Seconds") else MetricUnit.Count
        metrics.add_metric(name, unit, value)
    metrics.flush_metrics()
    return values
