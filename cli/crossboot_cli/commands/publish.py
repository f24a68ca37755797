"""The steps of `crossboot publish` that print and prompt."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from crossboot.errors import InvalidInputError
from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.admin.publish import commit_publication, prepare_publication
from crossboot.fleet.admin.publish_checks import validate_for_publishing
from crossboot.render.loader import load_sources
from crossboot.values import Json
from crossboot_cli.output.terminal import print_stderr, print_table, require_confirmation

CHANGE_SIGNS = {"deleted": "-", "created": "+", "configured": "~"}
MAX_STEPS_PER_ROW = 4


def publish_fleet(
    paths: Sequence[Path],
    stack_name: str,
    region: str | None,
    names_to_move: Sequence[str],
    *,
    assume_yes: bool,
    dry_run: bool,
    namespace: str | None = None,
) -> Json:
    """Show the effect of the documents, publish them once confirmed, and return the outcome."""
    sources = load_sources(paths, namespace)
    samples = validate_for_publishing(sources)
    if sources.unknown_scopes:
        raise InvalidInputError(sources.unknown_scopes)
    client = FleetClient(stack_name, region)
    publication = prepare_publication(client, sources, samples, names_to_move)
    deleted_ids = {
        step_id for effect in publication.effects for step_id in effect.get("deleted", ())
    }
    sources.reject_zero_byte_files(sorted(deleted_ids))
    print_stderr(*publication.notes)
    _print_effects(publication.effects)
    is_new, revision_id = publication.is_new_revision, publication.revision_id
    if not dry_run and (is_new or publication.records_to_move):
        question = f"Publish revision {revision_id}?" if is_new else "Move these clusters?"
        require_confirmation(question, yes=assume_yes)
        commit_publication(client, publication)
        if publication.previous_state and publication.previous_state.is_paused:
            print_stderr("The fleet is paused. The rollout starts with `crossboot resume`.")
    return {
        "revision": revision_id,
        "published": is_new and not dry_run,
        "clusters": publication.effects,
    }


def _print_effects(effects: list[Json]) -> None:
    rows = [
        (
            effect["effect"],
            effect["name"],
            effect.get("profile", "-"),
            effect["wave"],
            effect.get("message") or _format_changes(effect),
        )
        for effect in effects
        if effect["effect"] != "unchanged"
    ]
    if rows:
        print_table([("EFFECT", "CLUSTER", "PROFILE", "WAVE", "STEPS"), *rows], use_stderr=True)
    counts = Counter(effect["effect"] for effect in effects)
    summary = ", ".join(f"{count} {effect}" for effect, count in counts.items())
    print_stderr(summary or "No cluster is affected.")


def _format_changes(effect: Json) -> str:
    changes = [
        f"{sign}{step_id}"
        for action, sign in CHANGE_SIGNS.items()
        for step_id in effect.get(action, ())
    ]
    # Every deletion is listed, however many there are.
    limit = max(MAX_STEPS_PER_ROW, len(effect.get("deleted", ())))
    suffix = f" and {len(changes) - limit} more" if changes[limit:] else ""
    return " ".join(changes[:limit]) + suffix
