"""Record the results of Jobs in the inventory, because Kubernetes deletes finished Jobs."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from crossboot.objects import ObjectRef, is_condition_true, is_deleting
from crossboot.steps.step import Observation
from crossboot.values import Json, compute_digest, deep_merge, get_nested

if TYPE_CHECKING:
    from crossboot.clients.kubernetes.client import KubernetesClient
    from crossboot.steps.context import StepContext

JOB = "Job.batch"
# Keeps a Job with a TTL, which may be zero, until its result has been recorded.
RESULT_FINALIZER = "crossboot/job-result"


@dataclass(frozen=True)
class JobTracker:
    step_id: str
    manifest: Json
    # The Job's manifest in the deployed revision of its release, if it has one.
    deployed_manifest: Json | None

    def has_succeeded(self, context: StepContext) -> bool:
        """Return whether the Job has succeeded with its current spec, whether or not it exists."""
        if record := context.inventory.get_record(self._record_key):
            return record["digest"] == self._digest and bool(record["succeeded"])
        # A Job that another installer ran has no record, and must not be repeated.
        deployed_spec = get_nested(self.deployed_manifest, "spec")
        return _has_ttl(self.manifest) and deployed_spec == self.manifest.get("spec")

    def has_changed_spec(self, context: StepContext) -> bool:
        """Return whether the Job's last run is known to have had another spec."""
        if record := context.inventory.get_record(self._record_key):
            return bool(record["digest"] != self._digest)
        deployed_spec = get_nested(self.deployed_manifest, "spec")
        return deployed_spec not in (None, self.manifest.get("spec"))

    def is_final(self, context: StepContext, live: Json) -> bool:
        """Return whether the result of `live`, which is being deleted, is the step's result.

        A failure is reported by the reconciliation that started the Job. Later ones run it again.
        """
        if is_condition_true(live, "Complete"):
            record = context.inventory.get_record(self._record_key)
            return record["digest"] == self._digest if record else self.has_succeeded(context)
        return is_condition_true(live, "Failed") and self._record_key in context.started_jobs

    def record_start(self, context: StepContext) -> None:
        context.inventory.put_record(self._record_key, self._build_record(has_succeeded=False))
        context.started_jobs.add(self._record_key)

    def add_finalizer(self, manifest: Json, live: Json | None) -> Json:
        """Add the finalizer to `manifest` if the Job is new, or `live` still has it."""
        is_tracked = _has_ttl(manifest) and not get_nested(manifest, "spec", "suspend")
        if not (_has_finalizer(live) if live else is_tracked):
            return manifest
        finalizers = [*(manifest["metadata"].get("finalizers") or ()), RESULT_FINALIZER]
        return deep_merge(manifest, {"metadata": {"finalizers": finalizers}})

    def add_result_writes(
        self, context: StepContext, live: Json | None, observation: Observation
    ) -> Observation:
        """Return `observation` with the writes that record the result and release the Job."""
        writes = []
        record = self._get_result_record(context, live)
        if record and record != context.inventory.get_record(self._record_key):
            writes.append(partial(context.inventory.put_record, self._record_key, record))
        if live and _has_finalizer(live) and (record or is_deleting(live)):
            writes.append(partial(remove_finalizer, context.kubernetes, live))
        return replace(observation, follow_up_writes=tuple(writes))

    def _get_result_record(self, context: StepContext, live: Json | None) -> Json | None:
        if live is None:
            # This assigns the record to the current step after the Job has moved between steps.
            has_record = context.inventory.get_record(self._record_key) is not None
            return self._build_record(has_succeeded=True) if has_record else None
        if is_deleting(live) and not self.is_final(context, live):
            return None
        if is_condition_true(live, "Complete"):
            return self._build_record(has_succeeded=True)
        has_failed = is_condition_true(live, "Failed")
        return self._build_record(has_succeeded=False) if has_failed else None

    def _build_record(self, *, has_succeeded: bool) -> Json:
        return {"step": self.step_id, "digest": self._digest, "succeeded": has_succeeded}

    @property
    def _record_key(self) -> str:
        return str(ObjectRef.from_manifest(self.manifest))

    @property
    def _digest(self) -> str:
        return compute_digest(self.manifest.get("spec"))


def remove_finalizer(kubernetes: KubernetesClient, live: Json) -> None:
    """Remove the result finalizer from `live`, an object of any kind, if it has it."""
    if _has_finalizer(live):
        patch = {
            "metadata": {
                "uid": live["metadata"]["uid"],
                "$deleteFromPrimitiveList/finalizers": [RESULT_FINALIZER],
            }
        }
        kubernetes.patch_object(ObjectRef.from_manifest(live), patch, is_strategic=True)


def _has_finalizer(live: Json) -> bool:
    return RESULT_FINALIZER in live["metadata"].get("finalizers", ())


def _has_ttl(manifest: Json) -> bool:
    return get_nested(manifest, "spec", "ttlSecondsAfterFinished") is not None
