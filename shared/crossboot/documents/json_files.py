"""Recognize the JSON files that are documents, and prepare them for the YAML parser."""

import json
import re

from crossboot.errors import Diagnostic, InvalidInputError, SourceLocation

# Whitespace, and the comments and Markdown fences that make a pasted document invalid JSON.
IGNORED_TEXT = r"(?:\s|(?://|#|```)[^\n]*|/\*(?s:.*?)\*/)*+"
FIRST_KEY_PATTERN = re.compile(rf'{IGNORED_TEXT}\{{{IGNORED_TEXT}"(apiVersion|kind)"\s*:')
# Valid in a JSON string, but rejected or folded by YAML. The first alternative consumes an escaped
# backslash, so that the text after it is not mistaken for an escape sequence.
NON_YAML_PATTERN = re.compile(
    r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]"
)


def is_json_document(data: bytes, file: str) -> bool:
    """Return whether `data` is a JSON object with `apiVersion` and `kind`.

    Raise InvalidInputError if it starts like a document but cannot be parsed, because ignoring it
    would let `--prune` delete its object.
    """
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        if not starts_like_document(data):
            return False
        location, cause = SourceLocation(file), "invalid encoding or nesting depth"
        if isinstance(error, json.JSONDecodeError):
            location, cause = SourceLocation(file, error.lineno), error.msg
        raise InvalidInputError([Diagnostic(location, "", f"not JSON: {cause}")]) from None
    return isinstance(value, dict) and {"apiVersion", "kind"} <= value.keys()


def starts_like_document(data: bytes) -> bool:
    """Return whether `data` has both `apiVersion` and `kind`, and one of them is its first key."""
    text = data.decode(json.detect_encoding(data), errors="replace")
    return bool(FIRST_KEY_PATTERN.match(text)) and '"apiVersion"' in text and '"kind"' in text


def convert_json_to_yaml(data: bytes) -> bytes:
    """Return the valid JSON `data` as YAML with the same values and line numbers."""

    def escape_character(match: re.Match[str]) -> str:
        character = json.loads(f'"{match[0]}"')
        return f"\\U{ord(character):08x}"

    text = data.decode(json.detect_encoding(data), errors="replace")
    # In valid JSON, a tab can only be whitespace.
    return NON_YAML_PATTERN.sub(escape_character, text).replace("\t", " ").encode()
