"""Keep a Helm release at the desired chart, version and values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from crossboot import versions
from crossboot.chart import Chart
from crossboot.credentials import mask_inline_credentials
from crossboot.errors import PermanentError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.secrets import SecretRef
from crossboot.steps.helm import (
    adoption,
    chart_crds,
    release_values,
    tested_apis,
)
from crossboot.steps.helm.base import HelmRelease
from crossboot.steps.helm.chart_versions import (
    SOURCE_LABEL,
    TARGET_VERSION_LABEL,
    has_other_chart,
    limit_crossplane_version,
    select_target_version,
)
from crossboot.steps.helm.installed_release import InstalledRelease
from crossboot.steps.helm.revision_notes import RevisionNotes
from crossboot.steps.helm.upgrade import is_install
from crossboot.steps.kubernetes.definitions import CRD
from crossboot.steps.kubernetes.managed_object import ManagedObject
from crossboot.steps.kubernetes.ownership import Claim
from crossboot.steps.step import (
    ABSENT,
    READY,
    Change,
    Observation,
    State,
    report_outdated,
)
from crossboot.values import Json, omit_empty

if TYPE_CHECKING:
    from crossboot.clients.helm.archive import ChartArchive
    from crossboot.clients.helm.client import ReleaseRevision
    from crossboot.steps.context import StepContext


@dataclass(frozen=True, kw_only=True)
class Release(HelmRelease):
    kind = "Release"

    chart: Chart = field(default_factory=lambda: Chart(""))
    values: Json = field(default_factory=dict)
    # Secrets that are set in `values` when the release is applied, by the path of their key.
    values_from: Mapping[tuple[str, ...], SecretRef] = field(default_factory=dict)
    # True for Crossplane, which is upgraded one minor version at a time and creates its CRDs at
    # startup.
    is_crossplane: bool = False

    @property
    def id(self) -> str:
        return f"Release/{self.namespace}/{self.name}"

    def to_spec(self) -> Json:
        chart = self.chart
        source = {"repository": chart.repository, "chart": chart.name, "version": chart.version}
        values = {"values": mask_inline_credentials(self.values)}
        sources = {
            ".".join(key.replace(".", r"\.") for key in path): str(secret)
            for path, secret in self.values_from.items()
        }
        return self.to_identity() | source | values | omit_empty(valuesFrom=sources)

    @property
    def secret_references(self) -> tuple[SecretRef, ...]:
        return tuple(self.values_from.values())

    def to_identity(self) -> Json:
        return {"name": self.name, "namespace": self.namespace}

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        return cls(name=identity["name"], namespace=identity["namespace"])

    def find_claim(self, context: StepContext, ref: ObjectRef) -> Claim | None:
        if claim := super().find_claim(context, ref):
            return claim
        if ref.group_kind != CRD:
            return None
        crd_names = context.pass_cache.get_or_create(
            (CRD, self.id), lambda: self._list_desired_crd_names(context)
        )
        return self.crd_claim if ref.name in crd_names else None

    def list_desired_manifests(self, context: StepContext) -> list[Json]:
        history = self.read_history(context)
        if self.is_current(context, history):
            return super().list_desired_manifests(context)
        return self.render_manifests(context, history)

    def observe(self, context: StepContext) -> Observation:
        history = self.read_history(context)
        if not history:
            self._reject_second_crossplane(context)
            return adoption.add_preview(context, self, history, ABSENT)
        revision = history[0]
        if observation := self.observe_revision_status(context, revision):
            return observation
        diff = self._find_changes(context, revision)
        needs_upgrade = self._needs_upgrade(context, revision, diff)
        if not self.is_managed(revision):
            return adoption.add_preview(
                context, self, history, report_outdated("to be adopted", diff)
            )
        if needs_upgrade:
            is_drift = not self._is_secret_rotation(revision, diff)
            observation = replace(report_outdated(diff=diff), is_drift=is_drift)
            return adoption.add_preview(context, self, history, observation)
        observation = InstalledRelease(context, self, revision).observe_objects()
        if diff and observation.state is State.READY:
            return report_outdated(diff=diff)
        notes = RevisionNotes.from_revision(revision) or RevisionNotes()
        is_provisional = bool(notes.missing_apis or notes.crd_names) and observation == READY
        return replace(observation, is_provisional=is_provisional)

    def apply(self, context: StepContext) -> None:
        history = self.read_history(context)
        if history and not self.is_managed(history[0]):
            self._run_adoption(context, history)
        elif not self.is_current(context, history):
            self._run_upgrade(context, history)
        else:
            InstalledRelease(context, self, history[0]).repair_drift()

    def is_current(self, context: StepContext, history: list[ReleaseRevision]) -> bool:
        """Return whether the release is deployed and needs no Helm run now."""
        if not history:
            return False
        return not self._needs_upgrade(context, history[0], self._find_changes(context, history[0]))

    def _needs_upgrade(
        self, context: StepContext, revision: ReleaseRevision, diff: Sequence[Change]
    ) -> bool:
        """Return whether Helm has to run now.

        A Crossplane version change in `diff` is deferred until the installed version is healthy.
        """
        if revision.status != "deployed":
            return True
        if not diff:
            return False
        is_version_change = self._select_next_version(context, revision) != revision.chart_version
        return is_version_change or any(change.field != "version" for change in diff)

    def _find_changes(self, context: StepContext, revision: ReleaseRevision) -> tuple[Change, ...]:
        """Return the differences from `revision` to the desired release, which require Helm."""
        changes = []
        desired_version = context.charts.get_desired_version(self.chart)
        installed_version = revision.chart_version
        if desired_version and not versions.matches_version(installed_version, desired_version):
            changes.append(Change("version", installed_version, desired_version))
        if has_other_chart(context.charts, self.chart, revision):
            changes.append(Change("chart", "another", str(self.chart)))
        if revision.has_replaced_manifests:
            changes.append(Change("upgrade", "interrupted", "complete"))
        notes = RevisionNotes.from_revision(revision) or RevisionNotes()
        added_apis = context.pass_cache.get_or_create(
            (tested_apis, self.id, revision.number),
            lambda: tested_apis.filter_served_apis(context.kubernetes, notes.missing_apis),
        )
        changes += [Change(f"API {api}", None, "served") for api in sorted(added_apis)]
        redactor, values = context.secrets.redactor, self._resolve_values(context)
        release_values.register_credentials(redactor, revision.values, notes.secret_paths)
        secret_paths = {*notes.secret_paths, *self.values_from}
        return (*changes, *release_values.iter_value_changes(revision, values, secret_paths))

    def _is_secret_rotation(self, revision: ReleaseRevision, diff: Sequence[Change]) -> bool:
        secret_fields = set(map(release_values.format_value_path, self.values_from))
        has_only_secrets = all(change.field in secret_fields for change in diff)
        return has_only_secrets and self.is_created_by_crossboot(revision)

    def _resolve_values(self, context: StepContext) -> Json:
        return release_values.resolve_values(context.secrets, self.values, self.values_from)

    def _fetch_archive(self, context: StepContext, history: list[ReleaseRevision]) -> ChartArchive:
        """Return the chart of the revision that should follow `history`."""
        if history:
            version: str | None = self._select_next_version(context, history[0])
        else:
            version = context.charts.get_desired_version(self.chart)
        return context.charts.fetch_archive(self.chart, version)

    def _select_next_version(self, context: StepContext, revision: ReleaseRevision) -> str:
        version = select_target_version(context.charts, self.chart, revision)
        if not self.is_crossplane:
            return version

        def is_healthy() -> bool:
            installed = InstalledRelease(context, self, revision)
            return revision.status == "deployed" and installed.poll_health().state is State.READY

        return limit_crossplane_version(revision.chart_version, version, is_healthy)

    def render_manifests(self, context: StepContext, history: list[ReleaseRevision]) -> list[Json]:
        archive, values = self._fetch_archive(context, history), self._resolve_values(context)
        return context.helm.render_release(
            self.namespace, self.name, archive, values, is_install=is_install(history)
        )

    def _list_desired_crd_names(self, context: StepContext) -> Sequence[str]:
        history = self.read_history(context)
        notes = RevisionNotes.from_revision(history[0]) if history else None
        if notes and self.is_current(context, history):
            return notes.crd_names
        return [crd.ref.name for crd in self.list_crd_objects(context, history)]

    def list_crd_objects(
        self, context: StepContext, history: list[ReleaseRevision]
    ) -> list[ManagedObject]:
        archive, values = self._fetch_archive(context, history), self._resolve_values(context)
        return list(chart_crds.iter_crd_objects(context, self.crd_claim, archive, values))

    def _run_upgrade(self, context: StepContext, history: list[ReleaseRevision]) -> None:
        archive, values = self._fetch_archive(context, history), self._resolve_values(context)
        crd_names = chart_crds.apply_crds(context, self.crd_claim, archive, values)
        apis = tested_apis.list_tested_apis(archive, values)
        missing_apis = apis - tested_apis.filter_served_apis(context.kubernetes, apis)
        notes = RevisionNotes(
            tuple(sorted(missing_apis)), tuple(self.values_from), tuple(crd_names)
        )
        labels = self._build_labels(context, crd_names)
        self.upgrade_release(context, archive, values, labels, notes.to_description())

    def _run_adoption(self, context: StepContext, history: list[ReleaseRevision]) -> None:
        """Take over the release's fields and CRDs, and only then label it as managed."""
        adoption.adopt_objects(context, self, history)
        labels = self._build_target_labels(context)
        # Without the other labels, an outdated revision stays outdated until it is upgraded.
        if self.is_current(context, history):
            archive, values = self._fetch_archive(context, history), self._resolve_values(context)
            crd_names = chart_crds.apply_crds(context, self.crd_claim, archive, values)
            labels = self._build_labels(context, crd_names)
        self.adopt_release(context, history[0], labels)

    def _build_labels(self, context: StepContext, crd_names: Sequence[str]) -> dict[str, str]:
        owned_crds = crd_names and chart_crds.list_owned_crds(context.kubernetes, self.crd_claim)
        return self._build_target_labels(context) | {
            SOURCE_LABEL: context.charts.get_fingerprint(self.chart),
            chart_crds.CRD_COUNT_LABEL: str(len(owned_crds)),
        }

    def _build_target_labels(self, context: StepContext) -> dict[str, str]:
        if self.is_crossplane and (version := context.charts.get_desired_version(self.chart)):
            # A label value cannot contain `+`.
            return {TARGET_VERSION_LABEL: version.partition("+")[0]}
        return {}

    def _reject_second_crossplane(self, context: StepContext) -> None:
        namespace = context.cluster_info.crossplane_namespace
        can_adopt = namespace == self.namespace and context.overrides.can_adopt(self.id)
        if self.is_crossplane and namespace and not can_adopt:
            message = (
                f"Crossplane is already installed in namespace {namespace}, and a cluster supports "
                "only one installation. To adopt it, set `install.name` and `install.namespace` "
                "to those of its release"
            )
            raise PermanentError(Reason.NOT_MANAGED, message)
