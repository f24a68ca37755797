"""Runs a local command on a hub and on its children."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from crossboot.engine.engine import Engine
from crossboot.engine.inventory import to_entries
from crossboot.engine.report import Action, Phase, Report, StepReport, summarize_steps
from crossboot.errors import CrossbootError, TemporaryError
from crossboot.hub.claims import list_claim_statuses
from crossboot.objects import ObjectRef
from crossboot.render.graph import StepGraph
from crossboot.secrets import SecretRef
from crossboot.steps.step import State, Step
from crossboot.values import Json
from crossboot_cli.local.child_engines import ChildEngineFactory, format_child_name, prefix_step_id
from crossboot_cli.local.documents import LocalDocuments

CHILD_CONCURRENCY = 4
# The kind that a report shows for a failure to reach a child.
CHILD_REPORT_KIND = "Cluster"

type Operation = Callable[[Engine, StepGraph], Report]


@dataclass(frozen=True)
class HubReport(Report):
    claims: list[Json] = field(default_factory=list)

    def to_json(self) -> Json:
        return super().to_json() | {"claims": self.claims}


class HubCommand:
    def __init__(
        self,
        engine: Engine,
        graph: StepGraph,
        documents: LocalDocuments,
        google_key: SecretRef | None,
    ) -> None:
        self._engine, self._graph, self._context = engine, graph, engine.context
        self._children = ChildEngineFactory(engine, graph, documents, google_key)

    def run_with_children(self, operation: Operation, *, wait_for_children: bool) -> Report:
        """Run on the hub, then on the children in its documents, then on those of a profile."""
        hub_report = operation(self._engine, self._graph)
        should_wait = wait_for_children and hub_report.phase is Phase.READY
        reports = self._run_on_children(
            self._children.hub.child_documents, operation, should_wait=should_wait
        )
        reports += self._run_on_children(
            self._children.list_matching_refs(), operation, should_wait=False
        )
        report = _merge_reports(hub_report, reports, Phase.READY)
        claims = list_claim_statuses(self._graph, self._context.kubernetes)
        return HubReport(**vars(report), claims=claims)

    def run_apply(self, operation: Operation, *, prune: bool) -> Report:
        if not (prune and self._context.overrides.destroy):
            return self.run_with_children(operation, wait_for_children=True)
        # Nothing is pruned until the rest is Ready, so no child is detached before that either.
        first_report = self._engine.apply_steps(self._graph.steps)
        is_ready = first_report.phase is Phase.READY
        steps_to_delete = self._engine.list_prune_candidates(self._graph.steps) if is_ready else []
        detach_report = self._detach_children(steps_to_delete)
        if detach_report.phase is not Phase.REMOVED:
            return _merge_reports(first_report, [detach_report], Phase.READY)
        report = self.run_with_children(operation, wait_for_children=True)
        changed = {
            step.id: step for step in first_report.steps if step.action is not Action.UNCHANGED
        }
        steps = [changed.get(step.id, step) if step.is_done else step for step in report.steps]
        notes = [*detach_report.notes, *report.notes]
        return replace(report, steps=[*detach_report.steps, *steps], notes=notes)

    def run_remove(self, *, remove_all: bool) -> Report:
        """Remove the hub's steps. A child that is not destroyed keeps all that is installed."""
        other_steps = self._engine.list_prune_candidates(self._graph.steps)
        detach_report = self._detach_children(
            [*self._graph.steps, *(other_steps if remove_all else ())]
        )
        if detach_report.phase is not Phase.REMOVED:
            return detach_report
        hub_report = self._engine.remove_steps(self._graph.steps, remove_all)
        return _merge_reports(hub_report, [detach_report], Phase.REMOVED)

    def _detach_children(self, steps_to_delete: Sequence[Step]) -> Report:
        """Detach the children first, since only a live child identifies its Console record."""
        step_reports, notes = list[StepReport](), []
        confirmed_ids = self._context.overrides.destroy
        for child in self._children.hub.list_children_to_destroy(steps_to_delete, confirmed_ids):
            if child.is_being_destroyed:
                continue
            try:
                target = self._children.create_engine(child.ref, is_being_removed=True)
                if target is None:
                    continue
                engine, graph = target
                prune_candidates = engine.list_prune_candidates(graph.steps)
            except CrossbootError as error:
                notes.append(f"If Console has {child.name}, detach it there: {error.message}.")
                continue
            if unknown_ids := ", ".join(step.id for step in prune_candidates if step.is_external):
                notes.append(f"No document describes how to remove {unknown_ids} of {child.name}.")
            cleanup_engine = replace(
                engine,
                context=replace(engine.context, api=None),
                external_resources=to_entries(step for step in graph.steps if step.is_external),
            )
            step_reports += _prefix_report(child.ref, cleanup_engine.remove_steps([])).steps
        return replace(summarize_steps(step_reports, Phase.REMOVED), notes=notes)

    def _run_on_children(
        self, refs: Iterable[ObjectRef], operation: Operation, *, should_wait: bool
    ) -> list[Report]:
        with ThreadPoolExecutor(CHILD_CONCURRENCY) as pool:
            try:
                return list(
                    pool.map(
                        lambda ref: self._run_on_child(ref, operation, should_wait=should_wait),
                        refs,
                    )
                )
            except KeyboardInterrupt:
                self._context.stop.set()
                raise

    def _run_on_child(self, ref: ObjectRef, operation: Operation, *, should_wait: bool) -> Report:
        timeouts = self._engine.timeouts
        while True:
            try:
                target = self._children.create_engine(ref)
                return _prefix_report(ref, operation(*target)) if target else Report(Phase.READY)
            except CrossbootError as error:
                is_temporary = isinstance(error, TemporaryError)
                step_report = StepReport(
                    format_child_name(ref),
                    CHILD_REPORT_KIND,
                    State.PROGRESSING if is_temporary else State.BLOCKED,
                    Action.SKIPPED,
                    error.reason,
                    self._context.secrets.redactor.redact_text(error.message),
                )
                timeouts.on_change(step_report)
                has_time = time.monotonic() + 1 < timeouts.deadline
                if not (is_temporary and should_wait and has_time) or self._context.stop.wait(1):
                    return summarize_steps([step_report])


def _merge_reports(
    hub_report: Report, child_reports: Sequence[Report], final_phase: Phase
) -> Report:
    reports = [hub_report, *child_reports]
    steps = [step for report in reports for step in report.steps]
    merged = summarize_steps(steps, final_phase)
    # The hub's own outcome may have a cause that none of its steps shows.
    if hub_report.phase is not final_phase and merged.phase is not Phase.BLOCKED:
        merged = replace(hub_report, steps=steps)
    return replace(merged, notes=[note for report in reports for note in report.notes])


def _prefix_report(child: ObjectRef, report: Report) -> Report:
    name, steps = format_child_name(child), [prefix_step_id(child, step) for step in report.steps]
    if report.reason and all(step.is_done for step in steps):
        state = State.BLOCKED if report.phase is Phase.BLOCKED else State.PROGRESSING
        steps.append(
            StepReport(
                name, CHILD_REPORT_KIND, state, Action.SKIPPED, report.reason, report.message
            )
        )
    return replace(report, steps=steps, notes=[f"{name}: {note}" for note in report.notes])
