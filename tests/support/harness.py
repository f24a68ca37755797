"""Run crossboot against one sandbox cluster, and inspect the result."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from unittest.mock import patch

from crossboot.clients.aws.session import AwsSession
from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.clients.secret_reader import SecretReader
from crossboot.cluster import ClusterInfo
from crossboot.engine.engine import Engine
from crossboot.steps.context import StepContext
from crossboot_cli.local.documents import LocalDocuments
from crossboot_cli.local.target import ClusterTarget
from tests.support.cli import run_crossboot

INVENTORY_REF = ("v1", "ConfigMap", "crossboot-inventory", "kube-system")
LEASE_REF = ("coordination.k8s.io/v1", "Lease", "crossboot", "kube-system")


@contextmanager
def create_harness(sandbox, **cluster_options):
    """Yield a harness in a reset `sandbox`, for use in a module-scoped fixture."""
    sandbox.reset_state()
    with patch.dict(os.environ, sandbox.subprocess_env, clear=True):
        yield ClusterHarness(sandbox, **cluster_options)
    sandbox.delete_clusters()
    assert not sandbox.controller_errors


class ClusterHarness:
    def __init__(self, sandbox, **cluster_options):
        self.sandbox, self.cluster = sandbox, sandbox.create_cluster(**cluster_options)
        self.api, self.directory = self.cluster.api, self.cluster.directory / "work"
        self.iam = sandbox.aws.get_client("iam")
        self.kubeconfig = None if self.cluster.eks else self.cluster.kubeconfig
        self.directory.mkdir()
        self._file_counter = count()
        self._helm_log = self.directory / "helm.log"
        self._helm_log.touch()
        helm_wrapper = self.directory / "helm"
        log, executable = (
            shlex.quote(str(self._helm_log)),
            shlex.quote(sandbox.env["CROSSBOOT_HELM"]),
        )
        helm_wrapper.write_text(f'#!/bin/sh\necho "$$ $*" >> {log}\nexec {executable} "$@"\n')
        helm_wrapper.chmod(0o755)
        os.environ["CROSSBOOT_HELM"] = str(helm_wrapper)

    def clear_faults(self):
        """Clear the faults and delays that a test has injected."""
        self.sandbox.aws.faults.clear_faults()
        self.sandbox.console.faults.clear_faults()
        self.sandbox.delays.__init__()

    def reset_state(self):
        """Clear the faults, and delete the inventory and the Lease. Applied objects remain."""
        self.clear_faults()
        self.api.delete_object(*INVENTORY_REF)
        self.api.delete_object(*LEASE_REF)

    def write_documents(self, documents):
        path = self.directory / f"documents-{next(self._file_counter)}.yaml"
        path.write_text("\n---\n".join(map(json.dumps, documents)))
        return path

    def build_arguments(self, command, inputs, timeout=90):
        """Return the CLI arguments for `inputs`, a mix of documents and options in any order."""
        documents = [value for value in inputs if isinstance(value, dict)]
        options = [str(value) for value in inputs if not isinstance(value, dict)]
        options += [str(self.write_documents(documents))] if documents else []
        options += ["--timeout", str(timeout)] if command != "plan" else []
        if self.kubeconfig is None:
            return [command, "--eks", self.cluster.name, *options]
        for name, value in self._cluster_options.items():
            options += [f"--{name}", value]
        return [command, "--kubeconfig", str(self.kubeconfig), *options]

    def run_command(self, command, *inputs, code=None, timeout=90, stdin="", output="json"):
        result = run_crossboot(
            *self.build_arguments(command, inputs, timeout), "-o", output, stdin=stdin
        )
        assert code in (None, result.exit_code), result
        return result

    def run_apply(self, *inputs, code=0, **options):
        return self.run_command("apply", *inputs, code=code, **options)

    def run_plan(self, *inputs, code=3, **options):
        return self.run_command("plan", *inputs, code=code, **options)

    def run_prune(self, *inputs, **options):
        return self.run_apply(*inputs, "--prune", "--yes", **options)

    def run_remove(self, *inputs, code=0, **options):
        return self.run_command("remove", *inputs, "--yes", code=code, **options)

    def start_process(self, command, *inputs, **environment):
        """Start the command in a subprocess, with the extra variables in `environment`."""
        return subprocess.Popen(
            [
                sys.executable,
                "-m",
                "crossboot_cli",
                *self.build_arguments(command, inputs),
                "-o",
                "json",
            ],
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def create_engine(self, *documents, **fields):
        """Return an `Engine` with the overridden `fields`, and the steps of `documents`."""
        aws, eks = AwsSession(), None if self.kubeconfig else self.cluster.name
        declared_info = (
            ClusterInfo(*self._cluster_options.values()) if self.kubeconfig else ClusterInfo()
        )
        kubernetes, cluster_info = ClusterTarget(
            self.kubeconfig, None, eks, declared_info, None
        ).connect_to_cluster(aws, may_write=True, may_switch_mode=False)
        graph = LocalDocuments([self.write_documents(documents)], is_hub=False).render_graph(
            cluster_info
        )
        secrets = SecretReader(aws, local=True)
        context = StepContext(
            graph.context.cluster_info, kubernetes, aws, secrets, ChartRepositories(aws, secrets)
        )
        context = replace(context, policies=graph.policies)
        return replace(Engine(context), **fields), graph.steps

    def run_drift_check(self, *documents):
        engine, steps = self.create_engine(*documents)
        return engine.check_drift(steps).to_json()

    def apply_until_reason(self, reason, *documents):
        """Apply `documents` until a step reports `reason`, and return the report as JSON."""
        engine, steps = self.create_engine(*documents)

        def stop_at_reason(step):
            if step.reason == reason:
                engine.context.stop.set()

        timeouts = replace(engine.timeouts, on_change=stop_at_reason, idle_timeout_seconds=60)
        return replace(engine, timeouts=timeouts).apply_steps(steps).to_json()

    @property
    def _cluster_options(self):
        eks = self.cluster.eks
        return {"cluster": eks.name, "account": eks.account, "region": eks.region} if eks else {}

    def list_helm_invocations(self):
        """Return the process id and the arguments of every Helm invocation so far."""
        lines = map(str.split, self._helm_log.read_text().splitlines())
        return [(int(pid), arguments) for pid, *arguments in lines]

    def get_write_calls(self):
        aws, console = self.sandbox.aws.calls, self.sandbox.console.calls
        return {
            "kubernetes": self.cluster.list_writes(),
            "aws": [call.action for call in aws if call.is_write],
            "console": [call.operation for call in console if call.is_write],
            "helm": self.list_helm_invocations(),
        }

    @contextmanager
    def assert_no_writes(self, *, allow_rendering=False):
        """Assert that the block neither writes nor runs Helm, except `helm template` if allowed."""
        calls_before = self.get_write_calls()
        yield
        new_calls = {
            system: calls[len(calls_before[system]) :]
            for system, calls in self.get_write_calls().items()
        }
        if allow_rendering:
            new_calls["helm"] = [call for call in new_calls["helm"] if call[1][0] != "template"]
        assert new_calls == {system: [] for system in calls_before}

    def list_release_statuses(self, release):
        """Return the status of every Helm revision of `release`, oldest first."""
        secrets = self.api.list_objects("v1", "Secret", label_selector=f"owner=helm,name={release}")
        revision_labels = [secret["metadata"]["labels"] for secret in secrets]
        revision_labels.sort(key=lambda labels: int(labels["version"]))
        return [labels["status"] for labels in revision_labels]

    def get_object(self, kind, name, namespace="default"):
        api_version = "apps/v1" if kind == "Deployment" else "v1"
        return self.api.get_object(api_version, kind, name, namespace)

    def patch_object(self, live, changes):
        metadata = live["metadata"]
        object_key = live["apiVersion"], live["kind"], metadata["name"], metadata.get("namespace")
        return self.api.patch_object(*object_key, changes)

    def delete_object(self, live):
        metadata = live["metadata"]
        self.api.delete_object(
            live["apiVersion"], live["kind"], metadata["name"], metadata.get("namespace")
        )

    def list_roles(self):
        return self.iam.list_roles(PathPrefix="/crossboot/")["Roles"]

    def list_attached_policies(self, role):
        attached = self.iam.list_attached_role_policies(RoleName=role["RoleName"])
        return sorted(policy["PolicyArn"] for policy in attached["AttachedPolicies"])

    def list_provider_pods(self, family="aws"):
        pods = self.api.list_objects("v1", "Pod", "crossplane-system", "pkg.crossplane.io/provider")
        return [
            pod
            for pod in pods
            if family in pod["metadata"]["name"] and "deletionTimestamp" not in pod["metadata"]
        ]

    def create_unmanaged_namespaces(self, *names):
        """Create namespaces that crossboot does not delete, which saves five seconds each."""
        for name in names:
            self.api.apply_object(
                {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            )


def get_step_diff(step):
    return {change["field"]: (change["old"], change["new"]) for change in step.get("diff", ())}


def is_deleted_or_deleting(live):
    return live is None or "deletionTimestamp" in live["metadata"]
