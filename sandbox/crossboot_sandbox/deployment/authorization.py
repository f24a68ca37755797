"""Derives the IAM authorization requests of an AWS call: action, resource and condition keys."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from moto.cloudformation.models import cloudformation_backends
from moto.iam.models import iam_backends
from moto.s3.models import s3_backends
from moto.utilities.utils import get_partition

from crossboot_sandbox.aws.calls import Call

# The parameter that identifies the resource, and the format of the ARN's resource segment.
# A parameter value that is already an ARN is used unchanged.
_RESOURCE_PARAMETER_BY_SERVICE = {
    "events": ("Name", "rule/{}"),
    "lambda": ("FunctionName", "function:{}"),
    # Secrets Manager ends an ARN with six random characters.
    "secretsmanager": ("SecretId", "secret:{}-AbCdEf"),
    "ssm": ("Name", "parameter/{}"),
    "stepfunctions": ("stateMachineArn", "{}"),
    "sts": ("RoleArn", "{}"),
}
_EKS_RESOURCE_TYPE_BY_PARAMETER = {
    "associationId": "podidentityassociation",
    "addonName": "addon",
    "fargateProfileName": "fargateprofile",
    "nodegroupName": "nodegroup",
}


@dataclass(frozen=True)
class AuthorizationRequest:
    action: str
    resource: str
    context: dict[str, Any] = field(default_factory=dict)


def iter_authorization_requests(call: Call) -> Iterator[AuthorizationRequest]:
    """Yield every request that IAM must allow for `call` to succeed."""
    match call.service, call.operation:
        case "sts", "GetCallerIdentity":
            return
        case "events", "PutEvents":
            yield from _iter_put_events_requests(call)
        case "dynamodb", _:
            yield from _iter_dynamodb_requests(call)
        case "s3", _:
            yield from _iter_s3_requests(call)
        case "iam", _:
            yield from _iter_iam_requests(call)
        case "eks", _:
            yield from _iter_eks_requests(call)
        case _:
            yield _build_single_request(call)


def _build_single_request(call: Call) -> AuthorizationRequest:
    """Return the request of a call that involves one action on one resource.

    An unrecognized resource becomes `*`, which no resource-scoped statement allows.
    """
    params = call.params
    match call.service:
        case "cloudformation":
            return AuthorizationRequest(call.action, _get_stack_arn(call))
        case "organizations" if parent := params.get("ParentId"):
            resource_type = "root" if parent.startswith("r-") else "ou"
            arn = _build_arn(call, f"{resource_type}/o-sandbox/{{}}", parent, region="")
            return AuthorizationRequest(call.action, arn)
        case service if service in _RESOURCE_PARAMETER_BY_SERVICE:
            parameter, resource_format = _RESOURCE_PARAMETER_BY_SERVICE[service]
            if parameter in params:
                arn = _build_arn(call, resource_format, params[parameter].removeprefix("/"))
                account = "".join(arn.split(":")[4:5])
                return AuthorizationRequest(call.action, arn, {"aws:ResourceAccount": account})
    return AuthorizationRequest(call.action, "*")


def _iter_put_events_requests(call: Call) -> Iterator[AuthorizationRequest]:
    for entry in call.params["Entries"]:
        bus_arn = _build_arn(call, "event-bus/{}", entry.get("EventBusName", "default"))
        yield AuthorizationRequest(call.action, bus_arn, {"events:source": [entry.get("Source")]})


def _build_arn(call: Call, resource_format: str, name: str, region: str | None = None) -> str:
    if name.startswith("arn:"):
        return name
    service, region = call.action.partition(":")[0], call.region if region is None else region
    resource = resource_format.format(name)
    return f"arn:{get_partition(call.region)}:{service}:{region}:{call.account}:{resource}"


def _iter_dynamodb_requests(call: Call) -> Iterator[AuthorizationRequest]:
    params = call.params
    if "TransactItems" in params:
        for item in params["TransactItems"]:
            for verb, item_request in item.items():
                yield AuthorizationRequest(
                    f"dynamodb:{verb}Item", _build_arn(call, "table/{}", item_request["TableName"])
                )
        return
    index_suffix = f"/index/{params['IndexName']}" if "IndexName" in params else ""
    for table in params.get("RequestItems") or [params.get("TableName", "*")]:
        yield AuthorizationRequest(call.action, _build_arn(call, "table/{}", table) + index_suffix)


def _iter_s3_requests(call: Call) -> Iterator[AuthorizationRequest]:
    partition, name = get_partition(call.region), call.params.get("Bucket", "*")
    bucket_arn = f"arn:{partition}:s3:::{name}"
    key = call.params.get("Key")
    yield AuthorizationRequest(call.action, f"{bucket_arn}/{key}" if key else bucket_arn)
    # S3 returns 404 for a missing key only to callers with s3:ListBucket, and 403 to others.
    bucket = s3_backends[call.account][partition].buckets.get(name)
    if call.action == "s3:GetObject" and bucket and not _contains_key(bucket, key):
        yield AuthorizationRequest("s3:ListBucket", bucket_arn)


def _contains_key(bucket: Any, key: str | None) -> bool:
    # A deleted key's newest version is a delete marker, which has no size.
    return hasattr(bucket.keys.get(key), "size")


def _iter_iam_requests(call: Call) -> Iterator[AuthorizationRequest]:
    params, boundary = call.params, call.params.get("PermissionsBoundary")
    if name := params.get("RoleName"):
        # A role that does not exist has no path, unless this call sets one.
        resource = _build_arn(call, "role{}", params.get("Path", "/") + name, region="")
        for role in list(iam_backends[call.account][get_partition(call.region)].roles.values()):
            if role.name == name and call.operation != "CreateRole":
                resource, boundary = role.arn, boundary or role.permissions_boundary_arn
    elif url := params.get("Url"):
        resource = _build_arn(call, "oidc-provider/{}", url.removeprefix("https://"), region="")
    else:
        resource = params.get("OpenIDConnectProviderArn") or params.get("PolicyArn", "*")
    for action in sorted(call.actions):
        yield AuthorizationRequest(action, resource, {"iam:PermissionsBoundary": boundary})


def _iter_eks_requests(call: Call) -> Iterator[AuthorizationRequest]:
    params = call.params
    context = {
        "eks:principalArn": params.get("principalArn"),
        "eks:authenticationMode": params.get("accessConfig", {}).get("authenticationMode"),
    }
    for action in sorted(call.actions):
        if action == "iam:PassRole":
            pass_role_context = {"iam:PassedToService": "pods.eks.amazonaws.com"}
            yield AuthorizationRequest(action, params["roleArn"], pass_role_context)
        else:
            yield AuthorizationRequest(action, _build_eks_resource_arn(call), context)


def _build_eks_resource_arn(call: Call) -> str:
    params = call.params
    if not (cluster := params.get("clusterName") or params.get("name")):
        return str(params.get("resourceArn", "*"))
    if not call.operation.startswith("Create"):
        if principal := params.get("principalArn"):
            *_, account, path = principal.split(":")
            resource_type, name = path.partition("/")[0], path.rpartition("/")[2]
            return _build_arn(
                call, "access-entry/{}/id", f"{cluster}/{resource_type}/{account}/{name}"
            )
        for parameter, resource_type in _EKS_RESOURCE_TYPE_BY_PARAMETER.items():
            if parameter in params:
                return _build_arn(call, "{}/id", f"{resource_type}/{cluster}/{params[parameter]}")
    return _build_arn(call, "cluster/{}", cluster)


def _get_stack_arn(call: Call) -> str:
    name = call.params.get("StackName", "*")
    for stack in cloudformation_backends[call.account][call.region].stacks.values():
        if stack.name == name:
            return stack.stack_id
    return _build_arn(call, "stack/{}/*", name)
