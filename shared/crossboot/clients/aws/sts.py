"""The caller's identity, and the EKS bearer tokens that prove it."""

import base64
from typing import TYPE_CHECKING, Any

from crossboot.clients.aws.iam import IamRoleClient
from crossboot.clients.aws.session import STS, AwsSession
from crossboot.values import Json

if TYPE_CHECKING:
    from botocore.awsrequest import AWSRequest

CLUSTER_NAME_HEADER = "x-k8s-aws-id"


def get_caller_principal(aws: AwsSession, region: str) -> str:
    """Return the caller's ARN as access entries require it: a role with its path, not a session."""
    with aws.use_client(STS, region) as sts:
        arn = sts.get_caller_identity()["Arn"]
    if ":assumed-role/" not in arn:
        return arn
    return IamRoleClient(aws, region, arn.split("/")[1]).get_role_arn()


def create_cluster_token(aws: AwsSession, cluster_name: str, region: str) -> str:
    """Return a presigned GetCallerIdentity URL, which EKS accepts as a token for 15 minutes."""
    with aws.use_client(STS, region) as sts:
        for event, handler in (
            ("provide-client-params", _move_cluster_name_to_context),
            ("before-sign", _add_cluster_name_header),
        ):
            sts.meta.events.register(f"{event}.sts.GetCallerIdentity", handler, unique_id=event)
        url = sts.generate_presigned_url(
            "get_caller_identity", {CLUSTER_NAME_HEADER: cluster_name}, 60, "GET"
        )
    return "k8s-aws-v1." + base64.urlsafe_b64encode(url.encode()).decode().rstrip("=")


def _move_cluster_name_to_context(params: Json, context: Json, **_: Any) -> None:
    # The header is not a parameter of the operation, so it must bypass parameter validation.
    if CLUSTER_NAME_HEADER in params:
        context[CLUSTER_NAME_HEADER] = params.pop(CLUSTER_NAME_HEADER)


def _add_cluster_name_header(request: AWSRequest, **_: Any) -> None:
    if CLUSTER_NAME_HEADER in request.context:
        request.headers[CLUSTER_NAME_HEADER] = request.context[CLUSTER_NAME_HEADER]
