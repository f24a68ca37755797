"""Lists the children of a hub."""

from collections.abc import Collection, Iterator, Sequence

from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.hub.child import Child
from crossboot.objects import ObjectRef
from crossboot.render.child_documents import group_child_documents, select_child_documents
from crossboot.render.graph import StepGraph
from crossboot.render.parser import ParsedDocument
from crossboot.stacks.plural_cluster import CLUSTER_KINDS, PluralCrossplaneCluster
from crossboot.steps.kubernetes.object import Object
from crossboot.steps.step import Step
from crossboot.values import Json


class Hub:
    def __init__(self, kubernetes: KubernetesClient, graph: StepGraph) -> None:
        self.kubernetes = kubernetes
        # The hub's claims and PluralCrossplaneClusters, by the managed resource that they name.
        self.child_documents = group_child_documents(graph)

    def list_children(self) -> list[Child]:
        """Return every child or raise, since a partial list is no evidence of a deletion."""
        return [
            Child(live)
            for group, kind in CLUSTER_KINDS.items()
            for live in self.list_objects(group, kind)
        ]

    def find_child(self, ref: ObjectRef) -> Child | None:
        live = self.kubernetes.find_object(ref)
        return Child(live) if live else None

    def select_documents(self, ref: ObjectRef, claim: str | None) -> list[ParsedDocument]:
        """Return the hub's documents that apply to the child `ref`, which `claim` created."""
        return select_child_documents(self.child_documents, ref, claim)

    def find_secret_namespace(self, child: Child) -> str | None:
        """Return the connection Secret's namespace in the child's PluralCrossplaneCluster."""
        for document in self.child_documents.get(child.ref, ()):
            if isinstance(document.stack, PluralCrossplaneCluster):
                return document.stack.secret_namespace
        return None

    def list_children_to_destroy(
        self, steps_to_delete: Sequence[Step], confirmed_ids: Collection[str]
    ) -> list[Child]:
        """Return the children whose clusters are deleted if `steps_to_delete` are removed."""
        children = []
        for step in steps_to_delete:
            if not isinstance(step, Object) or CLUSTER_KINDS.get(step.ref.group) != step.ref.kind:
                continue
            child = self.find_child(step.ref)
            if child is None or not step.owns_object(child.live):
                continue
            dependents = {other.id for other in steps_to_delete if step.id in other.dependencies}
            is_confirmed = child.claim in confirmed_ids or {step.id, *dependents} <= {
                *confirmed_ids
            }
            # Removal sets the Delete policy on the managed resources of a claim.
            if is_confirmed and (child.claim or child.has_delete_policy):
                children.append(child)
        return children

    def list_objects(self, group: str, kind: str, namespace: str = "") -> Iterator[Json]:
        """Yield the objects of `kind` in whichever version of `group` the hub serves."""
        for resource in self.kubernetes.list_resources(group):
            if resource.kind == kind:
                yield from self.kubernetes.list_objects(resource.api_version, kind, namespace)
