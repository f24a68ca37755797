"""A Terraform root module: its module blocks, variables and locals."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from crossboot.errors import Diagnostic, InvalidInputError
from crossboot_cli.kerberus.syntax import Block, JsonValue, Node, read_assignments, read_blocks


@dataclass
class RootModule:
    path: Path
    modules: dict[str, Block] = field(default_factory=dict)
    variables: dict[str, Block] = field(default_factory=dict)
    locals: dict[str, Node] = field(default_factory=dict)
    assignments: dict[str, Node | JsonValue] = field(default_factory=dict)

    @classmethod
    def read_directory(cls, path: Path) -> Self:
        """Read the files in `path` in Terraform's precedence order: the last value wins."""
        root_module, diagnostics = cls(path), list[Diagnostic]()
        for file in (
            *sorted(path.glob("[!.]*.tf"), key=lambda file: (_is_override_file(file), file)),
            *sorted(path.glob("terraform.tfvars*")),
            *sorted(path.glob("[!.]*.auto.tfvars*")),
        ):
            try:
                if is_variables_file(file):
                    root_module.assignments |= read_assignments(file)
                elif file.suffix == ".tf":
                    for block in read_blocks(file):
                        root_module._add_block(block, is_override=_is_override_file(file))
            except InvalidInputError as error:
                diagnostics += error.diagnostics
        if diagnostics:
            raise InvalidInputError(diagnostics)
        return root_module

    def get_variable_expression(self, name: str) -> Node | JsonValue | None:
        return self.assignments.get(name) or self._get_variable_attribute(name, "default")

    def is_sensitive(self, name: str) -> bool:
        attribute = self._get_variable_attribute(name, "sensitive")
        return attribute is not None and attribute.text != "false"

    def _get_variable_attribute(self, name: str, attribute: str) -> Node | None:
        return self.variables[name].attributes.get(attribute) if name in self.variables else None

    def _add_block(self, block: Block, *, is_override: bool) -> None:
        match block.header:
            case ["locals"]:
                self.locals |= block.attributes
            case ["module" | "variable" as kind, name]:
                blocks_by_name = self.modules if kind == "module" else self.variables
                if name not in blocks_by_name:
                    blocks_by_name[name] = block
                elif is_override:
                    blocks_by_name[name].attributes.update(block.attributes)
                else:
                    message = f"declared twice, first at {blocks_by_name[name].location}. Keep one"
                    raise InvalidInputError([Diagnostic(block.location, f"{kind}.{name}", message)])


def is_variables_file(path: Path) -> bool:
    return path.name.endswith((".tfvars", ".tfvars.json"))


def _is_override_file(path: Path) -> bool:
    return path.stem.rpartition("_")[2] == "override"
