"""Convert the `dependsOn` entries of stacks to dependencies between steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from crossboot.documents.model import format_suggestion
from crossboot.errors import Diagnostic
from crossboot.render.dependencies import collect_reachable, get_step_namespace
from crossboot.render.parser import ParsedDocument
from crossboot.stacks.stack import DocumentRef
from crossboot.steps.kubernetes.prerequisite import Prerequisite
from crossboot.steps.step import Step
from crossboot.values import get_nested


@dataclass(frozen=True, eq=False)
class RenderedDocument:
    parsed: ParsedDocument
    steps: list[Step]
    # True for a hub's document in the graph of its child. Its `dependsOn` applies on the hub.
    is_inherited: bool = False

    @property
    def name(self) -> str:
        return self.parsed.stack.metadata.name if self.parsed.stack else self.parsed.document.name

    @property
    def group_kind(self) -> str:
        return f"{self.parsed.document.kind}.{self.parsed.document.group}".rstrip(".")

    @property
    def namespaces(self) -> frozenset[str]:
        """Return the namespace of the document and those into which it installs."""
        body = self.parsed.document.body
        namespaces = {get_nested(body, "metadata", "namespace")}
        if self.parsed.stack:
            namespaces |= {getattr(self.parsed.stack.spec, "namespace", None)} - {"default"}
        namespaces |= set(map(get_step_namespace, self.steps))
        return frozenset(filter(None, namespaces)) or frozenset({"default"})

    def matches_ref(self, ref: DocumentRef) -> bool:
        return (
            ref.name == self.name
            and ref.kind in (self.parsed.document.kind, self.group_kind)
            and (ref.namespace is None or ref.namespace in self.namespaces)
        )


def add_declared_dependencies(
    documents: Sequence[RenderedDocument],
    all_documents: Iterable[ParsedDocument],
    diagnostics: list[Diagnostic],
) -> list[RenderedDocument]:
    """Return `documents`, in which each step depends on the steps that its `dependsOn` names.

    A target that is only in `all_documents` is for another cluster, and is skipped.
    """
    unrendered = [RenderedDocument(parsed, []) for parsed in all_documents]
    targets = {
        document: _find_targets(document, documents, unrendered, diagnostics)
        for document in documents
    }
    results = []
    for document in documents:
        all_targets = collect_reachable(targets[document], targets)
        if document in all_targets:
            diagnostics.append(_build_cycle_diagnostic(document, targets))
        elif all_targets:
            document = _add_dependencies(document, targets[document], all_targets)
        results.append(document)
    return results


def _find_targets(
    document: RenderedDocument,
    candidates: Sequence[RenderedDocument],
    unrendered: Sequence[RenderedDocument],
    diagnostics: list[Diagnostic],
) -> list[RenderedDocument]:
    stack = document.parsed.stack
    if stack is None or document.is_inherited:
        return []
    targets = []
    for index, ref in enumerate(stack.spec.depends_on):
        matches = [candidate for candidate in candidates if candidate.matches_ref(ref)]
        if len({(match.group_kind, match.namespaces) for match in matches}) > 1:
            message = _describe_ambiguous_target(ref, matches)
        elif matches or any(candidate.matches_ref(ref) for candidate in unrendered):
            targets += [match for match in matches if match.steps]
            continue
        else:
            message = _describe_missing_target(ref, candidates)
        path = ("spec", "dependsOn", index)
        diagnostics.append(document.parsed.document.build_diagnostic(path, message))
    return targets


def _add_dependencies(
    document: RenderedDocument,
    direct_targets: Iterable[RenderedDocument],
    all_targets: Iterable[RenderedDocument],
) -> RenderedDocument:
    # A step that a target also declares, or that is the target's namespace, cannot wait for it.
    shared_ids = {
        step_id
        for target in all_targets
        for step in target.steps
        for step_id in (step.id, f"Namespace/{get_step_namespace(step)}")
    }
    target_steps = [step for target in direct_targets for step in target.steps]
    steps = [
        step
        if step.id in shared_ids or isinstance(step, Prerequisite)
        else step.with_dependencies(*target_steps)
        for step in document.steps
    ]
    return RenderedDocument(document.parsed, steps)


def _describe_ambiguous_target(ref: DocumentRef, matches: Sequence[RenderedDocument]) -> str:
    locations = " and ".join(str(match.parsed.document.location) for match in matches)
    group_kinds = sorted({match.group_kind for match in matches})
    remediation = (
        f"Write the kind as {' or '.join(group_kinds)}" if len(group_kinds) > 1 else "Add namespace"
    )
    return f"{ref} is ambiguous: it matches the documents at {locations}. {remediation}"


def _describe_missing_target(ref: DocumentRef, candidates: Sequence[RenderedDocument]) -> str:
    names = {f"{candidate.parsed.document.kind}/{candidate.name}" for candidate in candidates}
    suggestion = format_suggestion(str(ref), names, cutoff=0.8)
    return f"no document defines {ref}. Add the document, or remove this entry.{suggestion}"


def _build_cycle_diagnostic(
    document: RenderedDocument, targets: dict[RenderedDocument, list[RenderedDocument]]
) -> Diagnostic:
    names = sorted(
        f"{member.parsed.document.kind}/{member.name}"
        for member in collect_reachable([document], targets)
        if document in collect_reachable([member], targets)
    )
    message = f"dependency cycle among {', '.join(names)}. Remove one of their dependsOn entries"
    return document.parsed.document.build_diagnostic(("spec", "dependsOn"), message)
