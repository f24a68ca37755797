"""Publishes a revision in two phases: `prepare_publication` only reads, and `commit` writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.clients.secret_reader import SecretReader
from crossboot.documents.fleet import Fleet
from crossboot.errors import InvalidInputError
from crossboot.fleet.admin import new_clusters
from crossboot.fleet.admin.commands import FleetCommands
from crossboot.fleet.admin.diff import RevisionDiff
from crossboot.fleet.admin.draft import Draft, build_draft
from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.controller.rollout import start_rollout
from crossboot.fleet.store.models import ClusterRecord, FleetState
from crossboot.fleet.store.snapshot import build_candidate
from crossboot.fleet.store.table import STATE_KEY
from crossboot.render.loader import Sources
from crossboot.render.selectors import describe_profile_mismatches, find_matching_profile
from crossboot.render.validation import SampleRendering, collect_notes
from crossboot.values import Json


@dataclass(frozen=True)
class Publication:
    draft: Draft
    revision_id: str
    # The fleet's state when the publication was prepared. None before the first one.
    previous_state: FleetState | None
    organizational_units: dict[str, tuple[str, ...]]
    effects: list[Json]
    records_to_move: list[ClusterRecord]
    records_to_enroll: list[ClusterRecord]
    notes: list[str]

    @property
    def previous_revision_id(self) -> str | None:
        return self.previous_state.published_revision if self.previous_state else None

    @property
    def is_new_revision(self) -> bool:
        return self.revision_id != self.previous_revision_id


def prepare_publication(
    client: FleetClient,
    sources: Sources,
    samples: Sequence[SampleRendering],
    names_to_move: Sequence[str],
) -> Publication:
    store, previous_state = client.installation.revisions, client.installation.table.get_state()
    previous = store.load_revision(previous_state.published_revision) if previous_state else None
    repositories = ChartRepositories(client.aws, SecretReader(client.aws, local=True))
    draft = build_draft(sources, samples, repositories, previous)
    revision, revision_id = draft.revision, draft.revision.id
    # Earlier releases stored a revision with a local chart under an id that included its path.
    if previous_state and previous and previous.id == revision_id:
        revision_id = previous_state.published_revision

    response = client.invoke_reconcile({new_clusters.REQUEST_KEY: revision.fleet_body})
    discovered, listing = new_clusters.NewClusters.from_response(response), client.list_records()
    records = {record.key: record for record in (*discovered.records, *listing.items)}
    for error in listing.errors:
        records.pop(error.key, None)
    state = FleetState(
        published_revision=revision_id,
        stable_revision=revision_id,
        organizational_units=discovered.organizational_units,
    )
    records_to_move = [client.get_record(name) for name in names_to_move]
    for record in records_to_move:
        _require_matching_profile(revision.fleet, state, record)
    diff = RevisionDiff(store, revision, state, records.values())
    effects = diff.list_effects({record.key for record in records_to_move})
    enrolled = [records[effect["key"]] for effect in effects if effect["effect"] == "enrolled"]
    unreadable_notes = [f"Skipping a cluster: {error.message}." for error in listing.errors]
    return Publication(
        draft=draft,
        revision_id=revision_id,
        previous_state=previous_state,
        organizational_units=discovered.organizational_units,
        effects=effects,
        records_to_move=records_to_move,
        # A hub enrolls its own children.
        records_to_enroll=[record for record in enrolled if record.parent is None],
        notes=[
            *collect_notes(sources, samples),
            *draft.notes,
            *discovered.warnings,
            *unreadable_notes,
        ],
    )


def commit_publication(client: FleetClient, publication: Publication) -> None:
    """Upload the revision and start its rollout, unless another was published meanwhile."""
    installation, revision_id = client.installation, publication.revision_id
    for archive in publication.draft.archives:
        installation.revisions.save_archive(archive)
    installation.revisions.save_revision(publication.draft.revision)

    def set_published_revision(state: FleetState | None) -> FleetState:
        if state and state.published_revision == revision_id:
            return state
        if (state and state.published_revision) != publication.previous_revision_id:
            raise InvalidInputError(
                "another revision was published meanwhile. Publish again to replace it"
            )
        state = state or FleetState(published_revision=revision_id, stable_revision=revision_id)
        return replace(
            start_rollout(state, revision_id),
            organizational_units=publication.organizational_units,
            units_listed_at=installation.get_time(),
        )

    installation.table.fleet.update_item(STATE_KEY, set_published_revision)
    commands = FleetCommands(installation, client.load_snapshot())
    for record in publication.records_to_move:
        commands.move_cluster(record)
    for record in publication.records_to_enroll:
        commands.enroll_cluster(record)
    commands.request_sweep()


def _require_matching_profile(fleet: Fleet, state: FleetState, record: ClusterRecord) -> None:
    candidate = build_candidate(record, state)
    if not find_matching_profile(fleet, candidate):
        mismatches = describe_profile_mismatches(fleet, candidate)
        name = record.cluster_info.name
        raise InvalidInputError(f"--move {name}: no profile matches. {mismatches}")
