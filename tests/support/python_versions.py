"""Locate interpreters for the tests that run crossboot on several Python versions."""

import os
import subprocess
from pathlib import Path

from crossboot.clients.conda import install_packages


def find_python(version):
    """Return an installed interpreter of `version`, or else one from conda-forge."""
    for directory in os.get_exec_path():
        python = Path(directory, f"python{version}")
        if not python.exists():
            continue
        # Resolve a pyenv shim, which exists even if its version is not selected.
        command = [python, "-c", "import sys; print(sys.executable)"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            return Path(result.stdout.strip())
    return install_packages(f"python {version}.*", "pip") / "python"
