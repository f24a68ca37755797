"""Manage the cluster's record in Plural Console.

Console's update replaces tags, metadata and bindings, so crossboot resends those that others set.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

from crossboot.errors import PermanentError, TemporaryError
from crossboot.reasons import Reason
from crossboot.secrets import SecretRef
from crossboot.steps.kubernetes import drift
from crossboot.steps.step import (
    ABSENT,
    PRESENT,
    READY,
    Observation,
    Step,
    report_blocked,
    report_outdated,
)
from crossboot.values import Json, get_nested, iter_differences, omit_empty

if TYPE_CHECKING:
    from crossboot.clients.console import ConsoleClient
    from crossboot.steps.context import StepContext

# The tag is searchable. The metadata entry lists the tags, metadata and bindings that crossboot
# set, and so may remove. Both hold the UID of kube-system, so either can restore the other.
OWNERSHIP_TAG, OWNERSHIP_METADATA_KEY = "crossboot-cluster", "crossboot"
BINDING_FIELDS = ("readBindings", "writeBindings")

# (`user`, email), (`group`, name), (`userId`, id) or (`groupId`, id).
Binding = tuple[str, str]


@dataclass(frozen=True, kw_only=True)
class ConsoleCluster(Step):
    kind = "ConsoleCluster"

    url: str
    token: SecretRef
    handle: str
    name: str = ""
    project: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    metadata: Json = field(default_factory=dict)
    read: tuple[Binding, ...] = ()
    write: tuple[Binding, ...] = ()
    # True if the step was restored from the untrusted in-cluster inventory.
    is_unverified: bool = False
    # The desired steps. Their URLs may resolve to the same Console, and so to the same record.
    replacements: tuple[ConsoleCluster, ...] = ()

    is_external = True

    @property
    def id(self) -> str:
        return f"ConsoleCluster/{urlsplit(self.url).netloc}"

    @property
    def secret_references(self) -> tuple[SecretRef, ...]:
        return (self.token,)

    def to_spec(self) -> Json:
        bindings = omit_empty(
            read=[dict([binding]) for binding in self.read],
            write=[dict([binding]) for binding in self.write],
        )
        optional_fields = omit_empty(
            project=self.project, tags=self.tags, metadata=self.metadata, bindings=bindings
        )
        return {
            "url": self.url,
            "token": str(self.token),
            "handle": self.handle,
            "name": self.name,
        } | optional_fields

    def to_identity(self) -> Json:
        token = omit_empty(source=self.token.source, name=self.token.name, key=self.token.key)
        return {"url": self.url, "handle": self.handle, "token": token}

    @classmethod
    def from_identity(cls, identity: Json) -> Self:
        stored_token = identity["token"]
        token = SecretRef(
            source=stored_token["source"],
            name=stored_token.get("name", ""),
            key=stored_token.get("key"),
        )
        return cls(url=identity["url"], handle=identity["handle"], token=token)

    def mark_unverified(self) -> Self:
        return replace(self, is_unverified=True)

    def with_replacements(self, desired_steps: Sequence[Step]) -> Self:
        replacements = tuple(step for step in desired_steps if isinstance(step, ConsoleCluster))
        return replace(self, replacements=replacements)

    def get_console(self, context: StepContext) -> ConsoleClient:
        return context.get_console(self.url, self.token)

    def find_record(self, context: StepContext) -> Json | None:
        """Return the record that crossboot manages for this cluster, whatever its handle is."""
        console, cluster_uid = self.get_console(context), context.cluster_info.uid
        if cluster_uid is None:
            return None
        try:
            record = console.find_cluster_by_handle(self.handle)
        except PermanentError as error:
            if error.reason is not Reason.HANDLE_TAKEN:
                raise
            record = None
        if record and cluster_uid in (
            _get_tags(record).get(OWNERSHIP_TAG),
            get_nested(record, "metadata", OWNERSHIP_METADATA_KEY, "cluster"),
        ):
            return record
        return console.find_cluster_by_tag(OWNERSHIP_TAG, cluster_uid)

    def require_record(self, context: StepContext) -> Json:
        """Return the managed record, or raise `TemporaryError` if there is none."""
        if record := self.find_record(context):
            return record
        raise TemporaryError(Reason.CONSOLE_MISSING, f"Console has no cluster {self.handle}")

    def observe(self, context: StepContext) -> Observation:
        record = self._find_record_to_update(context)
        if record is None:
            return ABSENT
        current = _extract_attributes(record)
        desired = self._build_desired_attributes(context, current)
        changes = drift.to_changes(iter_differences(current, desired))
        if not changes:
            return READY
        # The ownership metadata mirrors the other changes, so it is shown only if there are none.
        ownership_field = f"metadata.{OWNERSHIP_METADATA_KEY}"
        user_changes = [
            change for change in changes if not change.field.startswith(ownership_field)
        ]
        return report_outdated(diff=tuple(user_changes or changes))

    def apply(self, context: StepContext) -> None:
        if record := self._find_record_to_update(context):
            self._update_record(context, record)
        else:
            self._create_record(context)

    def observe_removal(self, context: StepContext) -> Observation:
        # Anyone who can write the inventory could otherwise have any secret sent to any URL.
        if self.is_unverified and self.id not in context.overrides.destroy:
            message = (
                f"removal would send {self.token} to {self.url}, "
                "and only the in-cluster inventory specifies them"
            )
            return report_blocked(Reason.UNCONFIRMED, message)
        record = self.find_record(context)
        retained_ids = (get_nested(step.find_record(context), "id") for step in self.replacements)
        return PRESENT if record and record["id"] not in retained_ids else ABSENT

    def remove(self, context: StepContext) -> None:
        if record := self.find_record(context):
            self.get_console(context).detach_cluster(record["id"])

    def _create_record(self, context: StepContext) -> None:
        project_id = self.project and self._lookup_id(context, "project", self.project)
        desired = self._build_desired_attributes(context, _extract_attributes({}))
        # Console adds a write binding for the caller.
        desired["writeBindings"] = [
            binding
            for binding in desired["writeBindings"]
            if binding != self._get_caller_binding(context)
        ]
        attributes = _to_api_attributes(desired) | omit_empty(projectId=project_id)
        self.get_console(context).create_cluster(attributes)

    def _update_record(self, context: StepContext, record: Json) -> None:
        current = _extract_attributes(record)
        desired = self._build_desired_attributes(context, current)
        changed = {key: value for key, value in desired.items() if value != current[key]}
        self.get_console(context).update_cluster(record["id"], _to_api_attributes(changed))

    def _find_record_to_update(self, context: StepContext) -> Json | None:
        """Return the managed or adoptable record, or None if one has to be created."""
        record = self.find_record(context)
        if not record or record["handle"] != self.handle:
            handle_owner = self.get_console(context).find_cluster_by_handle(self.handle)
            if handle_owner and (record or not context.overrides.can_adopt(self.id)):
                message = f"the handle {self.handle} belongs to another cluster's record"
                raise PermanentError(Reason.HANDLE_TAKEN, message)
            record = record or handle_owner
        if record and record["deletedAt"]:
            message = f"Console is deleting the record {record['handle']}"
            raise TemporaryError(Reason.DELETING, message)
        if record and self.project not in (None, get_nested(record, "project", "name")):
            message = f"the record is not in the project {self.project}, and Console cannot move it"
            raise PermanentError(Reason.CONSOLE_REFUSED, message)
        return record

    def _build_desired_attributes(self, context: StepContext, current: Json) -> Json:
        """Return `current` without the values that crossboot last set, plus this step's values."""
        last_applied = get_nested(current, "metadata", OWNERSHIP_METADATA_KEY)
        if not isinstance(last_applied, dict):
            last_applied = {}
        managed: Json = {
            "tags": self.tags,
            "metadata": self.metadata,
            "readBindings": [self._resolve_binding(context, binding) for binding in self.read],
            "writeBindings": [self._resolve_binding(context, binding) for binding in self.write],
        }
        desired: Json = {"name": _to_valid_name(self.name), "handle": self.handle}
        for attribute in ("tags", "metadata"):
            unmanaged_values = {
                key: value
                for key, value in current[attribute].items()
                if key not in last_applied.get(attribute, ())
            }
            desired[attribute] = unmanaged_values | managed[attribute]
        for attribute in BINDING_FIELDS:
            previous_bindings = set(last_applied.get(attribute, ()))
            if previous_bindings:
                # Without its write binding, the token could no longer update or detach the record.
                previous_bindings.discard(self._get_caller_binding(context))
            unmanaged_bindings = set(current[attribute]) - previous_bindings
            desired[attribute] = sorted(unmanaged_bindings | set(managed[attribute]))
        managed_keys = {key: sorted(values) for key, values in managed.items() if values}
        cluster_uid = context.cluster_info.uid
        desired["tags"][OWNERSHIP_TAG] = cluster_uid
        desired["metadata"][OWNERSHIP_METADATA_KEY] = {"cluster": cluster_uid, **managed_keys}
        return desired

    def _resolve_binding(self, context: StepContext, binding: Binding) -> str:
        """Return `binding` as `userId:ID` or `groupId:ID`."""
        subject_type, value = binding
        if subject_type.endswith("Id"):
            return f"{subject_type}:{value}"
        return f"{subject_type}Id:{self._lookup_id(context, subject_type, value)}"

    def _lookup_id(self, context: StepContext, entity_type: str, name: str) -> str:
        return context.cache.get_or_create(
            (self.url, entity_type, name),
            lambda: self.get_console(context).lookup_id(entity_type, name),
        )

    def _get_caller_binding(self, context: StepContext) -> str:
        """Return the `userId:ID` binding of the user that `self.token` authenticates."""
        return "userId:" + context.cache.get_or_create(
            (self.url, "current user"), self.get_console(context).get_current_user_id
        )


def _get_tags(record: Json) -> dict[str, str]:
    return {tag["name"]: tag["value"] for tag in record.get("tags") or ()}


def _extract_attributes(record: Json) -> Json:
    """Return the updatable attributes of `record`, with bindings as sorted `groupId:ID` strings."""
    attributes = {key: record.get(key) for key in ("name", "handle")}
    for key in BINDING_FIELDS:
        attributes[key] = sorted(
            {
                f"{subject_type}Id:{subject['id']}"
                for binding in record.get(key) or ()
                for subject_type in ("user", "group")
                if (subject := binding[subject_type])
            }
        )
    return attributes | {"tags": _get_tags(record), "metadata": record.get("metadata") or {}}


def _to_api_attributes(attributes: Json) -> Json:
    """Convert the binding strings in `attributes` to the objects that Console's API expects."""
    return attributes | {
        key: [dict([binding.split(":", 1)]) for binding in attributes[key]]
        for key in BINDING_FIELDS
        if key in attributes
    }


def _to_valid_name(name: str) -> str:
    """Prefix a `name` such as `PROD` or `k8s`: Console requires two adjacent lowercase letters."""
    return name if re.search("[a-z]-*[a-z]", name) else f"cluster-{name}"
