"""Find the confidential parts of a secret, which may be a JSON, YAML or INI document.

Every line and value is confidential, unless it is known to be structure or a descriptive field.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from crossboot.yaml_reader import read_yaml

# Limits the parsing of documents inside values, such as a kubeconfig in a JSON object.
MAX_EMBEDDING_DEPTH = 3
# Only the end of a longer key is examined, once for every item of its value.
MAX_KEY_LENGTH = 100
# Matches the last words of a key, in snake_case, whose value describes or locates something.
DESCRIPTIVE_KEY = re.compile(
    r"(^|_)(name|namespace|kind|version|type|cluster|context|user|username|server|host|hostname"
    r"|port|region|profile|output|engine|dbname|command|mode|level|policy|format|class|provider"
    r"|image|repository|tag|cpu|memory|domain|email|arn|project_id|(auth|token)_uri|cert_url)$"
)
CREDENTIAL_KEY = re.compile(r"pass|pwd|secret|token|key|credential|auth", re.IGNORECASE)
KEYWORDS = {"true", "false", "null", ""}
# Generated credentials are longer than a word, or mix uppercase letters with digits.
WORD = re.compile(r"[a-z0-9]{0,20}|[A-Za-z]{0,30}")
URL_ORIGIN = re.compile(r"^https?://[\w.-]+(:\d+)?(?=/|$)")
URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
INI_SECTION = re.compile(r"\[([\w .-]+)\]")
INI_OPTION = re.compile(r"(?:export )?([\w.-]+)\s*=\s*([^=].*)")


@dataclass(frozen=True)
class _Field:
    key: str = ""
    # Empty for a mapping or a list.
    value: str = ""
    has_credential_parent: bool = False

    def create_child(self, key: str, value: str = "") -> _Field:
        is_credential = self.has_credential_parent or bool(CREDENTIAL_KEY.search(self.key))
        return _Field(key[-MAX_KEY_LENGTH:], value, has_credential_parent=is_credential)

    @property
    def is_confidential(self) -> bool:
        if self.value.lower() in KEYWORDS:
            return False
        if self.has_credential_parent:
            return True
        snake_case_key = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", self.key).lower()
        return not (DESCRIPTIVE_KEY.search(snake_case_key) and _is_identifier(self.value))


def find_confidential_parts(text: str) -> set[str]:
    """Return `text`, and those of its lines and values that must not be printed."""
    fields = set(_iter_document_fields(_Field(value=text), MAX_EMBEDDING_DEPTH))
    values = {field.value for field in fields if field.is_confidential}
    public_texts = {field.key for field in fields if _is_key_public(field.key)}
    public_texts |= {field.value for field in fields if not field.is_confidential}
    public_tokens = {token for public in public_texts for token in _split_tokens(public)}
    # The source text covers what parsing drops: comments, escape sequences and duplicate keys.
    parts = {
        part
        for source in (text, *values)
        for part in _split_lines_and_values(source)
        if not fields or not _split_tokens(part) <= public_tokens
    }
    return {text, text.strip(), *values, *parts, *URL_PASSWORD.findall(text)}


def _split_lines_and_values(text: str) -> set[str]:
    lines = {text, *(line.strip() for line in text.splitlines())}
    return lines | {
        line.partition(separator)[2].strip(" \"'") for line in lines for separator in ("=", ": ")
    }


def _split_tokens(text: str) -> set[str]:
    """Return the keys and values in `text`, without the punctuation of JSON, YAML and INI."""
    return {token.strip(":-") for token in re.split(r"""[\s"',={}\[\]|]+""", text)} - {""}


def _is_key_public(key: str) -> bool:
    return all(_is_identifier(word) for word in key.removeprefix("profile ").split("_"))


def _is_identifier(value: str) -> bool:
    """Return whether `value` has the form of a name, an ARN, an email address or a plain URL."""
    value = URL_ORIGIN.sub("", value)
    has_user_info = ":" in value.rpartition("@")[0]
    return not has_user_info and all(map(WORD.fullmatch, re.split(r"[-_./:@]|%40", value)))


def _iter_document_fields(parent: _Field, depth: int) -> Iterator[_Field]:
    """Yield the fields of `parent.value`, and of documents embedded up to `depth` levels deep."""
    fields = set(_iter_fields(_parse_documents(parent.value), replace(parent, value="")))
    yield from fields
    for field in fields:
        if depth and ("\n" in field.value or field.value.startswith("{")):
            yield from _iter_document_fields(field, depth - 1)


def _iter_fields(documents: list[Any], root: _Field) -> Iterator[_Field]:
    pending: list[tuple[_Field, Any]] = [(root, document) for document in documents]
    # YAML aliases can repeat a collection a million times.
    visited_collections = set()
    while pending:
        field, node = pending.pop()
        if not isinstance(node, dict | list):
            yield replace(field, value=str(node) if isinstance(node, str) else json.dumps(node))
            continue
        yield field
        if (id(node), field) in visited_collections:
            continue
        visited_collections.add((id(node), field))
        match node:
            case {"name": str(name), "value": str(value)} if len(node) == 2:
                yield field.create_child("name", name)
                yield field.create_child(name, value)
            case dict():
                pending += [(field.create_child(key), child) for key, child in node.items()]
            case _ if field.key == "args" and all(isinstance(item, str) for item in node):
                yield from _iter_argument_fields(node, field)
            case _:
                pending += [(field, child) for child in node]


def _iter_argument_fields(arguments: list[str], parent: _Field) -> Iterator[_Field]:
    """Yield command-line `arguments`, with the name of an option as the key of its value."""
    key = "command"
    for argument in arguments:
        if option := re.fullmatch(r"--?([a-z][a-z-]*)(?:=(.*))?", argument, re.DOTALL):
            yield parent.create_child(option[1], option[2] or "")
            key = option[1] if option[2] is None else "command"
        else:
            yield parent.create_child(key, argument)
            key = "command"


def _parse_documents(text: str) -> list[Any]:
    """Return the JSON, INI or YAML documents in `text`, or [] if `text` is unstructured."""
    text = text.removeprefix("\ufeff")
    try:
        documents = [json.loads(text, parse_int=str, parse_float=str)]
    except ValueError, RecursionError:
        yaml_documents = (document for document, _ in read_yaml(text, "secret")[0])
        return _parse_ini(text) or [
            document for document in yaml_documents if isinstance(document, dict)
        ]
    return documents


def _parse_ini(text: str) -> list[Any]:
    """Return a mapping per option of an INI or dotenv file, or [] if `text` is neither."""
    section, options = "", []
    for line in map(str.strip, text.splitlines()):
        if header := INI_SECTION.fullmatch(line):
            section = header[1]
        elif option := INI_OPTION.fullmatch(line):
            options.append({section: {option[1]: option[2].strip("\"'")}})
        elif line and not line.startswith(("#", ";")):
            return []
    return options
