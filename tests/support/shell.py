"""Run the `crossboot` command as a subprocess, with a private TMPDIR to detect leaks."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.cli import CommandResult

COMMAND = Path(sys.executable).with_name("crossboot")
# Variables that a user's shell may have set. The sandbox must ignore them.
USER_ENVIRONMENT = {"AWS_PROFILE": "no-such-profile", "AWS_ACCESS_KEY_ID": "AKIANOTTOBEUSED"}


class Shell:
    def __init__(self, directory, command=COMMAND):
        self.command = command
        self.directory = directory
        self.temporary_directory = directory / "tmp"
        self.temporary_directory.mkdir()
        overrides = {
            "TMPDIR": str(self.temporary_directory),
            "CROSSBOOT_SANDBOX_FOLDER": str(directory / "sandbox"),
        }
        self.env = os.environ | USER_ENVIRONMENT | overrides

    def start_process(self, *arguments):
        return subprocess.Popen(
            [self.command, *map(str, arguments)],
            cwd=self.directory,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run_command(self, *arguments):
        process = self.start_process(*arguments)
        stdout, stderr = process.communicate()
        return CommandResult(process.returncode, stdout, stderr)

    def evaluate_script(self, script):
        """Apply the environment changes of `script`, as a shell's `eval` does."""
        output = subprocess.check_output(["sh", "-c", f"{script}\nenv -0"], env=self.env, text=True)
        self.env = dict(entry.split("=", 1) for entry in output.split("\0") if entry)

    def list_leaked_resources(self):
        """Return the files in TMPDIR and the command lines of processes that refer to it."""
        commands = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
        return [
            *self.temporary_directory.iterdir(),
            *(line for line in commands.splitlines() if str(self.temporary_directory) in line),
        ]
