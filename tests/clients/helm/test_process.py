import os
import select
import signal
import subprocess
import sys
import tempfile

import pytest

from crossboot.clients.helm.process import create_temporary_helm_home, run_helm
from tests.support.polling import wait_until

PULL_SCRIPT = """
from crossboot.chart import Chart
from crossboot.clients.helm.repositories import ChartRepositories
from crossboot.clients.secret_reader import SecretReader
from crossboot.secrets import SecretRef

credentials = [SecretRef("inline", inline=value) for value in (b"user", b"MARKER")]
chart = Chart("web", "oci://127.0.0.1:1/charts", None, *credentials)
ChartRepositories(None, SecretReader(None, local=True)).fetch_archive(chart, "1.0.0")
"""


@pytest.mark.parametrize("send_signal", [os.kill, os.killpg])
def test_sigkill_leaves_no_helm_process_or_temporary_file(tmp_path, send_signal):
    (temporary_directory := tmp_path / "tmp").mkdir()
    # The FIFO reaches end-of-file when the process that replaces Helm exits.
    os.mkfifo(fifo_path := tmp_path / "fifo")
    helm = tmp_path / "helm"
    helm.write_text(
        f'#!/bin/sh\nexec >"{fifo_path}"\ncat "$HELM_REGISTRY_CONFIG"\necho\nexec sleep 60\n'
    )
    helm.chmod(0o755)
    environment = os.environ | {"CROSSBOOT_HELM": str(helm), "TMPDIR": str(temporary_directory)}
    command = [sys.executable, "-c", PULL_SCRIPT]
    with (
        subprocess.Popen(command, env=environment, process_group=0) as process,
        fifo_path.open("rb") as fifo,
    ):
        registry_config = fifo.readline()
        named_files = [path for path in temporary_directory.rglob("*") if path.is_file()]
        send_signal(process.pid, signal.SIGKILL)

        assert b'"auth"' in registry_config
        assert select.select([fifo], [], [], 10)[0], "Helm is still running"
        assert fifo.read() == b""
    assert not named_files or sys.platform != "linux"
    wait_until(lambda: not list(temporary_directory.iterdir()))


def test_helm_home_is_removed_after_helm_exits(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with create_temporary_helm_home() as directory:
        assert run_helm(directory, ["version", "--short"]).startswith(b"v")
    assert not list(tmp_path.iterdir())
