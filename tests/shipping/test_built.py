"""Run the output of `sam build` under the Lambda runtime interface emulator."""

import json
import platform
import sys
from pathlib import Path

import pytest

from crossboot_sandbox.bundled_files import EVENTS_DIRECTORY
from crossboot_sandbox.deployment.deployment import Deployment
from tests.support.cli import copy_example
from tests.support.fleet import FleetHarness
from tests.support.polling import wait_until
from tests.support.shell import Shell

pytestmark = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="requires x86-64 Linux"
)


def test_built_reconcile_writes_only_to_tmp_and_leaves_it_empty(sandbox, artifact, tmp_path):
    with Deployment(sandbox.aws, artifact=artifact, unprivileged=True) as deployment:
        fleet = FleetHarness(sandbox, deployment)
        fleet.publish_directory(copy_example("fleet", tmp_path, sandbox))
        cluster = sandbox.create_cluster(tags={"team": "platform"})
        fleet.send_event(cluster.eks.events.build_creation_succeeded())

        assert fleet.get_status("dev-1")["phase"] == "Ready"
        crossplane = cluster.api.get_object(
            "apps/v1", "Deployment", "crossplane", "crossplane-system"
        )
        assert crossplane["status"]["availableReplicas"] == 1
        assert list(deployment.runtime.temporary_directory.iterdir()) == []
        assert not deployment.dead_letters


@pytest.mark.soak
def test_every_sample_event_runs_through_the_sandbox_command(artifact, tmp_path):
    shell = Shell(tmp_path)
    up = shell.run_command("sandbox", "up", "--artifact", artifact)
    try:
        assert up.exit_code == 0, up
        assert "under the Lambda emulator" in up.stderr
        shell.evaluate_script(up.stdout)
        assert shell.run_command("sandbox", "create-cluster", "demo").exit_code == 0

        creation_event = EVENTS_DIRECTORY / "cluster-created.json"
        results = {}
        for file in [
            creation_event,
            *sorted(set(EVENTS_DIRECTORY.glob("*.json")) - {creation_event}),
        ]:
            result = shell.run_command("sandbox", "invoke", file)
            assert result.exit_code == 0, (file.name, result)
            results[file.stem] = result.json

        assert shell.run_command("status", "demo", "-o", "json").json["phase"] == "Ready"
        assert results["schedule"]["ClustersReady"] == 1
        assert results["reconcile"]["done"]
        assert [check for check in results["doctor"]["checks"] if not check["ok"]] == []
        variables = json.loads(Path(shell.env["CROSSBOOT_SANDBOX_ENV_VARS"]).read_text())
        assert variables["Discover"]["AWS_ENDPOINT_URL"] == shell.env["AWS_ENDPOINT_URL"]
    finally:
        down = shell.run_command("sandbox", "down")
    assert down.exit_code == 0
    wait_until(lambda: not shell.list_leaked_resources())
    assert "no sandbox is up" in shell.run_command("sandbox", "invoke", creation_event).stderr
