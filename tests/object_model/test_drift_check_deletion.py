"""Test that a fleet deletes objects only for a new revision or a command."""

import json
from pathlib import Path

import pytest

from tests.object_model.builders import (
    assert_objects_survive,
    build_job,
    build_secret,
    get_live_object,
    get_uid,
)
from tests.support.documents import build_config_map
from tests.support.fleet import build_note_config_map


@pytest.fixture
def cluster(sandbox):
    return sandbox.create_cluster(tags={"tier": "full"}, compute="nodes")


def change_tier(fleet, cluster, tier):
    cluster.eks.set_tags({"tier": tier})
    fleet.send_event(cluster.eks.events.build_tag_resource())


def create_tiered_chart(chart, optional_manifest):
    """Return a ChartStack that has `optional_manifest` only while the tag `tier` is "full"."""
    settings = build_config_map(chart.name, tier="{{ .Values.tier }}")
    stack = chart.create_chart(settings, values={"tier": "${cluster.tags.tier}"})
    template = (
        f'{{{{ if eq .Values.tier "full" }}}}\n{json.dumps(optional_manifest)}\n{{{{ end }}}}'
    )
    Path(stack["spec"]["chart"], "templates/optional.yaml").write_text(template)
    return stack


@pytest.mark.parametrize("trigger", ["revision", pytest.param("retry", marks=pytest.mark.soak)])
def test_object_that_a_changed_tag_drops_is_deleted_only_later(
    fleet, cluster, chart, name, trigger
):
    secret = build_secret(name)
    stack = create_tiered_chart(chart, secret)
    fleet.publish_documents(stack)
    with assert_objects_survive(cluster, secret):
        change_tier(fleet, cluster, "basic")
        fleet.send_event(cluster.eks.events.build_update_succeeded())
    assert get_live_object(cluster, build_config_map(name))["data"] == {"tier": "basic"}

    if trigger == "revision":
        fleet.publish_documents(stack, build_note_config_map("unrelated"))
    else:
        fleet.run_checked("retry", "dev-1")
    assert get_uid(cluster, secret) is None
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)


@pytest.mark.soak
def test_object_keeps_its_uid_when_the_tag_changes_back(fleet, cluster, chart, name):
    secret = build_secret(name)
    stack = create_tiered_chart(chart, secret)
    fleet.publish_documents(stack)
    with assert_objects_survive(cluster, secret):
        change_tier(fleet, cluster, "basic")
        change_tier(fleet, cluster, "full")
        fleet.publish_documents(stack, build_note_config_map("unrelated"))
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)


@pytest.mark.soak
def test_job_whose_spec_a_tag_changes_is_replaced_only_by_a_command(
    fleet, cluster, packaging, name
):
    tag = "${cluster.tags.tier}"
    job = build_job(name)
    argument = "{{ .Values.tier }}" if packaging.is_chart else tag
    job["spec"]["template"]["spec"]["containers"][0]["args"] = [argument]
    fleet.publish_documents(*packaging.build_documents(job, values={"tier": tag}))
    with assert_objects_survive(cluster, job):
        change_tier(fleet, cluster, "basic")
    assert fleet.get_phase_and_reason("dev-1") == ("Blocked", "Drifted")
    fleet.run_checked("retry", "dev-1")
    [container] = get_live_object(cluster, job)["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["basic"]
