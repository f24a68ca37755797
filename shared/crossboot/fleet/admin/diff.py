"""What publishing a revision would change on each cluster."""

import contextlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from crossboot.chart import Chart
from crossboot.errors import PermanentError
from crossboot.fleet.store.models import ClusterRecord, FleetState, Lifecycle
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.fleet.store.revisions import Revision, RevisionStore, build_chart_key
from crossboot.fleet.store.snapshot import build_candidate, includes_account
from crossboot.hub.rendering import ChildRenderer
from crossboot.render.selectors import find_matching_profile, find_wave_index, get_wave_name
from crossboot.steps.helm.release import Release
from crossboot.steps.kubernetes.policy import ObjectPolicy
from crossboot.steps.step import Step
from crossboot.values import Json, omit_empty

# Used where only the hub's agent knows Console's URL, since the diff connects to no cluster.
UNKNOWN_CONSOLE_URL = "https://hub"

# By step id, a value that differs whenever the step's desired state does. An ObjectPolicy is not
# a step, but changes how steps are applied, so it is included as `ObjectPolicy/NAME`.
type ComparableSteps = dict[str, object]


class RevisionDiff:
    def __init__(
        self,
        store: RevisionStore,
        revision: Revision,
        state: FleetState,
        records: Iterable[ClusterRecord],
    ) -> None:
        self._store, self._revision, self._state = store, revision, state
        self._records = {record.key: record for record in records}
        # By the id of a stored revision. The new one may have the same id, and other local paths.
        self._stored_renderers: dict[str, RevisionRenderer] = {}
        self._renderer = RevisionRenderer(revision)

    def list_effects(self, moved_keys: Collection[str]) -> list[Json]:
        """Return the effect on each cluster that is enrolled or would be."""
        effects = []
        for record in self._records.values():
            profile_name = self._select_profile(record, is_moved=record.key in moved_keys)
            if profile_name is not None:
                effect = self._determine_effect(record, profile_name)
                effects.append(self._describe_cluster(record, profile_name) | effect)
        return effects

    def _select_profile(self, record: ClusterRecord, *, is_moved: bool) -> str | None:
        if not record.is_enrolled and not self._is_in_scope(record):
            return None
        if is_moved or record.lifecycle is Lifecycle.DISCOVERED:
            candidate = build_candidate(record, self._state)
            if profile := find_matching_profile(self._revision.fleet, candidate):
                return profile.name
        return record.spec.profile

    def _describe_cluster(self, record: ClusterRecord, profile_name: str) -> Json:
        fleet = self._revision.fleet
        wave_index = find_wave_index(fleet, build_candidate(record, self._state), profile_name)
        return omit_empty(
            key=record.key,
            name=record.cluster_info.name,
            profile=profile_name,
            wave=get_wave_name(fleet, wave_index),
        )

    def _determine_effect(self, record: ClusterRecord, profile_name: str) -> Json:
        if not self._is_in_scope(record):
            return {"effect": "blocked", "message": "its account or region leaves the Fleet"}
        try:
            desired = self._render_steps(self._renderer, record, profile_name)
        except PermanentError as error:
            return {"effect": "blocked", "message": error.message}
        if not record.is_enrolled:
            return {"effect": "enrolled"}
        current: ComparableSteps = {}
        with contextlib.suppress(PermanentError):
            renderer = self._get_stored_renderer(str(record.spec.desired_revision))
            current = self._render_steps(renderer, record, record.spec.profile)
        changes = _compare_steps(current, desired)
        if profile_name != record.spec.profile:
            return {"effect": "moved"} | changes
        return {"effect": "changed" if changes else "unchanged"} | changes

    def _is_in_scope(self, record: ClusterRecord) -> bool:
        fleet, info = self._revision.fleet, record.cluster_info
        has_account = includes_account(fleet, self._state, info.account)
        return not record.is_eks or (has_account and info.region in fleet.spec.regions)

    def _get_stored_renderer(self, revision_id: str) -> RevisionRenderer:
        if revision_id not in self._stored_renderers:
            revision = self._store.load_revision(revision_id)
            self._stored_renderers[revision_id] = RevisionRenderer(revision)
        return self._stored_renderers[revision_id]

    def _render_steps(
        self, renderer: RevisionRenderer, record: ClusterRecord, profile_name: str | None
    ) -> ComparableSteps:
        child_renderer, console_url = None, None
        if record.parent:
            hub_record = self._records.get(record.parent.hub_key)
            hub_graph = renderer.render_record(hub_record) if hub_record else None
            child_renderer = ChildRenderer(record.parent, hub_graph)
            console_url = (hub_graph.console_url or UNKNOWN_CONSOLE_URL) if hub_graph else None
        cluster_info = replace(record.cluster_info, console_url=console_url)
        graph = renderer.render_profile(profile_name, cluster_info, child_renderer)
        steps = {step.id: _to_comparable(step, renderer.revision) for step in graph.steps}
        return steps | _group_policies(graph.policies)


def _group_policies(policies: Sequence[ObjectPolicy]) -> ComparableSteps:
    """Group `policies` by name, which documents in different namespaces may share."""
    return {
        f"ObjectPolicy/{name}": [policy for policy in policies if policy.name == name]
        for name in sorted({policy.name for policy in policies})
    }


def _to_comparable(step: Step, revision: Revision) -> object:
    step = replace(step, dependencies=frozenset())
    if isinstance(step, Release) and (pinned := revision.charts.get(build_chart_key(step.chart))):
        # The fingerprint identifies the chart, whose path and credentials never reach a cluster.
        return replace(step, chart=Chart("")), pinned.version, pinned.fingerprint
    return step


def _compare_steps(current: ComparableSteps, desired: ComparableSteps) -> Json:
    return omit_empty(
        created=[step_id for step_id in desired if step_id not in current],
        configured=[
            step_id for step_id, step in desired.items() if current.get(step_id, step) != step
        ],
        deleted=[step_id for step_id in current if step_id not in desired],
    )
