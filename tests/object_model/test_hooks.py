"""Test that Helm hooks neither replace foreign objects nor delete protected ones."""

import pytest

from tests.object_model.builders import (
    assert_objects_survive,
    build_hook,
    build_namespace,
    build_secret,
    build_volume_claim,
    get_live_object,
    get_uid,
)
from tests.support.documents import build_config_map

soak = pytest.mark.soak


def create_hook_chart(chart, hook, version="1.0.0"):
    return chart.create_chart(build_config_map(chart.name), hook, version=version)


def trigger_hook(harness, chart, hook, *options, code):
    """Run the command that executes `hook`, after installing its chart if necessary."""
    event = hook["metadata"]["annotations"]["helm.sh/hook"]
    stack = create_hook_chart(chart, hook)
    if event.endswith("install"):
        return harness.run_apply(stack, *options, code=code)
    harness.run_apply(stack)
    if event.endswith("upgrade"):
        return harness.run_apply(create_hook_chart(chart, hook, "2.0.0"), *options, code=code)
    return harness.run_remove(stack, *options, code=code)


@pytest.mark.parametrize(
    "event",
    [
        "pre-install",
        pytest.param("post-upgrade", marks=soak),
        "pre-delete",
        pytest.param("post-install", marks=soak),
        pytest.param("pre-upgrade", marks=soak),
        pytest.param("post-delete", marks=soak),
    ],
)
def test_hook_does_not_replace_a_foreign_object(harness, chart, name, event):
    secret = build_secret(name)
    expected_object = harness.api.apply_object(secret)
    result = trigger_hook(harness, chart, build_hook(secret, event), code=1)
    assert result.json["reason"] == "NotOurs"
    assert get_live_object(harness, secret) == expected_object


@soak
def test_hook_does_not_replace_the_object_of_another_step(harness, packaging, name):
    secret = build_secret(name)
    documents = packaging.build_documents(secret, release=f"{name}-owner")
    harness.run_apply(*documents)
    stack = create_hook_chart(packaging, build_hook(secret, "pre-install"))
    with assert_objects_survive(harness, secret):
        result = harness.run_apply(*documents, stack, "--adopt", "*", code=1)
    assert result.json["reason"] in ("NotOurs", "Conflict")


@soak
def test_hook_does_not_replace_the_hook_of_a_foreign_release(harness, chart, name):
    hook = build_hook(build_secret(name), "pre-install")
    harness.api.apply_object(hook, field_manager="helm")
    with assert_objects_survive(harness, hook):
        assert trigger_hook(harness, chart, hook, code=1).json["reason"] == "NotOurs"


def test_hook_replaces_the_object_of_its_previous_execution(harness, chart, name):
    hook = build_hook(build_secret(name), "pre-install,pre-upgrade")
    harness.run_apply(create_hook_chart(chart, hook))
    first_uid = get_uid(harness, hook)
    harness.run_apply(create_hook_chart(chart, hook, "2.0.0"))
    assert get_uid(harness, hook) not in (None, first_uid)


@soak
def test_hook_does_not_replace_an_object_that_someone_else_recreated(harness, chart, name):
    secret = build_secret(name)
    hook = build_hook(secret, "pre-install,pre-upgrade")
    harness.run_apply(create_hook_chart(chart, hook))
    harness.delete_object(secret)
    harness.api.apply_object(secret)
    with assert_objects_survive(harness, secret):
        result = harness.run_apply(create_hook_chart(chart, hook, "2.0.0"), code=1)
    assert result.json["reason"] == "NotOurs"


@soak
def test_hook_that_never_runs_does_not_block_the_release(harness, chart, name):
    secret = build_secret(name)
    harness.api.apply_object(secret)
    stack = create_hook_chart(chart, build_hook(secret, "test"))
    with assert_objects_survive(harness, secret):
        harness.run_apply(stack)
        harness.run_remove(stack)


@pytest.mark.parametrize("event", ["pre-upgrade", pytest.param("pre-delete", marks=soak)])
def test_hook_recreates_a_volume_claim_only_with_destroy(harness, chart, name, event):
    hook = build_hook(build_volume_claim(name), f"pre-install,{event}")
    harness.run_apply(create_hook_chart(chart, hook))
    first_uid = get_uid(harness, hook)
    run_command = harness.run_apply if event == "pre-upgrade" else harness.run_remove
    stack = create_hook_chart(chart, hook, "2.0.0")
    with assert_objects_survive(harness, hook):
        assert run_command(stack, code=1).json["reason"] == "WouldDestroy"
    run_command(stack, "--destroy", f"Release/default/{name}")
    assert get_uid(harness, hook) != first_uid


@soak
def test_hook_does_not_recreate_a_namespace_with_foreign_contents(harness, chart, name):
    hook = build_hook(build_namespace(name), "pre-install,pre-upgrade")
    harness.run_apply(create_hook_chart(chart, hook))
    unmanaged = harness.api.apply_object(build_config_map("unmanaged", name))
    with assert_objects_survive(harness, hook, unmanaged):
        result = harness.run_apply(create_hook_chart(chart, hook, "2.0.0"), code=1)
    assert result.json["reason"] == "WouldDestroy"


@soak
@pytest.mark.parametrize("delete_policy", ["hook-succeeded", "before-hook-creation"])
def test_volume_claim_that_becomes_a_hook_is_not_deleted(harness, chart, name, delete_policy):
    claim = build_volume_claim(name)
    harness.run_apply(create_hook_chart(chart, claim))
    stack = create_hook_chart(chart, build_hook(claim, "pre-upgrade", delete_policy))
    with assert_objects_survive(harness, claim):
        assert harness.run_apply(stack, code=1).json["reason"] == "WouldDestroy"
