"""Defines the records that Console stores. Tests may read and modify all of them."""

import secrets
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any


def generate_id() -> str:
    return str(uuid.uuid4())


def get_current_time() -> datetime:
    return datetime.now(UTC)


def _generate_deploy_token() -> str:
    return "deploy-" + secrets.token_hex(25)


@dataclass
class User:
    email: str
    admin: bool = False
    group_ids: set[str] = field(default_factory=set)
    token: str = field(default_factory=lambda: "console-" + secrets.token_hex(25), repr=False)
    id: str = field(default_factory=generate_id)


@dataclass
class Group:
    name: str
    id: str = field(default_factory=generate_id)


@dataclass
class Binding:
    user_id: str | None = None
    group_id: str | None = None
    id: str = field(default_factory=generate_id, compare=False)

    def matches_user(self, user: User) -> bool:
        return self.user_id == user.id or self.group_id in user.group_ids


@dataclass(kw_only=True)
class AccessControlled:
    read_bindings: list[Binding] = field(default_factory=list)
    write_bindings: list[Binding] = field(default_factory=list)

    def is_writable_by(self, user: User) -> bool:
        return user.admin or any(binding.matches_user(user) for binding in self.write_bindings)

    def is_readable_by(self, user: User) -> bool:
        return self.is_writable_by(user) or any(
            binding.matches_user(user) for binding in self.read_bindings
        )


@dataclass
class Project(AccessControlled):
    name: str
    default: bool = False
    id: str = field(default_factory=generate_id)


@dataclass
class Cluster(AccessControlled):
    """Holds a registered cluster.

    `service_count` is the number of services that deletion must drain. A deleted cluster's record
    remains while it is not zero.
    """

    name: str
    handle: str
    project: Project
    tags: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, Any] | None = None
    protect: bool = False
    management: bool = False
    distro: str = "GENERIC"
    current_version: str | None = None
    service_count: int = 0
    pinged_at: datetime | None = None
    ping_interval: int | None = None
    deleted_at: datetime | None = None
    inserted_at: datetime = field(default_factory=get_current_time)
    deploy_token: str = field(default_factory=_generate_deploy_token, repr=False)
    previous_tokens: list[str] = field(default_factory=list, repr=False)
    id: str = field(default_factory=generate_id)

    def is_writable_by(self, user: User) -> bool:
        return super().is_writable_by(user) or self.project.is_writable_by(user)

    def is_readable_by(self, user: User) -> bool:
        return super().is_readable_by(user) or self.project.is_readable_by(user)

    @property
    def installed(self) -> bool:
        return self.pinged_at is not None

    @property
    def healthy(self) -> bool:
        max_ping_age = timedelta(seconds=3 * self.ping_interval if self.ping_interval else 20 * 60)
        return self.pinged_at is not None and get_current_time() - self.pinged_at <= max_ping_age

    def record_ping(self, seconds_ago: float = 0) -> None:
        self.pinged_at = get_current_time() - timedelta(seconds=seconds_ago)

    def rotate_token(self) -> None:
        self.previous_tokens.append(self.deploy_token)
        self.deploy_token = _generate_deploy_token()


@dataclass
class Settings:
    """Holds Console's deployment settings.

    `uses_legacy_schema` simulates a Console version without `agentHelmValuesTemplateable`.
    """

    agent_url: str | None
    agent_version: str = "v0.6.59"
    agent_helm_values: str | None = None
    agent_helm_values_templateable: bool = False
    uses_legacy_schema: bool = False
    serves_chart: bool = True
    id: str = field(default_factory=generate_id)


@dataclass
class ConsoleRecords:
    """Holds all of Console's state. `clusters` is keyed by cluster ID."""

    settings: Settings
    users: list[User]
    projects: list[Project]
    groups: list[Group] = field(default_factory=list)
    clusters: dict[str, Cluster] = field(default_factory=dict)

    def find_cluster(self, handle: str) -> Cluster | None:
        return next(
            (cluster for cluster in list(self.clusters.values()) if cluster.handle == handle), None
        )

    def find_token_owner(self, token: str) -> User | Cluster | None:
        for cluster in list(self.clusters.values()):
            if token == cluster.deploy_token or token in cluster.previous_tokens:
                return cluster
        return next((user for user in self.users if user.token == token), None)
