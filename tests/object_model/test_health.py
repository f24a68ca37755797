"""Test that a step is ready only if the status of each of its objects says so."""

import pytest

from tests.object_model.builders import build_custom_resource, build_object_policy
from tests.object_model.controllers import replace_status
from tests.support.documents import build_config_map, build_crd

READY_COLUMN = {
    "name": "Ready",
    "type": "string",
    "jsonPath": '.status.conditions[?(@.type=="Ready")].status',
}


def build_status(**condition_statuses):
    conditions = [
        {"type": condition_type, "status": status, "message": "broker is unreachable"}
        for condition_type, status in condition_statuses.items()
    ]
    return {"conditions": conditions}


UNHEALTHY_STATUSES = [
    build_status(Ready="False"),
    build_status(Ready="Unknown"),
    build_status(Available="False"),
    build_status(Ready="True", Reconciling="True"),
    build_status(Ready="True", Stalled="True"),
    build_status(Ready="True") | {"observedGeneration": -1},
    {"observedGeneration": 0},
    {"phase": "Failed"},
]
HEALTHY_STATUSES = [
    {},
    build_status(Ready="True", Reconciling="False", Stalled="False") | {"observedGeneration": 1},
    build_status(Available="True", Degraded="False"),
    {"phase": "Running"},
    # The schema of a status is arbitrary.
    {"conditions": {"Ready": "yes"}, "observedGeneration": "5d41402a", "phase": {"step": 1}},
    {"conditions": ["Ready"]},
]


@pytest.fixture(scope="module", autouse=True)
def install_crds(module_harness):
    for kind, columns in {"Topic": [], "Broker": [READY_COLUMN]}.items():
        crd = build_crd(kind)
        crd["spec"]["versions"][0] |= {
            "subresources": {"status": {}},
            "additionalPrinterColumns": columns,
        }
        module_harness.api.apply_object(crd)
        module_harness.api.wait_until_served("acme.example/v1", kind)


def observe_step(harness, packaging, manifest, documents):
    return packaging.find_step(harness.run_plan(*documents, code=None), manifest)


def assert_apply_waits(harness, documents):
    report = harness.apply_until_reason("NotHealthy", *documents)
    assert (report["phase"], report["reason"]) == ("Progressing", "NotHealthy"), report


def test_health_follows_the_kstatus_conventions(harness, packaging, name):
    topic = build_custom_resource("Topic", name)
    documents = packaging.build_documents(topic)
    harness.run_apply(*documents)
    for status in UNHEALTHY_STATUSES:
        replace_status(harness, topic, status)
        step = observe_step(harness, packaging, topic, documents)
        assert (step["state"], step["reason"]) == ("progressing", "NotHealthy"), status
    for status in HEALTHY_STATUSES:
        replace_status(harness, topic, status)
        assert observe_step(harness, packaging, topic, documents)["state"] == "ready", status


@pytest.mark.soak
def test_update_is_not_ready_until_the_controller_observes_it(harness, packaging, name):
    harness.run_apply(*packaging.build_documents(build_custom_resource("Topic", name, spec={})))
    topic = build_custom_resource("Topic", name, spec={"partitions": 2})
    replace_status(harness, topic, build_status(Ready="True") | {"observedGeneration": 1})
    documents = packaging.build_documents(topic)
    assert_apply_waits(harness, documents)
    replace_status(harness, topic, build_status(Ready="True") | {"observedGeneration": 2})
    harness.run_apply(*documents)


def test_kind_with_a_ready_column_waits_for_the_condition(harness, packaging, name):
    broker = build_custom_resource("Broker", name)
    documents = packaging.build_documents(broker)
    assert_apply_waits(harness, documents)
    replace_status(harness, broker, build_status(Ready="False"))
    assert "broker is unreachable" in observe_step(harness, packaging, broker, documents)["message"]
    replace_status(harness, broker, build_status(Ready="True"))
    harness.run_apply(*documents)


def test_policy_health_check_replaces_the_built_in_check(harness, packaging, name):
    broker = build_custom_resource("Broker", name)
    health_check = {"current": "status.state == 'Running'", "failed": "status.state == 'Error'"}
    policy = build_object_policy(
        name, {"kind": "Broker", "name": "case*"}, healthCheck=health_check
    )
    documents = [policy, *packaging.build_documents(broker)]
    assert_apply_waits(harness, documents)
    replace_status(harness, broker, build_status(Ready="True") | {"state": "Error"})
    assert harness.run_apply(*documents, code=1).json["reason"] == "Failed"
    replace_status(harness, broker, {"state": "Running"})
    harness.run_apply(*documents)


@pytest.mark.soak
def test_policy_health_check_applies_only_to_its_target(harness, packaging, name):
    config_map = build_config_map(name, state="starting")
    documents = packaging.build_documents(config_map)

    def build_policy(namespace):
        target = {"group": "", "kind": "ConfigMap", "namespace": namespace}
        return build_object_policy(name, target, healthCheck={"current": "data.state == 'done'"})

    harness.run_apply(build_policy("kube-*"), *documents)
    assert_apply_waits(harness, [build_policy("default"), *documents])
