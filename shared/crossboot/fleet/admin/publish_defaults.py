"""Selects the defaults of a new revision, keeping the default versions that are already in use."""

from collections.abc import Sequence
from dataclasses import replace

from crossboot.defaults.table import Defaults
from crossboot.documents.field_defaults import list_field_defaults
from crossboot.documents.fleet import Fleet
from crossboot.errors import InvalidInputError
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.fleet.store.revisions import Revision
from crossboot.render.loader import Sources
from crossboot.render.validation import SampleRendering, validate_sources


def select_defaults(
    sources: Sources, samples: Sequence[SampleRendering], previous: Revision | None
) -> Defaults:
    """Return the defaults that `samples` were rendered with, and the versions of `previous`."""
    current = samples[0].graph.context.defaults
    recorded_versions = _list_recorded_versions(previous) if previous else {}
    # An unused version is omitted, so that a stack that is added later gets the newest default.
    versions = {
        key: recorded_versions.get(key, version)
        for key, version in _list_used_versions(samples).items()
    }
    fields = list_field_defaults(Fleet, "Fleet")
    stack_classes = {
        parsed.document.kind: type(parsed.stack)
        for documents in sources.profiles.values()
        for parsed in documents
        if parsed.stack
    }
    for kind, stack_class in stack_classes.items():
        fields |= list_field_defaults(stack_class, kind)
    return replace(current, versions=versions, fields={**fields, **current.fields})


def describe_kept_versions(defaults: Defaults, current: Defaults) -> list[str]:
    return [
        f"{key} stays at {version}, its default when it was first published. The default is now "
        f"{current.versions[key]}. To change the version, set it in the document."
        for key, version in defaults.versions.items()
        if version != current.versions[key]
    ]


def _list_used_versions(samples: Sequence[SampleRendering]) -> dict[str, str]:
    contexts = [sample.graph.context for sample in samples]
    return {
        key: context.defaults.versions[key]
        for context in contexts
        for key in context.default_version_keys.values()
    }


def _list_recorded_versions(revision: Revision) -> dict[str, str]:
    if revision.defaults:
        return revision.defaults.versions
    # A revision that stores no defaults reveals which ones it uses only when it is rendered.
    renderer, defaults = RevisionRenderer(revision), revision.effective_defaults
    try:
        profiles = {name: renderer.parse_profile(name) for name in revision.profiles}
        sources = Sources(fleet=revision.fleet, profiles=profiles)
        return _list_used_versions(validate_sources(sources, defaults=defaults))
    except InvalidInputError:
        return dict(defaults.versions)
