"""Test the Console record and the agent. Every test starts without either."""

import base64
import json

import pytest

from crossboot_sandbox.console.records import Binding
from tests.support.cluster_objects import (
    install_chart,
)
from tests.support.documents import (
    build_console_stack,
)
from tests.support.harness import (
    INVENTORY_REF,
    create_harness,
    get_step_diff,
)

NAMESPACE = "plrl-deploy-operator"
HANDLE = "PROD-111122223333-eu-west-1"


@pytest.fixture(scope="module")
def module_harness(shared_sandbox):
    with create_harness(shared_sandbox, name="PROD", compute="nodes") as harness:
        harness.create_unmanaged_namespaces(NAMESPACE)
        harness.cluster.agent.ping_interval_seconds = 0.2
        yield harness


@pytest.fixture
def harness(module_harness):
    yield module_harness
    module_harness.cluster.agent.is_ping_disabled = False
    module_harness.sandbox.console.reset_state()
    module_harness.api.delete_object(*INVENTORY_REF)
    for helm_secret in module_harness.api.list_objects("v1", "Secret", NAMESPACE, "owner=helm"):
        module_harness.delete_object(helm_secret)
    module_harness.api.delete_object("apps/v1", "Deployment", "deployment-operator", NAMESPACE)


def register_cluster(harness, **spec):
    """Apply only the ConsoleCluster step, which avoids running Helm."""
    engine, steps = harness.create_engine(build_console_stack(harness.sandbox, **spec))
    return engine.apply_steps([step for step in steps if step.kind == "ConsoleCluster"]).to_json()


def get_record_step_id(harness):
    return f"ConsoleCluster/{harness.sandbox.console.url.removeprefix('http://')}"


def read_agent_values(harness):
    engine, _ = harness.create_engine(build_console_stack(harness.sandbox))
    return engine.context.helm.read_history(NAMESPACE, "deploy-operator")[0].values


def read_agent_token(harness):
    data = harness.get_object("Secret", "deployment-operator-env", NAMESPACE)["data"]
    return base64.b64decode(data["DEPLOY_TOKEN"]).decode()


def test_record_has_the_project_tags_metadata_bindings_and_a_valid_name(harness):
    console = harness.sandbox.console
    project, user = console.add_project("infra"), console.add_user("a@acme.example")
    group = console.add_group("sre")
    bindings = {"read": [{"userEmail": user.email}], "write": [{"groupName": "sre"}]}
    spec = {"project": "infra", "tags": {"a": "b"}, "metadata": {"n": [1]}, "bindings": bindings}
    assert register_cluster(harness, **spec)["phase"] == "Ready"
    record = console.get_cluster(HANDLE)
    assert (record.name, record.project, record.tags["a"]) == ("cluster-PROD", project, "b")
    assert record.metadata["n"] == [1]
    assert record.read_bindings == [Binding(user.id)]
    assert Binding(group_id=group.id) in record.write_bindings
    with harness.assert_no_writes():
        register_cluster(harness, **spec)


def test_update_removes_only_managed_values_and_keeps_the_caller_write_binding(harness):
    console = harness.sandbox.console
    console.add_group("sre")
    register_cluster(harness, tags={"a": "1", "b": "2"}, bindings={"write": [{"groupName": "sre"}]})
    record, unmanaged_binding = (
        console.get_cluster(HANDLE),
        Binding(console.add_user("b@acme.example").id),
    )
    record.tags["unmanaged"], record.metadata["unmanaged"] = "x", "y"
    record.write_bindings.append(unmanaged_binding)
    register_cluster(harness, tags={"a": "3"})
    assert {key: value for key, value in record.tags.items() if "crossboot" not in key} == {
        "a": "3",
        "unmanaged": "x",
    }
    assert record.metadata["unmanaged"] == "y"
    assert {binding.user_id for binding in record.write_bindings} == {
        unmanaged_binding.user_id,
        console.service_account.id,
    }


def test_handle_change_updates_the_record_and_a_deleted_ownership_tag_is_restored(harness):
    register_cluster(harness)
    [record] = harness.sandbox.console.clusters
    record.tags.clear()
    register_cluster(harness)
    register_cluster(harness, handle="renamed")
    assert harness.sandbox.console.clusters == [record]
    assert record.handle == "renamed"


