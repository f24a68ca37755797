"""Dependency inference, step ordering and conflicts between documents."""

from itertools import permutations

import pytest

from tests.support.rendering import (
    CONTRIB_REGISTRY,
    build_manifest_yaml,
    build_provider_yaml,
    build_stack_yaml,
    get_render_errors,
    render_documents,
)

CROSSPLANE_RELEASE = "Release/crossplane-system/crossplane"
PROVIDER_PREFIX = "Provider.pkg.crossplane.io/"
CROSSPLANE_V1 = build_stack_yaml("CrossplaneStack", "install: {version: 1.20.11}")
CROSSPLANE_V2 = build_stack_yaml("CrossplaneStack")
CONTROLLER_CONFIG = build_manifest_yaml("pkg.crossplane.io/v1alpha1", "ControllerConfig", "old")


def test_step_order_is_independent_of_document_order(tmp_path):
    documents = (
        CROSSPLANE_V2,
        build_provider_yaml("network", "xpkg.upbound.io/upbound/provider-azure-network:v1.13.0"),
        build_manifest_yaml("azure.upbound.io/v1beta1", "ProviderConfig", "default"),
        build_manifest_yaml("network.azure.upbound.io/v1beta1", "Subnet", "a"),
    )
    chain = [
        *(CROSSPLANE_RELEASE, f"{PROVIDER_PREFIX}network"),
        *("ProviderConfig.azure.upbound.io/default", "Subnet.network.azure.upbound.io/a"),
    ]
    for order in permutations(documents):
        graph = render_documents(tmp_path, *order)
        assert list(graph.steps) == ["Namespace/crossplane-system", *chain]
        assert all(graph.has_dependency(*pair) for pair in zip(chain[1:], chain, strict=False))


def test_secret_depends_on_namespace_and_is_redacted(tmp_path):
    secret = build_manifest_yaml("v1", "Secret", "db", "shop", stringData={"word": "made-up-word"})
    namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {a: b}}}"

    graph = render_documents(
        tmp_path, secret, build_stack_yaml("AppsStack", "namespaces: [shop]"), namespace
    )

    assert graph.has_dependency("Secret/shop/db", "Namespace/shop")
    assert graph["Namespace/shop"]["metadata"]["labels"] == {"a": "b"}
    assert graph["Secret/shop/db"]["data"] == {"word": "***"} and "made-up" not in graph.stdout


def test_object_depends_on_crd_or_chart_named_after_its_group(tmp_path):
    crd = {"group": "acme.example", "names": {"kind": "Widget"}}

    graph = render_documents(
        tmp_path,
        build_manifest_yaml("acme.example/v1", "Widget", "a"),
        build_manifest_yaml(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", "w.acme.example", spec=crd
        ),
        build_manifest_yaml("cert-manager.io/v1", "ClusterIssuer", "a"),
        build_stack_yaml("ChartStack", "chart: https://files.example/cert-manager-v1.2.3.tgz"),
    )

    assert graph.has_dependency(
        "Widget.acme.example/a", graph.list_step_ids("CustomResourceDefinition")[0]
    )
    assert graph.has_dependency(
        "ClusterIssuer.cert-manager.io/a", graph.list_step_ids("Release")[0]
    )


def test_managed_resource_depends_on_provider_config_and_credentials(tmp_path):
    config = {"providerConfigRef": {"kind": "ProviderConfig", "name": "dev-1"}}
    bucket = build_manifest_yaml("s3.aws.m.upbound.io/v1beta1", "Bucket", "a", spec=config)

    graph = render_documents(
        tmp_path, bucket, build_stack_yaml("AWSProviderStack", "providers: {s3: {}, sqs: {}}")
    )

    dependencies = graph.steps["Bucket.s3.aws.m.upbound.io/a"]["needs"]
    assert "ProviderConfig.aws.m.upbound.io/dev-1" in dependencies
    assert any(step_id.startswith("PodCredentials") and "s3" in step_id for step_id in dependencies)
    assert not any("sqs" in step_id for step_id in dependencies)


