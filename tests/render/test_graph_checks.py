"""Errors that would otherwise appear only in a cluster, and similar input that is valid."""

import pytest

from tests.support.rendering import (
    CONTRIB_REGISTRY,
    build_manifest_yaml,
    build_provider_yaml,
    build_stack_yaml,
    get_render_errors,
    render_documents,
)

UPBOUND = "xpkg.upbound.io/upbound"
SECRET = build_stack_yaml("SecretStack", "data: {token: {env: T}}", "keys")


def test_family_check_excludes_legacy_provider_and_includes_upbound_monolith(tmp_path):
    legacy_provider = build_provider_yaml("a", f"{CONTRIB_REGISTRY}/provider-aws:v0.48.0")
    graph = render_documents(
        tmp_path, legacy_provider, build_provider_yaml("b", f"{UPBOUND}/provider-aws-s3:v1.21.0")
    )
    assert len(graph.list_step_ids("Provider.")) == 2

    monolithic_provider = build_provider_yaml("a", f"{UPBOUND}/provider-aws:v0.47.0")
    assert "Use one registry" in get_render_errors(
        tmp_path, monolithic_provider, build_stack_yaml("AWSProviderStack")
    )


@pytest.mark.parametrize(
    "consumer",
    [
        build_stack_yaml("GitHubProviderStack", "secretName: keys"),
        build_stack_yaml(
            "AzureProviderStack", "credentials: {source: Secret, secretRef: {name: keys}}"
        ),
        build_stack_yaml(
            "AppsStack",
            """
            provider: google
            creds: {name: keys}
            apps: {externalSecrets: {enabled: true, store: true, googleProjectID: p}}
            """,
        ),
    ],
)
def test_missing_secret_key_is_reported_once(tmp_path, consumer):
    (error,) = get_render_errors(tmp_path, consumer, SECRET).splitlines()
    assert "of Secret/crossplane-system/keys, which has only token" in error
    assert render_documents(tmp_path, consumer).steps


@pytest.mark.parametrize("group", ["crosboot/", "corssboot/", "crossboot.io/", ""])
def test_stack_with_misspelled_api_group_is_rejected(tmp_path, group):
    errors = get_render_errors(tmp_path, build_manifest_yaml(f"{group}v1alpha1", "ChartStack", "a"))
    assert "apiVersion: must be crossboot/v1alpha1" in errors


def test_same_kind_in_unrelated_group_is_treated_as_manifest(tmp_path):
    assert render_documents(
        tmp_path, build_manifest_yaml("hive.openshift.io/v1", "ClusterClaim", "a")
    ).steps


def build_deployment_yaml(spec):
    return f"{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: a}}, spec: {spec}}}"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            build_deployment_yaml("{template: {metadata: {labels: {v: 1.30}}}}"),
            "labels.v: must be text",
        ),
        (build_deployment_yaml("{template: {metadata: {annotations: {a: true}}}}"), "Quote it"),
        (
            build_deployment_yaml("{selector: {matchLabels: {v: 1.30}}}"),
            "matchLabels.v: must be text",
        ),
        (
            build_deployment_yaml("{template: {metadata: {labels: {a: b c}}}}"),
            "labels.a: must be at most",
        ),
        (build_deployment_yaml("{template: {metadata: {annotations: {a b: c}}}}"), "must be a key"),
        ("{apiVersion: v1, kind: Namespace, metadata: {name: a, labels: {a: b c}}}", "at most"),
        (
            build_stack_yaml("HelmProviderStack", "labels: {a: b c}"),
            "spec.labels.a: must be at most",
        ),
        (build_stack_yaml("HelmProviderStack", "labels: {a b: c}"), "must be a key"),
        (
            build_stack_yaml("HelmProviderStack", "scheduling: {nodeSelector: {a: b c}}"),
            "must be at most",
        ),
        (
            build_stack_yaml(
                "ChartStack", "chart: 'oci://r.example/c'", metadata="namespace: My_NS"
            ),
            "metadata.namespace: must be at most",
        ),
    ],
)
def test_invalid_labels_annotations_and_namespaces_are_rejected(tmp_path, document, message):
    assert message in get_render_errors(tmp_path, document)


def test_valid_labels_and_annotations_are_accepted(tmp_path):
    labels = "{app.kubernetes.io/name: A_b.c, empty: '', at: '${cluster.name}', v: '1.30'}"
    metadata = f"{{labels: {labels}, annotations: {{Acme.example/note: any text}}}}"
    assert render_documents(
        tmp_path, build_deployment_yaml(f"{{template: {{metadata: {metadata}}}}}")
    ).steps
