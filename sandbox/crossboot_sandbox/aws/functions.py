"""Implements Lambda's Invoke operation with a Python callback."""

import json
import threading
from collections.abc import Callable
from typing import Any

from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.wire import AwsError, HttpResponse, build_json_response

type InvokeCallback = Callable[[str, Any], Any]


class FunctionError(Exception):
    """Reports a function's failure by error type name, as a separate process returns it."""

    def __init__(self, error_type: str, message: str) -> None:
        super().__init__(message)
        self.error_type = error_type


def invoke_function(call: Call, callback: InvokeCallback | None) -> HttpResponse:
    name = call.params["FunctionName"].rpartition("function:")[2].partition(":")[0]
    if callback is None:
        raise AwsError(404, "ResourceNotFoundException", f"Function not found: {name}")
    payload = json.loads(call.params.get("Payload") or "{}")
    if call.params.get("InvocationType") == "Event":
        threading.Thread(target=_run_callback, args=(callback, name, payload), daemon=True).start()
        return HttpResponse(202, b"")
    return _run_callback(callback, name, payload)


def _run_callback(callback: InvokeCallback, name: str, payload: Any) -> HttpResponse:
    try:
        return build_json_response(
            callback(name, payload), headers={"X-Amz-Executed-Version": "$LATEST"}
        )
    except Exception as error:
        error_type = error.error_type if isinstance(error, FunctionError) else type(error).__name__
        body = {"errorType": error_type, "errorMessage": str(error)}
        return build_json_response(body, headers={"X-Amz-Function-Error": "Unhandled"})
