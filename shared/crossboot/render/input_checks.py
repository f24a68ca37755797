"""Reject likely mistakes in documents that are loaded from files.

These checks never run on a stored revision, which must stay usable when a check is added.
"""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from crossboot.documents.document import Document
from crossboot.documents.model import PLACEHOLDER_PATTERN
from crossboot.documents.variables import check_unknown_variables, substitute_variables
from crossboot.errors import Diagnostic
from crossboot.names import DNS_LABEL
from crossboot.render.dependencies import CROSSPLANE_GROUPS
from crossboot.render.parser import ParsedDocument, parse_documents
from crossboot.render.values_checks import check_secret_references
from crossboot.stacks import registry
from crossboot.values import FieldPath, iter_leaves
from crossboot.yaml_reader import UnquotedScalar

# A pattern, and its description for an error message.
type NameFormat = tuple[str, str]

LABEL_FORMAT = (
    rf"(?=.{{1,63}}$){DNS_LABEL}",
    "at most 63 lower-case letters, digits and -, with a letter or digit at each end",
)
SUBDOMAIN_FORMAT = (
    rf"(?=.{{1,253}}$){DNS_LABEL}(\.{DNS_LABEL})*",
    "at most 253 lower-case letters, digits, - and ., with a letter or digit at each end",
)
NAME_FORMATS_BY_GROUP_KIND = {
    ("", "Namespace"): LABEL_FORMAT,
    ("", "Service"): LABEL_FORMAT,
    ("batch", "CronJob"): (
        rf"(?=.{{1,52}}$){SUBDOMAIN_FORMAT[0]}",
        SUBDOMAIN_FORMAT[1].replace("253", "52"),
    ),
}
# Matches `KIND.GROUP` if its names need not be DNS subdomains. The last two groups are served by
# aggregated API servers, which have their own rules.
FREE_FORM_NAME_PATTERN = re.compile(
    r"Event\.|CSIDriver\.storage\.k8s\.io|IPAddress\.networking\.k8s\.io"
    r"|PodDisruptionBudget\.policy|LeaseCandidate\.coordination\.k8s\.io"
    r"|\w+\.(rbac\.authorization|certificates|apiregistration)\.k8s\.io"
    r"|\w+\.(projectcalico\.org|.+\.openshift\.io)"
)

ROLE_KEY_PATTERN = re.compile(r".*role([-_]?arns?)?", re.IGNORECASE)
ROLE_ACCOUNT_PATTERN = re.compile(r"arn:[^:]*:iam::([^:]*):role/")
TEMPLATE_SYNTAX_PATTERN = re.compile(r"[${}%]")
# The controllers of these API groups pass a role ARN to AWS without expanding any template.
LITERAL_ARN_GROUPS = (
    "upbound.io",
    "crossplane.io",
    "k8s.aws",
    "external-secrets.io",
    "cert-manager.io",
)
# Valid wherever a variable is: as an account id, and as a part of a name.
SAMPLE_ACCOUNT_ID = "000000000000"

LEADING_ZERO_ID_PATTERN = re.compile(r"0[0-9]{11}")
VERSION_KEY_PATTERN = re.compile(r"tag|.*image[-_]?tag|.*version", re.IGNORECASE)


def parse_input_documents(
    documents: Iterable[Document], diagnostics: list[Diagnostic]
) -> list[ParsedDocument]:
    """Parse `documents` as `parse_documents` does, and also append the errors of these checks."""
    documents = list(documents)
    parsed_documents = parse_documents(documents, diagnostics)
    reported_fields = {(diagnostic.location, diagnostic.field) for diagnostic in diagnostics}
    for diagnostic in _check_documents(documents, parsed_documents):
        if (field := (diagnostic.location, diagnostic.field)) not in reported_fields:
            reported_fields.add(field)
            diagnostics.append(diagnostic)
    return parsed_documents


def _check_documents(
    documents: list[Document], parsed_documents: list[ParsedDocument]
) -> Iterator[Diagnostic]:
    for document in documents:
        yield from check_unknown_variables(document)
        yield from _check_role_arns(document)
        if not (registry.is_known_kind(document) or registry.check_document_type(document)):
            yield from _check_object_names(document)
    for parsed in parsed_documents:
        yield from _check_unquoted_numbers(parsed)
        yield from check_secret_references(parsed)


