"""Adjust drift detection, health and pruning for the objects that match a target."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.steps.step import READY, Observation, State, report_blocked, report_progressing
from crossboot.values import Json, get_nested


@dataclass(frozen=True)
class HealthCheck:
    current: str
    failed: str | None = None
    in_progress: str | None = None

    def observe_health(self, live: Json) -> Observation:
        """Evaluate `in_progress`, `failed` and `current` on `live`, in the same order as Flux."""
        from crossboot.expressions import EvaluationError, compile_expression

        ref = ObjectRef.from_manifest(live)
        observed_generation = get_nested(live, "status", "observedGeneration")
        generation = live["metadata"].get("generation", observed_generation)
        if isinstance(observed_generation, int) and observed_generation != generation:
            message = f"{ref}: its controller has not observed generation {generation}"
            return report_progressing(Reason.NOT_HEALTHY, message)
        for field, expression, state in (
            ("inProgress", self.in_progress, State.PROGRESSING),
            ("failed", self.failed, State.BLOCKED),
            ("current", self.current, State.READY),
        ):
            subject = f"{ref}: healthCheck.{field} ({expression})"
            try:
                if expression and compile_expression(expression).evaluate_object(live):
                    return _report_match(state, f"{subject} is true")
            except EvaluationError as error:
                message = f"{subject} cannot be evaluated yet: {error}"
                return report_progressing(Reason.NOT_HEALTHY, message)
        message = f"{ref}: healthCheck.current ({self.current}) is false"
        return report_progressing(Reason.NOT_HEALTHY, message)


def _report_match(state: State, message: str) -> Observation:
    if state is State.BLOCKED:
        return report_blocked(Reason.FAILED, message)
    return READY if state is State.READY else report_progressing(Reason.NOT_HEALTHY, message)


@dataclass(frozen=True, kw_only=True)
class ObjectPolicy:
    name: str
    group_pattern: str = "*"
    kind_pattern: str = "*"
    name_pattern: str = "*"
    namespace_pattern: str = "*"
    # Parsed JSON pointers. A list index is a string of digits.
    ignored_paths: tuple[tuple[str, ...], ...] = ()
    health_check: HealthCheck | None = None
    should_prune: bool = True

    def matches_object(self, ref: ObjectRef) -> bool:
        """Return whether `ref`, whose namespace is resolved, matches the target."""
        values = (ref.group, ref.kind, ref.name, ref.namespace)
        patterns = (
            self.group_pattern,
            self.kind_pattern,
            self.name_pattern,
            self.namespace_pattern,
        )
        return all(map(fnmatchcase, values, patterns, strict=True))
