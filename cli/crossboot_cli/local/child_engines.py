"""Creates the engine and the graph with which a local command runs on a hub's child."""

from dataclasses import replace
from functools import partial

from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.clients.kubernetes import access
from crossboot.clients.secret_reader import SecretReader
from crossboot.cluster import ClusterInfo, build_cluster_arn
from crossboot.documents.fleet import Profile
from crossboot.engine.engine import Engine
from crossboot.engine.report import StepReport
from crossboot.errors import InvalidInputError, PermanentError, TemporaryError
from crossboot.hub.child import Child
from crossboot.hub.connection import ChildConnector
from crossboot.hub.hub import Hub
from crossboot.hub.origin import build_child_candidate
from crossboot.hub.rendering import ChildRenderer
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.render.graph import StepGraph
from crossboot.render.selectors import find_matching_profile
from crossboot.secrets import SecretRef
from crossboot.steps.context import StepContext
from crossboot_cli.local.documents import LocalDocuments
from crossboot_cli.local.profiles import find_child_profile


class ChildEngineFactory:
    def __init__(
        self,
        hub_engine: Engine,
        hub_graph: StepGraph,
        documents: LocalDocuments,
        google_key: SecretRef | None,
    ) -> None:
        self._hub_engine, self._hub_context = hub_engine, hub_engine.context
        self._hub_graph, self._sources = hub_graph, documents.sources
        self._documents = documents
        self.hub = Hub(hub_engine.context.kubernetes, hub_graph)
        profile = documents.select_profile(hub_graph.context.cluster_info)
        self._google_key = google_key or (profile.google_service_account_key if profile else None)
        hub_info = self._hub_context.cluster_info
        hub_arn = _build_arn(hub_info)
        self._hub_key = hub_arn or hub_info.name or ""
        # A fleet identifies a hub by its ARN, so a child gets the same Console handle in both.
        self._hub_id = hub_arn or str(hub_info.uid)
        # By the UID of kube-system, the managed resource through which a cluster was first reached.
        self._refs_by_uid: dict[str | None, ObjectRef | None] = {hub_info.uid: None}

    def list_matching_refs(self) -> list[ObjectRef]:
        """Return the Ready children that are in no document, but may match a profile."""
        if self._sources.fleet is None:
            return []
        return [
            child.ref
            for child in self.hub.list_children()
            if child.is_ready
            and child.ref not in self.hub.child_documents
            and self._can_match_profile(child)
        ]

    def create_engine(
        self, ref: ObjectRef, *, is_being_removed: bool = False
    ) -> tuple[Engine, StepGraph] | None:
        """Return None if nothing applies to the child, or if its cluster was already reached."""
        child = self.hub.find_child(ref)
        if child is None or not child.is_ready:
            message = f"{ref} is not Ready" if child else f"{ref} does not exist"
            raise TemporaryError(Reason.CHILD_NOT_READY, message)
        renderer = ChildRenderer(child.build_origin(self._hub_key), self._hub_graph)
        if renderer.is_claim_removed and not is_being_removed:
            return None
        has_documents = bool(renderer.inherited_documents) or renderer.is_claim_removed
        if not (has_documents or self._can_match_profile(child)):
            return None
        context = self._connect_to_child(child, renderer)
        cluster_info = context.cluster_info
        profile = self._find_profile(child, cluster_info)
        if (
            not (has_documents or profile)
            or self._refs_by_uid.setdefault(cluster_info.uid, ref) != ref
        ):
            return None
        if profile and not self._is_in_hub_account(child):
            self._require_account_independent_profile(child, cluster_info, profile)
        documents = self._sources.profiles[profile.name] if profile else []
        try:
            documents = self._documents.resolve_namespaces(
                documents, context.kubernetes, is_removal=is_being_removed
            )
            is_hub = bool(profile and profile.hub)
            render = partial(renderer.render_child, documents, cluster_info, is_hub=is_hub)
            graph = self._documents.installed_versions.render_graph(render, context.kubernetes)
        except InvalidInputError as error:
            raise error.to_permanent_error() from None
        adopt_patterns = (*context.overrides.adopt, *(profile.adopt if profile else ()))
        context = replace(context, overrides=replace(context.overrides, adopt=adopt_patterns))
        context = replace(context, policies=graph.policies)
        hub_timeouts = self._hub_engine.timeouts
        timeouts = replace(
            hub_timeouts, on_change=lambda step: hub_timeouts.on_change(prefix_step_id(ref, step))
        )
        return Engine(context, timeouts=timeouts, fleet_name=self._documents.fleet_name), graph

    def _connect_to_child(self, child: Child, renderer: ChildRenderer) -> StepContext:
        hub_context, aws = self._hub_context, self._hub_context.aws
        secrets = SecretReader(aws, local=True, hub=lambda: hub_context.kubernetes)
        secrets.redactor = hub_context.secrets.redactor
        account = aws if self._is_in_hub_account(child) else None
        connector = ChildConnector(self.hub, secrets, self._google_key)
        observation = connector.observe_child(child, self._hub_id, account)
        cluster_info = observation.cluster_info
        if observation.eks_cluster:
            cluster_info = access.inspect_eks_cluster(
                observation.eks_cluster, observation.kubernetes
            )
        console_url = renderer.find_console_url(lambda: hub_context.kubernetes)
        return StepContext(
            replace(cluster_info, console_url=console_url),
            observation.kubernetes,
            aws if observation.eks_cluster else None,
            secrets,
            ChartRepositories(aws, secrets, hub_context.stop.is_set),
            hub_context.overrides,
            stop=hub_context.stop,
        )

    def _is_in_hub_account(self, child: Child) -> bool:
        """Return whether the child reports an ARN in the account of the `--eks` credentials."""
        hub_info, arn = self._hub_context.cluster_info, child.reported_arn
        return bool(hub_info.created_at and arn and arn.account == hub_info.account)

    def _can_match_profile(self, child: Child) -> bool:
        if self._is_in_hub_account(child):
            return True
        return self._find_profile(child, child.build_cluster_info(self._hub_id)) is not None

    def _find_profile(self, child: Child, cluster_info: ClusterInfo) -> Profile | None:
        if self._sources.fleet is None:
            return None
        candidate = build_child_candidate(cluster_info, child.build_origin(self._hub_key), ())
        return find_child_profile(self._sources.fleet, candidate, self._hub_context.aws)

    def _require_account_independent_profile(
        self, child: Child, cluster_info: ClusterInfo, profile: Profile
    ) -> None:
        """Raise if an earlier profile could match in the account of the child's unverified ARN."""
        fleet, arn = self._sources.fleet, child.reported_arn
        if fleet is None or arn is None:
            return
        cluster_info = replace(cluster_info, account=arn.account)
        candidate = build_child_candidate(cluster_info, child.build_origin(self._hub_key), None)
        first_match = find_matching_profile(fleet, candidate)
        if first_match and first_match is not profile:
            message = (
                f"the profile {first_match.name} may match {child.ref} in account {arn.account}, "
                "which this command cannot verify. With credentials for that account, run it "
                f"with `--eks {arn.cluster_name} --profile NAME`"
            )
            raise PermanentError(Reason.CREDENTIALS, message)


def format_child_name(child: ObjectRef) -> str:
    return "/".join(filter(None, (child.namespace, child.name)))


def prefix_step_id(child: ObjectRef, step: StepReport) -> StepReport:
    return replace(step, id=f"{format_child_name(child)}:{step.id}")


def _build_arn(info: ClusterInfo) -> str | None:
    if info.name and info.account and info.region:
        return build_cluster_arn(info.name, info.account, info.region)
    return None
