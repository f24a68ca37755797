"""References to secrets, and redaction of secret values from text."""

import base64
import json
import re
from dataclasses import dataclass, field
from typing import Literal

from crossboot.secret_parts import find_confidential_parts

MASK = "***"
# Shorter strings would match too much unrelated text.
MIN_SECRET_LENGTH = 4

Source = Literal["secretsManager", "ssm", "env", "file", "inline", "hubSecret", "hubConfigMap"]


@dataclass(frozen=True)
class SecretRef:
    source: Source
    # For a hub's Secret or ConfigMap, `namespace/name`.
    name: str = ""
    key: str | None = None
    inline: bytes = field(default=b"", repr=False)
    # If true, a missing secret is read as empty.
    optional: bool = False

    def __str__(self) -> str:
        return f"{self.source} {self.name}".strip() + (f" (key {self.key})" if self.key else "")


class Redactor:
    """Remove registered secret values from the error messages of external systems."""

    def __init__(self) -> None:
        self._variants_by_secret: dict[bytes, set[str]] = {}

    def register_secret(self, secret: bytes) -> None:
        if secret not in self._variants_by_secret:
            self._variants_by_secret[secret] = _build_variants(secret)

    def redact_text(self, text: str) -> str:
        if not text:
            return text
        matches = {
            variant
            for variants in list(self._variants_by_secret.values())
            for variant in variants
            if variant in text
        }
        for variant in sorted(matches, key=len, reverse=True):
            text = text.replace(variant, MASK)
        # The API server quotes values of a chart's Secrets, which were never registered.
        text = re.sub(r"&value\.valueUnstructured\{.*", MASK, text, flags=re.DOTALL)
        if re.search(r"\bSecret\b", text):
            text = re.sub(r"(Invalid value:|, got|patch:) .*", rf"\1 {MASK}", text, flags=re.DOTALL)
        return text


def _build_variants(secret: bytes) -> set[str]:
    """Return the substrings and encodings of `secret` that may appear in an error message."""
    parts = find_confidential_parts(secret.decode(errors="replace"))
    parts = {part for part in parts if len(part) >= MIN_SECRET_LENGTH}
    encoded = {base64.b64encode(data).decode() for data in (secret, *map(str.encode, parts))}
    quoted = {
        json.dumps(part, ensure_ascii=ascii_only)[1:-1]
        for part in parts
        for ascii_only in (True, False)
    }
    variants = parts | encoded | quoted
    # Helm's error messages are collapsed to one line before they are redacted.
    variants |= {" ".join(variant.split()) for variant in variants}
    return {variant for variant in variants if len(variant) >= MIN_SECRET_LENGTH}
