"""Classifies botocore's exceptions as temporary or permanent errors."""

import re

from botocore import xform_name
from botocore.exceptions import (
    BotoCoreError,
    ClientError,
    ConnectionError,
    HTTPClientError,
    ParamValidationError,
)

from crossboot.errors import CrossbootError, PermanentError, TemporaryError
from crossboot.reasons import Reason

ACCESS_DENIED_ERRORS = re.compile(
    "AccessDenied|Unauthorized|AuthorizationError|RegionDisabled|^403$"
)
EXPIRED_CREDENTIALS_ERRORS = re.compile(
    "ExpiredToken|InvalidClientTokenId|UnrecognizedClient|RequestExpired"
)
THROTTLING_ERRORS = re.compile(
    "Throttl|TooManyRequests|RequestLimit|ProvisionedThroughput|SlowDown"
)
# IAM and EKS return these while a change propagates, or after a concurrent write.
EVENTUAL_CONSISTENCY_ERRORS = re.compile(
    "ResourceInUse|ResourceNotFound|EntityAlreadyExists|NoSuchEntity|ConcurrentModification"
    "|DeleteConflict|[iI]nvalid principal|Role provided in the request does not exist"
)


def get_error_code(error: ClientError) -> str:
    return error.response["Error"].get("Code") or ""


def classify_client_error(service_name: str, error: ClientError) -> CrossbootError:
    """Convert an error response from `service_name`."""
    code, detail = get_error_code(error), error.response["Error"].get("Message") or ""
    message = f"{service_name} {xform_name(error.operation_name)}: {code}: {detail}"
    is_server_error = error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
    if is_server_error or THROTTLING_ERRORS.search(code):
        return TemporaryError(Reason.UNAVAILABLE, message)
    if EXPIRED_CREDENTIALS_ERRORS.search(code):
        return TemporaryError(Reason.CREDENTIALS, message)
    if ACCESS_DENIED_ERRORS.search(code):
        return PermanentError(Reason.ACCESS_DENIED, message)
    if EVENTUAL_CONSISTENCY_ERRORS.search(message):
        return TemporaryError(Reason.AWS_PENDING, message)
    return PermanentError(Reason.AWS_REFUSED, message)


def classify_sdk_error(service_name: str, error: BotoCoreError) -> CrossbootError:
    """Convert a failure that occurred before `service_name` returned a response."""
    message = f"{service_name}: {error}"
    if isinstance(error, ConnectionError | HTTPClientError):
        return TemporaryError(Reason.UNREACHABLE, message)
    if isinstance(error, ParamValidationError):
        return PermanentError(Reason.AWS_REFUSED, message)
    return PermanentError(Reason.CREDENTIALS, message)
