"""Combine the steps of all documents into one dependency graph."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from crossboot.errors import Diagnostic, SourceLocation
from crossboot.objects import BUILTIN_NAMESPACES, ObjectRef
from crossboot.packages import PACKAGE_GROUP_KINDS
from crossboot.render.admission_order import add_admission_dependencies
from crossboot.render.dependencies import (
    DependencyIndex,
    get_created_secret_ref,
    get_step_namespace,
    requires_crossplane,
)
from crossboot.render.graph_checks import check_graph
from crossboot.stacks.stack import RenderContext, build_object_step
from crossboot.steps.helm.release import Release
from crossboot.steps.kubernetes.definitions import build_crd_ref
from crossboot.steps.kubernetes.object import CROSSPLANE_DEFAULTS, Object
from crossboot.steps.kubernetes.packages import CROSSPLANE_CRDS
from crossboot.steps.kubernetes.prerequisite import Prerequisite
from crossboot.steps.step import Step


def resolve_dependencies(
    manifest_steps: Sequence[Step],
    stack_steps: Sequence[Step],
    context: RenderContext,
    diagnostics: list[Diagnostic],
) -> list[Step]:
    """Return all steps in topological order, with their inferred dependencies.

    A Namespace step is added for each namespace of `stack_steps`, but not of `manifest_steps`.
    """
    origins_by_namespace = {
        get_step_namespace(step): step.origin
        for step in stack_steps
        if not isinstance(step, Prerequisite)
    }
    namespaces = [
        replace(build_object_step("v1", "Namespace", name), origin=origin)
        for name, origin in origins_by_namespace.items()
        if name and name not in BUILTIN_NAMESPACES
    ]
    steps = _replace_secret_prerequisites(
        _merge_duplicate_steps([*namespaces, *stack_steps, *manifest_steps], diagnostics)
    )
    installs_crossplane = any(isinstance(step, Release) and step.is_crossplane for step in steps)
    if any(map(requires_crossplane, steps)) and not installs_crossplane:
        steps.insert(0, Prerequisite(target=build_crd_ref(CROSSPLANE_CRDS[0]).to_manifest()))
    diagnostics += check_graph(steps, context)
    index = DependencyIndex(steps, context.crossplane_namespace)
    steps = [
        _link_step(step, index, context, installs_crossplane=installs_crossplane) for step in steps
    ]
    by_id = {step.id: step for step in add_admission_dependencies(steps)}
    try:
        sorter = TopologicalSorter({key: sorted(step.dependencies) for key, step in by_id.items()})
        return [by_id[key] for key in sorter.static_order() if key in by_id]
    except CycleError as error:
        cycle = error.args[1]
        location = by_id[cycle[0]].origin or SourceLocation("")
        diagnostics.append(Diagnostic(location, "", f"dependency cycle: {' → '.join(cycle)}"))
        return []


def _link_step(
    step: Step, index: DependencyIndex, context: RenderContext, *, installs_crossplane: bool
) -> Step:
    if isinstance(step, Object) and step.ref.group_kind in PACKAGE_GROUP_KINDS:
        step = replace(step, crossplane_namespace=context.crossplane_namespace)
    if isinstance(step, Object) and step.id in CROSSPLANE_DEFAULTS:
        step = replace(step, replaces_default=installs_crossplane)
    return replace(step, dependencies=step.dependencies | index.find_dependencies(step))


def _merge_duplicate_steps(steps: Iterable[Step], diagnostics: list[Diagnostic]) -> list[Step]:
    """Merge steps with the same ID, and add a diagnostic if their definitions conflict."""
    by_id: dict[str, Step] = {}
    for step in steps:
        first = by_id.setdefault(step.id, step)
        if first is step:
            continue
        if _is_bare_namespace(first):
            first, step = step, first
        if not _is_bare_namespace(step) and replace(step, dependencies=first.dependencies) != first:
            message = f"{step.id} has a conflicting definition at {first.origin}. Keep one"
            diagnostics.append(Diagnostic(step.origin or SourceLocation(""), "", message))
        by_id[step.id] = replace(first, dependencies=first.dependencies | step.dependencies)
    return list(by_id.values())


def _is_bare_namespace(step: Step) -> bool:
    return (
        isinstance(step, Object)
        and step.manifest == ObjectRef("v1", "Namespace", step.ref.name).to_manifest()
    )


def _replace_secret_prerequisites(steps: list[Step]) -> list[Step]:
    """Replace each Prerequisite for a Secret by the step that creates the Secret, if any."""
    step_ids_by_secret = {
        secret_ref: step.id for step in steps if (secret_ref := get_created_secret_ref(step))
    }
    replacements = {
        step.id: step_ids_by_secret[ObjectRef.from_manifest(step.target)]
        for step in steps
        if isinstance(step, Prerequisite)
        and ObjectRef.from_manifest(step.target) in step_ids_by_secret
    }
    return [
        replace(
            step,
            dependencies=frozenset(
                replacements.get(step_id, step_id) for step_id in step.dependencies
            ),
        )
        for step in steps
        if step.id not in replacements
    ]
