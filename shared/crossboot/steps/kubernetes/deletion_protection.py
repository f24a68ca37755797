"""Block a deletion that would cascade to cloud resources, data or other objects."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from crossboot.errors import CrossbootError, PermanentError
from crossboot.objects import ObjectRef, is_deleting
from crossboot.packages import PACKAGE_GROUP, PACKAGE_KINDS
from crossboot.reasons import Reason
from crossboot.steps.kubernetes import cascade, packages
from crossboot.steps.kubernetes.definitions import is_custom_resource
from crossboot.steps.kubernetes.health import is_cloud_resource
from crossboot.steps.kubernetes.ownership import Claim, find_desired_claim, list_applied_refs
from crossboot.values import Json, get_nested

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

# The finalizers of these groups and kinds only clean up what can be recreated. Their instances,
# users and dependents are checked separately.
STATELESS_GROUPS = {PACKAGE_GROUP, "apiextensions.crossplane.io", "protection.crossplane.io"}
STATELESS_KINDS = {
    "ExternalSecret.external-secrets.io",
    "SecretStore.external-secrets.io",
    "ClusterSecretStore.external-secrets.io",
    "NodePool.karpenter.sh",
    "NodeClaim.karpenter.sh",
    "DynaKube.dynatrace.com",
}
STATELESS_KIND_SUFFIXES = ("ProviderConfig", "ProviderConfigUsage")
GARBAGE_COLLECTOR_FINALIZERS = {"foregroundDeletion", "orphan"}
MAX_RESOURCES_IN_MESSAGE = 3


def check_deletion_protection(
    context: StepContext, confirmation_ids: Iterable[str | None], objects_to_delete: Iterable[Json]
) -> None:
    """Raise `PermanentError` if deleting `objects_to_delete` destroys a protected resource.

    `--destroy` with one of `confirmation_ids` allows that, unless a desired step contains it.
    """
    objects_to_delete = [live for live in objects_to_delete if not is_deleting(live)]
    for live in objects_to_delete:
        _reject_desired_dependents(context, live)
    if not set(context.overrides.destroy).isdisjoint(confirmation_ids):
        return
    uids_to_delete = {live["metadata"]["uid"] for live in objects_to_delete}

    def is_retained(live: Json) -> bool:
        is_selected = live["metadata"]["uid"] in uids_to_delete
        return not is_selected and not context.is_pending_deletion(live)

    descriptions: dict[str, None] = {}
    for description in _iter_destroyed_resources(context, objects_to_delete, is_retained):
        descriptions[description] = None
        if len(descriptions) > MAX_RESOURCES_IN_MESSAGE:
            break
    if descriptions:
        summary = ", ".join(list(descriptions)[:MAX_RESOURCES_IN_MESSAGE])
        if len(descriptions) > MAX_RESOURCES_IN_MESSAGE:
            summary += " and more"
        message = f"deletion is blocked because it would destroy {summary}"
        raise PermanentError(Reason.WOULD_DESTROY, message)


def _reject_desired_dependents(context: StepContext, live: Json) -> None:
    """Raise `PermanentError` if deleting `live` would delete an object of a desired step."""
    if not context.desired_steps:
        return
    ref = ObjectRef.from_manifest(live)
    try:
        if match := _find_desired_object(context, _iter_content_refs(context, live)):
            remediation = f"add {ref} to the documents"
        elif match := _find_desired_object(context, _iter_owned_refs(context, live)):
            remediation = f"add {ref} to the documents, or remove the owner reference"
        else:
            return
    except CrossbootError:
        # A plan cannot render a chart that depends on changes that have not been applied.
        if context.is_plan:
            return
        raise
    desired_ref, claim = match
    message = (
        f"deleting {ref} would destroy {desired_ref}, which {claim.step_id} still contains. "
        f"`--destroy` does not allow that: {remediation}"
    )
    raise PermanentError(Reason.WOULD_DESTROY, message)


def _find_desired_object(
    context: StepContext, refs: Iterable[ObjectRef]
) -> tuple[ObjectRef, Claim] | None:
    for ref in refs:
        if claim := find_desired_claim(context, ref):
            return ref, claim
    return None


def _iter_content_refs(context: StepContext, live: Json) -> Iterator[ObjectRef]:
    container = ObjectRef.from_manifest(live)
    if container.group_kind == "Namespace":
        # One unavailable API prevents the listing below, which also omits disposable objects.
        refs = (ref for ref in list_applied_refs(context) if ref.namespace == container.name)
        yield from (ref for ref in refs if context.kubernetes.find_object(ref, full=False))
    with suppress(cascade.UnlistableContentsError):
        yield from map(ObjectRef.from_manifest, cascade.iter_contents(context.kubernetes, live))


def _iter_owned_refs(context: StepContext, live: Json) -> Iterator[ObjectRef]:
    """Yield the objects of desired steps that the garbage collector would delete after `live`."""
    index = context.pass_cache.get_or_create(
        cascade.index_dependents,
        lambda: cascade.index_dependents(context.kubernetes, list_applied_refs(context)),
    )
    uid = live["metadata"]["uid"]
    for dependent in index.get(uid, ()):
        if not cascade.has_surviving_owner(context.kubernetes, dependent, uid):
            yield ObjectRef.from_manifest(dependent)


def _iter_destroyed_resources(
    context: StepContext, objects_to_delete: list[Json], is_retained: Callable[[Json], bool]
) -> Iterator[str]:
    """Yield a description of every protected resource among the objects or their dependents."""
    for live in objects_to_delete:
        yield from _iter_protected_resources(context, live, is_retained)
    for live in objects_to_delete:
        for metadata in cascade.list_owned_objects(context, live):
            dependent = context.kubernetes.get_object(ObjectRef.from_manifest(metadata))
            if dependent and not is_deleting(dependent):
                yield from _iter_protected_resources(context, dependent, is_retained)


def _iter_protected_resources(
    context: StepContext, live: Json, is_retained: Callable[[Json], bool]
) -> Iterator[str]:
    ref, kubernetes = ObjectRef.from_manifest(live), context.kubernetes
    if description := _describe_protected_object(context, live):
        yield description
    elif (ref.group_kind, ref.name) == ("Deployment.apps", "crossplane"):
        for kind in PACKAGE_KINDS:
            installed_packages = kubernetes.list_objects(packages.VERSION, kind, full=False)
            for package in filter(is_retained, installed_packages):
                yield f"the controller of {ObjectRef.from_manifest(package)}"
    else:
        try:
            for item in filter(is_retained, cascade.iter_contents(kubernetes, live)):
                yield str(ObjectRef.from_manifest(item))
        except cascade.UnlistableContentsError as error:
            yield f"the contents of {ref}, which cannot be listed ({error})"


def _describe_protected_object(context: StepContext, live: Json) -> str | None:
    """Return what deleting `live` itself would destroy, or None if it holds no data."""
    ref = ObjectRef.from_manifest(live)
    finalizers = sorted(set(live["metadata"].get("finalizers", ())) - GARBAGE_COLLECTOR_FINALIZERS)
    volume_policy = get_nested(live, "spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")
    if is_cloud_resource(context, ref):
        return f"the cloud resources of {ref}"
    if ref.group_kind in ("PersistentVolumeClaim", "PersistentVolume"):
        return f"the data of {ref}"
    if ref.group_kind == "Service" and get_nested(live, "spec", "type") == "LoadBalancer":
        return f"the load balancer of {ref}"
    if volume_policy == "Delete":
        return f"the volumes of {ref}"
    if any(name.startswith("resources-finalizer.argocd.argoproj.io") for name in finalizers):
        return f"all resources that {ref} has synced"
    if ref.kind.endswith("ProviderConfig") and get_nested(live, "status", "users"):
        return f"the credentials of the {live['status']['users']} resources that use {ref}"
    if finalizers and is_custom_resource(ref) and not _is_stateless(ref):
        return f"whatever the finalizer {finalizers[0]} of {ref} cleans up"
    return None


def _is_stateless(ref: ObjectRef) -> bool:
    return (
        ref.group in STATELESS_GROUPS
        or ref.group_kind in STATELESS_KINDS
        or ref.kind.endswith(STATELESS_KIND_SUFFIXES)
    )
