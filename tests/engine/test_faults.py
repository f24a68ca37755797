"""Test that crossboot recovers unattended from a crash at any write and from API failures."""

import random
import threading
from collections import Counter

import pytest

from crossboot.clients.kubernetes.client import KubernetesClient
from crossboot.clients.kubernetes.kubeconfig import load_user_kubeconfig
from crossboot.engine import inventory
from crossboot.engine.report import Phase
from crossboot.engine.scheduler import Timeouts
from tests.support.cluster_objects import PACKAGE_API_VERSION
from tests.support.crashes import build_call_id, is_lease_renewal, kill_helm, run_until_crash
from tests.support.documents import (
    SQS_POLICY_ARN,
    build_aws_provider_stack,
    build_config_map,
    build_console_stack,
    build_crossplane_stack,
    build_podinfo_stack,
    build_secret_stack,
)
from tests.support.fault_proxy import build_fault, start_fault_proxy
from tests.support.harness import INVENTORY_REF
from tests.support.polling import wait_until

TOKEN = {"secretsManager": "plural/console-token"}
SNAPSHOT_KINDS = {
    "v1": ["ConfigMap", "Secret", "Service", "ServiceAccount"],
    "apps/v1": ["Deployment"],
    "rbac.authorization.k8s.io/v1": ["ClusterRole", "ClusterRoleBinding"],
    PACKAGE_API_VERSION: ["Provider"],
    f"{PACKAGE_API_VERSION}beta1": ["DeploymentRuntimeConfig"],
    "aws.m.upbound.io/v1beta1": ["ProviderConfig", "ClusterProviderConfig"],
}
TRANSIENT_FAULTS = ["throttle", "server_error", "hang", "bad_token"]


def build_scenarios(sandbox):
    """Return, per scenario name, the documents to install and the documents to upgrade to."""
    statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}
    policies = {"read": {"Version": "2012-10-17", "Statement": [statement]}}
    return {
        "chart": (
            [build_podinfo_stack("web", "6.7.0"), build_config_map("stale")],
            [build_podinfo_stack("web", secret="text"), build_secret_stack("token", value=TOKEN)],
        ),
        "console": (
            [build_console_stack(sandbox, tags={"a": "1"})],
            [build_console_stack(sandbox, handle="renamed")],
        ),
        "aws": (
            [build_aws_provider_stack(version="v2.6.0")],
            [build_aws_provider_stack(policyArns=[SQS_POLICY_ARN], inlinePolicies=policies)],
        ),
        "crossplane": ([build_crossplane_stack("2.1.4")], [build_crossplane_stack("2.2.0")]),
    }


@pytest.fixture(scope="module")
def harness(module_harness):
    module_harness.create_unmanaged_namespaces("crossplane-system", "plrl-deploy-operator")
    return module_harness


@pytest.fixture
def scenario(harness, request):
    if request.param == "aws":
        harness.run_apply(build_crossplane_stack())
        harness.reset_state()
    yield Scenario(harness, *build_scenarios(harness.sandbox)[request.param])
    if request.param == "aws":
        harness.run_remove(build_crossplane_stack())


class Scenario:
    """Install one set of documents, upgrade to a second set, and remove that."""

    PHASES = ("install", "upgrade", "removal")

    def __init__(self, harness, install_documents, upgrade_documents):
        self.harness = harness
        self.documents = {
            "install": install_documents,
            "upgrade": upgrade_documents,
            "removal": upgrade_documents,
        }

    def run_reconciliation(self, phase, on_start=lambda engine: None):
        engine, steps = self.harness.create_engine(
            *self.documents[phase], timeouts=Timeouts(idle_timeout_seconds=30)
        )
        on_start(engine)
        if phase == "removal":
            return engine.remove_steps(steps)
        return engine.apply_steps(steps, prune=True)

    def complete_phase(self, phase):
        """Assert that one reconciliation completes `phase`, and return a snapshot of the result."""
        report = self.run_reconciliation(phase)
        expected_phase = Phase.REMOVED if phase == "removal" else Phase.READY
        assert report.phase is expected_phase, report.message
        if phase == "removal":
            delete_chart_crds(self.harness)
        return capture_snapshot(self.harness)

    def record_baseline(self):
        """Run all phases without faults, and return the writes and the snapshot of each phase.

        A write is a pair of a call id and the index among the calls with that id.
        """
        writes, snapshots, calls = {}, {}, []
        for phase in self.PHASES:
            with start_fault_proxy(self.harness, lambda *call: calls.append(call)):
                self.complete_phase(phase)
            write_counts = Counter(
                build_call_id(system, call) for system, call, is_write in calls if is_write
            )
            writes[phase] = [
                (call_id, index)
                for call_id, count in write_counts.items()
                for index in range(count)
                if not is_lease_renewal(call_id)
            ]
            snapshots[phase] = capture_snapshot(self.harness)
            calls.clear()
        return writes, snapshots

    def simulate_crash(self, phase, write, after_call):
        """Crash `phase` at `write`, expire its Lease, and return whether `write` was reached."""
        return run_until_crash(
            self.harness,
            lambda on_start: self.run_reconciliation(phase, on_start),
            lambda call_ids: (call_ids[-1], call_ids.count(call_ids[-1]) - 1) == write,
            after_call=after_call,
        )


