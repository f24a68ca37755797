"""Set the namespace of the manifests that have none, or report why that is ambiguous."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from crossboot.documents.document import Document, merge_overlay
from crossboot.errors import Diagnostic
from crossboot.render.parser import ParsedDocument
from crossboot.render.scopes import Scope, ScopeDiscovery, ScopeIndex
from crossboot.values import get_nested
from crossboot.yaml_reader import YamlMapping

DEFAULT_NAMESPACE = "default"
NAMESPACE_PATH = ("metadata", "namespace")


@dataclass(frozen=True)
class NamespaceAssignment:
    documents: list[ParsedDocument]
    # The manifests that were left unchanged because the scope of their kind is unknown.
    unknown_scopes: list[Diagnostic]


def assign_namespace(
    documents: Sequence[ParsedDocument],
    namespace: str | None,
    discover_scope: ScopeDiscovery | None = None,
) -> NamespaceAssignment:
    """Set `namespace`, the value of `--namespace`, in each namespaced manifest that has none."""
    # Such a manifest goes to `default` anyway, and setting the field would change its digest.
    if namespace in (None, DEFAULT_NAMESPACE):
        return NamespaceAssignment(list(documents), [])
    scopes = ScopeIndex((parsed.document for parsed in documents), discover_scope)
    assigned_documents, unknown_scopes = [], []
    for parsed in documents:
        document = parsed.document
        scope = scopes.find_scope(document) if _lacks_namespace(parsed) else None
        if scope is Scope.NAMESPACED:
            document = _set_namespace(document, str(namespace))
        elif scope is Scope.UNKNOWN:
            message = (
                f"--namespace cannot be applied, because the scope of {document.kind} is unknown "
                "without its CRD. Set the namespace if the kind is namespaced, or add the CRD to "
                "the documents"
            )
            unknown_scopes.append(document.build_diagnostic(NAMESPACE_PATH, message))
        assigned_documents.append(replace(parsed, document=document))
    return NamespaceAssignment(assigned_documents, unknown_scopes)


def check_context_namespace(
    documents: Sequence[ParsedDocument],
    context_namespace: str | None,
    discover_scope: ScopeDiscovery,
) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each manifest that kubectl might put in `context_namespace`."""
    if not context_namespace or context_namespace == DEFAULT_NAMESPACE:
        return
    scopes = ScopeIndex((parsed.document for parsed in documents), discover_scope)
    for parsed in filter(_lacks_namespace, documents):
        if scopes.find_scope(parsed.document) is not Scope.CLUSTER:
            message = (
                f"is not set, and the kubeconfig context's namespace is {context_namespace}. "
                f"Set it, or pass --namespace {context_namespace} or --namespace default"
            )
            yield parsed.document.build_diagnostic(NAMESPACE_PATH, message)


def check_binding_namespaces(documents: Sequence[ParsedDocument]) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each ServiceAccount that would go to `default` and lose its roles."""
    service_accounts = [
        parsed.document
        for parsed in documents
        if parsed.document.identity[:2] == ("", "ServiceAccount")
    ]
    identities = {document.identity for document in service_accounts}
    bindings_by_name = _index_bindings(documents)
    for document in service_accounts:
        bindings = bindings_by_name[document.name]
        if get_nested(document.body, *NAMESPACE_PATH) or DEFAULT_NAMESPACE in bindings:
            continue
        for namespace, binding in bindings.items():
            if ("", "ServiceAccount", namespace, document.name) not in identities:
                message = (
                    f"is not set, but the {binding.kind} at {binding.location} expects this "
                    f"ServiceAccount in {namespace}. Set it, or pass --namespace {namespace}"
                )
                yield document.build_diagnostic(NAMESPACE_PATH, message)


def _index_bindings(documents: Sequence[ParsedDocument]) -> dict[str, dict[str, Document]]:
    """Return the role bindings by the name, and then the namespace, of a ServiceAccount subject."""
    bindings: dict[str, dict[str, Document]] = defaultdict(dict)
    for document in (parsed.document for parsed in documents):
        subjects = document.body.get("subjects")
        if document.group != "rbac.authorization.k8s.io" or not isinstance(subjects, list):
            continue
        for subject in subjects:
            # A subject without a namespace is in the namespace of its RoleBinding.
            namespace = get_nested(subject, "namespace") or get_nested(
                document.body, *NAMESPACE_PATH
            )
            if namespace and get_nested(subject, "kind") == "ServiceAccount":
                bindings[str(subject.get("name"))].setdefault(str(namespace), document)
    return bindings


def _lacks_namespace(parsed: ParsedDocument) -> bool:
    return parsed.stack is None and not get_nested(parsed.document.body, *NAMESPACE_PATH)


def _set_namespace(document: Document, namespace: str) -> Document:
    overlay, metadata = YamlMapping(document.location), YamlMapping(document.location)
    overlay["metadata"], metadata["namespace"] = metadata, namespace
    return replace(document, body=merge_overlay(document.body, overlay))
