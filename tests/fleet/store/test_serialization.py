"""The mapping between the table's models and format 1."""

import json
import random
from dataclasses import fields, is_dataclass, replace
from typing import get_args, get_type_hints

import pytest

from crossboot.cluster import ClusterInfo, Compute
from crossboot.engine.report import Phase, Report
from crossboot.fleet.controller.rollout import start_rollout
from crossboot.fleet.store import run_lease, transitions
from crossboot.fleet.store.models import (
    ClusterRecord,
    DeregistrationMode,
    FleetState,
    Item,
    Lifecycle,
    ParentReference,
)
from crossboot.fleet.store.serialization import FIELD_PATHS, deserialize_item, serialize_item
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason

# These are stored as an attribute of the item, not at all, and as a combination of other fields.
UNMAPPED_FIELDS = {"version", "stored_body", "lifecycle"}
UNKNOWN_FIELD = {"added_later": {"nested": [1, None]}}


def iter_field_paths(model, prefix=""):
    annotations = get_type_hints(model)
    for field in fields(model):
        annotation = annotations[field.name]
        if nested_model := next(filter(is_dataclass, (annotation, *get_args(annotation))), None):
            yield from iter_field_paths(nested_model, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name


def write_and_read(item):
    return deserialize_item(type(item), json.loads(json.dumps(serialize_item(item))))


def choose_transition(record, generator):
    """Return the result of a random transition that the record's lifecycle allows."""
    choose, now = generator.choice, generator.uniform(1, 2e9)
    revision, profile = choose(["r1", "r2"]), choose(["", "all"])
    tags, deletions = choose([{}, {"a.b": "1"}, {"team": ""}]), choose([(), ("Namespace/a",)])
    cluster_info = ClusterInfo(
        "a1", tags=tags, compute=choose(list(Compute)), uid=choose([None, "u"])
    )
    ref = ObjectRef("eks.aws.upbound.io/", "Cluster", "a1", choose(["", "team"]))
    parent = ParentReference(hub_key="hub", ref=ref, labels=tags, is_missing=choose([True, False]))
    report = choose([Report(Phase.READY), Report(Phase.BLOCKED, reason=Reason.FORBIDDEN)])
    results = [
        transitions.set_cluster_info(record, cluster_info),
        transitions.set_tags(record, tags),
        transitions.set_parent(record, choose([parent, None])),
        transitions.request_reconciliation(record),
        transitions.move_to_profile(record, profile, revision, now),
        transitions.mark_deleted(record, "deleted"),
        transitions.mark_duplicate(record, "other"),
        run_lease.begin_scheduled_run(record, now),
        run_lease.end_run(record),
    ]
    if not record.is_enrolled:
        results += [
            transitions.create_record(record.key, cluster_info, record, now),
            transitions.enroll_cluster(record, profile, revision, now),
        ]
    if record.lifecycle in (Lifecycle.DISCOVERED, Lifecycle.INELIGIBLE):
        phase = choose([Phase.WAITING, Phase.BLOCKED])
        results += [transitions.mark_ineligible(record, phase, Reason.CLUSTER_FAILED, "failed")]
    if record.is_enrolled:
        mode, entries = choose(list(DeregistrationMode)), {revision: {"kind": "IamRole"}}
        results += [
            transitions.request_deregistration(record, mode, deletions, now),
            transitions.request_cleanup(record),
            transitions.complete_deregistration(record, "deregistered"),
            transitions.set_desired_revision(
                record, revision, now, is_canary=choose([True, False])
            ),
            transitions.restart_attempt(record, "restarted", now),
            transitions.request_retry(record, deletions, now),
            transitions.roll_back_cluster(record, revision, "r3", now),
            transitions.pause_cluster(record),
            transitions.resume_cluster(record, now),
            transitions.clear_canary(record),
            transitions.mark_missing_from_eks(record, now),
            transitions.record_progress(record, report, now),
            transitions.record_result(record, report, now - 1, now),
            transitions.set_published_outcome(record, choose(["", "Ready"])),
            transitions.set_children_digest(record, choose([None, "", "digest"])),
            transitions.add_external_resources(record, entries),
            transitions.prune_external_resources(record, entries),
        ]
    return choose(results)


@pytest.mark.parametrize("model", Item.__subclasses__(), ids=lambda model: model.__name__)
def test_every_model_field_has_exactly_one_stored_name(model):
    expected_paths = set(iter_field_paths(model)) - UNMAPPED_FIELDS
    assert sorted(FIELD_PATHS[model].values()) == sorted(expected_paths)


@pytest.mark.parametrize("seed", range(5))
def test_record_round_trips_after_random_transitions(seed):
    generator, lifecycles = random.Random(seed), set()
    record = transitions.create_record("child:hub/a1", ClusterInfo(), None, 1)
    for _ in range(1000):
        expected_record = choose_transition(record, generator)
        record = write_and_read(expected_record)
        assert record == expected_record
        lifecycles.add(record.lifecycle)
    assert lifecycles == set(Lifecycle)


def test_unknown_record_fields_survive_a_change_at_every_depth():
    def build_body(name, is_missing, dependencies):
        ref = {"api_version": "v1", "kind": "Cluster", "name": name} | UNKNOWN_FIELD
        parent = {"hub": "hub", "ref": ref} | ({"is_missing": True} if is_missing else {})
        entry = {"kind": "IamRole", "needs": dependencies} | UNKNOWN_FIELD
        return UNKNOWN_FIELD | {
            "key": "k",
            "facts": {"name": name} | UNKNOWN_FIELD,
            "parent": parent | UNKNOWN_FIELD,
            "outside": {"role": entry},
        }

    record = deserialize_item(ClusterRecord, build_body("old", is_missing=True, dependencies=["a"]))
    parent = ParentReference(hub_key="hub", ref=ObjectRef("v1", "Cluster", "new"))
    record = transitions.set_parent(
        transitions.set_cluster_info(record, ClusterInfo("new")), parent
    )
    record = transitions.add_external_resources(record, {"role": {"kind": "IamRole", "needs": []}})
    record = transitions.prune_external_resources(record, ["role"])
    assert serialize_item(record) == build_body("new", is_missing=False, dependencies=[])


def test_unknown_fields_are_removed_with_the_value_that_contains_them():
    ref = {"api_version": "v1", "kind": "Cluster", "name": "a1"}
    body = {"key": "k", "facts": {}, "parent": {"hub": "hub", "ref": ref} | UNKNOWN_FIELD}
    record = transitions.set_parent(deserialize_item(ClusterRecord, body), None)
    assert serialize_item(record) == {"key": "k", "facts": {}}


def test_unknown_fleet_state_field_survives_a_change():
    body = {"revision": "r1", "good": "r1", "halted": "a1 is Blocked"} | UNKNOWN_FIELD
    state = start_rollout(deserialize_item(FleetState, body), "r2")
    assert serialize_item(state) == {"revision": "r2", "good": "r1"} | UNKNOWN_FIELD


def test_stale_deregistered_flag_does_not_change_the_next_lifecycle():
    body = {"key": "k", "facts": {}, "profile": "all", "is_let_go": True}
    record = transitions.mark_deleted(deserialize_item(ClusterRecord, body), "deleted")
    assert write_and_read(record).lifecycle is Lifecycle.DELETED


@pytest.mark.parametrize(
    "body",
    [
        {"key": "k"},
        {"key": "k", "facts": None},
        {"key": "k", "facts": "text"},
        {"key": "k", "facts": {}, "parent": "text"},
        {"key": "k", "facts": {}, "parent": {}},
    ],
)
def test_record_with_a_corrupt_nested_value_is_rejected(body):
    """Read with defaults, such a record would not match its cluster, and cause a cleanup."""
    with pytest.raises(ValueError):
        deserialize_item(ClusterRecord, body)


def test_misspelled_field_is_rejected():
    record = ClusterRecord(key="k", cluster_info=ClusterInfo())
    with pytest.raises(TypeError, match="is_pasued"):
        replace(record.spec, is_pasued=True)
