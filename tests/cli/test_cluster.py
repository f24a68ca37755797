"""Tests cluster access, output, signals and secrets in `plan`, `apply` and `remove`."""

import base64
import gzip
import json
import os
import re
import signal
import subprocess
import sys
import tempfile

import pytest
import yaml

from crossboot_sandbox.aws.identities import build_operator_arn
from crossboot_sandbox.cluster.control_plane import render_kubeconfig
from tests.support.cli import run_crossboot
from tests.support.documents import (
    build_config_map,
    build_console_stack,
    build_document,
    build_podinfo_stack,
    build_secret_stack,
    create_local_chart_stack,
)
from tests.support.harness import INVENTORY_REF, LEASE_REF
from tests.support.polling import wait_until

MARKER = "MARKER-0f3a9c"


@pytest.fixture
def harness(module_harness):
    eks = module_harness.cluster.eks
    before = vars(eks) | {"access_entries": dict(eks.access_entries), "updates": []}
    yield module_harness
    vars(eks).update(before)
    module_harness.kubeconfig = None
    module_harness.reset_state()


def use_client_certificate(harness):
    """Make `harness` authenticate with a client certificate, and return a line of its key."""
    issued = harness.cluster.certificates
    files = {"client-certificate-data": issued.admin_certificate, "client-key-data": issued.key}
    user = {name: base64.b64encode(file.read_bytes()).decode() for name, file in files.items()}
    harness.kubeconfig = harness.directory / "certificate.kubeconfig"
    harness.kubeconfig.write_text(render_kubeconfig(harness.cluster.endpoint, issued.ca, user))
    return issued.key.read_text().splitlines()[1]


