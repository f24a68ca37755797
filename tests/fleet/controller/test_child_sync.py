"""A fleet keeps the records of a hub's children in sync with its managed resources."""

import json
import time
from dataclasses import replace

import pytest

from crossboot.fleet.admin.commands import FleetCommands
from crossboot.fleet.admin.fleet_client import FleetClient
from tests.support.hub import (
    AKS_CLUSTER_KIND,
    EKS_CLUSTER_KIND,
    FakeHub,
    build_cluster_claim,
    build_cluster_registration,
    build_console_stack,
    build_crossboot_document,
    build_crossplane_stacks,
    build_kubeconfig,
    build_setting_config_map,
    create_aws_secret,
    find_console_cluster,
    get_child_outcome,
    get_child_phases,
    get_child_statuses,
    get_secret_data,
    get_setting_value,
    run_sweep,
    write_hub_fleet,
)
from tests.support.polling import wait_until

soak = pytest.mark.soak
ORPHAN_POLICIES = ["Observe", "Create", "Update"]
AKS_GROUP = AKS_CLUSTER_KIND[0].partition("/")[0]


@pytest.fixture
def hub(sandbox):
    return FakeHub(sandbox.create_cluster("hub", compute="nodes", node_count=0))


@pytest.fixture
def publish_fleet(fleet, tmp_path):
    def write_and_publish(documents_by_namespace, hub_documents=(), **options):
        hub_documents = [build_setting_config_map("hub"), *hub_documents]
        return fleet.publish_directory(
            write_hub_fleet(tmp_path / "fleet", hub_documents, documents_by_namespace, **options)
        )

    return write_and_publish


# `run_crossboot` replaces the process's environment and streams, so while a run is in progress
# these functions use FleetClient instead.


def wait_for_reason(name, reason):
    """Return the status of the cluster `name` once it has `reason`."""
    client = FleetClient("crossboot", None)

    def find_status():
        time.sleep(0.2)
        status = client.get_record(name).status
        return status if status.reason == reason else None

    return wait_until(find_status)


def request_retry(name):
    client = FleetClient("crossboot", None)
    commands = FleetCommands(client.installation, client.load_snapshot())
    commands.retry_cluster(client.get_record(name))
    commands.request_sweep()


def expire_drift_interval(name):
    client = FleetClient("crossboot", None)
    record = client.get_record(name)
    assert 3000 < record.lease.due_at - record.status.checked_at < 3700

    def advance_due_time(current):
        return replace(current, lease=replace(current.lease, due_at=current.lease.due_at - 3700))

    client.installation.table.update_record(record, advance_due_time)


def test_child_is_detached_only_after_observed_deletion(fleet, sandbox, hub, publish_fleet):
    publish_fleet({"a": [build_console_stack(sandbox)]})
    child = sandbox.create_cluster("web", eks=False)
    hub.add_managed_resource(AKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child))
    # One sweep must suffice, since only one is certain to finish within two minutes.
    run_sweep(fleet)
    assert get_child_outcome(fleet, "a/web") == ("Ready", None)
    record = find_console_cluster(sandbox, child)
    assert record.healthy

    hub.cluster.disable_endpoint("refuse")
    request_retry("web")
    wait_for_reason("web", "Unreachable")
    wait_for_reason("hub", "Unreachable")
    hub.cluster.restore_endpoint()
    request_retry("hub")

    hub.api.delete_object("v1", "Secret", "web", "a")
    request_retry("web")
    assert "Secret/a/web" in wait_for_reason("web", "ChildNotReady").message
    hub.apply_secret("a", "web", kubeconfig=build_kubeconfig(child))
    request_retry("web")
    fleet.deployment.wait_until_idle()
    assert get_child_outcome(fleet, "a/web") == ("Ready", None)

    hub.api.patch_object(
        *AKS_CLUSTER_KIND, "web", "a", {"spec": {"managementPolicies": ORPHAN_POLICIES}}
    )
    hub.start_deletion(AKS_CLUSTER_KIND, "web", "a")
    run_sweep(fleet)
    hub.finish_deletion(AKS_CLUSTER_KIND, "web", "a")
    run_sweep(fleet)
    assert get_child_outcome(fleet, "a/web") == ("Blocked", "ChildVanished")
    assert find_console_cluster(sandbox, child) is record

    hub.add_managed_resource(AKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child))
    run_sweep(fleet)
    assert get_child_outcome(fleet, "a/web") == ("Ready", None)
    assert find_console_cluster(sandbox, child) is record

    hub.start_deletion(AKS_CLUSTER_KIND, "web", "a")
    fleet.deployment.send_sweep_event()
    wait_for_reason("web", "ChildNotReady")
    assert sandbox.console.clusters == [record]
    child.delete_cluster()
    hub.finish_deletion(AKS_CLUSTER_KIND, "web", "a")
    run_sweep(fleet)
    assert get_child_outcome(fleet, "a/web") == ("Removed", None)
    assert not sandbox.console.clusters


