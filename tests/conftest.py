import os
from unittest.mock import patch

import pytest

from crossboot_sandbox.isolation import isolate_environment

isolate_environment()

pytest_plugins = ["tests.support.fleet", "tests.support.permissions_plugin", "tests.support.sam"]


@pytest.fixture(scope="session")
def shared_sandbox():
    """Start the session's sandbox. It is not reset, so a module's tests can share a cluster."""
    from crossboot_sandbox.sandbox import Sandbox

    with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def module_harness(shared_sandbox):
    from tests.support.harness import create_harness

    with create_harness(shared_sandbox, compute="nodes") as harness:
        yield harness


@pytest.fixture
def sandbox(shared_sandbox):
    shared_sandbox.reset_state()
    with patch.dict(os.environ, shared_sandbox.subprocess_env, clear=True):
        yield shared_sandbox
    shared_sandbox.delete_clusters()
    assert not shared_sandbox.controller_errors


@pytest.fixture
def cluster(sandbox):
    return sandbox.create_cluster()
