"""Manage a chart's `crds/` directory, which Helm neither upgrades nor checks for other owners."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from crossboot.objects import ObjectRef, is_deleting
from crossboot.steps.helm.release_objects import map_objects
from crossboot.steps.kubernetes import managed_fields
from crossboot.steps.kubernetes.definitions import CRD_API_VERSION, CRD_KIND, build_crd_ref
from crossboot.steps.kubernetes.managed_object import ManagedObject, build_manifest
from crossboot.steps.kubernetes.markers import CHART_CRD_LABEL
from crossboot.steps.kubernetes.ownership import Claim, Ownership, resolve_ownership
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.clients.helm.archive import ChartArchive
    from crossboot.clients.kubernetes.client import KubernetesClient
    from crossboot.steps.context import StepContext

# A release label with the number of CRDs that the release owns.
CRD_COUNT_LABEL = "crossboot/crds"
ESTABLISH_TIMEOUT_SECONDS = 10


def iter_crd_objects(
    context: StepContext, claim: Claim, archive: ChartArchive, values: Json
) -> Iterator[ManagedObject]:
    for manifest in archive.iter_crds(values):
        yield ManagedObject(claim, build_manifest(context, claim, manifest, "default"))


def apply_crds(
    context: StepContext, claim: Claim, archive: ChartArchive, values: Json
) -> list[str]:
    """Apply the CRDs in `archive` that no one else owns, and return the names of all of them."""

    def apply_crd(crd: ManagedObject) -> tuple[ObjectRef, Json | None]:
        return crd.ref, crd.apply(context)

    results = map_objects(apply_crd, iter_crd_objects(context, claim, archive, values))
    applied_crds = [live for ref, live in results if live and ref.kind == CRD_KIND]
    # A chart may contain instances of its CRDs. If a kind is still not served at the deadline,
    # Helm reports that and is retried.
    deadline = time.monotonic() + ESTABLISH_TIMEOUT_SECONDS
    for crd in applied_crds:
        for api_version in _list_served_versions(crd):
            if archive.contains_text(api_version) or api_version in str(values):
                kind = crd["spec"]["names"]["kind"]
                _wait_until_served(context.kubernetes, api_version, kind, deadline)
    return sorted({ref.name for ref, _ in results if ref.kind == CRD_KIND})


def list_owned_crds(kubernetes: KubernetesClient, claim: Claim) -> list[Json]:
    """Return the metadata of the live CRDs with the marker of `claim`."""
    selector = f"{CHART_CRD_LABEL}={claim.marker.value}"
    return list(kubernetes.list_objects(CRD_API_VERSION, CRD_KIND, labels=selector, full=False))


def may_have_drifted(
    context: StepContext, claim: Claim, crd_names: tuple[str, ...], owned_count: int
) -> bool:
    """Return False if the metadata of the CRDs rules out drift, so that no chart is downloaded.

    `owned_count` is the number of CRDs that had the marker of `claim` after the last upgrade.
    """
    if not crd_names and not owned_count:
        return False
    owned_crds = list_owned_crds(context.kubernetes, claim)
    # An edit makes the editor a field manager.
    has_other_manager = any(
        entry["manager"] != claim.marker.field_manager and not entry.get("subresource")
        for crd in owned_crds
        for entry in managed_fields.list_entries(crd)
    )
    is_incomplete = not crd_names and len(owned_crds) < owned_count
    if has_other_manager or is_incomplete or any(map(is_deleting, owned_crds)):
        return True
    served_names = {
        f"{resource.plural}.{group}"
        for group in {name.partition(".")[2] for name in crd_names}
        for resource in context.kubernetes.list_resources(group)
    }
    if not served_names.issuperset(crd_names):
        return True
    if any(managed_fields.is_transfer_incomplete(crd, claim.marker) for crd in owned_crds):
        return True
    for name in set(crd_names) - {crd["metadata"]["name"] for crd in owned_crds}:
        live = context.kubernetes.get_object(build_crd_ref(name), full=False)
        if live is None or resolve_ownership(context, claim, live) is not Ownership.SHARED:
            return True
    return False


def _list_served_versions(crd: Json) -> list[str]:
    group, versions = crd["spec"]["group"], crd["spec"]["versions"]
    return [f"{group}/{version['name']}" for version in versions if version["served"]]


def _wait_until_served(
    kubernetes: KubernetesClient, api_version: str, kind: str, deadline: float
) -> None:
    while not kubernetes.find_resource(api_version, kind) and time.monotonic() <= deadline:
        time.sleep(0.05)
