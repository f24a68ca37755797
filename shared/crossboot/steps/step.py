"""Define the `Step` interface and the `Observation` that observing a step returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, ClassVar, Self

from crossboot.errors import SourceLocation
from crossboot.reasons import Reason
from crossboot.secrets import SecretRef
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext


class State(StrEnum):
    ABSENT = "absent"
    OUTDATED = "outdated"
    PROGRESSING = "progressing"
    READY = "ready"
    BLOCKED = "blocked"


@dataclass(frozen=True)
class Change:
    field: str
    old: Any
    new: Any


@dataclass(frozen=True)
class Observation:
    state: State
    reason: Reason | None = None
    message: str = ""
    diff: tuple[Change, ...] = ()
    # False if the desired state changed rather than the live one, as when a secret is rotated.
    is_drift: bool = True
    # False if a removal only transfers or releases the resource.
    is_deletion: bool = True
    # True if the writes of other steps may change the result, so that it is observed again.
    is_provisional: bool = False
    # Bookkeeping that the observation calls for, such as recording a result. A plan skips it.
    follow_up_writes: tuple[Callable[[], None], ...] = field(default=(), compare=False)

    @property
    def needs_write(self) -> bool:
        return self.state in (State.ABSENT, State.OUTDATED)


@dataclass(frozen=True)
class RemovalRole:
    """Order removals: a finalizer can only run while its controller exists."""

    # The API groups of the step's custom resources.
    resource_groups: frozenset[str] = frozenset()
    has_workloads: bool = False
    # The only API group that the workloads control, if that is known.
    controlled_group: str | None = None
    # True for a service account or an RBAC object, without which a controller cannot work.
    has_permissions: bool = False


ABSENT = Observation(State.ABSENT)
READY = Observation(State.READY)
# The result of `observe_removal` for a resource that exists and may be deleted.
PRESENT = Observation(State.OUTDATED)


def report_outdated(message: str = "", diff: tuple[Change, ...] = ()) -> Observation:
    return Observation(State.OUTDATED, message=message, diff=diff)


def report_progressing(reason: Reason, message: str) -> Observation:
    return Observation(State.PROGRESSING, reason, message)


def report_blocked(reason: Reason, message: str) -> Observation:
    return Observation(State.BLOCKED, reason, message)


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """Describe the desired state of one resource, and how to observe, apply and remove it."""

    # The ids of the steps that must be ready before this one is applied.
    dependencies: frozenset[str] = frozenset()
    # The location of the document that the step was rendered from.
    origin: SourceLocation | None = field(default=None, compare=False)

    # Stored in inventories and shown in reports, so it must not change when the class is renamed.
    kind: ClassVar[str]
    # True if the resource is outside the cluster, and so survives the cluster's deletion.
    is_external: ClassVar[bool] = False

    @property
    def is_shared(self) -> bool:
        """Return whether several stacks may declare the step, which is kept while any does."""
        return False

    @property
    def secret_references(self) -> tuple[SecretRef, ...]:
        """Return the secrets that the step reads."""
        return ()

    def with_dependencies(self, *others: Step) -> Self:
        return replace(self, dependencies=self.dependencies | {other.id for other in others})

    @property
    @abstractmethod
    def id(self) -> str: ...

    @abstractmethod
    def to_spec(self) -> Json:
        """Return the desired state, with secrets masked."""

    @abstractmethod
    def to_identity(self) -> Json:
        """Return the fields that removing the resource requires.

        Inventories store the result, so its keys must not change with the attribute names.
        """

    @classmethod
    @abstractmethod
    def from_identity(cls, identity: Json) -> Self:
        """Restore a step for removal from `identity`, as any version of crossboot stored it."""

    def mark_unverified(self) -> Self:
        """Return the step marked as restored from the untrusted in-cluster inventory."""
        return self

    def with_replacements(self, desired_steps: Sequence[Step]) -> Self:
        """Return this prune candidate linked to the `desired_steps` that may own its resource."""
        return self

    def owns_object(self, live: Json) -> bool:
        """Return whether removing the step would delete `live`, a resource of any kind."""
        return False

    def get_removal_role(self, context: StepContext) -> RemovalRole:
        return RemovalRole()

    @abstractmethod
    def observe(self, context: StepContext) -> Observation:
        """Compare the live resource with the desired state, without writing."""

    @abstractmethod
    def apply(self, context: StepContext) -> None:
        """Create or update the resource, after `observe` reported it absent or outdated."""

    @abstractmethod
    def observe_removal(self, context: StepContext) -> Observation:
        """Return `ABSENT` if no managed resource exists, and `PRESENT` if it may be deleted."""

    @abstractmethod
    def remove(self, context: StepContext) -> None:
        """Delete the resource, after `observe_removal` returned `PRESENT`."""
