import pytest

from tests.support.cluster_objects import (
    CONTRIB_REGISTRY,
    CRD_KIND,
    PACKAGE_API_VERSION,
    apply_object,
    apply_provider,
    get_condition,
    get_object_status,
    has_condition_message,
    install_chart,
    install_crossplane,
    is_condition_true,
    refresh_object,
)
from tests.support.polling import assert_stays_false, wait_until

LONG_DELAY_SECONDS = 3600
CROSSPLANE_NAMESPACE = "crossplane-system"
FAMILY_PROVIDER_NAME = "crossplane-contrib-provider-family-aws"


@pytest.fixture(scope="module")
def module_cluster(module_sandbox):
    cluster = module_sandbox.create_cluster(compute="karpenter", node_count=0)
    install_chart(module_sandbox, cluster, "crossplane", CROSSPLANE_NAMESPACE)
    assert_stays_false(lambda: cluster.api.get_object(*CRD_KIND, "providers.pkg.crossplane.io"))
    cluster.add_nodes()
    wait_until(
        lambda: cluster.api.get_object(
            f"{PACKAGE_API_VERSION}beta1", "DeploymentRuntimeConfig", "default"
        )
    )
    return cluster


@pytest.fixture
def cluster(module_cluster):
    yield module_cluster
    module_cluster.crossplane.unpullable_packages.clear()

    def try_delete_providers():
        for provider in module_cluster.api.list_objects(PACKAGE_API_VERSION, "Provider"):
            module_cluster.api.delete_object(
                PACKAGE_API_VERSION, "Provider", provider["metadata"]["name"]
            )
        return not module_cluster.api.list_objects(PACKAGE_API_VERSION, "ProviderRevision")

    wait_until(try_delete_providers)


def is_package_healthy(cluster, package):
    observed_generations = {
        get_condition(cluster, package, condition_type).get("observedGeneration")
        for condition_type in ("Installed", "Healthy")
    }
    return observed_generations == {package["metadata"]["generation"]} and is_condition_true(
        cluster, package, "Healthy"
    )


def list_package_pods(cluster, name, package_type="provider"):
    return cluster.api.list_objects(
        "v1", "Pod", CROSSPLANE_NAMESPACE, f"pkg.crossplane.io/{package_type}={name}"
    )


def scale_crossplane(cluster, replicas):
    cluster.api.patch_object(
        "apps/v1",
        "Deployment",
        "crossplane",
        CROSSPLANE_NAMESPACE,
        {"spec": {"replicas": replicas}},
    )
    wait_until(
        lambda: (
            len(cluster.api.list_objects("v1", "Pod", CROSSPLANE_NAMESPACE, "app=crossplane"))
            == replicas
        )
    )


def test_running_crossplane_populates_tls_secrets(cluster):
    assert cluster.api.get_object("v1", "Secret", "crossplane-root-ca", CROSSPLANE_NAMESPACE)[
        "data"
    ]["tls.crt"]


