"""Renders the steps of a child cluster."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from crossboot.clients.helm.client import HelmClient
from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.cluster import ClusterInfo
from crossboot.defaults.table import Defaults
from crossboot.hub.origin import ChildOrigin, add_label_tags
from crossboot.render.child_documents import (
    group_child_documents,
    is_claim,
    select_child_documents,
)
from crossboot.render.graph import StepGraph, render_graph
from crossboot.render.parser import ParsedDocument
from crossboot.stacks.console import normalize_console_url
from crossboot.stacks.plural_cluster import PluralCrossplaneCluster
from crossboot.steps.console import agent


@dataclass(frozen=True)
class ChildRenderer:
    origin: ChildOrigin
    # None if the hub is unknown, in which case the child inherits no documents.
    hub_graph: StepGraph | None

    @property
    def inherited_documents(self) -> list[ParsedDocument]:
        """The hub's claim and PluralCrossplaneCluster for this child."""
        child_documents = group_child_documents(self.hub_graph) if self.hub_graph else {}
        return select_child_documents(child_documents, self.origin.ref, self.origin.claim)

    @property
    def is_claim_removed(self) -> bool:
        """Whether its claim has left the documents, which leaves its cluster and apps running."""
        return bool(self.origin.claim) and not any(map(is_claim, self.inherited_documents))

    def find_console_url(self, connect_to_hub: Callable[[], KubernetesClient]) -> str | None:
        """Return the URL in the hub's ConsoleStack or else, as upstream does, in its agent."""
        if self.hub_graph and self.hub_graph.console_url:
            return self.hub_graph.console_url
        stacks = (document.stack for document in self.inherited_documents)
        if not any(isinstance(stack, PluralCrossplaneCluster) for stack in stacks):
            return None
        helm = HelmClient(connect_to_hub(), lambda: False)
        history = helm.read_history(agent.NAMESPACE, agent.NAME)
        try:
            return normalize_console_url(history[0].values["consoleUrl"])
        except LookupError, ValueError, TypeError:
            return None

    def render_child(
        self,
        documents: Sequence[ParsedDocument],
        cluster_info: ClusterInfo,
        defaults: Defaults,
        *,
        is_hub: bool,
    ) -> StepGraph:
        """Render the `documents` of the child's profile together with the inherited ones."""
        return render_graph(
            documents,
            add_label_tags(cluster_info, self.origin),
            is_hub=is_hub,
            hub_namespace=self.origin.ref.namespace,
            inherited_documents=self.inherited_documents,
            defaults=defaults,
        )