def test_results_go_to_stdout_and_progress_to_stderr(harness):
    planned = harness.run_plan(build_config_map("text"), output="text")
    assert planned.stdout.split() == [
        *("absent", "created", "ConfigMap/text", "Progressing", "1", "to", "be", "created")
    ]
    applied = harness.run_apply(build_config_map("text"), output="text")
    assert applied.stdout.split() == ["ready", "created", "ConfigMap/text", "Ready"]
    assert re.search(r"\ds +ready +ConfigMap/text", applied.stderr)
    changed = harness.run_plan(build_config_map("text", key="new"), output="text")
    assert '    data.key: "value" -> "new"\n' in changed.stdout
    assert harness.run_remove(build_config_map("text"), output="text").stdout.endswith("Removed\n")


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--eks", "dev-1", "--kubeconfig", "config"],
        ["--eks", "dev-1", "--tag", "a=b"],
        ["--eks", "dev-1", "--timeout", "-1"],
        ["--eks", "dev-1", "--timeout", "nan"],
        ["--eks", ""],
        ["--eks", "../dev-1"],
        ["--kubeconfig", "absent"],
    ],
)
def test_invalid_options_exit_2_without_writes(harness, options, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", os.devnull)
    with harness.assert_no_writes():
        result = run_crossboot("apply", harness.write_documents([build_config_map("a")]), *options)
    assert (result.exit_code, result.stdout) == (2, ""), result


def test_invalid_documents_exit_2_before_access_entry_is_created(harness):
    harness.cluster.eks.access_entries.clear()
    with harness.assert_no_writes():
        harness.run_apply(build_config_map("a"), build_podinfo_stack("Bad Name"), code=2)
        assert run_crossboot("remove", "--eks", "dev-1").exit_code == 2


def test_unknown_cluster_exits_1(harness):
    result = run_crossboot(
        "apply", harness.write_documents([build_config_map("a")]), "--eks", "absent", "-o", "json"
    )
    assert (result.exit_code, result.json["reason"]) == (1, "NoSuchCluster")


def test_timeout_exits_1_with_waiting_reason(harness):
    report = harness.run_apply(
        build_document("acme.example/v1", "Widget", "a"), timeout=1, code=1
    ).json
    assert (report["phase"], report["reason"]) == ("Waiting", "KindNotServed")


def test_plan_exits_1_if_step_cannot_be_observed(harness):
    harness.sandbox.console.faults.inject_fault("server_error", times=None)
    assert harness.run_plan(
        build_config_map("a"), build_console_stack(harness.sandbox), code=1
    ).json["steps"]


def test_apply_creates_access_entry_and_plan_does_not(harness):
    harness.cluster.eks.access_entries.clear()
    with harness.assert_no_writes():
        assert (
            "`apply` makes an access entry"
            in harness.run_plan(build_config_map("a"), code=1).stdout
        )
    harness.sandbox.delays.access_entry = 0.3
    harness.run_apply(build_config_map("entered"))
    assert list(harness.cluster.eks.access_entries) == [build_operator_arn()]


def test_pending_unmanaged_access_entry_is_awaited_and_not_modified(harness):
    eks, client = harness.cluster.eks, harness.sandbox.aws.get_client("eks")
    eks.access_entries.clear()
    harness.sandbox.delays.access_entry = 1
    entry = {"clusterName": eks.name, "principalArn": build_operator_arn()}
    client.create_access_entry(**entry)
    client.associate_access_policy(
        **entry, policyArn=eks.admin_policy_arn, accessScope={"type": "cluster"}
    )
    before = harness.get_write_calls()["aws"]
    harness.run_apply(build_config_map("admitted"))
    assert harness.get_write_calls()["aws"] == before


def test_unmanaged_access_entry_is_not_escalated_to_admin(harness):
    harness.cluster.eks.access_entries.clear()
    harness.sandbox.aws.get_client("eks").create_access_entry(
        clusterName="dev-1", principalArn=build_operator_arn(), username="viewer"
    )
    with harness.assert_no_writes():
        assert harness.run_apply(build_config_map("a"), code=1).json["reason"] == "Forbidden"


def test_config_map_auth_mode_is_blocked_unless_profile_allows_switch(harness):
    eks = harness.cluster.eks
    eks.access_entries.clear()
    eks.initial_authentication_mode = "CONFIG_MAP"
    with harness.assert_no_writes():
        for command in ("plan", "apply"):
            report = harness.run_command(command, build_config_map("a"), code=1).json
            assert (report["phase"], report["reason"]) == ("Blocked", "AuthModeConfigMap")
            assert "irreversible" in report["message"]
    profile = {
        "name": "all",
        "match": {"accounts": [eks.account]},
        "switchAuthenticationMode": True,
    }
    profile["stacks"] = [harness.write_documents([build_config_map("switched")]).name]
    spec = {"accounts": [eks.account], "regions": [eks.region], "profiles": [profile]}
    harness.run_apply(build_document("crossboot/v1alpha1", "Fleet", "acme", spec=spec))
    assert eks.authentication_mode == "API_AND_CONFIG_MAP"


def test_inactive_or_unreachable_cluster_reports_reason(harness):
    harness.cluster.eks.status = "CREATING"
    assert (
        harness.run_apply(build_config_map("a"), timeout=0, code=1).json["reason"]
        == "ClusterNotActive"
    )
    harness.cluster.set_active()
    harness.cluster.disable_endpoint("refuse")
    assert (
        harness.run_apply(build_config_map("a"), timeout=0, code=1).json["reason"] == "Unreachable"
    )
    harness.cluster.eks.private_only = True
    assert harness.run_apply(build_config_map("a"), code=1).json["reason"] == "PrivateEndpoint"


def test_external_control_characters_are_not_printed(harness):
    control_characters = "\x1b[2J\x07\r\u202e\x9b"
    harness.run_apply(build_config_map("control"))
    harness.patch_object(build_config_map("control"), {"data": {"key": control_characters}})
    harness.sandbox.console.faults.inject_fault("error", message=control_characters, times=None)
    for command in ("plan", "apply"):
        for output in ("text", "json"):
            result = harness.run_command(
                command,
                build_config_map("control"),
                build_console_stack(harness.sandbox),
                output=output,
            )
            assert "[2J" in result.stdout
            assert not set(result.stdout + result.stderr) & set("\x1b\x07\r\u202e\x9b")


def test_secrets_are_not_in_output_inventory_or_temporary_files(harness, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("PASSWORD", MARKER)
    key = use_client_certificate(harness)
    immutable = build_document(
        "v1", "Secret", "immutable", immutable=True, stringData={"a": MARKER}
    )
    valid = (
        build_secret_stack("s", a={"env": "PASSWORD"}),
        build_podinfo_stack("p", secret=MARKER),
        build_console_stack(harness.sandbox),
    )
    results = [
        harness.run_plan(immutable, *valid),
        harness.run_apply(immutable, *valid, output="text"),
    ]

    monkeypatch.setenv("PASSWORD", f"{MARKER}-new")
    typed = build_secret_stack("typed", **{".dockerconfigjson": {"env": "PASSWORD"}})
    typed["spec"]["type"] = "kubernetes.io/dockerconfigjson"
    mistyped = build_document("v1", "Secret", "mistyped", stringData={"a": [MARKER]})
    invalid = [
        *(valid[0], build_podinfo_stack("p", secret=f"{MARKER}-new"), typed),
        immutable | {"stringData": {"a": f"{MARKER}-new"}},
        create_local_chart_stack(harness.directory, "mistyped", [mistyped]),
        build_console_stack(harness.sandbox, token={"env": "PASSWORD"}),
    ]
    harness.sandbox.console.faults.inject_fault(
        "error", message=f"bad token {MARKER}-new", times=None
    )
    results += [harness.run_plan(*invalid, code=1), failed := harness.run_apply(*invalid, code=1)]
    blocked = [key for key, step in failed.steps.items() if step["state"] == "blocked"]
    assert len(blocked) == 4, blocked

    stored = harness.api.get_object(*INVENTORY_REF)["binaryData"]["steps.gz"]
    metadata = [secret["metadata"] for secret in harness.api.list_objects("v1", "Secret")]
    outputs = [result.stdout + result.stderr for result in results] + [
        str(harness.list_helm_invocations()),
        json.dumps(metadata),
    ]
    outputs.append(gzip.decompress(base64.b64decode(stored)).decode())
    tokens = harness.sandbox.console.token, harness.sandbox.console.clusters[0].deploy_token
    for text in (MARKER, base64.b64encode(MARKER.encode()).decode()[:16], key, *tokens):
        assert not [output for output in outputs if text in output]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_leaves_no_helm_process_lease_or_file(harness, tmp_path, signal_number):
    use_client_certificate(harness)
    name = signal_number.name.lower()
    harness.sandbox.delays.pod = 60
    process = harness.start_process(
        "apply", build_podinfo_stack(name, hook=True), TMPDIR=str(tmp_path)
    )
    wait_until(lambda: harness.api.get_object("batch/v1", "Job", f"{name}-hook", "default"))
    process.send_signal(signal_number)
    _, errors = process.communicate(timeout=20)
    assert process.returncode != 0
    assert "Traceback" not in errors
    with pytest.raises(ProcessLookupError):
        os.kill(harness.list_helm_invocations()[-1][0], 0)
    assert (harness.api.get_object(*LEASE_REF), list(tmp_path.iterdir())) == (None, [])
    harness.clear_faults()
    harness.run_apply(build_podinfo_stack(name))


@pytest.mark.skipif(sys.platform != "linux", reason="anonymous key files need /proc")
def test_client_key_is_in_no_temporary_file_while_helm_runs(harness, tmp_path):
    key_line = use_client_certificate(harness)
    encoded_key = base64.b64encode(harness.cluster.certificates.key.read_bytes())
    harness.sandbox.delays.pod = 60
    process = harness.start_process(
        "apply", build_podinfo_stack("running", hook=True), TMPDIR=str(tmp_path)
    )
    try:
        wait_until(lambda: harness.api.get_object("batch/v1", "Job", "running-hook", "default"))
        content = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    finally:
        process.terminate()
        process.communicate(timeout=20)
    assert content
    assert key_line.encode() not in content
    assert encoded_key not in content


def test_default_kubeconfig_is_used_and_context_is_printed_first(harness, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(harness.cluster.kubeconfig))
    documents = harness.write_documents([build_config_map("default-context")])
    for arguments, expected_exit_code in ((["plan"], 3), (["apply"], 0), (["remove", "--yes"], 0)):
        result = run_crossboot(*arguments, documents)
        assert result.exit_code == expected_exit_code, result
        assert result.stderr.startswith(f"Using context sandbox ({harness.cluster.endpoint})\n")


@pytest.mark.parametrize("command", ["--help", "validate", "render"])
def test_offline_command_does_not_import_kubernetes_package(tmp_path, command):
    document = tmp_path / "stack.yaml"
    document.write_text(json.dumps(build_podinfo_stack("offline")))
    code = "from crossboot_cli.main import main; main()"
    arguments = [sys.executable, "-X", "importtime", "-c", code, command, document]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "crossboot_cli.main" in modules
    assert "kubernetes" not in modules


def test_zero_byte_file_is_rejected_only_if_a_step_would_be_pruned(harness):
    retained, generated = build_config_map("retained"), build_config_map("generated")
    empty_file = harness.directory / "generated.yaml"
    empty_file.write_text("")
    harness.run_prune(retained, generated, empty_file)
    harness.run_apply(retained, empty_file)

    with harness.assert_no_writes():
        planned = harness.run_plan(retained, empty_file, "--prune", code=2)
        applied = harness.run_prune(retained, empty_file, code=2)

    expected = "generated.yaml: has zero bytes, and ConfigMap/generated would be pruned"
    assert expected in planned.stderr and expected in applied.stderr
    empty_file.write_text("# Intentionally empty.\n")
    assert (
        harness.run_prune(retained, empty_file).steps["ConfigMap/generated"]["action"] == "deleted"
    )


def build_crd(kind, scope):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object"}}
    spec = {
        "group": "scopes.example",
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    name = f"{plural}.scopes.example"
    return build_document("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def test_namespace_option_takes_scope_of_custom_kinds_from_discovery(harness):
    objects = [build_document("scopes.example/v1", kind, "a") for kind in ("Local", "Global")]
    with harness.assert_no_writes():
        rejected = harness.run_apply(*objects, "--namespace", "kube-public", code=2)
    assert "the scope of Local is unknown" in rejected.stderr
    harness.run_apply(build_crd("Local", "Namespaced"), build_crd("Global", "Cluster"))

    applied = harness.run_apply(*objects, "--namespace", "kube-public")

    assert set(applied.steps) == {"Local.scopes.example/kube-public/a", "Global.scopes.example/a"}
    assert harness.api.get_object("scopes.example/v1", "Local", "a", "kube-public")
    harness.run_remove(*objects, "--namespace", "kube-public")
    assert not harness.api.get_object("scopes.example/v1", "Local", "a", "kube-public")


def test_context_namespace_requires_the_option_for_objects_without_a_namespace(harness):
    use_client_certificate(harness)
    kubeconfig = yaml.safe_load(harness.kubeconfig.read_text())
    kubeconfig["contexts"][0]["context"]["namespace"] = "delivery"
    harness.kubeconfig.write_text(json.dumps(kubeconfig))
    config_map = build_config_map("implicit", namespace=None)

    with harness.assert_no_writes():
        rejected = harness.run_apply(config_map, code=2)

    assert "metadata.namespace: is not set" in rejected.stderr
    assert "--namespace delivery" in rejected.stderr
    harness.run_plan(build_config_map("explicit"), build_document("v1", "Namespace", "delivery"))
    assert set(harness.run_apply(config_map, "-n", "default").steps) == {"ConfigMap/implicit"}
