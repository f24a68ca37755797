import pytest

from crossboot.cluster import ClusterInfo
from crossboot.errors import InvalidInputError
from crossboot.fleet.admin.publish_checks import validate_for_publishing
from crossboot.render.graph import render_graph
from crossboot.render.loader import load_sources
from crossboot.render.parser import parse_documents
from crossboot.secrets import SecretRef
from crossboot.steps.helm.release import Release
from tests.support.rendering import build_stack_yaml, get_render_errors, write_input_file

CHART = "chart: 'oci://registry.example/app:1.0.0'"
VALUES_FROM = r"valuesFrom: [{targetPath: 'auth.tls\.key', secretsManager: shop/app, key: tls}]"
FLEET = """
apiVersion: crossboot/v1alpha1
kind: Fleet
metadata: {name: acme}
spec:
  accounts: ["111122223333"]
  regions: [eu-west-1]
  profiles: [{name: all, match: MATCH, stacks: [in.yaml]}]
"""


def build_chart_yaml(fields):
    return build_stack_yaml("ChartStack", f"{{{CHART}, {fields}}}")


def render_release(directory, document):
    sources = load_sources([write_input_file(directory, document)])
    assert sources.diagnostics == []
    steps = render_graph(sources.documents, ClusterInfo("dev-1")).steps
    (release,) = (step for step in steps if isinstance(step, Release))
    return release


def get_publish_errors(directory, document, match='{accounts: ["111122223333"]}'):
    write_input_file(directory, document)
    (directory / "fleet.yaml").write_text(FLEET.replace("MATCH", match))
    with pytest.raises(InvalidInputError) as error:
        validate_for_publishing(load_sources([directory]))
    return str(error.value)


@pytest.mark.parametrize(
    "document",
    [
        build_chart_yaml(VALUES_FROM),
        build_stack_yaml("CrossplaneStack", f"install: {{{VALUES_FROM}}}"),
        build_stack_yaml("AppsStack", f"apps: {{traefik: {{enabled: true, {VALUES_FROM}}}}}"),
    ],
)
def test_values_from_becomes_secret_reference_of_release(tmp_path, document):
    release = render_release(tmp_path, document)

    expected_reference = SecretRef("secretsManager", "shop/app", "tls")
    assert release.values_from == {("auth", "tls.key"): expected_reference}


def test_file_reference_is_relative_to_document(tmp_path):
    release = render_release(tmp_path, build_chart_yaml("valuesFrom: [{targetPath: a, file: b}]"))

    assert release.values_from == {("a",): SecretRef("file", str(tmp_path / "b"))}


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ("valuesFrom: [{targetPath: a..b, ssm: x}]", "must be keys separated by dots"),
        ("valuesFrom: [{targetPath: 'a[0]', ssm: x}]", "cannot contain a list index"),
        ("valuesFrom: [{targetPath: a}]", "must contain exactly one of"),
        ("valuesFrom: [{targetPath: a, ssm: x, env: X}]", "must contain exactly one of"),
        ("valuesFrom: [{targetPath: a, ssm: x}, {targetPath: a, ssm: z}]", "sets a twice"),
        ("valuesFrom: [{targetPath: a, ssm: x}, {targetPath: a.b, ssm: z}]", "both a and a.b"),
        ("values: {a: 1}, valuesFrom: [{targetPath: a.b, ssm: x}]", "replace the value of a."),
        ("values: {a: b}, valuesFrom: [{targetPath: a, ssm: x}]", "replace the value of a."),
        ("valuesFrom: [{targetPath: a, ssm: '${cluster.tags.team}'}]", "a tag cannot be used"),
        ("values: {a: {b: {ssm: /x}}}", "valuesFrom: [{targetPath: a.b, ssm: /x}]"),
        ("values: {password: {env: X}}", "valuesFrom: [{targetPath: password, env: X}]"),
        ("values: {a: [{secretsManager: x}]}", "Create a Secret with a SecretStack"),
    ],
)
def test_invalid_secret_value_is_rejected(tmp_path, fields, expected_error):
    assert expected_error in get_render_errors(tmp_path, build_chart_yaml(fields))


def test_ordinary_env_and_file_values_are_not_secret_references(tmp_path):
    document = build_chart_yaml("values: {podLabels: {env: prod}, log: {file: /var/log/app}}")

    assert render_release(tmp_path, document).values["podLabels"] == {"env": "prod"}


def test_parser_of_stored_revisions_accepts_secrets_in_values(tmp_path):
    path = write_input_file(tmp_path, build_chart_yaml("values: {a: {ssm: x}, token: dummy-1}"))
    documents, diagnostics = [parsed.document for parsed in load_sources([path]).documents], []

    (release,) = render_graph(parse_documents(documents, diagnostics), ClusterInfo("a")).steps

    assert (diagnostics, release.values) == ([], {"a": {"ssm": "x"}, "token": "dummy-1"})


def test_publish_rejects_inline_credential_without_printing_it(tmp_path):
    errors = get_publish_errors(tmp_path, build_chart_yaml("values: {db: {password: dummy-1}}"))

    assert "valuesFrom: [{targetPath: db.password, secretsManager: ID}]" in errors
    assert "dummy-1" not in errors


def test_publish_rejects_local_secret_in_values_from(tmp_path):
    errors = get_publish_errors(tmp_path, build_chart_yaml("valuesFrom: [{targetPath: a, env: X}]"))

    assert "the secret env X cannot be published" in errors


def test_profile_with_values_from_must_name_accounts(tmp_path):
    errors = get_publish_errors(tmp_path, build_chart_yaml(VALUES_FROM), "{tags: {team: shop}}")

    assert "must name accounts" in errors
