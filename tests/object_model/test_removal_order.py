"""Test that custom resources are removed before the workloads that may be their controllers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.object_model.builders import (
    assert_objects_survive,
    build_custom_resource,
    build_deployment,
    get_live_object,
    get_uid,
    install_crd,
)
from tests.support.documents import build_config_map, build_crd, build_document
from tests.support.polling import assert_stays_false, wait_until

soak = pytest.mark.soak


@pytest.fixture
def resource(harness, name):
    install_crd(harness, build_crd("Queue"))
    return build_custom_resource("Queue", name)


def add_finalizer(harness, resource):
    harness.patch_object(resource, {"metadata": {"finalizers": ["acme.example/cleanup"]}})


def finalize_resource(harness, resource, requirements):
    """Act as the controller of `resource`, which needs `requirements` to finish the cleanup."""
    try:
        wait_until(lambda: get_uid(harness, resource) is None)
        assert_stays_false(lambda: not all(get_uid(harness, item) for item in requirements))
    finally:
        harness.patch_object(resource, {"metadata": {"finalizers": None}})


def assert_removal_order(harness, resource, requirements, step_id, command, *documents):
    """Run `command`, and assert that `requirements` are deleted, but only after `resource`."""
    add_finalizer(harness, resource)
    run_command = harness.run_prune if command == "prune" else harness.run_remove
    with ThreadPoolExecutor() as executor:
        controller = executor.submit(finalize_resource, harness, resource, requirements)
        run_command(*documents, "--destroy", step_id)
        controller.result()
    assert get_live_object(harness, resource) is None
    assert not any(get_uid(harness, item) for item in requirements)


@pytest.mark.parametrize(
    ("controller_mode", "command"),
    [
        pytest.param("plain", "prune", marks=soak),
        ("chart", "remove"),
        pytest.param("plain", "remove", marks=soak),
        pytest.param("chart", "prune", marks=soak),
    ],
)
def test_custom_resource_is_finalized_before_the_controller_of_another_step_is_deleted(
    harness, packaging, name, resource, controller_mode, command
):
    controller = build_deployment(name, replicas=0)
    if controller_mode == "chart":
        harness.run_apply(packaging.create_chart(controller, release=f"{name}-controller"))
    else:
        harness.run_apply(controller)
    result = harness.run_apply(*packaging.build_documents(resource))
    step_id = packaging.find_step(result, resource)["id"]
    argument = build_config_map(name) if command == "prune" else "--all"
    assert_removal_order(harness, resource, [controller], step_id, command, argument)


@pytest.mark.parametrize("command", ["prune", pytest.param("remove", marks=soak)])
def test_custom_resource_is_finalized_before_its_controller_and_permissions_are_deleted(
    harness, packaging, name, resource, command
):
    controller, remaining = build_deployment(name, replicas=0), build_config_map(name)
    service_account = build_document("v1", "ServiceAccount", name, "default")
    role = build_document("rbac.authorization.k8s.io/v1", "ClusterRole", name)
    requirements = [controller, service_account, role]
    result = harness.run_apply(*packaging.build_documents(*requirements, resource, remaining))
    step_id = packaging.find_step(result, resource)["id"]
    arguments = packaging.build_documents(remaining) if command == "prune" else ["--all"]
    assert_removal_order(harness, resource, requirements, step_id, command, *arguments)


@soak
def test_controller_stays_while_its_custom_resource_is_protected(
    harness, packaging, name, resource
):
    controller = build_deployment(name, replicas=0)
    harness.run_apply(resource, *packaging.build_documents(controller))
    add_finalizer(harness, resource)
    with assert_objects_survive(harness, resource, controller):
        assert harness.run_remove("--all", code=1).json["reason"] == "WouldDestroy"


@soak
def test_charts_that_both_have_workloads_and_custom_resources_are_removed(
    harness, chart, name, resource
):
    releases = f"{name}-a", f"{name}-b"
    stacks = [
        chart.create_chart(
            build_deployment(release, replicas=0),
            build_custom_resource(resource["kind"], release),
            release=release,
        )
        for release in releases
    ]
    harness.run_apply(*stacks)
    harness.run_remove("--all", timeout=30)
    assert [harness.list_release_statuses(release) for release in releases] == [[], []]
