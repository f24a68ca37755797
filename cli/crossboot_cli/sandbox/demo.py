"""`crossboot demo`: a new cluster goes from one event to Ready, in the sandbox."""

import json
import time
from contextlib import closing

from crossboot.fleet.admin.fleet_client import FleetClient
from crossboot.fleet.admin.status import fetch_status
from crossboot.values import Json
from crossboot_cli.output.reports import ProgressPrinter
from crossboot_cli.output.terminal import print_stderr
from crossboot_cli.sandbox.demo_environment import DEMO_CLUSTER_TAGS, start_demo_environment
from crossboot_sandbox.delays import Delays

# Each stage lasts long enough to be seen.
STAGE_SECONDS = 1.0
TIMEOUT_SECONDS = 240


def run_demo(*, is_hub: bool) -> Json:
    print_stderr(
        "Starting the sandbox. The first time, this fetches Kubernetes and Helm from conda-forge."
    )
    name, example = ("hub", "hub") if is_hub else ("demo", "fleet")
    delays = Delays(
        node=STAGE_SECONDS, pod=STAGE_SECONDS, package=STAGE_SECONDS, ping=STAGE_SECONDS
    )
    with (
        start_demo_environment(example, delays) as environment,
        closing(ProgressPrinter()) as progress,
    ):
        deployment = environment.deployment
        follower = _LogFollower(deployment.logs, progress)
        cluster = environment.sandbox.create_cluster(
            name, tags=DEMO_CLUSTER_TAGS, status="CREATING"
        )
        assert cluster.eks
        print_stderr(f"EKS: the cluster {name} is CREATING, and has no nodes.")
        deployment.send_event(cluster.eks.events.build_creation_started())
        status = follower.wait_for_status(name, "reason", "ClusterNotActive")
        print_stderr(f"{status['phase']}: {status['message']}", "EKS: Cluster Creation Succeeded.")
        cluster.set_active()
        deployment.send_event(cluster.eks.events.build_creation_succeeded())
        status = follower.wait_for_status(name, "phase", "Ready")
        if not is_hub or status["phase"] != "Ready":
            return status
        [claim] = status["claims"]
        print_stderr(", ".join(f"{key}: {value}" for key, value in claim.items()))
        return follower.wait_for_status(claim["clusterName"], "phase", "Ready")


class _LogFollower:
    """Prints the steps that Reconcile logs, and reads the outcome as `crossboot status` does."""

    def __init__(self, logs: list[str], progress: ProgressPrinter) -> None:
        self._logs, self._progress = logs, progress
        self._client = FleetClient("crossboot", None)
        self._read_line_count = 0

    def wait_for_status(self, name: str, field: str, expected: str) -> Json:
        """Return the cluster's status once `field` is `expected`, it is Blocked, or time is up."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if self._print_new_steps() and self._client.find_record(name):
                status = fetch_status(self._client, name, {})
                if status[field] == expected or status["phase"] == "Blocked":
                    return status
            time.sleep(0.1)
        return fetch_status(self._client, name, {})

    def _print_new_steps(self) -> bool:
        """Return whether a reconciliation has finished since the last call."""
        lines = self._logs[self._read_line_count :]
        self._read_line_count += len(lines)
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        for entry in entries:
            if entry.get("message") == "step":
                cluster_name, step = entry["cluster"].rpartition("/")[2], entry["step"]
                self._progress.report_progress(step | {"id": f"{cluster_name}  {step['id']}"})
        return any(entry.get("message") == "reconciliation" for entry in entries)
