"""Render documents to the step graph of one cluster. This module does no I/O."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from crossboot.cluster import ClusterInfo
from crossboot.defaults.current import CURRENT_DEFAULTS
from crossboot.defaults.table import Defaults
from crossboot.documents.field_defaults import apply_field_defaults
from crossboot.documents.model import validate_document
from crossboot.documents.variables import has_variables, substitute_variables
from crossboot.errors import Diagnostic, InvalidInputError
from crossboot.render import manifests
from crossboot.render.depends_on import RenderedDocument, add_declared_dependencies
from crossboot.render.linker import resolve_dependencies
from crossboot.render.parser import ParsedDocument
from crossboot.stacks.crossplane import CrossplaneStack
from crossboot.stacks.stack import DEFAULT_CROSSPLANE_NAMESPACE, RenderContext, RenderError, Stack
from crossboot.steps.console.cluster import ConsoleCluster
from crossboot.steps.kubernetes.policy import ObjectPolicy
from crossboot.steps.step import Step
from crossboot.values import FieldPath


@dataclass(frozen=True)
class StepGraph:
    # In topological order: every step follows its dependencies.
    steps: list[Step]
    notes: list[str]
    context: RenderContext
    # The documents selected for this cluster, with variables substituted.
    documents: list[ParsedDocument]

    @property
    def policies(self) -> tuple[ObjectPolicy, ...]:
        return tuple(policy for stack in self.context.stacks for policy in stack.render_policies())

    @property
    def console_url(self) -> str | None:
        return next((step.url for step in self.steps if isinstance(step, ConsoleCluster)), None)


def collect_cluster_names(documents: Iterable[ParsedDocument]) -> dict[str, str]:
    """Map each `clusterName` in `documents` to the cluster's name in EKS."""
    names: dict[str, str] = {}
    for stack in filter(None, (parsed.stack for parsed in documents)):
        if (alias := stack.spec.cluster_name) and "${" not in alias:
            names[alias] = _get_aws_field(stack, "cluster_name") or names.get(alias, alias)
    return names


def infer_cluster_info(
    cluster_info: ClusterInfo, documents: Sequence[ParsedDocument]
) -> ClusterInfo:
    """Fill the unset fields of `cluster_info` from `documents`, for local commands."""
    names = collect_cluster_names(documents)
    if cluster_info.name is None and len(names) > 1:
        raise InvalidInputError(
            f"the documents are for {', '.join(names)}. Choose one with --cluster"
        )
    if cluster_info.name and names and cluster_info.name not in (*names, *names.values()):
        raise InvalidInputError(
            f"the documents' clusterName is {', '.join(names)}, and not {cluster_info.name}"
        )
    cluster_info = replace(
        cluster_info, name=names.get(cluster_info.name or next(iter(names), ""), cluster_info.name)
    )
    stacks = [
        parsed.stack for parsed in _select_documents(documents, cluster_info)[0] if parsed.stack
    ]

    def find_literal_value(field: str) -> str | None:
        values = (_get_aws_field(stack, field) for stack in stacks)
        return next((value for value in values if value and "${" not in value), None)

    return replace(
        cluster_info,
        name=cluster_info.name or find_literal_value("cluster_name"),
        account=cluster_info.account or find_literal_value("account_id"),
        region=cluster_info.region or find_literal_value("region"),
    )


def render_graph(
    documents: Sequence[ParsedDocument],
    cluster_info: ClusterInfo,
    *,
    is_hub: bool = False,
    hub_namespace: str | None = None,
    inherited_documents: Sequence[ParsedDocument] = (),
    defaults: Defaults = CURRENT_DEFAULTS,
) -> StepGraph:
    """Render `documents` for the cluster, or raise InvalidInputError with all diagnostics.

    `inherited_documents` are a hub's documents for this child, with variables already substituted.
    """
    diagnostics: list[Diagnostic] = []
    selected, alias = _select_documents(documents, cluster_info)
    context = RenderContext(
        cluster_info, alias, is_hub=is_hub, hub_namespace=hub_namespace, defaults=defaults
    )
    if any(parsed.document.kind == "PluralCrossplaneCluster" for parsed in inherited_documents):
        selected = [parsed for parsed in selected if parsed.document.kind != "ConsoleStack"]
    selected = _substitute_documents(selected, context, diagnostics)
    selected = [_apply_field_defaults(parsed, defaults) for parsed in selected]
    context = _add_shared_settings(context, [*selected, *inherited_documents], diagnostics)
    # A child may itself be a hub, but it must not create its own claim's cluster again.
    child_context = replace(context, is_hub=False)
    rendered_documents = [
        RenderedDocument(parsed, _render_document(parsed, context, diagnostics))
        for parsed in selected
    ] + [
        RenderedDocument(
            parsed, _render_document(parsed, child_context, diagnostics), is_inherited=True
        )
        for parsed in inherited_documents
    ]
    manifest_steps: list[Step] = []
    stack_steps: list[Step] = []
    for rendered in add_declared_dependencies(rendered_documents, documents, diagnostics):
        (stack_steps if rendered.parsed.stack else manifest_steps).extend(rendered.steps)
    steps = resolve_dependencies(manifest_steps, stack_steps, context, diagnostics)
    if diagnostics:
        raise InvalidInputError(diagnostics)
    return StepGraph(steps, list(dict.fromkeys(context.notes)), context, selected)


