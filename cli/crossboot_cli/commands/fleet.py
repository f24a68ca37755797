"""The commands that operate on the deployed fleet."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from crossboot.errors import InvalidInputError
from crossboot_cli.commands import options
from crossboot_cli.commands.options import OutputFormat, OutputOption, PathsArgument
from crossboot_cli.output.terminal import (
    print_json,
    print_stderr,
    print_stdout,
    print_table,
    require_confirmation,
)

if TYPE_CHECKING:
    from crossboot.fleet.admin.commands import FleetCommands
    from crossboot.fleet.admin.fleet_client import FleetClient
    from crossboot.fleet.store.models import ClusterRecord

app = typer.Typer()

CLUSTER_HELP = "A cluster's name, ACCOUNT/REGION/NAME or ARN."
OptionalClusterArgument = Annotated[
    str | None,
    Argument(metavar="[CLUSTER]", help=f"{CLUSTER_HELP} The default is the whole fleet."),
]
StackOption = Annotated[
    str, Option(metavar="NAME", envvar="CROSSBOOT_STACK", help="crossboot's CloudFormation stack.")
]
HomeRegionOption = Annotated[
    str | None, Option("--region", metavar="NAME", help="The region where crossboot is deployed.")
]
FilterOption = Annotated[
    str | None, Option(metavar="PATTERN", help="List only the clusters where this field matches.")
]
DEFAULT_STACK = "crossboot"


@app.command(epilog="Example: crossboot publish fleet/ --dry-run")
def publish(
    paths: PathsArgument,
    move: Annotated[
        list[str] | None,
        Option(
            metavar="CLUSTER", help="Enroll this cluster under the profile that it now matches."
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only show what would change.")] = False,
    namespace: options.NamespaceOption = None,
    yes: options.YesOption = False,
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Make the documents the fleet's next revision, and start its rollout."""
    from crossboot_cli.commands.publish import publish_fleet

    outcome = publish_fleet(
        paths, stack, region, move or (), namespace=namespace, assume_yes=yes, dry_run=dry_run
    )
    if output is OutputFormat.JSON:
        print_json(outcome)
    elif outcome["published"]:
        print_stdout(f"Published revision {outcome['revision']}.")
    else:
        state = "is not published" if dry_run else "was published already"
        print_stdout(f"Revision {outcome['revision']} {state}.")


