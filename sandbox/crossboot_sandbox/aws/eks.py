"""Models EKS clusters and their subresources. `eks_api` serves the API on top of this state."""

import base64
import secrets
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from moto.utilities.utils import get_partition

from crossboot_sandbox.aws import iam, tokens
from crossboot_sandbox.aws.eks_events import ClusterEventFactory
from crossboot_sandbox.aws.identities import (
    HOME_ACCOUNT,
    HOME_REGION,
    IdentityStore,
    build_operator_arn,
)
from crossboot_sandbox.delays import Delays

_DOMAIN_BY_PARTITION = {"aws-cn": "amazonaws.com.cn", "aws-eusc": "amazonaws.eu"}


class Timer:
    """Measures the delay in the `Delays` field `delay_name`.

    Lowering that field shortens a running timer. Raising it never extends one.
    """

    def __init__(self, delays: Delays, delay_name: str) -> None:
        self._delays, self._delay_name = delays, delay_name
        self._started_at = time.monotonic()
        self._duration_seconds: float = getattr(delays, delay_name)

    @property
    def has_elapsed(self) -> bool:
        self._duration_seconds = min(
            self._duration_seconds, getattr(self._delays, self._delay_name)
        )
        return time.monotonic() - self._started_at >= self._duration_seconds


@dataclass
class AccessEntry:
    """Holds an access entry. `fields` is its API form; it takes effect when `timer` elapses."""

    fields: dict[str, Any]
    principal_id: str
    timer: Timer
    policies: dict[str, tuple[dict[str, Any], Timer]] = field(default_factory=dict)


@dataclass
class Association:
    """Holds a Pod Identity association, whose role takes effect when `timer` elapses."""

    fields: dict[str, Any]
    timer: Timer
    previous_role_arn: str | None = None

    @property
    def effective_role_arn(self) -> str | None:
        return self.fields["roleArn"] if self.timer.has_elapsed else self.previous_role_arn


@dataclass
class Addon:
    """Holds an add-on, which is ACTIVE once `timer` elapses unless a test assigns `status`."""

    fields: dict[str, Any]
    timer: Timer
    forced_status: str | None = None

    @property
    def status(self) -> str:
        return self.forced_status or ("ACTIVE" if self.timer.has_elapsed else "CREATING")

    @status.setter
    def status(self, status: str | None) -> None:
        self.forced_status = status


@dataclass
class AuthenticationModeUpdate:
    id: str
    mode: str
    timer: Timer


