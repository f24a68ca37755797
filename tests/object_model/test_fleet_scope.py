"""Test that a local command leaves what was applied under another Fleet's name."""

import json
from pathlib import Path
from tempfile import mkdtemp

import pytest

from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.object_model.builders import assert_objects_survive, get_uid
from tests.support.cli import write_yaml_files
from tests.support.documents import build_config_map
from tests.support.fleet import build_stack_document

soak = pytest.mark.soak


def write_fleet(packaging, fleet_name, *manifests):
    """Write a Fleet with `manifests`, in a release named after it, and return its directory."""
    documents = packaging.build_documents(*manifests, release=f"{packaging.name}-{fleet_name}")
    fleet = build_stack_document(
        "Fleet",
        fleet_name,
        accounts=[HOME_ACCOUNT],
        regions=[HOME_REGION],
        profiles=[{"name": "all", "stacks": ["stacks.yaml"]}],
    )
    return write_yaml_files(
        Path(mkdtemp(dir=packaging.directory)),
        fleet=json.dumps(fleet),
        stacks="\n---\n".join(map(json.dumps, documents)),
    )


def test_prune_and_remove_all_leave_the_objects_of_another_fleet(harness, packaging, name):
    other, dropped, remaining = (build_config_map(f"{name}-{index}") for index in range(3))
    harness.run_apply(write_fleet(packaging, "other", other))
    harness.run_apply(write_fleet(packaging, "acme", dropped, remaining))
    directory = write_fleet(packaging, "acme", remaining)
    with assert_objects_survive(harness, other):
        harness.run_prune(directory)
        assert get_uid(harness, dropped) is None
        harness.run_plan(directory, "--prune", code=0)
        harness.run_remove(directory, "--all")
        assert get_uid(harness, remaining) is None


@soak
def test_documents_without_a_fleet_leave_the_objects_of_a_fleet(harness, packaging, name):
    config_map = build_config_map(name)
    directory = write_fleet(packaging, "acme", config_map)
    harness.run_apply(directory)
    with assert_objects_survive(harness, config_map):
        harness.run_prune(build_config_map(f"{name}-local"))
        harness.run_remove(build_config_map(f"{name}-local"), "--all")
    harness.run_remove(directory, "--all")
    assert get_uid(harness, config_map) is None


@pytest.mark.parametrize("packaging", ["plain"], indirect=True)
def test_remove_all_without_documents_requires_a_single_fleet(harness, packaging, name):
    first, second = build_config_map(name), build_config_map(f"{name}-second")
    directory = write_fleet(packaging, "other", first)
    harness.run_apply(directory)
    harness.run_apply(write_fleet(packaging, "acme", second))
    with harness.assert_no_writes():
        assert "Fleets acme, other" in harness.run_remove("--all", code=2).stderr
    harness.run_remove(directory)
    harness.run_remove("--all")
    assert get_uid(harness, second) is None


@soak
def test_object_of_another_fleet_does_not_move_without_adoption(harness, packaging, name):
    config_map = build_config_map(name)
    harness.run_apply(write_fleet(packaging, "other", config_map))
    stack = packaging.create_chart(config_map, release=f"{name}-local")
    assert harness.run_apply(stack, code=1).json["reason"] == "NotOurs"


@soak
@pytest.mark.parametrize("packaging", ["plain"], indirect=True)
def test_step_that_two_fleets_applied_survives_until_both_drop_it(harness, packaging, name):
    shared, remaining = build_config_map(name), build_config_map(f"{name}-remaining")
    harness.run_apply(write_fleet(packaging, "other", shared))
    harness.run_apply(write_fleet(packaging, "acme", shared, remaining))
    with assert_objects_survive(harness, shared):
        harness.run_prune(write_fleet(packaging, "acme", remaining))
    harness.run_remove(write_fleet(packaging, "other", shared), "--all")
    assert get_uid(harness, shared) is None
