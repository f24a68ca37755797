import pytest

from crossboot_sandbox.aws.server import FakeAws
from crossboot_sandbox.deployment.deployment import Deployment


@pytest.fixture(scope="module")
def parameters():
    return {}


@pytest.fixture(scope="module")
def aws():
    with FakeAws() as aws:
        yield aws


@pytest.fixture(scope="module")
def deployment(aws, parameters):
    with Deployment(aws, parameters=parameters) as deployment:
        yield deployment
