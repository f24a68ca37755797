"""Run the output of `sam build`, in isolation, under the Lambda runtime interface emulator."""

import json
import os
import platform
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import urllib3

from crossboot.clients.conda import get_cache_directory, install_packages
from crossboot_sandbox.aws.functions import FunctionError
from crossboot_sandbox.deployment.functions import LambdaFunction
from crossboot_sandbox.processes import find_free_port

PYTHON_RUNTIME_SPEC = "python 3.14.*"
SAM_CLI = "aws-sam-cli==1.170.0"
RUNTIME_CLIENT = "awslambdaric==4.2.3"
NOBODY_UID = 65534


class EmulatorRuntime:
    """Invokes the functions built in `artifact` and appends their output to `logs`.

    Functions have no HOME, and their TMPDIR is `temporary_directory`. With `unprivileged`, they run
    from a read-only copy and, if this process is root, as the user nobody.
    """

    def __init__(self, artifact: Path, logs: list[str], *, unprivileged: bool = False) -> None:
        if (sys.platform, platform.machine()) != ("linux", "x86_64"):
            raise RuntimeError("the built functions run only on x86-64 Linux")
        if not (artifact / "Layer").is_dir():
            raise FileNotFoundError(f"{artifact} contains no built layer. Run `sam build` first.")
        self._artifact = artifact.resolve()
        self._logs = logs
        self._unprivileged = unprivileged
        self._instances: list[_Instance] = []
        self._idle_instances: dict[str, list[_Instance]] = defaultdict(list)
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._python_prefix = install_packages(PYTHON_RUNTIME_SPEC, "pip").parent
        self._tools_directory = _install_tools(self._python_prefix)
        with ExitStack() as stack:
            directory = Path(stack.enter_context(TemporaryDirectory(prefix="crossboot-lambda-")))
            self.temporary_directory = directory / "tmp"
            self.temporary_directory.mkdir()
            if self._unprivileged:
                directory.chmod(0o755)
                self.temporary_directory.chmod(0o1777)
                self._artifact = _copy_read_only(self._artifact, directory / "artifact")
                self._python_prefix = _copy_read_only(self._python_prefix, directory / "python")
                self._tools_directory = _copy_read_only(self._tools_directory, directory / "tools")
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._exit_stack:
            self.cancel_invocations()

    def cancel_invocations(self) -> None:
        with self._lock:
            while self._instances:
                self._instances.pop().stop_process()

    def invoke_function(self, function: LambdaFunction, payload: str) -> Any:
        # Concurrent invocations crash an emulator, so every invocation gets a separate instance.
        with self._lock:
            idle = self._idle_instances[function.name]
            instance = idle.pop() if idle else self._start_instance(function)
        response = instance.send_invocation(payload)
        idle.append(instance)

        # The emulator reports a failure with status 200, so only the body identifies it.
        if response.startswith("Task timed out"):
            raise FunctionError("Sandbox.Timedout", response)
        result = json.loads(response)
        if isinstance(result, dict) and "errorType" in result:
            raise FunctionError(result["errorType"], result["errorMessage"])
        return result

    def _start_instance(self, function: LambdaFunction) -> _Instance:
        layer, code = self._artifact / "Layer", self._artifact / function.logical_id
        environment = {
            name: f"{layer}{value.removeprefix('/opt')}" if value.startswith("/opt/") else value
            for name, value in function.environment.items()
        }
        environment |= function.credentials | {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_LAMBDA_FUNCTION_NAME": function.name,
            "AWS_LAMBDA_FUNCTION_TIMEOUT": str(function.timeout_seconds),
            "AWS_LAMBDA_FUNCTION_MEMORY_SIZE": str(function.memory_mb),
            "LAMBDA_TASK_ROOT": str(code),
            "LANG": "C.UTF-8",
            "PATH": f"{layer / 'bin'}:/usr/bin:/bin",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONPATH": f"{code}:{layer / 'python'}:{self._tools_directory / 'python'}",
            "TMPDIR": str(self.temporary_directory),
        }
        runtime = [
            str(self._python_prefix / "bin/python"),
            "-S",
            "-m",
            "awslambdaric",
            function.handler,
        ]
        user = NOBODY_UID if self._unprivileged and os.geteuid() == 0 else None
        emulator = self._tools_directory / "aws-lambda-rie"
        self._instances.append(_Instance(emulator, runtime, environment, code, user, self._logs))
        return self._instances[-1]


class _Instance:
    """An emulator process that serves one invocation at a time."""

    def __init__(
        self,
        emulator: Path,
        runtime: list[str],
        environment: dict[str, str],
        directory: Path,
        user: int | None,
        logs: list[str],
    ) -> None:
        self._port = find_free_port()
        # Unless both addresses are set, the emulator listens on every interface.
        addresses = [
            f"--runtime-interface-emulator-address=127.0.0.1:{self._port}",
            f"--runtime-api-address=127.0.0.1:{find_free_port()}",
        ]
        self._process = subprocess.Popen(
            # The LOG_LEVEL variable would also change Powertools' log level.
            [emulator, "--log-level=error", *addresses, *runtime],
            env=environment,
            cwd=directory,
            user=user,
            group=user,
            extra_groups=None if user is None else [],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        self._report_lines = threading.Semaphore(0)
        threading.Thread(target=self._read_logs, args=(logs,), daemon=True).start()

    def send_invocation(self, payload: str) -> str:
        url = f"http://127.0.0.1:{self._port}/2015-03-31/functions/function/invocations"
        while self._process.poll() is None:
            try:
                response = urllib3.request("POST", url, body=payload, retries=False, timeout=None)
            except urllib3.exceptions.NewConnectionError:
                time.sleep(0.01)
            except urllib3.exceptions.ProtocolError:
                break
            else:
                # Wait for the REPORT line, so that the invocation's log is complete on return.
                self._report_lines.acquire(timeout=1)
                return response.data.decode()
        raise FunctionError("Runtime.ExitError", "the emulator stopped")

    def stop_process(self) -> None:
        # On SIGTERM the emulator stops the runtime, which is in a separate process group.
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self._process.kill()
        self._process.wait()

    def _read_logs(self, logs: list[str]) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                logs.append(line.rstrip("\n"))
                if line.startswith("REPORT RequestId"):
                    self._report_lines.release()


def _install_tools(python_prefix: Path) -> Path:
    """Return a cached directory with the SAM CLI's emulator and the runtime interface client."""
    tools = get_cache_directory() / "tools" / f"{SAM_CLI}-{RUNTIME_CLIENT}".replace("==", "-")
    if tools.exists():
        return tools
    pip_install = [str(python_prefix / "bin/python"), "-I", "-m", "pip", "install", "--quiet"]
    pip_install += ["--root-user-action=ignore", "--only-binary=:all:", "--target"]
    with TemporaryDirectory(dir=tools.parent) as name:
        sam, staging = Path(name, "sam"), Path(name, "staging")
        subprocess.run([*pip_install, staging / "python", RUNTIME_CLIENT], check=True)
        subprocess.run([*pip_install, sam, "--no-deps", "--no-compile", SAM_CLI], check=True)
        emulator = (sam / "samcli/local/rapid/aws-lambda-rie-x86_64").rename(
            staging / "aws-lambda-rie"
        )
        emulator.chmod(0o755)
        # A concurrent process may have created the directory already.
        with suppress(OSError):
            staging.rename(tools)
    return tools


def _copy_read_only(source: Path, destination: Path) -> Path:
    shutil.copytree(source, destination, symlinks=True)
    subprocess.run(["chmod", "-R", "a=rX", destination], check=True)
    return destination
