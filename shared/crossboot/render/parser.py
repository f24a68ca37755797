"""Validate documents and convert them to models, independently of any cluster."""

from collections.abc import Iterable
from dataclasses import dataclass

from crossboot.documents.document import Document
from crossboot.documents.model import validate_document
from crossboot.documents.variables import check_tag_variables
from crossboot.errors import Diagnostic, InvalidInputError
from crossboot.render import manifests
from crossboot.stacks import registry
from crossboot.stacks.stack import Stack
from crossboot.values import Json


@dataclass(frozen=True)
class ParsedDocument:
    document: Document
    # None for a plain Kubernetes manifest.
    stack: Stack | None

    def serialize_body(self) -> Json:
        """Return the document as JSON that parses back to an equal document."""
        if self.stack is None:
            return manifests.normalize_manifest(self.document.body)
        return self.stack.model_dump(mode="json", by_alias=True, exclude_unset=True)


def parse_documents(
    documents: Iterable[Document], diagnostics: list[Diagnostic]
) -> list[ParsedDocument]:
    """Return the valid documents, and append the errors of the others to `diagnostics`."""
    parsed = []
    for document in documents:
        try:
            parsed.append(_parse_document(document))
        except InvalidInputError as error:
            diagnostics += error.diagnostics
    return parsed


def _parse_document(document: Document) -> ParsedDocument:
    if diagnostic := registry.check_document_type(document):
        raise InvalidInputError([diagnostic])
    is_stack = registry.is_known_kind(document)
    diagnostics = list(check_tag_variables(document, is_stack=is_stack))
    stack = None
    if not is_stack:
        diagnostics += manifests.validate_manifest(document)
    else:
        try:
            stack = validate_document(registry.load_stack_class(document.kind), document)
        except InvalidInputError as error:
            diagnostics += error.diagnostics
    if diagnostics:
        raise InvalidInputError(diagnostics)
    return ParsedDocument(document, stack)
