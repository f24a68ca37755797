"""Find and mask the credentials that are written inline in Helm values."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from crossboot.secrets import MASK
from crossboot.values import FieldPath, Json

KEY_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Matches a key's lower-case words, joined with `_`, if the last ones name a credential.
CREDENTIAL_KEY_PATTERN = re.compile(
    r"""
    \w*(passwords?|passwd|passphrase|token|password_hash|erlang_cookie)
    | pass | pwd
    | (\w+_)?(
        (api|app|application|license|private|master|signing|encryption|account|routing)_?key
        | secret_?(access_?)?key | secret_key_base
        | (client|cookie|jwt|hmac|shared|signing|session|app|api|consumer|key|access)_?secret
        | (db|admin|root|user|smtp|redis|auth|bind)_?(pass|pwd|pw)
    )
    """,
    re.VERBOSE,
)
# Matches a key that refers to a credential or switches a feature, such as `existingSecretKey`.
REFERENCE_KEY_PATTERN = re.compile(
    r"(\w+_)?existing_\w+|(automount|use|enable|disable|create|generate|require|allow|mount)_\w+"
    r"|\w+_(password|token|user|username|name)_secret_key"
)
# Next to one of these keys, `secretKey` is the name of a key in a Kubernetes Secret.
SECRET_NAME_KEYS = frozenset({"secretName", "existingSecret", "existingSecretName", "remoteRef"})
# The entries of such a map are names of Secrets or of their keys.
REFERENCE_MAP_PATTERN = re.compile(r"(\w+_)?(secret_keys|key_mapping|refs?|existing_secret)")
URL_PASSWORD_PATTERN = re.compile(
    r"""://[^\s/:"']*:(?P<user_info>[^\s/"]+)@"""
    r"""|[?&;](?:password|passwd|pwd|(?:access_|private_)?token|api_?key)=(?P<query>[^\s&;"']+)""",
    re.IGNORECASE,
)
# Matches a whole command-line option or environment variable, such as `--password=VALUE`.
ASSIGNMENT_PATTERN = re.compile(r"(?P<key>[\w.-]+)=(?P<value>[^\s$`/][^\s;]*)")
# Matches the password of an ADO.NET, libpq or Go MySQL connection string.
CONNECTION_PASSWORD_PATTERN = re.compile(
    r"""(?:^|[; ])(?:password|pwd)=(?P<keyword>[^\s;"'$`{][^\s;]*)"""
    r"|^[\w.-]+:(?P<user_info>\S+)@(?:tcp|unix)\(",
    re.IGNORECASE,
)
PRIVATE_KEY_PATTERN = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----\s*(?P<body>[A-Za-z0-9+/=][A-Za-z0-9+/=\s]*)-----END"
)
# A chart, the kubelet or the application replaces this text with the credential.
PLACEHOLDER_PATTERN = re.compile(
    r"\{\{.*\}\}|\$\([\w.-]+\)|\$\{[\w.:-]+\}|\$[A-Z][A-Z_]*[A-Z]|\$__(env|file)\{[^}]+\}|%s"
)


def iter_inline_credentials(values: Json) -> Iterator[tuple[FieldPath, str]]:
    """Yield the path and the confidential text of every credential in `values`.

    For a URL or other longer string, the text is only the credential in it, both as written and
    percent-decoded.
    """
    for path, value, is_credential in _iter_scalars(values, (), is_credential=False):
        if is_credential:
            yield path, str(value)
        elif isinstance(value, str):
            for start, end in _find_credential_spans(value):
                password = value[start:end]
                yield from ((path, text) for text in dict.fromkeys((password, unquote(password))))


def mask_inline_credentials(values: Json) -> Json:
    """Return a copy of `values` in which MASK replaces every credential."""
    masked_values: Json = _copy_containers(values)
    for path, value, is_credential in _iter_scalars(values, (), is_credential=False):
        parent: Any = masked_values
        for key in path[:-1]:
            parent = parent[key]
        if is_credential:
            parent[path[-1]] = MASK
        elif isinstance(value, str):
            parent[path[-1]] = _mask_spans(value, _find_credential_spans(value))
    return masked_values


