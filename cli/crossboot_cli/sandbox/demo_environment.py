"""Start a sandbox with crossboot deployed and an example fleet published."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from crossboot_cli.commands.publish import publish_fleet
from crossboot_sandbox import bundled_files
from crossboot_sandbox.delays import Delays
from crossboot_sandbox.deployment.deployment import Deployment
from crossboot_sandbox.sandbox import Sandbox

EXAMPLE_CONSOLE_URL = b"https://console.acme.example"
# The member account and the regions that the examples refer to.
MEMBER_ACCOUNT = "444455556666"
EXAMPLE_REGIONS = ("eu-west-1", "us-east-1")
DEMO_CLUSTER_TAGS = {"team": "platform"}


@dataclass(frozen=True)
class DemoEnvironment:
    sandbox: Sandbox
    deployment: Deployment
    # A copy of the published documents, with the URL of the sandbox's Console substituted.
    fleet_directory: Path


@contextmanager
def start_demo_environment(
    example: str, delays: Delays, artifact: Path | None = None
) -> Iterator[DemoEnvironment]:
    with (
        Sandbox(delays) as sandbox,
        patch.dict(os.environ, sandbox.subprocess_env, clear=True),
        Deployment(sandbox.aws, artifact=artifact) as deployment,
    ):
        for account in (deployment.outputs["HomeAccount"], MEMBER_ACCOUNT):
            deployment.add_member(account, EXAMPLE_REGIONS)
        fleet_directory = Path(
            shutil.copytree(bundled_files.EXAMPLES_DIRECTORY / example, sandbox.directory / example)
        )
        for path in fleet_directory.rglob("*.yaml"):
            path.write_bytes(
                path.read_bytes().replace(EXAMPLE_CONSOLE_URL, sandbox.console.url.encode())
            )
        publish_fleet([fleet_directory], "crossboot", None, (), assume_yes=True, dry_run=False)
        deployment.wait_until_idle()
        yield DemoEnvironment(sandbox, deployment, fleet_directory)
