"""Synchronous invocation of a Lambda function."""

import json
from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession, Service
from crossboot.errors import TemporaryError
from crossboot.reasons import Reason
from crossboot.values import Json

if TYPE_CHECKING:
    from types_boto3_lambda import LambdaClient

# The read timeout is Lambda's maximum function timeout.
LAMBDA: Service[LambdaClient] = Service("lambda", read_timeout_seconds=900)


def invoke_function(aws: AwsSession, function_name: str, payload: Json) -> Json:
    with aws.use_client(LAMBDA) as client:
        response = client.invoke(FunctionName=function_name, Payload=json.dumps(payload))
        result: Json = json.load(response["Payload"])
    if "FunctionError" in response:
        message = f"{function_name} failed: {result.get('errorMessage')}"
        raise TemporaryError(Reason.INTERNAL, message)
    return result
