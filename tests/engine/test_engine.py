"""Test the inventory, ownership, pruning, drift checks and the Lease in one shared cluster."""

import base64
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from crossboot.engine.scheduler import Timeouts
from crossboot.errors import PermanentError
from crossboot.steps.context import Overrides
from crossboot_sandbox.console.records import Binding
from tests.support.cluster_objects import (
    install_chart,
)
from tests.support.documents import (
    build_config_map,
    build_document,
    build_podinfo_stack,
)
from tests.support.harness import (
    INVENTORY_REF,
    LEASE_REF,
)
from tests.support.polling import wait_until

FLEET_OWNER = "the fleet acme"


def put_inventory(harness, entries, version="1"):
    encoded_entries = base64.b64encode(gzip.compress(json.dumps(entries).encode())).decode()
    fields = {
        "data": {"format": version, "owner": "local"},
        "binaryData": {"steps.gz": encoded_entries},
    }
    harness.api.apply_object(build_document(*INVENTORY_REF, **fields))


def test_every_step_kind_in_a_format_1_inventory_can_be_removed(harness):
    """Existing clusters store exactly this data. Never edit it; add a test for a new format."""
    eks, console, eks_client = (
        harness.cluster.eks,
        harness.sandbox.console,
        harness.sandbox.aws.get_client("eks"),
    )
    arn = "arn:aws:eks:eu-west-1:111122223333:cluster/dev-1"
    created = eks.created_at.isoformat(timespec="milliseconds")
    ownership_tags = {"crossboot:cluster": arn, "crossboot:created": created}
    tags = [{"Key": key, "Value": value} for key, value in ownership_tags.items()]
    trust = {
        "Effect": "Allow",
        "Action": "sts:*",
        "Principal": {"Service": "pods.eks.amazonaws.com"},
    }
    role = harness.iam.create_role(
        RoleName="old",
        Path="/crossboot/",
        Tags=tags,
        AssumeRolePolicyDocument=json.dumps({"Statement": [trust]}),
    )["Role"]
    harness.iam.create_open_id_connect_provider(Url=eks.issuer, ClientIDList=["a"], Tags=tags)
    eks_client.create_addon(
        clusterName="dev-1", addonName="eks-pod-identity-agent", tags=ownership_tags
    )
    eks_client.create_pod_identity_association(
        clusterName="dev-1",
        namespace="a",
        serviceAccount="b",
        roleArn=role["Arn"],
        tags=ownership_tags,
    )
    uid = harness.get_object("Namespace", "kube-system")["metadata"]["uid"]
    record = console.add_cluster("old", tags={"crossboot-cluster": uid})
    record.project.write_bindings.append(Binding(console.service_account.id))
    metadata = {"annotations": {"crossboot/step": "ConfigMap/old"}}
    harness.api.apply_object(build_document("v1", "ConfigMap", "old", metadata=metadata))
    install_chart(harness.sandbox, harness.cluster, "podinfo", "default", name="old")
    install_chart(
        harness.sandbox, harness.cluster, "podinfo", "plrl-deploy-operator", name="deploy-operator"
    )
    for helm_secret in harness.api.list_objects("v1", "Secret", label_selector="owner=helm"):
        harness.patch_object(helm_secret, {"metadata": {"labels": {"crossboot/revision": "1"}}})
    console_step_id = f"ConsoleCluster/{console.url.removeprefix('http://')}"
    token = {"source": "secretsManager", "name": "plural/console-token"}
    target = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s", "namespace": "a"}}
    entries = {
        "ConfigMap/old": (
            "Object",
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "old"}},
        ),
        "Release/default/old": ("Release", {"name": "old", "namespace": "default"}),
        "IamRole/old": ("IamRole", {"name": "old", "cluster": arn}),
        "OidcProvider": ("OidcProvider", {"cluster": arn}),
        "Addon/eks-pod-identity-agent": (
            "Addon",
            {"cluster": arn, "name": "eks-pod-identity-agent"},
        ),
        "PodIdentity/a/b": (
            "PodIdentity",
            {"cluster": arn, "namespace": "a", "service_account": "b"},
        ),
        "PodCredentials/p": (
            "PodCredentials",
            {"provider": "p", "namespace": "a", "variable": "V"},
        ),
        "Prerequisite/Secret/a/s": ("Prerequisite", {"target": target}),
        console_step_id: ("ConsoleCluster", {"url": console.url, "handle": "old", "token": token}),
        "Agent": ("Agent", {}),
    }
    dependencies = {
        "Agent": [console_step_id],
        "PodIdentity/a/b": ["Addon/eks-pod-identity-agent", "IamRole/old"],
    }
    put_inventory(
        harness,
        {
            key: {"kind": kind, "identity": identity, "needs": dependencies.get(key, [])}
            for key, (kind, identity) in entries.items()
        },
    )

    assert harness.run_remove("--all", "--destroy", console_step_id).steps.keys() == entries.keys()
    assert (harness.list_roles(), eks.addons, eks.associations, console.clusters) == (
        [],
        {},
        {},
        [],
    )
    assert not harness.iam.list_open_id_connect_providers()["OpenIDConnectProviderList"]
    assert not harness.api.list_objects("v1", "Secret", label_selector="owner=helm")
    assert harness.get_object("ConfigMap", "old") is harness.api.get_object(*INVENTORY_REF) is None


