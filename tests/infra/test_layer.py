import os
import platform
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest

from crossboot.clients.conda import install_packages
from crossboot_sandbox.bundled_files import ROOT_DIRECTORY
from infra import build_layer

UNCHECKED_HASH = b"\x01\x00\x00\x00"

requires_lambda_platform = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="requires x86-64 Linux"
)


def run_with_build(artifact, script):
    """Return the output of `script`, run with only the layer and the handlers on sys.path."""
    python = install_packages(build_layer.PYTHON_RUNTIME_SPEC, "pip") / "python"
    environment = {
        "PYTHONPATH": f"{artifact / 'Layer/python'}:{artifact / 'Reconcile'}",
        "PYTHONDONTWRITEBYTECODE": "1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    command = [python, "-S", "-P", "-c", dedent(script)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.fixture
def layer(artifact):
    return artifact / "Layer"


def test_layer_contains_the_library_and_helm_for_linux(layer):
    assert (layer / "python/crossboot/clients/conda.py").is_file()
    assert os.access(layer / "bin/helm", os.X_OK)
    assert (layer / "bin/helm").read_bytes()[:4] == b"\x7fELF"


def test_layer_excludes_unused_packages_and_data(layer):
    packages = {path.name for path in (layer / "python").iterdir()}
    assert not packages & {"aiohttp", "rattler", "typer", "moto", "crossboot_sandbox"}
    kubernetes = layer / "python/kubernetes"
    assert not (kubernetes / "aio").exists()
    for package in ("client/api", "client/models"):
        assert [path.name for path in (kubernetes / package).glob("*.py")] == ["__init__.py"]
    locales = {path.stem for path in (layer / "python/babel/locale-data").glob("*.dat")}
    assert locales == {"root", "en", "en_US"}


def test_layer_has_the_tested_package_versions():
    shipped, tested = (
        (ROOT_DIRECTORY / "requirements" / name).read_text().splitlines()
        for name in ("layer.txt", "dev.txt")
    )
    assert set(shipped) <= set(tested)
    assert [line for line in shipped if "python_full_version" in line] == []


def test_extension_modules_match_the_lambda_runtime(layer):
    tags = {path.name.split(".")[1] for path in layer.rglob("*.so")}
    assert tags - {"abi3"} == {"cpython-314-x86_64-linux-gnu"}


def test_every_module_has_timestamp_independent_bytecode(layer):
    for source in layer.rglob("*.py"):
        bytecode = Path(source.parent, "__pycache__", f"{source.stem}.cpython-314.pyc")
        assert bytecode.read_bytes()[4:8] == UNCHECKED_HASH


def test_build_fails_above_220_megabytes(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(220_000_001)
    with pytest.raises(SystemExit, match="over the limit of 220 MB"):
        build_layer.check_size(tmp_path)


@requires_lambda_platform
def test_every_library_and_handler_module_imports_from_the_build(artifact):
    script = """
        import importlib, pkgutil, crossboot, crossboot_handlers
        for package in (crossboot, crossboot_handlers):
            for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
                importlib.import_module(module.name)
                print(module.name)
    """
    modules = run_with_build(artifact, script).split()
    assert {"crossboot.clients.conda", "crossboot_handlers.reconcile"} <= set(modules)


@requires_lambda_platform
def test_kubernetes_client_loads_a_kubeconfig_without_the_generated_modules(artifact):
    script = """
        from kubernetes.config import new_client_from_config_dict
        client = new_client_from_config_dict({
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": "https://127.0.0.1:6443"}}],
        })
        print(client.configuration.host)
    """
    assert run_with_build(artifact, script) == "https://127.0.0.1:6443\n"


@requires_lambda_platform
def test_liquid_renders_without_the_removed_locales(artifact):
    script = """
        import liquid
        template = "{{ name | upcase }} {{ day | date: '%B %Y' }}"
        print(liquid.render(template, {"name": "dev-1", "day": "2026-03-01", "locale": "de"}))
    """
    assert run_with_build(artifact, script) == "DEV-1 March 2026\n"
