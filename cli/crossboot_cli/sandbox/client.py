"""Start the background sandbox server, and send it the `crossboot sandbox` requests."""

import json
import os
import subprocess
import sys
import time
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client
from pathlib import Path

from crossboot.clients.conda import get_cache_directory
from crossboot.errors import InvalidInputError
from crossboot.values import Json


def _get_state_directory() -> Path:
    return Path(os.environ.get("CROSSBOOT_SANDBOX_FOLDER") or get_cache_directory() / "sandbox")


def get_address_file() -> Path:
    return _get_state_directory() / "address.json"


def try_send_request(request: Json) -> Json | None:
    """Send `request` and return the response, or None if no sandbox server is running."""
    try:
        address = json.loads(get_address_file().read_bytes())
        with Client(("127.0.0.1", address["port"]), authkey=address["key"].encode()) as connection:
            connection.send_bytes(json.dumps(request).encode())
            response: Json = json.loads(connection.recv_bytes())
    except OSError, EOFError, AuthenticationError:
        return None
    if "request_error" in response:
        raise InvalidInputError(response["request_error"])
    return response


def send_request(request: Json) -> Json:
    if (response := try_send_request(request)) is None:
        raise InvalidInputError("no sandbox is up. Run `crossboot sandbox up` to start one")
    return response


def start_server(artifact: Path | None) -> Json:
    """Start the server in the background, and return its response to `describe`."""
    _get_state_directory().mkdir(mode=0o700, parents=True, exist_ok=True)
    get_address_file().unlink(missing_ok=True)
    log_path = _get_state_directory() / "log"
    with log_path.open("wb") as log_file:
        server = subprocess.Popen(
            [sys.executable, "-m", "crossboot_cli.sandbox.server", str(artifact or "")],
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=log_file,
            start_new_session=True,
        )
    try:
        while server.poll() is None and not get_address_file().exists():
            time.sleep(0.1)
    except KeyboardInterrupt:
        server.kill()
        raise
    if server.returncode is not None:
        raise InvalidInputError(f"the sandbox did not start. See its log: {log_path}")
    return send_request({"verb": "describe"})
