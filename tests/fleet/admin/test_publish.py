"""`crossboot publish`, and the validation of a Fleet."""

import io
import json
import sys

import pytest

from crossboot_cli.main import main
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.support.cli import run_crossboot, write_yaml_files
from tests.support.fleet import MEMBER_ACCOUNT_ID, build_note_config_map, build_stack_document

SECRET_MARKER = "marker-7f3a9c1e5b"
PODINFO = {"repository": "https://charts.acme.example", "chart": "podinfo", "namespace": "web"}


def build_secret_stack(value):
    return build_stack_document("SecretStack", "key", namespace="web", data={"key": value})


def build_console_stack(token):
    return build_stack_document(
        "ConsoleStack", "console", url="https://console.acme.example", token=token
    )


def test_documents_with_an_inline_or_local_secret_are_rejected(simulated_fleet, tmp_path):
    (tmp_path / "key.txt").write_text(SECRET_MARKER)
    manifest = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "key", "namespace": "web"},
    }
    for document in (
        build_secret_stack(SECRET_MARKER),
        build_secret_stack({"env": "HOME"}),
        build_secret_stack({"file": str(tmp_path / "key.txt")}),
        build_console_stack({"env": "HOME"}),
        manifest | {"stringData": {"key": SECRET_MARKER}},
        {
            "apiVersion": "v1",
            "kind": "List",
            "items": [manifest | {"stringData": {"key": SECRET_MARKER}}],
        },
        build_stack_document(
            "ChartStack",
            "web",
            **PODINFO | {"repository": f"https://me:{SECRET_MARKER}@acme.example"},
        ),
    ):
        simulated_fleet.sandbox.aws.calls.clear()
        result = simulated_fleet.run_command(
            "publish", simulated_fleet.write_documents(document), "--yes"
        )
        assert result.exit_code == 2, result
        assert "stacks.yaml:1" in result.stderr, result
        assert SECRET_MARKER not in result.stderr + result.stdout
        assert not simulated_fleet.sandbox.aws.calls


def test_dry_run_shows_the_changes_per_cluster_and_writes_nothing(simulated_fleet):
    simulation = simulated_fleet.simulation
    simulation.add_member(MEMBER_ACCOUNT_ID)
    simulation.create_cluster("member", account=MEMBER_ACCOUNT_ID)
    simulated_fleet.enroll_clusters("a1")
    directory = simulated_fleet.write_version(
        2, accounts=[HOME_ACCOUNT, MEMBER_ACCOUNT_ID, "999999999999"]
    )
    simulated_fleet.sandbox.aws.calls.clear()
    result = simulated_fleet.run_checked("publish", directory, "--dry-run", "-o", "json")
    calls = simulated_fleet.sandbox.aws.calls
    assert {call.service for call in calls if call.is_write} == {"lambda"}
    assert not result.json["published"]
    assert {
        effect["name"]: (effect["effect"], effect.get("configured"))
        for effect in result.json["clusters"]
    } == {"a1": ("changed", ["App.simulation.example/web"]), "member": ("enrolled", None)}
    assert "999999999999 eu-west-1 could not be listed" in result.stderr


def test_dry_run_lists_created_changed_and_deleted_object_policies(simulated_fleet):
    def build_policy(name, **spec):
        return build_stack_document("ObjectPolicy", name, target={"kind": "Queue"}, **spec)

    simulated_fleet.simulation.create_cluster("a1")
    retained_documents = build_note_config_map("hello"), build_policy("retained", prune=False)
    simulated_fleet.publish_documents(
        *retained_documents,
        build_policy("changed", ignoreDifferences=["/spec/partitions"]),
        build_policy("deleted", prune=False),
    )
    directory = simulated_fleet.write_documents(
        *retained_documents,
        build_policy("changed", ignoreDifferences=["/spec/replicas"]),
        build_policy("created", prune=False),
    )
    result = simulated_fleet.run_checked("publish", directory, "--dry-run", "-o", "json")
    [effect] = result.json["clusters"]
    assert effect["effect"] == "changed"
    assert effect["created"] == ["ObjectPolicy/created"]
    assert effect["configured"] == ["ObjectPolicy/changed"]
    assert effect["deleted"] == ["ObjectPolicy/deleted"]