def test_function_waits_for_runtime_config_and_uses_its_template(cluster):
    spec = {
        "package": f"{CONTRIB_REGISTRY}/function-auto-ready:v0.7.3",
        "runtimeConfigRef": {"name": "custom"},
    }
    function = apply_object(cluster, PACKAGE_API_VERSION, "Function", "ready", spec=spec)
    wait_until(
        lambda: has_condition_message(
            cluster, function, "Healthy", "cannot get referenced deployment runtime"
        )
    )
    apply_object(cluster, "v1", "ServiceAccount", "fixed", CROSSPLANE_NAMESPACE)
    container = {"name": "package-runtime", "resources": {"requests": {"cpu": "15m"}}}
    template = {"spec": {"serviceAccountName": "fixed", "containers": [container]}}
    config = {"deploymentTemplate": {"spec": {"selector": {}, "template": template}}}
    apply_object(
        cluster, f"{PACKAGE_API_VERSION}beta1", "DeploymentRuntimeConfig", "custom", spec=config
    )
    wait_until(lambda: is_package_healthy(cluster, function))
    (pod,) = list_package_pods(cluster, "ready", "function")
    revision = get_object_status(cluster, function)["currentRevision"]
    assert pod["metadata"]["labels"]["pkg.crossplane.io/revision"] == revision
    assert pod["spec"]["serviceAccountName"] == "fixed"
    assert pod["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "15m"}


def test_upgrade_keeps_previous_status_until_new_revision_is_active(cluster, delays):
    old_package = apply_provider(cluster, "helm", "provider-helm:v1.2.0")
    wait_until(lambda: is_package_healthy(cluster, old_package))
    delays.package = LONG_DELAY_SECONDS
    new_package = apply_provider(cluster, "helm", "provider-helm:v1.5.0")
    assert_stays_false(lambda: not is_package_healthy(cluster, old_package), 0.2)
    assert (
        get_object_status(cluster, new_package)["currentIdentifier"]
        == old_package["spec"]["package"]
    )
    delays.package = 0
    wait_until(
        lambda: (
            is_package_healthy(cluster, new_package)
            and len(list_package_pods(cluster, "helm")) == 1
        )
    )
    assert (
        list_package_pods(cluster, "helm")[0]["spec"]["containers"][0]["image"]
        == new_package["spec"]["package"]
    )
    revisions = cluster.api.list_objects(
        PACKAGE_API_VERSION, "ProviderRevision", label_selector="pkg.crossplane.io/package=helm"
    )
    revisions_by_state = {revision["spec"]["desiredState"]: revision for revision in revisions}
    assert revisions_by_state.keys() == {"Active", "Inactive"}
    installed = {
        (reference["kind"], reference["name"])
        for reference in revisions_by_state["Active"]["status"]["objectRefs"]
    }
    assert ("ManagedResourceDefinition", "releases.helm.m.crossplane.io") in installed
    assert ("CustomResourceDefinition", "providerconfigs.helm.m.crossplane.io") in installed


def test_unpullable_package_reports_error_and_recovers(cluster):
    cluster.crossplane.unpullable_packages.add("provider-upjet-zitadel")
    package = apply_provider(cluster, "zitadel", "provider-upjet-zitadel:v0.1.1")
    wait_until(
        lambda: has_condition_message(cluster, package, "Installed", "cannot unpack package")
    )
    cluster.crossplane.unpullable_packages.clear()
    wait_until(lambda: is_package_healthy(cluster, package))


def test_service_provider_installs_family_and_duplicate_family_makes_both_unhealthy(cluster):
    service = apply_provider(cluster, "s3", "provider-aws-s3:v2.6.0")
    wait_until(lambda: is_package_healthy(cluster, service))
    family = cluster.api.get_object(PACKAGE_API_VERSION, "Provider", FAMILY_PROVIDER_NAME)
    assert family["spec"]["package"] == f"{CONTRIB_REGISTRY}/provider-family-aws:v2.8.0"
    apply_provider(cluster, "duplicate", "provider-family-aws:v2.6.0")
    expected_message = f"node {CONTRIB_REGISTRY}/provider-family-aws already exists"
    wait_until(
        lambda: all(
            has_condition_message(cluster, provider, "Healthy", expected_message)
            for provider in (service, family)
        )
    )
    cluster.api.delete_object(PACKAGE_API_VERSION, "Provider", "duplicate")
    wait_until(lambda: is_package_healthy(cluster, service))


def test_family_that_skips_resolution_is_a_missing_dependency_but_owns_its_crds(cluster):
    family = apply_provider(
        cluster, FAMILY_PROVIDER_NAME, "provider-family-aws:v2.6.0", skipDependencyResolution=True
    )
    wait_until(lambda: is_package_healthy(cluster, family))
    service = apply_provider(cluster, "s3", "provider-aws-s3:v2.6.0")
    other_spec = {"package": "xpkg.upbound.io/upbound/provider-family-aws:v2.6.0"}
    conflicting_provider = apply_object(
        cluster, PACKAGE_API_VERSION, "Provider", "upbound", spec=other_spec
    )
    wait_until(lambda: has_condition_message(cluster, service, "Healthy", "missing dependencies"))
    wait_until(
        lambda: has_condition_message(
            cluster, conflicting_provider, "Healthy", "cannot establish control of object"
        )
    )


def test_revision_finalizer_is_removed_only_while_crossplane_runs(cluster):
    package = apply_provider(cluster, "listmonk", "provider-listmonk:v0.0.3")
    wait_until(lambda: is_package_healthy(cluster, package))
    (revision,) = cluster.api.list_objects(PACKAGE_API_VERSION, "ProviderRevision")
    scale_crossplane(cluster, 0)
    cluster.api.delete_object(PACKAGE_API_VERSION, "Provider", "listmonk")
    wait_until(lambda: "deletionTimestamp" in refresh_object(cluster, revision)["metadata"])
    assert_stays_false(lambda: not refresh_object(cluster, revision), 0.2)
    scale_crossplane(cluster, 1)
    wait_until(
        lambda: not refresh_object(cluster, revision) and not list_package_pods(cluster, "listmonk")
    )
    wait_until(
        lambda: not cluster.api.get_object(*CRD_KIND, "providerconfigs.listmonk.m.crossplane.io")
    )


@pytest.mark.soak
def test_v1_omits_observed_generation_and_stays_healthy_when_upgrade_pull_fails(module_sandbox):
    cluster = module_sandbox.create_cluster("old", eks=False)
    install_crossplane(module_sandbox, cluster, "1.20.11")
    package = apply_provider(cluster, "helm", "provider-helm:v0.21.0")
    wait_until(lambda: is_condition_true(cluster, package, "Healthy"))
    assert "observedGeneration" not in get_condition(cluster, package, "Healthy")
    assert cluster.api.get_object(*CRD_KIND, "releases.helm.crossplane.io")
    assert not cluster.api.get_object(*CRD_KIND, "releases.helm.m.crossplane.io")
    cluster.crossplane.unpullable_packages.add("helm")
    apply_provider(cluster, "helm", "provider-helm:v9.9.9")
    wait_until(
        lambda: has_condition_message(cluster, package, "Installed", "cannot unpack package")
    )
    assert is_condition_true(cluster, package, "Healthy")