def _check_object_names(document: Document) -> Iterator[Diagnostic]:
    formats = {"namespace": LABEL_FORMAT}
    if not FREE_FORM_NAME_PATTERN.fullmatch(f"{document.kind}.{document.group}"):
        group_kind = (document.group, document.kind)
        formats["name"] = NAME_FORMATS_BY_GROUP_KIND.get(group_kind, SUBDOMAIN_FORMAT)
    for key, (pattern, description) in formats.items():
        name = document.body["metadata"].get(key)
        if name and not re.fullmatch(pattern, substitute_variables(str(name), lambda *_: "a")):
            yield document.build_diagnostic(("metadata", key), f"must be {description}")


def _check_role_arns(document: Document) -> Iterator[Diagnostic]:
    for path, value in iter_leaves(document.body):
        key = _get_last_key(path)
        if not (isinstance(value, str) and value.strip() and ROLE_KEY_PATTERN.fullmatch(key)):
            continue
        # A key such as `role` may also contain a name, or a role of another system.
        if path[0] == "status" or (key.lower().endswith("role") and not value.startswith("arn:")):
            continue
        arn = substitute_variables(value, lambda *_: SAMPLE_ACCOUNT_ID)
        if TEMPLATE_SYNTAX_PATTERN.search(arn):
            is_placeholder = not _may_be_expanded_later(document, path, arn)
        else:
            is_placeholder = _has_placeholder(arn)
        if is_placeholder:
            yield document.build_diagnostic(path, "contains a placeholder. Write the role's ARN")


def _has_placeholder(arn: str) -> bool:
    match = ROLE_ACCOUNT_PATTERN.match(arn)
    has_invalid_account = match and not re.fullmatch(r"[0-9]{12}|\*", match[1])
    return bool(has_invalid_account or PLACEHOLDER_PATTERN.search(arn))


def _may_be_expanded_later(document: Document, path: FieldPath, arn: str) -> bool:
    """Return whether a chart, a controller or an application may expand the template in `arn`."""
    if registry.is_known_kind(document):
        # A chart may pass any value to `tpl`, but nothing expands `${NAME}` in an annotation.
        return "{{" in arn or not _get_last_key(path).endswith("/role-arn")
    if path[:2] == ("metadata", "annotations"):
        return False
    return document.group in CROSSPLANE_GROUPS or not document.group.endswith(LITERAL_ARN_GROUPS)


def _check_unquoted_numbers(parsed: ParsedDocument) -> Iterator[Diagnostic]:
    document = parsed.document
    candidates = list(_iter_lossy_numbers(document.body, ()))
    if not candidates:
        return
    # A stack's string fields keep the source text, so they lose nothing.
    serialized_leaves = dict(iter_leaves(parsed.serialize_body()))
    for path, message in candidates:
        is_kept = isinstance(serialized_leaves.get(path), str)
        if path[0] != "status" and not is_kept:
            yield document.build_diagnostic(path, message)


def _iter_lossy_numbers(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    """Yield the path and an error message for each unquoted number that YAML would change."""
    if isinstance(value, dict):
        for key, item in value.items():
            if isinstance(key, UnquotedScalar) and LEADING_ZERO_ID_PATTERN.fullmatch(key):
                yield (*path, key), "the key reads as a number and loses its leading zero. Quote it"
            yield from _iter_lossy_numbers(item, (*path, key))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iter_lossy_numbers(item, (*path, index))
    elif isinstance(value, UnquotedScalar) and not isinstance(value.value, bool):
        number = json.dumps(value.value)
        if LEADING_ZERO_ID_PATTERN.fullmatch(value):
            yield path, "reads as a number and loses its leading zero. Quote it"
        elif number != value and VERSION_KEY_PATTERN.fullmatch(_get_last_key(path)):
            yield path, f'{value} reads as the number {number}. Quote it: "{value}"'


def _get_last_key(path: FieldPath) -> str:
    return next((key for key in reversed(path) if isinstance(key, str)), "")
