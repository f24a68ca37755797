"""The checks of object names, role ARNs and unquoted numbers in input files."""

import pytest

from tests.support.cli import write_yaml_files
from tests.support.rendering import (
    build_manifest_yaml,
    build_stack_yaml,
    get_render_errors,
    render_documents,
)

ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
TEMPLATE_ARN = "arn:aws:iam::${account_id}:role/app"


def build_chart_yaml(values):
    return build_stack_yaml("ChartStack", f"chart: oci://r.example/c\nvalues: {values}")


def build_widget_yaml(spec):
    return f"apiVersion: acme.example/v1\nkind: Widget\nmetadata: {{name: a}}\nspec: {spec}\n"


def build_service_account_yaml(arn):
    metadata = {"name": "a", "annotations": {ROLE_ANNOTATION: arn}}
    return build_manifest_yaml("v1", "ServiceAccount", "a", metadata=metadata)


@pytest.mark.parametrize(
    ("api_version", "kind", "name"),
    [
        ("v1", "ConfigMap", "aws-${service}"),
        ("v1", "ConfigMap", "$${cluster.name}"),
        ("v1", "ConfigMap", "My_${cluster.name}"),
        ("v1", "ConfigMap", "a/b"),
        ("v1", "ConfigMap", "a" * 254),
        ("v1", "Namespace", "a.b"),
        ("v1", "Service", "a" * 64),
        ("batch/v1", "CronJob", "a" * 53),
        ("acme.example/v1", "Widget", "__NAME__"),
    ],
)
def test_invalid_object_name_is_reported_once(tmp_path, api_version, kind, name):
    errors = get_render_errors(tmp_path, build_manifest_yaml(api_version, kind, name))
    (error,) = errors.splitlines()
    assert error.startswith("in.yaml:1: metadata.name: ")


def test_invalid_namespace_is_rejected(tmp_path):
    errors = get_render_errors(tmp_path, build_manifest_yaml("v1", "ConfigMap", "a", "${team}"))
    assert errors.startswith("in.yaml:1: metadata.namespace: must be at most 63 lower-case")


@pytest.mark.parametrize(
    ("api_version", "kind", "name"),
    [
        ("v1", "ConfigMap", "kube-root-ca.crt"),
        ("rbac.authorization.k8s.io/v1", "ClusterRole", "system:Aggregate_View"),
        ("apiregistration.k8s.io/v1", "APIService", "v1."),
        ("certificates.k8s.io/v1", "CertificateSigningRequest", "user@acme.example"),
    ],
)
def test_name_that_its_kind_allows_is_accepted(tmp_path, api_version, kind, name):
    graph = render_documents(tmp_path, build_manifest_yaml(api_version, kind, name))
    assert [graph[step_id]["metadata"]["name"] for step_id in graph.steps] == [name]


@pytest.mark.parametrize(
    ("document", "field"),
    [
        (build_service_account_yaml(TEMPLATE_ARN), ROLE_ANNOTATION),
        (build_service_account_yaml("$ROLE_ARN"), ROLE_ANNOTATION),
        (build_service_account_yaml("{{ role_arn }}"), ROLE_ANNOTATION),
        (build_service_account_yaml("arn:aws:iam::ACCOUNT_ID:role/app"), ROLE_ANNOTATION),
        (build_chart_yaml(f"{{annotations: {{{ROLE_ANNOTATION}: '${{arn}}'}}}}"), ROLE_ANNOTATION),
        (build_chart_yaml("{aws: {role_arn: '<role>'}}"), "spec.values.aws.role_arn"),
        (build_widget_yaml("{role: 'arn:aws:iam::XXXXXXXXXXXX:role/a'}"), "spec.role"),
        (
            build_manifest_yaml(
                "aws.upbound.io/v1beta1",
                "ProviderConfig",
                "a",
                spec={"assumeRoleChain": [{"roleARN": TEMPLATE_ARN}]},
            ),
            "spec.assumeRoleChain[0].roleARN",
        ),
    ],
)
def test_placeholder_in_role_arn_is_rejected(tmp_path, document, field):
    assert f"{field}: contains a placeholder" in get_render_errors(tmp_path, document)


