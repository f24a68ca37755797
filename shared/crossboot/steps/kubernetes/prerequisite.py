"""Wait for an object that crossboot does not manage, such as a Secret or a Crossplane CRD."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from crossboot.objects import ObjectRef
from crossboot.packages import Package
from crossboot.reasons import Reason
from crossboot.steps.check import Check
from crossboot.steps.kubernetes.health import observe_health
from crossboot.steps.kubernetes.packages import CROSSPLANE_CRDS
from crossboot.steps.step import Observation, report_progressing
from crossboot.values import Json, get_nested, omit_empty

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext


@dataclass(frozen=True, kw_only=True)
class Prerequisite(Check):
    kind = "Prerequisite"

    # A partial manifest: apiVersion, kind, name, namespace and, for a package, `spec.package`.
    target: Json

    @property
    def id(self) -> str:
        return f"Prerequisite/{ObjectRef.from_manifest(self.target)}"

    def to_spec(self) -> Json:
        return omit_empty(target=self.target)

    def to_identity(self) -> Json:
        return {"target": self.target}

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls(target=identity["target"])

    def observe(self, context: StepContext) -> Observation:
        ref = ObjectRef.from_manifest(self.target)
        if live := context.kubernetes.get_object(ref) or self._find_package_by_repository(context):
            return observe_health(context, live)
        if ref.name in CROSSPLANE_CRDS:
            return report_progressing(
                Reason.NO_CROSSPLANE, "Crossplane is not installed in the cluster"
            )
        return report_progressing(Reason.AWAITED, f"{ref} does not exist")

    def apply(self, context: StepContext) -> None:
        raise AssertionError("a prerequisite is never absent or outdated")

    def _find_package_by_repository(self, context: StepContext) -> Json | None:
        """Return an installed package from the target's repository, whatever its name is.

        Crossplane keeps the name of a package that is already installed from that repository.
        """
        if (reference := get_nested(self.target, "spec", "package")) is None:
            return None
        repository_path = Package.parse_reference(reference).path
        for live in context.kubernetes.list_objects(self.target["apiVersion"], self.target["kind"]):
            if Package.parse_reference(live["spec"]["package"]).path == repository_path:
                return live
        return None
