"""Creates connections from kubeconfigs: a user's trusted files, or a hub's untrusted Secrets."""

import base64
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from crossboot.clients.kubernetes.connection import Connection
from crossboot.errors import InvalidInputError, PermanentError
from crossboot.reasons import Reason
from crossboot.values import Json
from crossboot.yaml_reader import load_yaml_documents

# Every other field runs an executable, reads a file, redirects traffic or disables TLS checks.
ALLOWED_FIELDS = {
    "cluster": {"server", "certificate-authority-data", "tls-server-name", "extensions"},
    "user": {"token", "client-certificate-data", "client-key-data", "extensions"},
}
# User info, a query and a fragment are excluded: parsers split them from the host differently.
SERVER_PATTERN = (
    r"https://([\w-]{1,63}(\.[\w-]{1,63})*\.?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[\w./-]*)?"
)
PARSE_ERRORS = (InvalidInputError, ValueError, TypeError, AttributeError, KeyError)


def load_user_kubeconfig(path: Path | None, context: str | None = None) -> Connection:
    """Return the connection for `context`, which defaults to the current context.

    If `path` is None, read the files in $KUBECONFIG or ~/.kube/config, as kubectl does.
    """
    # The `kubernetes` package is slow to import, and offline commands do not need it.
    from crossboot.clients.kubernetes.user_kubeconfig import load_connection

    return load_connection(path, context)


def load_untrusted_kubeconfig(read_kubeconfig: Callable[[], bytes]) -> Connection:
    """Return the connection in a kubeconfig that may set only `ALLOWED_FIELDS`.

    `read_kubeconfig` is called again for every token, because the hub renews short-lived tokens.
    """
    cluster, user = _parse_untrusted_kubeconfig(read_kubeconfig())

    def get_token() -> str:
        current_cluster, current_user = _parse_untrusted_kubeconfig(read_kubeconfig())
        return str(
            (current_user if current_cluster == cluster else user).get("token") or ""
        ).strip()

    return Connection(
        server=cluster["server"],
        authority=_decode_pem(cluster.get("certificate-authority-data")),
        certificate=_decode_pem(user.get("client-certificate-data")),
        key=_decode_pem(user.get("client-key-data")),
        get_token=get_token,
        server_name=cluster.get("tls-server-name"),
    )


def _parse_untrusted_kubeconfig(data: bytes) -> tuple[Json, Json]:
    """Return the validated cluster and user of the current context in `data`."""
    try:
        [config] = load_yaml_documents(data, "kubeconfig")
        cluster, user = _select_cluster_and_user(config)
    except PARSE_ERRORS:
        raise _build_unsafe_error("is not a kubeconfig") from None
    for kind, entry in (("cluster", cluster), ("user", user)):
        forbidden = sorted(str(key) for key in entry.keys() - ALLOWED_FIELDS[kind] if entry[key])
        if forbidden:
            raise _build_unsafe_error(f"sets {forbidden[0][:40]}, which is not accepted from a hub")
    if not _matches_pattern(SERVER_PATTERN, cluster.get("server")):
        raise _build_unsafe_error("has no server of the form https://HOST[:PORT][/PATH]")
    if not _matches_pattern(r"([\w-]{1,63}(\.[\w-]{1,63})*)?", cluster.get("tls-server-name")):
        raise _build_unsafe_error("has a tls-server-name that is not a hostname")
    if not _matches_pattern(r"([!-~]+\s*)?", user.get("token")):
        raise _build_unsafe_error("has a token that is not one word of printable ASCII")
    return cluster, user


def _matches_pattern(pattern: str, value: Any) -> bool:
    return isinstance(value or "", str) and bool(re.fullmatch(pattern, value or "", re.ASCII))


def _select_cluster_and_user(config: Json) -> tuple[Json, Json]:
    context = _find_entry(config, "context", config.get("current-context"))
    if not context and config.get("contexts"):
        return {}, {}
    cluster, user = (_find_entry(config, kind, context.get(kind)) for kind in ("cluster", "user"))
    return cluster, user


def _find_entry(config: Json, kind: str, name: Any) -> Json:
    """Return the entry of `kind` called `name`, the only entry if `name` is empty, or else {}."""
    entries = config.get(f"{kind}s") or []
    use_only_entry = not name and len(entries) == 1
    matches = [entry for entry in entries if entry["name"] == name or use_only_entry]
    return dict(matches[0][kind] or {}) if matches else {}


def _decode_pem(data: Any) -> str:
    try:
        return base64.b64decode(data or "").decode()
    except ValueError, TypeError:
        raise _build_unsafe_error("has a certificate that is not base64") from None


def _build_unsafe_error(cause: str) -> PermanentError:
    message = f"the hub's kubeconfig for this cluster {cause}"
    return PermanentError(Reason.UNSAFE_KUBECONFIG, message)
