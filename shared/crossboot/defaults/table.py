"""Defines the table of defaults with which documents are rendered."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Defaults:
    """Holds the value of everything that a document may omit.

    Revisions store the keys of these maps, so a key is never renamed.
    """

    # The version of each chart and package. Once it is used, it outlasts upgrades of crossboot.
    versions: Mapping[str, str] = field(default_factory=dict)
    # The defaults that a stack merges with its fields: chart sources, Helm values and so on.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # By kind and field path, the values that replace the defaults that the models declare.
    fields: Mapping[str, Any] = field(default_factory=dict)
    # By step id, the versions that a local command finds in the cluster. They override `versions`.
    installed_versions: Mapping[str, str] = field(default_factory=dict)

    def merge_overrides(self, overrides: Defaults) -> Defaults:
        return Defaults(
            {**self.versions, **overrides.versions},
            {**self.settings, **overrides.settings},
            {**self.fields, **overrides.fields},
            {**self.installed_versions, **overrides.installed_versions},
        )