@dataclass(eq=False)
class EksCluster:
    """Holds one EKS cluster. A recreated cluster is a new instance. Tests may set its fields."""

    eks: FakeEks = field(repr=False)
    name: str
    account: str
    region: str
    endpoint: str
    ca_pem: bytes = field(repr=False)
    tags: dict[str, str]
    status: str
    initial_authentication_mode: str
    auto_mode: bool
    fargate_namespaces: tuple[str, ...]
    public_cidrs: list[str]
    private_only: bool
    created_at: datetime
    id: str = field(default_factory=lambda: secrets.token_hex(16).upper())
    access_entries: dict[str, AccessEntry] = field(default_factory=dict)
    associations: dict[str, Association] = field(default_factory=dict)
    addons: dict[str, Addon] = field(default_factory=dict)
    updates: list[AuthenticationModeUpdate] = field(default_factory=list)

    @property
    def partition(self) -> str:
        return get_partition(self.region)

    @property
    def domain(self) -> str:
        return _DOMAIN_BY_PARTITION.get(self.partition, "amazonaws.com")

    @property
    def arn(self) -> str:
        return self.build_arn("cluster")

    def build_arn(self, resource_type: str, *path: str) -> str:
        resource = "/".join([resource_type, self.name, *path])
        return f"arn:{self.partition}:eks:{self.region}:{self.account}:{resource}"

    @property
    def issuer(self) -> str:
        return f"https://oidc.eks.{self.region}.{self.domain}/id/{self.id}"

    @property
    def admin_policy_arn(self) -> str:
        return f"arn:{self.partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"

    @property
    def authentication_mode(self) -> str:
        completed = [update for update in self.updates if update.timer.has_elapsed]
        return completed[-1].mode if completed else self.initial_authentication_mode

    @property
    def is_updating(self) -> bool:
        return self.status == "UPDATING" or not all(
            update.timer.has_elapsed for update in self.updates
        )

    @property
    def events(self) -> ClusterEventFactory:
        return ClusterEventFactory(self)

    def set_active(self) -> None:
        self.status = "ACTIVE"

    def delete_cluster(self) -> None:
        self.status = "DELETING"
        clusters = self.eks.get_clusters(self.account, self.region)
        if clusters.get(self.name) is self:
            del clusters[self.name]

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self.tags = dict(tags)

    def find_role_arn(self, namespace: str, service_account: str) -> str | None:
        """Return the role that Pod Identity would assign to a pod created now, if any."""
        association = self.find_association(namespace, service_account)
        return association.effective_role_arn if association else None

    def find_association(self, namespace: str, service_account: str) -> Association | None:
        for association in list(self.associations.values()):
            fields = association.fields
            if fields["namespace"] == namespace and fields["serviceAccount"] == service_account:
                return association
        return None

    def authenticate_token(self, bearer_token: str) -> tuple[str, list[str]] | None:
        """Return the Kubernetes username and groups for `bearer_token`, or None to reject it."""
        sts_origins = {self.eks.url, f"https://sts.{self.region}.{self.domain}"}
        caller = tokens.verify_token(bearer_token, self.name, sts_origins, self.eks.identities)
        entry = self.access_entries.get(caller.arn) if caller else None
        if not caller or not entry or not entry.timer.has_elapsed:
            return None
        if entry.principal_id != self.eks.find_principal_id(caller.arn):
            return None
        groups = [*entry.fields["kubernetesGroups"], "system:authenticated"]
        match entry.policies.get(self.admin_policy_arn):
            case ({"accessScope": {"type": "cluster"}}, timer) if timer.has_elapsed:
                groups.append("system:masters")
        username = entry.fields["username"].replace("{{SessionName}}", caller.session_name or "")
        return username, groups

    def add_access_entry(
        self, principal: str, principal_id: str, params: Mapping[str, Any], delays: Delays
    ) -> AccessEntry:
        _, partition, _, _, account, resource = principal.split(":")
        name = resource.rpartition("/")[2]
        session_arn = f"arn:{partition}:sts::{account}:assumed-role/{name}/{{{{SessionName}}}}"
        principal_type = resource.partition("/")[0]
        fields = {
            "clusterName": self.name,
            "principalArn": principal,
            "accessEntryArn": self.build_arn(
                "access-entry", principal_type, account, name, principal_id
            ),
            "createdAt": time.time(),
            "username": params.get(
                "username", session_arn if principal_type == "role" else principal
            ),
            "kubernetesGroups": params.get("kubernetesGroups", []),
            "type": params.get("type", "STANDARD"),
            "tags": dict(params.get("tags", {})),
        }
        entry = AccessEntry(fields, principal_id, Timer(delays, "access_entry"))
        self.access_entries[principal] = entry
        return entry

    def describe_cluster(self) -> dict[str, Any]:
        """Return the `cluster` field of a DescribeCluster response."""
        description: dict[str, Any] = {
            "name": self.name,
            "arn": self.arn,
            "createdAt": self.created_at.timestamp(),
            "version": "1.34",
            "platformVersion": "eks.1",
            "roleArn": f"arn:{self.partition}:iam::{self.account}:role/eks-cluster",
            "status": "UPDATING" if self.status == "ACTIVE" and self.is_updating else self.status,
            "tags": dict(self.tags),
            "certificateAuthority": {},
            "accessConfig": {"authenticationMode": self.authentication_mode},
            "resourcesVpcConfig": {
                "vpcId": f"vpc-{self.id[:17].lower()}",
                "subnetIds": [f"subnet-{self.id[:16].lower()}{zone}" for zone in "ab"],
                "securityGroupIds": [],
                "clusterSecurityGroupId": f"sg-{self.id[:17].lower()}",
                "endpointPublicAccess": not self.private_only,
                "endpointPrivateAccess": self.private_only,
                "publicAccessCidrs": self.public_cidrs,
            },
        }
        if self.auto_mode:
            description["computeConfig"] = {
                "enabled": True,
                "nodePools": ["general-purpose", "system"],
                "nodeRoleArn": f"arn:{self.partition}:iam::{self.account}:role/eks-node",
            }
        if self.status not in ("CREATING", "PENDING", "FAILED"):
            description["endpoint"] = self.endpoint
            description["certificateAuthority"] = {"data": base64.b64encode(self.ca_pem).decode()}
            description["identity"] = {"oidc": {"issuer": self.issuer}}
        return description


