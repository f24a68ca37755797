"""Loads the documents of a local command, and renders them for its cluster."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from crossboot.cluster import ClusterInfo
from crossboot.defaults.current import CURRENT_DEFAULTS
from crossboot.defaults.table import Defaults
from crossboot.documents.fleet import Profile
from crossboot.errors import InvalidInputError
from crossboot.render.graph import StepGraph, infer_cluster_info, render_graph
from crossboot.render.loader import Sources, load_sources
from crossboot.render.namespaces import assign_namespace, check_context_namespace
from crossboot.render.parser import ParsedDocument
from crossboot.render.scopes import Scope
from crossboot.render.validation import validate_sources
from crossboot_cli.local.installed_versions import InstalledVersions

if TYPE_CHECKING:
    from crossboot.clients.aws.session import AwsSession
    from crossboot.clients.kubernetes.client import KubernetesClient


class LocalDocuments:
    def __init__(
        self,
        paths: Sequence[Path],
        *,
        is_hub: bool,
        namespace: str | None = None,
        profile_name: str | None = None,
        aws: AwsSession | None = None,
        defaults: Defaults = CURRENT_DEFAULTS,
    ) -> None:
        """Load `paths`. `aws` looks up organizational units, and is None in an offline command."""
        self.sources = load_sources(paths, namespace) if paths else Sources()
        self._is_hub, self._namespace = is_hub, namespace
        self._profile_name, self._aws = profile_name, aws
        self._defaults, self.installed_versions = defaults, InstalledVersions(defaults)
        self._profiles_by_attributes: dict[tuple[object, ...], Profile] = {}
        if self.sources.diagnostics or self.sources.fleet:
            validate_sources(self.sources, is_hub=is_hub)
        if profile_name is not None and self.sources.fleet is None:
            raise InvalidInputError(
                "--profile: the paths contain no Fleet. To select AWS credentials, set AWS_PROFILE"
            )

    @property
    def fleet_name(self) -> str | None:
        return self.sources.fleet.metadata.name if self.sources.fleet else None

    def select_profile(self, cluster_info: ClusterInfo) -> Profile | None:
        """Return the cluster's profile, or None if the documents contain no Fleet."""
        if self.sources.fleet is None:
            return None
        # This module imports the AWS clients, which documents without a Fleet do not need.
        from crossboot_cli.local.profiles import select_profile

        # The result is cached, because the selection may call AWS Organizations.
        tags = frozenset(cluster_info.tags.items())
        attributes = (cluster_info.name, cluster_info.account, cluster_info.region, tags)
        if attributes not in self._profiles_by_attributes:
            self._profiles_by_attributes[attributes] = select_profile(
                self.sources.fleet, cluster_info, self._aws, self._profile_name
            )
        return self._profiles_by_attributes[attributes]

    def render_graph(
        self,
        cluster_info: ClusterInfo,
        kubernetes: KubernetesClient | None = None,
        *,
        is_removal: bool = False,
    ) -> StepGraph:
        """Render the documents. `kubernetes` provides scopes and installed versions."""
        profile = self.select_profile(cluster_info)
        documents = self.sources.profiles[profile.name] if profile else self.sources.documents
        notes = list(self.sources.notes)
        if kubernetes:
            documents = self.resolve_namespaces(documents, kubernetes, is_removal=is_removal)
        else:
            notes += map(str, assign_namespace(documents, self._namespace).unknown_scopes)
        if profile is None:
            cluster_info = infer_cluster_info(cluster_info, documents)
        is_hub = self._is_hub or bool(profile and profile.hub)

        def render(defaults: Defaults) -> StepGraph:
            return render_graph(documents, cluster_info, is_hub=is_hub, defaults=defaults)

        if kubernetes:
            graph = self.installed_versions.render_graph(render, kubernetes)
        else:
            graph = render(self._defaults)
        return replace(graph, notes=[*notes, *graph.notes])

    def resolve_namespaces(
        self, documents: list[ParsedDocument], kubernetes: KubernetesClient, *, is_removal: bool
    ) -> list[ParsedDocument]:
        """Apply `--namespace` to `documents`, or raise if a manifest's namespace is ambiguous."""
        discover_scope = partial(_discover_scope, kubernetes)
        assignment = assign_namespace(documents, self._namespace, discover_scope)
        # A kind that the cluster does not serve has no objects to remove.
        diagnostics = [] if is_removal else assignment.unknown_scopes
        if self._namespace is None:
            context_namespace = kubernetes.connection.namespace
            diagnostics += check_context_namespace(documents, context_namespace, discover_scope)
        if diagnostics:
            raise InvalidInputError(diagnostics)
        return assignment.documents


def _discover_scope(kubernetes: KubernetesClient, api_version: str, kind: str) -> Scope:
    resource = kubernetes.find_resource(api_version, kind)
    if resource is None:
        return Scope.UNKNOWN
    return Scope.NAMESPACED if resource.namespaced else Scope.CLUSTER