@soak
def test_failed_listing_keeps_console_record_until_let_go_gone(fleet, sandbox, hub, publish_fleet):
    child = sandbox.create_cluster("web", eks=False)
    hub.add_managed_resource(AKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child))
    publish_fleet({"a": [build_console_stack(sandbox)]})
    record = find_console_cluster(sandbox, child)

    # Stored objects cannot be converted to this version, so every list of the kind fails.
    crd = (
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"kubernetesclusters.{AKS_GROUP}",
    )
    [stored_version] = hub.api.get_object(*crd)["spec"]["versions"]
    service = {"namespace": "default", "name": "absent"}
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}}
    unconvertible_spec = {
        "versions": [stored_version, stored_version | {"name": "v1", "storage": False}],
        "conversion": {"strategy": "Webhook", "webhook": webhook},
    }
    hub.api.patch_object(*crd, None, {"spec": unconvertible_spec})
    wait_until(
        lambda: '/v1"' in hub.api.send_request("GET", f"/apis/{AKS_GROUP}", {}).data.decode()
    )
    fleet.deployment.send_sweep_event()
    wait_for_reason("hub", "Unavailable")
    assert get_child_outcome(fleet, "a/web") == ("Ready", None)

    # Uninstalling the provider deletes the CRD like this.
    hub.api.patch_object(
        *crd,
        None,
        {
            "spec": {
                "versions": [stored_version],
                "conversion": {"strategy": "None", "webhook": None},
            }
        },
    )
    hub.api.delete_object(*crd)
    wait_until(lambda: not hub.api.get_object(*crd))
    request_retry("hub")
    fleet.deployment.wait_until_idle()
    assert get_child_outcome(fleet, "a/web") == ("Blocked", "ChildVanished")
    assert sandbox.console.clusters == [record]

    assert fleet.run_and_wait("let-go", "web", "--gone", "--yes").exit_code == 0
    assert get_child_outcome(fleet, "a/web") == ("Removed", None)
    assert not sandbox.console.clusters


@soak
def test_tenant_cannot_access_cluster_or_profile_of_another_namespace(
    fleet, sandbox, hub, publish_fleet
):
    cluster_a, cluster_b = (
        sandbox.create_cluster(name, eks=False, node_count=0) for name in ("web-a", "web-b")
    )
    secret = build_crossboot_document(
        "SecretStack",
        "key",
        namespace="default",
        data={"key": create_aws_secret(sandbox, "crossboot/a", "only-for-a")},
    )
    publish_fleet({"a": [secret], "b": [build_setting_config_map("b")]})

    # Before tenant a has a resource, tenant b refers to its server and to its Secret.
    hub.apply_secret("a", "web-a", kubeconfig=build_kubeconfig(cluster_a))
    hub.add_managed_resource(
        AKS_CLUSTER_KIND, "names-server", "b", build_kubeconfig(cluster_a, "guessed")
    )
    hub.add_managed_resource(
        AKS_CLUSTER_KIND,
        "names-secret",
        "b",
        writeConnectionSecretToRef={"name": "web-a", "namespace": "a"},
    )
    labels = {"labels": {"namespace": "a", "crossplane.io/claim-namespace": "a"}}
    hub.add_managed_resource(
        AKS_CLUSTER_KIND, "web-b", "b", build_kubeconfig(cluster_b), metadata=labels
    )
    hub.add_managed_resource(AKS_CLUSTER_KIND, "unmatched", "c", build_kubeconfig(cluster_a))
    run_sweep(fleet)
    hub.add_managed_resource(AKS_CLUSTER_KIND, "web-a", "a", build_kubeconfig(cluster_a))
    run_sweep(fleet)

    statuses = {
        name: (status["profile"], status["reason"])
        for name, status in get_child_statuses(fleet).items()
    }
    assert statuses == {
        "a/web-a": ("a", None),
        "b/web-b": ("b", None),
        "b/names-server": (None, "AccessPending"),
        "b/names-secret": (None, "ChildNotReady"),
        "c/unmatched": (None, "Unmatched"),
    }
    assert (get_secret_data(cluster_a, "default", "key"), get_setting_value(cluster_a, "b")) == (
        {"key": "only-for-a"},
        None,
    )
    assert (get_secret_data(cluster_b, "default", "key"), get_setting_value(cluster_b, "b")) == (
        None,
        "1",
    )

    # Replacing the kubeconfig does not apply the profile to another cluster.
    hub.apply_secret("a", "web-a", kubeconfig=build_kubeconfig(cluster_b))
    fleet.run_and_wait("retry", "web-a")
    assert get_child_outcome(fleet, "a/web-a") == ("Blocked", "ChildVanished")
    assert get_secret_data(cluster_b, "default", "key") is None


