"""Builds the error that each AWS service returns for an injected fault."""

from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.wire import AwsError
from crossboot_sandbox.faults import Fault

_THROTTLING_ERROR_BY_SERVICE = {
    "eks": (429, "TooManyRequestsException"),
    "lambda": (429, "TooManyRequestsException"),
    "iam": (400, "Throttling"),
    "sts": (400, "Throttling"),
    "s3": (503, "SlowDown"),
}
_XML_SERVICES = {"iam", "sts", "s3", "cloudformation", "sns"}


def simulate_fault(fault: Fault, call: Call) -> AwsError:
    """Return the error for `fault`. A `hang` fault blocks before it returns."""
    match fault.kind:
        case "throttle":
            status, code = _THROTTLING_ERROR_BY_SERVICE.get(
                call.service, (400, "ThrottlingException")
            )
            return AwsError(status, code, "Rate exceeded")
        case "server_error":
            return AwsError(500, "InternalFailure", "The request processing has failed.")
        case "hang":
            fault.simulate_hang()
            return AwsError(504, "GatewayTimeout", "Gateway Timeout")
        case "bad_token":
            return build_expired_token_error(call)
        case "denied":
            return build_access_denied_error(call)
        case "error":
            return AwsError(400, fault.code, fault.message)


def build_expired_token_error(call: Call) -> AwsError:
    message = "The security token included in the request is expired"
    return AwsError(403, _format_error_code("ExpiredToken", call), message)


def build_access_denied_error(call: Call, resource: str = "*") -> AwsError:
    message = (
        f"User: {call.principal} is not authorized to perform: {call.action} "
        f"on resource: {resource}"
    )
    return AwsError(403, _format_error_code("AccessDenied", call), message)


def _format_error_code(base_code: str, call: Call) -> str:
    return base_code if call.service in _XML_SERVICES else f"{base_code}Exception"
