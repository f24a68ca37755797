"""Executions of a Step Functions state machine."""

import json
from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession, Service
from crossboot.values import Json

if TYPE_CHECKING:
    from types_boto3_stepfunctions import SFNClient

STEP_FUNCTIONS: Service[SFNClient] = Service("stepfunctions")


def start_execution(aws: AwsSession, state_machine_arn: str, name: str, payload: Json) -> None:
    """Start an execution, unless one with this `name` already exists."""
    with aws.use_client(STEP_FUNCTIONS, ignore_error_codes=("ExecutionAlreadyExists",)) as client:
        client.start_execution(
            stateMachineArn=state_machine_arn, name=name, input=json.dumps(payload)
        )