@pytest.mark.parametrize("is_visible", [True, False])
def test_unmanaged_record_is_neither_modified_nor_detached(harness, is_visible):
    bindings = [Binding(harness.sandbox.console.service_account.id)] if is_visible else []
    unmanaged_record = harness.sandbox.console.add_cluster(
        "unmanaged", HANDLE, write_bindings=bindings
    )
    assert (
        harness.run_apply(build_console_stack(harness.sandbox), code=1).json["reason"]
        == "HandleTaken"
    )
    harness.run_remove(build_console_stack(harness.sandbox))
    assert harness.sandbox.console.clusters == [unmanaged_record]
    assert (
        unmanaged_record.name,
        unmanaged_record.tags,
        harness.list_release_statuses("deploy-operator"),
    ) == (
        "unmanaged",
        {},
        [],
    )


def test_graphql_error_in_an_http_200_response_blocks_with_its_message(harness):
    error_message = "you don't have the cd enabled"
    harness.sandbox.console.faults.inject_fault(
        "error", operation="createCluster", message=error_message, times=None
    )
    report = harness.run_apply(build_console_stack(harness.sandbox), code=1).json
    assert (report["phase"], report["reason"]) == ("Blocked", "ConsoleRefused")
    assert error_message in report["message"]


def test_failed_lookup_is_not_treated_as_an_absent_record(harness):
    register_cluster(harness)
    for operation in ("cluster", "clusters"):
        harness.sandbox.console.faults.inject_fault("error", operation=operation, times=None)
    with harness.assert_no_writes():
        assert (
            harness.run_remove(build_console_stack(harness.sandbox), code=1, timeout=1).json[
                "reason"
            ]
            == "Unavailable"
        )
        assert (
            harness.run_plan(build_console_stack(harness.sandbox), code=1).json["phase"] != "Ready"
        )


def test_rejected_detach_is_reported_and_a_record_without_an_agent_is_detached(harness):
    register_cluster(harness)
    [record] = harness.sandbox.console.clusters
    record.protect = True
    assert (
        "deletion protection"
        in harness.run_remove(build_console_stack(harness.sandbox), code=1).json["message"]
    )
    record.protect = False
    harness.run_remove(build_console_stack(harness.sandbox))
    assert not harness.sandbox.console.clusters


def test_token_is_not_sent_to_a_url_from_the_inventory_without_confirmation(harness):
    register_cluster(harness)
    harness.sandbox.console.calls.clear()
    assert harness.run_remove("--all", code=1).json["reason"] == "Unconfirmed"
    assert not harness.sandbox.console.calls
    harness.run_remove("--all", "--destroy", get_record_step_id(harness))
    assert not harness.sandbox.console.clusters


def test_changing_to_another_url_of_the_same_console_detaches_nothing(harness):
    register_cluster(harness)
    [record] = harness.sandbox.console.clusters
    new_url_stack = build_console_stack(
        harness.sandbox, url=harness.sandbox.console.url.replace("127.0.0.1", "localhost")
    )
    harness.run_prune(new_url_stack, "--destroy", get_record_step_id(harness))
    assert harness.sandbox.console.clusters == [record]
    assert not harness.run_plan(new_url_stack, code=0).json["notes"]


def test_apply_waits_for_an_unknown_user(harness):
    documents = build_console_stack(
        harness.sandbox, bindings={"read": [{"userEmail": "new@acme.example"}]}
    )
    report = harness.apply_until_reason("ConsoleMissing", documents)
    assert (report["phase"], harness.sandbox.console.clusters) == ("Waiting", [])
    assert "new@acme.example" in report["message"]


def test_token_rotated_during_a_reconciliation_is_read_again(harness):
    engine, steps = harness.create_engine(build_console_stack(harness.sandbox))
    steps = [step for step in steps if step.kind == "ConsoleCluster"]
    engine.context.secrets.read_bytes(steps[0].token)
    secrets_manager, secret = (
        harness.sandbox.aws.get_client("secretsmanager"),
        {"SecretId": "plural/console-token"},
    )
    harness.sandbox.console.service_account.token = "console-rotated"
    secrets_manager.put_secret_value(**secret, SecretString="console-rotated\n")
    try:
        assert engine.apply_steps(steps).phase == "Ready"
    finally:
        secrets_manager.put_secret_value(**secret, SecretString=harness.sandbox.console.token)


