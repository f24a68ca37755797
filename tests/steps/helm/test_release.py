"""Test the drift, value masking, CRDs and removal of Helm releases."""

import pytest

from tests.support.cluster_objects import (
    CRD_KIND,
    install_chart,
)
from tests.support.documents import (
    build_config_map,
    build_crd,
    build_document,
    build_podinfo_stack,
    create_local_chart_stack,
)
from tests.support.harness import get_step_diff, is_deleted_or_deleting
from tests.support.polling import wait_until


def test_defaults_normalized_quantities_and_a_sidecar_are_not_drift(harness):
    documents = build_podinfo_stack(
        "b", resources={"limits": {"cpu": "1000m", "memory": "1024Mi"}}, secret="s"
    )
    harness.run_apply(documents)
    pod_spec = {"containers": [{"name": "sidecar", "image": "proxy:1"}]}
    sidecar_patch = build_document(
        "apps/v1", "Deployment", "b", "default", spec={"template": {"spec": pod_spec}}
    )
    harness.api.apply_object(sidecar_patch, field_manager="mesh")
    with harness.assert_no_writes():
        harness.run_apply(documents)


def test_plan_shows_only_values_that_appear_in_non_secret_manifests(harness):
    image = {"repository": "registry.acme.example/old"}
    harness.run_apply(
        build_podinfo_stack("f", "6.7.0", image=image, secret="MARKER-old", db={"password": 1234})
    )
    image = {"repository": "registry.acme.example/new"}
    desired = build_podinfo_stack(
        "f", image=image, secret="MARKER-new", replicaCount=2, unknown={"url": "MARKER-url"}
    )
    assert get_step_diff(harness.run_plan(desired).steps["Release/default/f"]) == {
        "version": ("6.7.0", "6.7.1"),
        "values.image.repository": ("registry.acme.example/old", "registry.acme.example/new"),
        "values.replicaCount": (None, 2),
        "values.secret": ("***", "***"),
        "values.db.password": ("***", None),
        "values.unknown.url": (None, "***"),
        "ConfigMap/default/f-old": ("present", None),
    }
    harness.run_apply(build_podinfo_stack("f"))
    assert "MARKER" not in str(harness.api.list_objects("v1", "ConfigMap"))
    assert not harness.get_object("Secret", "f")
    assert not harness.get_object("ConfigMap", "f-old")


def test_value_rendered_into_a_secret_is_masked_regardless_of_its_name(harness):
    def create_stack(address):
        objects = [
            build_document("v1", "Secret", "g", data={"a": "{{ .Values.address | b64enc }}"}),
            build_config_map("g", copy="{{ .Values.address }}"),
        ]
        return create_local_chart_stack(
            harness.directory, "g", objects, values={"address": address}
        )

    harness.run_apply(create_stack("MARKER-old"))
    assert "MARKER" not in harness.run_plan(create_stack("MARKER-new")).stdout


def test_manual_helm_upgrade_of_a_managed_release_is_reverted(harness):
    harness.run_apply(build_podinfo_stack("podinfo"))
    install_chart(harness.sandbox, harness.cluster, "podinfo", "default", {"secret": "unmanaged"})
    harness.run_apply(build_podinfo_stack("podinfo"))
    assert not harness.get_object("Secret", "podinfo")


def test_deleted_chart_crd_is_recreated_and_unmanaged_crd_is_not_modified(harness):
    unmanaged_object = build_crd("Unmanaged") | {
        "metadata": {"name": "unmanageds.acme.example", "labels": {"a": "b"}}
    }
    before = harness.api.apply_object(unmanaged_object)
    widget = build_document("acme.example/v1", "Widget", "one")
    documents = create_local_chart_stack(
        harness.directory, "h", [widget], [build_crd("Widget"), build_crd("Unmanaged")]
    )
    harness.run_apply(documents)
    harness.api.delete_object(*CRD_KIND, "widgets.acme.example")
    wait_until(lambda: not harness.api.get_object(*CRD_KIND, "widgets.acme.example"))
    harness.run_apply(documents)
    assert harness.api.get_object("acme.example/v1", "Widget", "one", "default")
    after = harness.api.get_object(*CRD_KIND, "unmanageds.acme.example")
    assert after["metadata"]["labels"] == before["metadata"]["labels"]


