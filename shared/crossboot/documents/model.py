"""The base model and field types of documents, and conversion of their validation errors."""

import difflib
import re
from collections.abc import Iterable
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from crossboot.documents.document import Document
from crossboot.documents.variables import list_variables
from crossboot.errors import Diagnostic, InvalidInputError
from crossboot.names import DNS_LABEL, is_loopback
from crossboot.secrets import SecretRef
from crossboot.values import Json, omit_empty
from crossboot.yaml_reader import resolve_scalars

PLACEHOLDER_PATTERN = re.compile(
    r"<[^<>]+>|^(ENTER|INSERT|YOUR)[ _-]|^((REPLACE|CHANGE)[ _-]?ME|TODO)$|^\s*$", re.IGNORECASE
)
SOURCES = ("secretsManager", "ssm", "env", "file")
LABEL_NAME = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
LABEL_KEY_PATTERN = rf"(?a)({DNS_LABEL}(\.{DNS_LABEL})*/)?{LABEL_NAME}"
LABEL_VALUE_PATTERN = rf"(?a)({LABEL_NAME})?"
LABEL_FORMAT_DESCRIPTION = (
    "at most 63 letters, digits, -, _ and ., with a letter or digit at each end"
)


class DocumentModel(BaseModel):
    """The base of all document models. Fields are camelCase in YAML, and null means unset."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", frozen=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data is None else data
        field_names = {field.alias for field in cls.model_fields.values()}
        if cls.model_config["extra"] != "forbid":
            return {key: value for key, value in data.items() if value is not None}
        # Replace an unknown field's value with a suggestion, which pydantic copies to the error.
        return {
            str(key): value if key in field_names else format_suggestion(key, map(str, field_names))
            for key, value in data.items()
            if value is not None or key not in field_names
        }


def format_suggestion(word: str, candidates: Iterable[str], cutoff: float = 0.6) -> str:
    candidates_by_lowercase = {name.lower(): name for name in candidates}
    matches = difflib.get_close_matches(word.lower(), candidates_by_lowercase, n=1, cutoff=cutoff)
    return f' Did you mean "{candidates_by_lowercase[matches[0]]}"?' if matches else ""


def build_pattern_validator(pattern: str, description: str) -> AfterValidator:
    """Return a validator for `pattern`. Text with a variable is validated after substitution."""

    def validate_text(text: str) -> str:
        if not list_variables(text) and not re.fullmatch(pattern, text):
            raise ValueError(f"must be {description}")
        return text

    return AfterValidator(validate_text)


def reject_placeholder(text: str) -> str:
    if PLACEHOLDER_PATTERN.search(text):
        raise ValueError("is a placeholder. Write the real value")
    return text


def validate_url(text: str, schemes: tuple[str, ...]) -> str:
    """Return `text`, stripped, if it uses one of `schemes` or is an http URL on loopback."""
    parts = urlsplit(text.strip())
    if "@" in parts.netloc:
        raise ValueError("must not contain credentials. Use a secret reference")
    is_allowed = parts.scheme in schemes or (parts.scheme == "http" and is_loopback(text))
    if not (is_allowed and parts.hostname) or re.search(r"\s", text.strip()):
        raise ValueError(f"must be a URL that starts with {':// or '.join(schemes)}://")
    return text.strip()


def _parse_secret_ref(value: Any) -> SecretRef:
    if isinstance(value, SecretRef):
        return value
    if isinstance(value, str):
        return SecretRef("inline", inline=value.encode())
    sources = [key for key in value if key != "key"] if isinstance(value, dict) else []
    if len(sources) != 1 or sources[0] not in SOURCES:
        suggestion = format_suggestion(sources[0], SOURCES) if len(sources) == 1 else ""
        raise ValueError(f"must contain exactly one of {', '.join(SOURCES)}.{suggestion}")
    if not all(isinstance(item, str) and item for item in value.values()):
        raise ValueError(f"{sources[0]} and key must be text")
    return SecretRef(sources[0], str(value[sources[0]]), value.get("key") and str(value["key"]))


def _serialize_secret_ref(reference: SecretRef) -> Json | str:
    if reference.source == "inline":
        return reference.inline.decode()
    return {reference.source: reference.name, **omit_empty(key=reference.key)}


_REFERENCE_SCHEMA = {
    "type": ["object", "string"],
    "properties": {name: {"type": "string"} for name in (*SOURCES, "key")},
    "additionalProperties": False,
}

# Manifest fragments and Helm values, whose scalars are typed as in kubectl and Helm.
JsonValues = Annotated[Json, BeforeValidator(resolve_scalars)]
SecretField = Annotated[
    SecretRef,
    PlainValidator(_parse_secret_ref),
    PlainSerializer(_serialize_secret_ref),
    WithJsonSchema(_REFERENCE_SCHEMA),
]
# An ID, ARN or address. Placeholders such as `<id>` are rejected.
Identifier = Annotated[str, AfterValidator(reject_placeholder)]
DnsLabel = Annotated[
    str,
    build_pattern_validator(
        rf"(?=.{{1,63}}$){DNS_LABEL}", "at most 63 lower-case letters, digits and -"
    ),
]
ObjectName = Annotated[
    str,
    build_pattern_validator(
        rf"(?=.{{1,253}}$){DNS_LABEL}(\.{DNS_LABEL})*", "lower-case letters, digits, - and ."
    ),
]
Labels = dict[
    Annotated[
        str, build_pattern_validator(LABEL_KEY_PATTERN, f"a key of {LABEL_FORMAT_DESCRIPTION}")
    ],
    Annotated[str, build_pattern_validator(LABEL_VALUE_PATTERN, LABEL_FORMAT_DESCRIPTION)],
]
ClusterName = Annotated[
    Identifier,
    build_pattern_validator(
        r"(?a)[0-9A-Za-z][\w.-]{0,99}", "at most 100 letters, digits, -, _ and ."
    ),
]
AccountId = Annotated[str, build_pattern_validator(r"[0-9]{12}", "an account id of 12 digits")]
Region = Annotated[
    str, build_pattern_validator(r"[a-z]{2,4}(-[a-z]+)+-[0-9]+", "a region, such as eu-west-1")
]
Quantity = Annotated[
    str,
    build_pattern_validator(
        r"[0-9]*\.?[0-9]+([mkMGTPE]|[KMGTPE]i)?", "a quantity, such as 100m, 2 or 256Mi"
    ),
]


def validate_document[M: BaseModel](
    model: type[M], document: Document, body: Json | None = None
) -> M:
    """Validate `body` (default: `document.body`), and locate errors in `document`."""
    try:
        return model.model_validate(document.body if body is None else body)
    except ValidationError as error:
        raise InvalidInputError(
            _convert_validation_error(document, detail) for detail in error.errors()
        ) from None


def _convert_validation_error(document: Document, error: ErrorDetails) -> Diagnostic:
    path = tuple(key for key in error["loc"] if key != "[key]")
    match error["type"]:
        case "extra_forbidden":
            message = f"unknown field.{error['input']}"
        case "missing":
            message = "is required"
        case "model_type" | "dict_type":
            message = "must be a map"
        case "list_type" | "tuple_type":
            message = "must be a list"
        case "string_type":
            message = "must be text"
        case "bool_parsing" | "bool_type":
            message = "must be true or false"
        case _:
            message = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return document.build_diagnostic(path, message)
