"""Enforces the templates' IAM policies on every call that a deployed role makes."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

from crossboot_sandbox.aws import error_responses
from crossboot_sandbox.aws.calls import Call
from crossboot_sandbox.deployment.authorization import iter_authorization_requests
from crossboot_sandbox.deployment.cloudformation import DeployedStack
from crossboot_sandbox.deployment.policies import (
    Policy,
    ensure_list,
    get_policy_statements,
    is_allowed,
)

# A role name and an IAM action.
type Grant = tuple[str, str]


class PermissionChecker:
    """Authorizes calls when `authorize_call` is added to `FakeAws.on_call`.

    Principals that have no policy registered here are unrestricted.
    """

    # Called with each new checker, so that a test run can collect the results of all of them.
    on_create: ClassVar[list[Callable[[PermissionChecker], None]]] = []

    def __init__(self) -> None:
        self.used_grants: set[Grant] = set()
        self.denials: list[str] = []
        self._policies: dict[str, Policy] = {}
        self._trust_policies: dict[str, Policy] = {}
        for callback in self.on_create:
            callback(self)

    def add_policy(self, role_arn: str, policy: Policy) -> None:
        self._policies[role_arn] = policy

    def add_roles(self, stack: DeployedStack, account: str, partition: str = "aws") -> None:
        for role in stack.find_resources("AWS::IAM::Role").values():
            arn = f"arn:{partition}:iam::{account}:role/{role['RoleName']}"
            self.add_policy(arn, get_policy_statements(stack, role["RoleName"]))
            self._trust_policies[arn] = role["AssumeRolePolicyDocument"]["Statement"]

    @property
    def all_grants(self) -> set[Grant]:
        return {
            (_get_role_name(arn), action)
            for arn, policy in self._policies.items()
            for statement in policy
            for action in ensure_list(statement["Action"])
        }

    def authorize_call(self, call: Call) -> None:
        if (policy := self._policies.get(call.principal)) is None:
            return
        for request in iter_authorization_requests(call):
            action, resource = request.action, request.resource
            is_authorized = is_allowed(policy, action, resource, request.context)
            if action == "sts:AssumeRole" and (trust_policy := self._trust_policies.get(resource)):
                is_authorized &= is_allowed(
                    trust_policy, action, resource, {"aws:PrincipalArn": call.principal}
                )
            if not is_authorized:
                self.denials.append(f"{_get_role_name(call.principal)}: {action} on {resource}")
                raise error_responses.build_access_denied_error(
                    replace(call, action=action), resource
                )
            self.used_grants.add((_get_role_name(call.principal), action))


def _get_role_name(role_arn: str) -> str:
    return role_arn.rpartition("/")[2]
