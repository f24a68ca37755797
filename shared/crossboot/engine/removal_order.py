"""Order the removal of steps, and hold back those that other steps still depend on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from crossboot.engine.report import Action, StepReport
from crossboot.engine.task import Task
from crossboot.reasons import Reason
from crossboot.steps.step import RemovalRole, State, Step
from crossboot.values import Json


def build_removal_tasks(steps: Sequence[Step], roles: Mapping[str, RemovalRole]) -> list[Task]:
    """Return one task per step, which waits for the removal of that step's dependents.

    A workload also waits for all custom resources, unless they wait for it. So do permissions, if
    a workload that may use them is removed too.
    """
    predecessors: dict[str, set[str]] = {step.id: set() for step in steps}
    for step in steps:
        for dependency_id in step.dependencies & predecessors.keys():
            predecessors[dependency_id].add(step.id)
    controller_ids = {step.id for step in steps if roles[step.id].has_workloads}
    if controller_ids:
        controller_ids |= {step.id for step in steps if roles[step.id].has_permissions}
    for step in steps:
        if not (controller_ids and (groups := roles[step.id].resource_groups)):
            continue
        for controller_id in controller_ids - _collect_ancestors(predecessors, step.id):
            if roles[controller_id].controlled_group in (None, *groups):
                predecessors[controller_id].add(step.id)
    return [Task(step, frozenset(predecessors[step.id]), is_removal=True) for step in steps]


def _collect_ancestors(predecessors: Mapping[str, set[str]], step_id: str) -> set[str]:
    """Return `step_id` and all steps that are removed before it."""
    ancestors, unvisited_ids = {step_id}, [step_id]
    while unvisited_ids:
        new_ids = predecessors[unvisited_ids.pop()] - ancestors
        ancestors |= new_ids
        unvisited_ids += new_ids
    return ancestors


def add_stored_dependencies(steps: Sequence[Step], entries: dict[str, Json]) -> list[Step]:
    """Return `steps`, extended with the dependencies that the inventory `entries` record."""
    return [
        replace(
            step, dependencies=step.dependencies.union(entries.get(step.id, {}).get("needs", ()))
        )
        for step in steps
    ]


def exclude_dependencies(
    steps_to_delete: Sequence[Step], retained_steps: Sequence[Step]
) -> tuple[list[Step], list[StepReport]]:
    """Exclude from `steps_to_delete` all transitive dependencies of `retained_steps`.

    Return the remaining steps, and a Blocked report for every excluded step that is not shared.
    """
    removable_steps = {step.id: step for step in steps_to_delete}
    blocked_reports = []
    unvisited_steps = list(retained_steps)
    while unvisited_steps:
        dependent = unvisited_steps.pop()
        for dependency_id in sorted(dependent.dependencies & removable_steps.keys()):
            step = removable_steps.pop(dependency_id)
            unvisited_steps.append(step)
            if not step.is_shared:
                blocked_reports.append(_report_required_step(step, dependent))
    return list(removable_steps.values()), blocked_reports


def _report_required_step(step: Step, dependent: Step) -> StepReport:
    message = f"{dependent.id} depends on this step"
    return StepReport(
        step.id, step.kind, State.BLOCKED, Action.SKIPPED, Reason.STILL_NEEDED, message
    )
