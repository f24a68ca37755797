"""Upgrades, drift, pruning and changes of ownership, with real API servers."""

import base64

import pytest

from tests.support.cli import run_crossboot, write_yaml_files
from tests.support.cluster_objects import apply_object, install_crossplane
from tests.support.fleet import (
    build_note_config_map,
    build_stack_document,
    get_crossplane_deployment,
    get_note_text,
)


def build_crossplane_stack(version):
    return build_stack_document("CrossplaneStack", "crossplane", install={"version": version})


def get_crossplane_version(cluster):
    return get_crossplane_deployment(cluster)["metadata"]["labels"]["app.kubernetes.io/version"]


@pytest.mark.soak
def test_crossplane_upgrades_through_each_stored_minor_version_and_is_not_downgraded(
    sandbox, fleet, cluster
):
    fleet.publish_documents(build_crossplane_stack("2.0.2"))
    fleet.run_checked("pause")
    fleet.publish_documents(build_crossplane_stack("2.2.1"))
    sandbox.charts.is_unavailable = True
    fleet.run_checked("resume")
    assert get_crossplane_version(cluster) == "2.2.1"
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)
    image_versions = [
        replica_set["spec"]["template"]["spec"]["containers"][0]["image"].rpartition(":v")[2]
        for replica_set in cluster.api.list_objects(
            "apps/v1", "ReplicaSet", "crossplane-system", "app=crossplane"
        )
    ]
    assert sorted(image_versions) == ["2.0.2", "2.1.4", "2.2.1"]

    fleet.run_checked("rollback", "--yes")
    assert get_crossplane_version(cluster) == "2.2.1"
    assert fleet.get_phase_and_reason("dev-1") == ("Blocked", "Downgrade")


@pytest.mark.parametrize("drift", ["report", pytest.param("repair", marks=pytest.mark.soak)])
def test_rotated_secret_is_applied_without_a_revision_and_drift_follows_the_profile(
    sandbox, fleet, cluster, drift
):
    ssm = sandbox.aws.get_client("ssm")

    def put_parameter(value):
        ssm.put_parameter(Name="/crossboot/key", Value=value, Type="SecureString", Overwrite=True)

    put_parameter("first-value")
    secret = build_stack_document(
        "SecretStack", "key", namespace="web", data={"k": {"ssm": "/crossboot/key"}}
    )
    fleet.publish_documents(secret, build_note_config_map("hello"), drift=drift)
    put_parameter("second-value")
    cluster.api.patch_object("v1", "ConfigMap", "note", "default", {"data": {"text": "edited"}})
    fleet.send_event(cluster.eks.events.build_update_succeeded())

    encoded_value = cluster.api.get_object("v1", "Secret", "key", "web")["data"]["k"]
    assert base64.b64decode(encoded_value) == b"second-value"
    if drift == "report":
        assert get_note_text(cluster) == "edited"
        assert fleet.get_phase_and_reason("dev-1") == ("Blocked", "Drifted")
        assert "data.text changed" in fleet.get_status("dev-1")["message"]
        fleet.run_checked("retry", "dev-1")
    assert get_note_text(cluster) == "hello"
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)


def test_pruning_requires_a_rendered_graph_and_confirmation_for_data(sandbox, fleet):
    cluster = sandbox.create_cluster(tags={"team": "web"})
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "data"}}
    fleet.publish_documents(
        build_note_config_map("${cluster.tags.team}"),
        build_note_config_map("spare", "spare"),
        namespace,
    )
    apply_object(cluster, "v1", "ConfigMap", "unmanaged", "data")

    cluster.eks.set_tags({})
    fleet.send_event(cluster.eks.events.build_untag_resource(["team"]))
    [effect] = fleet.publish_documents(build_note_config_map("${cluster.tags.team}"))["clusters"]
    assert effect["effect"] == "blocked"
    assert fleet.get_phase_and_reason("dev-1") == ("Blocked", "BadDocuments")
    assert get_note_text(cluster) == "web"
    assert get_note_text(cluster, "spare") == "spare"

    cluster.eks.set_tags({"team": "shop"})
    fleet.send_event(cluster.eks.events.build_tag_resource())
    assert get_note_text(cluster) == "shop"
    assert get_note_text(cluster, "spare") is None
    assert fleet.get_phase_and_reason("dev-1") == ("Blocked", "WouldDestroy")
    fleet.run_checked("retry", "dev-1")
    assert cluster.api.get_object("v1", "ConfigMap", "unmanaged", "data")

    fleet.run_checked("retry", "dev-1", "--destroy", "Namespace/data")
    assert cluster.api.get_object("v1", "Namespace", "data") is None
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)


@pytest.mark.soak
def test_deregistered_cluster_is_owned_by_the_cli_until_it_is_moved_back(fleet, cluster, tmp_path):
    local_directory = write_yaml_files(tmp_path / "local", note=str(build_note_config_map("local")))
    apply_arguments = ("apply", local_directory, "--kubeconfig", cluster.kubeconfig)
    fleet.publish_documents(build_note_config_map("first"))
    assert "OwnedElsewhere" in repr(run_crossboot(*apply_arguments))

    fleet.run_checked("let-go", "dev-1", "--yes")
    fleet.publish_documents(build_note_config_map("second"))
    fleet.send_event(cluster.eks.events.build_update_succeeded())
    assert get_note_text(cluster) == "first"
    assert fleet.get_phase_and_reason("dev-1") == ("Removed", None)
    assert run_crossboot(*apply_arguments).exit_code == 0

    fleet.publish_directory(fleet.directory, "--move", "dev-1")
    assert get_note_text(cluster) == "second"
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)


@pytest.mark.soak
def test_unmanaged_crossplane_is_blocked_until_the_profile_adopts_it(sandbox, fleet, cluster):
    install_crossplane(sandbox, cluster, "2.2.1")
    uid = get_crossplane_deployment(cluster)["metadata"]["uid"]
    fleet.publish_documents(build_crossplane_stack("2.2.1"))
    assert fleet.get_phase_and_reason("dev-1") == ("Blocked", "NotOurs")
    fleet.publish_documents(build_crossplane_stack("2.2.1"), adopt=["Release/*"])
    assert fleet.get_phase_and_reason("dev-1") == ("Ready", None)
    assert get_crossplane_deployment(cluster)["metadata"]["uid"] == uid
