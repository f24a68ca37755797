"""Write commented YAML whose scalars keep their types when kubectl or Helm parses them."""

import re
import textwrap
from collections.abc import Iterable

import yaml

from crossboot.values import Json
from crossboot.yaml_reader import BOOLEANS, UnquotedScalar, YamlMapping, YamlSequence


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_string(dumper: _Dumper, text: str) -> yaml.Node:
    # PyYAML would not quote `y`, `1e3` and `0o7`, which Helm does not parse as strings.
    is_ambiguous = text in BOOLEANS or re.match(r"[-+._]*[0-9]", text)
    style = "|" if "\n" in text else '"' if is_ambiguous else None
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


def _represent_unquoted_scalar(dumper: _Dumper, scalar: UnquotedScalar) -> yaml.Node:
    tag = dumper.resolve(yaml.ScalarNode, scalar, (True, False))
    return dumper.represent_scalar(tag, str(scalar))


_Dumper.add_representer(str, _represent_string)
_Dumper.add_representer(UnquotedScalar, _represent_unquoted_scalar)
_Dumper.add_representer(YamlMapping, _Dumper.represent_dict)
_Dumper.add_representer(YamlSequence, _Dumper.represent_list)


def format_comment(paragraphs: Iterable[str]) -> str:
    """Format `paragraphs` as a YAML comment.

    Unprintable characters are replaced, so that a name from the input cannot end the comment or
    inject terminal escape sequences.
    """
    sanitized = (
        "".join(character if character.isprintable() else "?" for character in paragraph)
        for paragraph in paragraphs
    )
    return "".join(
        f"# {line}\n"
        for paragraph in sanitized
        for line in textwrap.wrap(paragraph, 98, break_long_words=False, break_on_hyphens=False)
    )


def format_document(body: Json, *comments: str) -> str:
    body_yaml = yaml.dump(body, Dumper=_Dumper, sort_keys=False, width=1000)
    return f"---\n{format_comment(comments)}{body_yaml}"
