"""The accounts under the organizational units that a Fleet names."""

from crossboot.clients.aws.organizations import list_descendant_accounts
from crossboot.clients.aws.session import AwsSession
from crossboot.documents.fleet import Fleet


def list_referenced_units(fleet: Fleet) -> list[str]:
    spec = fleet.spec
    matches = [profile.match for profile in spec.profiles]
    matches += [wave.match for wave in spec.rollout.waves]
    matched_units = (unit for match in matches for unit in match.organizational_units or ())
    return sorted({*spec.organizational_units, *matched_units})


def group_units_by_account(aws: AwsSession, fleet: Fleet) -> dict[str, tuple[str, ...]]:
    """Return, for each active account, those of the Fleet's units that are above it."""
    units_by_account: dict[str, tuple[str, ...]] = {}
    for unit in list_referenced_units(fleet):
        for account in list_descendant_accounts(aws, unit):
            units_by_account[account] = (*units_by_account.get(account, ()), unit)
    return units_by_account
