import pytest

from crossboot.cluster import ClusterInfo
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.render.graph import render_graph
from crossboot.render.loader import load_sources
from crossboot.steps.kubernetes.policy import HealthCheck
from crossboot.steps.step import State
from tests.support.cli import EXAMPLES_DIRECTORY
from tests.support.rendering import build_stack_yaml, get_render_errors

QUEUE = ObjectRef("messaging.example/v1", "Queue", "orders", "shop")
STATE_CHECK = HealthCheck("status.state == 'Running'", "status.state == 'Error'")


def test_example_renders_policy_and_ordered_releases():
    sources = load_sources([EXAMPLES_DIRECTORY / "queues"])
    graph = render_graph(sources.documents, ClusterInfo("dev-1"))

    (policy,) = graph.policies
    assert sources.diagnostics == []
    assert policy.matches_object(QUEUE)
    assert (policy.ignored_paths, policy.should_prune) == ((("spec", "partitions"),), False)
    assert policy.health_check == STATE_CHECK
    assert {step.id: step.dependencies for step in graph.steps} == {
        "Namespace/messaging": set(),
        "Namespace/shop": set(),
        "Release/messaging/broker": {"Namespace/messaging"},
        "Release/shop/workers": {"Namespace/shop", "Release/messaging/broker"},
    }


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ("ignoreDifferences: [spec.replicas]", "must be a JSON pointer"),
        ("ignoreDifferences: [/spec/containers/*/image]", "cannot contain the wildcard"),
        ("ignoreDifferences: [/metadata/name]", "identifies the object"),
        ("healthCheck: {current: 'status.state =='}", "healthCheck.current: is not valid CEL"),
        ("healthCheck: {current: 'isReady(status)'}", "calls isReady"),
        ("healthCheck: {failed: 'true'}", "healthCheck.current: is required"),
        ("dependsOn: [{kind: ChartStack, name: a}]", "Remove dependsOn"),
    ],
)
def test_invalid_policy_is_rejected(tmp_path, fields, expected_error):
    document = build_stack_yaml("ObjectPolicy", f"target: {{kind: Queue}}\n{fields}")

    assert expected_error in get_render_errors(tmp_path, document)


@pytest.mark.parametrize(
    ("fields", "expected_state", "expected_reason"),
    [
        ({"status": {"state": "Running"}}, State.READY, None),
        ({"status": {"state": "Error"}}, State.BLOCKED, Reason.FAILED),
        ({"status": {"state": "Starting"}}, State.PROGRESSING, Reason.NOT_HEALTHY),
        ({"status": {}}, State.PROGRESSING, Reason.NOT_HEALTHY),
        ({"status": None}, State.PROGRESSING, Reason.NOT_HEALTHY),
        ({}, State.PROGRESSING, Reason.NOT_HEALTHY),
    ],
)
def test_health_follows_expressions(fields, expected_state, expected_reason):
    observation = STATE_CHECK.observe_health(QUEUE.to_manifest(**fields))

    assert (observation.state, observation.reason) == (expected_state, expected_reason)


def test_stale_status_is_not_ready():
    live = QUEUE.to_manifest(status={"state": "Running", "observedGeneration": 1})
    live["metadata"]["generation"] = 2

    assert STATE_CHECK.observe_health(live).state is State.PROGRESSING


def test_macros_and_in_progress_expression_are_evaluated():
    current = "status.conditions.filter(c, c.type == 'Up').all(c, c.status.startsWith('T'))"
    live = QUEUE.to_manifest(status={"conditions": [{"type": "Up", "status": "True"}]})
    busy_check = HealthCheck(current, in_progress="!has(status.endpoint)")

    assert HealthCheck(current).observe_health(live).state is State.READY
    assert busy_check.observe_health(live).state is State.PROGRESSING


@pytest.mark.parametrize(
    "expression", ["data.token", "int(data.token) > 1", "spec.a == data.token"]
)
def test_evaluation_error_does_not_quote_object(expression, caplog):
    observation = HealthCheck(expression).observe_health(
        QUEUE.to_manifest(data={"token": "dummy-1"})
    )

    assert observation.state is State.PROGRESSING
    assert "dummy-1" not in observation.message + caplog.text


@pytest.mark.parametrize(
    ("target", "expected_error"),
    [
        ("{kind: deployment}", "target.kind: is case-sensitive"),
        ("{kind: Service, group: core}", 'Write "" for the core group'),
        ("{kind: Service, group: v1}", 'Write "" for the core group'),
    ],
)
def test_target_that_cannot_match_is_rejected(tmp_path, target, expected_error):
    document = build_stack_yaml("ObjectPolicy", f"target: {target}\nprune: false")

    assert expected_error in get_render_errors(tmp_path, document)
