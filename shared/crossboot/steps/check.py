"""Define the base class of steps that create no resource, and so have nothing to remove."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from crossboot.steps.step import ABSENT, Observation, Step

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext


@dataclass(frozen=True, kw_only=True)
class Check(Step):
    def observe_removal(self, context: StepContext) -> Observation:
        return ABSENT

    def remove(self, context: StepContext) -> None:
        return None
