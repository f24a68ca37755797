"""Acquire the Lease and update the inventory before the first write to a cluster."""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from crossboot.engine import inventory
from crossboot.engine.inventory import Inventory
from crossboot.engine.lease import Lease
from crossboot.errors import PermanentError
from crossboot.reasons import Reason
from crossboot.steps.step import Step
from crossboot.values import Json, omit_empty

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

# The id that an `adopt` pattern must match to take over an inventory from the CLI.
INVENTORY_ADOPT_ID = "inventory"
# Per step. The records of the Jobs that a chart has dropped serve a step that takes them over.
MAX_OBSOLETE_RECORDS = 20


class InventoryWriter:
    """Implement `WriteLock` and `InventoryAccess`. Exiting the `with` block releases the Lease."""

    def __init__(
        self,
        context: StepContext,
        owner: str,
        steps: Sequence[Step],
        lease_renew_interval_seconds: float,
        fleet_name: str | None = None,
    ) -> None:
        self._fleet_name = fleet_name
        self._context = context
        self._owner = owner
        self._desired_entries = inventory.to_entries(steps)
        self._lease = Lease(context.kubernetes, owner, context.stop, lease_renew_interval_seconds)
        self._acquire_lock = threading.RLock()
        self.is_acquired = False
        self.inventory = inventory.read_inventory(context.kubernetes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._lease.release()

    @property
    def is_current(self) -> bool:
        """Return whether the inventory, as last read, has the desired owner and entries."""
        return self.inventory == self._build_desired_inventory() or not self._desired_entries

    def check_owner(self) -> None:
        """Raise `PermanentError` if the inventory has another owner and cannot be adopted."""
        current_owner = self.inventory.owner
        if current_owner in (None, self._owner):
            return
        is_local = current_owner == inventory.LOCAL_OWNER
        if is_local and self._context.overrides.can_adopt(INVENTORY_ADOPT_ID):
            return
        owner_name = "the command line" if is_local else current_owner
        raise PermanentError(Reason.OWNED_ELSEWHERE, f"the cluster is managed by {owner_name}")

    def acquire(self) -> None:
        """Acquire the Lease and add the desired entries to the inventory, at most once."""
        with self._acquire_lock:
            if self.is_acquired:
                return
            self._acquire_and_reload()
            if not self.is_current:
                self.inventory = inventory.write_inventory(
                    self._context.kubernetes, self._build_desired_inventory()
                )
            self.is_acquired = True

    def transfer_ownership(self, owner: str) -> None:
        self._acquire_and_reload(new_owner=owner)
        self._write_if_changed(replace(self.inventory, owner=owner))

    def remove_entries(self, step_ids: Collection[str]) -> None:
        """Remove the entries of `step_ids`. One that another Fleet shares only loses this one."""
        if not self.inventory.entries.keys() & set(step_ids):
            return
        self._acquire_and_reload()
        entries = dict(self.inventory.entries)
        for step_id in entries.keys() & set(step_ids):
            if other_fleets := self.list_other_fleets(step_id) if self._fleet_name else []:
                entries[step_id] = entries[step_id] | {"fleets": other_fleets}
            else:
                del entries[step_id]
        records = {
            key: record
            for key, record in self.inventory.records.items()
            if record["step"] in entries
        }
        self._write_if_changed(Inventory(self._owner, entries, self.inventory.live, records))

    def list_other_fleets(self, step_id: str) -> list[str]:
        """Return the other Fleets under whose names local commands have applied `step_id`."""
        if self._owner != inventory.LOCAL_OWNER:
            return []
        fleet_names = self.inventory.entries.get(step_id, {}).get("fleets", ())
        return [name for name in fleet_names if name != self._fleet_name]

    def list_step_ids(self) -> Collection[str]:
        return self.inventory.entries.keys()

    def belongs_to_other_fleet(self, step_id: str) -> bool:
        return bool(self.list_other_fleets(step_id))

    def add_prune_candidate(self, step: Step) -> None:
        self._update_inventory(
            lambda current: replace(
                current,
                entries=self._add_fleet_names(inventory.to_entries([step])) | current.entries,
            )
        )

    def get_record(self, key: str) -> Json | None:
        return self.inventory.records.get(key)

    def put_record(self, key: str, record: Json) -> None:
        self._update_inventory(
            lambda current: replace(current, records=current.records | {key: record})
        )

    def trim_records(self, step_id: str, current_keys: Collection[str]) -> None:
        def filter_records(current: Inventory) -> Inventory:
            obsolete_keys = [
                key
                for key, record in current.records.items()
                if record["step"] == step_id and key not in current_keys
            ]
            deleted_keys = obsolete_keys[:-MAX_OBSOLETE_RECORDS]
            records = {
                key: item for key, item in current.records.items() if key not in deleted_keys
            }
            return replace(current, records=records)

        self._update_inventory(filter_records)

    def _update_inventory(self, update: Callable[[Inventory], Inventory]) -> None:
        with self._acquire_lock:
            if update(self.inventory) != self.inventory:
                self.acquire()
                self._acquire_and_reload()
                self._write_if_changed(update(self.inventory))

    def _acquire_and_reload(self, new_owner: str | None = None) -> None:
        """Acquire the Lease, reload the inventory and, unless `new_owner` has it, check its owner.

        Every call reloads, because a write may have succeeded although its response was lost.
        """
        self._context.raise_if_stopped()
        self._lease.acquire()
        self.inventory = inventory.read_inventory(self._context.kubernetes)
        if self.inventory.owner != new_owner:
            self.check_owner()

    def _write_if_changed(self, updated_inventory: Inventory) -> None:
        if updated_inventory != self.inventory:
            self.inventory = inventory.write_inventory(self._context.kubernetes, updated_inventory)

    def _build_desired_inventory(self) -> Inventory:
        entries = self.inventory.entries | self._add_fleet_names(self._desired_entries)
        return replace(self.inventory, owner=self._owner, entries=entries)

    def _add_fleet_names(self, entries: dict[str, Json]) -> dict[str, Json]:
        """Return `entries` with the names of all Fleets that local commands applied them under."""
        own_names = [self._fleet_name] if self._fleet_name else []
        return {
            step_id: entry | omit_empty(fleets=sorted(own_names + self.list_other_fleets(step_id)))
            for step_id, entry in entries.items()
        }


class NullWriteLock:
    """Implement `WriteLock` for a deleted cluster, which has no Lease to acquire."""

    is_acquired = True

    def acquire(self) -> None:
        return None
