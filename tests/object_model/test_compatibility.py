"""Test the manifests that `kubectl apply` and Helm 3 accept, but server-side apply rejects."""

import pytest

from tests.object_model.builders import (
    build_custom_resource,
    build_deployment,
    build_hook,
    build_job,
    build_pod_template,
    get_live_object,
)
from tests.support.crashes import run_until_crash
from tests.support.documents import build_config_map, build_crd, build_document

METRICS_PORT = {"name": "metrics", "containerPort": 8080, "protocol": "TCP"}
HTTP_PORT = METRICS_PORT | {"name": "http"}
REPEATED_VARIABLES = [
    {"name": "LOG_LEVEL", "value": "info"},
    {"name": "LOG_LEVEL", "value": "debug"},
]


def get_container(workload):
    return workload["spec"]["template"]["spec"]["containers"][0]


def build_workload(name, **container_fields):
    deployment = build_deployment(name, replicas=0)
    get_container(deployment).update(container_fields)
    return deployment


def apply_manifest(harness, packaging, manifest):
    """Plan and apply `manifest`, assert that it has converged, and return the live object."""
    documents = packaging.build_documents(manifest)
    harness.run_plan(*documents)
    harness.run_apply(*documents)
    with harness.assert_no_writes():
        harness.run_apply(*documents)
    return get_live_object(harness, manifest)


def test_strategy_can_change_to_recreate_and_back(harness, packaging, name):
    harness.run_apply(*packaging.build_documents(build_deployment(name, replicas=0)))
    uid = harness.get_object("Deployment", name)["metadata"]["uid"]
    deployment = build_deployment(name, replicas=0, strategy={"type": "Recreate"})
    live = apply_manifest(harness, packaging, deployment)
    assert (live["metadata"]["uid"], live["spec"]["strategy"]) == (uid, {"type": "Recreate"})
    harness.run_apply(*packaging.build_documents(build_deployment(name, replicas=0)))
    assert harness.get_object("Deployment", name)["spec"]["strategy"]["type"] == "RollingUpdate"


@pytest.mark.soak
def test_update_strategy_can_change_to_on_delete(harness, packaging, name):
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}}
    spec["template"] = build_pod_template(name)
    stateful_set = build_document("apps/v1", "StatefulSet", name, "default", spec=spec)
    harness.run_apply(*packaging.build_documents(stateful_set))
    spec["updateStrategy"] = {"type": "OnDelete"}
    live = apply_manifest(harness, packaging, stateful_set)
    assert live["spec"]["updateStrategy"] == {"type": "OnDelete"}


def test_last_value_of_a_repeated_variable_and_a_repeated_port_apply(harness, packaging, name):
    variables = [
        {"name": "OPTIONS", "value": "--verbose"},
        {"name": "OPTIONS", "value": "$(OPTIONS) --json"},
        *REPEATED_VARIABLES,
    ]
    ports = [{"containerPort": 8080}, HTTP_PORT, HTTP_PORT]
    live = apply_manifest(harness, packaging, build_workload(name, env=variables, ports=ports))
    assert get_container(live)["ports"] == [HTTP_PORT]
    assert get_container(live)["env"] == [
        {"name": "OPTIONS", "value": "--verbose --json"},
        {"name": "LOG_LEVEL", "value": "debug"},
    ]


def test_port_with_two_names_keeps_both_through_an_upgrade(harness, packaging, name):
    for image in ("app:1", "app:2"):
        workload = build_workload(name, image=image, ports=[HTTP_PORT, METRICS_PORT])
        container = get_container(apply_manifest(harness, packaging, workload))
        assert (container["image"], container["ports"]) == (image, [HTTP_PORT, METRICS_PORT])


@pytest.mark.soak
@pytest.mark.parametrize("final_ports", [[HTTP_PORT], []], ids=["one_name", "no_port"])
def test_second_name_of_a_port_can_be_added_and_removed(harness, packaging, name, final_ports):
    for ports in ([HTTP_PORT], [HTTP_PORT, METRICS_PORT], final_ports):
        workload = build_workload(name, **({"ports": ports} if ports else {}))
        assert get_container(apply_manifest(harness, packaging, workload)).get("ports", []) == ports


@pytest.mark.soak
def test_port_with_two_names_is_set_after_a_crash_before_its_patch(harness, packaging, name):
    workload = build_workload(name, ports=[HTTP_PORT, METRICS_PORT])
    documents = packaging.build_documents(workload)

    def run_reconciliation(on_start):
        engine, steps = harness.create_engine(*documents)
        on_start(engine)
        engine.apply_steps(steps)

    def is_second_write(call_ids):
        return sum(call_id.endswith(f"/deployments/{name}") for call_id in call_ids) == 2

    assert run_until_crash(harness, run_reconciliation, is_second_write, after_call=False)
    harness.run_apply(*documents)
    assert get_container(get_live_object(harness, workload))["ports"] == [HTTP_PORT, METRICS_PORT]


@pytest.mark.soak
def test_job_can_have_a_port_with_two_names(harness, packaging, name):
    job = build_job(name)
    get_container(job)["ports"] = [HTTP_PORT, METRICS_PORT]
    get_container(job)["livenessProbe"] = {"httpGet": {"port": "metrics"}}
    container = get_container(apply_manifest(harness, packaging, job))
    assert container["ports"] == [HTTP_PORT]
    assert container["livenessProbe"]["httpGet"]["port"] == 8080


def test_hook_can_repeat_a_variable(harness, chart, name):
    job = build_job(name)
    get_container(job)["env"] = REPEATED_VARIABLES
    live = apply_manifest(harness, chart, build_hook(job, "pre-install"))
    assert get_container(live)["env"][-1] == {"name": "LOG_LEVEL", "value": "debug"}


def test_webhook_without_a_certificate_does_not_block_the_hook_that_issues_it(harness, chart, name):
    crd = build_crd(name.title())
    rule = {"apiGroups": ["acme.example"], "apiVersions": ["v1"], "operations": ["CREATE"]}
    webhook = {"name": "check.acme.example", "admissionReviewVersions": ["v1"]}
    webhook |= {"sideEffects": "None", "rules": [rule | {"resources": [f"{name}s"]}]}
    webhook["clientConfig"] = {"service": {"name": "absent", "namespace": "default"}}
    configuration = build_document(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        name,
        webhooks=[webhook],
    )
    # The API server needs a moment to activate a webhook, which the many resources give it.
    resources = [build_custom_resource(name.title(), f"{name}-{index}") for index in range(10)]
    hook = build_hook(build_config_map(name), "post-install")
    stack = chart.create_chart(configuration, *resources, hook, crds=[crd])
    harness.run_apply(stack)
    assert get_live_object(harness, configuration)["webhooks"][0]["failurePolicy"] == "Fail"
    assert harness.list_release_statuses(name) == ["deployed"]
    harness.run_plan(stack, code=0)
