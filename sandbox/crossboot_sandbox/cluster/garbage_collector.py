"""Delete the dependents of deleted custom resources.

The Kubernetes garbage collector does the same, but takes up to 30 seconds to discover a new kind.
"""

from functools import partial

from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import ObjectCache, get_group_kind, is_deleting


def collect_garbage(cache: ObjectCache) -> None:
    for kind in cache.list_watched_kinds():
        cache.reconcile_objects(kind, partial(_delete_if_orphaned, cache))


def _delete_if_orphaned(cache: ObjectCache, resource: KubernetesObject) -> None:
    metadata = resource["metadata"]
    owners = metadata.get("ownerReferences", [])
    owners_deleted = (
        _is_owner_deleted(cache, owner, metadata.get("namespace")) for owner in owners
    )
    if owners and not is_deleting(resource) and all(owners_deleted):
        cache.delete_object(resource)


def _is_owner_deleted(cache: ObjectCache, owner: KubernetesObject, namespace: str | None) -> bool:
    kind = get_group_kind(owner)
    if "." not in kind.group or kind not in cache.list_watched_kinds():
        return False
    if any(candidate["metadata"]["uid"] == owner["uid"] for candidate in cache.list_objects(kind)):
        return False
    live_owner = cache.api.get_object(owner["apiVersion"], kind.name, owner["name"], namespace)
    return not live_owner or live_owner["metadata"]["uid"] != owner["uid"]
