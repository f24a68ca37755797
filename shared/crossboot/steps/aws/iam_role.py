"""An IAM role for one service account of one cluster."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from crossboot.clients.aws.iam import IamRoleClient, RoleDescription
from crossboot.reasons import Reason
from crossboot.steps.aws.oidc_provider import AUDIENCE, build_provider_arn
from crossboot.steps.aws.ownership import has_ownership_tags
from crossboot.steps.kubernetes import drift
from crossboot.steps.step import (
    ABSENT,
    PRESENT,
    READY,
    Observation,
    Step,
    report_blocked,
    report_outdated,
)
from crossboot.values import Json, iter_differences, omit_empty

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

ROLE_PATH = "/crossboot/"


@dataclass(frozen=True, kw_only=True)
class IamRole(Step):
    kind = "IamRole"
    is_external = True

    name: str
    # The cluster's ARN.
    cluster: str
    namespace: str = ""
    service_account: str = ""
    # If True, the role trusts the cluster's OIDC issuer instead of Pod Identity.
    irsa: bool = False
    policy_arns: tuple[str, ...] = ()
    inline_policies: Json = field(default_factory=dict)
    boundary: str | None = None
    tags: dict[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return f"IamRole/{self.name}"

    @property
    def arn(self) -> str:
        _, partition, _, _, account, _ = self.cluster.split(":")
        return f"arn:{partition}:iam::{account}:role{ROLE_PATH}{self.name}"

    def to_spec(self) -> Json:
        return omit_empty(
            name=self.name,
            path=ROLE_PATH,
            trust=self._build_trust_policy("ISSUER"),
            policyArns=list(self.policy_arns),
            inlinePolicies=self.inline_policies,
            permissionsBoundary=self.boundary,
            tags=self.tags,
        )

    def to_identity(self) -> Json:
        return {"name": self.name, "cluster": self.cluster}

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls(name=identity["name"], cluster=identity["cluster"])

    def observe(self, context: StepContext) -> Observation:
        client = self._create_client(context)
        role = client.find_role()
        if role is None:
            return ABSENT
        # The ARN suffices here, since an earlier cluster with this ARN no longer exists.
        is_managed = role.tags.get("crossboot:cluster") == self.cluster
        if role.arn != self.arn or not (is_managed or context.overrides.can_adopt(self.id)):
            return report_blocked(Reason.NOT_MANAGED, f"{role.arn} was not created by crossboot")
        current = _to_fields(role, client.list_attached_policy_arns(), client.get_inline_policies())
        desired_role = self._build_desired_role(context, role)
        desired = _to_fields(desired_role, self.policy_arns, self.inline_policies)
        diff = drift.to_changes(iter_differences(current, desired))
        return report_outdated(diff=tuple(diff)) if diff else READY

    def apply(self, context: StepContext) -> None:
        client = self._create_client(context)
        role = client.find_role()
        desired_role = self._build_desired_role(context, role)
        if role is None:
            description = f"For {self.namespace}/{self.service_account} in {self.cluster}"
            client.create_role(desired_role, ROLE_PATH, description)
        else:
            client.update_role(role, desired_role)
        client.set_policies(self.policy_arns, self.inline_policies)

    def observe_removal(self, context: StepContext) -> Observation:
        return PRESENT if self._has_managed_role(context) else ABSENT

    def remove(self, context: StepContext) -> None:
        if self._has_managed_role(context):
            client = self._create_client(context)
            client.set_policies((), {})
            client.delete_role()

    def _has_managed_role(self, context: StepContext) -> bool:
        role = self._create_client(context).find_role()
        return role is not None and has_ownership_tags(context, self.cluster, role.tags)

    def _build_desired_role(
        self, context: StepContext, current: RoleDescription | None
    ) -> RoleDescription:
        """Keep the tags and the permissions boundary that others added to `current`."""
        # Describing the cluster also proves that the credentials are for its account.
        issuer = context.get_eks_cluster(self.cluster).issuer.removeprefix("https://")
        current_boundary = current.permissions_boundary if current else None
        current_tags = current.tags if current else {}
        return RoleDescription(
            arn=self.arn,
            trust_policy=self._build_trust_policy(issuer),
            permissions_boundary=context.cluster_info.boundary or self.boundary or current_boundary,
            tags=current_tags | self.tags | context.get_ownership_tags(self.cluster),
        )

    def _build_trust_policy(self, issuer: str) -> Json:
        if self.irsa:
            principal = {"Federated": build_provider_arn(self.cluster, issuer)}
            action: str | list[str] = "sts:AssumeRoleWithWebIdentity"
            subject = f"system:serviceaccount:{self.namespace}:{self.service_account}"
            conditions = {f"{issuer}:sub": subject, f"{issuer}:aud": AUDIENCE}
        else:
            principal = {"Service": "pods.eks.amazonaws.com"}
            action = ["sts:AssumeRole", "sts:TagSession"]
            conditions = {
                "aws:RequestTag/eks-cluster-arn": self.cluster,
                "aws:RequestTag/kubernetes-namespace": self.namespace,
                "aws:RequestTag/kubernetes-service-account": self.service_account,
            }
        statement = {
            "Effect": "Allow",
            "Principal": principal,
            "Action": action,
            "Condition": {"StringEquals": conditions},
        }
        return {"Version": "2012-10-17", "Statement": [statement]}

    def _create_client(self, context: StepContext) -> IamRoleClient:
        return IamRoleClient(context.aws, self.cluster.split(":")[3], self.name)


def _to_fields(role: RoleDescription, policy_arns: Iterable[str], inline_policies: Json) -> Json:
    """Return the role's attributes under the field names that a diff shows."""
    return {
        "trust": role.trust_policy,
        "boundary": role.permissions_boundary,
        "tags": role.tags,
        "policyArns": sorted(set(policy_arns)),
        "inlinePolicies": inline_policies,
    }
