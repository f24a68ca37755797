"""Parse Terraform files. Errors never quote the source, which may contain secrets."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import hcl2
from lark import Token, Tree, UnexpectedInput

from crossboot.documents.files import MAX_FILE_BYTES
from crossboot.errors import Diagnostic, InvalidInputError, SourceLocation


@dataclass(frozen=True)
class Node:
    """A node of python-hcl2's parse tree. Unlike the result of `hcl2.load`, it has a location."""

    tree: Tree[Token]
    source: str
    start: SourceLocation

    @property
    def rule(self) -> str:
        return str(self.tree.data)

    @property
    def location(self) -> SourceLocation:
        return SourceLocation(self.start.file, self.start.line + self.tree.meta.line - 1)

    @property
    def text(self) -> str:
        return self.source[self.tree.meta.start_pos : self.tree.meta.end_pos]

    @property
    def children(self) -> list[Node]:
        trees = (child for child in self.tree.children if isinstance(child, Tree))
        return [
            Node(tree, self.source, self.start)
            for tree in trees
            if tree.data != "new_line_or_comment"
        ]


@dataclass(frozen=True)
class JsonValue:
    content: Any
    location: SourceLocation


@dataclass(frozen=True)
class Block:
    """An HCL block. `header` is its type and labels, such as ("module", "crossplane")."""

    header: tuple[str, ...]
    location: SourceLocation
    attributes: dict[str, Node]


def build_input_error(location: SourceLocation, message: str) -> InvalidInputError:
    return InvalidInputError([Diagnostic(location, "", message)])


def read_text(path: Path) -> str:
    location = SourceLocation(str(path))
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise build_input_error(
            location, f"cannot be read: {getattr(error, 'strerror', error)}"
        ) from None
    if len(data) > MAX_FILE_BYTES:
        raise build_input_error(location, f"larger than the limit of {MAX_FILE_BYTES >> 20} MB")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise build_input_error(location, "not UTF-8 text. Save it as UTF-8") from None


def read_blocks(path: Path) -> list[Block]:
    blocks = []
    for node in _parse_body(read_text(path), SourceLocation(str(path), 1)).children:
        if node.rule == "block":
            *header, body = node.children
            names = tuple(label.text.strip('"') for label in header)
            blocks.append(Block(names, node.location, _collect_attributes(body)))
    return blocks


def read_assignments(path: Path) -> dict[str, Node | JsonValue]:
    """Return the variable assignments in a .tfvars or .tfvars.json file."""
    text = read_text(path)
    if path.suffix != ".json":
        return {**_collect_attributes(_parse_body(text, SourceLocation(str(path), 1)))}
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        location = SourceLocation(str(path), getattr(error, "lineno", 0))
        raise build_input_error(
            location, f"not JSON: {getattr(error, 'msg', 'too large')}"
        ) from None
    if not isinstance(content, dict):
        raise build_input_error(
            SourceLocation(str(path)), "must contain a JSON object of variables"
        )
    return {
        name: JsonValue(
            value, SourceLocation(str(path), text.count("\n", 0, text.find(f'"{name}"')) + 1)
        )
        for name, value in content.items()
    }


def parse_expression(text: str, location: SourceLocation) -> Node:
    return _collect_attributes(_parse_body(f"_ = ({text}\n)", location))["_"]


def _parse_body(text: str, start: SourceLocation) -> Node:
    try:
        return Node(hcl2.parses_to_tree(text), text, start).children[0]
    except UnexpectedInput as error:
        location = SourceLocation(start.file, start.line + max(error.line, 1) - 1)
        message = "cannot be parsed at or before this line. Run `terraform validate` for details"
        raise build_input_error(location, message) from None


def _collect_attributes(body: Node) -> dict[str, Node]:
    attributes: dict[str, Node] = {}
    for node in body.children:
        if node.rule == "attribute":
            name, value = node.children
            if first := attributes.get(name.text):
                raise build_input_error(
                    node.location, f"set twice, first on line {first.location.line}. Keep one"
                )
            attributes[name.text] = value
    return attributes
