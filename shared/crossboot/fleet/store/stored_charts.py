"""Serves the charts of a revision, so that a function never needs a chart repository."""

from crossboot import versions
from crossboot.chart import Chart
from crossboot.clients.helm.archive import ChartArchive
from crossboot.errors import PermanentError
from crossboot.fleet.store.revisions import PinnedChart, Revision, RevisionStore, build_chart_key
from crossboot.reasons import Reason


class StoredCharts:
    def __init__(self, store: RevisionStore, revision: Revision) -> None:
        self._store, self._revision = store, revision

    def get_desired_version(self, chart: Chart) -> str:
        return self._get_pinned_chart(chart).version

    def get_fingerprint(self, chart: Chart) -> str:
        return self._get_pinned_chart(chart).fingerprint

    def fetch_archive(self, chart: Chart, version: str | None) -> ChartArchive:
        """Return `version` or, failing that, the stored patch release of its minor version."""
        pinned = self._get_pinned_chart(chart)
        version = version or pinned.version
        minor_version = ".".join(map(str, versions.get_minor(version)))
        for constraint in (version, minor_version):
            if stored_version := versions.find_newest(pinned.archives, constraint):
                archive = self._store.load_archive(pinned.archives[stored_version])
                return ChartArchive(archive, str(chart))
        message = f"the revision has no {chart} {version}. Publish from a repository that has it"
        raise PermanentError(Reason.CHART_NOT_FOUND, message)

    def _get_pinned_chart(self, chart: Chart) -> PinnedChart:
        key = build_chart_key(chart)
        if pinned := self._revision.charts.get(key):
            return pinned
        raise PermanentError(Reason.CHART_NOT_FOUND, f"the revision has no {key}. Publish again")