@app.command(epilog="Example: crossboot status --phase Blocked")
def status(
    cluster: OptionalClusterArgument = None,
    phase: FilterOption = None,
    profile: FilterOption = None,
    account: FilterOption = None,
    in_region: FilterOption = None,
    name: FilterOption = None,
    watch: Annotated[
        bool, Option("--watch", "-w", help="Print the status again whenever it changes.")
    ] = False,
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Show the fleet and its rollout, or one cluster's steps and history."""
    from crossboot.fleet.admin.status import fetch_status
    from crossboot_cli.output.status import print_status, watch_status

    filters = {
        "phase": phase,
        "profile": profile,
        "name": name,
        "account": account,
        "region": in_region,
    }
    fetch_current_status = partial(fetch_status, _create_client(stack, region), cluster, filters)
    if watch:
        watch_status(fetch_current_status, output)
    else:
        print_status(fetch_current_status(), output)


@app.command(epilog="Example: crossboot wait dev-1 --timeout 900")
def wait(
    cluster: OptionalClusterArgument = None,
    timeout: options.TimeoutOption = 3600,
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Wait until a cluster, or every cluster, is Ready with the published revision."""
    from crossboot.fleet.admin.status import fetch_status
    from crossboot.fleet.admin.wait import wait_until_ready

    client = _create_client(stack, region)
    is_ready = wait_until_ready(client, cluster, timeout, print_stderr)
    if output is OutputFormat.JSON:
        print_json(fetch_status(client, cluster, {}))
    elif is_ready:
        print_stdout("Ready")
    raise typer.Exit(0 if is_ready else 1)


@app.command(epilog="Example: crossboot retry dev-1 --destroy Namespace/scratch")
def retry(
    cluster: OptionalClusterArgument = None,
    destroy: options.DestroyOption = None,
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
) -> None:
    """Reconcile a cluster now, or all that are not Ready. This also repairs reported drift."""
    if destroy and not cluster:
        raise InvalidInputError("--destroy requires a cluster's name")
    with _open_commands(stack, region, cluster) as (commands, record):
        if record:
            commands.retry_cluster(record, destroy or ())
        records = [record] if record else commands.retry_fleet()
    lines = [f"Retrying {record.cluster_info.name}." for record in records]
    print_stdout(*lines or ["Every cluster is Ready."])


@app.command(epilog="Example: crossboot pause prod-eu")
def pause(
    cluster: OptionalClusterArgument = None,
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
) -> None:
    """Stop reconciling a cluster, or the fleet. A reconciliation in progress finishes."""
    with _open_commands(stack, region, cluster) as (commands, record):
        if record:
            commands.pause_cluster(record)
        else:
            commands.pause_fleet()
    print_stdout(f"Paused {cluster or 'the fleet'}.")


@app.command(epilog="Example: crossboot resume prod-eu")
def resume(
    cluster: OptionalClusterArgument = None,
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
) -> None:
    """Continue after a pause, a halted rollout, or one cluster's rollback."""
    with _open_commands(stack, region, cluster) as (commands, record):
        if record:
            commands.resume_cluster(record)
        else:
            commands.resume_fleet()
    print_stdout(f"Resumed {cluster or 'the fleet'}.")


@app.command(epilog="Example: crossboot rollback --yes")
def rollback(
    cluster: OptionalClusterArgument = None,
    yes: options.YesOption = False,
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
) -> None:
    """Return a cluster, or the fleet, to its last stable revision."""
    with _open_commands(stack, region, cluster) as (commands, record):
        if record:
            revision = commands.find_cluster_rollback_revision(record)
            require_confirmation(f"Roll {cluster} back to revision {revision}?", yes=yes)
            commands.roll_back_cluster(record, revision)
        else:
            revision = commands.find_fleet_rollback_revision()
            require_confirmation(f"Roll the fleet back to revision {revision}?", yes=yes)
            commands.roll_back_fleet(revision)
    print_stdout(f"Rolling {cluster or 'the fleet'} back to revision {revision}.")


@app.command("let-go", epilog="Example: crossboot let-go dev-1 --remove")
def deregister(
    cluster: Annotated[str, Argument(help=CLUSTER_HELP)],
    remove: Annotated[bool, Option("--remove", help="First remove what was installed.")] = False,
    gone: Annotated[
        bool, Option("--gone", help="Confirm that a hub's child no longer exists.")
    ] = False,
    destroy: options.DestroyOption = None,
    yes: options.YesOption = False,
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
) -> None:
    """Deregister a cluster from the fleet. `publish --move` enrolls it again."""
    from crossboot.fleet.store.models import DeregistrationMode

    if remove and gone:
        raise InvalidInputError("pass --remove or --gone, not both")
    if destroy and not remove:
        raise InvalidInputError("--destroy requires --remove")
    if remove:
        mode, effect = DeregistrationMode.REMOVE, "remove all that was installed"
    elif gone:
        mode, effect = DeregistrationMode.GONE, "detach it from Console"
    else:
        mode, effect = DeregistrationMode.KEEP, "leave everything installed"
    with _open_commands(stack, region, cluster) as (commands, record):
        assert record
        require_confirmation(f"Deregister {record.key}, and {effect}?", yes=yes)
        commands.deregister_cluster(record, mode, destroy or ())
    print_stdout(f"Deregistering {cluster}. `crossboot status {cluster}` shows the progress.")


@app.command(epilog="Example: crossboot doctor --region eu-west-1")
def doctor(
    stack: StackOption = DEFAULT_STACK,
    region: HomeRegionOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Check roles, event forwarding, secrets, Console's token, and each cluster's endpoint."""
    checks = _create_client(stack, region).invoke_reconcile({"doctor": True})["checks"]
    has_passed = all(check["ok"] for check in checks)
    if output is OutputFormat.JSON:
        print_json({"ok": has_passed, "checks": checks})
    else:
        print_table(
            ("ok" if check["ok"] else "failed", check["check"], check["message"])
            for check in checks
        )
    raise typer.Exit(0 if has_passed else 1)


def _create_client(stack_name: str, region: str | None) -> FleetClient:
    from crossboot.fleet.admin.fleet_client import FleetClient

    return FleetClient(stack_name, region)


@contextmanager
def _open_commands(
    stack_name: str, region: str | None, cluster_name: str | None
) -> Iterator[tuple[FleetCommands, ClusterRecord | None]]:
    """Yield the commands and the named cluster's record, and request a sweep afterwards."""
    from crossboot.fleet.admin.commands import FleetCommands

    client = _create_client(stack_name, region)
    snapshot = client.load_snapshot()
    commands = FleetCommands(client.installation, snapshot)
    yield commands, None if cluster_name is None else client.get_enrolled_record(cluster_name)
    commands.request_sweep()
    if cluster_name and snapshot.state.is_paused:
        print_stderr("The whole fleet is paused until `crossboot resume`.")
