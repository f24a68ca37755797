"""The cluster's issuer as an IAM identity provider, which IRSA requires."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from crossboot.clients.aws import iam
from crossboot.objects import get_annotation
from crossboot.reasons import Reason
from crossboot.steps.aws.ownership import has_ownership_tags
from crossboot.steps.step import ABSENT, PRESENT, READY, Observation, Step, report_blocked
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

AUDIENCE = "sts.amazonaws.com"
ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"


def build_provider_arn(cluster_arn: str, issuer: str) -> str:
    _, partition, _, _, account, _ = cluster_arn.split(":")
    return f"arn:{partition}:iam::{account}:oidc-provider/{issuer.removeprefix('https://')}"


@dataclass(frozen=True, kw_only=True)
class OidcProvider(Step):
    kind = "OidcProvider"
    is_external = True

    # The cluster's ARN.
    cluster: str

    @property
    def id(self) -> str:
        return "OidcProvider"

    @property
    def is_shared(self) -> bool:
        return True

    def to_spec(self) -> Json:
        return {"cluster": self.cluster, "audience": AUDIENCE}

    def to_identity(self) -> Json:
        return {"cluster": self.cluster}

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls(cluster=identity["cluster"])

    def observe(self, context: StepContext) -> Observation:
        provider = iam.find_oidc_provider(context.aws, self._region, self._get_arn(context))
        if provider is None:
            return ABSENT
        if AUDIENCE not in provider.audiences:
            message = f"the cluster's OIDC provider lacks the audience {AUDIENCE}"
            return report_blocked(Reason.AWS_REFUSED, message)
        return READY

    def apply(self, context: StepContext) -> None:
        provider = iam.OidcProviderDescription([AUDIENCE], context.get_ownership_tags(self.cluster))
        issuer = context.get_eks_cluster(self.cluster).issuer
        iam.create_oidc_provider(context.aws, self._region, issuer, provider)

    def observe_removal(self, context: StepContext) -> Observation:
        provider = iam.find_oidc_provider(context.aws, self._region, self._get_arn(context))
        if provider is None or not has_ownership_tags(context, self.cluster, provider.tags):
            return ABSENT
        if context.api is None or self.id in context.overrides.destroy:
            return PRESENT
        for account in context.api.list_objects("v1", "ServiceAccount", full=False):
            uses_irsa = get_annotation(account, ROLE_ANNOTATION)
            if uses_irsa and not context.is_pending_deletion(account):
                name = f"{account['metadata']['namespace']}/{account['metadata']['name']}"
                message = f"the service account {name} depends on the OIDC provider"
                return report_blocked(Reason.WOULD_DESTROY, message)
        return PRESENT

    def remove(self, context: StepContext) -> None:
        iam.delete_oidc_provider(context.aws, self._region, self._get_arn(context))

    @property
    def _region(self) -> str:
        return self.cluster.split(":")[3]

    def _get_arn(self, context: StepContext) -> str:
        issuer = context.cluster_info.issuer or context.get_eks_cluster(self.cluster).issuer
        return build_provider_arn(self.cluster, issuer)
