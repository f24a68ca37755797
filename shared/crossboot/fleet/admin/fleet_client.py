"""An operator's access to a deployed fleet, which is located by its CloudFormation stack."""

import time
from collections.abc import Callable
from contextvars import ContextVar

from crossboot.clients.aws.cloudformation import get_stack_outputs
from crossboot.clients.aws.functions import invoke_function
from crossboot.clients.aws.session import AwsSession
from crossboot.errors import InvalidInputError, PermanentError
from crossboot.fleet.store.installation import Installation, ResourceNames, RuntimeOptions
from crossboot.fleet.store.models import ClusterRecord
from crossboot.fleet.store.snapshot import FleetSnapshot
from crossboot.fleet.store.table import ItemListing
from crossboot.reasons import Reason
from crossboot.values import Json

# Commands store times that the functions compare with their own, so a simulation sets both clocks.
operator_clock: ContextVar[Callable[[], float]] = ContextVar("operator_clock", default=time.time)


class FleetClient:
    def __init__(self, stack_name: str, region: str | None) -> None:
        self.aws = AwsSession(region=region)
        region = self.aws.resolve_region()
        if region is None:
            raise InvalidInputError("pass --region or set AWS_REGION to crossboot's home region")
        self.outputs = outputs = get_stack_outputs(self.aws, stack_name)
        if "StateMachine" not in outputs:
            raise InvalidInputError(
                f"{region} has no readable crossboot stack named {stack_name}. Check --stack, "
                "--region and that you have the policy crossboot-operator, or run `sam deploy`"
            )
        names = ResourceNames(
            outputs["Table"], outputs["Bucket"], outputs["StateMachine"], outputs["Bus"]
        )
        self.installation = Installation(
            self.aws, names, RuntimeOptions(clock=operator_clock.get())
        )

    def load_snapshot(self) -> FleetSnapshot:
        if snapshot := self.installation.load_snapshot():
            return snapshot
        raise PermanentError(Reason.UNPUBLISHED, "no Fleet has been published")

    def list_records(self) -> ItemListing[ClusterRecord]:
        return self.installation.table.records.list_items()

    def find_record(self, name: str) -> ClusterRecord | None:
        """Look up a key, `NAME`, `ACCOUNT/NAME`, `REGION/NAME` or `ACCOUNT/REGION/NAME`."""
        # Only a key contains a colon, and looking one up avoids reading the whole table.
        if ":" in name and (record := self.installation.table.records.get_item(name)):
            return record
        listing = self.list_records()
        matches = [record for record in listing.items if _matches_name(record, name)]
        matches = [record for record in matches if record.exists] or matches[:1]
        if len(matches) > 1:
            keys = ", ".join(record.key for record in matches)
            raise InvalidInputError(f"{name} is ambiguous. Pass one of {keys}")
        for error in listing.errors:
            if not matches and error.key.rpartition("/")[2] == name.rpartition("/")[2]:
                raise error
        return matches[0] if matches else None

    def get_record(self, name: str) -> ClusterRecord:
        if record := self.find_record(name):
            return record
        message = f"no cluster {name} has been discovered in the Fleet's accounts and regions"
        raise PermanentError(Reason.NO_SUCH_CLUSTER, message)

    def get_enrolled_record(self, name: str) -> ClusterRecord:
        record = self.get_record(name)
        if not record.is_enrolled:
            raise InvalidInputError(
                f"{name} is not managed by the fleet. `crossboot status {name}` shows the reason"
            )
        return record

    def invoke_reconcile(self, request: Json) -> Json:
        """Send `request` to Reconcile, which has the roles and the network that the CLI lacks."""
        return invoke_function(self.aws, self.outputs["ReconcileFunction"], request)


def _matches_name(record: ClusterRecord, name: str) -> bool:
    info, (*qualifiers, short_name) = record.cluster_info, name.split("/")
    resource_name = record.parent.ref.name if record.parent else None
    is_qualified = {*qualifiers} <= {info.account, info.region}
    return name == record.key or (short_name in (info.name, resource_name) and is_qualified)