class FakeEks:
    """Stores the EKS clusters of every account and region."""

    def __init__(self, delays: Delays, identities: IdentityStore, url: str) -> None:
        self.delays, self.identities, self.url = delays, identities, url
        self._clusters: dict[tuple[str, str], dict[str, EksCluster]] = {}
        self._last_created_at_ms = 0

    def get_clusters(self, account: str, region: str) -> dict[str, EksCluster]:
        return self._clusters.setdefault((account, region), {})

    def clear_clusters(self) -> None:
        self._clusters.clear()

    def find_principal_id(self, arn: str, min_age_seconds: float = 0) -> str | None:
        """Return the unique ID of the IAM principal `arn`, which differs for a recreated role."""
        if arn == build_operator_arn():
            return "AIDAOPERATOR"
        role = iam.find_role(arn, min_age_seconds)
        return role.id if role else None

    def create_cluster(
        self,
        name: str,
        *,
        account: str = HOME_ACCOUNT,
        region: str = HOME_REGION,
        endpoint: str | None = None,
        ca_pem: str | bytes = b"",
        tags: Mapping[str, str] | None = None,
        status: str = "ACTIVE",
        authentication_mode: str = "API_AND_CONFIG_MAP",
        auto_mode: bool = False,
        fargate_namespaces: Iterable[str] = (),
        public_cidrs: Iterable[str] | None = None,
        private_only: bool = False,
        creator_admin: bool = True,
    ) -> EksCluster:
        """Register a cluster. The default `endpoint` refuses connections."""
        clusters = self.get_clusters(account, region)
        if name in clusters:
            raise ValueError(f"Cluster already exists with name: {name}")
        # A cluster recreated within the same millisecond must still get a different createdAt.
        self._last_created_at_ms = max(self._last_created_at_ms + 1, int(time.time() * 1000))
        cluster = EksCluster(
            eks=self,
            name=name,
            account=account,
            region=region,
            endpoint=endpoint or "https://127.0.0.1:0",
            ca_pem=ca_pem.encode() if isinstance(ca_pem, str) else ca_pem,
            tags=dict(tags or {}),
            status=status,
            initial_authentication_mode=authentication_mode,
            auto_mode=auto_mode,
            fargate_namespaces=tuple(fargate_namespaces),
            public_cidrs=["0.0.0.0/0"] if public_cidrs is None else list(public_cidrs),
            private_only=private_only,
            created_at=datetime.fromtimestamp(self._last_created_at_ms / 1000, UTC),
        )
        if creator_admin and account == HOME_ACCOUNT:
            entry = cluster.add_access_entry(build_operator_arn(), "AIDAOPERATOR", {}, Delays())
            policy = {"policyArn": cluster.admin_policy_arn, "accessScope": {"type": "cluster"}}
            entry.policies[cluster.admin_policy_arn] = (policy, entry.timer)
        clusters[name] = cluster
        return cluster
