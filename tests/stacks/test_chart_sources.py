"""Tests every source of a chart or a secret against one shared cluster."""

import base64
import json
import os
from unittest.mock import patch

import pytest

from tests.support.cli import EXAMPLES_DIRECTORY, run_crossboot
from tests.support.rendering import (
    build_stack_yaml,
    get_render_errors,
    render_documents,
    write_input_file,
)

GREETING_CHART = EXAMPLES_DIRECTORY / "charts/greeting"
ECR_REPOSITORY = "oci://111122223333.dkr.ecr.eu-west-1.amazonaws.com/charts"


@pytest.fixture(scope="module")
def cluster(shared_sandbox):
    shared_sandbox.reset_state()
    with patch.dict(os.environ, shared_sandbox.subprocess_env, clear=True):
        yield shared_sandbox.create_cluster()
    shared_sandbox.delete_clusters()
    assert not shared_sandbox.controller_errors


def run_apply(path, expected_exit_code=0):
    result = run_crossboot("apply", path, "--eks", "dev-1", "--timeout", 60, "-o", "json")
    assert result.exit_code == expected_exit_code, result.stderr
    return result


def get_object_data(cluster, name, namespace="default", kind="ConfigMap"):
    manifest = cluster.api.get_object("v1", kind, name, namespace)
    return manifest and manifest["data"]


def build_greeting_stack(name, source):
    return build_stack_yaml("ChartStack", f"{{{source}, values: {{text: {name}}}}}", name)


def test_example_installs_charts_from_repository_registry_and_directory(shared_sandbox, cluster):
    secrets, ssm = (
        shared_sandbox.aws.get_client("secretsmanager"),
        shared_sandbox.aws.get_client("ssm"),
    )
    secrets.create_secret(Name="shop/database", SecretString='{"password": "made-up-1"}')
    ssm.put_parameter(Name="/shop/database-host", Value="db.acme.example", Type="String")

    run_apply(EXAMPLES_DIRECTORY / "charts")

    values = json.loads(get_object_data(cluster, "podinfo-values", "web")["values.json"])
    assert (values["replicaCount"], values["cluster"]) == (2, "dev-1")
    assert get_object_data(cluster, "podinfo-new", "web") == {"version": "6.7.1"}
    assert get_object_data(cluster, "canary-old", "web") == {"version": "6.7.0"}
    assert get_object_data(cluster, "greeting", "web") == {"text": "hello"}
    assert (
        base64.b64decode(get_object_data(cluster, "database", "web", "Secret")["host"])
        == b"db.acme.example"
    )

    secrets.put_secret_value(SecretId="shop/database", SecretString='{"password": "made-up-2"}')
    result = run_apply(EXAMPLES_DIRECTORY / "charts")

    assert (
        base64.b64decode(get_object_data(cluster, "database", "web", "Secret")["password"])
        == b"made-up-2"
    )
    changed_step_ids = [
        name for name, step in result.steps.items() if step["action"] != "unchanged"
    ]
    assert changed_step_ids == ["Secret/web/database"]


def test_archives_and_private_repositories_are_installed(shared_sandbox, cluster, tmp_path):
    charts = shared_sandbox.charts
    token = shared_sandbox.aws.get_client("ecr").get_authorization_token()["authorizationData"][0]
    charts.add_chart(
        ECR_REPOSITORY,
        GREETING_CHART,
        *base64.b64decode(token["authorizationToken"]).decode().split(":"),
    )
    charts.add_chart("https://files.acme.example", GREETING_CHART)
    charts.add_chart("https://private.acme.example", GREETING_CHART, "robot", "dummy-password")
    charts.add_chart("oci://private.acme.example/charts", GREETING_CHART, "robot", "dummy-password")
    (tmp_path / "greeting.tgz").write_bytes(charts.get_archive("greeting"))
    (tmp_path / "password").write_text("dummy-password\n")
    credentials = "chart: greeting, username: robot, password: {file: password}"
    sources = {
        "url": "chart: 'https://files.acme.example/greeting-0.1.0.tgz'",
        "file": "chart: ./greeting.tgz",
        "index": f"repository: 'https://private.acme.example/', {credentials}",
        "registry": f"repository: 'oci://private.acme.example/charts', {credentials}",
        "ecr": f"repository: '{ECR_REPOSITORY}', chart: greeting, version: 0.1.0",
    }

    result = run_apply(
        write_input_file(tmp_path, *(build_greeting_stack(*item) for item in sources.items()))
    )

    for name in sources:
        assert get_object_data(cluster, name) == {"text": name}
    assert "dummy-password" not in result.stdout + result.stderr


def test_private_repository_without_credentials_blocks_release(shared_sandbox, cluster, tmp_path):
    shared_sandbox.charts.add_chart(
        "https://closed.acme.example", GREETING_CHART, "robot", "dummy-password"
    )
    source = "repository: 'https://closed.acme.example', chart: greeting"

    result = run_apply(
        write_input_file(tmp_path, build_greeting_stack("closed", source)), expected_exit_code=1
    )

    (step,) = result.steps.values()
    assert step["state"] == "blocked" and "401" in step["message"]
    assert get_object_data(cluster, "closed") is None


def test_values_files_are_merged_in_order_before_values(tmp_path):
    (tmp_path / "a.yaml").write_text("{one: a, two: a, three: {x: a, z: a}}")
    (tmp_path / "b.yaml").write_text("{two: b, three: {x: b}}")
    spec = "{chart: 'oci://r.example/c', valuesFiles: [a.yaml, b.yaml], values: {three: {z: c}}}"

    (release,) = render_documents(tmp_path, build_stack_yaml("ChartStack", spec)).steps.values()

    assert release["spec"]["values"] == {"one": "a", "two": "b", "three": {"x": "b", "z": "c"}}
    assert release["spec"]["version"] is None


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("chart: podinfo", "repository is required"),
        ("chart: ./nowhere", "spec.chart: ./nowhere does not exist"),
        ("{chart: 'oci://r.example/c', valuesFiles: [no.yaml]}", "no.yaml is not a file"),
        ("{chart: 'oci://r.example/c', valuesFiles: no.yaml}", "valuesFiles: must be a list"),
        ("{chart: 'oci://r.example/c', version: ^1.2}", "and not a range"),
        ("{chart: 'oci://r.example/c:1.0.0', version: 2.0.0}", "version differs from the tag"),
        (
            "{chart: 'oci://r.example/c', repository: 'https://r.example'}",
            "repository must not be set",
        ),
        (
            "{chart: c, repository: 'https://me:dummy-password@r.example'}",
            "must not contain credentials",
        ),
        ("{chart: c, repository: 'http://r.example', password: {env: P}}", "starts with https://"),
        ("{chart: c, repository: 'https://r.example', username: me}", "password is required"),
    ],
)
def test_invalid_chart_source_is_rejected(tmp_path, spec, message):
    errors = get_render_errors(tmp_path, build_stack_yaml("ChartStack", spec))
    assert message in errors and "dummy-password" not in errors
