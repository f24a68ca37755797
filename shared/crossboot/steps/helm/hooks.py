"""Check a release's hooks, which Helm deletes and recreates whoever owns them."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from crossboot.errors import PermanentError
from crossboot.objects import ObjectRef, get_annotation
from crossboot.reasons import Reason
from crossboot.steps.helm.release_objects import ManifestIndex
from crossboot.steps.kubernetes.definitions import CRD
from crossboot.steps.kubernetes.deletion_protection import check_deletion_protection
from crossboot.steps.kubernetes.markers import read_marker
from crossboot.steps.kubernetes.ownership import Ownership, resolve_ownership
from crossboot.values import Json, get_nested

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext
    from crossboot.steps.helm.base import HelmRelease

HOOK_ANNOTATION = "helm.sh/hook"


def is_hook(manifest: Json) -> bool:
    return get_annotation(manifest, HOOK_ANNOTATION) is not None


def select_hooks(manifests: Iterable[Json], *operations: str) -> list[Json]:
    """Return the hooks that run for any of `operations`: `install`, `upgrade` or `delete`."""
    events = {f"{phase}-{operation}" for phase in ("pre", "post") for operation in operations}
    return [
        manifest
        for manifest in manifests
        if events.intersection(
            event.strip().lower()
            for event in str(get_annotation(manifest, HOOK_ANNOTATION)).split(",")
        )
    ]


def check_hooks(
    context: StepContext,
    release: HelmRelease,
    history: Sequence[ReleaseRevision],
    hooks: list[Json],
) -> None:
    """Raise `PermanentError` if running `hooks` would replace a foreign or protected object."""
    kubernetes = context.kubernetes
    recorded_hooks = (hook for revision in history for hook in revision.hooks)
    recorded_index = ManifestIndex(recorded_hooks, release.namespace)
    replaced_objects = []
    for hook in hooks:
        ref = kubernetes.resolve_namespace(ObjectRef.from_manifest(hook), release.namespace)
        if (live := kubernetes.get_object(ref)) is None:
            continue
        # Helm itself does not mark hooks, so those of an adopted release have no marker.
        instance = get_nested(live, "metadata", "labels", "app.kubernetes.io/instance")
        is_recorded = recorded_index.find_manifest(ref) or instance == release.name
        is_unmarked_hook = is_hook(live) and is_recorded and read_marker(live) is None
        ownership = resolve_ownership(context, release.template_claim, live)
        if ownership is Ownership.FOREIGN and not is_unmarked_hook:
            message = f"a hook would replace {ref}, which is not managed by crossboot"
            raise PermanentError(Reason.NOT_MANAGED, message)
        # Helm never deletes a CRD that is a hook.
        if ref.group_kind != CRD:
            replaced_objects.append(live)
    try:
        check_deletion_protection(context, [release.id], replaced_objects)
    except PermanentError as error:
        message = f"Helm deletes and recreates the objects of hooks: {error.message}"
        raise PermanentError(error.reason, message) from None
