"""Test that the fields of controllers, autoscalers and an ObjectPolicy are not overwritten."""

import base64

import pytest

from tests.object_model.builders import (
    add_metadata,
    build_custom_resource,
    build_deployment,
    build_object_policy,
    get_live_object,
)
from tests.object_model.controllers import edit_object
from tests.support.documents import build_config_map, build_crd, build_document
from tests.support.polling import wait_until

RBAC_API_VERSION = "rbac.authorization.k8s.io/v1"


def encode_text(text):
    return base64.b64encode(text.encode()).decode()


def build_webhook_configuration(name, ca_bundle=""):
    """Return a configuration without rules, whose webhook is therefore never called."""
    webhook = {
        "name": "validate.acme.example",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": {"name": name, "namespace": "default"}, "caBundle": ca_bundle},
    }
    return build_document(
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        name,
        webhooks=[webhook],
    )


def set_ca_bundle(harness, configuration, text, field_manager):
    webhook = {"name": "validate.acme.example", "clientConfig": {"caBundle": encode_text(text)}}
    edit_object(harness, configuration, {"webhooks": [webhook]}, field_manager)


def get_ca_bundle(harness, configuration):
    client_config = get_live_object(harness, configuration)["webhooks"][0]["clientConfig"]
    return base64.b64decode(client_config.get("caBundle", "")).decode()


def build_autoscaler(name, target_name):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": target_name}
    spec = {"scaleTargetRef": target, "maxReplicas": 5}
    return build_document("autoscaling/v2", "HorizontalPodAutoscaler", name, "default", spec=spec)


def scale_deployment(harness, deployment, replicas, field_manager):
    edit_object(harness, deployment, {"spec": {"replicas": replicas}}, field_manager, "scale")


def apply_upgrade(harness, packaging, manifest, other_documents=()):
    """Apply `manifest` with a new label, which rewrites the object, and return the documents."""
    upgraded_manifest = add_metadata(manifest, labels={"version": "2"})
    documents = [*packaging.build_documents(upgraded_manifest), *other_documents]
    harness.run_apply(*documents)
    assert get_live_object(harness, manifest)["metadata"]["labels"]["version"] == "2"
    return documents


@pytest.mark.parametrize("empty_value", ["", pytest.param(None, marks=pytest.mark.soak)])
def test_injected_ca_bundle_survives_an_upgrade_and_a_rotation(
    harness, packaging, name, empty_value
):
    configuration = build_webhook_configuration(name, empty_value)
    documents = packaging.build_documents(configuration)
    harness.run_apply(*documents)
    set_ca_bundle(harness, configuration, "first CA", "cainjector")
    with harness.assert_no_writes():
        harness.run_apply(*documents)
    documents = apply_upgrade(harness, packaging, configuration)
    assert get_ca_bundle(harness, configuration) == "first CA"
    set_ca_bundle(harness, configuration, "second CA", "cainjector")
    with harness.assert_no_writes():
        harness.run_apply(*documents)


@pytest.mark.parametrize(
    ("desired_text", "field_manager"), [("", "kubectl-edit"), ("desired CA", "cainjector")]
)
def test_ca_bundle_is_drift_if_kubectl_fills_it_or_the_manifest_sets_it(
    harness, packaging, name, desired_text, field_manager
):
    configuration = build_webhook_configuration(name, encode_text(desired_text))
    documents = packaging.build_documents(configuration)
    harness.run_apply(*documents)
    set_ca_bundle(harness, configuration, "other CA", field_manager)
    assert harness.run_drift_check(*documents)["reason"] == "Drifted"
    harness.run_apply(*documents)
    assert get_ca_bundle(harness, configuration) == desired_text


def test_filled_rules_of_a_network_policy_are_drift(harness, packaging, name):
    spec = {"podSelector": {}, "policyTypes": ["Ingress"], "ingress": []}
    policy = build_document("networking.k8s.io/v1", "NetworkPolicy", name, "default", spec=spec)
    documents = packaging.build_documents(policy)
    harness.run_apply(*documents)
    edit_object(harness, policy, {"spec": {"ingress": [{}]}}, "network-operator")
    harness.run_plan(*documents)
    harness.run_apply(*documents)
    assert "ingress" not in get_live_object(harness, policy)["spec"]


@pytest.mark.soak
def test_aggregated_rules_survive_an_upgrade(harness, packaging, name):
    labels, rules = {"aggregate-to": name}, [{"nonResourceURLs": ["/metrics"], "verbs": ["get"]}]
    source_role = build_document(RBAC_API_VERSION, "ClusterRole", f"{name}-source", rules=rules)
    harness.api.apply_object(add_metadata(source_role, labels=labels))
    aggregation_rule = {"clusterRoleSelectors": [{"matchLabels": labels}]}
    role = build_document(
        RBAC_API_VERSION, "ClusterRole", name, aggregationRule=aggregation_rule, rules=[]
    )
    harness.run_apply(*packaging.build_documents(role))
    wait_until(lambda: get_live_object(harness, role)["rules"])
    documents = apply_upgrade(harness, packaging, role)
    assert get_live_object(harness, role)["rules"] == rules
    harness.run_plan(*documents, code=0)


@pytest.mark.soak
def test_filled_key_of_a_secret_survives_an_upgrade(harness, packaging, name):
    secret = build_document("v1", "Secret", name, "default", stringData={"tls.crt": ""})
    harness.run_apply(*packaging.build_documents(secret))
    data = {"tls.crt": encode_text("certificate")}
    edit_object(harness, secret, {"data": data}, "certificate-controller")
    documents = apply_upgrade(harness, packaging, secret)
    assert get_live_object(harness, secret)["data"] == data
    harness.run_plan(*documents, code=0)


