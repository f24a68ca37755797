"""Decide which step manages an object that several steps or installers may contain."""

from abc import abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING

from crossboot.errors import PermanentError, PrerequisiteError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.steps.kubernetes.markers import Marker, MarkerKind, read_marker
from crossboot.steps.step import Step
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

# The number of the last revision that crossboot created. Helm copies labels to later revisions,
# whoever creates them. The label therefore marks the release as managed, and its value shows
# whether crossboot created a particular revision.
REVISION_LABEL = "crossboot/revision"


@dataclass(frozen=True)
class Claim:
    """State that the step `step_id` contains an object, and the marker that it sets."""

    step_id: str
    marker: Marker
    # True if the step only requires the object to exist, and so yields to any other owner. That
    # is the case for a Namespace without fields, and for the `crds/` directory of a chart.
    is_weak: bool = False


class Ownership(Enum):
    OWNED = auto()
    # The claim takes the object over, from another step or by adoption.
    TRANSFERABLE = auto()
    # Another step or installer keeps the object.
    SHARED = auto()
    FOREIGN = auto()


@dataclass(frozen=True, kw_only=True)
class ObjectOwner(Step):
    """Describe a step that manages Kubernetes objects."""

    @property
    @abstractmethod
    def markers(self) -> tuple[Marker, ...]: ...

    @abstractmethod
    def find_claim(self, context: StepContext, ref: ObjectRef) -> Claim | None:
        """Return a claim if the desired state contains `ref`, whose namespace is resolved."""

    @abstractmethod
    def list_applied_refs(self, context: StepContext) -> list[ObjectRef]:
        """Return the objects that the step may have applied, without rendering a chart."""


def find_desired_claim(context: StepContext, ref: ObjectRef) -> Claim | None:
    """Return the strongest claim of any desired step to `ref`, or None if none contains it."""
    claims = (step.find_claim(context, ref) for step in _list_desired_owners(context))
    return min(filter(None, claims), key=lambda claim: claim.is_weak, default=None)


def list_applied_refs(context: StepContext) -> list[ObjectRef]:
    """Return the objects that the desired steps may have applied."""
    owners = _list_desired_owners(context)
    return [ref for step in owners for ref in step.list_applied_refs(context)]


def resolve_ownership(context: StepContext, claim: Claim, live: Json) -> Ownership:
    """Return what `claim` may do with `live`. Raise `PermanentError` if two steps conflict."""
    marker = read_marker(live)
    if marker == claim.marker:
        return Ownership.OWNED
    desired_owners = (step for step in _list_desired_owners(context) if marker in step.markers)
    if marker and (owner := next(desired_owners, None)):
        return _resolve_desired_owner(context, claim, ObjectRef.from_manifest(live), owner, marker)
    if context.overrides.can_adopt(claim.step_id):
        return Ownership.TRANSFERABLE
    if marker and _can_leave_obsolete_step(context, claim, marker):
        return Ownership.TRANSFERABLE
    return Ownership.SHARED if claim.is_weak else Ownership.FOREIGN


def reserve_object(context: StepContext, claim: Claim, ref: ObjectRef) -> None:
    """Raise `PermanentError` if another step is about to create or take over `ref` as well."""
    if claim.is_weak:
        return
    step_id = context.cache.get_or_create((reserve_object, str(ref)), lambda: claim.step_id)
    if step_id != claim.step_id:
        raise _build_conflict_error(ref, step_id)


def _list_desired_owners(context: StepContext) -> list[ObjectOwner]:
    return [step for step in context.desired_steps if isinstance(step, ObjectOwner)]


def _resolve_desired_owner(
    context: StepContext, claim: Claim, ref: ObjectRef, owner: ObjectOwner, marker: Marker
) -> Ownership:
    if claim.is_weak and marker.kind is not MarkerKind.CHART_CRD:
        # The owner transfers the object itself when it drops it.
        return Ownership.SHARED
    if owner.id == claim.step_id:
        return Ownership.TRANSFERABLE
    try:
        owner_claim = owner.find_claim(context, ref)
    except PermanentError as error:
        message = f"{ref} belongs to {owner.id}, which may still contain it: {error.message}"
        raise PrerequisiteError(error.reason, message) from None
    if owner_claim and claim.is_weak:
        return Ownership.SHARED
    if owner_claim and not owner_claim.is_weak:
        raise _build_conflict_error(ref, owner.id)
    # A desired release may be one that another installer manages and that awaits adoption.
    can_adopt = any(map(context.overrides.can_adopt, (claim.step_id, owner.id)))
    if can_adopt or _is_crossboot_marker(context, marker):
        return Ownership.TRANSFERABLE
    return Ownership.FOREIGN


def _can_leave_obsolete_step(context: StepContext, claim: Claim, marker: Marker) -> bool:
    """Return whether `claim` may take an object from the step of `marker`, which is not desired."""
    if not _is_crossboot_marker(context, marker):
        return False
    step_id = next(filter(marker.matches_step_id, context.inventory.list_step_ids()), None)
    if step_id is None:
        return True
    if context.inventory.belongs_to_other_fleet(step_id):
        return False
    # Without pruning the step may come from a separate apply, which a weak claim must not disturb.
    return not claim.is_weak or (context.is_pruning and marker.kind is MarkerKind.CHART_CRD)


def _is_crossboot_marker(context: StepContext, marker: Marker) -> bool:
    if marker.kind is not MarkerKind.RELEASE:
        return True
    namespace, _, name = marker.value.partition("/")
    history = context.helm.read_history(namespace, name)
    return bool(history) and REVISION_LABEL in history[0].labels


def _build_conflict_error(ref: ObjectRef, other_step_id: str) -> PermanentError:
    return PermanentError(Reason.CONFLICT, f"{ref} is also in the step {other_step_id}")
