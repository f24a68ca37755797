"""List the objects that Kubernetes would delete together with another object."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from crossboot.errors import AggregatedApiError, TemporaryError
from crossboot.objects import ObjectRef, get_annotation, is_deleting
from crossboot.packages import PACKAGE_GROUP_KINDS
from crossboot.steps.kubernetes import packages
from crossboot.steps.kubernetes.definitions import CRD, CRD_API_VERSION, CRD_KIND, XRD
from crossboot.values import Json, get_nested

if TYPE_CHECKING:
    from crossboot.clients.kubernetes.client import KubernetesClient
    from crossboot.steps.context import StepContext

# Kubernetes and controllers create these kinds for internal use, and they hold no user data.
GENERATED_KINDS = {
    "Event",
    "Event.events.k8s.io",
    "Endpoints",
    "EndpointSlice.discovery.k8s.io",
    "Lease.coordination.k8s.io",
    "PodMetrics.metrics.k8s.io",
}
# Kubernetes creates these objects in every namespace.
NAMESPACE_DEFAULT_OBJECTS = {("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")}
# Helm does not delete a release's hooks. Hooks of these kinds hold no data.
STATELESS_HOOK_KINDS = {"Job", "Pod", "ServiceAccount", "Role", "RoleBinding"}
DEFINITION_KINDS = {CRD, XRD, "ManagedResourceDefinition.apiextensions.crossplane.io"}
# The built-in kinds that can be protected, and so are searched for owner references.
PROTECTABLE_KINDS = (
    ("v1", "PersistentVolumeClaim"),
    ("v1", "PersistentVolume"),
    ("v1", "Service"),
    ("v1", "Namespace"),
)
OWNER_INDEX_TTL_SECONDS = 30
MAX_WORKERS = 8


class UnlistableContentsError(Exception):
    """The objects that a deletion would cascade to cannot be listed."""


def iter_contents(kubernetes: KubernetesClient, live: Json) -> Iterator[Json]:
    """Yield the objects in a Namespace, or the instances of what a definition or package defines.

    Raise `UnlistableContentsError` if there may be others.
    """
    ref = ObjectRef.from_manifest(live)
    try:
        if ref.group_kind == "Namespace":
            yield from _iter_namespace_contents(kubernetes, ref.name)
        elif ref.group_kind in DEFINITION_KINDS:
            spec = live["spec"]
            if not any(version.get("served") for version in spec["versions"]):
                raise UnlistableContentsError("it serves no version")
            yield from _iter_instances(kubernetes, spec["group"], {spec["names"]["kind"]})
        elif ref.group_kind in PACKAGE_GROUP_KINDS:
            yield from _iter_package_instances(kubernetes, ref)
    except TemporaryError as error:
        if not _is_unlistable(error):
            raise
        raise UnlistableContentsError(error.message) from None


def list_owned_objects(context: StepContext, live: Json) -> list[Json]:
    """Return the metadata of the objects of protectable kinds that `live` owns, at any depth."""
    cache_key = list_owned_objects, time.monotonic() // OWNER_INDEX_TTL_SECONDS
    index = context.pass_cache.get_or_create(cache_key, lambda: _index_owners(context.kubernetes))
    return index.get(live["metadata"]["uid"], [])


def index_dependents(kubernetes: KubernetesClient, refs: list[ObjectRef]) -> dict[str, list[Json]]:
    """Map the UID of every direct or indirect owner of an object in `refs` to its metadata."""
    with ThreadPoolExecutor(MAX_WORKERS) as executor:
        live_objects = list(executor.map(partial(_find_readable_object, kubernetes), refs))
    return _index_by_ancestor(kubernetes, filter(None, live_objects))


def has_surviving_owner(kubernetes: KubernetesClient, live: Json, deleted_uid: str) -> bool:
    """Return whether an owner of `live` neither is `deleted_uid` nor descends from it."""
    metadata = live["metadata"]
    for owner in metadata.get("ownerReferences", ()):
        branch = {"metadata": metadata | {"ownerReferences": [owner]}}
        owners_by_uid: dict[str, Json | None] = {}
        ancestor_uids = _collect_owner_uids(kubernetes, branch, owners_by_uid)
        if deleted_uid not in ancestor_uids and owners_by_uid[owner["uid"]]:
            return True
    return False


def _find_readable_object(kubernetes: KubernetesClient, ref: ObjectRef) -> Json | None:
    try:
        return kubernetes.find_object(ref, full=False)
    except TemporaryError as error:
        # The garbage collector cannot read the object either.
        if _is_unlistable(error):
            return None
        raise


def _index_owners(kubernetes: KubernetesClient) -> dict[str, list[Json]]:
    """Map the UID of every direct or indirect owner of a protectable object to those objects."""
    crds = list(kubernetes.list_objects(CRD_API_VERSION, CRD_KIND, full=False))
    groups = {crd["metadata"]["name"].partition(".")[2] for crd in crds}
    with ThreadPoolExecutor(MAX_WORKERS) as executor:
        resources = chain.from_iterable(executor.map(kubernetes.list_resources, groups))
        kinds = [*PROTECTABLE_KINDS, *((item.api_version, item.kind) for item in resources)]
        object_lists = list(executor.map(partial(_list_objects_with_owners, kubernetes), kinds))
    return _index_by_ancestor(kubernetes, chain(crds, *object_lists))


def _index_by_ancestor(
    kubernetes: KubernetesClient, objects: Iterable[Json]
) -> dict[str, list[Json]]:
    index: dict[str, list[Json]] = defaultdict(list)
    owners_by_uid: dict[str, Json | None] = {}
    for owned_object in objects:
        for owner_uid in _collect_owner_uids(kubernetes, owned_object, owners_by_uid):
            index[owner_uid].append(owned_object)
    return index


def _list_objects_with_owners(kubernetes: KubernetesClient, kind: tuple[str, str]) -> list[Json]:
    try:
        items = kubernetes.list_objects(*kind, full=False)
        return [item for item in items if item["metadata"].get("ownerReferences")]
    except TemporaryError as error:
        # The garbage collector cannot list the kind either, and so deletes none of its objects.
        if _is_unlistable(error):
            return []
        raise


def _is_unlistable(error: TemporaryError) -> bool:
    """Return whether `error` concerns one API, and not the API server."""
    return isinstance(error, AggregatedApiError) or "conversion webhook" in error.message


def _collect_owner_uids(
    kubernetes: KubernetesClient, live: Json, owners_by_uid: dict[str, Json | None]
) -> set[str]:
    """Return the UIDs of all ancestors of `live`. `owners_by_uid` caches the owners read."""
    uids: set[str] = set()
    unvisited_objects = [live]
    while unvisited_objects:
        metadata = unvisited_objects.pop()["metadata"]
        for owner in metadata.get("ownerReferences", ()):
            if (uid := owner["uid"]) in uids:
                continue
            uids.add(uid)
            if uid not in owners_by_uid:
                namespace = metadata.get("namespace", "")
                ref = ObjectRef(owner["apiVersion"], owner["kind"], owner["name"], namespace)
                owners_by_uid[uid] = kubernetes.find_object(ref, full=False)
            if live_owner := owners_by_uid[uid]:
                unvisited_objects.append(live_owner)
    return uids


def _iter_instances(kubernetes: KubernetesClient, group: str, kinds: set[str]) -> Iterator[Json]:
    for resource in kubernetes.list_resources(group):
        if resource.kind in kinds:
            yield from kubernetes.list_objects(resource.api_version, resource.kind, full=False)


def _iter_package_instances(kubernetes: KubernetesClient, package: ObjectRef) -> Iterator[Json]:
    """Yield the instances of the CRDs and XRDs that are deleted together with `package`."""
    plurals_by_group: dict[str, set[str]] = {}
    for revision in packages.list_revisions(kubernetes, package):
        for object_ref in get_nested(revision, "status", "objectRefs") or ():
            if object_ref["kind"].endswith("Definition"):
                plural, _, group = object_ref["name"].partition(".")
                plurals_by_group.setdefault(group, set()).add(plural)
    for group, plurals in plurals_by_group.items():
        resources = kubernetes.list_resources(group)
        kinds = {resource.kind for resource in resources if resource.plural in plurals}
        yield from _iter_instances(kubernetes, group, kinds)


def _iter_namespace_contents(kubernetes: KubernetesClient, namespace: str) -> Iterator[Json]:
    """Yield the objects in `namespace`, except those that are safe to delete with it."""
    groups = {api_version.rpartition("/")[0] for api_version in kubernetes.list_api_versions()}
    errors = []
    for group in sorted(groups):
        try:
            yield from _iter_group_contents(kubernetes, namespace, group)
        except TemporaryError as error:
            if not _is_unlistable(error):
                raise
            # The other groups may hold objects that not even `--destroy` may delete.
            errors.append(error)
    if errors:
        raise errors[0]


def _iter_group_contents(
    kubernetes: KubernetesClient, namespace: str, group: str
) -> Iterator[Json]:
    resources = [
        resource
        for resource in kubernetes.list_resources(group)
        if resource.namespaced
        and "delete" in resource.verbs
        and ObjectRef(resource.api_version, resource.kind, "").group_kind not in GENERATED_KINDS
    ]
    for resource in resources:
        for live in kubernetes.list_objects(
            resource.api_version, resource.kind, namespace, full=False
        ):
            if not _is_disposable(kubernetes, live):
                yield live


def _is_disposable(kubernetes: KubernetesClient, live: Json) -> bool:
    ref = ObjectRef.from_manifest(live)
    if (ref.kind, ref.name) in NAMESPACE_DEFAULT_OBJECTS:
        return True
    if ref.kind in STATELESS_HOOK_KINDS and get_annotation(live, "helm.sh/hook"):
        return True
    return is_deleting(live) or _is_garbage_collected(kubernetes, live)


def _is_garbage_collected(kubernetes: KubernetesClient, live: Json) -> bool:
    """Return whether `live` has owners, all of which are either deleted or in its namespace.

    An owner in the same namespace is checked separately.
    """
    owner_refs = [
        kubernetes.resolve_namespace(
            ObjectRef(owner["apiVersion"], owner["kind"], owner["name"]),
            live["metadata"]["namespace"],
        )
        for owner in live["metadata"].get("ownerReferences", ())
    ]
    return bool(owner_refs) and all(
        ref.namespace or not kubernetes.get_object(ref) for ref in owner_refs
    )
