"""Cache watched Kubernetes objects for the fake controllers, and skip no-op writes."""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from urllib3.exceptions import HTTPError

from crossboot_sandbox.aws.eks import Timer
from crossboot_sandbox.cluster.api import (
    ApiClient,
    ApiError,
    KubernetesObject,
    KubernetesObjects,
    get_object_address,
)
from crossboot_sandbox.delays import Delays

_log = logging.getLogger(__name__)


class GroupKind(NamedTuple):
    group: str
    name: str


CRD = GroupKind("apiextensions.k8s.io", "CustomResourceDefinition")
PERSISTENT_VOLUME_CLAIM = GroupKind("", "PersistentVolumeClaim")
DEPLOYMENT = GroupKind("apps", "Deployment")
NODE = GroupKind("", "Node")
POD = GroupKind("", "Pod")
SECRET = GroupKind("", "Secret")
SERVICE_ACCOUNT = GroupKind("", "ServiceAccount")
_BUILT_IN_KINDS = (PERSISTENT_VOLUME_CLAIM, CRD, DEPLOYMENT, NODE, POD, SECRET, SERVICE_ACCOUNT)

_ObjectKey = tuple[str | None, str]


class ObjectCache:
    """Serve reads from watches, and send only the writes that change an object.

    A kind is watched from its first read. Only the reconcile loop's thread may call the methods.
    """

    def __init__(self, api: ApiClient, delays: Delays) -> None:
        self.api = api
        self.changed = threading.Event()
        self.next_reconcile_at = float("inf")
        self._delays = delays
        self._watches: dict[GroupKind, _Watch] = {}
        self._last_applied: dict[
            tuple[GroupKind, _ObjectKey], tuple[KubernetesObject, str, int | None]
        ] = {}
        self._timers: dict[tuple[object, ...], Timer] = {}
        self._established_crds: dict[GroupKind, KubernetesObject] = {}

    def start_reconciliation(self) -> None:
        """Reset the schedule, refresh the served kinds and drop the watches that have ended."""
        self.changed.clear()
        self.next_reconcile_at = float("inf")
        self._established_crds = {
            GroupKind(crd["spec"]["group"], crd["spec"]["names"]["kind"]): crd
            for crd in self.list_objects(CRD)
            if is_condition_true(crd, "Established")
        }
        self._watches = {kind: watch for kind, watch in self._watches.items() if watch.is_alive}

    def schedule_reconciliation(self, seconds: float = 0.1) -> None:
        """Request a reconciliation within `seconds`, for state that no watch reports."""
        self.next_reconcile_at = min(self.next_reconcile_at, time.monotonic() + seconds)

    def has_delay_elapsed(self, delay_name: str, *key: object) -> bool:
        """Return whether `Delays.<delay_name>` has elapsed since the first call with `key`."""
        timer = self._timers.setdefault((delay_name, *key), Timer(self._delays, delay_name))
        has_elapsed = timer.has_elapsed
        if not has_elapsed:
            self.schedule_reconciliation()
        return has_elapsed

    def is_served(self, kind: GroupKind) -> bool:
        return kind in _BUILT_IN_KINDS or kind in self._established_crds

    def list_watched_kinds(self) -> list[GroupKind]:
        return list(self._watches)

    def list_objects(self, kind: GroupKind) -> KubernetesObjects:
        return list(self._get_watched_objects(kind).values())

    def get_object(
        self, kind: GroupKind, name: str, namespace: str | None = None
    ) -> KubernetesObject | None:
        return self._get_watched_objects(kind).get((namespace, name))

    def reconcile_objects(
        self, kind: GroupKind, reconcile: Callable[[KubernetesObject], None]
    ) -> None:
        """Call `reconcile` on every object of `kind`.

        An `ApiError` schedules a retry, and does not affect the remaining objects.
        """
        for resource in self.list_objects(kind):
            try:
                reconcile(resource)
            except ApiError as error:
                _log.debug("%s: %s", get_object_address(resource), error)
                self.schedule_reconciliation(0.2)

    def apply_object(self, manifest: KubernetesObject) -> KubernetesObject:
        kind, key = get_group_kind(manifest), _get_object_key(manifest)
        resource = self._get_watched_objects(kind).get(key)
        if resource and self._last_applied.get((kind, key)) == (
            manifest,
            *get_uid_and_generation(resource),
        ):
            return resource
        resource = self._store_object(self.api.apply_object(manifest))
        self._last_applied[kind, key] = (manifest, *get_uid_and_generation(resource))
        return resource

    def patch_object(
        self, resource: KubernetesObject, patch: KubernetesObject, subresource: str = ""
    ) -> KubernetesObject:
        # The uid makes the patch fail if the object was recreated under the same name.
        metadata = {"uid": resource["metadata"]["uid"], **patch.get("metadata", {})}
        patch = patch | {"metadata": metadata}
        return self._store_object(
            self.api.patch_object(*get_object_address(resource), patch, subresource)
        )

    def set_status(
        self, resource: KubernetesObject, *conditions: KubernetesObject, **fields: object
    ) -> KubernetesObject:
        """Merge `conditions` and `fields` into the status, keeping conditions of other types."""
        status = resource.get("status", {})
        if conditions:
            fields["conditions"] = _merge_conditions(status.get("conditions", []), conditions)
        if all(status.get(name) == value for name, value in fields.items()):
            return resource
        crd = self._established_crds.get(get_group_kind(resource))
        # Built-in kinds have no CRD, and always have the subresource.
        subresources = _get_storage_version(crd).get("subresources", {}) if crd else ["status"]
        return self.patch_object(
            resource, {"status": fields}, "status" if "status" in subresources else ""
        )

    def set_finalizer(
        self, resource: KubernetesObject, finalizer: str, *, present: bool
    ) -> KubernetesObject:
        metadata = resource["metadata"]
        finalizers = metadata.get("finalizers", [])
        if (finalizer in finalizers) == present:
            return resource
        finalizers = [name for name in finalizers if name != finalizer]
        if present:
            finalizers.append(finalizer)
        metadata_patch = {"finalizers": finalizers, "resourceVersion": metadata["resourceVersion"]}
        return self.patch_object(resource, {"metadata": metadata_patch})

    def delete_object(self, resource: KubernetesObject, **options: object) -> None:
        body = {"preconditions": {"uid": resource["metadata"]["uid"]}}
        self.api.request_json(
            "DELETE", self.api.build_path(*get_object_address(resource)), body | options
        )

    def _get_watched_objects(self, kind: GroupKind) -> dict[_ObjectKey, KubernetesObject]:
        if not self.is_served(kind):
            return {}
        if kind not in self._watches:
            version = (
                "v1"
                if kind in _BUILT_IN_KINDS
                else _get_storage_version(self._established_crds[kind])["name"]
            )
            api_version = f"{kind.group}/{version}".lstrip("/")
            self._watches[kind] = _Watch(self.api, api_version, kind, self.changed)
        return self._watches[kind].objects

    def _store_object(self, resource: KubernetesObject) -> KubernetesObject:
        if watch := self._watches.get(get_group_kind(resource)):
            watch.store_object(resource)
        return resource


