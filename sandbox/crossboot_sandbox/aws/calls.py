"""Parses an HTTP request into a call to an AWS operation."""

import re
from dataclasses import dataclass
from typing import Any

from moto.core.parse import PROTOCOL_PARSERS
from moto.core.request import Request, determine_request_protocol
from moto.core.routing import get_service_router

from crossboot_sandbox.aws.identities import Identity
from crossboot_sandbox.aws.wire import AwsError

_CREDENTIAL_PATTERN = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/aws4_request")
_SERVICE_BY_SIGNING_NAME = {"states": "stepfunctions", "monitoring": "cloudwatch"}
_READ_OPERATION_PREFIXES = (
    "Get",
    "List",
    "Describe",
    "Head",
    "Query",
    "Scan",
    "BatchGet",
    "TransactGet",
    "Assume",
)
_IAM_ACTION_OVERRIDES = {
    "lambda:Invoke": "lambda:InvokeFunction",
    "s3:HeadObject": "s3:GetObject",
    "s3:HeadBucket": "s3:ListBucket",
    "s3:ListObjects": "s3:ListBucket",
    "s3:ListObjectsV2": "s3:ListBucket",
    "s3:ListObjectVersions": "s3:ListBucketVersions",
    "s3:DeleteObjects": "s3:DeleteObject",
    "s3:CopyObject": "s3:PutObject",
    "s3:CreateMultipartUpload": "s3:PutObject",
    "s3:UploadPart": "s3:PutObject",
    "s3:CompleteMultipartUpload": "s3:PutObject",
}
_TAG_ACTION_BY_CREATE_ACTION = {
    "iam:CreateRole": "iam:TagRole",
    "iam:CreateOpenIDConnectProvider": "iam:TagOpenIDConnectProvider",
    "eks:CreateAccessEntry": "eks:TagResource",
    "eks:CreateAddon": "eks:TagResource",
    "eks:CreatePodIdentityAssociation": "eks:TagResource",
}


@dataclass(frozen=True)
class Call:
    """Describes one authenticated call to an AWS operation.

    `service` is the boto3 service name, `action` is the IAM action, and `principal` is the ARN of
    the calling IAM role or user.
    """

    service: str
    operation: str
    action: str
    account: str
    region: str
    principal: str
    params: dict[str, Any]
    is_write: bool

    @property
    def actions(self) -> set[str]:
        """Return every IAM action that the call requires, including those implied by `params`."""
        if self.action.startswith("dynamodb:Transact"):
            verbs = {verb for item in self.params["TransactItems"] for verb in item}
            return {f"dynamodb:{verb}Item" for verb in verbs}
        actions = {self.action}
        if self.action in _TAG_ACTION_BY_CREATE_ACTION and (
            self.params.get("Tags") or self.params.get("tags")
        ):
            actions.add(_TAG_ACTION_BY_CREATE_ACTION[self.action])
        if self.service == "eks" and "roleArn" in self.params:
            actions.add("iam:PassRole")
        return actions


@dataclass(frozen=True)
class SignedRequest:
    """Holds a parsed request and the access key, region and service from its signature."""

    access_key_id: str
    region: str
    service: str
    operation: str
    action: str
    protocol: str
    params: dict[str, Any]

    def to_call(self, caller: Identity) -> Call:
        return Call(
            service=self.service,
            operation=self.operation,
            action=self.action,
            account=caller.account,
            region=self.region,
            principal=caller.arn,
            params=self.params,
            is_write=not self.operation.startswith(_READ_OPERATION_PREFIXES),
        )


def parse_request(request: Request) -> SignedRequest:
    credential = _CREDENTIAL_PATTERN.search(request.headers.get("Authorization", ""))
    if not credential:
        raise AwsError(403, "MissingAuthenticationToken", "Missing Authentication Token")
    access_key_id, region, signing_name = credential.groups()
    service = _SERVICE_BY_SIGNING_NAME.get(signing_name, signing_name)
    body = request.get_data()
    operation, url_params = get_service_router(service).match(request)
    protocol = determine_request_protocol(operation.service_model, request)
    params = PROTOCOL_PARSERS[protocol](operation).parse(
        {
            "method": request.method,
            "values": request.values,
            "headers": request.headers,
            "body": body,
            "url_path": request.path,
            "url_params": url_params,
        }
    )
    action = f"{service if service == 'cloudwatch' else signing_name}:{operation.name}"
    action = _IAM_ACTION_OVERRIDES.get(action, action)
    return SignedRequest(access_key_id, region, service, operation.name, action, protocol, params)
