"""A pytest plugin that compares the AWS calls of the whole suite with the templates' IAM policies.

A denied call fails its test, even if the product handled the error. A test that expects a denial
removes it from `deployment.permissions.denials`. With `--unused-permissions`, the run also fails
if the templates grant an action that no test used.
"""

from fnmatch import fnmatchcase

import pytest

from crossboot_sandbox.deployment.permissions import PermissionChecker

# Maps a pattern for a role and an action to the reason why the sandbox sees no such call.
EXEMPT_GRANTS = {
    "* logs:*": "Lambda writes the logs",
    "* sqs:SendMessage": "Lambda delivers to the failure destination",
    "crossboot-reconcile ec2:*": "Lambda creates the network interfaces",
    "crossboot-reconcile kms:Decrypt": "Secrets Manager and SSM decrypt on the function's behalf",
    "crossboot-forward events:PutEvents": "EventBridge forwards the events",
}
# These tests make their calls directly or from fake handlers, so they do not justify a grant.
NON_PRODUCT_TEST_PATHS = ("tests/infra/", "tests/sandbox/")

checkers = []
granted, used = set(), set()


def find_unused_grants(granted, used):
    grants = (" ".join(grant) for grant in sorted(granted - used))
    return [
        grant
        for grant in grants
        if not any(fnmatchcase(grant, pattern) for pattern in EXEMPT_GRANTS)
    ]


def pytest_addoption(parser):
    parser.addoption(
        "--unused-permissions",
        action="store_true",
        help="fail if the templates grant an action that no test needed; for the whole suite",
    )


@pytest.fixture(scope="session", autouse=True)
def _register_permission_checkers():
    PermissionChecker.on_create.append(checkers.append)
    yield
    PermissionChecker.on_create.remove(checkers.append)


@pytest.fixture(autouse=True)
def _fail_on_denied_calls(request):
    yield
    denials = []
    for permissions in checkers:
        granted.update(permissions.all_grants)
        if not request.node.nodeid.startswith(NON_PRODUCT_TEST_PATHS):
            used.update(permissions.used_grants)
        denials += permissions.denials
        permissions.used_grants.clear()
        permissions.denials.clear()
    if denials:
        calls = "\n".join(sorted(set(denials)))
        pytest.fail(f"The templates do not allow:\n{calls}", pytrace=False)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node):
    output = getattr(node, "workeroutput", {})
    granted.update(output.get("granted", ()))
    used.update(output.get("used", ()))


def pytest_sessionfinish(session):
    config = session.config
    if hasattr(config, "workeroutput"):
        config.workeroutput.update(granted=granted, used=used)
    elif config.option.unused_permissions and find_unused_grants(granted, used):
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter, config):
    if config.option.unused_permissions and (grants := find_unused_grants(granted, used)):
        terminalreporter.section("granted by the templates, but needed by no test", red=True)
        terminalreporter.line("\n".join(grants))
