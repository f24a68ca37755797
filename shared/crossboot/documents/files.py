"""Find the YAML and JSON files under a path and read their documents."""

# Unlike pathlib, these os.path functions do not raise for a malformed path.
# ruff: noqa: PTH110, PTH111, PTH113, PTH114

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from crossboot.documents.document import (
    FREE_FORM_FIELDS,
    Document,
    is_secret_reference,
    merge_overlay,
)
from crossboot.documents.json_files import (
    convert_json_to_yaml,
    is_json_document,
    starts_like_document,
)
from crossboot.documents.tool_files import check_sops_encryption, describe_tool_document
from crossboot.errors import Diagnostic, InvalidInputError, SourceLocation
from crossboot.values import FieldPath, get_nested
from crossboot.yaml_reader import YamlMapping, YamlSequence, read_yaml

MAX_FILE_BYTES = 8 * 1024 * 1024
DOCUMENT_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass
class DocumentFile:
    path: Path
    documents: list[Document] = field(default_factory=list)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_zero_bytes: bool = False
    # Values files, secret files and charts, which are never read as documents.
    referenced_paths: set[Path] = field(default_factory=set)


class DocumentFileReader:
    """Read each file once, even if several paths resolve to it."""

    def __init__(
        self,
        is_stack: Callable[[Document], bool],
        convert_api_version: Callable[[Document], Document],
    ) -> None:
        self._is_stack, self._convert_api_version = is_stack, convert_api_version
        self._files_by_real_path: dict[Path, DocumentFile] = {}

    def read_paths(self, paths: Sequence[Path]) -> list[DocumentFile]:
        paths_by_real_path = {file.resolve(): file for path in paths for file in _find_files(path)}
        explicit_paths = {path.resolve() for path in paths}
        for real_path, path in paths_by_real_path.items():
            if real_path not in self._files_by_real_path:
                self._files_by_real_path[real_path] = self._read_file(
                    path, is_explicit=real_path in explicit_paths
                )
        return self.exclude_referenced_files(
            self._files_by_real_path[real_path] for real_path in paths_by_real_path
        )

    def exclude_referenced_files(self, files: Iterable[DocumentFile]) -> list[DocumentFile]:
        referenced_paths = {
            path for file in self._files_by_real_path.values() for path in file.referenced_paths
        }
        return [file for file in files if file.path.resolve() not in referenced_paths]

    def _read_file(self, path: Path, *, is_explicit: bool) -> DocumentFile:
        """Read `path`. `is_explicit` is false if it was only found in a directory."""
        file = DocumentFile(path)
        if path.name.lower() in ("kustomization.yaml", "kustomization.yml"):
            message = "Kustomize is not run. Pass the output of `kubectl kustomize` instead"
            file.diagnostics.append(Diagnostic(SourceLocation(str(path)), "", message))
            return file
        for value, location in _read_document_values(file, is_explicit=is_explicit):
            if (description := describe_tool_document(value)) is None:
                documents = _extract_documents(value, location, file.diagnostics)
                file.documents += map(self._convert_api_version, documents)
            elif is_explicit:
                message = f"this is {description}, which no cluster accepts. Do not pass this file"
                file.diagnostics.append(Diagnostic(location, "apiVersion", message))
            else:
                file.notes.append(f"Skipped {location}, which is {description}.")
        for document in filter(self._is_stack, file.documents):
            _resolve_paths(document.body.get("spec"), ("spec",), document, file)
        return file


def _find_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    visited = set()
    for directory, subdirectories, names in os.walk(path, followlinks=True, onerror=_raise_error):
        real_path = Path(directory).resolve()
        if "Chart.yaml" in names or real_path in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        for name in sorted(names):
            file = Path(directory, name)
            # A dangling link may have pointed to a directory of documents, whatever its name.
            if not name.startswith(".") and (
                name.lower().endswith(DOCUMENT_SUFFIXES) or _is_dangling_link(file)
            ):
                yield file


def _is_dangling_link(path: Path) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def _raise_error(error: OSError) -> None:
    """Raise `error`, because os.walk would otherwise treat an unreadable directory as empty."""
    raise error


def _read_document_values(
    file: DocumentFile, *, is_explicit: bool
) -> list[tuple[Any, SourceLocation]]:
    path = file.path
    try:
        data = _read_bytes(path)
        file.is_zero_bytes = not data
        if path.suffix.lower() == ".json":
            is_oversized = len(data) > MAX_FILE_BYTES
            if not is_oversized and is_json_document(data, str(path)):
                data = convert_json_to_yaml(data)
            elif not (is_explicit or (is_oversized and starts_like_document(data))):
                return []
        return _parse_yaml(data, path, file.diagnostics)
    except InvalidInputError as error:
        file.diagnostics += error.diagnostics
        return []


def _read_values_file(
    path: Path, diagnostics: list[Diagnostic]
) -> list[tuple[Any, SourceLocation]]:
    try:
        return _parse_yaml(_read_bytes(path), path, diagnostics)
    except InvalidInputError as error:
        diagnostics += error.diagnostics
        return []


