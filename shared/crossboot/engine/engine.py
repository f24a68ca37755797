"""Plan, apply, check and remove the steps of one cluster."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from crossboot.cache import Cache
from crossboot.engine import inventory
from crossboot.engine.inventory_writer import InventoryWriter, NullWriteLock
from crossboot.engine.removal_order import (
    add_stored_dependencies,
    build_removal_tasks,
    exclude_dependencies,
)
from crossboot.engine.report import (
    CHANGE_ACTIONS,
    Action,
    Phase,
    Report,
    StepReport,
    report_error,
    summarize_steps,
)
from crossboot.engine.scheduler import Timeouts, run_tasks
from crossboot.engine.task import Task, WriteLock
from crossboot.errors import CrossbootError, TemporaryError
from crossboot.reasons import Reason
from crossboot.steps.registry import STEP_KINDS
from crossboot.steps.step import State, Step
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

MAX_NAMES_IN_MESSAGE = 5
# Each pass may add an API that makes another chart render differently.
MAX_VERIFICATION_PASSES = 5
INVENTORY_RETRY_TIMEOUT_SECONDS = 60
INVENTORY_RETRY_INTERVAL_SECONDS = 0.5


@dataclass(frozen=True)
class Engine:
    """Run one reconciliation of one cluster.

    A step's error is returned in the report. A failure to read the inventory is raised.
    """

    context: StepContext
    owner: str = inventory.LOCAL_OWNER
    timeouts: Timeouts = field(default_factory=Timeouts)
    # Trusted inventory entries for resources outside the cluster, or None if the caller has no
    # trusted store. Anyone who can write the in-cluster inventory could otherwise make crossboot
    # delete any external resource, or send a secret to any URL.
    external_resources: dict[str, Json] | None = None
    step_kinds: Mapping[str, type[Step]] = field(default_factory=lambda: STEP_KINDS)
    # The Fleet among a local command's documents. It leaves the steps of other Fleets alone.
    fleet_name: str | None = None

    def plan_steps(self, steps: Sequence[Step], prune: bool = False) -> Report:
        """Report what `apply_steps` would change, without writing anything."""
        writer = self._create_writer(steps)
        prune_candidates = self._find_prune_candidates(writer, steps)
        tasks = [Task(step, frozenset()) for step in steps]
        if prune:
            tasks += [Task(step, frozenset(), is_removal=True) for step in prune_candidates]
        context = replace(
            self._build_pass_context(writer, steps, is_pruning=prune),
            is_plan=True,
            is_pending_deletion=lambda live: any(
                step.owns_object(live) for step in prune_candidates
            ),
        )
        timeouts = replace(self.timeouts, should_poll=False)
        step_reports = run_tasks(
            tasks, context, writer, timeouts, should_act=lambda observation: False
        )
        report = _summarize_plan(step_reports)
        return report if prune else _add_prune_note(report, prune_candidates, self.owner)

    def apply_steps(self, steps: Sequence[Step], prune: bool = False) -> Report:
        """Apply `steps` in dependency order. With `prune`, then remove all other steps."""
        with self._create_writer(steps) as writer:
            writer.check_owner()
            step_reports = self._apply_until_stable(writer, steps, is_pruning=prune)
            report = summarize_steps(step_reports)
            if report.phase is not Phase.READY:
                return report
            try:
                if not writer.is_current:
                    self._retry_operation(writer.acquire)
                prune_candidates = self._find_prune_candidates(writer, steps)
                # Pruning comes last, so that nothing is deleted before its replacement is ready.
                if prune:
                    return self._prune_steps(writer, steps, step_reports, prune_candidates)
            except CrossbootError as error:
                return replace(report_error(error), steps=step_reports)
            return _add_prune_note(report, prune_candidates, self.owner)

    def check_drift(self, steps: Sequence[Step]) -> Report:
        """Report drift without correcting it. Apply other changes, such as a rotated secret."""
        with self._create_writer(steps) as writer:
            writer.check_owner()
            step_reports = run_tasks(
                [Task(step, frozenset()) for step in steps],
                replace(self._build_pass_context(writer, steps), may_delete=False),
                writer,
                self.timeouts,
                should_act=lambda observation: not observation.is_drift,
            )
        return summarize_steps(map(_to_drift_report, step_reports))

    def remove_steps(self, steps: Sequence[Step], everything: bool = False) -> Report:
        """Remove `steps` or, with `everything`, also all other steps in the inventory.

        If the cluster no longer exists, remove only `external_resources`.
        """
        if self.context.api is None:
            external_steps = inventory.restore_steps(self.external_resources or {}, self.step_kinds)
            step_reports = self._run_removal_tasks(external_steps, self.context, NullWriteLock())
            return summarize_steps(step_reports, Phase.REMOVED)
        with self._create_writer([]) as writer:
            writer.check_owner()
            applied_steps = add_stored_dependencies(steps, writer.inventory.entries)
            other_steps = self._restore_other_steps(writer, steps)
            # Without a Fleet, naming a step removes it whichever Fleet has applied it.
            shared_ids = {
                step.id
                for step in (*other_steps, *(steps if self.fleet_name else ()))
                if writer.belongs_to_other_fleet(step.id)
            }
            selected_steps = applied_steps + other_steps if everything else applied_steps
            steps_to_delete = [step for step in selected_steps if step.id not in shared_ids]
            deleted_ids = {step.id for step in steps_to_delete}
            retained_steps = [
                step for step in (*applied_steps, *other_steps) if step.id not in deleted_ids
            ]
            removable_steps, step_reports = exclude_dependencies(steps_to_delete, retained_steps)
            context = self._build_pass_context(writer, [])
            step_reports += self._remove_from_cluster(writer, context, removable_steps)
            self._withdraw_from_shared_steps(writer, [step.id for step in selected_steps])
            return summarize_steps(step_reports, Phase.REMOVED)

    def list_fleet_names(self) -> list[str]:
        """Return the names of the Fleets under which local commands have applied steps."""
        entries = inventory.read_inventory(self.context.kubernetes).entries
        return sorted({name for entry in entries.values() for name in entry.get("fleets", ())})

    def list_prune_candidates(self, steps: Sequence[Step]) -> list[Step]:
        """Return the steps that are in the inventory but not in `steps`."""
        writer = self._create_writer(steps)
        writer.check_owner()
        return self._find_prune_candidates(writer, steps)

    def transfer_to_local_owner(self) -> None:
        """Make the CLI the owner of the inventory, if `self.owner` owns it now."""
        with self._create_writer([]) as writer:
            if writer.inventory.owner == self.owner:
                self._retry_operation(lambda: writer.transfer_ownership(inventory.LOCAL_OWNER))

    def _create_writer(self, steps: Sequence[Step]) -> InventoryWriter:
        return InventoryWriter(
            self.context,
            self.owner,
            steps,
            self.timeouts.lease_renew_interval_seconds,
            self.fleet_name,
        )

    def _build_pass_context(
        self, writer: InventoryWriter, desired_steps: Sequence[Step], *, is_pruning: bool = False
    ) -> StepContext:
        return replace(
            self.context,
            desired_steps=desired_steps,
            inventory_access=writer,
            pass_cache=Cache(),
            is_pruning=is_pruning,
        )

    def _apply_until_stable(
        self,
        writer: InventoryWriter,
        steps: Sequence[Step],
        *,
        is_pruning: bool,
        earlier_reports: Sequence[StepReport] = (),
    ) -> list[StepReport]:
        """Apply `steps`, and after any write observe those with provisional results again."""
        reports = {report.id: report for report in earlier_reports}

        def publish_report(report: StepReport) -> None:
            is_repeated = report.id in reports and report.action is Action.UNCHANGED
            if not (is_repeated and report.is_done):
                self.timeouts.on_change(report)

        timeouts = replace(self.timeouts, on_change=publish_report)
        pending_steps = steps
        for _ in range(MAX_VERIFICATION_PASSES):
            tasks = [Task(step, step.dependencies) for step in pending_steps]
            context = self._build_pass_context(writer, steps, is_pruning=is_pruning)
            pass_report = summarize_steps(run_tasks(tasks, context, writer, timeouts))
            for report in pass_report.steps:
                reports[report.id] = _keep_first_change(reports.get(report.id), report)
            if pass_report.phase is not Phase.READY or not pass_report.has_changes:
                break
            pending_steps = [step for step in steps if reports[step.id].is_provisional]
        return list(reports.values())

    def _prune_steps(
        self,
        writer: InventoryWriter,
        steps: Sequence[Step],
        step_reports: list[StepReport],
        prune_candidates: Sequence[Step],
    ) -> Report:
        """Remove `prune_candidates`, and then observe `steps` again, which that may affect."""
        context = self._build_pass_context(writer, steps, is_pruning=True)
        removal_reports = self._remove_from_cluster(writer, context, prune_candidates)
        self._withdraw_from_shared_steps(
            writer, writer.inventory.entries.keys() - {step.id for step in steps}
        )
        if any(report.action in CHANGE_ACTIONS for report in removal_reports) and all(
            report.is_done for report in removal_reports
        ):
            step_reports = self._apply_until_stable(
                writer, steps, is_pruning=True, earlier_reports=step_reports
            )
        return summarize_steps(step_reports + removal_reports)

    def _withdraw_from_shared_steps(self, writer: InventoryWriter, step_ids: Iterable[str]) -> None:
        """Remove this Fleet's name from the entries of `step_ids` that another Fleet keeps."""
        shared_ids = {
            step_id
            for step_id in step_ids
            if writer.belongs_to_other_fleet(step_id)
            and self.fleet_name in writer.inventory.entries[step_id]["fleets"]
        }
        self._retry_operation(lambda: writer.remove_entries(shared_ids))

    def _find_prune_candidates(self, writer: InventoryWriter, steps: Sequence[Step]) -> list[Step]:
        other_steps = self._restore_other_steps(writer, steps)
        return [step for step in other_steps if not writer.belongs_to_other_fleet(step.id)]

    def _restore_other_steps(self, writer: InventoryWriter, steps: Sequence[Step]) -> list[Step]:
        """Return the steps that have been applied and are not among `steps`."""
        desired_ids = {step.id for step in steps}

        def restore_obsolete_steps(entries: dict[str, Json]) -> list[Step]:
            obsolete_entries = {
                step_id: entry for step_id, entry in entries.items() if step_id not in desired_ids
            }
            obsolete_steps = inventory.restore_steps(obsolete_entries, self.step_kinds)
            return [step.with_replacements(steps) for step in obsolete_steps]

        inventory_steps = restore_obsolete_steps(writer.inventory.entries)
        if self.external_resources is None:
            return [step.mark_unverified() for step in inventory_steps]
        in_cluster_steps = [step for step in inventory_steps if not step.is_external]
        return in_cluster_steps + restore_obsolete_steps(self.external_resources)

    def _remove_from_cluster(
        self, writer: InventoryWriter, context: StepContext, steps_to_delete: Sequence[Step]
    ) -> list[StepReport]:
        """Remove `steps_to_delete`, then the inventory entries of those that were removed."""
        step_reports = self._run_removal_tasks(steps_to_delete, context, writer)
        removed_ids = {report.id for report in step_reports if report.is_done}
        # A removal must not be reported as complete while the inventory still lists its steps.
        if not self.context.stop.is_set() or all(report.is_done for report in step_reports):
            self._retry_operation(lambda: writer.remove_entries(removed_ids))
        return step_reports

    def _run_removal_tasks(
        self, steps_to_delete: Sequence[Step], context: StepContext, write_lock: WriteLock
    ) -> list[StepReport]:
        """Remove `steps_to_delete` in reverse dependency order."""
        reports_by_id: dict[str, StepReport] = {}
        roles = self._retry_operation(
            lambda: {step.id: step.get_removal_role(context) for step in steps_to_delete}
        )
        while True:
            tasks = build_removal_tasks(steps_to_delete, roles)
            context = replace(context, pass_cache=Cache())
            step_reports = run_tasks(tasks, context, write_lock, self.timeouts)
            reports_by_id |= {report.id: report for report in step_reports}
            steps_to_delete = [
                step for step in steps_to_delete if not reports_by_id[step.id].is_done
            ]
            # Steps from separate applies have no recorded dependencies on each other, so a
            # deletion may have unblocked another step.
            has_deleted_step = any(
                report.is_done and report.action is Action.DELETED for report in step_reports
            )
            has_blocked_step = any(report.state is State.BLOCKED for report in step_reports)
            should_stop = (
                self.context.stop.is_set() or time.monotonic() >= self.timeouts.soft_deadline
            )
            if should_stop or not (has_deleted_step and has_blocked_step):
                return list(reports_by_id.values())

    def _retry_operation[T](self, operation: Callable[[], T]) -> T:
        """Call `operation` until it raises no `TemporaryError`, or until the timeout expires."""
        timeout_seconds = min(self.timeouts.idle_timeout_seconds, INVENTORY_RETRY_TIMEOUT_SECONDS)
        deadline = min(self.timeouts.deadline, time.monotonic() + timeout_seconds)
        while True:
            try:
                return operation()
            except TemporaryError:
                is_expired = time.monotonic() > deadline
                if is_expired or self.context.stop.wait(INVENTORY_RETRY_INTERVAL_SECONDS):
                    raise


