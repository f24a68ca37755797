"""Test the Crossplane release and its packages.

The tests share a cluster and run in order, from an unmanaged 1.19 to a managed 2.2.
"""

from unittest.mock import patch

import pytest

from crossboot.reasons import Reason
from crossboot_sandbox.cluster.crossplane.revisions import RevisionReconciler
from tests.support.cluster_objects import (
    CONTRIB_REGISTRY,
    PACKAGE_API_VERSION,
    apply_provider,
    install_crossplane,
    is_condition_true,
)
from tests.support.documents import HOPS_API_VERSION, build_crossplane_stack, build_document
from tests.support.harness import create_harness, get_step_diff
from tests.support.polling import wait_until

NAMESPACE = "crossplane-system"
CROSSPLANE_STEP = f"Release/{NAMESPACE}/crossplane"
HELM_PROVIDER = "crossplane-contrib-provider-helm"


@pytest.fixture(scope="module")
def harness(shared_sandbox):
    with create_harness(shared_sandbox, compute="nodes") as harness:
        install_crossplane(harness.sandbox, harness.cluster, "1.19.2")
        harness.initial_certificates = read_certificates(harness)
        yield harness


def build_minimal_stack(version, **values):
    """Return a CrossplaneStack without its default values, like the unmanaged installation."""
    stack = build_crossplane_stack(version)
    stack["spec"]["install"] = {"version": version, "overrideAllValues": {"replicas": 1} | values}
    return stack


def read_certificates(harness):
    names = ("crossplane-root-ca", "crossplane-tls-server", "crossplane-tls-client")
    return [harness.get_object("Secret", name, NAMESPACE)["data"] for name in names]


def get_installed_version(harness):
    labels = harness.get_object("Deployment", "crossplane", NAMESPACE)["metadata"]["labels"]
    return labels["app.kubernetes.io/version"]


def test_unmanaged_release_is_neither_modified_nor_removed(harness):
    other_namespace_stack = build_crossplane_stack()
    other_namespace_stack["spec"]["install"]["namespace"] = "default"
    other_name_stack = build_crossplane_stack()
    other_name_stack["spec"]["install"]["name"] = "another"
    with harness.assert_no_writes():
        for stack in (build_crossplane_stack(), other_namespace_stack, other_name_stack):
            report = harness.run_apply(stack, code=1).json
            assert (report["phase"], report["reason"]) == ("Blocked", "NotOurs")
            assert "--adopt" in report["message"]
        harness.run_remove(build_crossplane_stack())


def test_adoption_is_planned_and_reinstalls_nothing(harness):
    package = apply_provider(harness.cluster, HELM_PROVIDER, "provider-helm:v1.5.0")
    wait_until(lambda: is_condition_true(harness.cluster, package, "Healthy"))
    pod_uids = [pod["metadata"]["uid"] for pod in harness.api.list_objects("v1", "Pod", NAMESPACE)]
    chart = {"repository": "https://charts.crossplane.io/stable", "chart": "crossplane"}
    chart |= {"version": "1.19.2", "namespace": NAMESPACE}
    spec = {"package": f"{CONTRIB_REGISTRY}/provider-helm:v1.5.0"}
    documents = [
        build_document("crossboot/v1alpha1", "ChartStack", "crossplane", spec=chart),
        build_document(PACKAGE_API_VERSION, "Provider", HELM_PROVIDER, spec=spec),
    ]
    with harness.assert_no_writes(allow_rendering=True):
        step_report = harness.run_plan(
            build_minimal_stack("1.20.0"), "--adopt", CROSSPLANE_STEP
        ).steps[CROSSPLANE_STEP]
    assert (step_report["message"], get_step_diff(step_report)["version"]) == (
        "to be adopted",
        ("1.19.2", "1.20.0"),
    )

    harness.run_apply(*documents, "--adopt", "Release/*", "--adopt", "Provider.*")
    harness.run_plan(*documents, code=0)
    assert harness.list_release_statuses("crossplane") == ["deployed"]
    assert [
        pod["metadata"]["uid"] for pod in harness.api.list_objects("v1", "Pod", NAMESPACE)
    ] == pod_uids


def test_upgrade_stops_at_an_unhealthy_minor_version(harness):
    harness.cluster.unpullable_images.add("xpkg.crossplane.io/crossplane/crossplane:v1.20.11")
    report = harness.apply_until_reason("ImagePull", build_minimal_stack("2.2.0"))
    assert (report["reason"], get_installed_version(harness)) == ("ImagePull", "1.20.11")
    with harness.assert_no_writes():
        assert (
            harness.apply_until_reason("ImagePull", build_minimal_stack("2.2.0"))["phase"]
            == "Progressing"
        )


def test_stalled_upgrade_repairs_drift_and_installs_every_minor_version(harness):
    harness.cluster.unpullable_images.clear()
    harness.delete_object(harness.get_object("Deployment", "crossplane", NAMESPACE))
    harness.sandbox.charts.requests.clear()
    harness.run_apply(build_minimal_stack("2.2.0"))
    fetched_archives = [
        path.rpartition("-")[2] for path in harness.sandbox.charts.requests if ".tgz" in path
    ]
    assert fetched_archives == ["2.0.2.tgz", "2.1.4.tgz", "2.2.0.tgz"]
    assert get_installed_version(harness) == "2.2.0"
    assert read_certificates(harness) == harness.initial_certificates
    assert all(harness.initial_certificates)