def _read_bytes(path: Path) -> bytes:
    """Return the contents of `path`, truncated to one byte more than MAX_FILE_BYTES."""
    if _is_dangling_link(path):
        message = (
            f"a symbolic link to {path.readlink()}, which does not exist. "
            "Restore the target, or delete the link"
        )
        raise _build_file_error(path, message)
    try:
        with path.open("rb") as stream:
            return stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise _build_file_error(path, f"cannot be read: {error.strerror}") from None


def _parse_yaml(
    data: bytes, path: Path, diagnostics: list[Diagnostic]
) -> list[tuple[Any, SourceLocation]]:
    if len(data) > MAX_FILE_BYTES:
        message = f"larger than the limit of {MAX_FILE_BYTES >> 20} MB. Split it"
        raise _build_file_error(path, message)
    values, syntax_diagnostics = read_yaml(data, str(path))
    diagnostics += syntax_diagnostics
    for value, location in values:
        if diagnostic := check_sops_encryption(value, location):
            raise InvalidInputError([diagnostic])
    return values


def _build_file_error(path: Path, message: str) -> InvalidInputError:
    return InvalidInputError([Diagnostic(SourceLocation(str(path)), "", message)])


def _extract_documents(
    value: Any, location: SourceLocation, diagnostics: list[Diagnostic]
) -> Iterator[Document]:
    missing_keys = [
        key for key in ("apiVersion", "kind") if type(get_nested(value, key)) is not str
    ]
    if missing_keys:
        message = "is required. Move files that are not documents out of the input directory"
        diagnostics += [Diagnostic(location, key, message) for key in missing_keys]
    elif (
        value["kind"].endswith("List")
        and "items" in value
        and not get_nested(value, "metadata", "name")
    ):
        if isinstance(items := value["items"] or YamlSequence(location), YamlSequence):
            for index, item in enumerate(items):
                yield from _extract_documents(item, items.locations[index], diagnostics)
        else:
            diagnostics.append(
                Document(value, location).build_diagnostic(("items",), "must be a list")
            )
    elif not isinstance(name := get_nested(value, "metadata", "name"), str) or not name:
        diagnostics.append(
            Document(value, location).build_diagnostic(("metadata", "name"), "is required")
        )
    else:
        yield Document(value, location)


def _resolve_paths(value: Any, path: FieldPath, document: Document, file: DocumentFile) -> None:
    """Resolve the file paths under `value` in place.

    A path is relative to the file that contains it, so this must run before documents are merged.
    """
    if not isinstance(value, YamlMapping):
        return
    if path == ("spec", "data"):
        # A Secret's keys are user-defined, even if they equal a field name such as `chart`.
        for key in value:
            _resolve_paths(value[key], (*path, key), document, file)
        return
    if "file" in value and is_secret_reference(value):
        value["file"] = str(_register_reference(file, value["file"]).absolute())
    if isinstance(chart := value.get("chart"), str) and chart.startswith((".", "/")):
        value["chart"] = os.path.realpath(_register_reference(file, chart))
        if not os.path.exists(value["chart"]):
            message = f"{chart} does not exist"
            file.diagnostics.append(document.build_diagnostic((*path, "chart"), message))
    if isinstance(value_sources := value.get("valuesFrom"), YamlSequence):
        _resolve_value_source_files(value_sources, file)
    if isinstance(value.get("valuesFiles"), YamlSequence):
        _inline_values_files(value, path, document, file)
    for key in value.keys() - FREE_FORM_FIELDS - {"inlinePolicies"}:
        _resolve_paths(value[key], (*path, key), document, file)


def _resolve_value_source_files(value_sources: YamlSequence, file: DocumentFile) -> None:
    for source in value_sources:
        if isinstance(name := get_nested(source, "file"), str) and name:
            source["file"] = str(_register_reference(file, name).absolute())


def _inline_values_files(
    mapping: YamlMapping, path: FieldPath, document: Document, file: DocumentFile
) -> None:
    """Replace `valuesFiles` in `mapping` by the files' contents, merged under `values`."""
    values = YamlMapping(mapping.location)
    for index, name in enumerate(mapping["valuesFiles"]):
        values_path = _register_reference(file, name) if isinstance(name, str) else None
        if values_path is None or not os.path.isfile(values_path):
            field_path = (*path, "valuesFiles", index)
            file.diagnostics.append(document.build_diagnostic(field_path, f"{name} is not a file"))
            continue
        for layer, location in _read_values_file(values_path, file.diagnostics):
            if isinstance(layer, YamlMapping):
                values = merge_overlay(values, layer, ("values",))
            else:
                file.diagnostics.append(Diagnostic(location, "", "values must be a map"))
    mapping.locations.setdefault("values", mapping.locations["valuesFiles"])
    del mapping["valuesFiles"]
    inline_values = mapping.get("values") or YamlMapping(mapping.location)
    mapping["values"] = merge_overlay(values, inline_values, ("values",))


def _register_reference(file: DocumentFile, relative_path: str) -> Path:
    """Resolve `relative_path` against `file`'s directory, and add it to `referenced_paths`."""
    target = file.path.parent / os.path.expanduser(relative_path.replace("\0", "?"))
    file.referenced_paths.add(Path(os.path.realpath(target)))
    return target
