"""Builds a revision from validated documents, with every chart fetched and pinned."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from crossboot import versions
from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.fleet.admin.publish_checks import list_releases
from crossboot.fleet.admin.publish_defaults import describe_kept_versions, select_defaults
from crossboot.fleet.store.revisions import (
    PinnedChart,
    Revision,
    StoredDefaults,
    StoredDocument,
    build_chart_key,
)
from crossboot.render.loader import Sources
from crossboot.render.parser import ParsedDocument
from crossboot.render.validation import SampleRendering, validate_sources
from crossboot.steps.helm.release import Release

# The oldest minor version of Crossplane that a revision can adopt and upgrade.
OLDEST_CROSSPLANE_MINOR = (1, 14)


@dataclass(frozen=True)
class Draft:
    revision: Revision
    # The chart archives that the bucket may not have yet.
    archives: list[bytes]
    notes: list[str]


def build_draft(
    sources: Sources,
    samples: Sequence[SampleRendering],
    repositories: ChartRepositories,
    previous: Revision | None,
) -> Draft:
    assert sources.fleet
    current = samples[0].graph.context.defaults
    defaults = select_defaults(sources, samples, previous)
    if notes := describe_kept_versions(defaults, current):
        samples = validate_sources(sources, defaults=current.merge_overrides(defaults))
    charts: dict[str, PinnedChart] = {}
    archives: list[bytes] = []
    releases = {build_chart_key(release.chart): release for release in list_releases(samples)}
    for key, release in releases.items():
        pinned = previous.charts.get(key) if previous else None
        # A version that was resolved once is kept, with the archive that was tested.
        if pinned is None or pinned.fingerprint != repositories.get_fingerprint(release.chart):
            pinned, fetched_archives = _pin_chart(release, repositories)
            archives += fetched_archives
        charts[key] = pinned
    revision = Revision(
        fleet_body=sources.fleet.model_dump(mode="json", by_alias=True, exclude_unset=True),
        profiles={
            name: [_to_stored_document(document) for document in documents]
            for name, documents in sources.profiles.items()
        },
        charts=charts,
        defaults=StoredDefaults(
            versions=dict(defaults.versions),
            settings=dict(defaults.settings),
            fields=dict(defaults.fields),
        ),
    )
    return Draft(revision, archives, notes)


def _to_stored_document(parsed: ParsedDocument) -> StoredDocument:
    location = parsed.document.location
    return StoredDocument(
        body=parsed.serialize_body(), file=location.file, line=location.line, supports_escapes=True
    )


def _pin_chart(
    release: Release, repositories: ChartRepositories
) -> tuple[PinnedChart, list[bytes]]:
    chart = release.chart
    archive = repositories.fetch_archive(chart, chart.version)
    archives = {archive.version: archive.data}
    # Crossplane is upgraded through every minor version, so the earlier ones are stored too.
    if release.is_crossplane:
        desired_minor = versions.get_minor(archive.version)
        for version in versions.list_newest_per_minor(repositories.list_versions(chart)):
            if OLDEST_CROSSPLANE_MINOR <= versions.get_minor(version) < desired_minor:
                archives[version] = repositories.fetch_archive(chart, version).data
    pinned = PinnedChart(
        version=archive.version,
        fingerprint=repositories.get_fingerprint(chart),
        archives={version: hashlib.sha256(data).hexdigest() for version, data in archives.items()},
    )
    return pinned, list(archives.values())
