"""An unvalidated document, with the source location of every field."""

from dataclasses import dataclass
from typing import Any

from crossboot.errors import Diagnostic, SourceLocation
from crossboot.values import FieldPath, Json, format_field_path, get_nested
from crossboot.yaml_reader import YamlMapping, YamlSequence

HELM_VALUES = {"values", "overrideAllValues"}
# The keys below these fields of a stack are user-defined and are not interpreted.
FREE_FORM_FIELDS = HELM_VALUES | {"metadata", "tags", "labels"}
SECRET_FIELDS = {"token", "username", "password"}


@dataclass(frozen=True)
class Document:
    body: Json
    location: SourceLocation

    @property
    def group(self) -> str:
        """Return the API group: `crossboot` for `crossboot/v1alpha1`, and empty for `v1`."""
        return str(self.body["apiVersion"]).rpartition("/")[0]

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def name(self) -> str:
        return str(self.body["metadata"]["name"])

    @property
    def identity(self) -> tuple[str, str, str, str]:
        return (
            self.group,
            self.kind,
            str(get_nested(self.body, "metadata", "namespace") or ""),
            self.name,
        )

    def build_diagnostic(self, path: FieldPath, message: str) -> Diagnostic:
        """Return a diagnostic located at `path`, or at its longest prefix that exists."""
        location = self.location
        value: Any = self.body
        for key in path:
            if not isinstance(value, YamlMapping | YamlSequence) or key not in value.locations:
                break
            location, value = value.locations[key], value[key]  # type: ignore[index]
        return Diagnostic(location, format_field_path(path), message)

    def merge_overlay(self, overlay: Document) -> Document:
        return Document(merge_overlay(self.body, overlay.body), self.location)


def merge_overlay(base: Any, overlay: Any, path: FieldPath = ()) -> Any:
    """Return `base` with `overlay` applied, preserving source locations.

    Maps are merged. All other values, including secret references, are replaced.
    """
    if not (isinstance(base, YamlMapping) and isinstance(overlay, YamlMapping)):
        return overlay
    if (
        _accepts_secret_reference(path)
        and is_secret_reference(base)
        and is_secret_reference(overlay)
    ):
        return overlay
    result = YamlMapping(base.location)
    result.update(base)
    result.locations = base.locations | overlay.locations
    for key, value in overlay.items():
        # A null value is ignored, except in Helm values, where it removes a chart default.
        if value is None and key in base and HELM_VALUES.isdisjoint(path):
            result.locations[key] = base.locations.get(key, base.location)
        else:
            result[key] = merge_overlay(base.get(key), value, (*path, key))
    return result


def _accepts_secret_reference(path: FieldPath) -> bool:
    is_secret_field = not SECRET_FIELDS.isdisjoint(path[-1:]) and FREE_FORM_FIELDS.isdisjoint(path)
    return is_secret_field or path[:-1] == ("spec", "data")


def is_secret_reference(value: Json) -> bool:
    sources = value.keys() - {"key"}
    supported_sources = {"secretsManager", "ssm", "env", "file"}
    return (
        len(sources) == 1 and sources <= supported_sources and isinstance(value[min(sources)], str)
    )
