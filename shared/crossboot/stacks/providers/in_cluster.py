"""Renders the Helm and Kubernetes providers, which manage the cluster that they run in."""

from typing import Annotated

from pydantic import Field

from crossboot.documents.model import JsonValues, build_pattern_validator
from crossboot.stacks.providers.aws_role import AwsFields, build_pod_role, is_on_fargate
from crossboot.stacks.providers.provider import (
    ProviderDefinition,
    ProviderInstallation,
    ProviderSpec,
    ProviderStack,
    SecretFields,
)
from crossboot.stacks.stack import RenderContext, build_object_step
from crossboot.steps.step import Step
from crossboot.values import Json

HELM = ProviderDefinition(
    "helm",
    "helm.m.crossplane.io/v1beta1",
    namespaced_from=1,
)
KUBERNETES = ProviderDefinition(
    "kubernetes",
    "kubernetes.m.crossplane.io/v1alpha1",
    namespaced_from=1,
)
RBAC_API_GROUP = "rbac.authorization.k8s.io"
ECR_PULL_ACTIONS = [
    "ecr:BatchCheckLayerAvailability",
    "ecr:BatchGetImage",
    "ecr:GetDownloadUrlForLayer",
]
RepositoryArn = Annotated[
    str, build_pattern_validator(r"arn:[a-z-]+:ecr:.+:repository/.+", "a repository's ARN")
]


class KubernetesProviderStack(ProviderStack):
    """Installs provider-kubernetes and binds its ServiceAccount to cluster-admin."""

    def render_provider_steps(self, context: RenderContext) -> list[Step]:
        installation = self.build_installation(KUBERNETES, context)
        return [
            *installation.steps,
            *_render_cluster_admin_access(self, KUBERNETES, context, installation),
        ]


class EcrAccess(AwsFields):
    enabled: bool = Field(
        default=False,
        description="Whether to create an IAM role with which the provider pulls charts from ECR.",
    )
    ecr_repository_arns: list[RepositoryArn] = Field(
        default_factory=list,
        description="The ARNs of the ECR repositories from which the role can pull.",
    )

    def build_policy(self) -> Json:
        statements: list[Json] = [
            {"Effect": "Allow", "Action": "ecr:GetAuthorizationToken", "Resource": "*"}
        ]
        if self.ecr_repository_arns:
            statements.append(
                {
                    "Effect": "Allow",
                    "Action": ECR_PULL_ACTIONS,
                    "Resource": self.ecr_repository_arns,
                }
            )
        return {"Version": "2012-10-17", "Statement": statements}


class HelmSpec(ProviderSpec, SecretFields):
    """Configures provider-helm. As in hops-ops, the Secret fields are accepted and ignored."""

    external_secret: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with hops-ops, and ignored."
    )
    aws: EcrAccess = Field(
        default_factory=EcrAccess, description="An IAM role for pulling charts from ECR."
    )


class HelmProviderStack(ProviderStack):
    """Installs provider-helm and binds its ServiceAccount to cluster-admin."""

    spec: HelmSpec = Field(
        default_factory=HelmSpec, description="The configuration of this HelmProviderStack."
    )

    def render_provider_steps(self, context: RenderContext) -> list[Step]:
        aws = self.spec.aws
        if not aws.enabled:
            installation = self.build_installation(HELM, context)
            return [
                *installation.steps,
                *_render_cluster_admin_access(self, HELM, context, installation),
            ]
        name = f"{context.name}-{self.metadata.name}-helm-ecr"
        policies = {"pull-ecr-charts": aws.build_policy()}
        role = build_pod_role(
            context,
            name,
            aws,
            self.add_ownership_labels(self.spec.tags),
            use_irsa=is_on_fargate(context),
            inline_policies=policies,
        )
        installation = self.build_installation(HELM, context, role.identity)
        return [
            *role.render_steps(context, installation),
            *_render_cluster_admin_access(self, HELM, context, installation),
        ]


def _render_cluster_admin_access(
    stack: ProviderStack,
    provider: ProviderDefinition,
    context: RenderContext,
    installation: ProviderInstallation,
) -> list[Step]:
    """Return a cluster-admin binding for the provider's pods, and configs that use it."""
    service_account = installation.service_account.ref
    binding = build_object_step(
        f"{RBAC_API_GROUP}/v1",
        "ClusterRoleBinding",
        f"{stack.get_provider_config_name(context)}-{provider.key}-admin",
        roleRef={"apiGroup": RBAC_API_GROUP, "kind": "ClusterRole", "name": "cluster-admin"},
        subjects=[
            {
                "kind": service_account.kind,
                "name": service_account.name,
                "namespace": service_account.namespace,
            }
        ],
    )
    config_spec = {"credentials": {"source": "InjectedIdentity"}}
    return [binding, *stack.build_provider_configs(provider, context, config_spec)]
