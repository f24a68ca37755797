"""Renders a SecretStack: one Secret whose values are resolved when the step runs."""

from typing import Annotated

from pydantic import Field

from crossboot.documents.fleet import Metadata
from crossboot.documents.model import DnsLabel, ObjectName, SecretField, build_pattern_validator
from crossboot.objects import ObjectRef
from crossboot.stacks.stack import RenderContext, Stack, StackSpec, build_secret_step
from crossboot.steps.step import Step

SecretDataKey = Annotated[
    str, build_pattern_validator(r"[-._a-zA-Z0-9]{1,253}", "letters, digits, -, _ and .")
]


class SecretSpec(StackSpec):
    namespace: DnsLabel | None = Field(
        default=None,
        description=(
            "The namespace of the Secret. Defaults to `metadata.namespace`, or else "
            "Crossplane's namespace."
        ),
    )
    type: str = Field(default="Opaque", description="The type of the Secret.")
    data: Annotated[dict[SecretDataKey, SecretField], Field(min_length=1)] = Field(
        description="A secret reference for each key of the Secret."
    )


class SecretMetadata(Metadata):
    name: ObjectName = Field(description="The name of the Secret.")


class SecretStack(Stack):
    """Creates one Kubernetes Secret from secret references."""

    metadata: SecretMetadata = Field(description="The name and namespace of the Secret.")
    spec: SecretSpec = Field(description="The configuration of this SecretStack.")

    def render_steps(self, context: RenderContext) -> list[Step]:
        return [self.build_step(self.resolve_namespace(context))]

    def resolve_namespace(self, context: RenderContext) -> str:
        return self.spec.namespace or self.metadata.namespace or context.crossplane_namespace

    def build_step(self, namespace: str) -> Step:
        return build_secret_step(self.metadata.name, namespace, self.spec.data, self.spec.type)


def has_secret(context: RenderContext, name: str, namespace: str) -> bool:
    """Return whether a SecretStack or a manifest defines the Secret `namespace`/`name`."""
    stack_secrets = [
        (stack.metadata.name, stack.resolve_namespace(context))
        for stack in context.list_stacks(SecretStack)
    ]
    return (name, namespace) in stack_secrets or context.has_manifest(
        ObjectRef("v1", "Secret", name, namespace)
    )
