"""A local command selects a profile by name, or by conditions whose values it knows."""

import pytest

from crossboot.clients.aws.session import AwsSession
from crossboot.cluster import ClusterInfo
from crossboot.documents.fleet import Fleet
from crossboot.errors import InvalidInputError
from crossboot_cli.local.profiles import select_profile
from crossboot_sandbox.aws.identities import HOME_ACCOUNT, HOME_REGION
from tests.support.hub import build_crossboot_document, create_organizational_unit

CLUSTER_INFO = ClusterInfo("web", HOME_ACCOUNT, HOME_REGION)


def build_fleet(unit_id="ou-ab12-cdef3456"):
    profiles = [
        {"name": "unit", "match": {"organizationalUnits": [unit_id], "names": ["web"]}},
        {"name": "fallback", "match": {"names": ["web", "db"]}},
    ]
    spec = {
        "accounts": [HOME_ACCOUNT],
        "regions": [HOME_REGION],
        "profiles": [profile | {"stacks": ["stacks.yaml"]} for profile in profiles],
    }
    return Fleet.model_validate(build_crossboot_document("Fleet", "acme", **spec))


@pytest.mark.parametrize(("is_in_unit", "expected"), [(True, "unit"), (False, "fallback")])
def test_organizational_units_are_looked_up(sandbox, is_in_unit, expected):
    fleet = build_fleet(create_organizational_unit(sandbox, contains_home_account=is_in_unit))
    assert select_profile(fleet, CLUSTER_INFO, AwsSession(), None).name == expected


def test_denied_lookup_requires_profile_option(sandbox):
    fleet = build_fleet(create_organizational_unit(sandbox, contains_home_account=True))
    sandbox.aws.faults.inject_fault("denied", times=None, service="organizations")
    with pytest.raises(InvalidInputError, match=r"AccessDenied.*--profile NAME"):
        select_profile(fleet, CLUSTER_INFO, AwsSession(), None)


def test_unknown_account_requires_profile_option(sandbox):
    with pytest.raises(InvalidInputError, match=r"--account.*--profile NAME"):
        select_profile(build_fleet(), ClusterInfo("web"), AwsSession(), None)


def test_offline_command_requires_profile_option():
    with pytest.raises(InvalidInputError, match=r"organizationalUnits.*--profile NAME"):
        select_profile(build_fleet(), CLUSTER_INFO, None, None)


def test_no_lookup_is_needed_if_another_condition_fails():
    assert select_profile(build_fleet(), ClusterInfo("db"), None, None).name == "fallback"


def test_named_profile_is_selected_without_matching():
    assert select_profile(build_fleet(), ClusterInfo(), None, "unit").name == "unit"


def test_unknown_profile_name_lists_profiles():
    with pytest.raises(InvalidInputError, match=r"no profile named unti.*unit, fallback"):
        select_profile(build_fleet(), CLUSTER_INFO, None, "unti")


def test_unmatched_cluster_lists_mismatches():
    with pytest.raises(InvalidInputError, match=r"no profile matches.*its name is other"):
        select_profile(build_fleet(), ClusterInfo("other"), None, None)