class _Watch:
    """Mirror the objects of one kind until the watch connection closes.

    `ObjectCache` replaces an ended watch in the next reconciliation.
    """

    def __init__(
        self, api: ApiClient, api_version: str, kind: GroupKind, changed: threading.Event
    ) -> None:
        self.is_alive = True
        self.objects: dict[_ObjectKey, KubernetesObject] = {}
        self._resource_versions: dict[_ObjectKey, int] = {}
        self._changed = changed
        self._lock = threading.Lock()
        path = api.build_path(api_version, kind.name)
        query = {"fieldSelector": "type!=helm.sh/release.v1"} if kind == SECRET else {}
        object_list = api.send_request("GET", path, query).json()
        for item in object_list["items"]:
            self.store_object({"apiVersion": api_version, "kind": kind.name, **item})
        query |= {"watch": "true", "resourceVersion": object_list["metadata"]["resourceVersion"]}
        threading.Thread(target=self._stream_events, args=(api, path, query), daemon=True).start()

    def store_object(self, resource: KubernetesObject, *, deleted: bool = False) -> None:
        # A write's response races with the watch event, so keep the higher resourceVersion.
        key, version = _get_object_key(resource), int(resource["metadata"]["resourceVersion"])
        with self._lock:
            cached_version = self._resource_versions.get(key, 0)
            if version < cached_version or (version == cached_version and not deleted):
                return
            self._resource_versions[key] = version
            other_objects = {
                other_key: other for other_key, other in self.objects.items() if other_key != key
            }
            self.objects = other_objects if deleted else other_objects | {key: resource}
        self._changed.set()

    def _stream_events(self, api: ApiClient, path: str, query: dict[str, str]) -> None:
        try:
            with api.send_request("GET", path, query) as response:
                for event in map(json.loads, response):
                    if event["type"] == "ERROR":
                        break
                    self.store_object(event["object"], deleted=event["type"] == "DELETED")
        except (ApiError, HTTPError, ValueError) as error:
            _log.debug("Watch on %s ended: %s", path, error)
            time.sleep(0.1)
        self.is_alive = False
        self._changed.set()


