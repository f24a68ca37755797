"""Create a virtual environment with the Python version that `.python-version` names.

Usage: python3 infra/create_venv.py DIRECTORY

The Makefile runs this script with the user's `python3`, whatever its version, so it imports only
the standard library.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT_DIRECTORY = Path(__file__).resolve().parent.parent
PYTHON_VERSION = (ROOT_DIRECTORY / ".python-version").read_text().strip()
# Debian packages ensurepip separately, and `venv` fails without it.
VERSION_SCRIPT = "import ensurepip, sysconfig; print(sysconfig.get_config_var('LDVERSION'))"
INSTALL_SCRIPT = f"""
from crossboot.clients.conda import install_packages
print(install_packages("python {PYTHON_VERSION}.*", "pip") / "python")
"""


def create_venv(directory: Path) -> None:
    """Create a virtual environment in `directory`, replacing any that is there."""
    python = find_installed_python() or install_python()
    print(f"Creating {directory} with {python}.", file=sys.stderr)
    subprocess.run([python, "-m", "venv", "--clear", directory], check=True)


def find_installed_python() -> Path | None:
    """Return the first usable interpreter, trying the running one and then those on PATH."""
    candidates = [Path(sys.executable)]
    candidates += [Path(directory, f"python{PYTHON_VERSION}") for directory in os.get_exec_path()]
    return next((python for python in candidates if is_usable_python(python)), None)


def is_usable_python(python: Path) -> bool:
    """Return whether `python` starts, has PYTHON_VERSION and can create a virtual environment."""
    # A pyenv shim exists even if its version is not installed, so only running it is conclusive.
    try:
        result = subprocess.run([python, "-c", VERSION_SCRIPT], capture_output=True, text=True)
    except OSError:
        return False
    return result.stdout.strip() == PYTHON_VERSION


def install_python() -> Path:
    """Install PYTHON_VERSION from conda-forge into the user's cache and return its executable."""
    print(f"Python {PYTHON_VERSION} is not installed. Using conda-forge's build.", file=sys.stderr)
    with TemporaryDirectory(prefix="crossboot-bootstrap-") as directory:
        python = Path(directory, "bin/python")
        constraint = f"--constraint={ROOT_DIRECTORY / 'requirements/dev.txt'}"
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", constraint, "py-rattler"], check=True)
        environment = os.environ | {"PYTHONPATH": str(ROOT_DIRECTORY / "shared")}
        output = subprocess.check_output([python, "-c", INSTALL_SCRIPT], env=environment, text=True)
    return Path(output.strip())


if __name__ == "__main__":
    try:
        create_venv(Path(sys.argv[1]))
    except subprocess.CalledProcessError as error:
        sys.exit(
            f"Cannot create {sys.argv[1]}: {error.cmd[0]} exited with status {error.returncode}. "
            f"Fix the error above, or put python{PYTHON_VERSION} on PATH, and run make again."
        )
