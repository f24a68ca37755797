"""Reads moto's IAM state, and adds the IAM validation that moto omits."""

import json
from datetime import UTC, datetime
from functools import cache
from typing import Any

from moto.iam.aws_managed_policies import aws_managed_policies_data
from moto.iam.models import AWSManagedPolicy, Role, iam_backends
from moto.utilities.utils import get_partition

from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.aws.wire import AwsError


def find_role(arn: str, min_age_seconds: float = 0) -> Role | None:
    """Return the role whose ARN, including its path, is `arn`.

    A role younger than `min_age_seconds` is not returned, which simulates IAM's eventual
    consistency.
    """
    match arn.split(":"):
        case ["arn", partition, "iam", "", account, _] if partition in iam_backends[account]:
            for role in list(iam_backends[account][partition].roles.values()):
                age = datetime.now(UTC) - role.create_date.replace(tzinfo=UTC)
                if role.arn == arn and age.total_seconds() >= min_age_seconds:
                    return role
    return None


def has_pod_identity_trust(role: Role) -> bool:
    allowed_actions = {
        action
        for statement in _ensure_list(json.loads(role.assume_role_policy_document).get("Statement"))
        if statement.get("Effect") == "Allow"
        and isinstance(principal := statement.get("Principal"), dict)
        and "pods.eks.amazonaws.com" in _ensure_list(principal.get("Service"))
        for action in _ensure_list(statement.get("Action"))
    }
    return allowed_actions >= {"sts:AssumeRole", "sts:TagSession"} or "sts:*" in allowed_actions


def _ensure_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def prepare_call(call: Call) -> None:
    """Validate an IAM call and load the AWS managed policy that it names, before moto runs it."""
    if len(name := call.params.get("RoleName", "")) > 64:
        raise AwsError(
            400,
            "ValidationError",
            f"1 validation error detected: Value '{name}' at 'roleName' failed to satisfy "
            "constraint: Member must have length less than or equal to 64",
        )
    if call.operation == "CreateRole":
        try:
            json.loads(call.params["AssumeRolePolicyDocument"])["Statement"]
        except ValueError, TypeError, KeyError:
            message = "This policy contains invalid Json"
            raise AwsError(400, "MalformedPolicyDocument", message) from None
    if ":iam::aws:policy/" in (arn := call.params.get("PolicyArn", "")):
        _load_managed_policy(arn.rpartition("/")[2], call.account, call.region)


def _load_managed_policy(name: str, account: str, region: str) -> None:
    # moto's own option would load every managed policy into every account.
    if data := _load_managed_policy_data().get(name):
        policy = AWSManagedPolicy.from_data(name, account, region, data)
        backend = iam_backends[account][get_partition(region)]
        backend.managed_policies.setdefault(policy.arn, policy)


@cache
def _load_managed_policy_data() -> Any:
    return json.loads(aws_managed_policies_data)