def test_chart_templates_can_read_the_crd_files(harness):
    config_map = build_config_map("size", bytes="{{ len (.Files.Get `crds/all.yaml`) }}")
    harness.run_apply(
        create_local_chart_stack(harness.directory, "reader", [config_map], [build_crd("Read")])
    )
    file_size = (harness.directory / "reader/crds/all.yaml").stat().st_size
    assert harness.get_object("ConfigMap", "size")["data"] == {"bytes": str(file_size)}


@pytest.mark.parametrize("kind", ["ConfigMap", "Strict"])
def test_unknown_field_in_a_chart_manifest_is_rejected(harness, kind):
    strict_crd = build_crd("Strict")
    strict_crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] = {"type": "object"}
    api_version = "v1" if kind == "ConfigMap" else "acme.example/v1"
    misspelled_object = build_document(api_version, kind, "misspelt", daat={"a": "b"})
    harness.run_apply(strict_crd)
    report = harness.run_apply(
        create_local_chart_stack(harness.directory, kind.lower(), [misspelled_object]), code=1
    ).json
    assert (report["reason"], "daat" in report["message"]) == ("HelmFailed", True)


def test_object_transferred_to_another_release_is_not_reclaimed(harness):
    documents = create_local_chart_stack(
        harness.directory, "i", [build_config_map("i"), build_config_map("i-own")]
    )
    harness.run_apply(documents)
    metadata = {"annotations": {"meta.helm.sh/release-name": "other"}}
    harness.patch_object(
        harness.get_object("ConfigMap", "i"), {"metadata": metadata, "data": {"key": "unmanaged"}}
    )
    with harness.assert_no_writes():
        assert harness.run_apply(documents, code=1).json["reason"] == "NotOurs"
    harness.run_apply(create_local_chart_stack(harness.directory, "i", [build_config_map("i-own")]))
    assert harness.get_object("ConfigMap", "i")["data"] == {"key": "unmanaged"}


def test_volume_claim_blocks_the_upgrade_and_the_removal_that_would_delete_it(harness):
    step_id = "Release/default/store"
    harness.run_apply(build_podinfo_stack("store", persistence={"enabled": True}))
    assert harness.run_apply(build_podinfo_stack("store"), code=1).json["reason"] == "WouldDestroy"
    assert "store-data" in harness.run_remove("--all", code=1).steps[step_id]["message"]
    assert not is_deleted_or_deleting(harness.get_object("PersistentVolumeClaim", "store-data"))
    harness.run_remove("--all", "--destroy", step_id)
    assert is_deleted_or_deleting(harness.get_object("PersistentVolumeClaim", "store-data"))


def test_uninstall_skips_objects_with_the_keep_policy_or_another_owner(harness):
    harness.run_apply(build_podinfo_stack("marked", persistence={"enabled": True}))
    keep_policy = {"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}
    harness.patch_object(harness.get_object("PersistentVolumeClaim", "marked-data"), keep_policy)
    harness.delete_object(build_config_map("marked-new"))
    unmanaged_object = harness.api.apply_object(build_config_map("marked-new"))
    harness.run_remove("--all")
    assert not is_deleted_or_deleting(harness.get_object("PersistentVolumeClaim", "marked-data"))
    assert harness.get_object("ConfigMap", "marked-new") == unmanaged_object
    assert (
        harness.get_object("Deployment", "marked")
        is harness.get_object("Service", "marked")
        is None
    )


def test_uninstall_succeeds_after_the_crd_of_a_release_object_is_deleted(harness):
    harness.run_apply(build_crd("Monitor"))
    objects = [build_document("acme.example/v1", "Monitor", "one"), build_config_map("monitored")]
    chart = create_local_chart_stack(harness.directory, "monitored", objects)
    harness.run_apply(chart)
    harness.api.delete_object(*CRD_KIND, "monitors.acme.example")
    wait_until(lambda: not harness.api.get_object(*CRD_KIND, "monitors.acme.example"))
    harness.run_remove(chart, timeout=20)
    assert (
        harness.list_release_statuses("monitored"),
        harness.get_object("ConfigMap", "monitored"),
    ) == ([], None)


def test_crd_whose_instances_all_belong_to_the_release_is_deleted_with_it(harness):
    harness.run_apply(create_local_chart_stack(harness.directory, "own", [build_crd("Own")]))
    instance = build_document("acme.example/v1", "Own", "one")
    harness.run_apply(
        create_local_chart_stack(harness.directory, "own", [build_crd("Own"), instance])
    )
    harness.run_remove("--all")
    assert is_deleted_or_deleting(harness.api.get_object(*CRD_KIND, "owns.acme.example"))
