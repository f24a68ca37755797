"""Manage child processes and a temporary directory that cannot outlive this process."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

# The watchdog is the process group leader. It waits for EOF on stdin, which arrives even if the
# parent receives SIGKILL. It then forks, because only a process outside the killed group can
# remove the directory afterwards.
_WATCHDOG_SCRIPT = """
import os, shutil, signal, sys, time
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
sys.stdin.read()
group = os.getpid()
if os.fork():
    os.wait()
else:
    os.setsid()
    os.killpg(group, signal.SIGKILL)
    time.sleep(0.2)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


class ProcessGroup:
    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="crossboot-sandbox-"))
        self.children: list[subprocess.Popen[bytes]] = []
        self._watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHDOG_SCRIPT, self.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def start_process(
        self, executable: Path, flags: Mapping[str, object], log_path: Path
    ) -> subprocess.Popen[bytes]:
        with log_path.open("wb") as log_file:
            child = subprocess.Popen(
                [executable, *(f"--{name}={value}" for name, value in flags.items())],
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                # A higher GOGC shortens startup at the cost of memory.
                env={"PATH": os.defpath, "GOGC": "300"},
                process_group=self._watchdog.pid,
            )
        self.children.append(child)
        return child

    def stop_process(self, child: subprocess.Popen[bytes]) -> None:
        # An API server with open watches takes a minute to exit after SIGTERM.
        child.kill()
        child.wait()
        self.children.remove(child)

    def close(self) -> None:
        for child in self.children[::-1]:
            self.stop_process(child)
        shutil.rmtree(self.directory, ignore_errors=True)
        self._watchdog.kill()
        self._watchdog.communicate()


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
