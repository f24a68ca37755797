"""Reconciles one cluster. It also serves `doctor` and `publish`, which need its access."""

from typing import Literal

from aws_lambda_powertools.utilities.parser import parse
from aws_lambda_powertools.utilities.typing import LambdaContext
from pydantic import BaseModel, Field, RootModel

from crossboot.documents.fleet import Fleet
from crossboot.engine.report import StepReport
from crossboot.errors import TemporaryError
from crossboot.fleet.admin import new_clusters
from crossboot.fleet.controller.reconcile import reconcile_cluster
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.run_lease import convert_check_to_execution
from crossboot.values import Json
from crossboot_handlers.dependencies import get_default_installation, logger

# Lambda reports an exception by its class name, and the state machine retries this one for longer.
RETRYABLE_ERROR_NAME = "Delayed"
RetryableError = type(RETRYABLE_ERROR_NAME, (Exception,), {})


class RunInput(BaseModel):
    """The state machine's request for the next reconciliation of a run."""

    key: str
    run: int


class CheckEvent(BaseModel):
    """Sweep's request for a drift check, which has no execution."""

    detail: RunInput


class DoctorRequest(BaseModel):
    doctor: Literal[True]


class NewClustersRequest(BaseModel):
    fleet_body: Json = Field(alias=new_clusters.REQUEST_KEY)


ReconcileEvent = RootModel[RunInput | CheckEvent | DoctorRequest | NewClustersRequest]


@logger.inject_lambda_context
def handler(event: Json, context: LambdaContext, installation: Installation | None = None) -> Json:
    installation = installation or get_default_installation()
    match parse(event, ReconcileEvent).root:
        case RunInput() as run_input:
            wait_seconds = _reconcile_run(installation, run_input, context)
            return _build_output(run_input, wait_seconds)
        case CheckEvent(detail=run_input):
            if _reconcile_run(installation, run_input, context) is not None:
                convert_check_to_execution(installation, run_input.key, run_input.run)
            return _build_output(run_input, None)
        case NewClustersRequest(fleet_body=fleet_body):
            return new_clusters.list_new_clusters(installation, Fleet.model_validate(fleet_body))
        case DoctorRequest():
            from crossboot.fleet.admin.doctor import run_diagnostics

            return {"checks": run_diagnostics(installation)}


def _reconcile_run(
    installation: Installation, run_input: RunInput, context: LambdaContext
) -> int | None:
    key, run = run_input.key, run_input.run

    def log_step(step: StepReport) -> None:
        logger.info("step", cluster=key, run=run, step=step.to_json() | {"diff": None})

    remaining_seconds = context.get_remaining_time_in_millis() / 1000
    try:
        wait_seconds = reconcile_cluster(installation, key, run, remaining_seconds, log_step)
    except TemporaryError as error:
        raise RetryableError(error.message) from None
    logger.info("reconciliation", cluster=key, run=run, wait=wait_seconds)
    return wait_seconds


def _build_output(run_input: RunInput, wait_seconds: int | None) -> Json:
    return run_input.model_dump() | {"done": wait_seconds is None, "wait": wait_seconds or 0}
