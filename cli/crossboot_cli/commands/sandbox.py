"""Define the commands for the sandbox, a local environment that needs no AWS account or Docker."""

import json
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crossboot.errors import InvalidInputError
from crossboot_cli.commands import options
from crossboot_cli.commands.options import OutputFormat, OutputOption
from crossboot_cli.output.reports import print_report
from crossboot_cli.output.terminal import print_json, print_stderr, print_stdout
from crossboot_sandbox.isolation import isolate_environment

DEFAULT_ARTIFACT_DIRECTORY = Path(".aws-sam/build")

app = typer.Typer()
sandbox = typer.Typer(
    help="Run a local test environment that needs no AWS account.",
    epilog='Example: eval "$(crossboot sandbox up)"',
    no_args_is_help=True,
)
app.add_typer(sandbox, name="sandbox")


@app.command(epilog="Example: crossboot demo --hub")
def demo(
    hub: Annotated[
        bool, Option("--hub", help="Also create a child cluster from a claim, and register it.")
    ] = False,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Bootstrap a new cluster in a temporary sandbox, and show its progress until it is Ready."""
    _prepare_environment()
    from crossboot_cli.sandbox.demo import run_demo

    report = run_demo(is_hub=hub)
    print_report(report, output)
    raise typer.Exit(0 if report["phase"] == "Ready" else 1)


@sandbox.command(epilog='Example: eval "$(crossboot sandbox up)"')
def up(
    artifact: Annotated[
        Path | None,
        Option(
            metavar="DIRECTORY",
            help="Output directory of `sam build`. "
            f"Default: {DEFAULT_ARTIFACT_DIRECTORY}, if it exists.",
        ),
    ] = None,
) -> None:
    """Start the sandbox with the example fleet published, and print its environment variables."""
    _prepare_environment()
    from crossboot_cli.sandbox import client

    if artifact and not (artifact / "template.yaml").is_file():
        raise InvalidInputError(
            f"--artifact: {artifact} has no template.yaml. Pass the output directory of `sam build`"
        )
    artifact = artifact or (
        DEFAULT_ARTIFACT_DIRECTORY if DEFAULT_ARTIFACT_DIRECTORY.is_dir() else None
    )
    description = client.try_send_request({"verb": "describe"}) or client.start_server(
        artifact and artifact.resolve()
    )
    print_stdout("unset AWS_PROFILE AWS_DEFAULT_PROFILE AWS_SESSION_TOKEN")
    print_stdout(
        *(
            f"export {name}={shlex.quote(value)}"
            for name, value in description["environment"].items()
        )
    )
    source = (
        f"{description['artifact']}, under the Lambda emulator"
        if description["artifact"]
        else "the source code"
    )
    print_stderr(
        f"The sandbox runs the functions from {source}. Stop it with `crossboot sandbox down`."
    )


@sandbox.command("create-cluster", epilog="Example: crossboot sandbox create-cluster dev-1 --event")
def create_cluster(
    name: Annotated[
        str, Argument(help="Cluster name. The sample events refer to `demo`.")
    ] = "demo",
    account: options.AccountOption = None,
    region: options.RegionOption = None,
    tags: options.TagsOption = None,
    compute: options.ComputeOption = None,
    event: Annotated[
        bool, Option("--event", help="Also send the EKS cluster creation event.")
    ] = False,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Create an EKS cluster in the sandbox, and print the path of its kubeconfig."""
    from crossboot_cli.sandbox import client

    cluster_info = options.parse_cluster_info(name, account, region, tags, compute)
    cluster_arguments = {
        "name": name,
        "account": account,
        "region": region,
        "tags": cluster_info.tags,
        "compute": compute,
    }
    response = client.send_request(
        {"verb": "create-cluster", "cluster": cluster_arguments, "sends_event": event}
    )
    if output is OutputFormat.JSON:
        print_json(response)
    else:
        print_stdout(response["kubeconfig"])


@sandbox.command(epilog="Example: crossboot sandbox invoke events/cluster-created.json")
def invoke(
    file: Annotated[Path, Argument(help="JSON event file, such as one in events/.")],
) -> None:
    """Invoke the Lambda function that handles an event, and wait for the runs that it starts."""
    from crossboot_cli.sandbox import client

    try:
        event = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InvalidInputError(f"{file}: cannot be read as JSON: {error}") from None
    if not isinstance(event, dict):
        raise InvalidInputError(f"{file}: the event must be a JSON object")
    response = client.send_request({"verb": "invoke", "event": event})
    print_stderr(*response["logs"])
    if "error" in response:
        print_stderr(response["error"])
        raise typer.Exit(1)
    print_json(response["result"])


@sandbox.command(epilog="Example: crossboot sandbox down")
def down() -> None:
    """Stop the sandbox, and delete all its clusters and data."""
    from crossboot_cli.sandbox import client

    was_running = client.try_send_request({"verb": "down"}) is not None
    print_stderr("The sandbox is down." if was_running else "No sandbox was up.")


def _prepare_environment() -> None:
    if find_spec("moto") is None:
        raise InvalidInputError(
            "the sandbox dependencies are not installed. "
            "Reinstall crossboot with the [sandbox] extra"
        )
    isolate_environment()
