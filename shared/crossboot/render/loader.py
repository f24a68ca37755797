"""Load input paths as the documents of one cluster, or as a Fleet and its profiles."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from crossboot.documents.document import Document
from crossboot.documents.files import DocumentFile, DocumentFileReader
from crossboot.documents.fleet import Fleet
from crossboot.documents.model import validate_document
from crossboot.errors import Diagnostic, InvalidInputError, SourceLocation
from crossboot.render.input_checks import parse_input_documents
from crossboot.render.legacy_formats import (
    convert_legacy_api_version,
    convert_legacy_document,
    is_all_in_one,
    split_all_in_one_stack,
)
from crossboot.render.namespaces import assign_namespace, check_binding_namespaces
from crossboot.render.parser import ParsedDocument
from crossboot.stacks import registry
from crossboot.values import get_nested


@dataclass(frozen=True)
class Sources:
    # Empty if there is a Fleet; see `profiles`.
    documents: list[ParsedDocument] = field(default_factory=list)
    fleet: Fleet | None = None
    fleet_document: Document | None = None
    profiles: dict[str, list[ParsedDocument]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Valid documents are still loaded, so that one run can report every error.
    diagnostics: list[Diagnostic] = field(default_factory=list)
    # The manifests to which `--namespace` can be applied only with a cluster's discovery data.
    unknown_scopes: list[Diagnostic] = field(default_factory=list)
    zero_byte_files: list[Path] = field(default_factory=list)

    def reject_zero_byte_files(self, step_ids_to_prune: Sequence[str]) -> None:
        """Raise InvalidInputError if a step would be pruned while a file has zero bytes.

        A failed `generate > file` leaves such a file, so it is no evidence of a deletion.
        """
        if not (step_ids_to_prune and self.zero_byte_files):
            return
        first_id, *other_ids = step_ids_to_prune
        steps = f"{first_id} and {len(other_ids)} more" if other_ids else first_id
        message = (
            f"has zero bytes, and {steps} would be pruned. "
            "Restore the file or, if it is meant to be empty, delete it or add a comment"
        )
        raise InvalidInputError(
            Diagnostic(SourceLocation(str(path)), "", message) for path in self.zero_byte_files
        )


def load_sources(paths: Sequence[Path], namespace: str | None = None) -> Sources:
    """Read, merge and parse the documents under `paths`.

    `namespace` is the value of `--namespace`, for the namespaced manifests that have none.
    """
    sources = _read_sources(paths)
    diagnostics, unknown_scopes = list(sources.diagnostics), list[Diagnostic]()

    def apply_namespace(documents: list[ParsedDocument]) -> list[ParsedDocument]:
        if namespace is None:
            diagnostics.extend(check_binding_namespaces(documents))
        assignment = assign_namespace(documents, namespace)
        unknown_scopes.extend(assignment.unknown_scopes)
        return assignment.documents

    return replace(
        sources,
        documents=apply_namespace(sources.documents),
        profiles={name: apply_namespace(documents) for name, documents in sources.profiles.items()},
        diagnostics=diagnostics,
        unknown_scopes=unknown_scopes,
    )


def _read_sources(paths: Sequence[Path]) -> Sources:
    reader = DocumentFileReader(registry.is_known_kind, convert_legacy_api_version)
    try:
        files = reader.read_paths(paths)
        fleets = [
            (file, document) for file in files for document in file.documents if _is_fleet(document)
        ]
        if fleets:
            return _load_fleet_sources(reader, files, fleets)
    except OSError as error:
        location = SourceLocation(str(error.filename))
        message = f"cannot be read: {error.strerror}"
        raise InvalidInputError([Diagnostic(location, "", message)]) from None
    diagnostics = _collect_diagnostics(files)
    documents = [
        part
        for document in _collect_documents(files)
        for part in split_all_in_one_stack(document, diagnostics)
    ]
    if not documents and not diagnostics:
        location = SourceLocation(", ".join(map(str, paths)))
        diagnostics.append(Diagnostic(location, "", "contains no documents"))
    return Sources(
        parse_input_documents(documents, diagnostics),
        notes=[note for file in files for note in file.notes],
        diagnostics=diagnostics,
        zero_byte_files=[file.path for file in files if file.is_zero_bytes],
    )


def _load_fleet_sources(
    reader: DocumentFileReader,
    files: list[DocumentFile],
    fleets: list[tuple[DocumentFile, Document]],
) -> Sources:
    fleet_file, fleet_document = fleets[0]
    diagnostics = _check_fleet_documents([document for _, document in fleets])
    try:
        fleet = validate_document(Fleet, fleet_document)
    except InvalidInputError as error:
        # Overlays cannot be merged without profiles, and an unmerged overlay cannot be validated.
        raise InvalidInputError(
            [*error.diagnostics, *diagnostics, *_collect_diagnostics(files)]
        ) from None
    # Read every entry before merging any: a later file may reference an earlier one as values.
    files_by_entry = {
        entry: reader.read_paths([fleet_file.path.parent / entry])
        for profile in fleet.spec.profiles
        for entry in profile.stacks
        if (fleet_file.path.parent / entry).exists()
    }
    layers = {
        entry: [
            file for file in reader.exclude_referenced_files(entry_files) if file is not fleet_file
        ]
        for entry, entry_files in files_by_entry.items()
    }
    diagnostics += _check_stack_entries(fleet, fleet_document, layers)
    profiles = {
        profile.name: _merge_layers(
            fleet_file, [layers.get(entry, []) for entry in profile.stacks], diagnostics
        )
        for profile in fleet.spec.profiles
    }
    used_files = [fleet_file, *chain.from_iterable(files_by_entry.values())]
    used_by_id = {id(file): file for file in used_files}
    all_files = reader.exclude_referenced_files([*files, *used_by_id.values()])
    diagnostics += _collect_diagnostics(all_files)
    notes = list(dict.fromkeys(note for file in all_files for note in file.notes))
    notes += [
        f"{file.path} is in no profile's stacks, so no cluster gets it."
        for file in reader.exclude_referenced_files(files)
        if id(file) not in used_by_id and file.documents
    ]
    zero_byte_files = [
        file.path
        for file in reader.exclude_referenced_files(used_by_id.values())
        if file.is_zero_bytes
    ]
    return Sources(
        [], fleet, fleet_document, profiles, notes, diagnostics, zero_byte_files=zero_byte_files
    )


def _check_fleet_documents(documents: list[Document]) -> list[Diagnostic]:
    first, *duplicates = documents
    message = f"a second Fleet; one is at {first.location}"
    diagnostics = [duplicate.build_diagnostic(("kind",), message) for duplicate in duplicates]
    if diagnostic := registry.check_document_type(first):
        diagnostics.append(diagnostic)
    return diagnostics


def _check_stack_entries(
    fleet: Fleet, fleet_document: Document, layers: dict[str, list[DocumentFile]]
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each entry of a profile's `stacks` that is missing or empty."""
    for profile_index, profile in enumerate(fleet.spec.profiles):
        for entry_index, entry in enumerate(profile.stacks):
            path = ("spec", "profiles", profile_index, "stacks", entry_index)
            if entry not in layers:
                yield fleet_document.build_diagnostic(path, f"{entry} does not exist")
            elif not any(file.documents or file.diagnostics for file in layers[entry]):
                yield fleet_document.build_diagnostic(path, f"{entry} contains no documents")


