"""Test which deletions require `--destroy`, and objects that `prune: false` releases."""

from itertools import pairwise

import pytest

from tests.object_model.builders import (
    add_metadata,
    add_owner,
    assert_objects_survive,
    build_custom_resource,
    build_namespace,
    build_object_policy,
    build_secret,
    build_volume_claim,
    get_live_object,
    get_uid,
    install_crd,
)
from tests.support.documents import build_config_map, build_crd, build_document
from tests.support.polling import wait_until

soak = pytest.mark.soak
FINALIZER = "acme.example/cleanup"


def build_load_balancer(name):
    spec = {"type": "LoadBalancer", "ports": [{"port": 80}]}
    return build_document("v1", "Service", name, "default", spec=spec)


def build_volume(name):
    spec = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "csi": {"driver": "sandbox", "volumeHandle": name},
    }
    return build_document("v1", "PersistentVolume", name, spec=spec)


def prepare_custom_resource(harness, kind, name, categories=()):
    """Install the CRD of `kind`, and return the manifest of an instance with a Ready condition."""
    crd = build_crd(kind)
    crd["spec"]["names"]["categories"] = list(categories)
    conditions = [{"type": condition, "status": "True"} for condition in ("Ready", "Synced")]
    status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    status["default"] = {"conditions": conditions}
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {"status": status}
    install_crd(harness, crd)
    return build_custom_resource(kind, name)


def apply_removable_object(harness, packaging, manifest):
    """Apply `manifest`. Return its step id, and the documents without `manifest`."""
    remaining = build_config_map(f"{packaging.name}-remaining")
    result = harness.run_apply(*packaging.build_documents(manifest, remaining), timeout=30)
    return packaging.find_step(result, manifest)["id"], packaging.build_documents(remaining)


def assert_prune_is_blocked(harness, documents, *manifests):
    """Assert that pruning deletes none of `manifests`, and return the message."""
    with assert_objects_survive(harness, *manifests):
        report = harness.run_prune(*documents, code=1).json
    assert report["reason"] == "WouldDestroy"
    return report["message"]


def test_volume_claim_is_deleted_only_with_destroy_for_its_step(harness, packaging, name):
    claim = build_volume_claim(name)
    step_id, documents = apply_removable_object(harness, packaging, claim)
    with assert_objects_survive(harness, claim):
        assert harness.run_plan(*documents, "--prune", code=1).json["reason"] == "WouldDestroy"
        assert harness.run_remove("--all", code=1).json["reason"] == "WouldDestroy"
    assert f"PersistentVolumeClaim/default/{name}" in assert_prune_is_blocked(
        harness, documents, claim
    )
    harness.run_prune(*documents, "--destroy", step_id)
    assert get_uid(harness, claim) is None


@soak
def test_volume_is_protected(harness, packaging, name):
    volume = build_volume(name)
    _, documents = apply_removable_object(harness, packaging, volume)
    assert_prune_is_blocked(harness, documents, volume)


@soak
def test_service_that_became_a_load_balancer_is_protected(harness, packaging, name):
    service = build_load_balancer(name)
    del service["spec"]["type"]
    _, documents = apply_removable_object(harness, packaging, service)
    harness.patch_object(service, {"spec": {"type": "LoadBalancer"}})
    assert "load balancer" in assert_prune_is_blocked(harness, documents, service)


@soak
@pytest.mark.parametrize("category", ["managed", "composite"])
def test_crossplane_resource_is_protected(harness, packaging, name, category):
    resource = prepare_custom_resource(harness, f"{category.title()}Bucket", name, [category])
    _, documents = apply_removable_object(harness, packaging, resource)
    assert "cloud resources" in assert_prune_is_blocked(harness, documents, resource)


def test_custom_resource_is_protected_while_it_has_a_finalizer(harness, packaging, name):
    resource = prepare_custom_resource(harness, "Database", name)
    _, documents = apply_removable_object(harness, packaging, resource)
    harness.patch_object(resource, {"metadata": {"finalizers": [FINALIZER]}})
    assert FINALIZER in assert_prune_is_blocked(harness, documents, resource)
    harness.patch_object(resource, {"metadata": {"finalizers": None}})
    harness.run_prune(*documents)
    assert get_uid(harness, resource) is None


@soak
def test_finalizer_does_not_protect_a_kind_that_holds_no_data(harness, packaging, name):
    config = prepare_custom_resource(harness, "ProviderConfig", name)
    _, documents = apply_removable_object(harness, packaging, config)
    harness.patch_object(config, {"metadata": {"finalizers": [FINALIZER]}})
    harness.run_plan(*documents, "--prune", code=3)


@pytest.mark.parametrize(
    "container_kind", ["Namespace", pytest.param("CustomResourceDefinition", marks=soak)]
)
def test_container_of_a_foreign_object_is_protected(harness, packaging, name, container_kind):
    if container_kind == "Namespace":
        container, foreign = build_namespace(name), build_secret("foreign", name)
    else:
        container, foreign = build_crd(name.title()), build_custom_resource(name.title(), "foreign")
    _, documents = apply_removable_object(harness, packaging, container)
    harness.api.apply_object(foreign)
    assert "foreign" in assert_prune_is_blocked(harness, documents, container, foreign)


