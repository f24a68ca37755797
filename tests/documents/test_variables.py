"""Substitution of `${cluster.…}` variables, and the fields that reject tag variables."""

import pytest

from tests.support.rendering import (
    CLUSTER_OPTIONS,
    build_manifest_yaml,
    build_provider_yaml,
    build_stack_yaml,
    get_render_errors,
    render_documents,
)

TAG_VARIABLE = "${cluster.tags.team}"
OPTIONS_WITH_TAG = (*CLUSTER_OPTIONS, "--tag", "team=shop")


def build_chart_yaml(fields):
    return build_stack_yaml("ChartStack", f"{{chart: 'oci://r.example/c', {fields}}}")


def test_variables_are_substituted_after_parsing_as_strings(tmp_path):
    value = 'on\nb: {"c": ${cluster.name}}'
    values = f"a: '{TAG_VARIABLE}', id: '${{cluster.account}}', arn: '${{cluster.arn}} ${{HOME}}'"
    options = ("--cluster", "a", "--account", "011122223333", "--region", "cn-north-1")

    graph = render_documents(
        tmp_path,
        build_chart_yaml(f"values: {{{values}}}"),
        options=(*options, "--tag", f"team={value}"),
    )

    assert graph["Release/default/it"]["values"] == {
        "a": value,
        "id": "011122223333",
        "arn": "arn:aws-cn:eks:cn-north-1:011122223333:cluster/a ${HOME}",
    }


def test_missing_cluster_attribute_error_names_option(tmp_path):
    assert "spec.values.a: the cluster has no tag team" in get_render_errors(
        tmp_path, build_chart_yaml(f"values: {{a: '{TAG_VARIABLE}'}}")
    )
    assert "Pass --account" in get_render_errors(
        tmp_path,
        build_stack_yaml("AWSProviderStack"),
        options=CLUSTER_OPTIONS[:2] + CLUSTER_OPTIONS[4:],
    )


def test_substituted_value_is_validated(tmp_path):
    errors = get_render_errors(
        tmp_path, build_chart_yaml("namespace: '${cluster.name}'"), options=("--cluster", "A_B")
    )
    assert "in.yaml:5: spec.namespace: must be" in errors


@pytest.mark.parametrize(
    "document",
    [
        build_chart_yaml(f"namespace: '{TAG_VARIABLE}'"),
        build_chart_yaml(f"password: {{ssm: '/{TAG_VARIABLE}'}}"),
        build_stack_yaml("ChartStack", f"chart: 'oci://r.example/{TAG_VARIABLE}'"),
        build_stack_yaml("ChartStack", "chart: oci://r.example/c", f"'{TAG_VARIABLE}'"),
        build_stack_yaml("SecretStack", f"data: {{a: {{secretsManager: '{TAG_VARIABLE}'}}}}"),
        build_stack_yaml(
            "SecretStack", f"data: {{tags: {{secretsManager: a, key: '{TAG_VARIABLE}'}}}}"
        ),
        build_stack_yaml("ConsoleStack", f"{{url: '{TAG_VARIABLE}.example', token: {{ssm: a}}}}"),
        build_stack_yaml(
            "AWSProviderStack", f"aws: {{policyArns: ['arn:aws:iam::aws:policy/{TAG_VARIABLE}']}}"
        ),
        build_stack_yaml(
            "AWSProviderStack", f"aws: {{inlinePolicies: {{tags: {{Resource: '{TAG_VARIABLE}'}}}}}}"
        ),
        build_stack_yaml(
            "FunctionsStack", f"functions: {{values: {{package: 'r.example/{TAG_VARIABLE}'}}}}"
        ),
        build_stack_yaml("AppsStack", f"creds: {{name: '{TAG_VARIABLE}'}}"),
        build_manifest_yaml("v1", "ConfigMap", TAG_VARIABLE),
        build_manifest_yaml("v1", "ConfigMap", "a", TAG_VARIABLE),
        build_manifest_yaml(
            "acme.example/v1", "Widget", "a", spec={"secretRef": {"key": TAG_VARIABLE}}
        ),
        build_manifest_yaml(
            "acme.example/v1",
            "Widget",
            "a",
            spec={"dataFrom": [{"extract": {"key": TAG_VARIABLE}}]},
        ),
        build_manifest_yaml(
            "acme.example/v1", "Widget", "a", spec={"assumeRole": {"roleARN": TAG_VARIABLE}}
        ),
        build_manifest_yaml(
            "acme.example/v1",
            "Widget",
            "a",
            spec={"forProvider": {"assumeRolePolicy": TAG_VARIABLE}},
        ),
        build_provider_yaml("a", f"r.example/a/{TAG_VARIABLE}:v1"),
    ],
)
def test_tag_variable_is_rejected_in_names_secrets_policies_and_sources(tmp_path, document):
    assert "a tag cannot be used" in get_render_errors(tmp_path, document, options=OPTIONS_WITH_TAG)