@pytest.mark.parametrize(
    ("entries", "version", "reason"),
    [
        ({}, "2", "UnknownFormat"),
        ({"x": {"kind": "Later", "identity": {}, "needs": []}}, "1", "UnknownFormat"),
        ({"x": {"kind": "Object", "identity": {}, "needs": []}}, "1", "Invalid"),
        ({"x": {"kind": "Agent", "identity": {}, "needs": []}}, "1", "Invalid"),
        ({"x": 1}, "1", "Invalid"),
        ([], "1", "Invalid"),
    ],
)
def test_unreadable_inventory_blocks_removal_without_writes(harness, entries, version, reason):
    put_inventory(harness, entries, version)
    with harness.assert_no_writes():
        assert harness.run_remove("--all", code=1).json["reason"] == reason


def test_cli_cannot_write_to_a_fleet_cluster_until_ownership_is_transferred(harness):
    engine, steps = harness.create_engine(build_config_map("fleet"), owner=FLEET_OWNER)
    engine.apply_steps(steps)
    with harness.assert_no_writes():
        for result in (
            harness.run_apply(build_config_map("from-cli"), "--adopt", "*", code=1),
            harness.run_apply(build_config_map("from-cli"), "--prune", code=1),
            harness.run_remove("--all", code=1),
        ):
            assert result.json["reason"] == "OwnedElsewhere"
            assert FLEET_OWNER in result.json["message"]
        harness.run_plan(build_config_map("from-cli"))
    engine.transfer_to_local_owner()
    with pytest.raises(PermanentError, match="the command line"):
        engine.apply_steps(steps)
    harness.run_remove("--all")
    assert not harness.get_object("ConfigMap", "fleet")


def test_fleet_takes_ownership_when_it_adopts_the_inventory(harness):
    harness.run_apply(build_config_map("local"))
    engine, steps = harness.create_engine(build_config_map("local"), owner=FLEET_OWNER)
    engine.context.overrides = Overrides(adopt=("inventory",))
    assert engine.apply_steps(steps).phase == "Ready"
    assert harness.api.get_object(*INVENTORY_REF)["data"]["owner"] == FLEET_OWNER


def test_apply_prunes_only_with_the_prune_option_and_confirmation(harness):
    harness.run_apply(build_config_map("kept"), build_config_map("stale"))
    assert "ConfigMap/stale" in harness.run_apply(build_config_map("kept")).json["notes"][0]
    assert (
        harness.run_plan(build_config_map("kept"), "--prune").steps["ConfigMap/stale"]["action"]
        == "deleted"
    )
    with harness.assert_no_writes():
        for response in ("n\n", ""):
            result = harness.run_apply(build_config_map("kept"), "--prune", stdin=response, code=1)
            assert "ConfigMap/stale" in result.stderr
    harness.run_apply(build_config_map("kept"), "--prune", stdin="y\n")
    assert not harness.get_object("ConfigMap", "stale")
    assert harness.run_apply(build_config_map("kept")).json["notes"] == []


def test_prune_asks_for_confirmation_after_connection_retries(harness):
    harness.run_apply(build_config_map("kept"), build_config_map("stale"))
    harness.sandbox.aws.faults.inject_fault("bad_token", operation="DescribeCluster", times=2)
    assert (
        "ConfigMap/stale"
        in harness.run_apply(build_config_map("kept"), "--prune", stdin="n\n", code=1).stderr
    )
    assert harness.get_object("ConfigMap", "stale")


