import pytest


@pytest.fixture(scope="module")
def module_sandbox(shared_sandbox):
    shared_sandbox.reset_state()
    yield shared_sandbox
    shared_sandbox.delete_clusters()
    assert not shared_sandbox.controller_errors


@pytest.fixture
def delays(module_sandbox):
    yield module_sandbox.delays
    module_sandbox.delays.__init__()
