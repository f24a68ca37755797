"""Provision a volume for every PersistentVolumeClaim, like a default StorageClass."""

from functools import partial

from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import (
    PERSISTENT_VOLUME_CLAIM,
    ObjectCache,
    get_name,
    is_deleting,
)


def provision_volumes(cache: ObjectCache) -> None:
    cache.reconcile_objects(PERSISTENT_VOLUME_CLAIM, partial(_provision_volume, cache))


def _provision_volume(cache: ObjectCache, claim: KubernetesObject) -> None:
    metadata, spec = claim["metadata"], claim["spec"]
    if is_deleting(claim) or claim["status"].get("phase") == "Bound":
        return
    volume_name = spec.get("volumeName", f"pvc-{metadata['uid']}")
    storage_fields = {"capacity": spec["resources"]["requests"], "accessModes": spec["accessModes"]}
    if "volumeName" not in spec:
        claim_reference = {
            "namespace": metadata["namespace"],
            "name": get_name(claim),
            "uid": metadata["uid"],
        }
        volume_spec = storage_fields | {
            "claimRef": claim_reference,
            "csi": {"driver": "sandbox", "volumeHandle": volume_name},
        }
        manifest = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": volume_name},
        }
        cache.api.apply_object(manifest | {"spec": volume_spec})
    bind_metadata = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    claim = cache.patch_object(
        claim, {"metadata": bind_metadata, "spec": {"volumeName": volume_name}}
    )
    cache.set_status(claim, phase="Bound", **storage_fields)
