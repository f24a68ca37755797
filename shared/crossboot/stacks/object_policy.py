"""Defines the ObjectPolicy document, which renders to no step and is never sent to a cluster."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from crossboot.documents.model import DocumentModel, build_pattern_validator
from crossboot.stacks.stack import RenderContext, Stack, StackSpec
from crossboot.steps.kubernetes import policy
from crossboot.steps.step import Step

IDENTITY_POINTERS = (
    "/apiVersion",
    "/kind",
    "/metadata",
    "/metadata/name",
    "/metadata/namespace",
)


def parse_json_pointer(pointer: str) -> tuple[str, ...]:
    return tuple(key.replace("~1", "/").replace("~0", "~") for key in pointer.split("/")[1:])


def _validate_json_pointer(pointer: str) -> str:
    if not re.fullmatch(r"(/([^/~]|~[01])+)+", pointer):
        raise ValueError(
            "must be a JSON pointer, such as /spec/replicas. In a key, write / as ~1 and ~ as ~0"
        )
    if "*" in pointer.split("/"):
        raise ValueError("cannot contain the wildcard *. Write one pointer per key or list index")
    if pointer in IDENTITY_POINTERS:
        raise ValueError("identifies the object, so it cannot be ignored")
    return pointer


def _validate_group(group: str) -> str:
    if re.fullmatch(r"core|v[0-9]+((alpha|beta)[0-9]+)?", group):
        raise ValueError('must be an API group, such as apps. Write "" for the core group')
    return group


def _validate_kind(kind: str) -> str:
    if kind[0].islower():
        raise ValueError("is case-sensitive. Write it as in a manifest, such as Deployment")
    return kind


def _validate_expression(expression: str) -> str:
    from crossboot.expressions import compile_expression

    compile_expression(expression)
    return expression


Expression = Annotated[str, AfterValidator(_validate_expression)]
NamePattern = Annotated[str, Field(min_length=1)]


class Target(DocumentModel):
    """Selects objects. Each field is a pattern, in which `*`, `?` and `[...]` are wildcards."""

    group: Annotated[
        str,
        build_pattern_validator(r"[^/]*", "an API group, with no version"),
        AfterValidator(_validate_group),
    ] = Field(default="*", description='The API group, or "" for the core group. Defaults to any.')
    kind: Annotated[NamePattern, AfterValidator(_validate_kind)] = Field(
        description="The kind of the objects."
    )
    name: NamePattern = Field(default="*", description="The name of the objects. Defaults to any.")
    namespace: str = Field(
        default="*", description="The namespace of the objects. Defaults to any, or none."
    )


class HealthCheckFields(DocumentModel):
    """Defines health with CEL expressions, whose variables are the object's top-level fields."""

    current: Expression = Field(description="A CEL expression that is true if the object is ready.")
    failed: Expression | None = Field(
        default=None, description="A CEL expression that is true if the object has failed."
    )
    in_progress: Expression | None = Field(
        default=None,
        description="A CEL expression that is true while the object is neither ready nor failed.",
    )


class ObjectPolicySpec(StackSpec):
    target: Target = Field(description="The objects to which the policy applies.")
    ignore_differences: list[Annotated[str, AfterValidator(_validate_json_pointer)]] = Field(
        default_factory=list,
        description="JSON pointers to fields that are set at creation, and then left unchanged.",
    )
    health_check: HealthCheckFields | None = Field(
        default=None, description="Replaces the built-in health check of the objects."
    )
    prune: bool = Field(
        default=True,
        description="If false, an object that leaves the documents is released and not deleted.",
    )

    @model_validator(mode="after")
    def _reject_dependencies(self) -> Self:
        if self.depends_on:
            raise ValueError("an ObjectPolicy has no steps that could wait. Remove dependsOn")
        return self


class ObjectPolicy(Stack):
    """Adjusts drift detection, health and pruning for matching objects, also inside releases."""

    spec: ObjectPolicySpec = Field(description="The configuration of this ObjectPolicy.")

    def render_steps(self, context: RenderContext) -> list[Step]:
        return []

    def render_policies(self) -> list[policy.ObjectPolicy]:
        spec, target, check = self.spec, self.spec.target, self.spec.health_check
        object_policy = policy.ObjectPolicy(
            name=self.metadata.name,
            group_pattern=target.group,
            kind_pattern=target.kind,
            name_pattern=target.name,
            namespace_pattern=target.namespace,
            ignored_paths=tuple(map(parse_json_pointer, spec.ignore_differences)),
            health_check=(
                policy.HealthCheck(check.current, check.failed, check.in_progress)
                if check
                else None
            ),
            should_prune=spec.prune,
        )
        return [object_policy]
