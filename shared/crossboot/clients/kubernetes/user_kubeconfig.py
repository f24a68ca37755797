# `kubernetes.config` has no type annotations.
# mypy: allow-untyped-calls
"""Loads a user's kubeconfig files with the `kubernetes` package.

The package's `KubeConfigLoader` writes embedded keys to temporary files that remain until exit,
and only logs exec plugin failures. This module uses the classes that the loader is built from.
"""

import base64
import os
import ssl
from collections.abc import Callable
from pathlib import Path

import yaml
from kubernetes.config.config_exception import ConfigException
from kubernetes.config.kube_config import ConfigNode, FileOrData, KubeConfigMerger

from crossboot.clients.kubernetes.connection import Connection
from crossboot.clients.kubernetes.exec_credentials import ExecCredentialCache
from crossboot.errors import InvalidInputError
from crossboot.values import Json

DEFAULT_PATH = "~/.kube/config"
# Ignoring an impersonation field would act with more permissions than the kubeconfig intends.
UNSUPPORTED_USER_FIELDS = ("as", "as-uid", "as-groups", "auth-provider", "username")
PARSE_ERRORS = (ConfigException, yaml.YAMLError, ValueError, TypeError, AttributeError, KeyError)


class _UnusableKubeconfigError(Exception):
    """The kubeconfig cannot be used. The message contains no credentials."""


def load_connection(path: Path | None, context_name: str | None) -> Connection:
    """Return the connection for `context_name` in `path`, or in the default files if it is None."""
    source, paths = (f"--kubeconfig {path}", [path]) if path else _find_default_files()
    try:
        merger = _merge_files(paths)
        if merger.config is None:
            raise _UnusableKubeconfigError(
                "it is empty, and so not a kubeconfig"
                if path
                else "no kubeconfig exists there. Pass --kubeconfig FILE or --eks NAME"
            )
        context_name = context_name or _get_current_context(merger, is_explicit_file=bool(path))
        connection = _build_connection(merger.config, context_name)
        connection.create_ssl_context()
    except _UnusableKubeconfigError as error:
        cause = str(error)
    except ssl.SSLError:
        cause = "a certificate or key in it is not valid PEM"
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}"
    except PARSE_ERRORS:
        # These errors can quote a key or a token.
        cause = "it is not a kubeconfig"
    else:
        return connection
    raise InvalidInputError(f"{source}: cannot be used: {cause}")


def _find_default_files() -> tuple[str, list[Path]]:
    """Return a description of the default kubeconfig, and those of its files that exist."""
    if path_list := os.environ.get("KUBECONFIG"):
        source = f"KUBECONFIG={path_list}"
        paths = [Path(entry) for entry in path_list.split(os.pathsep) if entry]
    else:
        source, paths = DEFAULT_PATH, [Path(DEFAULT_PATH).expanduser()]
    return source, [path for path in paths if path.exists()]


def _merge_files(paths: list[Path]) -> KubeConfigMerger:
    merger = KubeConfigMerger("")
    for path in paths:
        try:
            merger.load_config(str(path.absolute()))
        except ConfigException as error:
            # kubectl skips an empty file, which KubeConfigMerger rejects.
            if not str(error).endswith("file is empty"):
                raise
    return merger


def _get_current_context(merger: KubeConfigMerger, *, is_explicit_file: bool) -> str | None:
    """Return the context's name, or None if an explicit file has one cluster and no context."""
    # kubectl takes current-context from the first file that sets it; the merger, from the last.
    for config in merger.config_files.values():
        if context_name := config.get("current-context"):
            return str(context_name)
    contexts = merger.config.value["contexts"]
    if is_explicit_file and len(contexts) == 1:
        return str(contexts[0]["name"])
    if is_explicit_file and not contexts and len(merger.config.value["clusters"]) == 1:
        return None
    raise _UnusableKubeconfigError("no context is current. Pass --context NAME")


def _find_entry(config: ConfigNode, kind: str, name: str | None) -> ConfigNode:
    """Return the entry of `kind` called `name`, or the only entry if `name` is empty.

    The node is empty if there is no such entry.
    """
    entries = config[f"{kind}s"]
    entry = (
        entries.value[0]
        if not name and len(entries) == 1
        else entries.get_with_name(name, safe=True)
    )
    return entry[kind] if entry and entry.safe_get(kind) else ConfigNode(kind, {}, config.path)


def _build_connection(config: ConfigNode, context_name: str | None) -> Connection:
    context = _find_entry(config, "context", context_name)
    if context_name and not context:
        raise _UnusableKubeconfigError(f"it has no context {context_name} with a server URL")
    cluster = _find_entry(config, "cluster", context.safe_get("cluster"))
    user = _find_entry(config, "user", context.safe_get("user"))
    for field in UNSUPPORTED_USER_FIELDS:
        if user.safe_get(field):
            raise _UnusableKubeconfigError(
                f"{field} is not supported. Use a token, a certificate or exec"
            )
    if not str(cluster.safe_get("server")).startswith(("https://", "http://")):
        subject = f"context {context_name}" if context_name else "cluster"
        raise _UnusableKubeconfigError(f"it has no {subject} with a server URL")

    get_credentials = _create_credential_source(user, cluster)

    def get_token() -> str:
        if token_file := user.safe_get("tokenFile"):
            # The file is read for every request, because projected tokens are rotated.
            return (Path(user.path).parent / str(token_file)).read_text().strip()
        return str(get_credentials().get("token") or "").strip()

    if len(get_token().split()) > 1:
        raise ValueError("the token contains whitespace")
    credentials = get_credentials()
    return Connection(
        server=cluster["server"],
        authority=_read_pem(cluster, "certificate-authority"),
        certificate=credentials.get("clientCertificateData")
        or _read_pem(user, "client-certificate"),
        key=credentials.get("clientKeyData") or _read_pem(user, "client-key"),
        get_token=get_token,
        insecure=cluster.safe_get("insecure-skip-tls-verify") is True,
        server_name=cluster.safe_get("tls-server-name"),
        proxy=cluster.safe_get("proxy-url"),
        context_name=context_name,
        namespace=context.safe_get("namespace") or None,
    )


def _create_credential_source(user: ConfigNode, cluster: ConfigNode) -> Callable[[], Json]:
    """Return a function that returns `user`'s credentials as an ExecCredential's `status`."""
    exec_config = user.safe_get("exec")
    if not exec_config:
        return lambda: {"token": user.safe_get("token")}
    for field in ("command", "apiVersion"):
        if not exec_config.get(field):
            raise _UnusableKubeconfigError(f"exec.{field} is required")
    return ExecCredentialCache(exec_config, cluster, Path(user.path).parent).get_credentials


def _read_pem(entry: ConfigNode, field: str) -> str:
    """Return the PEM text embedded in `{field}-data`, or in the file that `field` names."""
    # FileOrData would prefer an empty `{field}-data` to the file.
    nonempty_fields = {name: value for name, value in entry.value.items() if value}
    source = FileOrData(nonempty_fields, field, file_base_path=str(Path(entry.path).parent))
    return base64.b64decode(source.as_data() or "").decode()
