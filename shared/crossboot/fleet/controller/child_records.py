"""Derives a child's record from its managed resource on the hub. Nothing here writes the table."""

from collections.abc import Sequence
from dataclasses import replace

from crossboot.errors import PermanentError
from crossboot.fleet.controller.cluster_context import ClusterContext
from crossboot.fleet.store import transitions
from crossboot.fleet.store.models import (
    ClusterRecord,
    DeregistrationMode,
    HubVerdict,
    Lifecycle,
    ParentReference,
)
from crossboot.fleet.store.revision_renderer import RevisionRenderer
from crossboot.hub.child import Child
from crossboot.hub.rendering import ChildRenderer


def is_child_of_hub(hub: ClusterContext, record: ClusterRecord) -> bool:
    return record.exists and record.parent is not None and record.parent.hub_key == hub.record.key


def build_parent_reference(
    hub: ClusterContext, child: Child, server: str | None
) -> ParentReference:
    return ParentReference(
        hub_key=hub.record.key,
        ref=child.ref,
        uid=child.uid,
        labels=child.labels,
        claim=child.claim,
        server=server,
        secret_namespace=hub.get_hub().find_secret_namespace(child),
        is_being_destroyed=child.is_being_destroyed,
    )


def has_hub_documents(hub: ClusterContext, parent: ParentReference) -> bool:
    return bool(hub.get_hub().select_documents(parent.ref, parent.claim))


def apply_hub_state(
    hub: ClusterContext, child: Child | None, record: ClusterRecord | None
) -> ClusterRecord | None:
    """Return `record` updated from `child`, which the hub now has under the recorded name."""
    if record is None or record.parent is None or not is_child_of_hub(hub, record):
        return None
    stored_parent = record.parent
    is_resource_gone = child is None or child.uid != stored_parent.uid
    is_deregistered = record.lifecycle is Lifecycle.DEREGISTERED
    if not record.is_enrolled and (child is None or (is_resource_gone and not is_deregistered)):
        return _detach_from_hub(record)
    # For an EKS cluster, only EKS is evidence of the deletion.
    is_destroyed = is_resource_gone and stored_parent.is_being_destroyed and not record.is_eks
    if is_destroyed and record.is_enrolled:
        is_requested = record.spec.deregistration_mode is DeregistrationMode.GONE
        return record if is_requested else transitions.request_cleanup(record)
    parent = _refresh_parent(hub, child, stored_parent)
    if parent != stored_parent:
        record = transitions.request_reconciliation(transitions.set_parent(record, parent))
        if not record.is_eks:
            record = transitions.set_tags(record, parent.labels)
    return enroll_child(hub, record)


def mark_being_destroyed(record: ClusterRecord) -> ClusterRecord | None:
    if record.parent is None:
        return None
    return transitions.set_parent(record, replace(record.parent, is_being_destroyed=True))


def enroll_child(hub: ClusterContext, record: ClusterRecord) -> ClusterRecord:
    """Enroll a child that has been connected to, if a profile or a hub document applies to it."""
    parent, record = record.parent, transitions.end_deferral(record)
    if record.lifecycle is not Lifecycle.DISCOVERED:
        return record
    if parent is None or parent.server is None or parent.is_being_destroyed:
        return record
    profile_name = _find_profile_name(hub, record, parent)
    if profile_name is None:
        return record
    revision = _select_revision(hub, record, parent, profile_name)
    return transitions.enroll_cluster(record, profile_name, revision, hub.installation.get_time())


def attach_parent_and_correct_profile(
    hub: ClusterContext, record: ClusterRecord, parent: ParentReference, child: Child
) -> ClusterRecord:
    """Set `parent`, and correct a provisional profile that `child` could have preempted."""
    now, provisional_since = hub.installation.get_time(), record.spec.provisional_since
    is_first_link = record.parent is None and record.lifecycle is Lifecycle.ENROLLED
    record = transitions.set_parent(record, parent)
    if is_first_link and provisional_since is not None and child.created_at <= provisional_since:
        profile_name = _find_profile_name(hub, record, parent)
        if profile_name is not None and profile_name != record.spec.profile:
            revision = _select_revision(hub, record, parent, profile_name)
            return transitions.move_to_profile(record, profile_name, revision, now)
    return transitions.restart_attempt(record, f"linked to {parent.ref} on its hub", now)


def determine_hub_verdict(
    hub: ClusterContext, children: Sequence[Child], record: ClusterRecord
) -> HubVerdict:
    """Return what the hub's `children` say about the deferred `record`."""
    verdict, default_profile = HubVerdict.UNRELATED, hub.snapshot.find_profile_name(record)
    for child in children:
        if not child.refers_to_eks_cluster(record.cluster_info):
            continue
        parent = build_parent_reference(hub, child, None)
        profile_name = _find_profile_name(hub, transitions.set_parent(record, parent), parent)
        if profile_name == default_profile:
            continue
        if child.has_created_eks_cluster(record.cluster_info):
            return HubVerdict.CHILD
        verdict = HubVerdict.UNVERIFIED
    return verdict


def _find_profile_name(
    hub: ClusterContext, record: ClusterRecord, parent: ParentReference
) -> str | None:
    """Return the matching profile, or else the empty name if a hub document applies."""
    fallback = "" if has_hub_documents(hub, parent) else None
    return hub.snapshot.find_profile_name(record) or fallback


def _select_revision(
    hub: ClusterContext, record: ClusterRecord, parent: ParentReference, profile_name: str
) -> str:
    revision = hub.snapshot.select_initial_revision(record, profile_name)
    hub_revision = str(hub.record.spec.desired_revision)
    if revision == hub_revision or not has_hub_documents(hub, parent):
        return revision
    # Only the hub's own revision is certain to contain the documents for this child.
    hub_has_profile = not profile_name or hub.load_revision().fleet.find_profile(profile_name)
    if hub_has_profile and not _has_documents(revision, hub, parent):
        return hub_revision
    return revision


def _has_documents(revision_id: str, hub: ClusterContext, parent: ParentReference) -> bool:
    try:
        revision = hub.installation.revisions.load_revision(revision_id)
        hub_graph = RevisionRenderer(revision).render_record(hub.record)
    except PermanentError:
        return False
    return bool(ChildRenderer(parent, hub_graph).inherited_documents)


def _refresh_parent(
    hub: ClusterContext, child: Child | None, stored: ParentReference
) -> ParentReference:
    if child is None:
        return replace(stored, is_missing=True)
    parent = build_parent_reference(hub, child, stored.server)
    return replace(parent, secret_namespace=parent.secret_namespace or stored.secret_namespace)


def _detach_from_hub(record: ClusterRecord) -> ClusterRecord:
    if record.is_eks:
        return transitions.set_parent(record, None)
    return transitions.mark_deleted(record, "the hub no longer has its managed resource")
