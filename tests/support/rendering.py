"""Builds YAML documents and parses the output of `crossboot render` for tests."""

import json
import textwrap

from crossboot.stacks.registry import API_GROUP_BY_KIND
from tests.support.cli import run_crossboot

CLUSTER_OPTIONS = ("--cluster", "dev-1", "--account", "111122223333", "--region", "eu-west-1")
CONTRIB_REGISTRY = "xpkg.crossplane.io/crossplane-contrib"


def build_stack_yaml(kind, spec="{}", name="it", metadata=""):
    """Return a stack document whose `spec`, given as YAML, starts on line 5."""
    body = textwrap.indent(textwrap.dedent(spec).strip("\n"), "  ")
    header = f"apiVersion: {API_GROUP_BY_KIND[kind]}/v1alpha1\nkind: {kind}\n"
    return f"{header}metadata: {{name: {name}, {metadata}}}\nspec:\n{body}\n"


def build_manifest_yaml(api_version, kind, name, namespace=None, **fields):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return json.dumps({"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields})


def build_provider_yaml(name, package, **spec):
    return build_manifest_yaml(
        "pkg.crossplane.io/v1", "Provider", name, spec={"package": package, **spec}
    )


def write_input_file(directory, *documents):
    path = directory / "in.yaml"
    path.write_text("\n---\n".join(documents), encoding="utf-8")
    return path


class RenderedGraph:
    """Wraps the output of `crossboot render`. `graph[step_id]` returns that step's spec."""

    def __init__(self, result):
        assert result.exit_code == 0, result
        self.steps, self.notes, self.stdout = result.steps, result.stderr, result.stdout

    def __getitem__(self, step_id):
        return self.steps[step_id]["spec"]

    def __contains__(self, step_id):
        return step_id in self.steps

    def list_step_ids(self, prefix):
        return sorted(step_id for step_id in self.steps if step_id.startswith(prefix))

    def has_dependency(self, step_id, dependency_id):
        """Return whether `step_id` depends on `dependency_id`, directly or transitively."""
        assert dependency_id in self.steps
        dependencies = self.steps[step_id]["needs"]
        return dependency_id in dependencies or any(
            self.has_dependency(direct_id, dependency_id) for direct_id in dependencies
        )


def render_documents(directory, *documents, options=CLUSTER_OPTIONS):
    return RenderedGraph(
        run_crossboot("render", write_input_file(directory, *documents), *options, "-o", "json")
    )


def get_render_errors(directory, *documents, options=CLUSTER_OPTIONS):
    """Return the stderr of a failed `crossboot render`, with `directory` removed from paths."""
    result = run_crossboot("render", write_input_file(directory, *documents), *options)
    assert (result.exit_code, result.stdout) == (2, ""), result
    return result.stderr.replace(f"{directory}/", "")
