"""Generates the JSON Schema of the documents from their pydantic models."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from crossboot.documents.fleet import Fleet
from crossboot.stacks.registry import (
    API_GROUP_BY_KIND,
    RESERVED_API_GROUPS,
    STACK_API_VERSION,
    STACK_KINDS,
    load_stack_class,
)
from crossboot.values import Json

SECRET_REFERENCE_DESCRIPTIONS = {
    "secretsManager": "The name or ARN of a secret in AWS Secrets Manager.",
    "ssm": "The name of a parameter in AWS Systems Manager Parameter Store.",
    "env": "The name of an environment variable. Only for local commands.",
    "file": "The path of a file. Only for local commands.",
    "key": "The key to read, if the value is a JSON object.",
}


class _EditorSchemaGenerator(GenerateJsonSchema):
    """Accepts the types that an editor infers: `version: 1.30` is a number, and `iam:` null."""

    def str_schema(self, schema: Any) -> Json:
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def model_schema(self, schema: Any) -> Json:
        result = super().model_schema(schema) | {"type": ["object", "null"]}
        # A stack may be a partial overlay of an earlier document, so no field is required.
        if schema["cls"].__module__ != Fleet.__module__:
            result.pop("required", None)
        return result

    def generate_inner(self, schema: Any) -> Json:
        result = super().generate_inner(schema)
        # A secret reference is not a model, so it has no fields to take descriptions from.
        if result.get("properties", {}).keys() == SECRET_REFERENCE_DESCRIPTIONS.keys():
            properties = {
                name: {"description": SECRET_REFERENCE_DESCRIPTIONS[name], **property_schema}
                for name, property_schema in result["properties"].items()
            }
            return result | {"properties": properties}
        return result

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def build_json_schema() -> Json:
    """Return the schema, which also accepts any Kubernetes manifest that is not a stack."""
    models: dict[str, type[BaseModel]] = {
        "Fleet": Fleet,
        **{kind: load_stack_class(kind) for kind in STACK_KINDS},
    }
    references, definitions = models_json_schema(
        [(model, "validation") for model in models.values()],
        schema_generator=_EditorSchemaGenerator,
    )
    model_rules = [
        _build_conditional(
            {
                "apiVersion": {"const": f"{API_GROUP_BY_KIND[kind]}/{STACK_API_VERSION}"},
                "kind": {"const": kind},
            },
            references[model, "validation"],
        )
        for kind, model in models.items()
    ]
    kind_rules = [_build_kind_rule(group) for group in RESERVED_API_GROUPS]
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": "A crossboot document",
        "type": ["object", "null"],
        "required": ["apiVersion", "kind"],
        "properties": {
            "apiVersion": {"type": "string", "description": "The API group and version."},
            "kind": {"type": "string", "description": "The kind of the document."},
        },
        "allOf": [*model_rules, *kind_rules],
        **definitions,
    }


def _build_kind_rule(group: str) -> Json:
    """Return a rule that allows only the known kinds in the API group `group`."""
    kinds = [kind for kind, kind_group in API_GROUP_BY_KIND.items() if kind_group == group]
    return _build_conditional(
        {"apiVersion": {"const": f"{group}/{STACK_API_VERSION}"}},
        {"properties": {"kind": {"enum": kinds, "description": f"A kind in {group}."}}},
    )


def _build_conditional(properties: Json, then: Json) -> Json:
    condition = {"type": "object", "properties": properties, "required": list(properties)}
    return {"if": condition, "then": then}