def test_cluster_discovered_twice_has_one_record(fleet, sandbox, hub, publish_fleet):
    eks = sandbox.create_cluster("eks", compute="nodes", node_count=0)
    other = sandbox.create_cluster("other", eks=False, node_count=0)
    publish_fleet({"a": [build_setting_config_map("a")]})
    assert get_child_outcome(fleet, "eks") == ("Waiting", "Unmatched")

    at_provider = {"arn": eks.eks.arn, "endpoint": eks.endpoint}
    hub.add_managed_resource(
        EKS_CLUSTER_KIND, "forged-arn", "a", build_kubeconfig(other), at_provider
    )
    hub.add_managed_resource(
        EKS_CLUSTER_KIND, "hub", "a", build_kubeconfig(hub.cluster), {"arn": hub.cluster.eks.arn}
    )
    run_sweep(fleet)
    assert get_child_outcome(fleet, "eks") == ("Waiting", "Unmatched")
    assert get_child_statuses(fleet)["a/forged-arn"]["account"] is None
    assert (get_setting_value(other, "a"), get_setting_value(eks, "a")) == ("1", None)

    hub.add_managed_resource(EKS_CLUSTER_KIND, "eks", "a", build_kubeconfig(eks), at_provider)
    hub.add_managed_resource(EKS_CLUSTER_KIND, "eks-again", "a", build_kubeconfig(eks), at_provider)
    alias_kubeconfig = json.loads(build_kubeconfig(other).replace("127.0.0.1", "localhost"))
    alias_kubeconfig["clusters"][0]["cluster"]["tls-server-name"] = "127.0.0.1"
    hub.add_managed_resource(AKS_CLUSTER_KIND, "other-again", "a", json.dumps(alias_kubeconfig))
    run_sweep(fleet)
    statuses = get_child_statuses(fleet)
    assert get_child_phases(fleet) == {
        "eks": "Ready",
        "a/forged-arn": "Ready",
    }
    assert (statuses["eks"]["key"], statuses["eks"]["hub"]) == (eks.eks.arn, hub.cluster.eks.arn)
    assert (get_setting_value(eks, "a"), get_setting_value(hub.cluster, "a")) == ("1", None)


@soak
def test_child_keeps_console_record_when_its_arn_is_verified_later(
    fleet, sandbox, hub, publish_fleet
):
    child = sandbox.create_cluster("web", compute="nodes", authentication_mode="CONFIG_MAP")
    hub.add_managed_resource(EKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child))
    publish_fleet({"a": [build_console_stack(sandbox), build_setting_config_map("a")]})
    record = find_console_cluster(sandbox, child)

    hub.add_managed_resource(
        EKS_CLUSTER_KIND,
        "web",
        "a",
        build_kubeconfig(child),
        {"arn": child.eks.arn, "endpoint": child.endpoint},
    )
    run_sweep(fleet)
    assert (get_child_outcome(fleet, "web"), get_child_outcome(fleet, "a/web")) == (
        ("Ready", None),
        ("Removed", None),
    )
    assert sandbox.console.clusters == [record]

    # Without access entries the kubeconfig is still used, so it must name the EKS endpoint.
    other = sandbox.create_cluster("other", eks=False, node_count=0)
    hub.apply_secret("a", "web", kubeconfig=build_kubeconfig(other))
    fleet.run_and_wait("retry", "web")
    assert get_child_outcome(fleet, "web") == ("Blocked", "UnsafeKubeconfig")
    assert not other.list_writes()


