"""Removes the location of the publisher's checkout from what identifies a revision."""

from collections.abc import Mapping
from typing import Any

from crossboot.chart import Chart
from crossboot.documents.document import FREE_FORM_FIELDS, Document, is_secret_reference
from crossboot.stacks import registry
from crossboot.values import Json

UNINTERPRETED_FIELDS = FREE_FORM_FIELDS | {"inlinePolicies"}


def remove_local_paths(document: Document, fingerprints: Mapping[str, str]) -> Json:
    """Return the body of `document` without the absolute paths that loading it produced.

    A chart's path is replaced by its entry in `fingerprints`, which is keyed by `build_chart_key`.
    """
    body = document.body
    if not (registry.is_known_kind(document) and "spec" in body):
        return body
    return body | {"spec": _remove_paths(body["spec"], fingerprints)}


def _remove_paths(value: Any, fingerprints: Mapping[str, str]) -> Any:
    if isinstance(value, list):
        return [_remove_paths(item, fingerprints) for item in value]
    if not isinstance(value, dict):
        return value
    if "file" in value and is_secret_reference(value):
        # Only `publish` reads the file, for the credentials of a chart repository.
        return value | {"file": ""}
    result = {
        key: item if key in UNINTERPRETED_FIELDS else _remove_paths(item, fingerprints)
        for key, item in value.items()
    }
    if isinstance(path := value.get("chart"), str) and path.startswith("/"):
        # A key ends with the version if the document names one.
        fingerprint = fingerprints.get(f"{path} {value.get('version')}") or fingerprints.get(path)
        # Rendering reads nothing from the path except whether it names Crossplane's chart.
        result["chart"] = [fingerprint, Chart(path).base_name == "crossplane"]
    return result
