"""Test that adoption takes over another installer's objects, exactly as `plan` shows."""

import json
import subprocess

import pytest

from tests.object_model.builders import (
    add_metadata,
    assert_objects_survive,
    build_custom_resource,
    build_deployment,
    get_live_object,
    get_uid,
    install_crd,
)
from tests.support.documents import build_config_map, build_crd
from tests.support.harness import get_step_diff

soak = pytest.mark.soak
ADOPT_ALL = ("--adopt", "*")


def create_object(harness, manifest, field_manager):
    """Create `manifest` without server-side apply, which records the operation Update."""
    path = harness.api.build_path(manifest["apiVersion"], manifest["kind"], namespace="default")
    harness.api.request_json("POST", path, manifest, fieldManager=field_manager)


def install_client_side(harness, manifest, field_manager):
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(manifest)}
    create_object(harness, add_metadata(manifest, annotations=annotations), field_manager)


def install_release(harness, stack):
    command = [harness.sandbox.env["CROSSBOOT_HELM"], "install", stack["metadata"]["name"]]
    command += [stack["spec"]["chart"], "--kubeconfig", harness.cluster.kubeconfig]
    subprocess.run([*command, "--skip-crds", "--disable-openapi-validation"], check=True)


def install_object(harness, packaging, installer, manifest):
    """Install `manifest`, with the managed fields that `installer` leaves."""
    match installer:
        case "kubectl":
            install_client_side(harness, manifest, "kubectl-client-side-apply")
        case "kubectl-server-side":
            harness.api.apply_object(manifest, field_manager="kubectl")
        case "argo-cd":
            install_client_side(harness, manifest, "argocd-controller")
        case "argo-cd-server-side":
            harness.api.apply_object(manifest, field_manager="argocd-controller")
        case "helm":
            install_release(harness, packaging.create_chart(manifest))
        case "helm-library":
            # A program that embeds Helm 3 writes under the name of its executable.
            install_release(harness, packaging.create_chart(manifest))
            entries = [
                entry | {"manager": "acme-deployer", "operation": "Update"}
                if entry["manager"] == "helm"
                else entry
                for entry in get_live_object(harness, manifest)["metadata"]["managedFields"]
            ]
            harness.patch_object(manifest, {"metadata": {"managedFields": entries}})


def get_data_diff(step):
    """Return the old and new value of every key of `data` in the diff of `step`."""
    diff = get_step_diff(step)
    return {field.rpartition("data.")[2]: diff[field] for field in diff if is_data_field(field)}


def is_data_field(field):
    return "data." in field.replace("metadata.", "")


@pytest.mark.parametrize(
    "installer",
    [
        "kubectl",
        "helm-library",
        pytest.param("argo-cd", marks=soak),
        pytest.param("kubectl-server-side", marks=soak),
        pytest.param("argo-cd-server-side", marks=soak),
        pytest.param("helm", marks=soak),
    ],
)
def test_adoption_makes_the_changes_that_plan_shows(harness, packaging, name, installer):
    installed = build_config_map(name, same="1", changed="old", removed="1", later="1")
    install_object(harness, packaging, installer, installed)
    harness.patch_object(installed, {"data": {"generated": "1"}})
    desired = build_config_map(name, same="1", changed="new", added="1", later="1")
    documents = packaging.build_documents(desired)

    step = packaging.find_step(harness.run_plan(*documents, *ADOPT_ALL), desired)
    assert get_data_diff(step) == {
        "changed": ("old", "new"),
        "removed": ("1", None),
        "added": (None, "1"),
    }
    with assert_objects_survive(harness, desired):
        harness.run_apply(*documents, *ADOPT_ALL)
    assert get_live_object(harness, desired)["data"] == desired["data"] | {"generated": "1"}

    del desired["data"]["later"]
    harness.run_apply(*packaging.build_documents(desired))
    assert get_live_object(harness, desired)["data"] == desired["data"] | {"generated": "1"}


@soak
@pytest.mark.parametrize("installer", ["kubectl", "helm-library"])
def test_adoption_removes_list_items_but_keeps_an_injected_sidecar(
    harness, packaging, name, installer
):
    def build_workload(*containers):
        workload = build_deployment(name, replicas=0)
        workload["spec"]["template"]["spec"]["containers"] = list(containers)
        return workload

    app, sidecar = {"name": "app", "image": "app:1"}, {"name": "mesh", "image": "mesh:1"}
    installed = build_workload(
        app | {"env": [{"name": "OLD", "value": "1"}]}, {"name": "old", "image": "old:1"}
    )
    install_object(harness, packaging, installer, installed)
    harness.api.apply_object(build_workload(sidecar), field_manager="mesh")
    documents = packaging.build_documents(build_workload(app))

    diff = str(packaging.find_step(harness.run_plan(*documents, *ADOPT_ALL), installed)["diff"])
    assert "OLD" in diff
    assert "old:1" in diff
    harness.run_apply(*documents, *ADOPT_ALL)
    containers = get_live_object(harness, installed)["spec"]["template"]["spec"]["containers"]
    assert {item["name"]: item.get("env") for item in containers} == {"app": None, "mesh": None}


@pytest.mark.parametrize("installer", ["kubectl", pytest.param("helm", marks=soak)])
def test_object_of_another_installer_is_refused_without_adoption(
    harness, packaging, name, installer
):
    installed = build_config_map(name, key="installed")
    install_object(harness, packaging, installer, installed)
    expected_object = get_live_object(harness, installed)
    documents = packaging.build_documents(build_config_map(name, key="desired"))
    assert harness.run_plan(*documents, code=1).json["reason"] == "NotOurs"
    assert harness.run_apply(*documents, "--adopt", "Other/*", code=1).json["reason"] == "NotOurs"
    harness.run_remove(*documents)
    assert get_live_object(harness, installed) == expected_object


def test_adoption_updates_a_crd_and_keeps_its_instances(harness, packaging, name):
    kind = name.title()
    crd, instance = build_crd(kind), build_custom_resource(kind, "unmanaged")
    install_crd(harness, crd)
    harness.api.apply_object(instance)
    crd["spec"]["names"]["shortNames"] = [f"{name}x"]
    documents = packaging.build_documents(build_config_map(name), crds=[crd])
    assert f"{name}x" in harness.run_plan(*documents, *ADOPT_ALL).stdout
    with assert_objects_survive(harness, crd, instance):
        harness.run_apply(*documents, *ADOPT_ALL)
    assert get_live_object(harness, crd)["spec"]["names"]["shortNames"] == [f"{name}x"]

    crd["spec"]["names"]["shortNames"] = [f"{name}y"]
    harness.run_apply(*packaging.build_documents(build_config_map(name), crds=[crd]))
    assert get_live_object(harness, crd)["spec"]["names"]["shortNames"] == [f"{name}y"]


@soak
def test_plan_shows_an_object_that_adopting_a_release_deletes(harness, chart, name):
    remaining, dropped = build_config_map(name), build_config_map(f"{name}-dropped")
    install_release(harness, chart.create_chart(remaining, dropped))
    stack = chart.create_chart(remaining)
    assert f"{name}-dropped" in harness.run_plan(stack, *ADOPT_ALL).stdout
    harness.run_apply(stack, *ADOPT_ALL)
    assert get_uid(harness, dropped) is None
