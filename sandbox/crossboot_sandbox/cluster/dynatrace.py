"""Simulate the Dynatrace operator."""

from functools import partial

from crossboot_sandbox.cluster import secret_values
from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import GroupKind, ObjectCache, build_condition, get_name
from crossboot_sandbox.cluster.kubelet import list_running_pods


def reconcile_dynakubes(cache: ObjectCache) -> None:
    """Reconcile all DynaKubes if the operator's pod is running."""
    if list_running_pods(cache, "/dynatrace-operator"):
        cache.reconcile_objects(
            GroupKind("dynatrace.com", "DynaKube"), partial(_reconcile_dynakube, cache)
        )


def _reconcile_dynakube(cache: ObjectCache, dynakube: KubernetesObject) -> None:
    secret_name = dynakube["spec"].get("tokens") or get_name(dynakube)
    if secret_values.read_secret_value(
        cache, dynakube["metadata"]["namespace"], secret_name, "apiToken"
    ):
        cache.set_status(dynakube, build_condition("Tokens", True, "TokenReady"), phase="Running")
    else:
        error_condition = build_condition(
            "Tokens", False, "TokenError", f'Secret "{secret_name}" has no apiToken key'
        )
        cache.set_status(dynakube, error_condition, phase="Error")
