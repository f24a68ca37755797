"""Test that the post-renderer leaves a chart's objects as Helm renders them without it."""

import json
import subprocess
from pathlib import Path

import pytest

from crossboot.clients.conda import get_helm_executable
from crossboot.clients.helm.post_renderer import parse_manifests
from crossboot.clients.helm.reformatting import restore_final_newline
from tests.object_model.builders import build_custom_resource, get_live_object
from tests.support.documents import build_config_map, build_crd


def create_chart_with_template(chart, *documents, manifests=()):
    stack = chart.create_chart(*manifests)
    (Path(stack["spec"]["chart"]) / "templates/text.yaml").write_text("\n---\n".join(documents))
    return stack


def format_config_map(name, body):
    return f"apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n{body}"


def get_data(harness, name):
    return get_live_object(harness, build_config_map(name))["data"]


def test_block_scalar_at_end_of_document_keeps_its_final_newline(harness, chart, name):
    expected_by_scalar = {
        "|\n    one": "one\n",
        "|-\n    one": "one",
        ">\n    one\n    two": "one two\n",
        "|\n    trailing space \n    two": "trailing space \ntwo\n",
        '"one\\ntwo"': "one\ntwo",
        "|\n    end of file": "end of file\n",
    }
    documents = [
        format_config_map(f"{name}-{index}", f"data:\n  text: {scalar}")
        for index, scalar in enumerate(expected_by_scalar)
    ]
    stack = create_chart_with_template(chart, *documents)
    harness.run_apply(stack)
    texts = [get_data(harness, f"{name}-{index}")["text"] for index in range(len(documents))]
    assert texts == list(expected_by_scalar.values())
    harness.run_plan(stack, code=0)


def test_folded_scalars_and_aliased_annotations_are_applied_as_written(harness, chart, name):
    folded = format_config_map(
        name, "data:\n  a: >\n    one\n      two\n    three\n  b: >+\n    one\n\n  c: last"
    )
    aliased = format_config_map(f"{name}-alias", "  labels: &team {team: a}\n  annotations: *team")
    stack = create_chart_with_template(chart, folded, aliased)
    harness.run_apply(stack)
    assert get_data(harness, name) == {"a": "one\n  two\nthree\n", "b": "one\n\n", "c": "last"}
    metadata = get_live_object(harness, build_config_map(f"{name}-alias"))["metadata"]
    assert metadata["annotations"]["team"] == "a"
    harness.run_plan(stack, code=0)


def test_list_with_a_hook_annotation_stays_a_hook(harness, chart, name):
    document = (
        "apiVersion: v1\nkind: List\nmetadata: {annotations: {helm.sh/hook: test}}\n"
        f"items: [{json.dumps(build_config_map(f'{name}-test'))}]"
    )
    harness.run_apply(
        create_chart_with_template(chart, document, manifests=[build_config_map(name)])
    )
    assert get_live_object(harness, build_config_map(f"{name}-test")) is None


def test_upgrade_keeps_final_newline_of_random_block_scalar(harness, chart, name):
    document = format_config_map(name, "data:\n  text: |\n    {{ randAlpha 12 }}")
    harness.run_apply(chart.create_chart(build_config_map(name)))
    harness.run_apply(create_chart_with_template(chart, document))
    assert get_data(harness, name)["text"][12:] == "\n"


def test_chart_with_final_block_scalar_is_planned_before_its_kinds_are_served(harness, chart, name):
    kind = name.title()
    document = format_config_map(name, "data:\n  text: |\n    one")
    resource = build_custom_resource(kind, name)
    stack = create_chart_with_template(chart, document, manifests=[resource])
    result = harness.run_plan(build_crd(kind), stack)
    assert not chart.find_step(result, resource).get("message")


@pytest.mark.parametrize("scalar", ["one", '"true"', "|\n    one\n"])
def test_unambiguous_last_value_needs_no_second_rendering(scalar):
    text = format_config_map("a", f"data:\n  first: |-\n    zero\n  last: {scalar}").encode()
    [manifest] = parse_manifests(text)
    assert restore_final_newline(manifest, text, lambda: pytest.fail("rendered again")) == manifest


def format_typed_list(*names):
    items = [{"metadata": {"name": name}, "data": {"key": "chart"}} for name in names]
    return json.dumps({"apiVersion": "v1", "kind": "ConfigMapList", "items": items})


def test_untyped_item_of_typed_list_does_not_replace_foreign_object(harness, chart, name):
    harness.api.apply_object(build_config_map(name, key="foreign"))
    stack = create_chart_with_template(chart, format_typed_list(name))
    assert harness.run_apply(stack, code=1).json["reason"] == "NotOurs"
    assert get_data(harness, name) == {"key": "foreign"}


def test_untyped_items_of_typed_list_are_applied_and_removed(harness, chart, name):
    names = f"{name}-a", f"{name}-b"
    stack = create_chart_with_template(chart, format_typed_list(*names))
    harness.run_apply(stack)
    assert [get_data(harness, item) for item in names] == [{"key": "chart"}] * 2
    harness.run_remove(stack)
    assert not any(get_live_object(harness, build_config_map(item)) for item in names)


def test_alias_of_annotations_does_not_contain_helm_filename_annotation(harness, chart, name):
    # A hook is always serialized again, which expands its aliases.
    body = "  annotations: &shared {helm.sh/hook: pre-install}\n  labels: *shared\n"
    harness.run_apply(create_chart_with_template(chart, format_config_map(name, body)))
    labels = get_live_object(harness, build_config_map(name))["metadata"]["labels"]
    assert [key for key in labels if "helm.sh/" in key] == ["helm.sh/hook"]


@pytest.mark.parametrize(
    ("version", "value", "expected_statuses"),
    [
        ("1.0.0", "old", ["deployed"]),
        ("1.0.0", "new", ["superseded", "deployed"]),
        ("2.0.0", "new", ["superseded", "deployed"]),
    ],
)
def test_adopted_release_is_upgraded_only_if_local_chart_differs(
    harness, chart, name, version, value, expected_statuses
):
    installed_chart = chart.create_chart(build_config_map(name, key="old"))["spec"]["chart"]
    command = ["install", name, installed_chart, f"--kubeconfig={harness.cluster.kubeconfig}"]
    subprocess.run([get_helm_executable(), *command, "--skip-crds"], check=True)
    stack = chart.create_chart(build_config_map(name, key=value), version=version)
    harness.run_apply(stack, "--adopt", f"Release/default/{name}")
    assert get_data(harness, name) == {"key": value}
    assert harness.list_release_statuses(name) == expected_statuses
    harness.run_plan(stack, code=0)
