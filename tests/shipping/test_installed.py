"""Install crossboot outside the checkout and run it."""

import json
import signal
import subprocess
import sys
import sysconfig
from urllib.parse import quote

import pytest

from crossboot_sandbox.bundled_files import ROOT_DIRECTORY
from tests.support.cli import write_yaml_files
from tests.support.documents import build_podinfo_stack
from tests.support.polling import wait_until
from tests.support.python_versions import find_python
from tests.support.shell import Shell

PYTHON_VERSIONS = ["3.14", "3.15"]


def run_pip(python, *arguments):
    command = [sys.executable, "-m", "pip", f"--python={python}", "--quiet", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def create_environment(directory, base_python=sys.executable):
    """Create an empty virtual environment in `directory` and return its interpreter."""
    subprocess.run([base_python, "-m", "venv", "--without-pip", directory], check=True)
    return directory / "bin/python"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_pip(sys.executable, "wheel", "--no-deps", f"--wheel-dir={directory}", ROOT_DIRECTORY)
    [path] = directory.glob("crossboot-*.whl")
    return path


def assert_demo_and_apply_work(python, sandbox, directory):
    command = [python, "-c", "import crossboot; print(crossboot.__file__)"]
    assert subprocess.check_output(command, cwd=directory, text=True).startswith(str(directory))
    shell = Shell(directory, python.with_name("crossboot"))

    demo = shell.run_command("demo", "-o", "json")
    assert demo.exit_code == 0, demo
    assert demo.json["phase"] == "Ready"
    assert {step["state"] for step in demo.json["steps"]} == {"ready"}
    assert {"Agent", "Release/crossplane-system/crossplane"} <= demo.steps.keys()
    assert "the cluster is CREATING" in demo.stderr
    assert "progressing  demo  Agent" in demo.stderr
    wait_until(lambda: not shell.list_leaked_resources())

    cluster, shell.env = sandbox.create_cluster(eks=False), sandbox.subprocess_env
    chart = write_yaml_files(directory / "documents", web=json.dumps(build_podinfo_stack("web")))
    applied = shell.run_command("apply", chart, "--kubeconfig", cluster.kubeconfig)
    assert applied.exit_code == 0, applied
    assert cluster.api.list_objects("v1", "Secret", label_selector="owner=helm,status=deployed")


def test_wheel_runs_demo_and_apply_with_locked_dependencies(wheel, sandbox, tmp_path):
    python = create_environment(tmp_path / "venv")
    run_pip(python, "install", "--no-deps", wheel)
    # Reuse this environment's packages. Their .pth files are not read, which excludes the checkout.
    [site_packages] = (tmp_path / "venv/lib").glob("*/site-packages")
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert_demo_and_apply_work(python, sandbox, tmp_path)


@pytest.mark.soak
@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_wheel_runs_without_the_extra_and_runs_demo_with_it(version, wheel, sandbox, tmp_path):
    python = create_environment(tmp_path / "venv", find_python(version))
    run_pip(python, "install", wheel)
    example = ROOT_DIRECTORY / "examples/fleet"
    subprocess.run([python.with_name("crossboot"), "validate", example], check=True, cwd=tmp_path)

    run_pip(python, "install", f"{wheel}[sandbox]")
    assert_demo_and_apply_work(python, sandbox, tmp_path)


@pytest.mark.soak
@pytest.mark.parametrize("version", PYTHON_VERSIONS)
def test_git_url_install_runs_demo_and_apply(version, sandbox, tmp_path):
    python = create_environment(tmp_path / "venv", find_python(version))
    url = f"git+file://localhost{quote(str(ROOT_DIRECTORY))}"
    run_pip(python, "install", f"crossboot[sandbox] @ {url}")
    assert_demo_and_apply_work(python, sandbox, tmp_path)


@pytest.mark.soak
def test_ctrl_c_in_demo_leaves_no_files_or_processes(tmp_path):
    shell = Shell(tmp_path)
    demo = shell.start_process("demo")
    assert any("progressing" in line for line in demo.stderr)
    assert any("kube-apiserver" in str(resource) for resource in shell.list_leaked_resources())

    demo.send_signal(signal.SIGINT)
    _, errors = demo.communicate(timeout=60)

    assert demo.returncode != 0
    assert "Traceback" not in errors
    wait_until(lambda: not shell.list_leaked_resources())
