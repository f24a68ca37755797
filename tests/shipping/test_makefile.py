"""The Makefile creates `.venv` with Python 3.14, whatever version `python3` is."""

import os
import shutil
import subprocess
import sys

import pytest

from crossboot.clients.conda import get_cache_directory
from crossboot_sandbox.bundled_files import ROOT_DIRECTORY
from infra.create_venv import is_usable_python
from tests.support.python_versions import find_python

VENV_TARGET = ".venv/pyvenv.cfg"


@pytest.fixture
def checkout(tmp_path):
    directory = tmp_path / "checkout"
    directory.mkdir()
    for name in ("Makefile", ".python-version"):
        shutil.copy(ROOT_DIRECTORY / name, directory)
    for name in ("infra", "requirements", "shared"):
        shutil.copytree(ROOT_DIRECTORY / name, directory / name)
    return directory


@pytest.fixture
def bin_directory(tmp_path):
    """Return a directory to use as PATH, with make but no Python."""
    directory = tmp_path / "bin"
    directory.mkdir()
    for name in ("make", "cat"):
        (directory / name).symlink_to(shutil.which(name))
    return directory


def write_script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def make_venv(checkout, bin_directory):
    """Run make for `.venv` and return the environment's Python version and base prefix."""
    environment = os.environ | {"PATH": str(bin_directory), "MAKEFLAGS": ""}
    environment.pop("PYTHON", None)
    subprocess.run(["make", VENV_TARGET], cwd=checkout, env=environment, check=True)
    script = "import sys, sysconfig; print(sysconfig.get_python_version(), sys.base_prefix)"
    output = subprocess.check_output([checkout / ".venv/bin/python", "-c", script], text=True)
    return output.strip().split(" ", 1)


def test_missing_or_failing_interpreter_is_not_usable(tmp_path):
    assert is_usable_python(sys.executable)
    assert not is_usable_python(tmp_path / "missing")
    assert not is_usable_python(write_script(tmp_path / "python3.14", "exit 127"))


def test_venv_with_the_expected_version_is_preserved(checkout, bin_directory):
    (bin_directory / "python3").symlink_to(sys.executable)
    make_venv(checkout, bin_directory)
    (checkout / ".venv/installed").touch()

    assert make_venv(checkout, bin_directory)[0] == "3.14"
    assert (checkout / ".venv/installed").exists()


@pytest.mark.soak
def test_venv_of_another_version_is_recreated_with_the_installed_python(checkout, bin_directory):
    (bin_directory / "python3").symlink_to(find_python("3.15"))
    (bin_directory / "python3.14").symlink_to(sys.executable)
    subprocess.run([bin_directory / "python3", "-m", "venv", checkout / ".venv"], check=True)
    (checkout / ".venv/installed").touch()

    version, prefix = make_venv(checkout, bin_directory)

    assert version == "3.14"
    assert os.path.realpath(prefix) == os.path.realpath(sys.base_prefix)
    assert not (checkout / ".venv/installed").exists()


@pytest.mark.soak
def test_python_comes_from_conda_forge_if_pyenv_lacks_the_version(checkout, bin_directory):
    # Like pyenv, `python3` fails in a directory whose .python-version is not installed.
    shim = f'[ -e .python-version ] && exit 1\nexec "{find_python("3.15")}" "$@"'
    write_script(bin_directory / "python3", shim)
    write_script(bin_directory / "python3.14", "exit 127")

    version, prefix = make_venv(checkout, bin_directory)

    assert version == "3.14"
    assert prefix.startswith(str(get_cache_directory()))
