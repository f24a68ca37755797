"""Keeps the installed version of each chart and package whose document names no version."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from crossboot.clients.kubernetes.client import FIELD_MANAGER
from crossboot.defaults.table import Defaults
from crossboot.objects import ObjectRef, format_label_selector, get_annotation
from crossboot.packages import Package
from crossboot.render.graph import StepGraph
from crossboot.steps.helm.chart_versions import TARGET_VERSION_LABEL
from crossboot.steps.helm.release import Release
from crossboot.steps.kubernetes.markers import STEP_ANNOTATION
from crossboot.steps.kubernetes.object import Object
from crossboot.steps.kubernetes.ownership import REVISION_LABEL
from crossboot.values import Json, get_nested
from crossboot.versions import get_minor

if TYPE_CHECKING:
    from crossboot.clients.kubernetes.client import KubernetesClient


class InstalledVersions:
    def __init__(self, defaults: Defaults) -> None:
        self._defaults = defaults
        # By the cluster's UID. A retry must not take a version that Crossplane has reached on the
        # way to the default for the one to keep.
        self._versions_by_cluster: dict[str | None, dict[str, str]] = {}

    def render_graph(
        self, render: Callable[[Defaults], StepGraph], kubernetes: KubernetesClient
    ) -> StepGraph:
        """Return the result of `render`, with the installed versions in place of default ones."""
        graph = render(self._defaults)
        uid = graph.context.cluster_info.uid
        if uid not in self._versions_by_cluster:
            self._versions_by_cluster[uid] = _read_installed_versions(graph, kubernetes)
        default_versions = _get_default_versions(graph)
        kept_versions = {
            step_id: version
            for step_id, version in self._versions_by_cluster[uid].items()
            if version != default_versions.get(step_id, version)
        }
        if not kept_versions:
            return graph
        graph = render(replace(self._defaults, installed_versions=kept_versions))
        notes = [
            f"{step_id} stays at its installed version, {version}. The default is "
            f"{default_versions[step_id]}. To change the version, set it in the document."
            for step_id, version in kept_versions.items()
        ]
        return replace(graph, notes=[*graph.notes, *notes])


def _get_default_versions(graph: StepGraph) -> dict[str, str]:
    versions = graph.context.defaults.versions
    return {step_id: versions[key] for step_id, key in graph.context.default_version_keys.items()}


def _read_installed_versions(graph: StepGraph, kubernetes: KubernetesClient) -> dict[str, str]:
    """Return, by step id, the version that crossboot last set for each step with a default one."""
    steps = [step for step in graph.steps if step.id in graph.context.default_version_keys]
    packages = [
        step
        for step in steps
        if isinstance(step, Object) and not graph.context.has_manifest(step.ref)
    ]
    versions = _read_package_versions(kubernetes, packages)
    for step in steps:
        if isinstance(step, Release) and (version := _read_chart_version(kubernetes, step)):
            versions[step.id] = version
    return versions


def _read_package_versions(
    kubernetes: KubernetesClient, packages: Iterable[Object]
) -> dict[str, str]:
    versions = {}
    for api_version, kind in {(step.ref.api_version, step.ref.kind) for step in packages}:
        for live in kubernetes.list_objects(api_version, kind):
            step_id = str(ObjectRef.from_manifest(live))
            if get_annotation(live, STEP_ANNOTATION) == step_id and _owns_package_field(live):
                versions[step_id] = Package.parse_reference(live["spec"]["package"]).version[1:]
    return {step_id: version for step_id, version in versions.items() if version}


def _owns_package_field(live: Json) -> bool:
    """Return whether crossboot set `spec.package`. A version that someone else set is drift."""
    return any(
        entry["manager"] == FIELD_MANAGER
        and get_nested(entry, "fieldsV1", "f:spec", "f:package") is not None
        for entry in live["metadata"].get("managedFields", ())
    )


def _read_chart_version(kubernetes: KubernetesClient, release: Release) -> str | None:
    """Return the chart version that crossboot last deployed, or None if it has no such release."""
    # This module imports Helm's process runner, which offline commands do not need.
    from crossboot.clients.helm.client import ReleaseRevision

    labels = format_label_selector({"owner": "helm", "name": release.name})
    secrets = kubernetes.list_objects("v1", "Secret", release.namespace, labels, full=False)
    history = sorted(map(ReleaseRevision, secrets), key=lambda revision: revision.number)
    managed = [revision for revision in history if REVISION_LABEL in revision.labels]
    if not managed or history[-1].status == "uninstalled":
        return None
    deployed = [revision for revision in managed if revision.status in ("deployed", "superseded")]
    # Helm copies the label to revisions that others create, so crossboot's is the first with it.
    label = (deployed or managed)[-1].labels[REVISION_LABEL]
    revision = next(revision for revision in managed if revision.labels[REVISION_LABEL] == label)
    secret = kubernetes.get_object(ObjectRef.from_manifest(revision.secret))
    if secret is None:
        return None
    installed_version = ReleaseRevision(secret).chart_version
    # An interrupted upgrade of Crossplane continues toward the version that it started for.
    target_version = revision.labels.get(TARGET_VERSION_LABEL, installed_version)
    is_interrupted = get_minor(installed_version) < get_minor(target_version)
    return target_version if is_interrupted else installed_version
