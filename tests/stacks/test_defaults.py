"""Tests how a stack's defaults combine with the fields that a document sets."""

import pytest

from tests.stacks.test_providers import (
    CROSSPLANE_STEP_ID,
    PROVIDER_STEP_PREFIX,
    get_runtime_pod_spec,
)
from tests.support.rendering import (
    CONTRIB_REGISTRY,
    build_stack_yaml,
    get_render_errors,
    render_documents,
)

DIGEST = "sha256:" + "a" * 64
MIRROR = "oci://r.example/charts"


def test_digest_pins_family_package_and_services_use_tag(tmp_path):
    spec = "{providers: {s3: {}}, package: {version: '%s'}}"

    graph = render_documents(
        tmp_path, build_stack_yaml("AWSProviderStack", spec % f"v2.6.0@{DIGEST}")
    )

    assert [
        graph[step_id]["spec"]["package"] for step_id in graph.list_step_ids(PROVIDER_STEP_PREFIX)
    ] == [
        f"{CONTRIB_REGISTRY}/provider-aws-s3:v2.6.0",
        f"{CONTRIB_REGISTRY}/provider-family-aws:v2.6.0@{DIGEST}",
    ]
    errors = get_render_errors(tmp_path, build_stack_yaml("AWSProviderStack", spec % DIGEST))
    assert "spec.package.version: needs a tag" in errors


def test_package_request_does_not_exceed_limit(tmp_path):
    spec = """
        runtimeConfig: {cpu: 1, memory: 0.125Gi}
        providers: {s3: {runtimeConfig: {requestsCpu: 1500m, memory: 64Mi}}}
    """

    graph = render_documents(tmp_path, build_stack_yaml("AWSProviderStack", spec))

    family, s3 = (
        get_runtime_pod_spec(graph, name)["containers"][0]["resources"]
        for name in ("dev-1-aws", "dev-1-aws-s3")
    )
    assert family["requests"] == {"cpu": "100m", "memory": "0.125Gi"}
    assert s3["requests"] == s3["limits"] == {"cpu": "1500m", "memory": "64Mi"}
    invalid_stack = build_stack_yaml(
        "HelmProviderStack", "runtimeConfig: {requestsCpu: 2, cpu: 900m}"
    )
    assert "spec.runtimeConfig: a request exceeds its limit" in get_render_errors(
        tmp_path, invalid_stack
    )


def test_crossplane_request_does_not_exceed_limit(tmp_path):
    overrides = "resourcesCrossplane: {limits: {memory: 1Gi}, requests: {cpu: 2}}"

    graph = render_documents(
        tmp_path, build_stack_yaml("CrossplaneStack", f"install: {{values: {{{overrides}}}}}")
    )

    resources = graph[CROSSPLANE_STEP_ID]["values"]["resourcesCrossplane"]
    assert resources["requests"] == resources["limits"] == {"cpu": 2, "memory": "1Gi"}


@pytest.mark.parametrize(
    ("chart", "version"),
    [
        (f"{MIRROR}/crossplane", "2.2.0"),
        (f"{MIRROR}/crossplane:2.3.4", "2.3.4"),
        ("https://r.example/crossplane-2.3.4.tgz", None),
    ],
)
def test_oci_chart_keeps_pinned_version(tmp_path, chart, version):
    graph = render_documents(
        tmp_path, build_stack_yaml("CrossplaneStack", f"install: {{chart: '{chart}'}}")
    )
    assert graph[CROSSPLANE_STEP_ID]["version"] == version


@pytest.mark.parametrize(
    ("overrides", "repository", "version"),
    [
        (f"repository: '{MIRROR}'", MIRROR, "0.7.0"),
        (f"chart: '{MIRROR}/openfunction'", MIRROR, "0.7.0"),
        ("version: 0.6.0", "https://openfunction.github.io/charts", "0.6.0"),
    ],
)
def test_openfunction_accepts_repository_or_version_override(
    tmp_path, overrides, repository, version
):
    apps = build_stack_yaml("AppsStack", f"apps: {{openfunction: {{enabled: true, {overrides}}}}}")
    release = render_documents(tmp_path, apps)["Release/openfunction/openfunction"]
    actual = release["repository"], release["chart"], release["version"]
    assert actual == (repository, "openfunction", version)
