"""Implements Console's queries and mutations, with its permissions and error messages."""

import re
import uuid
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

from graphql import GraphQLError

from crossboot_sandbox.console.records import (
    Binding,
    Cluster,
    ConsoleRecords,
    Project,
    User,
    get_current_time,
)

type Json = dict[str, Any]

_CLUSTER_NAME_PATTERN = re.compile(r"[a-z][a-z\-]*[a-z]")


def _require_first[T](candidates: Iterable[T | None]) -> T:
    """Return the first of `candidates` that exists, or raise Console's not-found error."""
    for candidate in candidates:
        if candidate:
            return candidate
    raise GraphQLError("could not find resource")


def _require_permission(is_allowed: bool) -> None:
    if not is_allowed:
        raise GraphQLError("forbidden")


def _format_timestamp(timestamp: datetime | None) -> str | None:
    return timestamp.strftime("%Y-%m-%dT%H:%M:%S.%fZ") if timestamp else None


class Resolvers:
    """Resolves the schema's root fields on behalf of `caller`."""

    def __init__(self, records: ConsoleRecords, caller: User | Cluster | None) -> None:
        self._records, self._caller = records, caller

    @property
    def _user(self) -> User:
        if not isinstance(self._caller, User):
            raise GraphQLError("unauthenticated")
        return self._caller

    @property
    def _calling_cluster(self) -> Cluster:
        if not isinstance(self._caller, Cluster):
            raise GraphQLError("unauthenticated")
        return self._caller

    def _get_records_as_user(self) -> ConsoleRecords:
        """Return the records, or raise `unauthenticated` unless the caller is a user."""
        _ = self._user
        return self._records

    def build_root_value(self) -> dict[str, Callable[..., object]]:
        """Return the resolvers, keyed by the name of their root field."""
        return {
            "me": self.resolve_me,
            "user": self.resolve_user,
            "group": self.resolve_group,
            "project": self.resolve_project,
            "deploymentSettings": self.resolve_deployment_settings,
            "myCluster": self.resolve_my_cluster,
            "cluster": self.resolve_cluster,
            "clusters": self.resolve_clusters,
            "pingCluster": self.resolve_ping_cluster,
            "createCluster": self.resolve_create_cluster,
            "updateCluster": self.resolve_update_cluster,
            "detachCluster": self.resolve_detach_cluster,
            "deleteCluster": self.resolve_delete_cluster,
        }

    def resolve_me(self, _: object) -> Json:
        return _serialize_user(self._user)

    def resolve_user(self, _: object, email: str) -> Json:
        users = self._get_records_as_user().users
        return _serialize_user(_require_first(user for user in users if user.email == email))

    def resolve_group(self, _: object, name: str) -> object:
        groups = self._get_records_as_user().groups
        return _require_first(group for group in groups if group.name == name)

    def resolve_project(self, _: object, id: str | None = None, name: str | None = None) -> Project:
        projects = self._get_records_as_user().projects
        project = _require_first(
            project for project in projects if project.id == id or project.name == name
        )
        _require_permission(project.is_readable_by(self._user))
        return project

    def resolve_deployment_settings(self, _: object) -> Json:
        settings = self._get_records_as_user().settings
        return {
            "id": settings.id,
            "agentVsn": settings.agent_version,
            "agentHelmValues": settings.agent_helm_values,
            "agentHelmValuesTemplateable": settings.agent_helm_values_templateable,
        }

    def resolve_my_cluster(self, _: object) -> Json:
        return self._serialize_cluster(self._calling_cluster)

    def resolve_ping_cluster(self, _: object, attributes: Json) -> Json:
        cluster = self._calling_cluster
        cluster.record_ping()
        cluster.distro = attributes.get("distro", cluster.distro)
        cluster.current_version = attributes.get("currentVersion", cluster.current_version)
        cluster.ping_interval = attributes.get("pingInterval", cluster.ping_interval)
        return self._serialize_cluster(cluster)

    def resolve_cluster(self, _: object, id: str | None = None, handle: str | None = None) -> Json:
        if isinstance(self._caller, Cluster):
            return self._serialize_cluster(self._caller)
        records = self._get_records_as_user()
        if handle is not None:
            cluster = _require_first([records.find_cluster(handle), records.clusters.get(handle)])
        elif id is not None:
            cluster = _require_first([records.clusters.get(id)])
        else:
            raise GraphQLError("must provide either handle or id")
        _require_permission(cluster.is_readable_by(self._user))
        return self._serialize_cluster(cluster)

    def resolve_clusters(
        self, _: object, first: int | None = None, after: str | None = None, **filters: Any
    ) -> Json:
        clusters = [
            cluster
            for cluster in list(self._get_records_as_user().clusters.values())
            if cluster.is_readable_by(self._user)
            and all(
                _matches_filter(cluster, name, value)
                for name, value in filters.items()
                if value is not None
            )
        ]
        if first is None:
            raise GraphQLError("You must either supply `:first` or `:last`")
        clusters.sort(key=lambda cluster: (not cluster.management, cluster.name))
        start = int(after) if after else 0
        edges = [
            {"node": self._serialize_cluster(cluster), "cursor": str(cursor)}
            for cursor, cluster in enumerate(clusters[start : start + first], start + 1)
        ]
        page_info = {
            "hasPreviousPage": start > 0,
            "hasNextPage": start + first < len(clusters),
            "startCursor": edges[0]["cursor"] if edges else None,
            "endCursor": edges[-1]["cursor"] if edges else None,
        }
        return {"edges": edges, "pageInfo": page_info}

    def resolve_create_cluster(self, _: object, attributes: Json) -> Json | None:
        records, project_id = self._get_records_as_user(), attributes.get("projectId")
        project = _require_first(
            project
            for project in records.projects
            if (project.id == project_id if project_id else project.default)
        )
        cluster = Cluster(attributes["name"], attributes["name"], project)
        if not self._apply_attributes(cluster, attributes):
            return None
        if Binding(self._user.id) not in cluster.write_bindings:
            cluster.write_bindings.append(Binding(self._user.id))
        records.clusters[cluster.id] = cluster
        return self._serialize_cluster(cluster)

    def resolve_update_cluster(self, _: object, id: str, attributes: Json) -> Json | None:
        cluster = self._get_writable_cluster(id)
        if cluster.deleted_at:
            raise GraphQLError("cluster deleting")
        if not self._apply_attributes(cluster, attributes):
            return None
        return self._serialize_cluster(cluster)

    def resolve_detach_cluster(self, _: object, id: str) -> Json:
        cluster = self._get_deletable_cluster(id)
        del self._records.clusters[cluster.id]
        return self._serialize_cluster(cluster)

    def resolve_delete_cluster(self, _: object, id: str) -> Json:
        cluster = self._get_deletable_cluster(id)
        cluster.deleted_at = get_current_time()
        if not cluster.service_count:
            del self._records.clusters[id]
        return self._serialize_cluster(cluster)

    def _get_writable_cluster(self, id: str) -> Cluster:
        cluster = _require_first([self._get_records_as_user().clusters.get(id)])
        _require_permission(cluster.is_writable_by(self._user))
        return cluster

    def _get_deletable_cluster(self, id: str) -> Cluster:
        cluster = self._get_writable_cluster(id)
        if cluster.management:
            raise GraphQLError("cannot delete the management cluster")
        if cluster.protect:
            raise GraphQLError("this cluster has deletion protection enabled")
        return cluster

    def _apply_attributes(self, cluster: Cluster, attributes: Json) -> bool:
        """Replace each field of `cluster` that `attributes` contains.

        Return False and change nothing if a tag or binding is invalid. Console returns no error
        message in that case.
        """
        name = attributes.get("name", cluster.name) or ""
        handle = attributes.get("handle", cluster.handle) or name
        metadata = attributes.get("metadata", cluster.metadata)
        _validate_cluster_fields(name, handle, metadata)
        if (existing := self._records.find_cluster(handle)) and existing is not cluster:
            raise GraphQLError("handle has already been taken")

        tag_inputs = attributes.get("tags") or []
        tags = {tag["name"]: tag["value"] for tag in tag_inputs}
        read_bindings, write_bindings = (
            [
                Binding(binding.get("userId"), binding.get("groupId"))
                for binding in attributes.get(key) or []
            ]
            for key in ("readBindings", "writeBindings")
        )
        if len(tags) < len(tag_inputs) or not all(map(str.strip, [*tags, *tags.values()])):
            return False
        if not all(
            any(self._find_binding_subjects(binding)) for binding in read_bindings + write_bindings
        ):
            return False

        cluster.name, cluster.handle, cluster.metadata = name, handle, metadata
        cluster.protect = bool(attributes.get("protect", cluster.protect))
        cluster.distro = attributes.get("distro", cluster.distro)
        if "tags" in attributes:
            cluster.tags = tags
        if "readBindings" in attributes:
            cluster.read_bindings = read_bindings
        if "writeBindings" in attributes:
            cluster.write_bindings = write_bindings
        return True

    def _find_binding_subjects(self, binding: Binding) -> tuple[Json | None, object]:
        """Return the user and the group that `binding` refers to, with None for a missing one."""
        users, groups = self._records.users, self._records.groups
        return (
            next((_serialize_user(user) for user in users if user.id == binding.user_id), None),
            next((group for group in groups if group.id == binding.group_id), None),
        )

    def _serialize_binding(self, binding: Binding) -> Json:
        user, group = self._find_binding_subjects(binding)
        return {"id": binding.id, "user": user, "group": group}

    def _serialize_cluster(self, cluster: Cluster) -> Json:
        is_editable = isinstance(self._caller, User) and cluster.is_writable_by(self._caller)

        def resolve_deploy_token(_: object) -> str:
            _require_permission(is_editable)
            if cluster.deleted_at:
                raise GraphQLError("cluster deleting")
            return cluster.deploy_token

        return {
            "id": cluster.id,
            "self": cluster.management,
            "name": cluster.name,
            "handle": cluster.handle,
            "project": cluster.project,
            "protect": cluster.protect,
            "distro": cluster.distro,
            "currentVersion": cluster.current_version,
            "metadata": cluster.metadata,
            "tags": [
                {"id": str(uuid.uuid5(uuid.UUID(cluster.id), name)), "name": name, "value": value}
                # Console guarantees no tag order, so this fake reverses the input order.
                for name, value in reversed(cluster.tags.items())
            ],
            "readBindings": [self._serialize_binding(binding) for binding in cluster.read_bindings],
            "writeBindings": [
                self._serialize_binding(binding) for binding in cluster.write_bindings
            ],
            "editable": is_editable,
            "deployToken": resolve_deploy_token,
            "agentUrl": self._records.settings.agent_url,
            "agentHelmValues": self._records.settings.agent_helm_values,
            "installed": cluster.installed,
            "healthy": cluster.healthy,
            "pingInterval": cluster.ping_interval,
            "pingedAt": _format_timestamp(cluster.pinged_at),
            "insertedAt": _format_timestamp(cluster.inserted_at),
            "deletedAt": _format_timestamp(cluster.deleted_at),
        }


def _serialize_user(user: User) -> Json:
    name = user.email.partition("@")[0]
    return {"id": user.id, "name": name, "email": user.email, "roles": {"admin": user.admin}}


def _validate_cluster_fields(name: str, handle: str, metadata: object) -> None:
    if len(name) > 255:
        raise GraphQLError("name should be at most 255 character(s)")
    if not _CLUSTER_NAME_PATTERN.search(name):
        raise GraphQLError("name name must be a valid kubernetes name")
    if len(handle) > 255:
        raise GraphQLError("unknown error (check the logs for more details)")
    if not isinstance(metadata, dict | None):
        raise GraphQLError("metadata is invalid")


def _matches_filter(cluster: Cluster, filter_name: str, value: Any) -> bool:
    match filter_name:
        case "q":
            return any(value.lower() in text.lower() for text in (cluster.name, cluster.handle))
        case "projectId":
            return bool(cluster.project.id == value)
        case "tag":
            return bool(cluster.tags.get(value["name"]) == value["value"])
        case "tagQuery":
            combine = all if value["op"] == "AND" else any
            return combine(_matches_filter(cluster, "tag", tag) for tag in value.get("tags") or [])
    raise GraphQLError(f"the sandbox cannot filter clusters by {filter_name}")
