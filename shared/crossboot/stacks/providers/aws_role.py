"""Builds the IAM role of a provider's pods, using EKS Pod Identity or IRSA."""

from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, Field

from crossboot.cluster import Compute
from crossboot.documents.model import (
    AccountId,
    ClusterName,
    DocumentModel,
    JsonValues,
    Region,
    build_pattern_validator,
    reject_placeholder,
)
from crossboot.names import to_role_name
from crossboot.stacks.providers import provider
from crossboot.stacks.stack import RenderContext
from crossboot.steps.aws.addon import Addon
from crossboot.steps.aws.iam_role import IamRole
from crossboot.steps.aws.oidc_provider import ROLE_ANNOTATION, OidcProvider
from crossboot.steps.aws.pod_credentials import IRSA, POD_IDENTITY, PodCredentials
from crossboot.steps.aws.pod_identity import PodIdentity
from crossboot.steps.step import Step
from crossboot.values import Json

PolicyArn = Annotated[
    str,
    AfterValidator(reject_placeholder),
    build_pattern_validator(
        r"arn:[a-z-]+:iam::(aws|[0-9]{12}):policy/[\w+=,.@/-]+", "the ARN of an IAM policy"
    ),
]


class AwsFields(DocumentModel):
    cluster_name: ClusterName | None = Field(
        default=None, description="The EKS cluster's name, for a local command run without it."
    )
    account_id: AccountId | None = Field(
        default=None,
        description="The cluster's AWS account id, for a local command run without it.",
    )
    region: Region | None = Field(
        default=None, description="The cluster's region, for a local command run without it."
    )
    role_prefix: Annotated[
        str, build_pattern_validator(r"[\w+=,.@-]*", "letters, digits and +=,.@-_")
    ] = Field(default="", description="A prefix for the role's name.")
    permissions_boundary: Annotated[
        str, build_pattern_validator(r"|arn:.+:policy/.+", "a policy's ARN")
    ] = Field(default="", description="The ARN of the role's permissions boundary.")
    tags: dict[str, str] = Field(default_factory=dict, description="Additional tags for the role.")
    provider_config_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with hops-ops, and ignored."
    )


@dataclass(frozen=True)
class PodRole:
    role: IamRole

    @property
    def identity(self) -> provider.WorkloadIdentity:
        return provider.WorkloadIdentity({ROLE_ANNOTATION: self.role.arn} if self.role.irsa else {})

    def render_steps(
        self, context: RenderContext, installation: provider.ProviderInstallation
    ) -> list[Step]:
        """Return the IAM steps, the steps of `installation` and a credentials check per Provider.

        The ServiceAccount and Providers depend on the IAM steps, so that no pod starts without a
        role.
        """
        service_account = installation.service_account.ref
        role = replace(
            self.role, namespace=service_account.namespace, service_account=service_account.name
        )
        association = PodIdentity(
            cluster=role.cluster,
            namespace=service_account.namespace,
            service_account=service_account.name,
            role_arn=role.arn,
        )
        iam_steps: list[Step]
        if role.irsa:
            oidc_provider = OidcProvider(cluster=role.cluster)
            iam_steps = [oidc_provider, role.with_dependencies(oidc_provider)]
        else:
            # Auto Mode includes the Pod Identity agent.
            agent_addons = (
                []
                if context.cluster_info.compute is Compute.AUTO
                else [Addon(cluster=role.cluster)]
            )
            iam_steps = [*agent_addons, role, association.with_dependencies(role, *agent_addons)]
        credential_checks = [
            PodCredentials(
                provider=package.ref.name,
                namespace=service_account.namespace,
                variable=IRSA if role.irsa else POD_IDENTITY,
                superseded=association if role.irsa else None,
            ).with_dependencies(package)
            for package in installation.providers
        ]
        dependent_step_ids = {
            step.id for step in (installation.service_account, *installation.providers)
        }
        provider_steps = [
            step.with_dependencies(iam_steps[-1]) if step.id in dependent_step_ids else step
            for step in installation.steps
        ]
        return [*iam_steps, *provider_steps, *credential_checks]


def is_on_fargate(context: RenderContext) -> bool:
    """Return whether Crossplane's pods run on Fargate, which does not support Pod Identity."""
    cluster_info = context.cluster_info
    return cluster_info.compute is Compute.FARGATE or any(
        fnmatchcase(context.crossplane_namespace, pattern)
        for pattern in cluster_info.fargate_namespaces
    )


def build_pod_role(
    context: RenderContext,
    name: str,
    aws: AwsFields,
    tags: dict[str, str],
    *,
    use_irsa: bool,
    policy_arns: tuple[str, ...] = (),
    inline_policies: Json | None = None,
) -> PodRole:
    role_name = to_role_name(aws.role_prefix + name, context.region)
    role = IamRole(
        name=role_name,
        cluster=context.arn,
        irsa=use_irsa,
        policy_arns=policy_arns,
        inline_policies=inline_policies or {},
        boundary=aws.permissions_boundary or None,
        tags=aws.tags | tags | {"Name": role_name},
    )
    return PodRole(role)
