"""Local commands keep the installed version of a chart or package whose document names none.

The tests share a cluster that a release with earlier default versions has set up.
"""

import pytest

from crossboot.clients.aws.session import AwsSession
from crossboot.cluster import ClusterInfo
from crossboot.defaults.current import CURRENT_DEFAULTS
from crossboot.defaults.table import Defaults
from crossboot_cli.local.documents import LocalDocuments
from crossboot_cli.local.target import ClusterTarget
from tests.support.cluster_objects import (
    CONTRIB_REGISTRY,
    PACKAGE_API_VERSION,
    install_chart,
    install_crossplane,
)
from tests.support.documents import HOPS_API_VERSION, build_document
from tests.support.fleet import build_stack_document
from tests.support.harness import create_harness

EARLIER_VERSIONS = {
    "crossplane": "2.1.3",
    "provider-helm": "v1.0.0",
    "function-auto-ready": "v0.6.0",
}
STACKS = (
    build_stack_document("CrossplaneStack", "crossplane"),
    build_document(HOPS_API_VERSION, "HelmProviderStack", "helm"),
    build_document(HOPS_API_VERSION, "FunctionsStack", "functions"),
)
PROVIDER_NAME = "crossplane-contrib-provider-helm"
PROVIDER_STEP_ID = f"Provider.pkg.crossplane.io/{PROVIDER_NAME}"
CROSSPLANE_STEP_ID = "Release/crossplane-system/crossplane"


def render_steps(harness, documents, versions=None):
    """Return the steps that a local command renders if the default versions are `versions`."""
    target = ClusterTarget(None, None, harness.cluster.name, ClusterInfo(), None)
    kubernetes, cluster_info = target.connect_to_cluster(
        AwsSession(), may_write=True, may_switch_mode=False
    )
    defaults = CURRENT_DEFAULTS.merge_overrides(Defaults(versions or {}))
    local_documents = LocalDocuments(
        [harness.write_documents(documents)], is_hub=False, defaults=defaults
    )
    return {step.id: step for step in local_documents.render_graph(cluster_info, kubernetes).steps}


@pytest.fixture(scope="module")
def harness(shared_sandbox):
    with create_harness(shared_sandbox, compute="nodes") as harness:
        engine, _ = harness.create_engine(*STACKS)
        steps = render_steps(harness, STACKS, EARLIER_VERSIONS)
        assert engine.apply_steps(list(steps.values())).to_json()["phase"] == "Ready"
        yield harness


def test_plan_and_apply_keep_the_installed_versions(harness):
    with harness.assert_no_writes():
        reports = [harness.run_plan(*STACKS, code=0).json, harness.run_apply(*STACKS).json]

    for report in reports:
        notes = " ".join(report["notes"])
        assert all(
            f"installed version, {version}." in notes for version in EARLIER_VERSIONS.values()
        )


def test_version_in_document_replaces_installed_version(harness):
    stack = build_stack_document("CrossplaneStack", "crossplane", install={"version": "2.1.4"})
    assert render_steps(harness, [stack])[CROSSPLANE_STEP_ID].chart.version == "2.1.4"


def test_new_stack_gets_the_current_default(harness):
    stack = build_document(HOPS_API_VERSION, "KubernetesProviderStack", "kubernetes")
    steps = render_steps(harness, [*STACKS, stack], {"provider-kubernetes": "v9.0.0"})
    provider = steps["Provider.pkg.crossplane.io/crossplane-contrib-provider-kubernetes"]
    assert provider.manifest["spec"]["package"].endswith(":v9.0.0")


def test_unmanaged_release_does_not_determine_the_version(harness):
    install_chart(harness.sandbox, harness.cluster, "traefik", "traefik")
    stack = build_stack_document("AppsStack", "apps", apps={"traefik": {"enabled": True}})
    steps = render_steps(harness, [stack], {"traefik": "99.0.0"})
    assert steps["Release/traefik/traefik"].chart.version == "99.0.0"


def test_interrupted_crossplane_upgrade_keeps_its_target_version(harness):
    helm = harness.create_engine(*STACKS)[0].context.helm
    [revision] = helm.read_history("crossplane-system", "crossplane")
    assert revision.labels["crossboot/target-version"] == "2.1.3"

    helm.label_revision(revision, {"crossboot/target-version": "2.3.1"})
    version = render_steps(harness, STACKS)[CROSSPLANE_STEP_ID].chart.version
    helm.label_revision(revision, {"crossboot/target-version": "2.1.3"})

    assert version == "2.3.1"


def test_manually_changed_versions_are_not_kept(harness):
    patch = {"spec": {"package": f"{CONTRIB_REGISTRY}/provider-helm:v1.1.0"}}
    harness.api.patch_object(PACKAGE_API_VERSION, "Provider", PROVIDER_NAME, None, patch)
    install_crossplane(harness.sandbox, harness.cluster, "2.1.4")

    steps = render_steps(harness, STACKS, {"provider-helm": "v9.0.0"})

    assert steps[PROVIDER_STEP_ID].manifest["spec"]["package"].endswith(":v9.0.0")
    assert steps[CROSSPLANE_STEP_ID].chart.version == "2.1.3"
