"""Format a step graph as JSON, YAML or a Mermaid flowchart."""

import re
from collections.abc import Sequence

import yaml

from crossboot.steps.step import Step
from crossboot.values import Json
from crossboot.yaml_reader import needs_quotes


def serialize_steps(steps: Sequence[Step]) -> Json:
    return {
        "steps": [
            {
                "id": step.id,
                "kind": step.kind,
                "needs": sorted(step.dependencies),
                "spec": step.to_spec(),
            }
            for step in steps
        ]
    }


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quote strings such as `n` and `1e3`, which kubectl does not parse as strings."""
        style = "'" if needs_quotes(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_multi_representer(str, _Dumper.represent_text)


def format_yaml(steps: Sequence[Step]) -> str:
    return yaml.dump(serialize_steps(steps), Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def format_mermaid(steps: Sequence[Step]) -> str:
    """Return a flowchart with an edge from each step to the steps that depend on it."""
    nodes = {step.id: f"s{index}" for index, step in enumerate(steps)}
    labels = [f'  {node}["{_escape_label(step_id)}"]' for step_id, node in nodes.items()]
    edges = [
        f"  {nodes[dependency_id]} --> {nodes[step.id]}"
        for step in steps
        for dependency_id in sorted(step.dependencies)
    ]
    return "\n".join(["flowchart LR", *labels, *edges, ""])


def _escape_label(text: str) -> str:
    return re.sub(r"[^\w./:-]", lambda match: f"#{ord(match[0])};", text)
