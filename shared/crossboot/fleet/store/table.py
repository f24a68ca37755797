"""Typed access to the table, with optimistic concurrency control."""

import json
import logging
import random
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

from crossboot.clients.aws.dynamodb import DynamoDbTable, TableItem
from crossboot.engine.report import Phase
from crossboot.errors import PermanentError, TemporaryError
from crossboot.fleet.store.models import (
    ClusterDetails,
    ClusterRecord,
    FleetState,
    Item,
    ScanStatus,
)
from crossboot.fleet.store.serialization import FORMAT_VERSION, deserialize_item, serialize_item
from crossboot.reasons import Reason

STATE_KEY = "state"
MAX_WRITE_CONFLICTS = 30
# The items of a deleted cluster are kept this long, for `status`.
RETENTION_SECONDS = 7 * 86400

logger = logging.getLogger(__name__)


class UnreadableItemError(PermanentError):
    """The item has a later format, or is corrupt."""

    def __init__(self, key: str, cause: str) -> None:
        super().__init__(Reason.UNKNOWN_FORMAT, f"the table item {key} {cause}")
        self.key = key


@dataclass(frozen=True)
class ItemListing[T]:
    items: list[T]
    errors: list[UnreadableItemError]


class Partition[T: Item]:
    def __init__(self, table: DynamoDbTable, name: str, model: type[T]) -> None:
        self._table, self._name, self._model = table, name, model

    def get_item(self, key: str) -> T | None:
        stored = self._table.get_item(self._name, key)
        return self._parse_item(stored) if stored else None

    def list_items(self, key_prefix: str = "") -> ItemListing[T]:
        """Return the readable items, and an error for each of the others."""
        listing = ItemListing[T]([], [])
        for stored in self._table.list_items(self._name, key_prefix):
            try:
                listing.items.append(self._parse_item(stored))
            except UnreadableItemError as error:
                listing.errors.append(error)
        return listing

    def update_item(
        self, key: str, change: Callable[[T | None], T | None], cached: T | None = None
    ) -> T | None:
        """Write the result of `change`, which is called again after each write conflict.

        `cached` saves the first read. If `change` returns None, write nothing and return None.
        """
        current = cached or self.get_item(key)
        for attempt in range(MAX_WRITE_CONFLICTS):
            changed = change(current)
            if changed is None or changed == current:
                return changed
            if stored := self.put_item(key, changed, current):
                return stored
            time.sleep(random.uniform(0, 0.01 * attempt))
            current = self.get_item(key)
        message = f"the table item {key} had {MAX_WRITE_CONFLICTS} write conflicts in a row"
        raise TemporaryError(Reason.UNAVAILABLE, message)

    def put_item(self, key: str, item: T, replaced: T | None) -> T | None:
        """Write `item` over `replaced`. Return None if another writer has changed that since."""
        expected_version, body = replaced.version if replaced else 0, serialize_item(item)
        is_stored = self._table.put_item(
            self._name,
            key,
            json.dumps(body, separators=(",", ":")).encode(),
            format_version=FORMAT_VERSION,
            expected_version=expected_version,
            expires_at=int(time.time() + RETENTION_SECONDS) if _should_expire(item) else None,
        )
        return replace(item, version=expected_version + 1, stored_body=body) if is_stored else None

    def _parse_item(self, stored: TableItem) -> T:
        try:
            if stored.format != FORMAT_VERSION:
                raise UnreadableItemError(stored.key, f"has format {stored.format}")
            item = deserialize_item(self._model, dict(json.loads(stored.decode_body())))
            return replace(item, version=stored.version)
        except KeyError, ValueError, TypeError, OSError, EOFError, zlib.error:
            cause = "is corrupt, or has a value that this release does not know"
            raise UnreadableItemError(stored.key, cause) from None


class ReportPartition[T: Item](Partition[T]):
    """Holds items that only `status` reads, so an unreadable one must not fail its writer."""

    def update_item(
        self, key: str, change: Callable[[T | None], T | None], cached: T | None = None
    ) -> T | None:
        """Leave an unreadable item unchanged, and return None for it."""
        try:
            return super().update_item(key, change, cached)
        except UnreadableItemError as error:
            logger.warning("Skipping an update: %s", error.message)
            return None


def _should_expire(item: Item) -> bool:
    if isinstance(item, ClusterRecord):
        return not item.exists
    return isinstance(item, ClusterDetails) and item.report.get("phase") == Phase.REMOVED


class Table:
    def __init__(self, table: DynamoDbTable) -> None:
        self.records = Partition(table, "cluster", ClusterRecord)
        self.details = ReportPartition(table, "details", ClusterDetails)
        self.scans = ReportPartition(table, "account", ScanStatus)
        self.fleet = Partition(table, "fleet", FleetState)

    def get_state(self) -> FleetState | None:
        """Return None until the first revision is published."""
        return self.fleet.get_item(STATE_KEY)

    def update_state(self, change: Callable[[FleetState], FleetState]) -> FleetState | None:
        return self.fleet.update_item(STATE_KEY, lambda state: state and change(state))

    def update_record(
        self, record: ClusterRecord, change: Callable[[ClusterRecord], ClusterRecord | None]
    ) -> ClusterRecord | None:
        """Apply `change` to the current version of `record`, unless that has expired."""
        return self.records.update_item(
            record.key, lambda current: current and change(current), record
        )
