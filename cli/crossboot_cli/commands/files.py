"""Commands that only read or write files, and need no network access or credentials."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crossboot_cli.commands import options
from crossboot_cli.commands.options import OutputFormat, OutputOption, PathsArgument
from crossboot_cli.output.terminal import print_json, print_stderr, print_stdout

app = typer.Typer()


class GraphFormat(StrEnum):
    YAML = "yaml"
    JSON = "json"
    MERMAID = "mermaid"


@app.command("init", epilog="Example: crossboot init my-fleet")
def create_fleet(
    directory: Annotated[Path, Argument(help="The output directory.")] = Path("fleet"),
) -> None:
    """Create an example Fleet, with comments that explain it."""
    from crossboot_cli.scaffold import write_scaffold

    print_stdout(*map(str, write_scaffold(directory)))


@app.command("validate", epilog="Example: crossboot validate fleet/")
def validate_documents(
    paths: PathsArgument,
    hub: options.HubOption = False,
    namespace: options.NamespaceOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Validate documents. For a Fleet, validate every profile."""
    from crossboot.errors import InvalidInputError
    from crossboot.render.loader import load_sources
    from crossboot.render.validation import collect_notes, validate_sources

    try:
        sources = load_sources(paths, namespace)
        is_hub = hub or any(
            parsed.document.kind == "PluralCrossplaneCluster" for parsed in sources.documents
        )
        samples = validate_sources(sources, is_hub=is_hub)
    except InvalidInputError as error:
        if output is OutputFormat.JSON:
            diagnostics = [
                {
                    "file": diagnostic.location.file,
                    "line": diagnostic.location.line,
                    "field": diagnostic.field,
                    "message": diagnostic.message,
                }
                for diagnostic in error.diagnostics
            ]
            print_json({"valid": False, "problems": diagnostics, "notes": []})
        raise
    notes = collect_notes(sources, samples)
    if output is OutputFormat.JSON:
        print_json({"valid": True, "problems": [], "notes": notes})
        return
    print_stderr(*notes)
    for sample in samples:
        name = sample.profile.name if sample.profile else ", ".join(map(str, paths))
        child_suffix = f", cluster {sample.child.name}" if sample.child else ""
        print_stdout(f"{name}{child_suffix}: valid, {len(sample.graph.steps)} steps")


@app.command(
    "render",
    epilog="Example: crossboot render fleet/ --cluster dev-1 --account 111122223333 "
    "--region eu-west-1 --tag crossboot=enabled",
)
def render_steps(
    paths: PathsArgument,
    cluster: options.ClusterOption = None,
    account: options.AccountOption = None,
    region: options.RegionOption = None,
    tags: options.TagsOption = None,
    compute: options.ComputeOption = None,
    hub: options.HubOption = False,
    namespace: options.NamespaceOption = None,
    profile: options.ProfileOption = None,
    output: Annotated[
        GraphFormat, Option("--output", "-o", help="The output format.")
    ] = GraphFormat.YAML,
) -> None:
    """Print the steps that the documents produce for one cluster."""
    from crossboot_cli.local.documents import LocalDocuments
    from crossboot_cli.output import graph_formats

    documents = LocalDocuments(paths, is_hub=hub, namespace=namespace, profile_name=profile)
    graph = documents.render_graph(
        options.parse_cluster_info(cluster, account, region, tags, compute)
    )
    print_stderr(*graph.notes)
    if output is GraphFormat.JSON:
        print_json(graph_formats.serialize_steps(graph.steps))
    else:
        format_graph = (
            graph_formats.format_mermaid
            if output is GraphFormat.MERMAID
            else graph_formats.format_yaml
        )
        typer.echo(format_graph(graph.steps), nl=False)


@app.command("import", epilog="Example: crossboot import main.tf > crossplane.yaml")
def import_kerberus(file: Annotated[Path, Argument(help="A .tfvars file, or a .tf file.")]) -> None:
    """Convert the inputs of the Kerberus Terraform module to crossboot documents."""
    from crossboot_cli.kerberus import import_module_inputs

    typer.echo(import_module_inputs(file), nl=False)


@app.command("schema", epilog="Example: crossboot schema > crossboot.schema.json")
def print_schema() -> None:
    """Print the JSON Schema of the documents, for editors."""
    from crossboot_cli.output.json_schema import build_json_schema

    print_json(build_json_schema())
