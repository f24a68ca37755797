"""Selects a cluster's profile for a local command, which has no table of organizational units."""

from dataclasses import replace

from crossboot.clients.aws.organizations import list_ancestor_units
from crossboot.clients.aws.session import AwsSession
from crossboot.cluster import ClusterInfo
from crossboot.documents.fleet import Fleet, Profile
from crossboot.errors import InvalidInputError, PermanentError
from crossboot.render.selectors import (
    ClusterCandidate,
    describe_profile_mismatches,
    find_matching_profile,
    find_mismatch,
)


def select_profile(
    fleet: Fleet, cluster_info: ClusterInfo, aws: AwsSession | None, profile_name: str | None
) -> Profile:
    """Return the profile named `profile_name`, or else the first that matches `cluster_info`.

    `aws` is None for an offline command. Raise InvalidInputError if no profile matches, or if an
    unknown value decides which one does.
    """
    if profile_name is not None:
        return _get_named_profile(fleet, profile_name)
    candidate = ClusterCandidate(cluster_info, organizational_units=None)
    for profile in fleet.spec.profiles:
        _require_match_inputs(profile, cluster_info)
        if find_mismatch(profile.match, candidate):
            continue
        if profile.match.organizational_units and candidate.organizational_units is None:
            units = _require_organizational_units(profile, cluster_info.account, aws)
            candidate = replace(candidate, organizational_units=units)
        if not find_mismatch(profile.match, candidate):
            return profile
    raise InvalidInputError(
        f"no profile matches the cluster. {describe_profile_mismatches(fleet, candidate)}"
    )


def find_child_profile(
    fleet: Fleet, candidate: ClusterCandidate, aws: AwsSession
) -> Profile | None:
    """Return the first matching profile. AWS Organizations is called only if it decides that."""
    profile = find_matching_profile(fleet, replace(candidate, organizational_units=None))
    if profile is None or not profile.match.organizational_units:
        return profile
    account = candidate.cluster_info.account
    units = list_ancestor_units(aws, account) if account else []
    return find_matching_profile(fleet, replace(candidate, organizational_units=units))


def _get_named_profile(fleet: Fleet, profile_name: str) -> Profile:
    if profile := fleet.find_profile(profile_name):
        return profile
    names = ", ".join(profile.name for profile in fleet.spec.profiles)
    raise InvalidInputError(
        f"--profile: the Fleet has no profile named {profile_name}. Its profiles are {names}"
    )


def _require_match_inputs(profile: Profile, cluster_info: ClusterInfo) -> None:
    """Raise if `profile` matches on an unknown value. Skipping it could select a wrong profile."""
    match = profile.match
    for option, condition, value in (
        ("--account", match.accounts, cluster_info.account),
        ("--region", match.regions, cluster_info.region),
        ("--cluster", match.names, cluster_info.name),
    ):
        if condition and value is None and not match.hubs:
            raise InvalidInputError(
                f"pass {option} to determine whether the profile {profile.name} matches, "
                "or select a profile with --profile NAME"
            )


def _require_organizational_units(
    profile: Profile, account: str | None, aws: AwsSession | None
) -> list[str]:
    """Return the organizational units of `account`, which decide whether `profile` matches."""
    if aws is None:
        cause = "this command does not call AWS Organizations"
    elif account is None:
        cause = "the cluster's account is unknown without --account"
    else:
        try:
            return list_ancestor_units(aws, account)
        except PermanentError as error:
            cause = f"the lookup for account {account} failed ({error.message})"
    raise InvalidInputError(
        f"the profile {profile.name} matches on organizationalUnits, but {cause}. "
        "Select a profile with --profile NAME"
    )
