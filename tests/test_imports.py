"""Limit what each entry point imports, because imports account for most of its startup time."""

import subprocess
import sys

import pytest

from crossboot_sandbox.bundled_files import EXAMPLES_DIRECTORY

NETWORK_LIBRARIES = {"boto3", "botocore", "google.auth", "kubernetes", "requests", "urllib3"}
# The code that renders or applies steps. Of the functions, only Reconcile runs it.
RECONCILIATION_MODULES = {
    "crossboot.clients.console",
    "crossboot.clients.helm",
    "crossboot.engine.engine",
    "crossboot.hub.child",
    "crossboot.render.graph",
    "crossboot.render.parser",
    "crossboot.stacks.crossplane",
    "crossboot.steps.aws",
    "crossboot.steps.console",
    "crossboot.steps.helm",
    "google.auth",
    "kubernetes",
}


def list_imported_modules(code, *arguments):
    """Return the names in `sys.modules` after a new interpreter runs `code` with `arguments`."""
    script = f"import sys\n{code}\nprint(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    return set(output.splitlines()[-1].split())


def list_command_imports(*arguments):
    code = "from crossboot_cli.main import app\nassert not app(standalone_mode=False)"
    return list_imported_modules(code, *arguments)


@pytest.mark.parametrize("handler", ["discover", "sweep"])
def test_handler_imports_no_reconciliation_code(handler):
    modules = list_imported_modules(f"import crossboot_handlers.{handler}")
    assert f"crossboot.fleet.controller.{handler}" in modules
    assert modules & RECONCILIATION_MODULES == set()


def test_help_imports_no_parser_or_client():
    modules = list_command_imports("--help")
    assert "crossboot_cli.commands.fleet" in modules
    assert modules & {*NETWORK_LIBRARIES, "crossboot.clients", "pydantic", "yaml"} == set()


def test_validate_imports_no_network_library_or_engine():
    modules = list_command_imports("validate", EXAMPLES_DIRECTORY / "hub")
    assert "crossboot.render.validation" in modules
    assert modules & {*NETWORK_LIBRARIES, "crossboot.engine", "crossboot.fleet"} == set()