def test_minor_version_downgrade_is_blocked_for_repository_and_local_charts(harness):
    archive = harness.directory / "crossplane-2.0.2.tgz"
    archive.write_bytes(harness.sandbox.charts.get_archive("crossplane", "2.0.2"))
    local_chart_stack = build_crossplane_stack()
    local_chart_stack["spec"]["install"] = {"chart": str(archive)}
    with harness.assert_no_writes():
        for stack in (build_minimal_stack("2.1.4"), local_chart_stack):
            assert harness.run_plan(stack, code=1).json["reason"] == "Downgrade"
            assert harness.run_apply(stack, code=1).json["reason"] == "Downgrade"


def test_failed_upgrade_is_reported_and_the_next_apply_recovers(harness):
    report = harness.run_apply(build_minimal_stack("2.2.1", replicas=-1), code=1).json
    assert (report["phase"], report["reason"]) == ("Blocked", "HelmFailed")
    assert harness.list_release_statuses("crossplane")[-1] == "failed"
    harness.run_apply(build_minimal_stack("2.2.0"))
    assert (harness.list_release_statuses("crossplane")[-1], get_installed_version(harness)) == (
        "deployed",
        "2.2.0",
    )
    assert read_certificates(harness) == harness.initial_certificates


def test_unpullable_package_is_not_ready_although_its_previous_version_was(harness):
    stack = build_document(
        HOPS_API_VERSION, "HelmProviderStack", "helm", spec={"package": {"version": "v1.6.0"}}
    )
    harness.cluster.crossplane.unpullable_packages.add(f"{CONTRIB_REGISTRY}/provider-helm:v1.6.0")
    report = harness.apply_until_reason("PackagePull", build_minimal_stack("2.2.0"), stack)
    assert (report["phase"], report["reason"]) == ("Progressing", "PackagePull")
    assert "provider-helm:v1.6.0" in report["message"]


def test_package_is_not_ready_until_its_deployment_has_the_current_runtime_config(harness):
    spec = {"package": {"version": "v1.5.0"}}
    stack = build_document(HOPS_API_VERSION, "HelmProviderStack", "helm", spec=spec)
    harness.run_apply(build_minimal_stack("2.2.0"), stack)
    stack["spec"] |= {"runtimeConfig": {"requestsMemory": "300Mi"}}
    with patch.object(RevisionReconciler, "reconcile_revisions"):
        report = harness.apply_until_reason("RollingOut", build_minimal_stack("2.2.0"), stack)
    assert "does not have the current runtime config" in report["message"]


def test_default_runtime_config_is_replaced_on_apply_and_reset_on_removal(harness):
    spec = {"deploymentTemplate": {"metadata": {"labels": {"team": "a"}}}}
    config = build_document(
        "pkg.crossplane.io/v1beta1", "DeploymentRuntimeConfig", "default", spec=spec
    )
    object_key = config["apiVersion"], config["kind"], "default"
    assert harness.run_apply(config, code=1).json["reason"] == "NotOurs"
    harness.run_apply(build_minimal_stack("2.2.0"), config)
    assert "deploymentTemplate" in harness.api.get_object(*object_key)["spec"]
    harness.run_remove(config)
    assert harness.api.get_object(*object_key)["spec"] == {}


def test_apply_waits_for_a_package_in_the_crossplane_values(harness):
    reference = f"{CONTRIB_REGISTRY}/function-auto-ready:v0.5.0"
    harness.cluster.crossplane.unpullable_packages.add(reference)
    report = harness.apply_until_reason(
        "PackagePull", build_minimal_stack("2.2.0", function={"packages": [reference]})
    )
    assert (report["phase"], reference in report["message"]) == ("Progressing", True)


def test_package_in_the_crossplane_values_is_found_under_its_existing_name(harness):
    engine, steps = harness.create_engine(
        build_minimal_stack("2.2.0", provider={"packages": [f"{CONTRIB_REGISTRY}/provider-gcp:v1"]})
    )
    [prerequisite] = [step for step in steps if step.kind == "Prerequisite"]
    assert prerequisite.observe(engine.context).reason == Reason.AWAITED
    apply_provider(harness.cluster, "older-name", "provider-gcp:v1")
    assert prerequisite.observe(engine.context).reason != Reason.AWAITED


def test_crossplane_is_not_removed_while_a_package_depends_on_it(harness):
    assert (
        harness.run_remove(build_crossplane_stack(), code=1).steps[CROSSPLANE_STEP]["reason"]
        == "StillNeeded"
    )
    apply_provider(harness.cluster, "unmanaged", "provider-kubernetes:v1.4.0")
    assert harness.run_remove("--all", code=1).steps[CROSSPLANE_STEP]["reason"] == "WouldDestroy"
    assert get_installed_version(harness) == "2.2.0"
    harness.run_remove("--all", "--destroy", CROSSPLANE_STEP)
    assert harness.list_release_statuses("crossplane") == []
    assert harness.get_object("Namespace", NAMESPACE)
