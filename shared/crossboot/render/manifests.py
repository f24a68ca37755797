"""Validate plain Kubernetes manifests, and convert them to steps."""

import base64
import re
from collections.abc import Iterator

from crossboot.documents.document import Document
from crossboot.documents.model import (
    LABEL_FORMAT_DESCRIPTION,
    LABEL_KEY_PATTERN,
    LABEL_VALUE_PATTERN,
    PLACEHOLDER_PATTERN,
)
from crossboot.documents.variables import list_variables
from crossboot.errors import Diagnostic
from crossboot.objects import ObjectRef
from crossboot.packages import PACKAGE_GROUP, PACKAGE_GROUP_KINDS
from crossboot.secrets import SecretRef
from crossboot.steps.kubernetes.object import Object
from crossboot.values import FieldPath, Json, get_nested, iter_leaves, omit_empty
from crossboot.yaml_reader import UnquotedScalar, resolve_scalars

# Fields that `kubectl get -o yaml` adds. The last-applied annotation may contain Secret values.
SERVER_MANAGED_FIELDS = [
    "creationTimestamp",
    "generation",
    "managedFields",
    "resourceVersion",
    "selfLink",
    "uid",
]
LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"
IDENTITY_FIELD_PATTERN = re.compile(r".*(I[Dd]|A[Rr][Nn]|[eE]mail)|.*[/-](id|arn|service-account)")
API_VERSION_PATTERN = re.compile(r"([a-z0-9.-]+/)?[a-z0-9]+")
# The API groups in which LABEL_FIELDS under `spec` are known to be Kubernetes labels.
POD_GROUPS = ("", "apps", "batch", PACKAGE_GROUP)
LABEL_FIELDS = ("labels", "annotations", "matchLabels", "nodeSelector", "selector")


def normalize_manifest(body: Json) -> Json:
    result: Json = resolve_scalars({key: value for key, value in body.items() if key != "status"})
    metadata = {
        key: value for key, value in result["metadata"].items() if key not in SERVER_MANAGED_FIELDS
    }
    annotations = {
        key: value
        for key, value in (metadata.pop("annotations", None) or {}).items()
        if key != LAST_APPLIED_ANNOTATION
    }
    return result | {"metadata": omit_empty(**metadata, annotations=annotations)}


def build_manifest_step(manifest: Json) -> Object:
    if ObjectRef.from_manifest(manifest).group_kind != "Secret":
        return Object(manifest=manifest)
    data = {key: base64.b64decode(text or "") for key, text in (manifest.get("data") or {}).items()}
    data |= {key: (text or "").encode() for key, text in (manifest.get("stringData") or {}).items()}
    return Object(
        manifest={
            key: value for key, value in manifest.items() if key not in ("data", "stringData")
        },
        secrets={key: SecretRef("inline", inline=value) for key, value in data.items()},
    )


def validate_manifest(document: Document) -> Iterator[Diagnostic]:
    """Yield errors that the API server would report only midway through an apply, or never."""
    body = document.body
    if not API_VERSION_PATTERN.fullmatch(body["apiVersion"]):
        yield document.build_diagnostic(
            ("apiVersion",), "must be an API version, such as v1 or apps/v1"
        )
    if not re.fullmatch(r"[A-Za-z0-9]+", document.kind):
        yield document.build_diagnostic(("kind",), "must be letters and digits")
    for key, expected_type in (
        ("name", str),
        ("namespace", str),
        ("labels", dict),
        ("annotations", dict),
    ):
        yield from _check_string_values(
            document, ("metadata", key), body["metadata"].get(key), expected_type
        )
    yield from _check_labels(document)
    for key in ("name", "namespace"):
        name = str(body["metadata"].get(key) or "")
        if re.search(r"[/%\s<>]|^\.\.?$", name) and "${cluster." not in name:
            message = "is not a valid name. It cannot be . or .., or contain /, %, <, > or spaces"
            yield document.build_diagnostic(("metadata", key), message)
    group_kind = ObjectRef(body["apiVersion"], document.kind, "").group_kind
    if group_kind in ("Secret", "ConfigMap"):
        for key in ("data", "stringData"):
            yield from _check_string_values(document, (key,), body.get(key), dict)
    if group_kind == "Secret" and isinstance(body.get("data"), dict):
        yield from _check_base64_data(document)
    if group_kind in PACKAGE_GROUP_KINDS and type(get_nested(body, "spec", "package")) is not str:
        yield document.build_diagnostic(("spec", "package"), "is required, as text")
    yield from _check_placeholders(document)


def _check_string_values(
    document: Document, path: FieldPath, value: object, expected_type: type
) -> Iterator[Diagnostic]:
    if value is None:
        return
    if not isinstance(value, expected_type):
        yield document.build_diagnostic(
            path, "must be a map" if expected_type is dict else "must be text"
        )
    elif isinstance(value, UnquotedScalar):
        yield document.build_diagnostic(
            path, "must be text, but reads as a number or boolean. Quote it"
        )
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _check_string_values(document, (*path, key), item, str)


def _check_labels(document: Document) -> Iterator[Diagnostic]:
    """Validate the labels and annotations of the object, its templates and its selectors."""
    for path, value in iter_leaves(document.body):
        is_top_level = len(path) == 3 and path[0] == "metadata"
        is_nested = len(path) > 2 and path[0] == "spec" and document.group in POD_GROUPS
        if not (is_top_level or is_nested) or path[-2] not in LABEL_FIELDS or value is None:
            continue
        if is_nested:
            yield from _check_string_values(document, path, value, str)
        is_label = path[-2] != "annotations"
        # An annotation's prefix may contain uppercase letters.
        if not re.fullmatch(LABEL_KEY_PATTERN, str(path[-1]), 0 if is_label else re.IGNORECASE):
            yield document.build_diagnostic(path, f"must be a key of {LABEL_FORMAT_DESCRIPTION}")
        elif is_label and not (
            list_variables(str(value)) or re.fullmatch(LABEL_VALUE_PATTERN, str(value))
        ):
            yield document.build_diagnostic(path, f"must be {LABEL_FORMAT_DESCRIPTION}")


def _check_base64_data(document: Document) -> Iterator[Diagnostic]:
    for key, value in document.body["data"].items():
        try:
            base64.b64decode(re.sub(r"[\r\n]", "", str(value or "")), validate=True)
        except ValueError:
            yield document.build_diagnostic(
                ("data", key), "is not base64. Plain text goes under stringData"
            )


def _check_placeholders(document: Document) -> Iterator[Diagnostic]:
    is_crossplane = document.group.endswith(("crossplane.io", "upbound.io"))
    if is_crossplane or document.kind == "ServiceAccount":
        for path, value in iter_leaves(document.body):
            is_identity = IDENTITY_FIELD_PATTERN.fullmatch(str(path[-1])) and isinstance(value, str)
            if is_identity and value and PLACEHOLDER_PATTERN.search(value):
                yield document.build_diagnostic(path, "is a placeholder. Write the real value")
