"""Read the Kerberus module's inputs from a module block or a variables file."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from crossboot.documents.model import format_suggestion
from crossboot.errors import Diagnostic, SourceLocation
from crossboot_cli.kerberus.expressions import Evaluator, Null, Text, Value
from crossboot_cli.kerberus.root_module import RootModule, is_variables_file
from crossboot_cli.kerberus.syntax import Block, build_input_error, read_assignments, read_text

INPUT_NAMES = (
    "crossplane_namespace",
    "crossplane_repository",
    "crossplane_chart",
    "crossplane_chart_version",
    "crossplane_values_path",
    "crossplane_secrets",
    "crossplane_providers",
    "path_kubeconfig",
)
# Other Kerberus modules also have the input `path_kubeconfig`.
_CROSSPLANE_INPUT_NAMES = frozenset(INPUT_NAMES) - {"path_kubeconfig"}
_META_ARGUMENTS = ("source", "version", "providers", "depends_on")
# Excludes the submodules in the repository's modules/ directory.
_SOURCE_PATTERN = re.compile(r"(?!.*//modules/)(?=.*kerberus).*crossplane", re.IGNORECASE)


@dataclass
class Inputs:
    evaluator: Evaluator
    values: dict[str, Value] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def set_value(self, name: str, value: Value) -> None:
        if not isinstance(value, Null):
            self.values[name] = value


def read_inputs(path: Path) -> Inputs:
    if is_variables_file(path):
        return _read_variables_file(path)
    if not path.is_dir():
        # Report a missing or unreadable file before an unsupported suffix.
        read_text(path)
        if path.suffix != ".tf":
            raise build_input_error(
                SourceLocation(str(path)), "must be a .tf, .tfvars or .tfvars.json file"
            )
    root_module = RootModule.read_directory(path if path.is_dir() else path.parent)
    if (block := _find_module_block(root_module, path)) is None:
        message = "no module block here uses Kerberus. Pass a file with one, or a .tfvars file"
        raise build_input_error(SourceLocation(str(path)), message)
    return _evaluate_module_block(block, Evaluator(root_module))


def _find_module_block(root_module: RootModule, input_path: Path) -> Block | None:
    """Find the Kerberus module block by its `source` or, for a vendored copy, its inputs."""
    modules = root_module.modules.values()
    candidates = [
        block
        for block in modules
        if "source" in block.attributes and _SOURCE_PATTERN.match(block.attributes["source"].text)
    ] or [block for block in modules if block.attributes.keys() & _CROSSPLANE_INPUT_NAMES]
    candidates = candidates or [block for block in modules if _is_local_copy(block, root_module)]
    candidates = [
        block for block in candidates if block.location.file == str(input_path)
    ] or candidates
    if len(candidates) > 1:
        message = (
            f"a second Kerberus module, after the one at {candidates[0].location}. A cluster has"
            " one Crossplane: put each block in a separate file, and import that file"
        )
        raise build_input_error(candidates[1].location, message)
    return candidates[0] if candidates else None


def _is_local_copy(block: Block, root_module: RootModule) -> bool:
    """Return whether `block` calls a local copy of the module, with only its required input."""
    source = block.attributes["source"].text.strip('"') if "source" in block.attributes else ""
    input_names = block.attributes.keys() - {*_META_ARGUMENTS, "count", "for_each"}
    if not source.startswith(("./", "../")) or input_names != {"path_kubeconfig"}:
        return False
    # If the source directory is not checked out, only the inputs can identify the module.
    variables = RootModule.read_directory(root_module.path / source).variables
    return not variables or not _CROSSPLANE_INPUT_NAMES.isdisjoint(variables)


def _evaluate_module_block(block: Block, evaluator: Evaluator) -> Inputs:
    inputs = Inputs(evaluator)
    for name, node in block.attributes.items():
        if name in INPUT_NAMES:
            inputs.set_value(name, evaluator.evaluate_node(node))
        elif name in ("count", "for_each"):
            if not (isinstance(count := evaluator.evaluate_node(node), Text) and count.text == "1"):
                message = "the documents describe one cluster. Remove it: a Fleet selects clusters"
                inputs.diagnostics.append(Diagnostic(node.location, name, message))
        elif name not in _META_ARGUMENTS:
            remediation = format_suggestion(name, INPUT_NAMES) or " Remove it"
            inputs.diagnostics.append(
                Diagnostic(node.location, name, f"the module has no such input.{remediation}")
            )
    return inputs


def _read_variables_file(path: Path) -> Inputs:
    """Read a variables file, as `terraform apply -var-file` does.

    Its variables are passed to a module block if there is one, and are otherwise the inputs.
    """
    assignments = read_assignments(path)
    root_module = RootModule.read_directory(path.parent)
    root_module.assignments |= assignments
    evaluator = Evaluator(root_module)
    if assignments.keys() & root_module.variables.keys() and (
        block := _find_module_block(root_module, path)
    ):
        return _evaluate_module_block(block, evaluator)
    if not assignments.keys() & INPUT_NAMES:
        message = f"sets none of the Kerberus module's inputs: {', '.join(INPUT_NAMES)}"
        raise build_input_error(SourceLocation(str(path)), message)
    inputs = Inputs(evaluator)
    for name in INPUT_NAMES:
        if node := root_module.get_variable_expression(name):
            inputs.set_value(name, evaluator.evaluate_variable(name, node.location))
    for name, node in assignments.items():
        if name not in INPUT_NAMES and (
            suggestion := format_suggestion(name, INPUT_NAMES, cutoff=0.9)
        ):
            inputs.warnings.append(
                f"Ignored {node.location}: the module has no such input.{suggestion}"
            )
    return inputs
