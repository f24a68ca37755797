"""An EKS Pod Identity association, which gives one service account its IAM role."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from crossboot.clients.aws import eks_pod_identity
from crossboot.reasons import Reason
from crossboot.steps.aws.ownership import has_ownership_tags
from crossboot.steps.step import (
    ABSENT,
    PRESENT,
    READY,
    Change,
    Observation,
    Step,
    report_blocked,
    report_outdated,
)
from crossboot.values import Json

if TYPE_CHECKING:
    from types_boto3_eks.type_defs import PodIdentityAssociationTypeDef as Association

    from crossboot.steps.context import StepContext


@dataclass(frozen=True, kw_only=True)
class PodIdentity(Step):
    kind = "PodIdentity"

    # The cluster's ARN.
    cluster: str
    namespace: str
    service_account: str
    role_arn: str = ""

    @property
    def id(self) -> str:
        return f"PodIdentity/{self.namespace}/{self.service_account}"

    def to_spec(self) -> Json:
        return {
            "cluster": self.cluster,
            "namespace": self.namespace,
            "serviceAccount": self.service_account,
            "roleArn": self.role_arn,
        }

    def to_identity(self) -> Json:
        return {
            "cluster": self.cluster,
            "namespace": self.namespace,
            "service_account": self.service_account,
        }

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls(
            cluster=identity["cluster"],
            namespace=identity["namespace"],
            service_account=identity["service_account"],
        )

    def owns_object(self, live: Json) -> bool:
        service_account = live.get("namespace"), live.get("serviceAccount")
        return service_account == (self.namespace, self.service_account)

    def observe(self, context: StepContext) -> Observation:
        association = self._find_association(context)
        if association is None:
            return ABSENT
        role_arn = association["roleArn"]
        diff = () if role_arn == self.role_arn else (Change("roleArn", role_arn, self.role_arn),)
        if self._is_managed(context, association):
            return report_outdated(diff=diff) if diff else READY
        if context.overrides.can_adopt(self.id):
            return report_outdated("to be adopted", diff)
        message = f"the service account is already associated with the role {role_arn}"
        return report_blocked(Reason.NOT_MANAGED, message)

    def apply(self, context: StepContext) -> None:
        cluster = context.get_eks_cluster(self.cluster)
        tags = context.get_ownership_tags(self.cluster)
        association = self._find_association(context)
        if association is None:
            eks_pod_identity.create_association(
                cluster, self.namespace, self.service_account, self.role_arn, tags
            )
        elif self._is_managed(context, association):
            association_id = association["associationId"]
            eks_pod_identity.set_association_role(cluster, association_id, self.role_arn)
        else:
            eks_pod_identity.tag_association(cluster, association["associationArn"], tags)

    def observe_removal(self, context: StepContext) -> Observation:
        association = self._find_association(context)
        return PRESENT if association and self._is_managed(context, association) else ABSENT

    def remove(self, context: StepContext) -> None:
        association = self._find_association(context)
        if association and self._is_managed(context, association):
            cluster = context.get_eks_cluster(self.cluster)
            eks_pod_identity.delete_association(cluster, association["associationId"])

    def _is_managed(self, context: StepContext, association: Association) -> bool:
        return has_ownership_tags(context, self.cluster, association.get("tags"))

    def _find_association(self, context: StepContext) -> Association | None:
        cluster = context.get_eks_cluster(self.cluster)
        return eks_pod_identity.find_association(cluster, self.namespace, self.service_account)
