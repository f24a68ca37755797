"""Manage one Kubernetes object as a step."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from crossboot.errors import PermanentError, TemporaryError
from crossboot.objects import ObjectRef, get_annotation, is_deleting
from crossboot.packages import PACKAGE_GROUP_KINDS
from crossboot.reasons import Reason
from crossboot.secrets import MASK, SecretRef
from crossboot.steps.kubernetes import drift, managed_fields, packages, removal
from crossboot.steps.kubernetes.definitions import CRD, is_custom_resource
from crossboot.steps.kubernetes.deletion_protection import check_deletion_protection
from crossboot.steps.kubernetes.jobs import remove_finalizer
from crossboot.steps.kubernetes.managed_object import ManagedObject, build_manifest
from crossboot.steps.kubernetes.markers import Marker, read_marker
from crossboot.steps.kubernetes.ownership import Claim, ObjectOwner
from crossboot.steps.kubernetes.preserved_fields import select_autoscalers
from crossboot.steps.kubernetes.workloads import CONTROLLER_WORKLOADS
from crossboot.steps.step import (
    ABSENT,
    PRESENT,
    Change,
    Observation,
    RemovalRole,
    State,
    report_progressing,
)
from crossboot.values import Json, compute_digest, deep_merge, get_nested

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

# Set on the managed resources of a claim. `--destroy VALUE` confirms the deletion of all of them.
CLAIM_ANNOTATION = "crossboot/claim"
RBAC_GROUP = "rbac.authorization.k8s.io"
EXTERNAL_NAME = "crossplane.io/external-name"
DEFAULT_RUNTIME_CONFIG_ID = f"{packages.RUNTIME_CONFIG}/default"
# Crossplane creates these objects with these specs at startup, if they are missing.
CROSSPLANE_DEFAULTS: dict[str, Json] = {
    DEFAULT_RUNTIME_CONFIG_ID: {},
    "ManagedResourceActivationPolicy.apiextensions.crossplane.io/default": {"activate": ["*"]},
}


@dataclass(frozen=True, kw_only=True)
class Object(ObjectOwner):
    kind = "Object"

    manifest: Json
    # For a Secret: the source of each key of `data`.
    secrets: Mapping[str, SecretRef] = field(default_factory=dict)
    # For a package: the namespace in which Crossplane runs its pods.
    crossplane_namespace: str | None = None
    # True if the object is in CROSSPLANE_DEFAULTS and crossboot manages the Crossplane release.
    replaces_default: bool = False

    @cached_property
    def ref(self) -> ObjectRef:
        return ObjectRef.from_manifest(self.manifest)

    @property
    def id(self) -> str:
        """Return the same id whether the namespace `default` is explicit or omitted."""
        return str(replace(self.ref, namespace="") if self.ref.namespace == "default" else self.ref)

    @property
    def is_shared(self) -> bool:
        return self.ref.group_kind in ("Namespace", CRD)

    @property
    def secret_references(self) -> tuple[SecretRef, ...]:
        return tuple(self.secrets.values())

    def to_spec(self) -> Json:
        return self.manifest | ({"data": dict.fromkeys(self.secrets, MASK)} if self.secrets else {})

    def to_identity(self) -> Json:
        return self.ref.to_manifest()

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls(manifest=identity)

    @cached_property
    def claim(self) -> Claim:
        is_bare_namespace = (
            self.manifest == ObjectRef("v1", "Namespace", self.ref.name).to_manifest()
        )
        return Claim(self.id, Marker.from_step_id(self.id), is_weak=is_bare_namespace)

    @property
    def markers(self) -> tuple[Marker, ...]:
        return (self.claim.marker,)

    def find_claim(self, context: StepContext, ref: ObjectRef) -> Claim | None:
        if (ref.name, ref.group_kind) != (self.ref.name, self.ref.group_kind):
            return None
        return self.claim if ref.namespace in ("", self.ref.namespace or "default") else None

    def list_applied_refs(self, context: StepContext) -> list[ObjectRef]:
        return [context.kubernetes.resolve_namespace(self.ref)]

    def owns_object(self, live: Json) -> bool:
        return read_marker(live) == self.claim.marker

    def observe(self, context: StepContext) -> Observation:
        live = context.kubernetes.get_object(self.ref)
        if live is None:
            # Building the whole manifest would read its secrets, which may not exist yet.
            return self._build_managed_object(context, {}).observe(context, None)
        if not is_deleting(live):
            self._build_managed_object(context, {}).check_ownership(context, live)
            self._check_external_name(live)
        observation = self._build_managed_object(context, self.secrets).observe(context, live)
        if observation.state is not State.OUTDATED:
            return observation
        return replace(
            observation,
            diff=drift.hide_internal_changes(observation.diff),
            is_drift=not self._is_secret_rotation(live, observation.diff),
        )

    def apply(self, context: StepContext) -> None:
        self._build_managed_object(context, self.secrets).apply(context)

    def get_removal_role(self, context: StepContext) -> RemovalRole:
        return RemovalRole(
            resource_groups=frozenset([self.ref.group] if is_custom_resource(self.ref) else []),
            has_workloads=self.ref.group_kind in CONTROLLER_WORKLOADS,
            has_permissions=self.ref.group_kind == "ServiceAccount" or self.ref.group == RBAC_GROUP,
        )

    def observe_removal(self, context: StepContext) -> Observation:
        live = context.kubernetes.find_object(self.ref)
        # Crossplane must keep running until it has removed the finalizers of a package's revisions.
        is_deleted_package = live is None and self.ref.group_kind in PACKAGE_GROUP_KINDS
        if is_deleted_package and packages.list_revisions(context.kubernetes, self.ref):
            return report_progressing(Reason.DELETING, f"revisions of {self.ref} are being deleted")
        if live is None or not self.owns_object(live):
            return ABSENT
        if is_deleting(live):
            observation = report_progressing(Reason.DELETING, f"{self.ref} is being deleted")
            release_job = partial(remove_finalizer, context.kubernetes, live)
            return replace(observation, follow_up_writes=(release_job,))
        plan = removal.plan_removal(context, [live])
        for _, claim in plan.to_transfer:
            return replace(PRESENT, message=f"moves to {claim.step_id}", is_deletion=False)
        if plan.to_release:
            return replace(
                PRESENT, message="released, because of `prune: false`", is_deletion=False
            )
        if plan.to_defer:
            message = f"a chart that cannot be rendered may contain {self.ref}"
            raise PermanentError(Reason.STILL_NEEDED, message)
        confirmation_ids = (self.id, get_annotation(live, CLAIM_ANNOTATION))
        check_deletion_protection(context, confirmation_ids, [live])
        return PRESENT

    def remove(self, context: StepContext) -> None:
        live = context.kubernetes.find_object(self.ref)
        if live is None or not self.owns_object(live):
            return
        plan = removal.plan_removal(context, [live])
        for _, claim in plan.to_transfer:
            removal.transfer_object(context, live, claim.marker)
        if plan.to_release:
            removal.release_object(context, live)
        if plan.to_delete:
            self._delete_object(context, live)

    def _delete_object(self, context: StepContext, live: Json) -> None:
        if self.id == DEFAULT_RUNTIME_CONFIG_ID:
            # Packages without a runtimeConfigRef require this object, so it is reset, not deleted.
            context.kubernetes.save_object(
                deep_merge(live, {"metadata": {"annotations": None}}) | {"spec": {}}
            )
            return
        if get_annotation(live, CLAIM_ANNOTATION):
            _enable_cloud_deletion(context, live)
        removal.delete_object(context, live)

    def _check_external_name(self, live: Json) -> None:
        """Raise `PermanentError` if the manifest would orphan a claim's cloud resource."""
        live_name = get_annotation(live, EXTERNAL_NAME)
        desired_name = get_annotation(self.manifest, EXTERNAL_NAME)
        is_renamed = live_name and desired_name and live_name != desired_name
        if is_renamed and get_annotation(live, CLAIM_ANNOTATION):
            message = (
                f"{self.ref} manages the cloud resource {live_name}, which would be orphaned by "
                f"changing its external name to {desired_name}. Use the hub's original name, "
                "account and region, or remove the claim"
            )
            raise PermanentError(Reason.INVALID, message)

    def _is_secret_rotation(self, live: Json, changes: Sequence[Change]) -> bool:
        """Return whether `changes` come from the secrets' sources, not from an edit of `live`.

        An edit transfers a key to the editor's field manager, so crossboot must still own all keys.
        """
        if not self.secrets or not all(change.field.startswith("data.") for change in changes):
            return False
        secret_fields = {f"f:{key}" for key in self.secrets}
        return any(
            secret_fields <= set(get_nested(entry, "fieldsV1", "f:data") or ())
            for entry in managed_fields.list_entries(live)
            if entry["manager"] == self.claim.marker.field_manager
        )

    def _build_managed_object(
        self, context: StepContext, secrets: Mapping[str, SecretRef]
    ) -> ManagedObject:
        annotations = {drift.DIGEST_ANNOTATION: self._digest}
        manifest = deep_merge(self.manifest, {"metadata": {"annotations": annotations}})
        if self.ref.group_kind == packages.RUNTIME_CONFIG:
            manifest = packages.add_digest_annotation(manifest, self._digest)
        if secrets:
            manifest["data"] = {
                key: base64.b64encode(context.secrets.read_bytes(source)).decode()
                for key, source in secrets.items()
            }
        return ManagedObject(
            self.claim,
            build_manifest(context, self.claim, manifest, "default"),
            crossplane_namespace=self.crossplane_namespace,
            accepts_foreign_object=self.is_shared,
            replaceable_spec=CROSSPLANE_DEFAULTS[self.id] if self.replaces_default else None,
            desired_autoscalers=context.pass_cache.get_or_create(
                select_autoscalers,
                lambda: select_autoscalers(
                    step.manifest for step in context.desired_steps if isinstance(step, Object)
                ),
            ),
        )

    @cached_property
    def _digest(self) -> str:
        """Return a digest that reveals fields removed from the manifest. Secrets are masked."""
        return compute_digest(self.to_spec())


def _enable_cloud_deletion(context: StepContext, live: Json) -> None:
    """Patch `live` so that deleting it also deletes its cloud resource.

    A claim's managed resources are created with policies that orphan the cloud resource.
    """
    spec: Json = {"managementPolicies": ["*"]}
    is_protected = get_nested(live, "status", "atProvider", "deletionProtection")
    if is_protected or get_nested(live, "spec", "forProvider", "deletionProtection"):
        spec["forProvider"] = {"deletionProtection": False}
    if not drift.contains_fields(live["spec"], spec):
        context.kubernetes.patch_object(ObjectRef.from_manifest(live), {"spec": spec})
    # Crossplane does not update a resource that is being deleted, so wait for the patch to sync.
    if is_protected:
        raise TemporaryError(
            Reason.DELETING, f"{ObjectRef.from_manifest(live)} still has deletion protection"
        )
