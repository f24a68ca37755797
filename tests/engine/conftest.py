import pytest


@pytest.fixture
def harness(module_harness):
    """Yield the module's shared cluster, and delete its inventory and Lease afterwards."""
    yield module_harness
    module_harness.reset_state()
