"""Test the states that a failed, reverted or interrupted operation leaves for the next one."""

from tests.object_model.builders import (
    assert_objects_survive,
    build_hook,
    build_job,
    build_namespace,
    build_secret,
    get_live_object,
)
from tests.object_model.controllers import count_job_runs, edit_object, fail_job_pods
from tests.support.documents import build_config_map, build_document
from tests.support.polling import wait_until


def test_object_survives_a_move_that_is_reverted_before_helm_stores_a_revision(
    harness, chart, name
):
    secret, config_map = build_secret(name), build_config_map(name, key="value")
    original_stack = chart.create_chart(secret, config_map)
    harness.run_apply(original_stack)
    unserved_object = build_document("unserved.example/v1", "Gadget", name, "default")
    with assert_objects_survive(harness, secret):
        harness.apply_until_reason(
            "KindNotServed", chart.create_chart(config_map, unserved_object), secret
        )
        harness.run_apply(original_stack, "--prune", "--yes")
    harness.run_plan(original_stack, "--prune", code=0)


def test_renamed_release_does_not_run_its_delete_hook(harness, chart, name):
    secret, hook = build_secret(name), build_hook(build_job(name, image=name), "pre-delete")
    harness.run_apply(chart.create_chart(secret, hook))
    with assert_objects_survive(harness, secret):
        harness.run_apply(
            chart.create_chart(secret, hook, release=f"{name}-new"), "--prune", "--yes"
        )
    assert (harness.list_release_statuses(name), count_job_runs(harness, name)) == ([], 0)
    harness.run_remove("--all")
    assert count_job_runs(harness, name) == 1


def test_failed_install_after_an_interrupted_uninstall_is_retried_as_an_install(
    harness, chart, name
):
    config_map = build_config_map(name, isInstall="{{ .Release.IsInstall }}")
    original_stack = chart.create_chart(config_map)
    harness.run_apply(original_stack)
    helm = harness.create_engine(original_stack)[0].context.helm
    helm.set_status(helm.read_history("default", name)[0], "uninstalling")
    job = build_job(name, image=name, backoffLimit=0)
    stack = chart.create_chart(config_map, build_hook(job, "pre-install"))
    with fail_job_pods(harness, job):
        assert harness.run_apply(stack, code=1).json["reason"] == "HelmFailed"
    harness.run_apply(stack)
    assert count_job_runs(harness, name) == 2
    assert get_live_object(harness, config_map)["data"] == {"isInstall": "true"}


def test_destroy_keeps_a_namespace_with_desired_objects_while_an_api_is_unavailable(harness, name):
    namespace, secret = build_namespace(name), build_secret(name, name)
    harness.run_apply(namespace, secret)
    spec = {"group": "a.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1}
    spec["service"] = {"name": "absent", "namespace": "default"}
    api_service = build_document(
        "apiregistration.k8s.io/v1", "APIService", "v1.a.example", spec=spec
    )
    harness.api.apply_object(api_service)
    try:
        wait_until(lambda: get_live_object(harness, api_service)["status"].get("conditions"))
        with assert_objects_survive(harness, namespace, secret):
            options = "--prune", "--yes", "--destroy", f"Namespace/{name}"
            assert harness.run_apply(secret, *options, code=1).json["reason"] == "WouldDestroy"
    finally:
        harness.api.delete_object(api_service["apiVersion"], "APIService", "v1.a.example")


def test_edit_inside_an_empty_selector_is_drift(harness, packaging, name):
    spec = {"podSelector": {}, "policyTypes": ["Ingress"]}
    policy = build_document("networking.k8s.io/v1", "NetworkPolicy", name, "default", spec=spec)
    documents = packaging.build_documents(policy)
    harness.run_apply(*documents)
    patch = {"spec": {"podSelector": {"matchLabels": {"app": "none"}}}}
    edit_object(harness, policy, patch, "kubectl-edit")
    harness.run_plan(*documents, code=3)
    harness.run_apply(*documents)
    assert get_live_object(harness, policy)["spec"]["podSelector"] == {}


def test_deleted_job_does_not_run_again_when_it_leaves_its_chart(harness, chart, name):
    job, config_map = build_job(name, image=name, ttlSecondsAfterFinished=0), build_config_map(name)
    harness.run_apply(chart.create_chart(job, config_map))
    wait_until(lambda: get_live_object(harness, job) is None)
    stack = chart.create_chart(config_map)
    harness.run_apply(stack)
    harness.run_apply(stack, job)
    assert count_job_runs(harness, name) == 1
