"""Test the drift, adoption, health and deletion protection of Kubernetes objects."""

import base64

import pytest

from tests.support.cluster_objects import (
    CRD_KIND,
)
from tests.support.documents import (
    build_config_map,
    build_crd,
    build_document,
    build_podinfo_stack,
    build_secret_stack,
    create_local_chart_stack,
)
from tests.support.harness import (
    get_step_diff,
    is_deleted_or_deleting,
)

VOLUME_CLAIM_SPEC = {
    "accessModes": ["ReadWriteOnce"],
    "resources": {"requests": {"storage": "1Gi"}},
}
DATA_OBJECTS = {
    "PersistentVolumeClaim/data": build_document(
        "v1", "PersistentVolumeClaim", "data", spec=VOLUME_CLAIM_SPEC
    ),
    "StatefulSet.apps/db": build_document(
        "apps/v1",
        "StatefulSet",
        "db",
        spec={
            "replicas": 0,
            "persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"},
            "selector": {"matchLabels": {"app": "db"}},
            "template": {
                "metadata": {"labels": {"app": "db"}},
                "spec": {"containers": [{"name": "db", "image": "db:1"}]},
            },
        },
    ),
}


def read_secret_data(harness, name):
    data = harness.get_object("Secret", name)["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def test_edited_removed_and_dropped_fields_are_planned_and_repaired(harness):
    harness.run_apply(build_config_map("a", edited="1", removed="2", dropped="3"))
    harness.patch_object(
        harness.get_object("ConfigMap", "a"),
        {"data": {"edited": "x", "removed": None, "unmanaged": "y"}},
    )
    desired = build_config_map("a", edited="1", removed="2")
    with harness.assert_no_writes():
        step_report = harness.run_plan(desired).steps["ConfigMap/a"]
    assert get_step_diff(step_report) == {
        "data.edited": ("x", "1"),
        "data.removed": (None, "2"),
        "data.dropped": ("3", None),
    }
    assert harness.run_apply(desired).steps["ConfigMap/a"]["action"] == "configured"
    assert harness.get_object("ConfigMap", "a")["data"] == {
        "edited": "1",
        "removed": "2",
        "unmanaged": "y",
    }


def test_drift_check_applies_a_rotated_secret_but_does_not_revert_an_edit(harness, monkeypatch):
    documents = build_secret_stack("d", password={"env": "PASSWORD"})
    monkeypatch.setenv("PASSWORD", "first")
    harness.run_apply(documents)
    monkeypatch.setenv("PASSWORD", "second")
    assert harness.run_drift_check(documents)["phase"] == "Ready"
    assert read_secret_data(harness, "d") == {"password": "second"}

    harness.patch_object(harness.get_object("Secret", "d"), {"stringData": {"password": "edited"}})
    assert harness.run_drift_check(documents)["reason"] == "Drifted"
    assert get_step_diff(harness.run_plan(documents).steps["Secret/d"]) == {
        "data.password": ("***", "***")
    }
    assert read_secret_data(harness, "d") == {"password": "edited"}


def test_drift_check_does_not_revert_an_edited_secret_label(harness):
    metadata = {"labels": {"team": "a"}}
    documents = build_document("v1", "Secret", "e", metadata=metadata, stringData={"k": "value"})
    harness.run_apply(documents)
    harness.patch_object(harness.get_object("Secret", "e"), {"metadata": {"labels": {"team": "b"}}})
    with harness.assert_no_writes():
        assert harness.run_drift_check(documents)["reason"] == "Drifted"


@pytest.mark.parametrize("in_chart", [False, True])
def test_unmanaged_object_is_not_modified_until_adopted(harness, in_chart):
    name = f"j-{in_chart}".lower()
    unmanaged_object = harness.api.apply_object(build_config_map(name, key="unmanaged"))
    document = (
        create_local_chart_stack(harness.directory, name, [build_config_map(name)])
        if in_chart
        else build_config_map(name)
    )
    assert harness.run_apply(document, code=1).json["reason"] == "NotOurs"
    harness.run_remove(document)
    assert harness.get_object("ConfigMap", name) == unmanaged_object
    harness.run_apply(document, "--adopt", f"*/{name}")
    adopted_object = harness.get_object("ConfigMap", name)
    assert adopted_object["data"] == {"key": "value"}
    assert adopted_object["metadata"]["uid"] == unmanaged_object["metadata"]["uid"]


@pytest.mark.parametrize(
    ("status", "code"),
    [
        ({"observedGeneration": "2"}, 0),
        ({"observedGeneration": 1}, 1),
        ({"conditions": [{"type": "Ready", "status": "False"}, "malformed"]}, 1),
    ],
)
def test_health_of_a_custom_resource_follows_its_status(harness, status, code):
    harness.run_apply(
        build_crd("Gadget"), gadget := build_document("acme.example/v1", "Gadget", "one", "default")
    )
    harness.patch_object(gadget, {"status": status})
    report = harness.run_plan(gadget, code=code).json
    harness.delete_object(gadget)
    assert report["reason"] == ("NotHealthy" if code else None)


def test_external_name_of_a_claim_resource_cannot_change(harness):
    def build_resource(external_name):
        annotations = {
            "crossboot/claim": "ClusterClaim/a",
            "crossplane.io/external-name": external_name,
        }
        return build_document("v1", "ConfigMap", "k", metadata={"annotations": annotations})

    harness.run_apply(build_resource("orders-1"))
    with harness.assert_no_writes():
        assert (
            "orders-1, which would be orphaned"
            in harness.run_apply(build_resource("orders-2"), code=1).stdout
        )


@pytest.mark.parametrize("step_id", DATA_OBJECTS)
def test_object_with_data_is_deleted_only_when_destroy_names_its_step(harness, step_id):
    manifest = DATA_OBJECTS[step_id]
    object_key = manifest["apiVersion"], manifest["kind"], manifest["metadata"]["name"], "default"
    engine, [object_step] = harness.create_engine(manifest)
    # The sandbox has no StatefulSet controller, so a full apply would never become ready.
    object_step.apply(engine.context)
    for options in ([], ["--destroy", "*"], ["--destroy", "ConfigMap/other"]):
        assert (
            harness.run_remove(manifest, *options, code=1).steps[step_id]["reason"]
            == "WouldDestroy"
        )
    assert not is_deleted_or_deleting(harness.api.get_object(*object_key))
    harness.run_remove(manifest, "--destroy", step_id, code=None, timeout=1)
    assert is_deleted_or_deleting(harness.api.get_object(*object_key))


def test_cloud_resource_is_deleted_only_when_destroy_names_its_step(harness):
    definition = build_crd("Database")
    definition["spec"]["names"]["categories"] = ["managed"]
    ready_conditions = [{"type": name, "status": "True"} for name in ("Synced", "Ready")]
    database = build_document("acme.example/v1", "Database", "one", "default")
    harness.run_apply(definition)
    harness.apply_until_reason("NotHealthy", definition, database)
    harness.patch_object(database, {"status": {"conditions": ready_conditions}})
    harness.run_apply(definition, database)
    report = harness.run_remove("--all", code=1)
    assert "cloud resources" in report.steps["Database.acme.example/one"]["message"]
    assert not is_deleted_or_deleting(harness.api.get_object(*CRD_KIND, "databases.acme.example"))
    harness.run_remove("--all", "--destroy", "Database.acme.example/one")
    assert not harness.api.get_object(*CRD_KIND, "databases.acme.example")


def test_custom_resource_that_owns_a_volume_claim_requires_destroy(harness):
    store = build_document("acme.example/v1", "Store", "one", "default")
    harness.run_apply(build_crd("Store"), store)
    uid = harness.api.get_object("acme.example/v1", "Store", "one", "default")["metadata"]["uid"]
    owner = {"apiVersion": "acme.example/v1", "kind": "Store", "name": "one", "uid": uid}
    metadata = {"ownerReferences": [owner]}
    harness.api.apply_object(
        build_document(
            "v1",
            "PersistentVolumeClaim",
            "owned",
            "default",
            metadata=metadata,
            spec=VOLUME_CLAIM_SPEC,
        )
    )
    assert (
        "PersistentVolumeClaim/default/owned" in harness.run_remove(store, code=1).json["message"]
    )
    harness.run_remove(store, "--destroy", "Store.acme.example/one")


@pytest.mark.parametrize("kind", ["Plain", "Charted"])
def test_crd_with_unmanaged_instances_is_not_deleted(harness, kind):
    documents = (
        create_local_chart_stack(harness.directory, "crds", [build_crd(kind)])
        if kind == "Charted"
        else build_crd(kind)
    )
    harness.run_apply(documents)
    harness.api.wait_until_served("acme.example/v1", kind)
    unmanaged_object = harness.api.apply_object(
        build_document("acme.example/v1", kind, "unmanaged", "default")
    )
    assert (
        f"{kind}.acme.example/default/unmanaged"
        in harness.run_remove("--all", code=1).json["message"]
    )
    harness.delete_object(unmanaged_object)
    harness.run_remove("--all")
    assert is_deleted_or_deleting(
        harness.api.get_object(*CRD_KIND, build_crd(kind)["metadata"]["name"])
    )


def test_namespace_is_deleted_only_if_it_contains_no_unmanaged_objects(harness):
    web_documents = (
        build_podinfo_stack("web", namespace="web", hook=True),
        build_config_map("managed", "web"),
    )
    harness.run_apply(*web_documents, build_podinfo_stack("shop", namespace="shop"))
    assert harness.api.get_object("batch/v1", "Job", "web-hook", "web")
    unmanaged_object = harness.api.apply_object(build_config_map("unmanaged", "shop"))

    plan_steps = harness.run_plan(build_config_map("kept"), "--prune", code=1).steps
    assert plan_steps["Namespace/web"]["action"] == "deleted"
    assert plan_steps["Namespace/shop"]["message"].startswith(
        "deletion is blocked because it would destroy ConfigMap/shop/unmanaged."
    )
    harness.run_prune(build_config_map("kept"), code=1)
    assert not harness.get_object("Namespace", "web")
    assert harness.get_object("ConfigMap", "unmanaged", "shop") == unmanaged_object
    assert not harness.get_object("Deployment", "shop", "shop")
    harness.run_prune(build_config_map("kept"), "--destroy", "Namespace/shop", timeout=4, code=None)
    assert is_deleted_or_deleting(harness.get_object("Namespace", "shop"))


def test_existing_namespace_satisfies_the_dependency_and_is_not_deleted(harness):
    harness.create_unmanaged_namespaces("unmanaged")
    before = harness.get_object("Namespace", "unmanaged")
    harness.run_apply(build_podinfo_stack("guest", namespace="unmanaged"))
    harness.run_remove("--all")
    assert harness.get_object("Namespace", "unmanaged") == before
