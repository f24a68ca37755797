"""Runs Helm in a temporary home directory, inheriting only PATH and the network settings."""

import os
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from crossboot.clients.conda import get_helm_executable
from crossboot.clients.watchdog import create_process_group, create_temporary_directory
from crossboot.errors import CrossbootError, PermanentError, TemporaryError
from crossboot.reasons import Reason

MAX_PROCESSES = 4
INHERITED_VARIABLES = re.compile(r"PATH|SSL_CERT_(FILE|DIR)|(https?|no)_proxy", re.IGNORECASE)
TRANSIENT_ERRORS = re.compile(
    "unreachable|connection (refused|reset)|i/o timeout|Client.Timeout|handshake timeout|: EOF"
    "|no such host|[Tt]oo [Mm]any [Rr]equests|unable to handle the request|Unauthorized"
    "|provide credentials|failed calling webhook|etcdserver|is in progress|status code 5"
    "|an error on the server|Internal error occurred|being terminated|unable to return a response"
    "|context deadline exceeded|timed out waiting"
)

_process_semaphore = threading.BoundedSemaphore(MAX_PROCESSES)
# The post-renderer of a running Helm may wait for another chart to be downloaded and rendered.
_read_only_semaphore = threading.BoundedSemaphore(MAX_PROCESSES)


@contextmanager
def create_temporary_helm_home(*, is_read_only: bool = True) -> Iterator[Path]:
    semaphore = _read_only_semaphore if is_read_only else _process_semaphore
    with semaphore, create_temporary_directory("crossboot-helm-") as directory:
        yield directory


def run_helm(
    directory: Path,
    arguments: Sequence[str],
    stdin: bytes = b"",
    environment: Mapping[str, str] | None = None,
    must_stop: Callable[[], bool] = lambda: False,
    *,
    inherited_descriptors: Sequence[int] = (),
) -> bytes:
    """Run Helm in `directory` and return its stdout. Terminate it once `must_stop` is true.

    Helm is killed if this process exits, because it would otherwise write without the Lease.
    """
    if must_stop():
        raise TemporaryError(
            Reason.HELM_INTERRUPTED, "the reconciliation ended before Helm could start"
        )
    inherited = {
        name: value for name, value in os.environ.items() if INHERITED_VARIABLES.fullmatch(name)
    }
    # Helm puts its cache, settings and data under HOME.
    helm_variables = {"HOME": str(directory), "TMPDIR": str(directory), "GOGC": "200"}
    with ExitStack() as stack:
        try:
            process = subprocess.Popen(
                [get_helm_executable(), *arguments],
                cwd=directory,
                pass_fds=inherited_descriptors,
                env={**inherited, **helm_variables, **(environment or {})},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                process_group=stack.enter_context(create_process_group()),
            )
        except OSError as error:
            raise PermanentError(Reason.HELM_FAILED, f"Helm cannot be started: {error}") from None
        with process, _terminate_on_stop(process, must_stop):
            stdout, stderr = process.communicate(stdin)
    if process.returncode == 0:
        return stdout
    if process.returncode < 0 or must_stop():
        raise TemporaryError(Reason.HELM_INTERRUPTED, "Helm was stopped before it finished")
    raise _classify_error(stderr.decode(errors="replace"))


@contextmanager
def _terminate_on_stop(
    process: subprocess.Popen[bytes], must_stop: Callable[[], bool]
) -> Iterator[None]:
    exited = threading.Event()

    def poll_stop_request() -> None:
        while not exited.wait(0.2):
            if must_stop():
                # On SIGTERM Helm records a failure, which does not block the next upgrade.
                process.terminate()
                if not exited.wait(2):
                    process.kill()

    threading.Thread(target=poll_stop_request, daemon=True).start()
    try:
        yield
    finally:
        exited.set()
        process.kill()


def _classify_error(stderr: str) -> CrossbootError:
    message = "Helm: " + " ".join(stderr.split("Error: ", 1)[-1].split())
    if "no matches for kind" in message:
        return TemporaryError(Reason.KIND_NOT_SERVED, message)
    if TRANSIENT_ERRORS.search(message):
        return TemporaryError(Reason.UNAVAILABLE, message)
    return PermanentError(Reason.HELM_FAILED, message)