def get_group_kind(resource: KubernetesObject) -> GroupKind:
    """Return the group and kind of an object or an owner reference."""
    return GroupKind(resource["apiVersion"].rpartition("/")[0], resource["kind"])


def get_name(resource: KubernetesObject) -> str:
    return str(resource["metadata"]["name"])


def get_labels(resource: KubernetesObject) -> dict[str, str]:
    return dict(resource["metadata"].get("labels", {}))


def get_uid_and_generation(resource: KubernetesObject) -> tuple[str, int | None]:
    return resource["metadata"]["uid"], resource["metadata"].get("generation")


def is_deleting(resource: KubernetesObject) -> bool:
    return "deletionTimestamp" in resource["metadata"]


def build_owner_references(owner: KubernetesObject) -> KubernetesObjects:
    """Return a `metadata.ownerReferences` value with `owner` as the controller."""
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    return [reference | {"name": get_name(owner), "uid": owner["metadata"]["uid"]}]


def build_condition(
    condition_type: str, is_true: bool, reason: str, message: str = ""
) -> KubernetesObject:
    return {"type": condition_type, "status": str(is_true), "reason": reason, "message": message}


def get_condition(resource: KubernetesObject | None, condition_type: str) -> KubernetesObject:
    """Return the condition of `condition_type`, or an empty dict if it is absent."""
    conditions = (resource or {}).get("status", {}).get("conditions") or []
    return next((condition for condition in conditions if condition["type"] == condition_type), {})


def is_condition_true(resource: KubernetesObject | None, condition_type: str) -> bool:
    return get_condition(resource, condition_type).get("status") == "True"


def format_current_time() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _merge_conditions(
    current: KubernetesObjects, updates: Iterable[KubernetesObject]
) -> KubernetesObjects:
    """Return `current` with `updates` applied, and a new timestamp on the changed conditions."""
    conditions_by_type = {condition["type"]: condition for condition in current}
    for update in updates:
        previous = conditions_by_type.get(update["type"], {})
        if previous != update | {"lastTransitionTime": previous.get("lastTransitionTime")}:
            timestamp = format_current_time()
            conditions_by_type[update["type"]] = update | {"lastTransitionTime": timestamp}
    return list(conditions_by_type.values())


def _get_object_key(resource: KubernetesObject) -> _ObjectKey:
    return resource["metadata"].get("namespace"), get_name(resource)


def _get_storage_version(crd: KubernetesObject) -> KubernetesObject:
    versions: list[KubernetesObject] = crd["spec"]["versions"]
    return next(version for version in versions if version["storage"])
