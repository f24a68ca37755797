"""Check the Helm values of stacks for secrets that belong in `valuesFrom`."""

import json
import re
from collections.abc import Iterator

from pydantic import BaseModel

from crossboot.credentials import is_credential_key, iter_inline_credentials
from crossboot.documents.document import HELM_VALUES, is_secret_reference
from crossboot.errors import Diagnostic
from crossboot.render.parser import ParsedDocument
from crossboot.stacks.values_from import format_target_path
from crossboot.values import FieldPath, Json, format_field_path

EXAMPLE_REFERENCE = {"secretsManager": "ID"}
SECRETS_MANAGER_KEY_PATTERN = re.compile(r"secrets[-_]?manager", re.IGNORECASE)


def check_secret_references(parsed: ParsedDocument) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each secret reference in Helm values, where it is not resolved."""
    for model, values_path, values in _iter_helm_values(parsed.stack, ()):
        for path, reference in _iter_secret_references(values, ()):
            remediation = _describe_remediation(model, values_path, path, reference)
            message = f"a secret reference would reach the chart as a map. {remediation}"
            yield parsed.document.build_diagnostic((*values_path, *path), message)


def check_inline_credentials(parsed: ParsedDocument) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each credential in Helm values, which a revision would store."""
    for model, values_path, values in _iter_helm_values(parsed.stack, ()):
        for path in dict(iter_inline_credentials(values)):
            remediation = _describe_remediation(model, values_path, path, EXAMPLE_REFERENCE)
            message = f"an inline credential cannot be published. {remediation}"
            yield parsed.document.build_diagnostic((*values_path, *path), message)


def _iter_helm_values(
    model: object, path: FieldPath
) -> Iterator[tuple[BaseModel, FieldPath, Json]]:
    """Yield the parent model, the path and the contents of each Helm values field in `model`."""
    if not isinstance(model, BaseModel):
        return
    for name, field in type(model).model_fields.items():
        value, field_path = getattr(model, name), (*path, field.alias or name)
        if field.alias in HELM_VALUES and isinstance(value, dict):
            yield model, field_path, value
        else:
            yield from _iter_helm_values(value, field_path)


def _iter_secret_references(value: object, path: FieldPath) -> Iterator[tuple[FieldPath, Json]]:
    if isinstance(value, dict) and _is_intended_as_reference(
        reference := _correct_spelling(value), path
    ):
        yield path, reference
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _iter_secret_references(item, (*path, key))


def _correct_spelling(value: Json) -> Json:
    """Return `value` with a key such as `secretsmanager` renamed to `secretsManager`."""
    return {
        "secretsManager" if SECRETS_MANAGER_KEY_PATTERN.fullmatch(str(key)) else key: item
        for key, item in value.items()
    }


def _is_intended_as_reference(value: Json, path: FieldPath) -> bool:
    if not is_secret_reference(value):
        return False
    # `{env: production}` and `{file: /var/log/app}` are ordinary values of many charts.
    is_ambiguous = "env" in value or "file" in value
    return not is_ambiguous or (bool(path) and is_credential_key(str(path[-1])))


def _describe_remediation(
    model: BaseModel, values_path: FieldPath, path: FieldPath, reference: Json
) -> str:
    parent, fields = format_field_path(values_path[:-1]), type(model).model_fields
    if "values_secret_ref" in fields:
        return f"Move it to a Secret on the hub, and name that in {parent}.valuesSecretRef"
    if "values_from" not in fields:
        return "Move it to the agent's Helm values in Console's settings"
    keys = [key for key in path if isinstance(key, str)]
    if len(keys) < len(path):
        return (
            "valuesFrom cannot set an item of a list. Create a Secret with a SecretStack, and "
            "refer to it in the values, for example with secretKeyRef"
        )
    entry = {"targetPath": format_target_path(keys) or "PATH", **reference}
    text = ", ".join(f"{key}: {_format_scalar(str(value))}" for key, value in entry.items())
    return f"Remove it, and add to {parent}: valuesFrom: [{{{text}}}]"


def _format_scalar(text: str) -> str:
    return text if re.fullmatch(r"[\w./-]+", text) else json.dumps(text)