@pytest.mark.parametrize(
    "document",
    [
        build_service_account_yaml("arn:aws:iam::${cluster.account}:role/${cluster.name}-app"),
        build_service_account_yaml("arn:aws-cn:iam::011122223333:role/path/insert-orders"),
        build_chart_yaml(f"{{annotations: {{{ROLE_ANNOTATION}: '{{{{ .Values.arn }}}}'}}}}"),
        build_chart_yaml("{config: {role_arn: '${env:ROLE_ARN}'}, roleArn: '', role: '<none>'}"),
        build_widget_yaml("{template: {roleARN: '${schema.spec.arn}'}}"),
        build_widget_yaml("{Resource: 'arn:aws:iam::*:role/${aws:username}'}"),
    ],
)
def test_valid_role_arn_or_template_of_another_program_is_accepted(tmp_path, document):
    assert len(render_documents(tmp_path, document).steps) == 1


@pytest.mark.parametrize(
    ("mapping", "expected"),
    [
        ("{owner: 012345670123}", "owner: reads as a number and loses its leading zero. Quote"),
        ("{owners: [098765432109]}", "owners[0]: reads as a number and loses its leading zero"),
        ("{012345670123: prod}", "012345670123: the key reads as a number"),
        ("{image: {tag: 1.20}}", 'image.tag: 1.20 reads as the number 1.2. Quote it: "1.20"'),
        ("{TAG: 0123}", "TAG: 0123 reads as the number 83"),
        ("{tag: 123e4}", "tag: 123e4 reads as the number 1230000"),
        ("{engineVersion: 8.0}", "engineVersion: 8.0 reads as the number 8."),
    ],
)
def test_unquoted_number_that_loses_digits_is_rejected(tmp_path, mapping, expected):
    chart_errors = get_render_errors(tmp_path, build_chart_yaml(mapping))
    manifest_errors = get_render_errors(tmp_path, build_widget_yaml(mapping))

    assert chart_errors.startswith(f"in.yaml:6: spec.values.{expected}")
    assert manifest_errors.startswith(f"in.yaml:4: spec.{expected}")


def test_unquoted_number_is_located_in_its_values_file(tmp_path):
    write_yaml_files(tmp_path, values="image:\n  tag: 1.10\n")
    chart = build_stack_yaml(
        "ChartStack", "{chart: 'oci://r.example/c', valuesFiles: [values.yaml]}"
    )
    assert get_render_errors(tmp_path, chart).startswith("values.yaml:2: spec.values.image.tag: ")


def test_unquoted_number_is_accepted_if_exact_or_in_a_string_field(tmp_path):
    values = "{tag: 1.25, version: 16, ratio: 1.50, mode: 0644, owner: 111122223333}"
    spec = f"chart: oci://r.example/c\nversion: 1.30\nvalues: {values}"

    release = render_documents(tmp_path, build_stack_yaml("ChartStack", spec))["Release/default/it"]

    assert release["version"] == "1.30"
    assert list(release["values"].values()) == [1.25, 16, 1.5, 420, 111122223333]


@pytest.mark.parametrize("key", ["imageTag", "image_tag", "sidecarImageTag"])
def test_image_tag_that_loses_digits_is_rejected(tmp_path, key):
    assert 'Quote it: "1.10"' in get_render_errors(tmp_path, build_chart_yaml(f"{{{key}: 1.10}}"))


@pytest.mark.parametrize("key", ["secretsmanager", "SecretsManager", "secrets_manager"])
def test_misspelled_secret_reference_in_values_is_rejected(tmp_path, key):
    errors = get_render_errors(tmp_path, build_chart_yaml(f"{{password: {{{key}: shop/db}}}}"))

    assert "valuesFrom: [{targetPath: password, secretsManager: shop/db}]" in errors


def test_error_for_name_with_slash_lists_forbidden_characters(tmp_path):
    manifest = build_manifest_yaml("rbac.authorization.k8s.io/v1", "ClusterRole", "a/b")

    assert "or contain /, %, <, > or spaces" in get_render_errors(tmp_path, manifest)
