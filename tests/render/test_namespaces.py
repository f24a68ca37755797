"""`--namespace` in the offline commands."""

import pytest

from tests.support.rendering import build_manifest_yaml, get_render_errors, render_documents

RBAC_API_VERSION = "rbac.authorization.k8s.io/v1"
NAMESPACE_OPTION = ("--namespace", "tools")
SERVICE_ACCOUNT = build_manifest_yaml("v1", "ServiceAccount", "deployer")


def build_crd_yaml(kind, scope):
    spec = {"group": "acme.example", "scope": scope, "names": {"kind": kind}}
    name = f"{kind.lower()}s.acme.example"
    return build_manifest_yaml(
        "apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec
    )


def build_binding_yaml(subject_namespace, kind="ClusterRoleBinding", namespace=None):
    subject = {"kind": "ServiceAccount", "name": "deployer", "namespace": subject_namespace}
    name = f"to-{subject_namespace}"
    return build_manifest_yaml(RBAC_API_VERSION, kind, name, namespace, subjects=[subject])


def test_option_applies_only_to_namespaced_objects_without_a_namespace(tmp_path):
    graph = render_documents(
        tmp_path,
        build_manifest_yaml("v1", "Namespace", "tools"),
        build_manifest_yaml("v1", "ConfigMap", "a"),
        build_manifest_yaml("v1", "ConfigMap", "b", "default"),
        build_manifest_yaml(RBAC_API_VERSION, "Role", "c"),
        build_manifest_yaml(RBAC_API_VERSION, "ClusterRole", "d"),
        options=NAMESPACE_OPTION,
    )

    assert set(graph.steps) == {
        "Namespace/tools",
        "ConfigMap/tools/a",
        "ConfigMap/b",
        "Role.rbac.authorization.k8s.io/tools/c",
        "ClusterRole.rbac.authorization.k8s.io/d",
    }
    assert graph.has_dependency("ConfigMap/tools/a", "Namespace/tools")


def test_scope_of_custom_kind_comes_from_its_crd_or_is_reported_as_unknown(tmp_path):
    graph = render_documents(
        tmp_path,
        build_crd_yaml("Local", "Namespaced"),
        build_crd_yaml("Global", "Cluster"),
        *(
            build_manifest_yaml("acme.example/v1", kind, "a")
            for kind in ("Local", "Global", "Other")
        ),
        options=NAMESPACE_OPTION,
    )

    expected_ids = {"Local.acme.example/tools/a", "Global.acme.example/a", "Other.acme.example/a"}
    assert expected_ids <= set(graph.steps)
    (note,) = graph.notes.splitlines()
    assert "the scope of Other is unknown" in note


def test_scope_of_composite_and_claim_comes_from_their_xrd(tmp_path):
    spec = {"group": "acme.example", "names": {"kind": "XQueue"}, "claimNames": {"kind": "Queue"}}
    graph = render_documents(
        tmp_path,
        build_manifest_yaml(
            "apiextensions.crossplane.io/v1", "CompositeResourceDefinition", "x", spec=spec
        ),
        build_manifest_yaml("acme.example/v1", "XQueue", "a"),
        build_manifest_yaml("acme.example/v1", "Queue", "a"),
        options=NAMESPACE_OPTION,
    )
    assert {"XQueue.acme.example/a", "Queue.acme.example/tools/a"} <= set(graph.steps)


def test_default_namespace_option_changes_no_step(tmp_path):
    with_option = render_documents(tmp_path, SERVICE_ACCOUNT, options=("-n", "default"))
    assert with_option.steps == render_documents(tmp_path, SERVICE_ACCOUNT).steps


def test_invalid_namespace_option_is_rejected(tmp_path):
    errors = get_render_errors(tmp_path, SERVICE_ACCOUNT, options=("--namespace", "A_B"))
    assert "--namespace: must be" in errors


@pytest.mark.parametrize(
    "binding", [build_binding_yaml("tools"), build_binding_yaml("tools", "RoleBinding", "web")]
)
def test_binding_that_expects_another_namespace_requires_the_option(tmp_path, binding):
    errors = get_render_errors(tmp_path, SERVICE_ACCOUNT, binding)
    graph = render_documents(tmp_path, SERVICE_ACCOUNT, binding, options=NAMESPACE_OPTION)

    assert errors.startswith("in.yaml:1: metadata.namespace: is not set, but the ")
    assert "in.yaml:3 expects this ServiceAccount in tools" in errors
    assert "ServiceAccount/tools/deployer" in graph


@pytest.mark.parametrize(
    "document",
    [
        build_binding_yaml("default"),
        build_manifest_yaml("v1", "ServiceAccount", "deployer", "tools"),
    ],
)
def test_binding_for_another_service_account_of_the_same_name_is_accepted(tmp_path, document):
    graph = render_documents(tmp_path, SERVICE_ACCOUNT, build_binding_yaml("tools"), document)
    assert "ServiceAccount/deployer" in graph
