import json

from crossboot_sandbox.bundled_files import INFRA_DIRECTORY, TEMPLATE_PATH
from crossboot_sandbox.deployment.templates import load_transformed_template

MACHINE = json.loads((INFRA_DIRECTORY / "run.asl.json").read_text())
STATES = MACHINE["States"]
TASK = STATES["Reconcile"]


def find_reachable_states(name, visited=()):
    if name in visited:
        return set()
    state = STATES[name]
    branches = [state, *state.get("Choices", []), *state.get("Catch", [])]
    successors = [
        branch[key] for branch in branches for key in ("Next", "Default") if key in branch
    ]
    return {name}.union(
        *(find_reachable_states(successor, (*visited, name)) for successor in successors)
    )


def test_every_transition_target_exists_and_every_state_is_reachable():
    assert find_reachable_states(MACHINE["StartAt"]) == set(STATES)


def test_succeed_state_is_reachable_from_every_state():
    for name in STATES:
        assert any(
            STATES[successor]["Type"] == "Succeed" for successor in find_reachable_states(name)
        ), name


def test_every_error_is_retried_with_backoff_and_jitter():
    assert TASK["Retry"][-1]["ErrorEquals"] == ["States.ALL"]
    for retry in TASK["Retry"]:
        assert retry["BackoffRate"] > 1
        assert retry["JitterStrategy"] == "FULL"


def test_task_timeout_exceeds_function_timeout():
    function = load_transformed_template(TEMPLATE_PATH, "eu-west-1")["Resources"]["Reconcile"][
        "Properties"
    ]
    assert TASK["TimeoutSeconds"] > function["Timeout"]
