"""Merging of a later entry of a profile's `stacks` over an earlier entry."""

import pytest

from crossboot.render.loader import load_sources
from tests.render.test_loader import FLEET_YAML, render_paths
from tests.support.cli import run_crossboot, write_yaml_files
from tests.support.rendering import build_manifest_yaml, build_stack_yaml, render_documents

CHART = "chart: 'oci://r.example/c'"


def render_layers(directory, base, overlay):
    write_yaml_files(directory, fleet=FLEET_YAML)
    write_yaml_files(directory / "base", a=base)
    write_yaml_files(directory / "over", a=overlay)
    return render_paths(directory)


@pytest.mark.parametrize(
    ("kind", "base", "overlay"),
    [
        ("CrossplaneStack", "install: {namespace: xp, version: 2.3.4}", "install:"),
        ("CrossplaneStack", "install: {version: 2.3.4}", "install: {version: }"),
        ("CrossplaneStack", "install: {values: {replicas: 2}}", "install: {values: }"),
        ("CrossplaneStack", "install: {version: 2.3.4}", "providers:"),
        ("CrossplaneStack", "providers: {helm: false}", "providers:"),
        ("AWSProviderStack", "providers: {s3: {}}", "providers:"),
        ("AWSProviderStack", "providers: {s3: {}}", ""),
    ],
)
def test_null_overlay_field_is_ignored(tmp_path, kind, base, overlay):
    graph = render_layers(
        tmp_path / "fleet", build_stack_yaml(kind, base), build_stack_yaml(kind, overlay)
    )
    assert graph.steps == render_documents(tmp_path, build_stack_yaml(kind, base)).steps


def test_null_overlay_field_adds_new_entry_with_defaults(tmp_path):
    layers = (
        build_stack_yaml("AWSProviderStack", f"providers: {{{key}: }}") for key in ("s3", "iam")
    )
    assert len(render_layers(tmp_path, *layers).list_step_ids("Provider.")) == 3


def test_null_overlay_field_preserves_manifest_data(tmp_path):
    layers = (build_manifest_yaml("v1", "ConfigMap", "a", data=data) for data in ({"a": "b"}, None))
    assert render_layers(tmp_path, *layers)["ConfigMap/a"]["data"] == {"a": "b"}


def test_helm_values_preserve_nulls_and_are_not_parsed_as_secret_references(tmp_path):
    write_yaml_files(tmp_path / "base", values="{password: {file: a}, gone: {a: b}}")
    base = f"{{{CHART}, valuesFiles: [values.yaml], values: {{password: {{env: b}}}}}}"
    overlay = "values: {password: {ssm: c}, gone: }"

    graph = render_layers(
        tmp_path, build_stack_yaml("ChartStack", base), build_stack_yaml("ChartStack", overlay)
    )

    merged = {"file": "a", "env": "b", "ssm": "c"}
    assert graph["Release/default/it"]["values"] == {"password": merged, "gone": None}


def test_secret_keys_are_merged_and_references_replaced(tmp_path):
    base, overlay = "data: {values: {ssm: a}, file: b}", "data: {values: {env: C}}"
    render_layers(
        tmp_path, build_stack_yaml("SecretStack", base), build_stack_yaml("SecretStack", overlay)
    )
    (merged,) = load_sources([tmp_path]).profiles["all"]
    assert merged.serialize_body()["spec"]["data"] == {"values": {"env": "C"}, "file": "b"}


def test_all_in_one_stack_is_merged_before_splitting(tmp_path):
    layers = (
        build_stack_yaml("CrossplaneStack", f"providers: {{{key}: {{enabled: false}}}}")
        for key in ("helm", "kubernetes")
    )
    (provider,) = render_layers(tmp_path, *layers).list_step_ids("Provider.")
    assert provider.endswith("provider-family-aws")


def test_separate_stack_overrides_its_part_of_all_in_one_stack(tmp_path):
    base = build_stack_yaml("CrossplaneStack", "providers: {helm: false, kubernetes: false}")
    graph = render_layers(tmp_path, base, build_stack_yaml("AWSProviderStack", "enabled: false"))
    assert not graph.list_step_ids("Provider.")


def test_all_in_one_overlay_of_separate_stack_is_rejected(tmp_path):
    overlay = build_stack_yaml("CrossplaneStack", "providers: {helm: {package: {version: v1.0.9}}}")
    with pytest.raises(AssertionError, match="cannot override the HelmProviderStack"):
        render_layers(
            tmp_path, build_stack_yaml("HelmProviderStack", "package: {version: v1.0.0}"), overlay
        )


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("match: ", "waves[0]: match is empty"),
        ("profiles: ", "waves[0]: profiles is empty"),
        ("profiles: []", "at least 1 item"),
        ("match: {names: }", "names is empty"),
        ("match: {tags: }", "tags is empty"),
        ("match: {tags: {}}", "at least 1 item"),
        ("match: {tags: {env: }}", "tags.env: must be text"),
    ],
)
def test_empty_match_condition_is_rejected(tmp_path, condition, message):
    write_yaml_files(
        tmp_path, fleet=f"{FLEET_YAML}  rollout: {{waves: [{{name: canary, {condition}}}]}}"
    )
    result = run_crossboot("validate", tmp_path)
    assert result.exit_code == 2 and message in result.stderr, result