@pytest.fixture
def broken_api_service(harness):
    """Register an aggregated API whose Service does not exist."""
    spec = {
        "group": "broken.acme.example",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "insecureSkipTLSVerify": True,
        "service": {"name": "missing", "namespace": "default"},
    }
    api_service = build_document(
        "apiregistration.k8s.io/v1", "APIService", "v1.broken.acme.example", spec=spec
    )
    harness.api.apply_object(api_service)
    wait_until(lambda: get_live_object(harness, api_service).get("status", {}).get("conditions"))
    yield api_service
    harness.delete_object(api_service)
    wait_until(lambda: "broken.acme.example" not in str(harness.api.request_json("GET", "/apis")))


@pytest.mark.usefixtures("broken_api_service")
def test_namespace_whose_contents_cannot_be_listed_is_protected(harness, packaging, name):
    namespace = build_namespace(name)
    _, documents = apply_removable_object(harness, packaging, namespace)
    assert "broken.acme.example" in assert_prune_is_blocked(harness, documents, namespace)


@soak
@pytest.mark.usefixtures("broken_api_service")
def test_broken_aggregated_api_does_not_block_other_deletions(harness, packaging, name):
    secret = build_secret(name)
    _, documents = apply_removable_object(harness, packaging, secret)
    harness.run_prune(*documents)
    assert get_uid(harness, secret) is None


def prepare_dependent(harness, dependent_kind, name):
    """Return the manifest of a protected object of `dependent_kind`."""
    if dependent_kind == "claim":
        return build_volume_claim(name)
    if dependent_kind == "load-balancer":
        return build_load_balancer(name)
    return add_metadata(prepare_custom_resource(harness, "Database", name), finalizers=[FINALIZER])


@pytest.mark.parametrize(
    "dependent_kind",
    ["claim", pytest.param("load-balancer", marks=soak), pytest.param("finalizer", marks=soak)],
)
def test_indirect_owner_of_a_protected_object_is_protected(
    harness, packaging, name, dependent_kind
):
    chain = [
        build_config_map(name),
        prepare_custom_resource(harness, "Link", name),
        build_secret(name),
        prepare_dependent(harness, dependent_kind, f"{name}-data"),
    ]
    _, documents = apply_removable_object(harness, packaging, chain[0])
    for owner, dependent in pairwise(chain):
        harness.api.apply_object(add_owner(harness, dependent, owner))
    assert f"{name}-data" in assert_prune_is_blocked(harness, documents, *chain)


@soak
def test_crd_is_protected_while_an_instance_owns_a_protected_object(harness, name):
    kind = name.title()
    crd, instance, claim = (
        build_crd(kind),
        build_custom_resource(kind, name),
        build_volume_claim(name),
    )
    harness.run_apply(crd, instance)
    harness.api.apply_object(add_owner(harness, claim, instance))
    assert_prune_is_blocked(harness, [build_config_map(name)], crd, instance, claim)


@soak
def test_owner_of_unprotected_objects_in_a_cycle_is_deleted(harness, packaging, name):
    owner, dependent = build_config_map(name), build_secret(name)
    _, documents = apply_removable_object(harness, packaging, owner)
    harness.api.apply_object(add_owner(harness, dependent, owner))
    harness.api.apply_object(add_owner(harness, owner, dependent))
    harness.run_prune(*documents)
    assert get_uid(harness, owner) is None


@pytest.mark.parametrize(
    "has_policy", [pytest.param(True, marks=soak), False], ids=["policy-stays", "policy-leaves"]
)
def test_object_with_prune_false_is_released(harness, packaging, name, has_policy):
    claim, deleted, remaining = build_volume_claim(name), build_secret(name), build_config_map(name)
    policy = build_object_policy(name, {"kind": "PersistentVolumeClaim"}, prune=False)
    harness.run_apply(policy, *packaging.build_documents(claim, deleted, remaining))
    documents = packaging.build_documents(remaining) + ([policy] if has_policy else [])
    with assert_objects_survive(harness, claim):
        harness.run_prune(*documents)
    assert get_uid(harness, deleted) is None
    result = harness.run_plan(*packaging.build_documents(claim, remaining), code=1)
    assert result.json["reason"] == "NotOurs"


@soak
def test_policy_added_later_protects_the_object_from_remove_all(harness, packaging, name):
    secret = build_secret(name)
    documents = packaging.build_documents(secret)
    harness.run_apply(*documents)
    harness.run_apply(*documents, build_object_policy(name, {"kind": "Secret"}, prune=False))
    with assert_objects_survive(harness, secret):
        harness.run_remove("--all")


@soak
def test_object_is_deleted_once_it_was_applied_without_the_policy(harness, packaging, name):
    secret = build_secret(name)
    documents = packaging.build_documents(secret)
    harness.run_apply(*documents, build_object_policy(name, {"kind": "Secret"}, prune=False))
    harness.run_apply(*documents)
    harness.run_remove("--all")
    assert get_uid(harness, secret) is None


@soak
def test_namespace_of_a_released_object_is_protected(harness, packaging, name):
    namespace, secret = build_namespace(name), build_secret(name, name)
    policy = build_object_policy(name, {"kind": "Secret"}, prune=False)
    harness.run_apply(policy, *packaging.build_documents(namespace, secret))
    assert_prune_is_blocked(harness, [build_config_map(name)], namespace, secret)


@soak
@pytest.mark.usefixtures("broken_api_service")
def test_destroy_keeps_a_namespace_with_a_desired_object_that_cannot_be_listed(
    harness, packaging, name
):
    namespace, desired = build_namespace(name), build_secret(name, name)
    documents = packaging.build_documents(desired)
    harness.run_apply(namespace)
    harness.run_apply(*documents)
    with assert_objects_survive(harness, namespace, desired):
        result = harness.run_prune(*documents, "--destroy", f"Namespace/{name}", code=1)
    assert "still contains" in result.json["message"]