def _keep_first_change(earlier: StepReport | None, later: StepReport) -> StepReport:
    if earlier and earlier.action in CHANGE_ACTIONS:
        return replace(later, action=earlier.action, diff=earlier.diff)
    return later


def _summarize_plan(step_reports: list[StepReport]) -> Report:
    report = summarize_steps(step_reports)
    if not report.has_changes or report.phase is Phase.BLOCKED:
        return report
    counts = Counter(step_report.action for step_report in step_reports)
    message = ", ".join(
        f"{counts[action]} to be {action}" for action in CHANGE_ACTIONS if counts[action]
    )
    return Report(Phase.PROGRESSING, step_reports, message=message)


def _add_prune_note(report: Report, prune_candidates: Sequence[Step], owner: str) -> Report:
    if not prune_candidates:
        return report
    step_ids = ", ".join(step.id for step in prune_candidates[:MAX_NAMES_IN_MESSAGE])
    if len(prune_candidates) > MAX_NAMES_IN_MESSAGE:
        step_ids += " and more"
    remedy = "`--prune`" if owner == inventory.LOCAL_OWNER else "`crossboot retry CLUSTER`"
    note = f"Applied earlier, and not in these documents: {step_ids}. {remedy} removes them."
    return replace(report, notes=[note])


def _to_drift_report(report: StepReport) -> StepReport:
    """Convert the report of an absent or outdated step to Blocked, with the reason Drifted."""
    if report.state not in (State.ABSENT, State.OUTDATED):
        return report
    fields = ", ".join(change.field for change in report.diff[:MAX_NAMES_IN_MESSAGE])
    message = report.message or (f"{fields} changed" if fields else "the resource is missing")
    return replace(
        report, state=State.BLOCKED, action=Action.SKIPPED, reason=Reason.DRIFTED, message=message
    )
