"""Validate documents by rendering them for sample clusters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from crossboot.cluster import ClusterInfo
from crossboot.defaults.current import CURRENT_DEFAULTS
from crossboot.defaults.table import Defaults
from crossboot.documents.fleet import Fleet, Match, Profile
from crossboot.errors import Diagnostic, InvalidInputError
from crossboot.objects import ObjectRef
from crossboot.render.child_documents import group_child_documents
from crossboot.render.graph import StepGraph, collect_cluster_names, render_graph
from crossboot.render.loader import Sources
from crossboot.render.parser import ParsedDocument
from crossboot.steps.aws.iam_role import IamRole
from crossboot.steps.step import Step

HUB_ARN_PATTERN = re.compile(r"(child:)*arn:[^:]+:eks:[^:]+:[0-9]{12}:")


class _SampleTags(dict[str, str]):
    """A tag map that returns a sample value for every key."""

    def __missing__(self, key: str) -> str:
        return "tag"


SAMPLE_CLUSTER_INFO = ClusterInfo("example", "000000000000", "eu-west-1", _SampleTags())
# A value that differs between the renderings for the two sample clusters is cluster-specific.
ALTERNATE_SAMPLE_CLUSTER_INFO = replace(
    SAMPLE_CLUSTER_INFO, name="other", account="999999999999", region="us-east-2"
)


@dataclass(frozen=True)
class SampleRendering:
    profile: Profile | None
    graph: StepGraph
    # Set in the graph of a hub's child.
    child: ObjectRef | None = None


def validate_sources(
    sources: Sources,
    *,
    is_hub: bool = False,
    cluster_info: ClusterInfo = SAMPLE_CLUSTER_INFO,
    defaults: Defaults = CURRENT_DEFAULTS,
) -> list[SampleRendering]:
    """Render every profile and named cluster, or raise InvalidInputError with all diagnostics."""
    diagnostics = list(sources.diagnostics)
    samples: list[SampleRendering] = []
    profiles: Sequence[Profile | None] = sources.fleet.spec.profiles if sources.fleet else [None]
    for index, profile in enumerate(profiles):
        documents = sources.profiles[profile.name] if profile else sources.documents
        for name in {*collect_cluster_names(documents).values()} or {str(cluster_info.name)}:
            try:
                cluster_sample, *child_samples = _render_samples(
                    profile, documents, replace(cluster_info, name=name), defaults, is_hub=is_hub
                )
            except InvalidInputError as error:
                diagnostics += error.diagnostics
                continue
            samples += [cluster_sample, *child_samples]
            diagnostics += _check_profile_scope(sources, index, cluster_sample.graph.steps)
    diagnostics += _check_profile_locations(sources)
    if diagnostics:
        raise InvalidInputError(diagnostics)
    return samples


def collect_notes(sources: Sources, samples: Sequence[SampleRendering]) -> list[str]:
    return list(
        dict.fromkeys(
            [
                *sources.notes,
                *map(str, sources.unknown_scopes),
                *(note for sample in samples for note in sample.graph.notes),
            ]
        )
    )


def _render_samples(
    profile: Profile | None,
    documents: list[ParsedDocument],
    cluster_info: ClusterInfo,
    defaults: Defaults,
    *,
    is_hub: bool,
) -> Iterator[SampleRendering]:
    is_hub = profile.hub if profile else is_hub
    graph = render_graph(documents, cluster_info, is_hub=is_hub, defaults=defaults)
    yield SampleRendering(profile, graph)
    for ref, inherited in group_child_documents(graph).items():
        child = replace(cluster_info, name=ref.name, console_url="https://console.example")
        yield SampleRendering(
            profile,
            render_graph(
                [],
                child,
                hub_namespace=ref.namespace,
                inherited_documents=inherited,
                defaults=defaults,
            ),
            ref,
        )


def _check_profile_scope(
    sources: Sources, profile_index: int, steps: Sequence[Step]
) -> Iterator[Diagnostic]:
    """Require a profile that grants IAM policies or secrets to match on trusted attributes.

    The creator of a cluster chooses its name and tags, so those alone must not grant access.
    """
    if not (sources.fleet and sources.fleet_document):
        return
    profile = sources.fleet.spec.profiles[profile_index]
    if _has_trusted_scope(sources.fleet, profile.match):
        return
    if not (grant := _describe_grant(profile, steps)):
        return
    if _has_hubs_and_namespaces(profile.match):
        message = f"must give its hubs by ARN, since {grant} and several accounts may have hubs"
    else:
        message = f"must name accounts, organizationalUnits, or hubs and namespaces, since {grant}"
    path = ("spec", "profiles", profile_index, "match")
    yield sources.fleet_document.build_diagnostic(path, message)


def _has_trusted_scope(fleet: Fleet, match: Match) -> bool:
    """Return whether `match` requires an attribute that a cluster's creator cannot choose."""
    if match.accounts or match.organizational_units:
        return True
    if not _has_hubs_and_namespaces(match):
        return False
    has_hub_arns = all(HUB_ARN_PATTERN.match(pattern) for pattern in match.hubs or ())
    return has_hub_arns or _has_hubs_in_one_account(fleet)


def _has_hubs_and_namespaces(match: Match) -> bool:
    """Return whether `hubs` and `namespaces` are both set, with no wildcard-only pattern."""
    if not (match.hubs and match.namespaces):
        return False
    return all(pattern.strip("*?") for pattern in (*match.hubs, *match.namespaces))


def _describe_grant(profile: Profile, steps: Sequence[Step]) -> str | None:
    """Describe an IAM policy or secret that `profile` grants to its clusters, if any."""
    for step in steps:
        if isinstance(step, IamRole) and (step.policy_arns or step.inline_policies):
            return f"{step.id} grants IAM policies"
    for step in steps:
        if step.secret_references:
            return f"{step.id} distributes a secret"
    return "it uses a secret" if profile.google_service_account_key else None


def _has_hubs_in_one_account(fleet: Fleet) -> bool:
    spec = fleet.spec
    fleet_locations = [*spec.accounts, *spec.organizational_units]
    locations = {
        location
        for profile in spec.profiles
        if profile.hub
        for location in profile.match.accounts or fleet_locations
    }
    return len(locations) <= 1 and locations.isdisjoint(spec.organizational_units)


def _check_profile_locations(sources: Sources) -> Iterator[Diagnostic]:
    """Reject a profile's accounts and regions that are outside the Fleet and can never match."""
    if not (sources.fleet and sources.fleet_document):
        return
    spec = sources.fleet.spec
    for index, profile in enumerate(spec.profiles):
        accounts = () if spec.organizational_units else profile.match.accounts or ()
        regions = () if profile.match.hubs else profile.match.regions or ()
        for key, profile_values, fleet_values in (
            ("accounts", accounts, spec.accounts),
            ("regions", regions, spec.regions),
        ):
            for value in set(profile_values) - set(fleet_values):
                path = ("spec", "profiles", index, "match", key)
                yield sources.fleet_document.build_diagnostic(path, f"{value} is not in spec.{key}")
