"""Passes key material to code that accepts only a file path."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from crossboot.clients.watchdog import create_temporary_directory

DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")


@dataclass(frozen=True)
class SecretFile:
    path: str
    # A child process must inherit this file descriptor to open `path`.
    descriptor: int


@contextmanager
def create_secret_file(content: str) -> Iterator[SecretFile]:
    """Yield a temporary file that holds `content` and that only the current user can read.

    On Linux the file has no directory entry, so even SIGKILL cannot leave it behind. Elsewhere
    a watchdog process removes it.
    """
    with ExitStack() as stack:
        file: IO[bytes]
        if DESCRIPTOR_DIRECTORY.is_dir():
            file = stack.enter_context(tempfile.TemporaryFile())
            path = DESCRIPTOR_DIRECTORY / str(file.fileno())
        else:
            path = stack.enter_context(create_temporary_directory("crossboot-secret-")) / "secret"
            file = stack.enter_context(path.open("wb"))
        file.write(content.encode())
        file.flush()
        yield SecretFile(str(path), file.fileno())
