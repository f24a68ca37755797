"""Test when a release is installed, upgraded or left alone."""

import base64
import json
import time
from pathlib import Path

import pytest

from tests.object_model.builders import add_metadata, build_hook, build_job, get_live_object
from tests.object_model.controllers import block_image, count_job_runs, edit_object, fail_job_pods
from tests.support.documents import build_config_map, build_crd, build_document
from tests.support.polling import wait_until


def write_chart_file(stack, relative_path, text):
    path = Path(stack["spec"]["chart"]) / relative_path
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_conditional_template(stack, condition, manifest):
    text = f"{{{{ if {condition} }}}}\n{json.dumps(manifest, indent=1)}\n{{{{ end }}}}"
    write_chart_file(stack, "templates/conditional.yaml", text)


def replace_values(stack, values):
    return stack | {"spec": stack["spec"] | {"values": values}}


def build_monitor_crd(group):
    crd = build_crd("Monitor")
    crd["spec"]["group"], crd["metadata"]["name"] = group, f"monitors.{group}"
    return crd


@pytest.mark.parametrize(
    "event", ["post-install", pytest.param("pre-install", marks=pytest.mark.soak)]
)
def test_release_whose_install_hook_failed_is_installed_again(harness, chart, name, event):
    job = build_job(name, image=name, backoffLimit=0)
    config_map = build_config_map(name, isInstall="{{ .Release.IsInstall }}")
    stack = chart.create_chart(build_hook(job, event), config_map)
    with fail_job_pods(harness, job):
        assert harness.run_apply(stack, code=1).json["reason"] == "HelmFailed"
    live_before = get_live_object(harness, config_map)
    harness.run_plan(stack)
    harness.run_apply(stack)
    live = get_live_object(harness, config_map)
    assert (count_job_runs(harness, name), live["data"]) == (2, {"isInstall": "true"})
    assert live_before is None or live_before["metadata"]["uid"] == live["metadata"]["uid"]


@pytest.mark.soak
def test_release_whose_upgrade_hook_failed_is_upgraded_again(harness, chart, name):
    config_map = build_config_map(name, isInstall="{{ .Release.IsInstall }}")
    harness.run_apply(chart.create_chart(config_map))
    job = build_job(name, image=name, backoffLimit=0)
    stack = chart.create_chart(build_hook(job, "pre-upgrade"), config_map)
    with fail_job_pods(harness, job):
        harness.run_apply(stack, code=1)
    harness.run_apply(stack)
    assert count_job_runs(harness, name) == 2
    assert get_live_object(harness, config_map)["data"] == {"isInstall": "false"}


@pytest.mark.soak
def test_run_after_sigkill_during_a_hook_waits_only_for_the_lease(harness, chart, name):
    job = build_job(name, image=name)
    stack = chart.create_chart(build_hook(job, "pre-install"), build_config_map(name))
    with block_image(harness, name), harness.start_process("apply", stack) as process:
        try:
            wait_until(lambda: get_live_object(harness, job), timeout_seconds=60)
        finally:
            process.kill()
    assert harness.list_release_statuses(name) == ["pending-install"]
    started_at = time.monotonic()
    harness.run_apply(stack)
    assert time.monotonic() - started_at < 60
    assert harness.get_object("ConfigMap", name)


@pytest.mark.parametrize("is_subchart", [False, True], ids=["chart", "subchart"])
def test_value_set_to_or_from_null_upgrades_the_release(harness, chart, name, is_subchart):
    config_map = build_config_map(name, cpu="{{ .Values.limits.cpu | default `unlimited` }}")
    stack, prefix = chart.create_chart(), "charts/worker/" if is_subchart else ""
    write_chart_file(stack, f"{prefix}values.yaml", "limits: {cpu: 100m, memory: 1Gi}")
    write_chart_file(stack, f"{prefix}templates/limits.yaml", json.dumps(config_map, indent=1))
    null_values = {"limits": {"cpu": None}}
    if is_subchart:
        write_chart_file(
            stack, f"{prefix}Chart.yaml", "apiVersion: v2\nname: worker\nversion: 1.0.0"
        )
        null_values = {"worker": null_values}
    for values, expected_cpu in (({}, "100m"), (null_values, "unlimited"), ({}, "100m")):
        harness.run_apply(replace_values(stack, values))
        assert get_live_object(harness, config_map)["data"] == {"cpu": expected_cpu}
        harness.run_plan(replace_values(stack, values), code=0)


