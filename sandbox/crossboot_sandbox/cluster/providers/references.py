"""Resolve the `<field>Ref` and `<field>Refs` references between managed resources."""

from collections.abc import Iterator
from typing import Any

from crossboot_sandbox.cluster.api import KubernetesObject, KubernetesObjects
from crossboot_sandbox.cluster.cache import get_name, is_condition_true
from crossboot_sandbox.cluster.providers.cloud import CloudError, get_external_name

# The kind that each reference field targets. An unlisted field may target any kind.
_TARGET_KINDS = {
    "cluster": "Cluster",
    "clusterName": "Cluster",
    "gatewayId": "InternetGateway",
    "nodeRoleArn": "Role",
    "resourceGroupName": "ResourceGroup",
    "role": "Role",
    "roleArn": "Role",
    "routeTableId": "RouteTable",
    "subnetId": "Subnet",
    "vpcId": "VPC",
}


def resolve_references(
    managed_resource: KubernetesObject, candidates: KubernetesObjects
) -> dict[str, str]:
    """Return values for the unset top-level `forProvider` fields that have a reference.

    Raise `CloudError` if a reference at any depth has no ready target in `candidates`.
    """
    for_provider, resolved_fields = managed_resource["spec"].get("forProvider", {}), {}
    for field, reference in _iter_references(for_provider):
        if field in for_provider:
            continue
        target_key = (
            reference["name"],
            reference.get("namespace", _get_namespace(managed_resource)),
        )
        targets = [
            candidate
            for candidate in candidates
            if (get_name(candidate), _get_namespace(candidate)) == target_key
            and candidate["kind"] == _TARGET_KINDS.get(field, candidate["kind"])
            and is_condition_true(candidate, "Ready")
        ]
        if not targets:
            raise CloudError(
                f"cannot resolve references: mg.Spec.ForProvider.{field}: referenced field was "
                f"empty (referenced resource {reference['name']} may not yet be ready)"
            )
        if f"{field}Ref" in for_provider:
            resolved_fields[field] = get_external_name(targets[0])
    return resolved_fields


def _iter_references(value: Any, key: str = "") -> Iterator[tuple[str, KubernetesObject]]:
    if isinstance(value, list):
        for child in value:
            yield from _iter_references(child, key)
    elif isinstance(value, dict):
        if not key.endswith(("Ref", "Refs")):
            for name, child in value.items():
                yield from _iter_references(child, name)
        elif "name" in value and not key.endswith(("SecretRef", "KeyRef")):
            yield key.removesuffix("s").removesuffix("Ref"), value


def _get_namespace(managed_resource: KubernetesObject) -> str | None:
    namespace: str | None = managed_resource["metadata"].get("namespace")
    return namespace