def test_tag_variable_is_allowed_in_labels_and_data(tmp_path):
    graph = render_documents(
        tmp_path,
        build_manifest_yaml("v1", "ConfigMap", "a", data={"name": TAG_VARIABLE}),
        build_stack_yaml("HelmProviderStack", f"labels: {{team: '{TAG_VARIABLE}'}}"),
        options=OPTIONS_WITH_TAG,
    )
    assert graph["ConfigMap/a"]["data"] == {"name": "shop"}
    assert graph[graph.list_step_ids("ServiceAccount")[0]]["metadata"]["labels"]["team"] == "shop"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("${cluster.regoin}", 'is an unknown variable. Did you mean "${cluster.region}"?'),
        ("${cluster.tag.team}", 'Did you mean "${cluster.tags.team}"?'),
        ("${cluster.tags.}", 'Did you mean "${cluster.tags.KEY}"?'),
        ("${vars.size}", "To write the text itself, double the $: $${vars.size}"),
        ("$$${roles.app.arn}", "${roles.app.arn} is an unknown variable"),
        ("${cluster.name and more", "${cluster.name has no closing brace"),
    ],
)
def test_unknown_variable_is_rejected_with_a_suggestion(tmp_path, text, expected):
    errors = get_render_errors(
        tmp_path,
        build_chart_yaml(f"values: {{a: '{text}'}}"),
        build_manifest_yaml("v1", "ConfigMap", "a", data={"a": text}),
    ).splitlines()

    assert [error.split(": ")[1] for error in errors] == ["spec.values.a", "data.a"]
    assert errors[0].startswith("in.yaml:5: ") and all(expected in error for error in errors)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$${cluster.name} ${cluster.name}", "${cluster.name} dev-1"),
        ("$${vars.a} $${roles.a.arn} $${cluster.x", "${vars.a} ${roles.a.arn} ${cluster.x"),
        ("$$${cluster.name}", "$dev-1"),
        ("$$$${cluster.name}", "$${cluster.name}"),
        ("$${vars.${cluster.name}}", "${vars.dev-1}"),
        ("$${HOME} $$ ${clusterName} {cluster.name}", "$${HOME} $$ ${clusterName} {cluster.name}"),
    ],
)
def test_doubled_dollar_sign_writes_the_text_itself(tmp_path, text, expected):
    graph = render_documents(
        tmp_path,
        build_chart_yaml(f"values: {{a: '{text}'}}"),
        build_manifest_yaml("v1", "ConfigMap", "a", data={"a": text}),
    )
    assert graph["Release/default/it"]["values"] == graph["ConfigMap/a"]["data"] == {"a": expected}


def test_escaped_tag_variable_is_allowed_in_any_field(tmp_path):
    widget = build_manifest_yaml(
        "acme.example/v1", "Widget", "a", spec={"image": f"${TAG_VARIABLE}"}
    )
    graph = render_documents(tmp_path, widget)
    assert graph["Widget.acme.example/a"]["spec"] == {"image": TAG_VARIABLE}