@pytest.mark.soak
def test_every_change_between_falsy_values_upgrades_the_release(harness, chart, name):
    config_map = build_config_map(name, value="{{ .Values | toJson | b64enc }}")
    stack = chart.create_chart(config_map)
    for value in (0, False, [0], [False], {}, None):
        harness.run_apply(replace_values(stack, {"value": value}))
        rendered_text = base64.b64decode(get_live_object(harness, config_map)["data"]["value"])
        assert json.dumps(json.loads(rendered_text).get("value")) == json.dumps(value)


def test_deleted_crd_is_recreated(harness, packaging, name):
    crd = build_monitor_crd(f"{name}.example")
    documents = packaging.build_documents(build_config_map(name), crds=[crd])
    harness.run_apply(*documents)
    harness.delete_object(crd)
    wait_until(lambda: get_live_object(harness, crd) is None)
    assert harness.run_drift_check(*documents)["reason"] == "Drifted"
    harness.run_plan(*documents)
    harness.run_apply(*documents)
    assert get_live_object(harness, crd)


@pytest.mark.soak
def test_crd_that_moves_to_the_crds_directory_gets_its_new_fields(harness, packaging, name):
    crd = build_monitor_crd(f"{name}.example")
    harness.run_apply(*packaging.build_documents(add_metadata(crd, labels={"old": "1"})))
    stack = packaging.create_chart(
        release=f"{name}-new", crds=[add_metadata(crd, labels={"new": "1"})]
    )
    harness.run_prune(stack)
    assert get_live_object(harness, crd)["metadata"]["labels"].keys() & {"old", "new"} == {"new"}
    with harness.assert_no_writes():
        harness.run_prune(stack)


def test_edited_crd_is_repaired(harness, packaging, name):
    crd = build_monitor_crd(f"{name}.example")
    crd["spec"]["names"]["categories"] = ["monitoring"]
    documents = packaging.build_documents(build_config_map(name), crds=[crd])
    harness.run_apply(*documents)
    edit_object(harness, crd, {"spec": {"names": {"categories": ["edited"]}}}, "kubectl-edit")
    harness.run_plan(*documents)
    harness.run_apply(*documents)
    assert get_live_object(harness, crd)["spec"]["names"]["categories"] == ["monitoring"]


@pytest.mark.parametrize(
    "condition",
    [
        '.Capabilities.APIVersions.Has "GROUP/v1"',
        pytest.param('$.Capabilities.APIVersions.Has "GROUP/v1/Monitor"', marks=pytest.mark.soak),
        pytest.param(".Capabilities.APIVersions.Has .Values.api", marks=pytest.mark.soak),
        pytest.param('has "GROUP/v1" .Capabilities.APIVersions', marks=pytest.mark.soak),
    ],
    ids=["version", "kind", "value", "list"],
)
def test_release_is_upgraded_by_the_apply_that_adds_a_tested_api(
    harness, packaging, name, condition
):
    group = f"{name}.example"
    monitor = build_document(f"{group}/v1", "Monitor", name, "default")
    stack = packaging.create_chart(release=f"{name}-app", values={"api": f"{group}/v1"})
    write_conditional_template(stack, condition.replace("GROUP", group), monitor)
    harness.run_apply(stack)
    documents = [stack, *packaging.build_documents(build_monitor_crd(group))]
    harness.run_apply(*documents)
    assert get_live_object(harness, monitor)
    with harness.assert_no_writes():
        harness.run_apply(*documents)


def test_chart_that_fails_without_an_api_succeeds_in_the_apply_that_adds_it(
    harness, packaging, name
):
    group = f"{name}.example"
    stack = packaging.create_chart(build_config_map(name), release=f"{name}-app")
    condition = f'not (.Capabilities.APIVersions.Has "{group}/v1")'
    write_conditional_template(stack, condition, "{{ fail `install the CRDs first` }}")
    assert "install the CRDs first" in harness.run_apply(stack, code=1).json["message"]
    harness.run_apply(stack, *packaging.build_documents(crds=[build_monitor_crd(group)]))
    assert harness.get_object("ConfigMap", name)


def test_random_output_is_not_a_change(harness, chart, name):
    data = {"key": "{{ randAlphaNum 16 }}", "time": "{{ now }}"}
    stack = chart.create_chart(build_document("v1", "Secret", name, "default", stringData=data))
    write_conditional_template(
        stack, '.Capabilities.APIVersions.Has "absent.example/v1"', build_config_map(name)
    )
    harness.run_apply(stack)
    # An API that the chart does not test for is not one of its inputs.
    harness.run_apply(build_monitor_crd(f"{name}.example"))
    with harness.assert_no_writes():
        harness.run_plan(stack, code=0)
        harness.run_apply(stack)
