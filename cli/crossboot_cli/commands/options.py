"""Options and arguments shared by several commands."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from crossboot.cluster import ClusterInfo, Compute
from crossboot.errors import InvalidInputError
from crossboot.names import DNS_LABEL


class OutputFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


def _validate_namespace(namespace: str | None) -> str | None:
    if namespace is not None and not (len(namespace) <= 63 and re.fullmatch(DNS_LABEL, namespace)):
        raise InvalidInputError("--namespace: must be at most 63 lower-case letters, digits and -")
    return namespace


def validate_step_ids(step_ids: list[str] | None) -> list[str] | None:
    """Reject an empty value, and an option that the parser consumed as the value of STEP."""
    for step_id in step_ids or ():
        if not step_id or step_id.startswith("-"):
            raise BadParameter(f"requires a step id, such as Namespace/web, but got {step_id!r}")
    return step_ids


PathsArgument = Annotated[
    list[Path],
    Argument(metavar="PATH...", help="YAML or JSON files, or directories that contain them."),
]
OutputOption = Annotated[OutputFormat, Option("--output", "-o", help="The output format.")]
ClusterOption = Annotated[str | None, Option(metavar="NAME", help="The cluster's name.")]
AccountOption = Annotated[str | None, Option(metavar="ID", help="The cluster's AWS account.")]
RegionOption = Annotated[str | None, Option(metavar="NAME", help="The AWS region.")]
TagsOption = Annotated[
    list[str] | None, Option("--tag", metavar="KEY=VALUE", help="A cluster tag. Repeatable.")
]
ComputeOption = Annotated[Compute | None, Option(help="What provides the cluster's nodes.")]
HubOption = Annotated[
    bool,
    Option(
        "--hub",
        help="Treat the cluster as a hub: claims create child clusters, which are also managed.",
    ),
]
NamespaceOption = Annotated[
    str | None,
    Option(
        "--namespace",
        "-n",
        metavar="NAME",
        callback=_validate_namespace,
        help="The namespace for the namespaced objects that have none.",
    ),
]
ProfileOption = Annotated[
    str | None,
    Option(metavar="NAME", help="The Fleet's profile to use, instead of the one that matches."),
]
TimeoutOption = Annotated[float, Option(metavar="SECONDS", min=0, help="The maximum time to wait.")]
YesOption = Annotated[bool, Option("--yes", "-y", help="Skip the confirmation prompt.")]
DestroyOption = Annotated[
    list[str] | None,
    Option(
        metavar="STEP",
        help="Remove this step even if that destroys cloud resources or data.",
        callback=validate_step_ids,
    ),
]


def parse_cluster_info(
    cluster: str | None,
    account: str | None,
    region: str | None,
    tags: list[str] | None,
    compute: Compute | None,
) -> ClusterInfo:
    checks = (
        ("--cluster", cluster, r"[0-9A-Za-z][\w.-]{0,99}", "letters, digits, -, _ and ."),
        ("--account", account, "[0-9]{12}", "12 digits"),
        ("--region", region, "[a-z]{2,4}(-[a-z]+)+-[0-9]+", "a region, such as eu-west-1"),
    )
    for option, value, pattern, description in checks:
        if value is not None and not re.fullmatch(pattern, value, re.ASCII):
            raise InvalidInputError(f"{option}: must be {description}")
    return ClusterInfo(cluster, account, region, parse_tags(tags), compute or Compute.AUTO)


def parse_tags(tags: list[str] | None) -> dict[str, str]:
    if any("=" not in tag[1:] for tag in tags or ()):
        raise InvalidInputError("--tag: must be KEY=VALUE")
    return dict(tag.split("=", 1) for tag in tags or ())