def test_nothing_is_pruned_until_all_desired_steps_are_ready(harness):
    harness.run_apply(build_config_map("old"))
    harness.run_prune(build_podinfo_stack("new", "9.9.9"), code=1)
    assert harness.get_object("ConfigMap", "old")


def test_remove_deletes_the_documents_steps_and_remove_all_deletes_the_rest(harness):
    harness.run_apply(build_config_map("first"))
    harness.run_apply(build_config_map("second"))
    with harness.assert_no_writes():
        harness.run_command("remove", build_config_map("first"), stdin="n\n", code=1)
    assert (
        harness.run_remove(build_config_map("first")).steps["ConfigMap/first"]["action"]
        == "deleted"
    )
    assert (
        harness.get_object("ConfigMap", "first"),
        bool(harness.get_object("ConfigMap", "second")),
    ) == (None, True)
    harness.run_remove("--all")
    assert (
        harness.get_object("ConfigMap", "second") is harness.api.get_object(*INVENTORY_REF) is None
    )


def test_inventory_entry_does_not_delete_an_unmanaged_object_with_the_same_name(harness):
    harness.run_apply(build_config_map("replaced"))
    harness.delete_object(build_config_map("replaced"))
    unmanaged_object = harness.api.apply_object(build_config_map("replaced"))
    harness.run_remove("--all")
    assert harness.get_object("ConfigMap", "replaced") == unmanaged_object


def test_drift_check_reports_drift_without_writing(harness):
    documents = build_config_map("c"), build_config_map("deleted"), build_podinfo_stack("c")
    harness.run_apply(*documents)
    with harness.assert_no_writes():
        assert harness.run_drift_check(*documents)["phase"] == "Ready"
    harness.patch_object(harness.get_object("ConfigMap", "c"), {"data": {"key": "edited"}})
    harness.delete_object(harness.get_object("ConfigMap", "deleted"))
    harness.delete_object(harness.get_object("Service", "c"))
    with harness.assert_no_writes():
        report = harness.run_drift_check(*documents)
    assert report["phase"] == "Blocked"
    assert [step["reason"] for step in report["steps"]] == ["Drifted"] * 3
    assert "data.key changed" in json.dumps(report)


def test_only_one_of_two_concurrent_applies_writes(harness):
    documents = build_podinfo_stack("twice"), build_config_map("twice")
    harness.sandbox.delays.pod = 1
    previous_helm_count = len(harness.list_helm_invocations())
    processes = [harness.start_process("apply", *documents) for _ in range(2)]
    reports = [json.loads(process.communicate()[0]) for process in processes]
    assert [report["phase"] for report in reports] == ["Ready"] * 2
    assert (
        len(harness.list_helm_invocations()) - previous_helm_count,
        harness.list_release_statuses("twice"),
    ) == (1, ["deployed"])
    assert [
        write.resource for write in harness.cluster.list_writes() if write.name == "twice"
    ].count("configmaps") == 1


def test_apply_waits_until_the_lease_of_another_holder_expires(harness):
    spec = {"holderIdentity": "other-holder", "leaseDurationSeconds": 600}
    lease = harness.api.apply_object(build_document(*LEASE_REF, spec=spec))
    with harness.assert_no_writes():
        report = harness.apply_until_reason("AnotherWriter", build_config_map("waiting"))
    assert (report["phase"], "other-holder" in report["message"]) == ("Waiting", True)
    harness.patch_object(lease, {"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})
    harness.run_apply(build_config_map("waiting"))


def test_losing_the_lease_stops_helm_and_does_not_delete_the_lease(harness):
    harness.sandbox.delays.pod = 60
    engine, steps = harness.create_engine(
        build_podinfo_stack("interrupted", hook=True),
        timeouts=Timeouts(lease_renew_interval_seconds=0.1),
    )
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(engine.apply_steps, steps)
        wait_until(lambda: harness.api.get_object("batch/v1", "Job", "interrupted-hook", "default"))
        harness.patch_object(
            build_document(*LEASE_REF), {"spec": {"holderIdentity": "other-holder"}}
        )
        assert report.result().reason == "HelmInterrupted"
    assert harness.api.get_object(*LEASE_REF)["spec"]["holderIdentity"] == "other-holder"
    assert not harness.get_object("Deployment", "interrupted")
