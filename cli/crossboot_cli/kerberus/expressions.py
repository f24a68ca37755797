"""Evaluate the Terraform expressions that depend only on files. Others evaluate to `Unknown`."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from hcl2.template import LITERAL, split_template
from hcl2.utils import process_escape_sequences

from crossboot.documents.files import MAX_FILE_BYTES
from crossboot.errors import InvalidInputError, SourceLocation
from crossboot_cli.kerberus.root_module import RootModule
from crossboot_cli.kerberus.syntax import JsonValue, Node, parse_expression, read_text


@dataclass(frozen=True)
class Text:
    """A string, or a number or boolean converted to one. `location` is its first line."""

    location: SourceLocation
    text: str


@dataclass(frozen=True)
class Null:
    location: SourceLocation


@dataclass(frozen=True)
class MapValue:
    location: SourceLocation
    entries: dict[str, Value]


@dataclass(frozen=True)
class FileContent:
    """The result of `file(path)`. The file is read only when its text is needed."""

    location: SourceLocation
    path: Path


@dataclass(frozen=True)
class Unknown:
    location: SourceLocation
    reason: str


type Value = Text | Null | MapValue | FileContent | Unknown


def convert_to_text(value: Value) -> Text | Unknown:
    match value:
        case Text() | Unknown():
            return value
        case FileContent(location, path):
            try:
                return Text(SourceLocation(str(path), 1), read_text(expand_home(path)))
            except InvalidInputError as error:
                return Unknown(location, str(error))
    return Unknown(value.location, "must be text")


def expand_home(path: Path) -> Path:
    return path.expanduser() if path.parts[:1] == ("~",) else path


class Evaluator:
    def __init__(self, root_module: RootModule) -> None:
        self._root_module = root_module
        self._cache: dict[tuple[str, str], Value] = {}

    def resolve_path(self, relative_path: str) -> Path:
        """Resolve `relative_path` against the root module's directory, as Terraform does."""
        return (
            Path(relative_path)
            if relative_path.startswith("~/")
            else self._root_module.path / relative_path
        )

    def evaluate_variable(self, name: str, location: SourceLocation) -> Value:
        if (node := self._root_module.get_variable_expression(name)) is None:
            return Unknown(location, f"var.{name} has no default and no value in terraform.tfvars")
        value = self._evaluate_once("var", name, node)
        if self._root_module.is_sensitive(name):
            return _mask_sensitive_value(
                value, Unknown(location, f"var.{name} is sensitive, so it is not copied")
            )
        return value

    def evaluate_node(self, node: Node | JsonValue) -> Value:
        if isinstance(node, JsonValue):
            return _convert_json(node.content, node.location)
        match node.rule:
            case "expr_term":
                return self.evaluate_node(node.children[0])
            case "string":
                return self._evaluate_template(node.text[1:-1], node.location, is_heredoc=False)
            case "heredoc_template" | "heredoc_template_trim":
                location = SourceLocation(node.location.file, node.location.line + 1)
                return self._evaluate_template(
                    _extract_heredoc_body(node.text), location, is_heredoc=True
                )
            case "object":
                return self._evaluate_object(node)
            case "function_call":
                return self._evaluate_call(node)
            case "get_attr_expr_term" | "index_expr_term":
                return self._evaluate_attribute_access(node)
        return _evaluate_literal(node)

    def _evaluate_once(self, scope: str, name: str, node: Node | JsonValue) -> Value:
        if (scope, name) not in self._cache:
            self._cache[scope, name] = Unknown(node.location, f"{scope}.{name} refers to itself")
            self._cache[scope, name] = self.evaluate_node(node)
        return self._cache[scope, name]

    def _evaluate_template(
        self, source: str, location: SourceLocation, *, is_heredoc: bool
    ) -> Value:
        segments: list[Value] = []
        line = location.line
        for kind, chunk in split_template(source, is_heredoc):
            chunk_location = SourceLocation(location.file, line)
            line += chunk.count("\n")
            if kind == LITERAL:
                text = chunk.replace("$${", "${").replace("%%{", "%{")
                segments.append(
                    Text(chunk_location, text if is_heredoc else process_escape_sequences(text))
                )
            elif chunk.startswith(("%{", "${~")) or chunk.endswith("~}"):
                return _build_unsupported_value(chunk_location, "a template with %{ } or ~")
            else:
                segments.append(self.evaluate_node(parse_expression(chunk[2:-1], chunk_location)))
        if len(segments) == 1:
            return segments[0]
        texts = []
        for segment in map(convert_to_text, segments):
            if isinstance(segment, Unknown):
                return segment
            texts.append(segment.text)
        if sum(map(len, texts)) > MAX_FILE_BYTES:
            return Unknown(location, f"larger than the limit of {MAX_FILE_BYTES >> 20} MB")
        return Text(location, "".join(texts))

    def _evaluate_object(self, node: Node) -> Value:
        entries = {}
        for element in node.children:
            key, item = element.children
            is_bare = re.fullmatch(r"[A-Za-z_][\w-]*", key.text)
            name = (
                Text(key.location, key.text)
                if is_bare
                else convert_to_text(self.evaluate_node(key.children[0]))
            )
            if isinstance(name, Unknown):
                return name
            entries[name.text] = self.evaluate_node(item)
        return MapValue(node.location, entries)

    def _evaluate_call(self, node: Node) -> Value:
        name = node.text.partition("(")[0].strip()
        arguments = node.children[-1].children if node.children[-1].rule == "arguments" else []
        if name not in ("file", "pathexpand", "abspath") or len(arguments) != 1:
            return _build_unsupported_value(node.location, f"{name}()")
        if isinstance(argument := convert_to_text(self.evaluate_node(arguments[0])), Unknown):
            return argument
        if name == "file":
            return FileContent(node.location, self.resolve_path(argument.text))
        if name == "abspath":
            return Text(node.location, str(self.resolve_path(argument.text).absolute()))
        # pathexpand() keeps the "~", which is expanded when the file is read.
        return argument

    def _evaluate_attribute_access(self, node: Node) -> Value:
        operand, accessor = node.children
        key: Text | Unknown = Text(node.location, accessor.text[1:].strip())
        if accessor.rule == "braces_index":
            key = convert_to_text(self.evaluate_node(accessor.children[0]))
        if isinstance(key, Unknown):
            return key
        match operand.text, key.text:
            case "var", name:
                return self.evaluate_variable(name, node.location)
            case "local", name if name in self._root_module.locals:
                return self._evaluate_once("local", name, self._root_module.locals[name])
            case "local", name:
                return Unknown(node.location, f"local.{name} is in no .tf file of this directory")
            case "path", "module" | "root" | "cwd":
                return Text(node.location, str(self._root_module.path.absolute()))
        if operand.rule == "expr_term" and operand.children[0].rule == "identifier":
            return _build_unsupported_value(node.location, f"{operand.text}.{key.text}")
        match self.evaluate_node(operand):
            case MapValue(_, entries) if key.text in entries:
                return entries[key.text]
            case Unknown() as unknown:
                return unknown
        return Unknown(node.location, "reads a key that does not exist")