def test_provider_depends_on_identity_rbac_and_image_config(tmp_path):
    crossplane = build_stack_yaml(
        "CrossplaneStack", "registries: [{mirror: m.example, pullSecret: pull}]"
    )

    graph = render_documents(
        tmp_path, crossplane, build_stack_yaml("HelmProviderStack", "aws: {enabled: true}")
    )

    dependency_kinds = (
        "IamRole",
        "PodIdentity",
        "ServiceAccount",
        "ClusterRoleBinding",
        "ImageConfig",
    )
    dependency_ids = graph.list_step_ids(
        (*dependency_kinds, "DeploymentRuntimeConfig", "Prerequisite/Secret", "Release")
    )
    assert len(dependency_ids) == 9
    assert all(
        graph.has_dependency(graph.list_step_ids(PROVIDER_PREFIX)[0], step_id)
        for step_id in dependency_ids
    )


def test_missing_crossplane_stack_adds_prerequisite_instead_of_release(tmp_path):
    graph = render_documents(tmp_path, build_stack_yaml("FunctionsStack"))
    assert not graph.list_step_ids("Release")
    assert graph.has_dependency(
        graph.list_step_ids("Function.")[0], graph.list_step_ids("Prerequisite")[0]
    )


def test_identical_steps_merge_and_conflicts_report_both_locations(tmp_path):
    first, second = (
        build_manifest_yaml("v1", "ConfigMap", "a", data={"k": value}) for value in "xz"
    )
    assert list(render_documents(tmp_path, first, first).steps) == ["ConfigMap/a"]
    errors = get_render_errors(tmp_path, first, second)

    assert errors == "in.yaml:3: ConfigMap/a has a conflicting definition at in.yaml:1. Keep one\n"


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        (
            [
                build_provider_yaml(name, f"{CONTRIB_REGISTRY}/provider-helm:v1.{n}.0")
                for n, name in enumerate("ab")
            ],
            "in.yaml:3: spec.package: crossplane-contrib/provider-helm is also installed as a, "
            "at in.yaml:1",
        ),
        (
            [
                build_stack_yaml("HelmProviderStack"),
                build_provider_yaml("a", f"{CONTRIB_REGISTRY}/provider-helm:v1.0.0"),
            ],
            "One package under two names",
        ),
        (
            [
                build_stack_yaml("AWSProviderStack"),
                build_provider_yaml("a", "xpkg.upbound.io/upbound/provider-aws-s3:v2"),
            ],
            "Use one registry",
        ),
        ([CROSSPLANE_V2, CONTROLLER_CONFIG], "Use a DeploymentRuntimeConfig"),
        (
            [CROSSPLANE_V2, build_provider_yaml("a", "crossplane/provider-gcp:v0.15.0")],
            "needs a registry and a version",
        ),
        (
            [CROSSPLANE_V2, build_provider_yaml("a", f"{CONTRIB_REGISTRY}/provider-helm")],
            "needs a registry and a version",
        ),
        (
            [CROSSPLANE_V2, build_stack_yaml("CrossplaneStack", "install: {name: two}")],
            "a cluster can have only one Crossplane",
        ),
        (
            [CROSSPLANE_V2, build_stack_yaml("HelmProviderStack", "crossplaneNamespace: xp")],
            "is in crossplane-system",
        ),
        (
            [
                build_manifest_yaml(
                    "azure.upbound.io/v1beta1", "ProviderConfig", "a", spec={"clientID": "ENTER ID"}
                )
            ],
            "spec.clientID: is a placeholder",
        ),
        (
            [
                build_manifest_yaml(
                    "gcp.upbound.io/v1beta1", "ProviderConfig", "a", spec={"projectID": "<id>"}
                )
            ],
            "spec.projectID: is a placeholder",
        ),
    ],
)
def test_configuration_that_fails_at_runtime_is_rejected(tmp_path, documents, message):
    assert message in get_render_errors(tmp_path, *documents)


def test_crossplane_v1_accepts_features_removed_in_v2(tmp_path):
    legacy_provider = build_provider_yaml(
        "a", "crossplane/provider-gcp:v0.15.0", controllerConfigRef={"name": "old"}
    )
    graph = render_documents(tmp_path, CROSSPLANE_V1, CONTROLLER_CONFIG, legacy_provider)
    assert graph.has_dependency(f"{PROVIDER_PREFIX}a", "ControllerConfig.pkg.crossplane.io/old")
