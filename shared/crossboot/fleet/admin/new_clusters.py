"""Lists the clusters that a Fleet would add, so that `publish` can show them beforehand."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from crossboot.clients.aws import eks
from crossboot.documents.fleet import Fleet
from crossboot.errors import CrossbootError, PermanentError
from crossboot.fleet.controller.discover import apply_eks_state
from crossboot.fleet.controller.organizational_units import group_units_by_account
from crossboot.fleet.store.installation import Installation
from crossboot.fleet.store.models import ClusterRecord, FleetState
from crossboot.fleet.store.serialization import deserialize_item, serialize_item
from crossboot.fleet.store.snapshot import list_accounts
from crossboot.reasons import Reason
from crossboot.values import Json

# The key of the Fleet in the request that the command line sends to Reconcile.
REQUEST_KEY = "survey"
LISTING_CONCURRENCY = 8


@dataclass(frozen=True)
class NewClusters:
    organizational_units: dict[str, tuple[str, ...]]
    records: list[ClusterRecord]
    warnings: list[str]

    @classmethod
    def from_response(cls, response: Json) -> Self:
        if "failure" in response:
            raise PermanentError(Reason.AWS_REFUSED, response["failure"])
        return cls(
            {account: tuple(units) for account, units in response["units"].items()},
            [deserialize_item(ClusterRecord, body) for body in response["clusters"]],
            response["problems"],
        )


def list_new_clusters(installation: Installation, fleet: Fleet) -> Json:
    """Read the accounts and regions that `fleet` adds. Return what `NewClusters` parses."""
    try:
        units = group_units_by_account(installation.aws, fleet)
    except CrossbootError as error:
        return {"failure": f"the organizational units cannot be listed: {error.message}"}
    snapshot, warnings = installation.load_snapshot(), []
    state = FleetState(published_revision="", stable_revision="", organizational_units=units)

    def list_region(account: str, region: str) -> list[ClusterRecord | None]:
        member = installation.get_member_session(account)
        try:
            names = eks.list_cluster_names(member, region)
            clusters = [eks.describe_cluster(member, name, region) for name in names]
        except CrossbootError as error:
            warnings.append(f"{account} {region} could not be listed: {error.message}")
            return []
        now = installation.get_time()
        return [apply_eks_state(None, cluster, None, now) for cluster in clusters]

    with ThreadPoolExecutor(LISTING_CONCURRENCY) as pool:
        futures = [
            pool.submit(list_region, account, region)
            for account in list_accounts(fleet, state)
            for region in fleet.spec.regions
            if not (snapshot and snapshot.is_in_scope(account, region))
        ]
    bodies = [serialize_item(record) for future in futures for record in future.result() if record]
    return {"units": units, "clusters": bodies, "problems": sorted(warnings)}