def delete_chart_crds(harness):
    """Delete the CRDs that an uninstall leaves, so that every install makes the same writes."""

    def list_crds():
        return harness.api.list_objects(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            label_selector="crossboot/release",
        )

    for crd in list_crds():
        harness.delete_object(crd)
    wait_until(lambda: not list_crds())


def capture_snapshot(harness):
    """Return the state of the cluster, AWS and Console, without values that vary between runs."""
    snapshot = {
        (kind, live["metadata"].get("namespace"), live["metadata"]["name"]): summarize_object(live)
        for api_version, kinds in SNAPSHOT_KINDS.items()
        for kind in kinds
        for live in harness.api.list_objects(api_version, kind)
        if not live["metadata"].get("ownerReferences") and live.get("type") != "helm.sh/release.v1"
    }
    helm_secrets = harness.api.list_objects("v1", "Secret", label_selector="owner=helm")
    for release in {secret["metadata"]["labels"]["name"] for secret in helm_secrets}:
        statuses = harness.list_release_statuses(release)
        nonterminal_statuses = [
            status for status in statuses[:-1] if status not in ("failed", "superseded")
        ]
        snapshot["release", release] = [*nonterminal_statuses, statuses[-1]]
    for role in harness.list_roles():
        inline_policies = harness.iam.list_role_policies(RoleName=role["RoleName"])["PolicyNames"]
        snapshot["role", role["Arn"]] = harness.list_attached_policies(role), inline_policies
    eks, console = harness.cluster.eks, harness.sandbox.console
    return snapshot | {
        "associations": [
            association.fields["roleArn"] for association in eks.associations.values()
        ],
        "addons": list(eks.addons),
        "records": [(record.handle, record.tags, record.healthy) for record in console.clusters],
        "inventory": harness.api.get_object(*INVENTORY_REF) and read_inventory_entries(harness),
    }


def read_inventory_entries(harness):
    kubernetes = KubernetesClient(load_user_kubeconfig(harness.cluster.kubeconfig))
    return inventory.read_inventory(kubernetes).entries


def summarize_object(live):
    containers = live.get("spec", {}).get("template", {}).get("spec", {}).get("containers", ())
    content = live.get("data", {}) if live["kind"] == "ConfigMap" else list(live.get("data", ()))
    images = [container["image"] for container in containers]
    return content, live.get("spec", {}).get("package"), images


def assert_recovery_from_crashes(scenario, select_crash_points):
    """Repeat `scenario`, crashing once per phase, until all selected crash points are tested."""
    writes, expected_snapshots = scenario.record_baseline()
    crash_points = {
        phase: select_crash_points(
            [(write, after_call) for write in phase_writes for after_call in (False, True)]
        )
        for phase, phase_writes in writes.items()
    }
    while any(crash_points.values()):
        for phase in scenario.PHASES:
            crash_point = crash_points[phase].pop() if crash_points[phase] else None
            if crash_point:
                has_crashed = scenario.simulate_crash(phase, *crash_point)
                assert has_crashed, f"{phase} never reached {crash_point}"
            snapshot = scenario.complete_phase(phase)
            assert snapshot == expected_snapshots[phase], f"{phase} crashed at {crash_point}"


@pytest.mark.parametrize("scenario", ["chart", "aws"], indirect=True)
def test_next_reconciliation_recovers_from_a_crash_at_sampled_writes(scenario):
    assert_recovery_from_crashes(scenario, lambda points: random.Random(7).sample(points, 1))


