"""Build the Lambda layer. `sam build` runs this script through `make build-Layer`.

Usage: PYTHONPATH=shared python infra/build_layer.py OUTPUT_DIRECTORY
"""

import shutil
import subprocess
import sys
from pathlib import Path

from crossboot.clients.conda import HELM, install_packages

ROOT_DIRECTORY = Path(__file__).resolve().parent.parent
PYTHON_RUNTIME_SPEC = "python 3.14.*"
# Lambda's Amazon Linux 2023 has glibc 2.34. pip does not infer older tags from a newer one.
WHEEL_PLATFORMS = [f"manylinux_2_{minor}_x86_64" for minor in range(34, 16, -1)]
# Babel's locale data is over 30 MB. python-liquid needs en_US on import, to construct its optional
# locale-aware filters. crossboot does not enable those filters, so no other locale is ever loaded.
INCLUDED_LOCALES = {"root", "en", "en_US"}
# Lambda allows 250 MB for a function and its layers.
MAX_LAYER_SIZE_MB = 220


def build_layer(output_directory: Path) -> None:
    """Write the crossboot library, its dependencies and Helm to `output_directory`."""
    # Requirement markers and bytecode depend on the interpreter, so use the runtime's version.
    python = install_packages(PYTHON_RUNTIME_SPEC, "pip") / "python"
    package_directory = output_directory / "python"
    install_requirements(python, package_directory)
    remove_unused_locales(package_directory / "babel")
    remove_unused_kubernetes_modules(package_directory / "kubernetes")
    shutil.copytree(
        ROOT_DIRECTORY / "shared/crossboot",
        package_directory / "crossboot",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    compile_bytecode(python, package_directory)
    (output_directory / "bin").mkdir()
    helm = install_packages(HELM, platform="linux-64") / "helm"
    shutil.copy(helm, output_directory / "bin/helm")
    check_size(output_directory)


def install_requirements(python: Path, package_directory: Path) -> None:
    """Install the x86-64 Linux wheels of requirements/layer.txt into `package_directory`."""
    options = ["--quiet", "--no-deps", "--no-compile", "--only-binary=:all:"]
    options += ["--root-user-action=ignore", "--platform=manylinux2014_x86_64"]
    options += [f"--platform={platform}" for platform in WHEEL_PLATFORMS]
    options += [f"--target={package_directory}"]
    options += [f"--requirement={ROOT_DIRECTORY / 'requirements/layer.txt'}"]
    subprocess.run([python, "-I", "-m", "pip", "install", *options], check=True)
    shutil.rmtree(package_directory / "bin")


def remove_unused_locales(babel_directory: Path) -> None:
    """Delete the data of every locale that is not in INCLUDED_LOCALES."""
    for path in (babel_directory / "locale-data").glob("*.dat"):
        if path.stem not in INCLUDED_LOCALES:
            path.unlink()


def remove_unused_kubernetes_modules(kubernetes_directory: Path) -> None:
    """Delete the asyncio client and the generated APIs and models, about 120 MB with bytecode."""
    shutil.rmtree(kubernetes_directory / "aio")
    # ApiClient imports the models package, whose __init__.py loads a model only on first use.
    for package in ("client/api", "client/models"):
        for path in (kubernetes_directory / package).glob("*.py"):
            if path.name != "__init__.py":
                path.unlink()


def compile_bytecode(python: Path, package_directory: Path) -> None:
    """Compile every module in `package_directory` to bytecode that ignores file timestamps."""
    # Zipping resets timestamps, so default bytecode would be stale, and Lambda cannot rewrite it.
    options = ["-q", "-j0", "--invalidation-mode=unchecked-hash", "-d", "/opt/python"]
    subprocess.run([python, "-I", "-m", "compileall", *options, package_directory], check=True)


def check_size(layer_directory: Path) -> None:
    """Print the size of `layer_directory`, or exit if it exceeds MAX_LAYER_SIZE_MB."""
    files = (path for path in layer_directory.rglob("*") if path.is_file())
    size_mb = sum(path.stat().st_size for path in files) / 1e6
    if size_mb > MAX_LAYER_SIZE_MB:
        sys.exit(
            f"The layer is {size_mb:.0f} MB unzipped, over the limit of {MAX_LAYER_SIZE_MB} MB. "
            "Remove a package from requirements/layer.in and run `make lock`."
        )
    print(f"The layer is {size_mb:.0f} MB unzipped.")


if __name__ == "__main__":
    build_layer(Path(sys.argv[1]))
