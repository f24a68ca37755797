"""Match a cluster to a Fleet's profiles and rollout waves."""

from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from crossboot.cluster import ClusterInfo
from crossboot.documents.fleet import Fleet, Match, Profile


@dataclass(frozen=True)
class ClusterCandidate:
    cluster_info: ClusterInfo
    # The organizational units that contain the account. None skips this condition, for callers that
    # cannot look them up.
    organizational_units: Collection[str] | None = ()
    # For a hub's child: the hub's key, and the namespace of the child's managed resource.
    hub: str | None = None
    namespace: str | None = None


def find_mismatch(match: Match, candidate: ClusterCandidate) -> str | None:
    """Describe the first condition of `match` that `candidate` fails, or return None."""
    cluster_info, organizational_units, hub = (
        candidate.cluster_info,
        candidate.organizational_units,
        candidate.hub,
    )
    conditions = (
        ("account", match.accounts, [cluster_info.account]),
        (
            "organizational unit",
            None if organizational_units is None else match.organizational_units,
            organizational_units or (),
        ),
        ("region", match.regions, [cluster_info.region]),
        ("name", match.names, [cluster_info.name]),
        ("hub", match.hubs, _list_hub_names(hub) if hub else []),
        ("namespace", match.namespaces, [candidate.namespace]),
        *(
            (f"tag {key}", [value], [cluster_info.tags.get(key)])
            for key, value in match.tags.items()
        ),
    )
    for attribute, patterns, values in conditions:
        known_values = [value for value in values if value is not None]
        if patterns and not any(
            fnmatchcase(value, pattern) for value in known_values for pattern in patterns
        ):
            actual = known_values[0] if known_values else "not set"
            return f"its {attribute} is {actual}, not {' or '.join(patterns)}"
    return None


def _list_hub_names(hub: str) -> list[str]:
    """Return the names that a `hubs` pattern can match for the hub with the key `hub`.

    A hub that is itself a child matches only by its full key, because a tenant chooses its name.
    """
    return [hub, hub.rpartition("/")[2]] if hub.startswith("arn:") else [hub]


def find_matching_profile(fleet: Fleet, candidate: ClusterCandidate) -> Profile | None:
    return next(
        (profile for profile in fleet.spec.profiles if not find_mismatch(profile.match, candidate)),
        None,
    )


def describe_profile_mismatches(fleet: Fleet, candidate: ClusterCandidate) -> str:
    descriptions = (
        f"{profile.name}: {find_mismatch(profile.match, candidate) or 'matches'}"
        for profile in fleet.spec.profiles
    )
    return "; ".join(descriptions)


def find_wave_index(fleet: Fleet, candidate: ClusterCandidate, profile: str | None) -> int:
    """Return the index of the first matching wave, or of an implicit final wave."""
    waves = fleet.spec.rollout.waves
    for index, wave in enumerate(waves):
        if (not wave.profiles or profile in wave.profiles) and not find_mismatch(
            wave.match, candidate
        ):
            return index
    return len(waves)


def get_wave_name(fleet: Fleet, index: int) -> str:
    waves = fleet.spec.rollout.waves
    if index < len(waves):
        return waves[index].name
    return "remaining" if waves else "all"