def _merge_layers(
    fleet_file: DocumentFile, layers: list[list[DocumentFile]], diagnostics: list[Diagnostic]
) -> list[ParsedDocument]:
    """Apply `layers` in order over the other documents in `fleet_file`, and parse the result."""
    documents = _collect_documents([fleet_file])
    for layer in layers:
        overlays = _collect_documents(layer)
        diagnostics += _check_all_in_one_overlays(documents, overlays)
        documents = _apply_overlays(documents, overlays)
    return parse_input_documents(_split_all_in_one_stacks(documents, diagnostics), diagnostics)


def _collect_diagnostics(files: Iterable[DocumentFile]) -> list[Diagnostic]:
    return [diagnostic for file in files for diagnostic in file.diagnostics]


def _is_fleet(document: Document) -> bool:
    return document.kind == "Fleet" and registry.is_known_kind(document)


def _collect_documents(files: Iterable[DocumentFile]) -> list[Document]:
    return [
        convert_legacy_document(document)
        for file in files
        for document in file.documents
        if not _is_fleet(document)
    ]


def _split_all_in_one_stacks(
    documents: list[Document], diagnostics: list[Diagnostic]
) -> list[Document]:
    """Split all-in-one stacks, and merge each separate stack over the part with its identity."""
    parts = [
        part
        for document in filter(is_all_in_one, documents)
        for part in split_all_in_one_stack(document, diagnostics)
    ]
    return _apply_overlays(
        parts, [document for document in documents if not is_all_in_one(document)]
    )


def _check_all_in_one_overlays(
    base_documents: list[Document], overlays: list[Document]
) -> Iterator[Diagnostic]:
    """Reject an all-in-one overlay of a separate stack, because the overlay would not win."""
    separate_stacks = {
        _get_merge_key(document): document
        for document in base_documents
        if document.kind != "CrossplaneStack"
    }
    for document in filter(is_all_in_one, overlays):
        for base in filter(
            None,
            (
                separate_stacks.get(_get_merge_key(part))
                for part in split_all_in_one_stack(document, [])
            ),
        ):
            message = f"cannot override the {base.kind} at {base.location}. Write separate stacks"
            yield document.build_diagnostic(("spec", "providers"), message)


def _get_merge_key(document: Document) -> tuple[object, ...]:
    is_stack = registry.is_known_kind(document)
    return *document.identity, is_stack and str(get_nested(document.body, "spec", "clusterName"))


def _apply_overlays(base_documents: list[Document], overlays: list[Document]) -> list[Document]:
    """Merge `overlays` over `base_documents`.

    Overlays never override one another, so the order of files within a layer has no effect.
    """
    result = list(base_documents)
    indexes_by_key = {
        _get_merge_key(document): index for index, document in enumerate(base_documents)
    }
    for document in overlays:
        if (index := indexes_by_key.pop(_get_merge_key(document), None)) is None:
            result.append(document)
        else:
            result[index] = result[index].merge_overlay(document)
    return result
