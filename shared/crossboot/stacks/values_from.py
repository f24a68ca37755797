"""Defines `valuesFrom`, which sets Helm values from secret references."""

import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from crossboot.documents.model import DocumentModel
from crossboot.secrets import SecretRef, Source
from crossboot.values import Json

# As in Helm's `--set`, a backslash escapes the next character.
KEY_PATTERN = r"(?:\\.|[^\\.\[\]])+"
NonEmptyString = Annotated[str, Field(min_length=1)]


def parse_target_path(target_path: str) -> tuple[str, ...]:
    return tuple(re.sub(r"\\(.)", r"\1", key) for key in re.findall(KEY_PATTERN, target_path))


def format_target_path(keys: Sequence[str]) -> str:
    return ".".join(re.sub(r"[\\.\[\]]", r"\\\g<0>", key) for key in keys)


def _validate_target_path(target_path: str) -> str:
    if re.fullmatch(rf"{KEY_PATTERN}(\.{KEY_PATTERN})*", target_path):
        return target_path
    if re.search(r"\[\d+\]", target_path):
        raise ValueError("cannot contain a list index. Only the keys of maps can be set")
    raise ValueError(
        r"must be keys separated by dots, such as auth.password. Write a dot in a key as \."
    )


class ValueSource(DocumentModel):
    """Sets one Helm value from a secret reference."""

    target_path: Annotated[str, AfterValidator(_validate_target_path)] = Field(
        description="The keys of the value, separated by dots. A backslash escapes a dot in a key."
    )
    secrets_manager: NonEmptyString | None = Field(
        default=None, description="The name or ARN of a secret in AWS Secrets Manager."
    )
    ssm: NonEmptyString | None = Field(
        default=None, description="The name of a parameter in AWS Systems Manager Parameter Store."
    )
    env: NonEmptyString | None = Field(
        default=None, description="The name of an environment variable. Only for local commands."
    )
    file: NonEmptyString | None = Field(
        default=None, description="The path of a file. Only for local commands."
    )
    key: NonEmptyString | None = Field(
        default=None, description="The key to read, if the secret is a JSON object."
    )

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if len(self._list_references()) != 1:
            raise ValueError("must contain exactly one of secretsManager, ssm, env, file")
        return self

    @property
    def target_keys(self) -> tuple[str, ...]:
        return parse_target_path(self.target_path)

    @property
    def reference(self) -> SecretRef:
        return self._list_references()[0]

    def _list_references(self) -> list[SecretRef]:
        names: dict[Source, str | None] = {
            "secretsManager": self.secrets_manager,
            "ssm": self.ssm,
            "env": self.env,
            "file": self.file,
        }
        return [SecretRef(source, name, self.key) for source, name in names.items() if name]


def validate_target_paths(sources: Sequence[ValueSource], values: Json) -> None:
    """Raise ValueError if one of `sources` overlaps another, or a non-empty entry of `values`."""
    for first, second in combinations(sources, 2):
        if first.target_keys == second.target_keys:
            raise ValueError(f"valuesFrom sets {first.target_path} twice. Keep one entry")
        if all(a == b for a, b in zip(first.target_keys, second.target_keys, strict=False)):
            raise ValueError(
                f"valuesFrom sets both {first.target_path} and {second.target_path}, "
                "one of which contains the other. Keep one entry"
            )
    for source in sources:
        if keys := _find_conflicting_keys(source.target_keys, values):
            raise ValueError(
                f"valuesFrom sets {source.target_path}, which would replace the value of "
                f"{format_target_path(keys)}. Remove that value, or set it to null"
            )


def _find_conflicting_keys(target_keys: tuple[str, ...], values: Json) -> tuple[str, ...]:
    """Return the path of the non-empty value that `target_keys` would replace, or `()`."""
    value: object = values
    for depth, key in enumerate(target_keys):
        if not isinstance(value, Mapping):
            return target_keys[:depth]
        value = value.get(key)
        if value in (None, "", {}):
            return ()
    return target_keys
