"""Run the `crossboot` command in the test process, and prepare its input files."""

import contextlib
import io
import json
import sys
import textwrap
import threading
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from crossboot_cli.main import main

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def steps(self):
        return {step["id"]: step for step in self.json["steps"]}

    def __repr__(self):
        return f"exit {self.exit_code}\n{self.stderr[-3000:]}\n{self.stdout[-3000:]}"


class ThreadOutputCapture(io.StringIO):
    """Capture only the creating thread's output, not that of sandbox Lambda function threads."""

    def __init__(self):
        super().__init__()
        self._thread, self._original_stdout = threading.current_thread(), sys.stdout

    def write(self, text):
        is_capturing_thread = threading.current_thread() is self._thread
        return super().write(text) if is_capturing_thread else self._original_stdout.write(text)


def run_crossboot(*arguments, stdin=""):
    """Run the CLI and capture its output. Not thread-safe: it replaces the standard streams."""
    stdout, stderr = ThreadOutputCapture(), io.StringIO()
    with (
        patch.object(sys, "argv", ["crossboot", *map(str, arguments)]),
        patch.object(sys, "stdin", io.StringIO(stdin)),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            main()
        except SystemExit as exit_error:
            exit_code = exit_error.code or 0
    return CommandResult(exit_code, stdout.getvalue(), stderr.getvalue())


def write_yaml_files(directory, **files):
    """Write each keyword argument to NAME.yaml in `directory`, and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (directory / f"{name}.yaml").write_text(textwrap.dedent(text), encoding="utf-8")
    return directory


def copy_example(name, directory, sandbox):
    """Copy the example `name` to `directory`, with the URL of the sandbox's Console."""
    for source in (EXAMPLES_DIRECTORY / name).rglob("*"):
        if source.is_file():
            target = directory / source.relative_to(EXAMPLES_DIRECTORY / name)
            target.parent.mkdir(parents=True, exist_ok=True)
            console = sandbox.console.url.encode()
            target.write_bytes(
                source.read_bytes().replace(b"https://console.acme.example", console)
            )
    return directory
