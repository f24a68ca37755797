"""Select the documents of a hub that apply to its child clusters."""

from crossboot.objects import ObjectRef, strip_api_version
from crossboot.render.graph import StepGraph
from crossboot.render.parser import ParsedDocument
from crossboot.stacks.registry import STACK_KINDS


def group_child_documents(hub: StepGraph) -> dict[ObjectRef, list[ParsedDocument]]:
    """Group documents by the child's managed resource, ignoring its API version."""
    documents_by_child: dict[ObjectRef, list[ParsedDocument]] = {}
    for parsed in hub.documents if hub.context.is_hub else ():
        if parsed.stack and (target := parsed.stack.get_child_ref(hub.context)):
            inherited = ParsedDocument(
                parsed.document, parsed.stack.resolve_hub_defaults(hub.context)
            )
            documents_by_child.setdefault(strip_api_version(target), []).append(inherited)
    return documents_by_child


def select_child_documents(
    documents: dict[ObjectRef, list[ParsedDocument]], child: ObjectRef, claim: str | None
) -> list[ParsedDocument]:
    """Return the documents for `child`. `claim` is the claim that created it, if any.

    Claim documents do not apply to a resource that has the same name but no claim.
    """
    candidates = documents.get(strip_api_version(child), ())
    return [parsed for parsed in candidates if claim or not is_claim(parsed)]


def is_claim(stack: ParsedDocument) -> bool:
    """Return whether `stack` is a claim, using its kind to avoid importing the claim modules."""
    return STACK_KINDS[stack.document.kind][1] == "claims.claim"
