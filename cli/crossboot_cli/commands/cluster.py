"""Commands that connect directly to one cluster."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from crossboot.errors import InvalidInputError
from crossboot_cli.commands import options
from crossboot_cli.commands.options import (
    OutputFormat,
    OutputOption,
    PathsArgument,
    parse_cluster_info,
)
from crossboot_cli.output.reports import print_report

app = typer.Typer()

KubeconfigOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="The kubeconfig file. Defaults to $KUBECONFIG or ~/.kube/config."),
]
ContextOption = Annotated[
    str | None,
    Option(metavar="NAME", help="The kubeconfig context. Defaults to the current context."),
]
EksOption = Annotated[
    str | None,
    Option(metavar="NAME", help="The EKS cluster to connect to with your AWS credentials."),
]
PruneOption = Annotated[
    bool, Option("--prune", help="Remove applied steps that are no longer in the documents.")
]
AdoptOption = Annotated[
    list[str] | None,
    Option(
        metavar="STEP",
        help="Adopt the existing resource of this step. Accepts a pattern.",
        callback=options.validate_step_ids,
    ),
]
GoogleKeyOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="A Google service account key for a hub's GKE clusters."),
]
DEFAULT_TIMEOUT_SECONDS = 900
CHANGES_PLANNED_EXIT_CODE = 3


@app.command(epilog="Example: crossboot plan fleet/ --eks dev-1")
def plan(
    paths: PathsArgument,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    eks: EksOption = None,
    cluster: options.ClusterOption = None,
    account: options.AccountOption = None,
    region: options.RegionOption = None,
    tags: options.TagsOption = None,
    compute: options.ComputeOption = None,
    hub: options.HubOption = False,
    namespace: options.NamespaceOption = None,
    profile: options.ProfileOption = None,
    google_key: GoogleKeyOption = None,
    prune: PruneOption = False,
    adopt: AdoptOption = None,
    destroy: options.DestroyOption = None,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Show what `apply` would change. Nothing is written."""
    from crossboot_cli.local.cluster_command import ClusterCommand
    from crossboot_cli.local.target import ClusterTarget

    target = ClusterTarget(
        kubeconfig,
        context,
        eks,
        parse_cluster_info(cluster, account, region, tags, compute),
        compute,
    )
    report = ClusterCommand(
        paths,
        target,
        is_hub=hub,
        timeout=DEFAULT_TIMEOUT_SECONDS,
        adopt=adopt,
        destroy=destroy,
        google_key=google_key,
        namespace=namespace,
        profile_name=profile,
    ).run_plan(prune=prune)
    print_report(report.to_json(), output)
    if report.phase == "Blocked" or not report.is_complete:
        raise typer.Exit(1)
    if report.has_changes:
        raise typer.Exit(CHANGES_PLANNED_EXIT_CODE)
    raise typer.Exit(int(report.phase != "Ready"))


@app.command(epilog="Example: crossboot apply stacks/ --context dev --prune")
def apply(
    paths: PathsArgument,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    eks: EksOption = None,
    cluster: options.ClusterOption = None,
    account: options.AccountOption = None,
    region: options.RegionOption = None,
    tags: options.TagsOption = None,
    compute: options.ComputeOption = None,
    hub: options.HubOption = False,
    namespace: options.NamespaceOption = None,
    profile: options.ProfileOption = None,
    google_key: GoogleKeyOption = None,
    prune: PruneOption = False,
    adopt: AdoptOption = None,
    destroy: options.DestroyOption = None,
    timeout: options.TimeoutOption = DEFAULT_TIMEOUT_SECONDS,
    yes: options.YesOption = False,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Apply the documents to a cluster, and wait until it is Ready."""
    from crossboot_cli.local.cluster_command import ClusterCommand
    from crossboot_cli.local.target import ClusterTarget

    target = ClusterTarget(
        kubeconfig,
        context,
        eks,
        parse_cluster_info(cluster, account, region, tags, compute),
        compute,
    )
    report = ClusterCommand(
        paths,
        target,
        is_hub=hub,
        timeout=timeout,
        adopt=adopt,
        destroy=destroy,
        google_key=google_key,
        namespace=namespace,
        profile_name=profile,
    ).run_apply(prune=prune, yes=yes)
    print_report(report.to_json(), output)
    raise typer.Exit(int(report.phase != "Ready"))


@app.command(epilog="Example: crossboot remove stacks/podinfo.yaml --eks dev-1 --yes")
def remove(
    paths: Annotated[
        list[Path] | None, Argument(metavar="PATH...", help="The documents to remove.")
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    eks: EksOption = None,
    cluster: options.ClusterOption = None,
    account: options.AccountOption = None,
    region: options.RegionOption = None,
    tags: options.TagsOption = None,
    compute: options.ComputeOption = None,
    hub: options.HubOption = False,
    namespace: options.NamespaceOption = None,
    profile: options.ProfileOption = None,
    google_key: GoogleKeyOption = None,
    remove_all: Annotated[
        bool, Option("--all", help="Also remove every other applied step.")
    ] = False,
    destroy: options.DestroyOption = None,
    timeout: options.TimeoutOption = DEFAULT_TIMEOUT_SECONDS,
    yes: options.YesOption = False,
    output: OutputOption = OutputFormat.TEXT,
) -> None:
    """Remove what the documents installed, in reverse order."""
    from crossboot_cli.local.cluster_command import ClusterCommand
    from crossboot_cli.local.target import ClusterTarget

    if not (paths or remove_all):
        raise InvalidInputError("pass the documents to remove, or --all")
    target = ClusterTarget(
        kubeconfig,
        context,
        eks,
        parse_cluster_info(cluster, account, region, tags, compute),
        compute,
    )
    report = ClusterCommand(
        paths or [],
        target,
        is_hub=hub,
        timeout=timeout,
        adopt=None,
        destroy=destroy,
        google_key=google_key,
        namespace=namespace,
        profile_name=profile,
    ).run_remove(remove_all=remove_all, yes=yes)
    print_report(report.to_json(), output)
    raise typer.Exit(int(report.phase != "Removed"))
