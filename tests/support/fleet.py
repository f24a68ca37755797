"""Harnesses for tests of crossboot deployed in the sandbox."""

import json
import os
from functools import cache
from unittest.mock import patch

import pytest
from botocore.loaders import create_loader

from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from crossboot_sandbox.deployment.deployment import Deployment
from crossboot_sandbox.deployment.simulation import Simulation
from crossboot_sandbox.fake_cluster import APP_API_VERSION
from tests.support.cli import run_crossboot, write_yaml_files

MEMBER_ACCOUNT_ID = "444455556666"
# The key of the App `web` in a simulated cluster's objects.
APP_PATH = "/apis/simulation.example/v1/App/web"
API_VERSIONS = {
    "App": APP_API_VERSION,
    "CrossplaneStack": "aws.hops.ops.com.ai/v1alpha1",
    "AWSProviderStack": "crossplane.hops.ops.com.ai/v1alpha1",
}


def build_stack_document(kind, name, /, **spec):
    api_version = API_VERSIONS.get(kind, "crossboot/v1alpha1")
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def build_note_config_map(text, name="note"):
    metadata = {"name": name, "namespace": "default"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": text}}


def get_note_text(cluster, name="note"):
    config_map = cluster.api.get_object("v1", "ConfigMap", name, "default")
    return config_map and config_map["data"]["text"]


def get_crossplane_deployment(cluster):
    return cluster.api.get_object("apps/v1", "Deployment", "crossplane", "crossplane-system")


class FleetHarness:
    def __init__(self, sandbox, deployment, directory=None):
        self.sandbox, self.deployment, self.directory = sandbox, deployment, directory

    def run_and_wait(self, *arguments, **options):
        """Run a command, and wait until the runs that it caused have ended."""
        result = self.run_command(*arguments, **options)
        self.deployment.wait_until_idle()
        return result

    def run_command(self, *arguments, **options):
        with self.use_operator_credentials():
            return run_crossboot(*arguments, **options)

    def use_operator_credentials(self):
        """Return a context in which AWS calls have only the operator's policy."""
        return patch.dict(os.environ, self.deployment.operator_env)

    def publish_directory(self, directory, *arguments):
        result = self.run_and_wait("publish", directory, "--yes", "-o", "json", *arguments)
        assert result.exit_code == 0, result
        return result.json

    def write_documents(self, *documents, **profile):
        """Write a Fleet whose one profile gives `documents` to the home account and region."""
        profile |= {"name": "all", "match": {"accounts": [HOME_ACCOUNT]}, "stacks": ["stacks.yaml"]}
        fleet = build_stack_document(
            "Fleet", "acme", accounts=[HOME_ACCOUNT], regions=[HOME_REGION], profiles=[profile]
        )
        stacks = "\n---\n".join(map(json.dumps, documents))
        return write_yaml_files(self.directory, fleet=json.dumps(fleet), stacks=stacks)

    def publish_documents(self, *documents, **profile):
        return self.publish_directory(self.write_documents(*documents, **profile))

    def send_event(self, event):
        self.deployment.send_event(event)
        self.deployment.wait_until_idle()

    def get_status(self, *arguments):
        result = self.run_command("status", *arguments, "-o", "json")
        assert result.exit_code == 0, result
        return result.json

    def run_checked(self, *arguments):
        result = self.run_and_wait(*arguments)
        assert result.exit_code == 0, result
        return result

    def simulate_cold_start(self):
        self.deployment.runtime.force_cold_start()

    def get_phase_and_reason(self, name):
        status = self.get_status(name)
        return status["phase"], status["reason"]

    def list_event_details(self, detail_type):
        events = self.deployment.events
        return [event["detail"] for event in events if event["detail-type"] == detail_type]


@pytest.fixture(scope="session")
def _cache_botocore_models():
    """Share one loader, since each command's botocore session would parse the models again."""
    with patch("botocore.session.create_loader", cache(create_loader)):
        yield


@pytest.fixture
def fleet(sandbox, tmp_path, _cache_botocore_models):
    with Deployment(sandbox.aws) as deployment:
        yield FleetHarness(sandbox, deployment, tmp_path / "published")
    assert not deployment.dead_letters


class SimulatedFleetHarness(FleetHarness):
    """Publishes one App, `web`, whose version identifies the revision that a cluster has."""

    def __init__(self, sandbox, simulation, directory):
        super().__init__(sandbox, simulation, directory)
        self.simulation = simulation
        self.advance_clock = simulation.advance_clock
        self.spec = {
            "accounts": [HOME_ACCOUNT],
            "regions": [HOME_REGION],
            "profiles": [{"name": "all", "stacks": ["app.yaml"]}],
        }

    def write_version(self, version, outcome="healthy", **spec):
        """Write the App and the Fleet. The fields in `spec` also apply to later calls."""
        self.spec |= spec
        fleet = build_stack_document("Fleet", "acme", **self.spec)
        app = build_stack_document("App", "web", version=version, outcome=outcome)
        return write_yaml_files(self.directory, fleet=json.dumps(fleet), app=json.dumps(app))

    def publish_version(self, version, outcome="healthy", **spec):
        return self.publish_directory(self.write_version(version, outcome, **spec))["revision"]

    def create_cluster(self, name, **options):
        """Create a cluster, and send its creation event."""
        cluster = self.simulation.create_cluster(name, **options)
        self.send_event(cluster.eks.events.build_creation_succeeded())
        return cluster

    def enroll_clusters(self, *names, **spec):
        """Create the clusters `names`, and make them Ready with version 1."""
        clusters = [self.simulation.create_cluster(name) for name in names]
        self.first_revision = self.publish_version(1, **spec)
        assert self.find_clusters_with_version(1) == set(names)
        return clusters

    def find_clusters_with_version(self, version):
        versions = self.get_app_versions()
        return {name for name in versions if versions[name] == version}

    def get_rollout_status(self):
        return self.get_status()["rollout"]

    def get_app_versions(self):
        """Return the App's version in each active cluster, read from the cluster itself."""
        return {
            cluster.eks.name: (cluster.get_app_spec("web") or {}).get("version")
            for cluster in self.list_active_clusters()
        }

    def list_active_clusters(self):
        clusters = self.simulation.clusters.values()
        return [cluster for cluster in clusters if cluster.eks.status == "ACTIVE"]


@pytest.fixture
def simulated_fleet(sandbox, tmp_path, _cache_botocore_models):
    with Simulation(sandbox.aws) as simulation:
        yield SimulatedFleetHarness(sandbox, simulation, tmp_path / "fleet")
    assert not simulation.dead_letters


def build_rollout_spec(*letters, soak="0", **fields):
    """Return a rollout with one wave per letter, for the clusters whose names start with it."""
    waves = [{"name": letter, "match": {"names": [f"{letter}*"]}} for letter in letters]
    return {"waves": waves, "soak": soak, **fields}
