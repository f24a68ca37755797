"""Cleans up child processes and temporary directories, even if this process receives SIGKILL.

A watchdog is a shell that reads from a pipe, which the kernel closes when this process exits.
Unlike PR_SET_PDEATHSIG, this works on macOS and does not depend on the thread that started it.
"""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

# The second removal deletes the files that a child process created just before it was killed.
REMOVE_DIRECTORY_SCRIPT = 'rm -rf -- "$1"; sleep 1; rm -rf -- "$1"'
KILL_PROCESS_GROUP_SCRIPT = "kill -s KILL 0"


@contextmanager
def create_temporary_directory(prefix: str) -> Iterator[Path]:
    """Yield a private directory that is removed when the block or this process exits."""
    directory = tempfile.TemporaryDirectory(prefix=prefix)
    with ExitStack() as stack:
        stack.callback(directory.cleanup)
        stack.enter_context(_start_watchdog(REMOVE_DIRECTORY_SCRIPT, directory.name))
        # The directory is removed while the watchdog still runs.
        with directory:
            yield Path(directory.name)


@contextmanager
def create_process_group() -> Iterator[int]:
    """Yield the id of a process group that is killed if this process exits inside the block."""
    with _start_watchdog(KILL_PROCESS_GROUP_SCRIPT) as process_group:
        yield process_group


@contextmanager
def _start_watchdog(script: str, *arguments: str) -> Iterator[int]:
    """Yield the pid of a shell that runs `script` if this process exits inside the block."""
    with subprocess.Popen(
        ["/bin/sh", "-c", f"trap '' HUP INT TERM; read -r line; {script}", "watchdog", *arguments],
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # A separate process group survives a signal that is sent to this process's group.
        process_group=0,
    ) as watchdog:
        try:
            yield watchdog.pid
        finally:
            watchdog.kill()
