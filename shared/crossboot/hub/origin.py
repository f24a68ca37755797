"""Where a child cluster came from, and how that affects the profile that it matches.

Every Lambda function imports this module, so it must not import the renderer or the clients.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from crossboot.cluster import ClusterInfo
from crossboot.objects import ObjectRef
from crossboot.render.selectors import ClusterCandidate

# The AWS provider tags each cluster with the lowercase KIND.GROUP and the name of its resource.
PROVIDER_KIND_TAG = "crossplane-kind"
PROVIDER_NAME_TAG = "crossplane-name"


def has_provider_tags(cluster_info: ClusterInfo) -> bool:
    """Return whether the tags of an EKS cluster show that some Crossplane manages it."""
    return PROVIDER_KIND_TAG in cluster_info.tags


@dataclass(frozen=True, kw_only=True)
class ChildOrigin:
    """The hub and the managed resource that a child cluster came from."""

    # The hub's record key in a fleet, and its ARN or name in a local command.
    hub_key: str
    ref: ObjectRef
    # The managed resource's labels, which count as the child's tags.
    labels: dict[str, str] = field(default_factory=dict)
    # The id of the claim that created the managed resource, if one did.
    claim: str | None = None


def build_child_candidate(
    cluster_info: ClusterInfo, origin: ChildOrigin, organizational_units: Collection[str] | None
) -> ClusterCandidate:
    """Return what a profile's or a wave's `match` is evaluated against."""
    return ClusterCandidate(
        add_label_tags(cluster_info, origin),
        organizational_units,
        origin.hub_key,
        origin.ref.namespace or None,
    )


def add_label_tags(cluster_info: ClusterInfo, origin: ChildOrigin) -> ClusterInfo:
    return replace(cluster_info, tags={**cluster_info.tags, **origin.labels})
