"""Test that referenced secrets reach the cluster, follow a rotation and are never printed."""

import base64

import pytest

from tests.object_model.builders import build_deployment, get_live_object
from tests.object_model.controllers import edit_object
from tests.support.documents import build_config_map, build_document, build_secret_stack
from tests.support.harness import INVENTORY_REF

OLD_VALUE, NEW_VALUE = "made-up-before-rotation", "made-up-after-rotation"
# The key does not look like a credential's, so only the reference marks its value as a secret.
TARGET_PATH = "database.address"
TEMPLATE_ACTION = f"{{{{ .Values.{TARGET_PATH} }}}}"


@pytest.fixture
def set_secret(harness, name):
    """Create the secret `name` with `OLD_VALUE`, and return a function that replaces its value."""
    client = harness.sandbox.aws.get_client("secretsmanager")
    client.create_secret(Name=name, SecretString=OLD_VALUE)
    return lambda value: client.put_secret_value(SecretId=name, SecretString=value)


def create_chart_with_reference(packaging, *manifests):
    values_from = [{"targetPath": TARGET_PATH, "secretsManager": packaging.name}]
    return packaging.create_chart(*manifests, valuesFrom=values_from)


def create_secret_document(packaging):
    """Return a SecretStack or a ChartStack that copies the referenced secret to a Secret."""
    if not packaging.is_chart:
        return build_secret_stack(packaging.name, value={"secretsManager": packaging.name})
    data = {"value": f"{{{{ .Values.{TARGET_PATH} | b64enc }}}}"}
    secret = build_document("v1", "Secret", packaging.name, "default", data=data)
    return create_chart_with_reference(packaging, secret)


def read_secret_value(harness, name):
    return base64.b64decode(harness.get_object("Secret", name)["data"]["value"]).decode()


def assert_no_secret_in(*outputs):
    for output in outputs:
        text = output.stdout + output.stderr if hasattr(output, "stdout") else str(output)
        for value in (OLD_VALUE, NEW_VALUE):
            assert value not in text
            assert base64.b64encode(value.encode()).decode() not in text


def test_drift_check_applies_a_rotation_but_only_reports_an_edit(
    harness, packaging, name, set_secret
):
    document = create_secret_document(packaging)
    harness.run_apply(document)
    assert read_secret_value(harness, name) == OLD_VALUE
    set_secret(NEW_VALUE)
    rotation_report = harness.run_drift_check(document)
    assert (rotation_report["phase"], read_secret_value(harness, name)) == ("Ready", NEW_VALUE)
    secret = harness.get_object("Secret", name)
    edit_object(harness, secret, {"stringData": {"value": "edited"}}, "kubectl-edit")
    edit_report = harness.run_drift_check(document)
    assert (edit_report["reason"], read_secret_value(harness, name)) == ("Drifted", "edited")
    assert_no_secret_in(rotation_report, edit_report)


@pytest.mark.soak
def test_missing_secret_changes_nothing(harness, packaging, name, set_secret):
    document = create_secret_document(packaging)
    harness.run_apply(document)
    client = harness.sandbox.aws.get_client("secretsmanager")
    client.delete_secret(SecretId=name, ForceDeleteWithoutRecovery=True)
    with harness.assert_no_writes():
        assert name in harness.run_apply(document, code=1).json["message"]


def test_rotation_of_a_value_outside_a_secret_prints_neither_value(
    harness, chart, name, set_secret
):
    config_map = build_config_map(name, url=f"postgres://{TEMPLATE_ACTION}/shop")
    stack = create_chart_with_reference(chart, config_map)
    outputs = [harness.run_plan(stack), harness.run_apply(stack)]
    set_secret(NEW_VALUE)
    outputs += [harness.run_plan(stack), harness.run_plan(stack, output="text")]
    outputs.append(harness.run_apply(stack))
    assert get_live_object(harness, config_map)["data"] == {"url": f"postgres://{NEW_VALUE}/shop"}
    edit_object(harness, config_map, {"data": {"url": "edited"}}, "kubectl-edit")
    outputs += [harness.run_plan(stack), harness.run_apply(stack)]
    inventory = harness.api.get_object(*INVENTORY_REF)
    assert_no_secret_in(*outputs, inventory, harness.list_helm_invocations())


@pytest.mark.usefixtures("set_secret")
def test_installed_value_is_not_printed_after_its_reference_is_removed(harness, chart, name):
    config_map = build_config_map(name, address=TEMPLATE_ACTION)
    harness.run_apply(create_chart_with_reference(chart, config_map))
    stack = chart.create_chart(config_map, values={"database": {"address": "db.internal"}})
    renamed_stack = chart.create_chart(build_config_map(name, address="a"), release=f"{name}-new")
    assert_no_secret_in(
        harness.run_plan(renamed_stack, "--prune"),
        harness.run_plan(build_config_map(name, address="db.internal"), "--prune"),
        harness.run_plan(stack),
        harness.run_apply(stack),
    )
    assert get_live_object(harness, config_map)["data"] == {"address": "db.internal"}


@pytest.mark.usefixtures("set_secret")
@pytest.mark.parametrize(
    "manifest",
    [
        build_config_map("invalid", value=f"{{{{ fail .Values.{TARGET_PATH} }}}}"),
        build_deployment("invalid", strategy={"type": TEMPLATE_ACTION}),
    ],
    ids=["template_error", "validation_error"],
)
def test_error_that_quotes_the_value_is_masked(harness, chart, manifest):
    result = harness.run_apply(create_chart_with_reference(chart, manifest), code=1)
    assert "***" in result.json["message"]
    assert_no_secret_in(result)


@pytest.mark.soak
@pytest.mark.parametrize("value", ["0123", "true", "a,b=c\n  {d}: \\e\n"])
def test_value_reaches_the_cluster_as_the_same_string(harness, packaging, name, set_secret, value):
    set_secret(value)
    document = create_secret_document(packaging)
    harness.run_apply(document)
    assert read_secret_value(harness, name) == value
    harness.run_plan(document, code=0)