@soak
def test_replacement_resource_must_be_in_the_same_namespace(fleet, sandbox, hub, publish_fleet):
    child = sandbox.create_cluster("web", eks=False, node_count=0)
    hub.add_managed_resource(AKS_CLUSTER_KIND, "first", "a", build_kubeconfig(child))
    publish_fleet({"a": [build_setting_config_map("a")], "b": [build_setting_config_map("b")]})
    hub.add_managed_resource(AKS_CLUSTER_KIND, "other-tenant", "b", build_kubeconfig(child))
    hub.api.delete_object(*AKS_CLUSTER_KIND, "first", "a")
    run_sweep(fleet)
    assert get_child_outcome(fleet, "a/first") == ("Blocked", "ChildVanished")

    hub.add_managed_resource(AKS_CLUSTER_KIND, "second", "a", build_kubeconfig(child))
    run_sweep(fleet)
    assert get_child_phases(fleet) == {"a/first": "Ready"}
    assert (get_setting_value(child, "a"), get_setting_value(child, "b")) == ("1", None)


@soak
def test_children_get_waves_drift_checks_and_removal(fleet, sandbox, hub, publish_fleet):
    early, late = (
        sandbox.create_cluster(name, eks=False, node_count=0) for name in ("early", "late")
    )
    hub.add_managed_resource(
        AKS_CLUSTER_KIND,
        "early",
        "a",
        build_kubeconfig(early),
        metadata={"labels": {"ring": "canary"}},
    )
    hub.add_managed_resource(AKS_CLUSTER_KIND, "late", "a", build_kubeconfig(late))
    rollout = {"waves": [{"name": "canary", "match": {"tags": {"ring": "canary"}}}], "soak": "1h"}
    publish_fleet(
        {"a": [build_setting_config_map("v", "1"), build_setting_config_map("old")]},
        rollout=rollout,
    )

    publish_fleet({"a": [build_setting_config_map("v", "2")]}, rollout=rollout)
    run_sweep(fleet)
    assert (get_setting_value(early, "v"), get_setting_value(early, "old")) == ("2", None)
    assert (get_setting_value(late, "v"), get_setting_value(late, "old")) == ("1", "1")

    early.api.patch_object("v1", "ConfigMap", "v", "default", {"data": {"value": "edited"}})
    run_sweep(fleet)
    assert get_setting_value(early, "v") == "edited"
    expire_drift_interval("early")
    run_sweep(fleet)
    assert get_setting_value(early, "v") == "2"

    assert fleet.run_and_wait("let-go", "late", "--remove", "--yes").exit_code == 0
    hub.api.patch_object(
        *AKS_CLUSTER_KIND, "late", "a", {"metadata": {"labels": {"any": "change"}}}
    )
    run_sweep(fleet)
    assert (get_child_outcome(fleet, "a/late"), get_setting_value(late, "v")) == (
        ("Removed", None),
        None,
    )


@soak
def test_child_in_hub_documents_keeps_stable_revision_until_its_wave_opens(
    fleet, sandbox, hub, publish_fleet
):
    hub.cluster.add_nodes()
    hub.apply_secret("a", "console", token=sandbox.console.token)
    documents = [
        build_console_stack(sandbox),
        build_cluster_registration(AKS_CLUSTER_KIND, "web", "a"),
    ]
    rollout = {"waves": [{"name": "hubs", "match": {"names": ["hub"]}}], "soak": "1h"}
    other = sandbox.create_cluster("other", eks=False, node_count=0)
    hub.add_managed_resource(AKS_CLUSTER_KIND, "other", "a", build_kubeconfig(other))
    for version in "12":
        publish_fleet(
            {"a": [build_setting_config_map("v", version)]},
            hub_documents=documents,
            rollout=rollout,
        )

    child = sandbox.create_cluster("web", eks=False)
    hub.add_managed_resource(AKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child))
    run_sweep(fleet)
    assert (get_setting_value(other, "v"), get_setting_value(child, "v")) == ("1", "1")
    assert find_console_cluster(sandbox, child).healthy