def test_agent_values_merge_rendered_global_inline_and_connection_values(harness):
    settings = harness.sandbox.console.settings
    settings.agent_helm_values = "a: {{ cluster.Handle }}\nb: {{ cluster.tags.team }}\nc: global"
    settings.agent_helm_values_templateable = True
    inline_values = {"c": "inline", "clusterId": "wrong"}
    harness.run_apply(
        build_console_stack(harness.sandbox, tags={"team": "sre"}, agent={"values": inline_values})
    )
    [record] = harness.sandbox.console.clusters
    assert read_agent_values(harness) == {
        "a": HANDLE,
        "b": "sre",
        "c": "inline",
        "clusterId": record.id,
        "consoleUrl": settings.agent_url,
        "secrets": {"deployToken": record.deploy_token},
    }


def test_agent_is_installed_from_the_public_chart_when_console_serves_none(harness):
    settings = harness.sandbox.console.settings
    settings.uses_legacy_schema, settings.serves_chart, settings.agent_url = True, False, None
    settings.agent_helm_values = "kept: '{{ as written }}'"
    harness.run_apply(build_console_stack(harness.sandbox))
    assert read_agent_values(harness)["kept"] == "{{ as written }}"
    assert any("deployment-operator-0.6.59" in path for path in harness.sandbox.charts.requests)


def test_agent_that_never_pings_is_not_ready_and_is_installed_only_once(harness):
    harness.cluster.agent.is_ping_disabled = True
    register_cluster(harness)
    # A ping from before the install must not count as a ping of the new agent.
    harness.sandbox.console.get_cluster(HANDLE).record_ping()
    for _ in range(2):
        report = harness.apply_until_reason("AgentSilent", build_console_stack(harness.sandbox))
        assert (report["phase"], report["reason"]) == ("Progressing", "AgentSilent")
    assert harness.list_release_statuses("deploy-operator") == ["deployed"]


@pytest.mark.soak
def test_agent_is_reinstalled_after_its_token_expires_or_its_record_is_deleted(harness):
    console = harness.sandbox.console
    harness.run_apply(build_console_stack(harness.sandbox))
    record = console.get_cluster(HANDLE)
    record.rotate_token()
    record.previous_tokens.clear()
    record.record_ping(seconds_ago=8 * 86400)
    harness.run_apply(build_console_stack(harness.sandbox))
    assert (read_agent_token(harness), record.healthy) == (record.deploy_token, True)

    console.remove_cluster(HANDLE)
    harness.run_apply(build_console_stack(harness.sandbox))
    assert read_agent_token(harness) == console.get_cluster(HANDLE).deploy_token
    assert console.get_cluster(HANDLE).healthy


def test_agent_and_record_are_adopted_without_a_reinstall(harness):
    console = harness.sandbox.console
    bindings = [Binding(console.service_account.id)]
    record = console.add_cluster("cluster-PROD", HANDLE, write_bindings=bindings, tags={"a": "b"})
    values = {"secrets": {"deployToken": record.deploy_token}, "clusterId": record.id}
    values["consoleUrl"] = console.settings.agent_url
    install_chart(
        harness.sandbox,
        harness.cluster,
        "deployment-operator",
        NAMESPACE,
        values,
        name="deploy-operator",
    )
    documents = build_console_stack(harness.sandbox, tags={"c": "d"})
    assert harness.run_plan(documents, code=1).steps["Agent"]["reason"] == "NotOurs"
    plan_steps = harness.run_plan(documents, "--adopt", "*").steps
    assert get_step_diff(plan_steps[get_record_step_id(harness)])["tags.c"] == (None, "d")
    assert record.deploy_token not in json.dumps(plan_steps)

    helm_invocations = harness.list_helm_invocations()
    harness.run_apply(documents, "--adopt", "Agent", "--adopt", "ConsoleCluster/*")
    harness.run_plan(documents, code=0)
    assert (console.clusters, record.tags["a"], record.tags["c"]) == ([record], "b", "d")
    assert (harness.list_helm_invocations(), harness.list_release_statuses("deploy-operator")) == (
        helm_invocations,
        ["deployed"],
    )
