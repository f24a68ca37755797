# `kubernetes.config` has no type annotations.
# mypy: allow-untyped-calls
"""Caches the credentials of a kubeconfig's exec plugin, such as `aws eks get-token`."""

import re
import sys
import threading
import time
from datetime import datetime
from pathlib import Path

from kubernetes.config.config_exception import ConfigException
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from crossboot.clients.background import CallAbandonedError, call_with_timeout
from crossboot.errors import TemporaryError
from crossboot.reasons import Reason
from crossboot.values import Json

# Helm cannot refresh its token, so the token must have most of its lifetime left.
MAX_CACHE_SECONDS = 60
# A plugin may wait for the user to log in with a browser.
PLUGIN_TIMEOUT_SECONDS = 300
NONZERO_EXIT = re.compile(r"exec: process returned (-?\d+)(?:\. (.*))?", re.DOTALL)
INVALID_OUTPUT = "printed no ExecCredential of the apiVersion in the kubeconfig"


class ExecCredentialCache:
    def __init__(
        self,
        exec_config: Json,
        cluster: ConfigNode,
        directory: Path,
        timeout_seconds: float = PLUGIN_TIMEOUT_SECONDS,
    ) -> None:
        # kubectl resolves a relative command against the kubeconfig's directory, but runs it in
        # the current directory.
        command = exec_config["command"]
        self._command = str(directory / command) if "/" in command else command
        normalized_config = exec_config | {
            "command": self._command,
            "args": [str(argument) for argument in exec_config.get("args") or ()],
            "env": [
                {"name": variable["name"], "value": str(variable["value"])}
                for variable in exec_config.get("env") or ()
            ],
        }
        self._provider = ExecProvider(ConfigNode("exec", normalized_config), None, cluster)
        self._timeout_seconds = timeout_seconds
        self._lock = threading.Lock()
        self._status: Json = {}
        self._expires_at = 0.0

    def get_credentials(self) -> Json:
        """Return the ExecCredential's `status`, running the plugin if the cached one expired."""
        with self._lock:
            if time.time() >= self._expires_at:
                self._refresh_credentials()
            return self._status

    def _refresh_credentials(self) -> None:
        try:
            # ExecProvider has no timeout and does not expose its process, which keeps running.
            self._status = dict(call_with_timeout(self._provider.run, self._timeout_seconds))
            expires_at = time.time() + MAX_CACHE_SECONDS
            if expiration := self._status.get("expirationTimestamp"):
                expires_at = min(expires_at, datetime.fromisoformat(expiration).timestamp())
        except CallAbandonedError as error:
            raise self._build_error(str(error)) from None
        except OSError as error:
            raise self._build_error(f"cannot be started: {error.strerror}") from None
        except ConfigException as error:
            nonzero_exit = NONZERO_EXIT.fullmatch(str(error))
            if nonzero_exit is None:
                raise self._build_error(INVALID_OUTPUT) from None
            exit_code, plugin_stderr = nonzero_exit.groups()
            # As with kubectl, the plugin's stderr goes to ours. It stays out of the report.
            if plugin_stderr:
                print(plugin_stderr, file=sys.stderr)
            raise self._build_error(f"failed with exit code {exit_code}") from None
        except AttributeError:
            # On a terminal, ExecProvider handles a nonzero exit by reading an uncaptured stderr.
            raise self._build_error("failed") from None
        except ValueError, TypeError:
            raise self._build_error(INVALID_OUTPUT) from None
        self._expires_at = expires_at

    def _build_error(self, cause: str) -> TemporaryError:
        message = f"the kubeconfig's exec plugin {self._command} {cause}"
        return TemporaryError(Reason.ACCESS_PENDING, message)