def _evaluate_literal(node: Node) -> Value:
    match node.rule:
        case "literal_value":
            return Null(node.location) if node.text == "null" else Text(node.location, node.text)
        case "int_lit" | "float_lit" if re.fullmatch(r"[0-9.]+", node.text):
            return Text(node.location, f"{Decimal(node.text).normalize():f}")
        case "tuple":
            return Unknown(node.location, "cannot be a list")
    return _build_unsupported_value(node.location, "this expression")


def _build_unsupported_value(location: SourceLocation, description: str) -> Unknown:
    return Unknown(location, f"only Terraform can compute {description}")


def _mask_sensitive_value(value: Value, unknown: Unknown) -> Value:
    """Replace the leaves of `value` by `unknown`. Map keys are kept, as they name the Secrets."""
    if isinstance(value, MapValue):
        return MapValue(
            value.location,
            {key: _mask_sensitive_value(item, unknown) for key, item in value.entries.items()},
        )
    return value if isinstance(value, Null) else unknown


def _convert_json(content: Any, location: SourceLocation) -> Value:
    match content:
        case None:
            return Null(location)
        case dict():
            return MapValue(
                location, {key: _convert_json(item, location) for key, item in content.items()}
            )
        case list():
            return Unknown(location, "cannot be a list")
    return Text(location, content if isinstance(content, str) else str(content).lower())


def _extract_heredoc_body(source: str) -> str:
    """Return a heredoc's content. `<<-` removes the common indentation of non-blank lines."""
    opening, *lines, _closing = source.removesuffix("\n").split("\n")
    if opening.startswith("<<-"):
        indent = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
        lines = [line[indent:] if line.strip() else line for line in lines]
    return "".join(f"{line}\n" for line in lines)
