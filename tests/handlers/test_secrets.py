"""No secret value appears in anything that the functions or the fleet's commands store or print."""

import base64
import gzip
import json
from contextlib import suppress

from tests.support.fleet import build_stack_document

SECRET_MARKER = "marker-7f3a9c1e5b"


def collect_stored_data(fleet):
    """Return everything that was stored or sent, by its location."""
    aws, outputs = fleet.sandbox.aws, fleet.deployment.outputs
    step_functions, s3 = aws.get_client("stepfunctions"), aws.get_client("s3")
    executions = step_functions.list_executions(stateMachineArn=outputs["StateMachine"])[
        "executions"
    ]
    keys = [entry["Key"] for entry in s3.list_objects_v2(Bucket=outputs["Bucket"])["Contents"]]
    # The calls contain every version of each item, whereas the table has only the last.
    items = [call.params["Item"]["body"] for call in aws.calls if call.operation == "PutItem"]

    def decompress_body(data):
        with suppress(ValueError):
            data = base64.b64decode(data, validate=True)
        return gzip.decompress(data)

    return {
        "logs": fleet.deployment.logs,
        "events": fleet.deployment.events,
        "history": [
            step_functions.get_execution_history(executionArn=execution["executionArn"])
            for execution in executions
        ],
        "table": [body.get("S") or decompress_body(body["B"]) for body in items],
        "bucket": [
            decompress_body(s3.get_object(Bucket=outputs["Bucket"], Key=key)["Body"].read())
            for key in keys
        ],
        "calls": [call.params for call in aws.calls],
    }


def assert_secrets_absent(secrets, locations):
    encodings = [*secrets, *(base64.b64encode(secret.encode()).decode() for secret in secrets)]
    for location, content in locations.items():
        text = repr(content)
        assert content, f"nothing was searched in {location}"
        assert not [encoding for encoding in encodings if encoding in text], location


def test_secrets_are_never_stored_or_printed_on_success_or_failure(sandbox, fleet, cluster):
    secrets, outputs = sandbox.aws.get_client("secretsmanager"), []
    secrets.create_secret(Name="crossboot/key", SecretString=SECRET_MARKER)
    key = {"secretsManager": "crossboot/key"}
    token = {"secretsManager": "plural/console-token"}
    console = build_stack_document("ConsoleStack", "console", url=sandbox.console.url, token=token)
    secret = build_stack_document("SecretStack", "key", namespace="web", data={"key": key})

    def check_status_and_collect_output(phase, reason):
        assert fleet.get_phase_and_reason("dev-1") == (phase, reason)
        for command in (["status"], ["status", "dev-1"], ["doctor"], ["wait", "--timeout", 0]):
            result = fleet.run_command(*command, "-o", "json")
            outputs.extend([result.stdout, result.stderr])

    outputs.append(fleet.publish_documents(console, secret, drift="report"))
    check_status_and_collect_output("Ready", None)
    deploy_token = sandbox.console.clusters[0].deploy_token

    cluster.api.patch_object(
        "v1", "Secret", "key", "web", {"stringData": {"key": f"{SECRET_MARKER}-edited"}}
    )
    fleet.send_event(cluster.eks.events.build_update_succeeded())
    check_status_and_collect_output("Blocked", "Drifted")

    # The API server quotes the value that it rejects.
    config = {"type": "kubernetes.io/dockerconfigjson", "data": {".dockerconfigjson": key}}
    unreadable = {"data": {"key": key | {"key": "missing"}}}
    echo = f"bad token {sandbox.console.token}"
    fault = sandbox.console.faults.inject_fault("error", times=None, message=echo, path="/gql")
    invalid_stacks = [
        build_stack_document("SecretStack", f"s{index}", namespace="web", **spec)
        for index, spec in enumerate([config, unreadable])
    ]
    outputs.append(fleet.publish_documents(console, secret, *invalid_stacks))
    reasons = {step["reason"] for step in fleet.get_status("dev-1")["steps"]}
    assert {"Invalid", "SecretUnreadable", "ConsoleRefused"} <= reasons
    check_status_and_collect_output("Blocked", fleet.get_status("dev-1")["reason"])

    cluster.delete_cluster()
    fleet.send_event(cluster.eks.events.build_deletion_succeeded())
    check_status_and_collect_output("Blocked", "ConsoleRefused")
    fault.clear_fault()
    fleet.run_checked("retry")
    assert fleet.get_phase_and_reason("dev-1") == ("Removed", None)
    assert sandbox.console.clusters == []

    secret_values = [SECRET_MARKER, sandbox.console.token, deploy_token, "k8s-aws-v1."]
    assert_secrets_absent(secret_values, collect_stored_data(fleet) | {"commands": outputs})


def test_internal_error_blocks_the_cluster_and_is_redacted(sandbox, simulated_fleet, monkeypatch):
    sandbox.aws.get_client("secretsmanager").create_secret(
        Name="crossboot/key", SecretString=SECRET_MARKER
    )
    secret = build_stack_document(
        "SecretStack", "key", namespace="a", data={"k": {"secretsManager": "crossboot/key"}}
    )
    cluster = simulated_fleet.simulation.create_cluster("a1")

    handle_request = cluster.handle_request

    def fail_on_lease_release(method, path, *arguments):
        """Raise outside of any step, once the Secret has been applied."""
        live_secret = cluster.objects.get("/api/v1/namespaces/a/Secret/key")
        if live_secret and "/Lease/" in path:
            raise KeyError(live_secret["data"])
        return handle_request(method, path, *arguments)

    monkeypatch.setattr(cluster, "handle_request", fail_on_lease_release)
    simulated_fleet.publish_documents(secret)
    assert simulated_fleet.get_phase_and_reason("a1") == ("Blocked", "InternalError")
    assert "KeyError in fail_on_lease_release" in simulated_fleet.get_status("a1")["message"]
    locations = collect_stored_data(simulated_fleet) | {
        "history": json.dumps(simulated_fleet.simulation.executions)
    }
    assert_secrets_absent([SECRET_MARKER], locations)