def test_unchanged_documents_create_no_revision_and_charts_stay_pinned(simulated_fleet):
    directory = simulated_fleet.write_documents(
        build_stack_document("ChartStack", "web", **PODINFO), build_note_config_map("hello")
    )
    first_outcome = simulated_fleet.publish_directory(directory)
    simulated_fleet.sandbox.charts.is_unavailable = True
    (directory / "stacks.yaml").write_text(
        "# A comment.\n" + (directory / "stacks.yaml").read_text()
    )
    assert simulated_fleet.publish_directory(directory) == first_outcome | {"published": False}
    assert simulated_fleet.publish_documents(
        build_stack_document("ChartStack", "web", **PODINFO), build_note_config_map("bye")
    )["published"]


def test_failed_upload_keeps_the_published_revision(simulated_fleet):
    simulated_fleet.enroll_clusters("a1")
    simulated_fleet.sandbox.aws.faults.inject_fault("error", operation="PutObject")
    result = simulated_fleet.run_and_wait("publish", simulated_fleet.write_version(2), "--yes")
    assert result.exit_code == 1
    assert simulated_fleet.get_rollout_status()["revision"] == simulated_fleet.first_revision


def test_publish_does_not_replace_a_revision_published_during_its_prompt(
    simulated_fleet, monkeypatch, capsys
):
    simulated_fleet.enroll_clusters("a1")

    class PublishingStdin(io.StringIO):
        def readline(self, *_):
            simulated_fleet.publish_version(3)
            return "y\n"

    directory = simulated_fleet.write_version(2)
    monkeypatch.setattr(sys, "stdin", PublishingStdin())
    monkeypatch.setattr(sys, "argv", ["crossboot", "publish", str(directory)])
    with simulated_fleet.use_operator_credentials(), pytest.raises(SystemExit) as exit_info:
        main()
    simulated_fleet.simulation.wait_until_idle()
    assert exit_info.value.code == 2
    assert "published meanwhile" in capsys.readouterr().err
    assert simulated_fleet.get_app_versions() == {"a1": 3}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"rollout": {"soak": 30}}, "spec.rollout.soak: must be a duration"),
        ({"rollout": {"soak": "-5m"}}, "spec.rollout.soak: must be a duration"),
        ({"rollout": {"concurrency": 0}}, "spec.rollout.concurrency"),
        ({"rollout": {"waves": [{"name": "a", "profiles": ["al"]}]}}, "unknown profile al"),
        ({"driftInterval": "5s"}, "spec.driftInterval"),
        ({"accounts": []}, "accounts or organizationalUnits is required"),
    ],
)
def test_invalid_fleet_is_rejected_with_the_field_path(tmp_path, spec, cause):
    profiles = [{"name": "all", "stacks": ["note.yaml"]}]
    fields = {"accounts": [HOME_ACCOUNT], "regions": ["eu-west-1"], "profiles": profiles} | spec
    fleet = json.dumps(build_stack_document("Fleet", "acme", **fields))
    result = run_crossboot(
        "validate",
        write_yaml_files(tmp_path, fleet=fleet, note=json.dumps(build_note_config_map("hello"))),
    )
    assert result.exit_code == 2, result
    assert cause in result.stderr, result


@pytest.mark.parametrize(
    ("hub_accounts", "hub", "exit_code"),
    [
        ([HOME_ACCOUNT], "hub", 0),
        ([HOME_ACCOUNT, MEMBER_ACCOUNT_ID], f"arn:aws:eks:eu-west-1:{HOME_ACCOUNT}:cluster/hub", 0),
        ([HOME_ACCOUNT, MEMBER_ACCOUNT_ID], "hub", 2),
        ([HOME_ACCOUNT, MEMBER_ACCOUNT_ID], "arn:aws:eks:*:cluster/hub", 2),
    ],
)
def test_secrets_reach_children_only_if_the_hub_account_is_unambiguous(
    tmp_path, hub_accounts, hub, exit_code
):
    profiles = [
        {"name": "child", "match": {"hubs": [hub], "namespaces": ["a"]}, "stacks": ["secret.yaml"]},
        {"name": "hub", "hub": True, "match": {"accounts": hub_accounts}, "stacks": ["note.yaml"]},
    ]
    fleet = build_stack_document(
        "Fleet",
        "a",
        accounts=[HOME_ACCOUNT, MEMBER_ACCOUNT_ID],
        regions=[HOME_REGION],
        profiles=profiles,
    )
    secret = build_stack_document(
        "SecretStack", "a", namespace="a", data={"key": {"ssm": "/crossboot/a"}}
    )
    files = {"fleet": fleet, "secret": secret, "note": build_note_config_map("hello")}
    result = run_crossboot(
        "validate",
        write_yaml_files(
            tmp_path, **{name: json.dumps(document) for name, document in files.items()}
        ),
    )
    assert result.exit_code == exit_code, result
    assert ("hubs by ARN" in result.stderr) == bool(exit_code), result
