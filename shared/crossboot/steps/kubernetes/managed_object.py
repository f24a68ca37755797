"""Observe and apply one object, whether it comes from a manifest, a stack or a chart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from crossboot.errors import PermanentError
from crossboot.objects import ObjectRef, get_annotation, is_condition_true, is_deleting
from crossboot.reasons import Reason
from crossboot.steps.kubernetes import drift, managed_fields, normalization, removal
from crossboot.steps.kubernetes.health import observe_health
from crossboot.steps.kubernetes.jobs import JOB, JobTracker
from crossboot.steps.kubernetes.managed_fields import FieldSet
from crossboot.steps.kubernetes.markers import MarkerKind, read_marker
from crossboot.steps.kubernetes.ownership import (
    Claim,
    Ownership,
    reserve_object,
    resolve_ownership,
)
from crossboot.steps.kubernetes.preserved_fields import preserve_fields
from crossboot.steps.step import (
    ABSENT,
    READY,
    Change,
    Observation,
    report_outdated,
    report_progressing,
)
from crossboot.values import Json, deep_merge

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

JOB_REPLACEMENT = Change("spec", "previous", "changed, so the Job runs again")


def build_manifest(context: StepContext, claim: Claim, manifest: Json, namespace: str) -> Json:
    """Return `manifest` normalized, with the marker of `claim` and its effective namespace."""
    ref = context.kubernetes.resolve_namespace(ObjectRef.from_manifest(manifest), namespace)
    manifest = normalization.normalize_manifest(manifest)
    manifest = deep_merge(manifest, {"metadata": claim.marker.to_metadata()})
    manifest["metadata"].pop("namespace", None)
    if ref.namespace:
        manifest["metadata"]["namespace"] = ref.namespace
    return manifest


@dataclass(frozen=True)
class ManagedObject:
    claim: Claim
    # The result of `build_manifest`.
    manifest: Json
    # The object's manifest in the deployed revision of its release, if it has one.
    deployed_manifest: Json | None = None
    # True if the object has the right marker, but another installer still owns its fields.
    is_being_adopted: bool = False
    # For a package: the namespace in which Crossplane runs its pods.
    crossplane_namespace: str | None = None
    # True if an object that belongs to someone else is used as it is, instead of refused.
    accepts_foreign_object: bool = False
    # An unmarked object with this spec is a default that may be replaced without adoption.
    replaceable_spec: Json | None = None
    # The manifests of the autoscalers that are applied together with the object.
    desired_autoscalers: Sequence[Json] = ()

    @cached_property
    def ref(self) -> ObjectRef:
        return ObjectRef.from_manifest(self.manifest)

    def read_live(self, context: StepContext) -> Json | None:
        return context.kubernetes.get_object(self.ref)

    def check_ownership(self, context: StepContext, live: Json | None) -> Ownership:
        """Return what the step may do with `live`, or raise `PermanentError` if it is foreign."""
        ownership = self._resolve_ownership(context, live) if live else Ownership.OWNED
        if ownership is Ownership.FOREIGN:
            raise PermanentError(Reason.NOT_MANAGED, f"{self.ref} is not managed by crossboot")
        if live is None or ownership is Ownership.TRANSFERABLE:
            reserve_object(context, self.claim, self.ref)
        return ownership

    def observe(self, context: StepContext, live: Json | None) -> Observation:
        """Report whether `live` is absent or outdated and, if it is neither, its health."""
        if live and is_deleting(live):
            return self.observe_health(context, live)
        ownership = self.check_ownership(context, live)
        if live and ownership is Ownership.SHARED:
            # The owner may drop the object later in this reconciliation.
            health = observe_health(context, live)
            if health != READY:
                return health
            is_ignored = not self.claim.is_weak and not drift.contains_fields(live, self.manifest)
            message = "exists, and is left unchanged until it is adopted" if is_ignored else ""
            return replace(health, message=message, is_provisional=True)
        if live and (changes := self.find_changes(context, live, ownership)):
            is_transfer = ownership is Ownership.TRANSFERABLE
            return report_outdated("to be adopted" if is_transfer else "", tuple(changes))
        return self.observe_health(context, live)

    def observe_health(self, context: StepContext, live: Json | None) -> Observation:
        """Return the health of `live`, or `ABSENT` if it has to be created."""
        job = self._job
        if live is None:
            if not (job and job.has_succeeded(context)):
                return ABSENT
            observation = READY
        elif is_deleting(live) and not (job and job.is_final(context, live)):
            observation = report_progressing(Reason.DELETING, f"{self.ref} is being deleted")
        else:
            observation = observe_health(context, live, self.crossplane_namespace)
        return job.add_result_writes(context, live, observation) if job else observation

    def find_changes(self, context: StepContext, live: Json, ownership: Ownership) -> list[Change]:
        """Return the changes that `apply` would make to `live`."""
        desired = self._build_applied_manifest(context, live, ownership)
        is_takeover = self.is_takeover(ownership)
        has_same_policy = get_annotation(live, removal.PRUNE_ANNOTATION) == get_annotation(
            desired, removal.PRUNE_ANNOTATION
        )
        is_changed_job = self._job is not None and self._job.has_changed_spec(context)
        if is_changed_job and is_condition_true(live, "Failed"):
            # A mutable field, such as `backoffLimit`, does not restart a Job that has failed.
            return [JOB_REPLACEMENT]
        may_drop_fields = (
            is_takeover
            or is_changed_job
            or managed_fields.is_transfer_incomplete(live, self.claim.marker)
        )
        is_comparable = has_same_policy and not may_drop_fields and not self._has_other_writer(live)
        if is_comparable and drift.contains_fields(live, desired):
            return []
        if (marker := read_marker(live)) and is_takeover and marker.kind is MarkerKind.RELEASE:
            # The changes quote the values that the previous release has rendered.
            context.register_release_secrets(*marker.value.split("/", 1))
        try:
            if is_takeover or not _can_dry_run(live, desired):
                return self._predict_changes(context, live, desired, ownership)
            return drift.find_changes(context.kubernetes, live, desired, self._field_manager)
        except PermanentError as error:
            if self._job and error.reason is Reason.INVALID and "immutable" in error.message:
                return [JOB_REPLACEMENT]
            raise

    def apply(self, context: StepContext) -> Json | None:
        """Create or update the object. Return it, or None if the step does not write it."""
        live = self.read_live(context)
        ownership = self.check_ownership(context, live)
        if ownership is Ownership.SHARED:
            return None
        if (manifest := self.prepare_apply(context, live, ownership)) is None:
            return None
        if live is None and self.claim.is_weak:
            # Unlike an apply, this fails if another step has created the object in the meantime.
            return context.kubernetes.save_object(manifest)
        applied = context.kubernetes.apply_object(manifest, self._field_manager)
        self.finish_apply(context)
        return applied

    def prepare_apply(
        self, context: StepContext, live: Json | None, ownership: Ownership
    ) -> Json | None:
        """Make the writes that must precede a server-side apply, and return what to apply.

        Return None for a Job that has succeeded and has been deleted since.
        """
        context.raise_if_stopped()
        if job := self._job:
            if (live is None or is_deleting(live)) and job.has_succeeded(context):
                return None
            if live and JOB_REPLACEMENT in self.find_changes(context, live, ownership):
                self._delete_job(context, live)
                live = None
            if live is None:
                job.record_start(context)
        manifest = self._build_applied_manifest(context, live, ownership)
        if live:
            if patch := normalization.build_strategy_patch(live, manifest):
                live = context.kubernetes.patch_object(self.ref, patch)
            self.take_over_fields(context, live, ownership)
        return normalization.split_aliased_ports(manifest)[0]

    def finish_apply(self, context: StepContext) -> None:
        """Set the fields that server-side apply cannot."""
        if patch := normalization.split_aliased_ports(self.manifest)[1]:
            context.kubernetes.patch_object(self.ref, patch, is_strategic=True)

    def take_over_fields(self, context: StepContext, live: Json, ownership: Ownership) -> None:
        """Make the previous installer's fields the step's, so that it can change or remove them."""
        entries = self._list_takeover_entries(live, ownership)
        if not all(managed_fields.is_apply_entry(entry, self._field_manager) for entry in entries):
            patch = managed_fields.build_takeover_patch(live, entries, self._field_manager)
            context.kubernetes.patch_object(self.ref, patch)

    @property
    def _field_manager(self) -> str:
        return self.claim.marker.field_manager

    @cached_property
    def _job(self) -> JobTracker | None:
        if self.ref.group_kind != JOB:
            return None
        return JobTracker(self.claim.step_id, self.manifest, self.deployed_manifest)

    def _resolve_ownership(self, context: StepContext, live: Json) -> Ownership:
        ownership = resolve_ownership(context, self.claim, live)
        if ownership is not Ownership.FOREIGN:
            return ownership
        if read_marker(live) is None:
            if live.get("spec", {}) == self.replaceable_spec:
                return Ownership.TRANSFERABLE
            # An edit has removed the marker, unless the object was replaced by someone else's.
            managers = {entry["manager"] for entry in managed_fields.list_entries(live)}
            if self.deployed_manifest and self._field_manager in managers:
                return Ownership.OWNED
        return Ownership.SHARED if self.accepts_foreign_object else ownership

    def is_takeover(self, ownership: Ownership) -> bool:
        # A Namespace without fields would otherwise strip the labels of its previous installer.
        if self.claim.is_weak and self.ref.group_kind == "Namespace":
            return False
        return self.is_being_adopted or ownership is Ownership.TRANSFERABLE

    def _has_other_writer(self, live: Json) -> bool:
        """Return whether someone else has set fields, perhaps in a map that must match exactly."""
        return any(
            set(entry.get("fieldsV1") or ()) - {"f:metadata", "f:status"}
            for entry in managed_fields.list_entries(live)
            if entry["manager"] != self._field_manager
        )

    def _list_takeover_entries(self, live: Json, ownership: Ownership) -> list[Json]:
        if self.is_takeover(ownership):
            entries = managed_fields.list_installer_entries(live)
        else:
            entries = managed_fields.list_marker_entries(live, self.claim.marker)
        # A patched field would otherwise remain after the manifest stops setting it.
        return entries + normalization.list_replaceable_patch_entries(live, self.manifest)

    def _split_entries(self, live: Json, ownership: Ownership) -> tuple[list[Json], list[Json]]:
        entries = self._list_takeover_entries(live, ownership)
        return managed_fields.split_entries(live, entries, self._field_manager)

    def _build_applied_manifest(
        self, context: StepContext, live: Json | None, ownership: Ownership
    ) -> Json:
        manifest = self.manifest
        if live:
            owned_entries, other_entries = self._split_entries(live, ownership)
            manifest = preserve_fields(
                context, manifest, live, owned_entries, other_entries, self.desired_autoscalers
            )
        manifest = removal.add_prune_annotation(context, manifest)
        return self._job.add_finalizer(manifest, live) if self._job else manifest

    def _predict_changes(
        self, context: StepContext, live: Json, desired: Json, ownership: Ownership
    ) -> list[Change]:
        owned, others = (
            FieldSet(managed_fields.merge_field_sets(entries) or None)
            for entries in self._split_entries(live, ownership)
        )
        predicted = managed_fields.predict_apply(live, desired, owned, others)
        predicted = deep_merge(predicted, normalization.build_strategy_patch(live, desired) or {})
        return drift.list_changes(live, context.kubernetes.save_object(predicted, dry_run=True))

    def _delete_job(self, context: StepContext, live: Json) -> None:
        if not context.may_delete:
            message = f"{self.ref} has a changed spec, and a drift check does not replace a Job"
            raise PermanentError(Reason.DRIFTED, message)
        removal.delete_object(context, live)


def _can_dry_run(live: Json, desired: Json) -> bool:
    """Return whether server-side apply accepts `desired` without a preceding or following patch."""
    has_aliased_ports = any(map(normalization.has_aliased_ports, (live, desired)))
    return not has_aliased_ports and not normalization.build_strategy_patch(live, desired)