def _render_document(
    parsed: ParsedDocument, context: RenderContext, diagnostics: list[Diagnostic]
) -> list[Step]:
    try:
        if parsed.stack is None:
            steps: list[Step] = [manifests.build_manifest_step(parsed.serialize_body())]
        else:
            steps = parsed.stack.render_steps(context)
    except RenderError as error:
        diagnostics.append(parsed.document.build_diagnostic(error.path, error.message))
        return []
    return [replace(step, origin=parsed.document.location) for step in steps]


def _select_documents(
    documents: Sequence[ParsedDocument], cluster_info: ClusterInfo
) -> tuple[list[ParsedDocument], str | None]:
    """Return the documents that apply to the cluster, and the `clusterName` that they use."""
    names = collect_cluster_names(documents)
    aliases = [alias for alias, name in names.items() if cluster_info.name in (alias, name)]
    other_aliases = names.keys() - aliases
    selected = [
        parsed
        for parsed in documents
        if not parsed.stack or parsed.stack.spec.cluster_name not in other_aliases
    ]
    return selected, next(iter(aliases), None)


def _substitute_documents(
    documents: Iterable[ParsedDocument], context: RenderContext, diagnostics: list[Diagnostic]
) -> list[ParsedDocument]:
    """Substitute the variables in `documents`, and validate the resulting stacks again."""

    def resolve_variable(variable: str, path: FieldPath) -> str:
        key = variable.removeprefix("tags.")
        try:
            return str(getattr(context, key)) if key == variable else context.cluster_info.tags[key]
        except RenderError as error:
            raise RenderError(path, error.message) from None
        except KeyError:
            message = (
                f"the cluster has no tag {key}. "
                f"Add the tag or, in a local command, pass --tag {key}=VALUE"
            )
            raise RenderError(path, message) from None

    results = []
    for parsed in documents:
        document = parsed.document
        try:
            if has_variables(document.body):
                body = substitute_variables(document.body, resolve_variable)
                stack = parsed.stack and validate_document(type(parsed.stack), document, body)
                parsed = ParsedDocument(document if stack else replace(document, body=body), stack)
            results.append(parsed)
        except RenderError as error:
            diagnostics.append(document.build_diagnostic(error.path, error.message))
        except InvalidInputError as error:
            diagnostics += error.diagnostics
    return results


def _apply_field_defaults(parsed: ParsedDocument, defaults: Defaults) -> ParsedDocument:
    if parsed.stack is None:
        return parsed
    return replace(
        parsed, stack=apply_field_defaults(parsed.stack, parsed.document.kind, defaults.fields)
    )


def _add_shared_settings(
    context: RenderContext, documents: Sequence[ParsedDocument], diagnostics: list[Diagnostic]
) -> RenderContext:
    """Return `context` with the settings that all stacks share, such as Crossplane's namespace."""
    stacks = [(parsed.document, parsed.stack) for parsed in documents if parsed.stack]
    install_namespaces = (stack.get_crossplane_install_namespace() for _, stack in stacks)
    declarations = [
        (document, declared_namespace)
        for document, stack in stacks
        if (declared_namespace := getattr(stack.spec, "crossplane_namespace", None))
    ]
    candidates = (
        *install_namespaces,
        context.cluster_info.crossplane_namespace,
        *(declared_namespace for _, declared_namespace in declarations),
        DEFAULT_CROSSPLANE_NAMESPACE,
    )
    namespace = next(filter(None, candidates))
    for document, declared_namespace in declarations:
        if declared_namespace != namespace:
            message = f"Crossplane is in {namespace}. Remove this field to use that namespace"
            diagnostics.append(document.build_diagnostic(("spec", "crossplaneNamespace"), message))
    node_pool_unsupported = (
        stack.is_node_pool_unsupported(context)
        for _, stack in stacks
        if isinstance(stack, CrossplaneStack)
    )
    return replace(
        context,
        crossplane_namespace=namespace,
        supports_node_pool=not any(node_pool_unsupported),
        stacks=tuple(stack for _, stack in stacks),
        objects=tuple(parsed.serialize_body() for parsed in documents if parsed.stack is None),
    )


def _get_aws_field(stack: Stack, field: str) -> Any:
    return getattr(getattr(stack.spec, "aws", None), field, None)
