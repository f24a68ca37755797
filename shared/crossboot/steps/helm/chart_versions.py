"""Select the chart version of a release's next revision."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from crossboot import versions
from crossboot.chart import Chart
from crossboot.errors import PermanentError
from crossboot.reasons import Reason

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.clients.helm.repositories import ChartSource

# A release label with the chart's fingerprint.
SOURCE_LABEL = "crossboot/source"
# A label of Crossplane's release: the version that its minor-by-minor upgrade leads to.
TARGET_VERSION_LABEL = "crossboot/target-version"


def has_other_chart(charts: ChartSource, chart: Chart, revision: ReleaseRevision) -> bool:
    """Return whether `revision` was installed from another source than `chart`."""
    if fingerprint := revision.labels.get(SOURCE_LABEL):
        return fingerprint != charts.get_fingerprint(chart)
    # Another installer records no source, and only a repository keeps a version immutable.
    if chart.repository:
        return False
    archive = charts.fetch_archive(chart, charts.get_desired_version(chart))
    is_other_version = archive.version != revision.chart_version
    return is_other_version or archive.templates != revision.chart_templates


def select_target_version(charts: ChartSource, chart: Chart, revision: ReleaseRevision) -> str:
    """Return the version of `revision` if it satisfies `chart`, and otherwise the desired one."""
    desired_version = charts.get_desired_version(chart)
    installed_version = revision.chart_version
    if desired_version and not versions.matches_version(installed_version, desired_version):
        return desired_version
    if not has_other_chart(charts, chart, revision):
        return installed_version
    # A different chart source may resolve to a different version.
    return charts.fetch_archive(chart, desired_version).version


def limit_crossplane_version(
    installed_version: str, desired_version: str, is_healthy: Callable[[], bool]
) -> str:
    """Return a version toward `desired_version`, at most one minor after `installed_version`."""
    desired_minor = versions.get_minor(desired_version)
    installed_minor = versions.get_minor(installed_version)
    if desired_minor < installed_minor:
        message = (
            f"the desired Crossplane version {desired_version} is older than "
            f"the installed version {installed_version}"
        )
        raise PermanentError(Reason.DOWNGRADE, message)
    if desired_minor == installed_minor:
        return desired_version
    # The installed minor version must have run and migrated its objects before the next one.
    if not is_healthy():
        return installed_version
    next_minor = versions.get_next_crossplane_minor(installed_version)
    return desired_version if next_minor == desired_minor else "{}.{}".format(*next_minor)
