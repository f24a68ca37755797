"""Holds the command-line options that apply to every measure."""

import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT_DIRECTORY = Path(__file__).resolve().parent.parent


@dataclass(frozen=True, kw_only=True)
class Settings:
    is_quick: bool = False
    repeat_count: int | None = None
    prebuilt_artifact: Path | None = None

    def get_repetitions(self, default_count: int) -> range:
        """Return a range of `repeat_count` if set, else of one if quick, else `default_count`."""
        return range(self.repeat_count or (1 if self.is_quick else default_count))

    def resolve_artifact(self) -> Path:
        """Return `prebuilt_artifact` or, without one, build this checkout once per process."""
        return self.prebuilt_artifact.resolve() if self.prebuilt_artifact else _build_artifact()


@cache
def _build_artifact() -> Path:
    build_directory = ROOT_DIRECTORY / ".aws-sam/bench"
    sam_executable = ROOT_DIRECTORY / ".venv/sam/bin/sam"
    subprocess.run(
        [sam_executable, "build", f"--build-dir={build_directory}", "--region=eu-west-1"],
        cwd=ROOT_DIRECTORY,
        env=os.environ | {"SAM_CLI_TELEMETRY": "0", "AWS_EC2_METADATA_DISABLED": "true"},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return build_directory