def _mask_spans(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in reversed(spans):
        text = text[:start] + MASK + text[end:]
    return text


def _copy_containers(value: Any) -> Any:
    """Copy `value`. Unlike `deepcopy`, this separates the containers that a YAML alias shares."""
    if isinstance(value, Mapping):
        return {key: _copy_containers(item) for key, item in value.items()}
    return list(map(_copy_containers, value)) if isinstance(value, list) else value


def _iter_scalars(
    value: Any, path: FieldPath, *, is_credential: bool
) -> Iterator[tuple[FieldPath, Any, bool]]:
    """Yield the path and value of each scalar, and whether the whole value is a credential."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            is_credential_field = _is_credential_field(value, str(key), path)
            if key in ("data", "stringData") and _is_secret_with_map(value, key):
                for name, entry in item.items():
                    yield from _iter_scalars(entry, (*path, key, name), is_credential=True)
            else:
                yield from _iter_scalars(item, (*path, key), is_credential=is_credential_field)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iter_scalars(item, (*path, index), is_credential=is_credential)
    else:
        yield path, value, is_credential and _is_literal_value(value)


def _is_secret_with_map(manifest: Mapping[str, Any], key: str) -> bool:
    """Return whether `manifest` is a Secret, as in `extraObjects`, with a map under `key`."""
    return manifest.get("kind") == "Secret" and isinstance(manifest[key], Mapping)


def _is_credential_field(parent: Mapping[str, Any], key: str, parent_path: FieldPath) -> bool:
    parent_key = str(parent_path[-1]) if parent_path else ""
    if REFERENCE_MAP_PATTERN.fullmatch(_normalize_key(parent_key)):
        return False
    if key == "value":
        # An environment variable has a `name`, and some charts write `password: {value: ...}`.
        key = str(parent.get("name") or parent_key)
    elif key == "secretKey" and not SECRET_NAME_KEYS.isdisjoint(parent):
        # A chart that also accepts the key pair inline leaves the Secret's name empty.
        return "accessKey" in parent or not any(map(parent.get, SECRET_NAME_KEYS))
    return is_credential_key(key)


def is_credential_key(key: str) -> bool:
    words = _normalize_key(key)
    return bool(
        CREDENTIAL_KEY_PATTERN.fullmatch(words) and not REFERENCE_KEY_PATTERN.fullmatch(words)
    )


def _normalize_key(key: str) -> str:
    return "_".join(KEY_WORD_PATTERN.findall(key)).lower()


def _is_literal_value(value: object) -> bool:
    if isinstance(value, str):
        return value not in ("", "true", "false") and not PLACEHOLDER_PATTERN.fullmatch(value)
    return isinstance(value, int | float) and not isinstance(value, bool)


def _find_credential_spans(text: str) -> list[tuple[int, int]]:
    """Return the start and end index of each credential in `text`, sorted and without overlaps."""
    spans = _find_url_password_spans(text)
    spans += [match.span("body") for match in PRIVATE_KEY_PATTERN.finditer(text)]
    # In a script of several lines, the right side of an assignment is usually an expression.
    if "\n" not in text.strip():
        matches = CONNECTION_PASSWORD_PATTERN.finditer(text)
        spans += [match.span(str(match.lastgroup)) for match in matches]
    if (assignment := ASSIGNMENT_PATTERN.fullmatch(text)) and is_credential_key(assignment["key"]):
        spans.append(assignment.span("value"))
    merged_spans: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged_spans and start <= merged_spans[-1][1]:
            merged_spans[-1] = (merged_spans[-1][0], max(end, merged_spans[-1][1]))
        elif _is_literal_value(text[start:end]):
            merged_spans.append((start, end))
    return merged_spans


def _find_url_password_spans(text: str) -> list[tuple[int, int]]:
    if "://" not in text:
        return []
    spans = (match.span(str(match.lastgroup)) for match in URL_PASSWORD_PATTERN.finditer(text))
    return [(start, end) for start, end in spans if _is_literal_value(text[start:end])]
