"""The dependencies in pyproject.toml are exactly the packages that the source imports."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions

from crossboot_sandbox.bundled_files import ROOT_DIRECTORY

PROJECT = tomllib.loads((ROOT_DIRECTORY / "pyproject.toml").read_text())["project"]
# First-party packages, and the type stubs, which are imported only under TYPE_CHECKING.
IGNORED_PREFIXES = ("crossboot", "types_boto3")


def normalize_names(requirements):
    names = (re.match(r"[\w.-]+", requirement)[0] for requirement in requirements)
    return {re.sub(r"[_.]", "-", name).lower() for name in names}


def find_imported_modules(directory):
    for path in (ROOT_DIRECTORY / directory).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.Import(names=aliases):
                    yield from (alias.name.partition(".")[0] for alias in aliases)
                case ast.ImportFrom(module=module, level=0):
                    yield module.partition(".")[0]


def find_imported_distributions(*directories):
    distributions = packages_distributions()
    modules = {module for directory in directories for module in find_imported_modules(directory)}
    names = normalize_names(
        name
        for module in modules - sys.stdlib_module_names
        if not module.startswith(IGNORED_PREFIXES)
        for name in distributions[module]
    )
    return {name for name in names if not name.endswith("-stubs") and not name.startswith("types-")}


def test_dependencies_match_the_imports_of_the_library_handlers_and_cli():
    imported = find_imported_distributions("shared", "handlers", "cli")
    assert imported == normalize_names(PROJECT["dependencies"])


def test_sandbox_extra_matches_the_additional_imports_of_the_sandbox():
    imported = find_imported_distributions("sandbox") - normalize_names(PROJECT["dependencies"])
    assert imported == normalize_names(PROJECT["optional-dependencies"]["sandbox"])