@soak
def test_500_children_are_listed_once_per_sweep_with_pagination(fleet, sandbox, hub, publish_fleet):
    for index in range(500):
        hub.add_managed_resource(AKS_CLUSTER_KIND, f"idle-{index}", "unmatched")
    publish_fleet({"a": [build_setting_config_map("a")]})
    assert len(get_child_statuses(fleet)) == 500
    child = sandbox.create_cluster("web", eks=False, node_count=0)

    list_count, call_count = hub.count_list_requests(AKS_GROUP), len(sandbox.aws.calls)
    run_sweep(fleet)
    assert hub.count_list_requests(AKS_GROUP) - list_count == 2
    assert len(sandbox.aws.calls) - call_count < 100

    hub.add_managed_resource(AKS_CLUSTER_KIND, "web", "a", build_kubeconfig(child))
    list_count = hub.count_list_requests(AKS_GROUP)
    run_sweep(fleet)
    assert get_setting_value(child, "a") == "1"
    assert hub.count_list_requests(AKS_GROUP) - list_count == 3


@soak
def test_claim_does_not_apply_to_unmanaged_resource_with_the_same_name(
    fleet, sandbox, hub, publish_fleet
):
    child = sandbox.create_cluster("web", eks=False, node_count=0)
    # Without a ProviderConfig, the provider that the hub installs leaves the resource Ready.
    config_ref = {"kind": "ClusterProviderConfig", "name": "absent"}
    hub.add_managed_resource(
        AKS_CLUSTER_KIND, "orders", "teams", build_kubeconfig(child), providerConfigRef=config_ref
    )
    claim = build_cluster_claim("azure")
    del claim["spec"]["parameters"]["apps"]
    hub.cluster.add_nodes()
    publish_fleet({}, hub_documents=[*build_crossplane_stacks(sandbox, "azure"), claim])
    assert fleet.get_status("hub")["reason"] == "NotOurs"
    assert get_child_outcome(fleet, "teams/orders") == ("Waiting", "Unmatched")
    assert not child.list_writes()


@soak
def test_removing_plural_crossplane_cluster_detaches_child_from_console(
    fleet, sandbox, hub, publish_fleet
):
    child, legacy_kind = (
        sandbox.create_cluster("web", eks=False),
        ("container.gcp.upbound.io/v1beta1", "Cluster"),
    )
    hub.apply_secret("team", "console", token=sandbox.console.token)
    hub.apply_secret("team", "connection", kubeconfig=build_kubeconfig(child, ""))
    child.token_authenticator = sandbox.google.authenticate_token
    address = child.endpoint.removeprefix("https://")
    sandbox.google.gke.add_cluster(
        "sandbox", "us-east1", "web", address, child.certificates.ca.read_text()
    )
    hub.add_managed_resource(
        legacy_kind,
        "web",
        None,
        forProvider={"location": "us-east1"},
        publishConnectionDetailsTo={"name": "connection"},
    )
    hub.cluster.add_nodes()
    key = {
        "googleServiceAccountKey": create_aws_secret(
            sandbox, "crossboot/google", sandbox.google_key
        )
    }

    publish_fleet(
        {},
        hub_documents=[
            build_console_stack(sandbox),
            build_cluster_registration(legacy_kind, "web", "team"),
        ],
        **key,
    )
    assert get_child_outcome(fleet, "web") == ("Ready", None)
    assert find_console_cluster(sandbox, child) is sandbox.console.get_cluster("web")
    assert find_console_cluster(sandbox, child).healthy

    publish_fleet({}, hub_documents=[build_console_stack(sandbox)], **key)
    assert find_console_cluster(sandbox, child) is None
    assert find_console_cluster(sandbox, hub.cluster)
