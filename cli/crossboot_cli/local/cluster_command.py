"""Runs `plan`, `apply` and `remove` against one cluster."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from crossboot.clients.aws.session import AwsSession
from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.clients.secret_reader import SecretReader
from crossboot.engine.engine import Engine
from crossboot.engine.report import Action, Report, StepReport, report_error, summarize_steps
from crossboot.engine.scheduler import Timeouts
from crossboot.errors import CrossbootError, InvalidInputError, TemporaryError
from crossboot.reasons import Reason
from crossboot.render.graph import StepGraph
from crossboot.secrets import SecretRef
from crossboot.steps.context import Overrides, StepContext
from crossboot.steps.step import State
from crossboot_cli.local.documents import LocalDocuments
from crossboot_cli.local.target import ClusterTarget
from crossboot_cli.output.reports import ProgressPrinter
from crossboot_cli.output.terminal import print_stderr, require_confirmation

if TYPE_CHECKING:
    from crossboot_cli.local.hub import HubCommand


# These errors resolve without intervention. Other connection errors are reported promptly.
TRANSIENT_REASONS = {Reason.CLUSTER_NOT_ACTIVE, Reason.AWS_PENDING, Reason.UNAVAILABLE}
MAX_CONNECTION_ATTEMPTS = 3

type Operation = Callable[[Engine, StepGraph], Report]


class ClusterCommand:
    def __init__(
        self,
        paths: Sequence[Path],
        target: ClusterTarget,
        *,
        is_hub: bool,
        timeout: float,
        adopt: list[str] | None,
        destroy: list[str] | None,
        google_key: Path | None,
        namespace: str | None,
        profile_name: str | None,
    ) -> None:
        if math.isnan(timeout):
            raise InvalidInputError("--timeout: must be a number of seconds")
        self._aws = AwsSession(region=target.specified_cluster_info.region)
        self._documents = LocalDocuments(
            paths, is_hub=is_hub, namespace=namespace, profile_name=profile_name, aws=self._aws
        )
        self._target, self._deadline = target, time.monotonic() + timeout
        self._has_paths = bool(paths)
        self._is_confirmed = self._is_removal = False
        self._overrides = Overrides(tuple(adopt or ()), tuple(destroy or ()))
        self._google_key = SecretRef("file", str(google_key)) if google_key else None
        self._progress = ProgressPrinter()

    def run_plan(self, *, prune: bool) -> Report:
        def plan_steps(engine: Engine, graph: StepGraph) -> Report:
            return engine.plan_steps(graph.steps, prune)

        def check_and_plan(engine: Engine, graph: StepGraph) -> Report:
            if prune:
                self._reject_zero_byte_files(engine, graph)
            return self._run_with_children(engine, graph, plan_steps)

        return self._run_operation(check_and_plan, may_write=False)

    def run_apply(self, *, prune: bool, yes: bool) -> Report:
        def apply_steps(engine: Engine, graph: StepGraph) -> Report:
            return engine.apply_steps(graph.steps, prune)

        def confirm_and_apply(engine: Engine, graph: StepGraph) -> Report:
            if prune:
                self._reject_zero_byte_files(engine, graph)
            should_prompt = prune and not (yes or self._is_confirmed)
            if should_prompt and (steps_to_delete := self._list_step_ids_to_prune(engine, graph)):
                print_stderr(
                    "No longer in the documents:",
                    *(f"  {step_id}" for step_id in steps_to_delete),
                )
                engine = self._confirm_deletion(
                    engine, "Remove these, once all else is Ready?", yes=yes
                )
            if not graph.context.is_hub:
                return apply_steps(engine, graph)
            return self._create_hub_command(engine, graph).run_apply(apply_steps, prune=prune)

        return self._run_operation(confirm_and_apply, may_write=True)

    def run_remove(self, *, remove_all: bool, yes: bool) -> Report:
        def confirm_and_remove(engine: Engine, graph: StepGraph) -> Report:
            if not self._has_paths:
                engine = _select_only_fleet(engine)
            description = (
                "all that crossboot installed" if remove_all else f"{len(graph.steps)} steps"
            )
            server = engine.context.kubernetes.connection.server
            engine = self._confirm_deletion(engine, f"Remove {description} from {server}?", yes=yes)
            if not graph.context.is_hub:
                return engine.remove_steps(graph.steps, remove_all)
            return self._create_hub_command(engine, graph).run_remove(remove_all=remove_all)

        self._is_removal = True
        return self._run_operation(confirm_and_remove, may_write=True)

    def _list_step_ids_to_prune(self, engine: Engine, graph: StepGraph) -> list[str]:
        report = self._run_with_children(engine, graph, _report_prune_candidates)
        return [step.id for step in report.steps if step.action is Action.DELETED]

    def _reject_zero_byte_files(self, engine: Engine, graph: StepGraph) -> None:
        sources = self._documents.sources
        if sources.zero_byte_files:
            sources.reject_zero_byte_files(self._list_step_ids_to_prune(engine, graph))

    def _confirm_deletion(self, engine: Engine, question: str, *, yes: bool) -> Engine:
        """Prompt at most once, and return `engine` with its deadline extended by the wait."""
        prompted_at = time.monotonic()
        require_confirmation(question, yes=yes or self._is_confirmed)
        self._is_confirmed = True
        self._deadline += time.monotonic() - prompted_at
        return replace(engine, timeouts=replace(engine.timeouts, deadline=self._deadline))

    def _run_with_children(self, engine: Engine, graph: StepGraph, operation: Operation) -> Report:
        """Run the read-only `operation`, on a hub's children too, without waiting for them."""
        if not graph.context.is_hub:
            return operation(engine, graph)
        return self._create_hub_command(engine, graph).run_with_children(
            operation, wait_for_children=False
        )

    def _create_hub_command(self, engine: Engine, graph: StepGraph) -> HubCommand:
        from crossboot_cli.local.hub import HubCommand

        return HubCommand(engine, graph, self._documents, self._google_key)

    def _run_operation(self, operation: Operation, *, may_write: bool) -> Report:
        with closing(self._progress), _handle_sigterm_as_interrupt():
            return self._run_with_retries(operation, may_write=may_write)

    def _run_with_retries(self, operation: Operation, *, may_write: bool) -> Report:
        """Repeat `operation` until it completes, fails permanently or reaches the deadline."""
        failure_count, last_message, has_connected = 0, "", False
        while True:
            try:
                engine, graph = self._create_engine(may_write=may_write)
                has_connected = True
                report = operation(engine, graph)
                if not engine.context.stop.is_set() or time.monotonic() >= self._deadline:
                    return replace(report, notes=[*graph.notes, *report.notes])
            except CrossbootError as error:
                report = report_error(error)
                if not (may_write and (has_connected or error.reason in TRANSIENT_REASONS)):
                    failure_count += 1
                deadline_reached = time.monotonic() + 1 >= self._deadline
                if (
                    not isinstance(error, TemporaryError)
                    or failure_count >= MAX_CONNECTION_ATTEMPTS
                    or deadline_reached
                ):
                    return report
                if error.message != last_message:
                    last_message = error.message
                    print_stderr(f"{error.reason}: {report.to_json()['message']}")
                time.sleep(1)

    def _create_engine(self, *, may_write: bool) -> tuple[Engine, StepGraph]:
        # Validate the documents before connecting, because connecting may create an access entry.
        initial_cluster_info = self._target.describe_cluster(self._aws)
        self._documents.render_graph(initial_cluster_info)
        profile = self._documents.select_profile(initial_cluster_info)
        may_switch = bool(profile and profile.switch_authentication_mode)
        kubernetes, cluster_info = self._target.connect_to_cluster(
            self._aws, may_write=may_write, may_switch_mode=may_switch
        )
        graph = self._documents.render_graph(cluster_info, kubernetes, is_removal=self._is_removal)
        secrets = SecretReader(self._aws, local=True)
        adopt = (*self._overrides.adopt, *(profile.adopt if profile else ()))
        stop = threading.Event()

        def must_stop() -> bool:
            return stop.is_set() or time.monotonic() >= self._deadline

        context = StepContext(
            graph.context.cluster_info,
            kubernetes,
            self._aws,
            secrets,
            ChartRepositories(self._aws, secrets, must_stop),
            replace(self._overrides, adopt=adopt),
            policies=graph.policies,
            stop=stop,
        )
        timeouts = Timeouts(deadline=self._deadline)
        if may_write:
            timeouts = replace(
                timeouts, on_change=lambda step: self._progress.report_progress(step.to_json())
            )
        return Engine(context, timeouts=timeouts, fleet_name=self._documents.fleet_name), graph


def _select_only_fleet(engine: Engine) -> Engine:
    """Return `engine` for the Fleet that the inventory names, for a removal without documents."""
    fleet_names = engine.list_fleet_names()
    if len(fleet_names) > 1:
        raise InvalidInputError(
            f"--all: the cluster has steps of the Fleets {', '.join(fleet_names)}. "
            "Pass the path of the one to remove"
        )
    return replace(engine, fleet_name=next(iter(fleet_names), None))


def _report_prune_candidates(engine: Engine, graph: StepGraph) -> Report:
    prune_candidates = engine.list_prune_candidates(graph.steps)
    return summarize_steps(
        StepReport(step.id, step.kind, State.OUTDATED, Action.DELETED) for step in prune_candidates
    )


@contextmanager
def _handle_sigterm_as_interrupt() -> Iterator[None]:
    """Handle SIGTERM, which a cancelled pipeline sends, like Ctrl-C, so that cleanup runs."""
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            cleanup.callback(signal.signal, signal.SIGTERM, previous_handler)
        yield
