"""Substitute `${cluster.…}` variables in string values.

Directly before `{cluster.`, `{vars.` or `{roles.`, each `$$` is an escape that writes one `$`.
"""

import difflib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from crossboot.documents.document import FREE_FORM_FIELDS, Document
from crossboot.errors import Diagnostic
from crossboot.values import FieldPath, iter_leaves

CLUSTER_VARIABLES = ("cluster.name", "cluster.account", "cluster.region", "cluster.arn")
TAG_PREFIX = "cluster.tags."
RESERVED_PREFIX = r"(?:cluster|vars|roles)\."
# Matches a run of escapes, a variable, or both. `closing_brace` is empty if it is missing.
TOKEN_PATTERN = re.compile(
    r"(?<!\$)(?=\$)(?P<escapes>(?:\$\$)*+)"
    rf"(?:\$\{{(?P<name>{RESERVED_PREFIX}[^}}]*)(?P<closing_brace>\}}?)|(?=\{{{RESERVED_PREFIX}))"
)
# The syntax before escapes existed, in which only these variables had a meaning.
UNESCAPED_TOKEN_PATTERN = re.compile(
    r"(?<!\$)(?P<dollars>\$++)"
    r"(?:(?P<variable>\{cluster\.(?:name|account|region|arn|tags\.[^}]+)\})"
    r"|(?=\{(?:cluster|vars|roles)\.))"
)
# Manifest fields that name or fetch a resource, or grant access to one.
SENSITIVE_FIELD_PATTERN = re.compile(
    r"apiVersion|kind|name|\w*[nN]amespace|\w+Name|\w*Refs?|\w+From|package|image|chart|repository"
    r"|repoURL|sources?|subjects|rules|\w*([sS]ecret|[pP]olic|Arn|ARN).*|arn|.*/(role-arn|external-name)"
)


def has_variables(body: Any) -> bool:
    """Return whether `body` contains a variable or an escape."""
    return bool(TOKEN_PATTERN.search(json.dumps(body)))


def has_escapes(body: Any) -> bool:
    return bool(re.search(rf"\$\$\{{{RESERVED_PREFIX}", json.dumps(body)))


def list_variables(text: str) -> list[str]:
    """Return the names of the known variables in `text`, such as `cluster.name`."""
    return [token["name"] for token in TOKEN_PATTERN.finditer(text) if _is_known_variable(token)]


def substitute_variables(value: Any, lookup: Callable[[str, FieldPath], str]) -> Any:
    """Return `value` with variables replaced by `lookup`, and escapes replaced by `$`.

    `lookup` receives the name without `cluster.`. Its results are not expanded again.
    """

    def replace_token(token: re.Match[str], path: FieldPath) -> str:
        dollars = "$" * (len(token["escapes"]) // 2)
        if _is_known_variable(token):
            return dollars + lookup(token["name"].removeprefix("cluster."), path)
        return dollars + token[0].removeprefix(token["escapes"])

    return _replace_matches(value, TOKEN_PATTERN, replace_token, ())


def escape_literal_text(body: Any) -> Any:
    """Convert `body`, which was stored before escapes existed, so that it renders the same text."""

    def escape_token(token: re.Match[str], _path: FieldPath) -> str:
        escapes = token["dollars"] * 2
        return escapes[:-1] + token["variable"] if token["variable"] else escapes

    return _replace_matches(body, UNESCAPED_TOKEN_PATTERN, escape_token, ())


def _replace_matches(
    value: Any,
    pattern: re.Pattern[str],
    replace_match: Callable[[re.Match[str], FieldPath], str],
    path: FieldPath,
) -> Any:
    if isinstance(value, dict):
        return {
            key: _replace_matches(item, pattern, replace_match, (*path, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [
            _replace_matches(item, pattern, replace_match, (*path, index))
            for index, item in enumerate(value)
        ]
    if isinstance(value, str) and "${" in value:
        return pattern.sub(lambda match: replace_match(match, path), value)
    return value


def _is_known_variable(token: re.Match[str]) -> bool:
    if not token["closing_brace"]:
        return False
    name = token["name"]
    return name in CLUSTER_VARIABLES or (name.startswith(TAG_PREFIX) and name != TAG_PREFIX)


def check_unknown_variables(document: Document) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each variable that has a reserved prefix but is not defined."""
    for path, value in iter_leaves(document.body):
        if isinstance(value, str) and "${" in value:
            for token in TOKEN_PATTERN.finditer(value):
                if token["name"] and not _is_known_variable(token):
                    yield document.build_diagnostic(path, _describe_unknown_variable(token))


def _describe_unknown_variable(token: re.Match[str]) -> str:
    # The rest of the match is arbitrary text, which may be long or secret.
    name = re.split(r"[^\w.-]", token["name"], maxsplit=1)[0]
    remediation = f"To write the text itself, double the $: $${{{name}"
    if not token["closing_brace"]:
        return f"${{{name} has no closing brace. {remediation}"
    ending = "}" if name == token["name"] else "…}"
    return (
        f"${{{name}{ending} is an unknown variable. {_suggest_variable(name)} {remediation}{ending}"
    )


def _suggest_variable(name: str) -> str:
    # The prefix is not compared, because it would make all names similar.
    attribute, _, key = name.partition(".")[2].partition(".")
    names = {variable.removeprefix("cluster."): variable for variable in CLUSTER_VARIABLES}
    names["tags"] = TAG_PREFIX + (key or "KEY")
    if matches := difflib.get_close_matches(attribute.lower(), names, n=1):
        return f'Did you mean "${{{names[matches[0]]}}}"?'
    return f"The variables are {', '.join(CLUSTER_VARIABLES)} and {TAG_PREFIX}KEY."


def check_tag_variables(document: Document, *, is_stack: bool) -> Iterator[Diagnostic]:
    """Yield a diagnostic for each tag variable in a security-sensitive field.

    Permission to tag a cluster must not allow choosing its secrets, policies, charts or names.
    """
    for path, value in iter_leaves(document.body):
        names = list_variables(value) if isinstance(value, str) and "${" in value else []
        if any(name.startswith(TAG_PREFIX) for name in names):
            keys = [key for key in path if isinstance(key, str)]
            if not (
                _is_tag_allowed_in_stack(keys) if is_stack else _is_tag_allowed_in_manifest(keys)
            ):
                message = "a tag cannot be used in a name, secret reference, policy or source"
                yield document.build_diagnostic(path, message)


def _is_tag_allowed_in_stack(keys: list[str]) -> bool:
    # The keys of these maps are user-defined, and may equal the name of a free-form field.
    if keys[0] != "spec" or keys[1:2] in (["data"], ["functions"], ["providers"]):
        return False
    if keys[1:3] == ["aws", "inlinePolicies"]:
        return False
    return keys[-1] == "handle" or not FREE_FORM_FIELDS.isdisjoint(keys)


def _is_tag_allowed_in_manifest(keys: list[str]) -> bool:
    is_free_form = keys[0] in ("data", "stringData") or not {"labels", "tags"}.isdisjoint(keys)
    return is_free_form or not any(SENSITIVE_FIELD_PATTERN.fullmatch(key) for key in keys)
