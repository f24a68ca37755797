"""Renders an AWSProviderStack: the AWS provider family, with an IAM role or a Secret."""

from typing import Literal

from pydantic import Field

from crossboot.documents.model import JsonValues
from crossboot.stacks.providers.aws_role import AwsFields, PolicyArn, build_pod_role, is_on_fargate
from crossboot.stacks.providers.provider import (
    FamilySpec,
    ProviderDefinition,
    ProviderStack,
    SecretFields,
)
from crossboot.stacks.stack import RenderContext, RenderError
from crossboot.steps.step import Step

AWS = ProviderDefinition(
    "aws",
    "aws.m.upbound.io/v1beta1",
    namespaced_from=2,
)


class AwsRoleFields(AwsFields):
    policy_arns: list[PolicyArn] = Field(
        default_factory=list,
        description="The managed policies to attach to the role. The role has none by default.",
    )
    inline_policies: dict[str, JsonValues] = Field(
        default_factory=dict, description="The role's inline policy documents, by policy name."
    )


class AwsSpec(FamilySpec, SecretFields):
    aws: AwsRoleFields = Field(
        default_factory=AwsRoleFields, description="The provider's IAM role."
    )
    source: Literal["PodIdentity", "IRSA", "Secret"] | None = Field(
        default=None,
        description=(
            "The credentials source. Defaults to Secret if `secretName` is set, IRSA on "
            "Fargate, and otherwise PodIdentity."
        ),
    )


class AWSProviderStack(ProviderStack):
    """Installs the AWS provider family with its credentials and provider configs."""

    spec: AwsSpec = Field(
        default_factory=AwsSpec, description="The configuration of this AWSProviderStack."
    )

    def render_provider_steps(self, context: RenderContext) -> list[Step]:
        service_account_name = context.build_resource_name("-crossplane-aws")
        if self.spec.source == "Secret" or (self.spec.secret_name and self.spec.source is None):
            return self._render_with_secret(context, service_account_name)
        return self._render_with_role(context, service_account_name)

    @property
    def _has_policies(self) -> bool:
        return bool(self.spec.aws.policy_arns or self.spec.aws.inline_policies)

    def _render_with_secret(self, context: RenderContext, service_account_name: str) -> list[Step]:
        if self._has_policies:
            raise RenderError(
                ("spec", "aws"), "has policies, but no role is created with the source Secret"
            )
        config_spec = {"credentials": self.spec.build_secret_credentials(context)}
        installation = self.build_installation(
            AWS, context, service_account_name=service_account_name
        )
        return [*installation.steps, *self.build_provider_configs(AWS, context, config_spec)]

    def _render_with_role(self, context: RenderContext, service_account_name: str) -> list[Step]:
        spec = self.spec
        if not self._has_policies:
            context.notes.append(
                "The AWS provider's role has no policies. Add them to aws.policyArns."
            )
        pod_role = build_pod_role(
            context,
            f"{context.name}-pod-identity",
            spec.aws,
            self.add_ownership_labels(spec.tags),
            use_irsa=spec.source == "IRSA" if spec.source else is_on_fargate(context),
            policy_arns=tuple(spec.aws.policy_arns),
            inline_policies=spec.aws.inline_policies,
        )
        installation = self.build_installation(
            AWS, context, pod_role.identity, service_account_name=service_account_name
        )
        config_spec = {"credentials": {"source": "IRSA" if pod_role.role.irsa else "PodIdentity"}}
        return [
            *pod_role.render_steps(context, installation),
            *self.build_provider_configs(AWS, context, config_spec),
        ]
