"""Run the SAM CLI, and provide the output of `sam build` as the `artifact` fixture."""

import fcntl
import hashlib
import os
import shutil
import subprocess

import pytest

from crossboot_sandbox.bundled_files import ROOT_DIRECTORY

OFFLINE_ENVIRONMENT = {"SAM_CLI_TELEMETRY": "0", "AWS_EC2_METADATA_DISABLED": "true"}
INPUT_PATTERNS = ["template.yaml", "samconfig.toml", "Makefile", "requirements/layer.txt"]
INPUT_PATTERNS += ["infra/*", "shared/**/*", "handlers/**/*"]
BUILDS_DIRECTORY = ROOT_DIRECTORY / ".aws-sam/tested"
# A concurrent test run may still be using an earlier build.
RETAINED_BUILD_COUNT = 3


def run_sam(*arguments):
    result = subprocess.run(
        [ROOT_DIRECTORY / ".venv/sam/bin/sam", *arguments, "--region=eu-west-1"],
        cwd=ROOT_DIRECTORY,
        env={**os.environ, **OFFLINE_ENVIRONMENT},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def compute_input_digest():
    digest = hashlib.sha256()
    paths = (path for pattern in INPUT_PATTERNS for path in ROOT_DIRECTORY.glob(pattern))
    for path in sorted(paths):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(repr((str(path.relative_to(ROOT_DIRECTORY)), path.read_bytes())).encode())
    return digest.hexdigest()[:16]


@pytest.fixture(scope="session")
def artifact():
    """Return the output directory of `sam build`. It is cached and shared, so do not modify it."""
    build = BUILDS_DIRECTORY / compute_input_digest()
    BUILDS_DIRECTORY.mkdir(parents=True, exist_ok=True)
    with BUILDS_DIRECTORY.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # SAM writes the template last.
        if not (build / "template.yaml").exists():
            run_sam("build", f"--build-dir={build}")
        build.touch()
        for old_build in sorted(BUILDS_DIRECTORY.iterdir(), key=os.path.getmtime)[
            :-RETAINED_BUILD_COUNT
        ]:
            shutil.rmtree(old_build)
    return build
