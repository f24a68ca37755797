"""Convert the legacy formats of hops-ops stacks to the current format.

An all-in-one stack is a CrossplaneStack that also configures providers and functions.
"""

from collections.abc import Iterable
from typing import Any

from crossboot.documents.document import Document, merge_overlay
from crossboot.documents.model import format_suggestion
from crossboot.errors import Diagnostic
from crossboot.stacks.registry import API_GROUP_BY_KIND, is_known_kind
from crossboot.stacks.stack import HOPS_API_GROUP
from crossboot.values import get_nested
from crossboot.yaml_reader import YamlMapping, resolve_scalars

# By stack kind: its key under `providers`, and whether the all-in-one stack enables it by default.
NESTED_PROVIDER_STACKS = {
    "AWSProviderStack": ("aws", True),
    "KubernetesProviderStack": ("kubernetes", True),
    "HelmProviderStack": ("helm", True),
    "GitHubProviderStack": ("github", False),
    "ListmonkProviderStack": ("listmonk", False),
    "OpenPanelProviderStack": ("openpanel", False),
    "ZitadelProviderStack": ("zitadel", False),
}
ALL_IN_ONE_FIELDS = {"aws", "tags", "providers", "functions"}
# The API group of the first releases of the separate stacks.
LEGACY_HOPS_API_GROUP = "crossplane.ops.com.ai"


def convert_legacy_api_version(document: Document) -> Document:
    """Return `document` in HOPS_API_GROUP if it is a stack in LEGACY_HOPS_API_GROUP."""
    is_hops_stack = API_GROUP_BY_KIND.get(document.kind) == HOPS_API_GROUP
    if not (is_hops_stack and document.group == LEGACY_HOPS_API_GROUP):
        return document
    body = merge_overlay(document.body, YamlMapping(document.location))
    body["apiVersion"] = body["apiVersion"].replace(LEGACY_HOPS_API_GROUP, HOPS_API_GROUP)
    return Document(body, document.location)


def is_all_in_one(document: Document) -> bool:
    is_crossplane = document.kind == "CrossplaneStack" and is_known_kind(document)
    return is_crossplane and any(
        get_nested(document.body, "spec", key) is not None for key in ALL_IN_ONE_FIELDS
    )


def convert_legacy_document(document: Document) -> Document:
    """Return `document` in the current format.

    An all-in-one stack is returned unchanged: `split_all_in_one_stack` applies its defaults after
    all overlays have been merged.
    """
    spec = document.body.get("spec")
    if not (is_known_kind(document) and isinstance(spec, YamlMapping)) or is_all_in_one(document):
        return document
    if document.kind == "CrossplaneStack":
        return _replace_spec(
            document, document.kind, _select_keys(spec, spec.keys() - ALL_IN_ONE_FIELDS)
        )
    providers, key = spec.get("providers"), NESTED_PROVIDER_STACKS.get(document.kind, ("",))[0]
    if (
        isinstance(providers, YamlMapping)
        and key in providers
        and isinstance(provider_spec := _expand_entry(providers, key), YamlMapping)
    ):
        top_level_spec = _select_keys(spec, spec.keys() - {"providers"})
        if other_providers := _select_keys(providers, providers.keys() - {key}):
            top_level_spec["providers"] = other_providers
        return _replace_spec(document, document.kind, merge_overlay(provider_spec, top_level_spec))
    return document


def split_all_in_one_stack(document: Document, diagnostics: list[Diagnostic]) -> list[Document]:
    """Return the separate stacks equivalent to an all-in-one stack, or else `[document]`."""
    if not is_all_in_one(document):
        return [document]
    spec = document.body["spec"]
    shared_spec = _select_keys(spec, ["clusterName", "labels", "tags"])
    if isinstance(node_pool := spec.get("nodePool"), YamlMapping):
        shared_spec["nodePool"] = _select_keys(node_pool, ["enabled"])
    crossplane_spec = _select_keys(spec, spec.keys() - ALL_IN_ONE_FIELDS)
    providers = spec.get("providers") or YamlMapping(spec.location)
    if not isinstance(providers, YamlMapping):
        diagnostics.append(document.build_diagnostic(("spec", "providers"), "must be a map"))
        providers = YamlMapping(spec.location)
    provider_keys = [key for key, _ in NESTED_PROVIDER_STACKS.values()]
    for key in providers.keys() - provider_keys:
        message = f"unknown field.{format_suggestion(key, provider_keys)}"
        diagnostics.append(document.build_diagnostic(("spec", "providers", key), message))
    documents = [_replace_spec(document, document.kind, crossplane_spec)]
    for kind, (key, is_enabled_by_default) in NESTED_PROVIDER_STACKS.items():
        provider_spec = _expand_entry(providers, key)
        if resolve_scalars(get_nested(provider_spec, "enabled")) is not False and (
            is_enabled_by_default
            or get_nested(provider_spec, "enabled")
            or not isinstance(provider_spec, YamlMapping)
        ):
            aws = _select_keys(spec, ["aws"] if key == "aws" else [])
            documents.append(
                _replace_spec(
                    document, kind, merge_overlay(merge_overlay(shared_spec, aws), provider_spec)
                )
            )
    functions = merge_overlay(shared_spec, _select_keys(spec, ["functions"]))
    if isinstance(function_entries := functions.get("functions"), YamlMapping):
        functions["functions"] = _select_keys(function_entries, function_entries)
        functions["functions"]["autoReady"] = _expand_entry(function_entries, "autoReady")
    return [*documents, _replace_spec(document, "FunctionsStack", functions)]


def _expand_entry(parent: YamlMapping, key: str) -> Any:
    """Return `parent[key]`, expanding a boolean to `{enabled: <boolean>}` and null to `{}`."""
    value, entry = parent.get(key), YamlMapping(parent.locations.get(key, parent.location))
    if isinstance(resolve_scalars(value), bool):
        entry["enabled"] = value
    return entry if entry or value is None else value


def _select_keys(source: YamlMapping, keys: Iterable[str]) -> YamlMapping:
    result = YamlMapping(source.location)
    for key in [key for key in source if key in set(keys)]:
        result[key], result.locations[key] = source[key], source.locations.get(key, source.location)
    return result


def _replace_spec(document: Document, kind: str, spec: Any) -> Document:
    body = merge_overlay(document.body, YamlMapping(document.location))
    body["spec"] = spec
    if kind != document.kind:
        body["apiVersion"], body["kind"] = f"{HOPS_API_GROUP}/v1alpha1", kind
    return Document(body, document.location)
