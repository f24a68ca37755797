"""Evaluates the subset of the IAM policy language that crossboot's templates use."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from crossboot_sandbox.deployment.cloudformation import DeployedStack

type Policy = list[dict[str, Any]]


def ensure_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def get_policy_statements(stack: DeployedStack, name: str) -> Policy:
    """Return the statements of the role or managed policy called `name` in `stack`."""
    for resource in stack.resources.values():
        properties = resource["Properties"]
        if properties.get("RoleName") == name:
            return [
                statement
                for policy in properties["Policies"]
                for statement in policy["PolicyDocument"]["Statement"]
            ]
        if properties.get("ManagedPolicyName") == name:
            return list(properties["PolicyDocument"]["Statement"])
    raise KeyError(name)


def is_allowed(
    policy: Policy, action: str, resource: str, context: Mapping[str, Any] | None = None
) -> bool:
    """Return whether a statement of `policy` allows the request and none denies it."""
    effects = {
        statement["Effect"]
        for statement in policy
        if _matches_statement(statement, action, resource, context or {})
    }
    return effects == {"Allow"}


def _matches_statement(
    statement: dict[str, Any], action: str, resource: str, context: Mapping[str, Any]
) -> bool:
    if "NotAction" in statement:
        action_matches = not _matches_any_pattern(action, statement["NotAction"])
    else:
        action_matches = _matches_any_pattern(action, statement["Action"])
    return (
        action_matches
        and _matches_any_pattern(resource, statement.get("Resource", "*"))
        and all(
            _evaluate_condition(operator, context.get(key), policy_values)
            for operator, conditions in statement.get("Condition", {}).items()
            for key, policy_values in conditions.items()
        )
    )


def _evaluate_condition(operator: str, value: Any, policy_values: str | list[str]) -> bool:
    match operator:
        case "StringEquals":
            return value in ensure_list(policy_values)
        case "StringLike" | "ArnLike" | "ArnEquals":
            return value is not None and _matches_any_pattern(value, policy_values)
        case "ArnNotEquals":
            return not _evaluate_condition("ArnEquals", value, policy_values)
        case "ForAllValues:StringEquals":
            return set(value or []) <= set(ensure_list(policy_values))
        case "Null":
            return (value is None) == (policy_values == "true")
    raise NotImplementedError(operator)


def _matches_any_pattern(value: str, patterns: str | list[str]) -> bool:
    return any(fnmatchcase(value, pattern) for pattern in ensure_list(patterns))