@pytest.mark.soak
@pytest.mark.parametrize("scenario", ["chart", "console", "aws"], indirect=True)
def test_next_reconciliation_recovers_from_a_crash_at_every_write(scenario):
    assert_recovery_from_crashes(scenario, list)


@pytest.mark.soak
@pytest.mark.parametrize("scenario", ["crossplane"], indirect=True)
def test_crossplane_release_recovers_from_a_crash_at_sampled_writes(scenario):
    """Test only a sample, because the release makes the same kinds of write as any chart."""
    assert_recovery_from_crashes(scenario, lambda points: random.Random(7).sample(points, 10))


@pytest.mark.parametrize(
    "phase", ["install", "upgrade", pytest.param("removal", marks=pytest.mark.soak)]
)
def test_killed_helm_process_is_recovered_within_the_same_command(harness, phase):
    statuses_at_kill = []
    if phase != "install":
        harness.run_apply(build_podinfo_stack("killed", "6.7.0", secret="text"))
    previous_helm_count = len(harness.list_helm_invocations())

    def kill_at_first_service_write(system, call, is_write):
        if system == "helm" and is_write and "/services/" in call and not statuses_at_kill:
            statuses_at_kill.append(harness.list_release_statuses("killed")[-1])
            kill_helm(harness, previous_helm_count)

    with start_fault_proxy(harness, kill_at_first_service_write):
        if phase != "removal":
            harness.run_apply(build_podinfo_stack("killed"))
            assert harness.list_release_statuses("killed")[-1] == "deployed"
            assert harness.get_object("Deployment", "killed")["status"]["availableReplicas"] == 1
        harness.run_remove(build_podinfo_stack("killed"))
    assert statuses_at_kill == ["uninstalling" if phase == "removal" else f"pending-{phase}"]
    assert not [key for key in capture_snapshot(harness) if "killed" in str(key)]


def run_with_faults(scenario, fault_kinds, fault_rates):
    """Run `scenario` while the first attempt of some calls fails, and count the faults per system.

    Half of the server errors and timeouts occur after the call has taken effect.
    """
    generator, attempted_calls, lock = random.Random(3), set(), threading.Lock()
    fault_counts = Counter()

    def select_fault(system, call, is_write):
        with lock:
            is_first_attempt = (system, call) not in attempted_calls
            attempted_calls.add((system, call))
            # A command rightly aborts if it is rejected repeatedly while it connects.
            is_connected = any("crossboot-inventory" in path for _, path in attempted_calls)
            should_fail = not fault_counts[system] or (
                is_connected and generator.random() < fault_rates[system]
            )
            if not (is_first_attempt and should_fail):
                return None
            fault_counts[system] += 1
            kind = generator.choice(fault_kinds)
            after_call = kind in ("server_error", "hang") and generator.random() < 0.5
            return build_fault(kind, after_call=after_call)

    harness = scenario.harness
    for phase in scenario.PHASES:
        documents = scenario.documents[phase]
        with start_fault_proxy(harness, select_fault):
            if phase == "removal":
                harness.run_remove(*documents, timeout=200)
            else:
                harness.run_prune(*documents, timeout=200)
        harness.run_plan(*documents, code=3 if phase == "removal" else 0)
    assert harness.list_roles() == []
    assert harness.sandbox.console.clusters == []
    assert harness.api.get_object(*INVENTORY_REF) is None
    return fault_counts


@pytest.mark.parametrize("scenario", ["console"], indirect=True)
def test_commands_succeed_despite_transient_faults_in_all_systems(scenario):
    fault_rates = {"kubernetes": 0.05, "helm": 0.02, "aws": 0, "console": 0.3}
    assert run_with_faults(scenario, TRANSIENT_FAULTS, fault_rates).keys() == fault_rates.keys()


@pytest.mark.soak
@pytest.mark.parametrize("fault_kind", TRANSIENT_FAULTS)
@pytest.mark.parametrize("scenario", ["chart", "aws"], indirect=True)
def test_commands_succeed_despite_every_kind_of_transient_fault(scenario, fault_kind):
    assert run_with_faults(scenario, [fault_kind], {"kubernetes": 0.2, "helm": 0.2, "aws": 0.4})
