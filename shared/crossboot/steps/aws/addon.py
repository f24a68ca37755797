"""The EKS add-on that serves Pod Identity."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from crossboot.clients.aws import eks_addons, eks_pod_identity
from crossboot.reasons import Reason
from crossboot.steps.aws.ownership import has_ownership_tags
from crossboot.steps.step import (
    ABSENT,
    PRESENT,
    READY,
    Observation,
    Step,
    report_blocked,
    report_progressing,
)
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext


@dataclass(frozen=True, kw_only=True)
class Addon(Step):
    kind = "Addon"

    # The cluster's ARN.
    cluster: str
    name: str = "eks-pod-identity-agent"

    @property
    def id(self) -> str:
        return f"Addon/{self.name}"

    @property
    def is_shared(self) -> bool:
        return True

    def to_spec(self) -> Json:
        return self.to_identity()

    def to_identity(self) -> Json:
        return {"cluster": self.cluster, "name": self.name}

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls(cluster=identity["cluster"], name=identity["name"])

    def observe(self, context: StepContext) -> Observation:
        addon = eks_addons.find_addon(context.get_eks_cluster(self.cluster), self.name)
        if addon is None:
            return ABSENT
        if addon["status"] == "ACTIVE":
            return READY
        issues = [issue["message"] for issue in addon.get("health", {}).get("issues", ())]
        message = ": ".join([f"the add-on is {addon['status']}", *issues])
        if addon["status"].endswith("_FAILED"):
            return report_blocked(Reason.AWS_REFUSED, message)
        return report_progressing(Reason.AWS_PENDING, message)

    def apply(self, context: StepContext) -> None:
        tags = context.get_ownership_tags(self.cluster)
        eks_addons.create_addon(context.get_eks_cluster(self.cluster), self.name, tags)

    def observe_removal(self, context: StepContext) -> Observation:
        cluster = context.get_eks_cluster(self.cluster)
        addon = eks_addons.find_addon(cluster, self.name)
        if addon is None or not has_ownership_tags(context, self.cluster, addon.get("tags")):
            return ABSENT
        if addon["status"] == "DELETING":
            return report_progressing(Reason.AWS_PENDING, "the add-on is DELETING")
        if self.id in context.overrides.destroy:
            return PRESENT
        for association in eks_pod_identity.list_associations(cluster):
            if not context.is_pending_deletion(dict(association)):
                name = f"{association['namespace']}/{association['serviceAccount']}"
                message = f"the service account {name} depends on the add-on"
                return report_blocked(Reason.WOULD_DESTROY, message)
        return PRESENT

    def remove(self, context: StepContext) -> None:
        eks_addons.delete_addon(context.get_eks_cluster(self.cluster), self.name)
