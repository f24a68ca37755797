"""Observe the objects of a Helm release, and look them up among its manifests."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING

from crossboot.objects import ObjectRef
from crossboot.steps.kubernetes import drift
from crossboot.steps.kubernetes.health import has_health_check
from crossboot.steps.kubernetes.jobs import JOB
from crossboot.steps.kubernetes.managed_object import ManagedObject
from crossboot.steps.kubernetes.workloads import WORKLOADS
from crossboot.steps.step import READY, Change, Observation, State, report_outdated
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

MAX_WORKERS = 8

type ObjectResult = tuple[ManagedObject, Observation]


class ManifestIndex:
    """Find a manifest by its object's identity, whatever the API version."""

    def __init__(self, manifests: Iterable[Json], default_namespace: str) -> None:
        self._default_namespace = default_namespace
        self._manifests: dict[tuple[str, str], dict[str, Json]] = {}
        for manifest in manifests:
            ref = ObjectRef.from_manifest(manifest)
            manifests_by_namespace = self._manifests.setdefault((ref.group_kind, ref.name), {})
            manifests_by_namespace[ref.namespace or default_namespace] = manifest

    def find_manifest(self, ref: ObjectRef) -> Json | None:
        """Return the manifest of `ref`, whose namespace is empty only if it is cluster-scoped."""
        manifests_by_namespace = self._manifests.get((ref.group_kind, ref.name), {})
        if ref.namespace:
            return manifests_by_namespace.get(ref.namespace)
        return next(iter(manifests_by_namespace.values()), None)


def map_objects[T, R](function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Call `function` concurrently, because each call waits for the API server."""
    with ThreadPoolExecutor(MAX_WORKERS) as executor:
        return list(executor.map(function, items))


def observe_objects(context: StepContext, objects: Iterable[ManagedObject]) -> list[ObjectResult]:
    """Check the ownership, drift and health of all `objects`."""
    return map_objects(lambda item: (item, item.observe(context, item.read_live(context))), objects)


def poll_health(context: StepContext, objects: Iterable[ManagedObject]) -> list[ObjectResult]:
    """Check the health of all Jobs among `objects`, and of the others until one is not ready."""
    results = []
    checked_objects = [item for item in objects if has_health_check(context, item.ref)]
    # Workloads take longest, so the rest is not read again on every poll.
    checked_objects.sort(
        key=lambda item: (item.ref.group_kind != JOB, item.ref.group_kind not in WORKLOADS)
    )
    for item in checked_objects:
        observation = item.observe_health(context, item.read_live(context))
        results.append((item, observation))
        if observation.state is not State.READY and item.ref.group_kind != JOB:
            break
    return results


def summarize_results(results: Sequence[ObjectResult]) -> Observation:
    """Return the drift of all objects or, if there is none, the worst health."""
    observations = [observation for _, observation in results]
    if any(observation.needs_write for observation in observations):
        summary = report_outdated(diff=list_changes(results))
    else:
        unready = (observation for observation in observations if observation.state != State.READY)
        summary = max(unready, key=lambda item: item.state is State.BLOCKED, default=READY)
    writes = tuple(write for item in observations for write in item.follow_up_writes)
    return replace(summary, follow_up_writes=writes)


def list_changes(results: Iterable[ObjectResult]) -> tuple[Change, ...]:
    """Return the changes of all objects, with each field prefixed by its object."""
    changes = []
    for item, observation in results:
        if observation.state is State.ABSENT:
            changes.append(Change(str(item.ref), None, "present"))
        elif observation.state is State.OUTDATED:
            diff = drift.hide_internal_changes(observation.diff)
            changes += [replace(change, field=f"{item.ref} {change.field}") for change in diff]
            if not diff:
                changes.append(Change(f"{item.ref} owner", None, item.claim.step_id))
    return tuple(changes)