@pytest.mark.soak
def test_filled_value_in_an_atomic_list_survives_an_upgrade(harness, packaging, name):
    harness.run_apply(build_crd("Route"))
    route = build_custom_resource("Route", name, spec={"backends": [{"host": "a", "address": ""}]})
    harness.run_apply(*packaging.build_documents(route))
    filled_spec = {"backends": [{"host": "a", "address": "10.0.0.1"}]}
    edit_object(harness, route, {"spec": filled_spec}, "route-controller")
    documents = apply_upgrade(harness, packaging, route)
    harness.run_apply(*documents)
    assert get_live_object(harness, route)["spec"] == filled_spec


@pytest.mark.soak
def test_value_that_the_documents_change_to_empty_is_emptied(harness, packaging, name):
    harness.run_apply(*packaging.build_documents(build_config_map(name, proxy="proxy.internal")))
    harness.run_apply(*packaging.build_documents(build_config_map(name, proxy="")))
    assert harness.get_object("ConfigMap", name)["data"] == {"proxy": ""}


def test_replicas_of_an_autoscaled_deployment_survive_an_upgrade(harness, packaging, name):
    deployment, autoscaler = build_deployment(name, replicas=1), build_autoscaler(name, name)
    documents = packaging.build_documents(deployment, autoscaler)
    harness.run_apply(*documents)
    scale_deployment(harness, deployment, 2, "kube-controller-manager")
    with harness.assert_no_writes():
        harness.run_apply(*documents)
    upgraded_deployment = add_metadata(deployment, labels={"version": "2"})
    harness.run_apply(*packaging.build_documents(upgraded_deployment, autoscaler))
    live = get_live_object(harness, deployment)
    assert (live["metadata"]["labels"]["version"], live["spec"]["replicas"]) == ("2", 2)


def test_replacing_replicas_with_an_autoscaler_does_not_scale_down(harness, packaging, name):
    harness.run_apply(*packaging.build_documents(build_deployment(name, replicas=2)))
    documents = packaging.build_documents(build_deployment(name), build_autoscaler(name, name))
    harness.run_apply(*documents)
    assert harness.get_object("Deployment", name)["spec"]["replicas"] == 2
    harness.run_plan(*documents, code=0)


@pytest.mark.soak
def test_replicas_are_drift_if_no_autoscaler_targets_the_deployment(harness, packaging, name):
    deployment = build_deployment(name, replicas=1)
    documents = packaging.build_documents(deployment, build_autoscaler(name, "another"))
    harness.run_apply(*documents)
    scale_deployment(harness, deployment, 0, "kubectl")
    harness.run_apply(*documents)
    assert get_live_object(harness, deployment)["spec"]["replicas"] == 1


def test_ignored_paths_are_set_at_creation_and_then_left_alone(harness, packaging, name):
    pointers = ["/data/edited", "/data/changed", "/data/omitted", "/data/deleted"]
    policy = build_object_policy(name, {"kind": "ConfigMap"}, ignoreDifferences=pointers)
    config_map = build_config_map(
        name, edited="1", changed="1", omitted="1", deleted="1", other="1"
    )
    documents = [policy, *packaging.build_documents(config_map)]
    harness.run_apply(*documents)
    assert get_live_object(harness, config_map)["data"] == config_map["data"]
    edit_object(harness, config_map, {"data": {"edited": "2", "deleted": None}}, "kubectl-edit")
    with harness.assert_no_writes():
        harness.run_apply(*documents)
    config_map = build_config_map(name, edited="1", changed="3", deleted="1", other="3")
    harness.run_apply(policy, *packaging.build_documents(config_map))
    expected_data = {"edited": "2", "changed": "1", "omitted": "1", "other": "3"}
    assert get_live_object(harness, config_map)["data"] == expected_data


@pytest.mark.soak
def test_ignored_path_in_a_list_item_does_not_hide_drift_beside_it(harness, packaging, name):
    pointers = ["/spec/template/spec/containers/0/image"]
    policy = build_object_policy(name, {"kind": "Deployment"}, ignoreDifferences=pointers)
    deployment = build_deployment(name, replicas=0)
    deployment["spec"]["template"]["spec"]["containers"][0]["workingDir"] = "/app"
    documents = [policy, *packaging.build_documents(deployment)]
    harness.run_apply(*documents)
    pod_spec = {"containers": [{"name": "app", "image": "app:2", "workingDir": "/edited"}]}
    edit_object(harness, deployment, {"spec": {"template": {"spec": pod_spec}}}, "kubectl-edit")
    harness.run_apply(*documents)
    (container,) = get_live_object(harness, deployment)["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["workingDir"]) == ("app:2", "/app")


@pytest.mark.soak
def test_ignored_path_is_repaired_after_its_policy_is_removed(harness, packaging, name):
    policy = build_object_policy(name, {"kind": "ConfigMap"}, ignoreDifferences=["/data/size"])
    config_map = build_config_map(name, size="1")
    harness.run_apply(policy, *packaging.build_documents(config_map))
    edit_object(harness, config_map, {"data": {"size": "2"}}, "kubectl-edit")
    documents = apply_upgrade(harness, packaging, config_map, [policy])
    documents.remove(policy)
    harness.run_apply(*documents)
    assert get_live_object(harness, config_map)["data"] == {"size": "1"}
