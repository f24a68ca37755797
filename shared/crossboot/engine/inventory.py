"""Read and write the inventory, a ConfigMap of the steps applied to a cluster and their owner.

An entry is written before its step is applied, so the step's resource may not exist.
"""

import base64
import gzip
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from crossboot.errors import PermanentError
from crossboot.objects import ObjectRef
from crossboot.reasons import Reason
from crossboot.steps.registry import STEP_KINDS
from crossboot.steps.step import Step
from crossboot.values import Json, omit_empty

if TYPE_CHECKING:
    from crossboot.clients.kubernetes.client import KubernetesClient

INVENTORY_REF = ObjectRef("v1", "ConfigMap", "crossboot-inventory", "kube-system")
FORMAT_VERSION = 1
# The owner of an inventory that the CLI manages. This value is stored.
LOCAL_OWNER = "local"


@dataclass(frozen=True)
class Inventory:
    owner: str | None = None
    entries: dict[str, Json] = field(default_factory=dict)
    # The ConfigMap as it was read. Its resourceVersion detects concurrent writes.
    live: Json | None = field(default=None, compare=False)
    # What steps remember between reconciliations, such as the results of Jobs.
    records: dict[str, Json] = field(default_factory=dict)


def to_entries(steps: Iterable[Step]) -> dict[str, Json]:
    """Serialize `steps` to inventory entries, keyed by step id."""
    return {
        step.id: {
            "kind": step.kind,
            "identity": step.to_identity(),
            "needs": sorted(step.dependencies),
        }
        for step in steps
    }


def restore_steps(
    entries: dict[str, Json], step_kinds: Mapping[str, type[Step]] = STEP_KINDS
) -> list[Step]:
    """Deserialize `entries` to steps that can be removed, but not applied."""
    try:
        if unknown_kinds := {entry["kind"] for entry in entries.values()} - step_kinds.keys():
            message = f"the inventory contains the unknown step kind {min(unknown_kinds)}"
            raise PermanentError(Reason.UNKNOWN_FORMAT, message)
        steps = [
            replace(
                step_kinds[entry["kind"]].from_identity(entry["identity"]),
                dependencies=frozenset(entry["needs"]),
            )
            for entry in entries.values()
        ]
        step_ids = [step.id for step in steps]
    except KeyError, TypeError, AttributeError:
        raise _build_corruption_error() from None
    if step_ids != list(entries):
        raise _build_corruption_error()
    return steps


def read_inventory(kubernetes: KubernetesClient) -> Inventory:
    """Return the cluster's inventory, which is empty if the ConfigMap does not exist."""
    live = kubernetes.get_object(INVENTORY_REF)
    if live is None:
        return Inventory()
    try:
        if (format_version := live["data"]["format"]) != str(FORMAT_VERSION):
            message = f"{INVENTORY_REF} has format {format_version}"
            raise PermanentError(Reason.UNKNOWN_FORMAT, message)
        files = live["binaryData"]
        records = _decode_items(files["records.gz"]) if "records.gz" in files else {}
        return Inventory(live["data"]["owner"], _decode_items(files["steps.gz"]), live, records)
    except KeyError, ValueError, TypeError, AttributeError, OSError, EOFError, zlib.error:
        raise _build_corruption_error() from None


def write_inventory(kubernetes: KubernetesClient, inventory: Inventory) -> Inventory:
    """Store `inventory` and return it. Without entries it is deleted, and so has no owner."""
    if not inventory.entries:
        if inventory.live:
            kubernetes.delete_object(inventory.live)
        return Inventory()
    files = omit_empty(**{"steps.gz": inventory.entries, "records.gz": inventory.records})
    manifest = (inventory.live or INVENTORY_REF.to_manifest()) | {
        "data": {"format": str(FORMAT_VERSION), "owner": inventory.owner},
        "binaryData": {name: _encode_items(items) for name, items in files.items()},
    }
    return replace(inventory, live=kubernetes.save_object(manifest))


def _encode_items(items: dict[str, Json]) -> str:
    return base64.b64encode(gzip.compress(json.dumps(items).encode(), mtime=0)).decode()


def _decode_items(text: str) -> dict[str, Json]:
    items = json.loads(gzip.decompress(base64.b64decode(text)))
    return {key: dict(item) for key, item in items.items()}


def _build_corruption_error() -> PermanentError:
    message = f"{INVENTORY_REF} is corrupt. Delete it; `crossboot apply` recreates it"
    return PermanentError(Reason.INVALID, message)
