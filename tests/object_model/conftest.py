from itertools import count

import pytest

from tests.object_model.builders import Packaging

_test_numbers = count(1)


@pytest.fixture
def harness(module_harness):
    """Yield the module's shared cluster, and delete its inventory and Lease afterwards."""
    yield module_harness
    module_harness.reset_state()


@pytest.fixture
def name():
    """Return an object name that no other test uses, since applied objects outlive their test."""
    return f"case{next(_test_numbers)}"


@pytest.fixture(params=["plain", "chart"])
def packaging(request, tmp_path, name):
    """Run the test once with plain objects, and once with the same objects in a chart."""
    return Packaging(request.param, tmp_path, name)


@pytest.fixture
def chart(tmp_path, name):
    """Return the packaging for a test that applies only to charts."""
    return Packaging("chart", tmp_path, name)
