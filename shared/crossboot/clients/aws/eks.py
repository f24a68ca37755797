"""An EKS cluster as DescribeCluster returns it, and the connection to its API server."""

import base64
import time
from collections.abc import Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC
from functools import partial
from typing import TYPE_CHECKING

from crossboot.cache import Cache
from crossboot.clients.aws.session import AwsSession, Service
from crossboot.clients.aws.sts import create_cluster_token
from crossboot.clients.kubernetes.connection import Connection
from crossboot.cluster import ClusterInfo, Compute
from crossboot.errors import CrossbootError, PermanentError, TemporaryError
from crossboot.reasons import Reason

if TYPE_CHECKING:
    from types_boto3_eks import EKSClient
    from types_boto3_eks.type_defs import AccessEntryTypeDef, ClusterTypeDef

EKS: Service[EKSClient] = Service("eks")
NOT_FOUND_CODES = ("ResourceNotFoundException",)
ACCESS_ENTRY_TAGS = {"crossboot:managed": "true"}
ADMIN_POLICY_ARN = "arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSClusterAdminPolicy"
# An entry whose principal is still rejected at this age belongs to an earlier role of that name.
STALE_ENTRY_SECONDS = 120
TOKEN_REUSE_SECONDS = 60


@dataclass(frozen=True)
class EksCluster:
    aws: AwsSession
    description: ClusterTypeDef

    @property
    def arn(self) -> str:
        return self.description["arn"]

    @property
    def name(self) -> str:
        return self.description["name"]

    @property
    def region(self) -> str:
        return self.arn.split(":")[3]

    @property
    def status(self) -> str:
        return self.description["status"]

    @property
    def is_active(self) -> bool:
        return self.status in ("ACTIVE", "UPDATING")

    @property
    def endpoint(self) -> str:
        """The API server's URL, which is empty while the cluster is being created."""
        return self.description.get("endpoint") or ""

    @property
    def issuer(self) -> str:
        return self.description.get("identity", {}).get("oidc", {}).get("issuer") or ""

    @property
    def supports_access_entries(self) -> bool:
        return "API" in self.description.get("accessConfig", {}).get("authenticationMode", "")

    @property
    def cluster_info(self) -> ClusterInfo:
        created_at = self.description["createdAt"].astimezone(UTC)
        is_auto_mode = self.description.get("computeConfig", {}).get("enabled")
        return ClusterInfo(
            name=self.name,
            account=self.arn.split(":")[4],
            region=self.region,
            tags=self.description.get("tags") or {},
            compute=Compute.AUTO if is_auto_mode else Compute.NODES,
            created_at=created_at.isoformat(timespec="milliseconds"),
            issuer=self.issuer or None,
        )

    def use_client(
        self, ignore_error_codes: Collection[str] = ()
    ) -> AbstractContextManager[EKSClient]:
        return self.aws.use_client(EKS, self.region, ignore_error_codes=ignore_error_codes)

    def list_fargate_namespaces(self) -> tuple[str, ...]:
        """Return the patterns of the namespaces in which every pod is scheduled on Fargate."""
        with self.use_client() as eks:
            pages = eks.get_paginator("list_fargate_profiles").paginate(clusterName=self.name)
            profiles = [
                eks.describe_fargate_profile(clusterName=self.name, fargateProfileName=name)
                for page in pages
                for name in page.get("fargateProfileNames", ())
            ]
        return tuple(
            selector["namespace"]
            for profile in profiles
            for selector in profile["fargateProfile"]["selectors"]
            if not selector.get("labels")
        )

    def create_connection(self) -> Connection:
        if self.status == "FAILED":
            raise PermanentError(Reason.CLUSTER_FAILED, "EKS could not create the cluster")
        if not self.is_active:
            raise TemporaryError(Reason.CLUSTER_NOT_ACTIVE, f"the cluster is {self.status}")
        tokens = Cache()
        create_token = partial(create_cluster_token, self.aws, self.name, self.region)
        return Connection(
            server=self.endpoint,
            authority=base64.b64decode(self.description["certificateAuthority"]["data"]).decode(),
            get_token=lambda: tokens.get_or_create(
                time.time() // TOKEN_REUSE_SECONDS, create_token
            ),
        )

    def explain_unreachable(self, error: CrossbootError) -> CrossbootError:
        """Return `error`, or a more specific one if the endpoint's settings explain it."""
        vpc_config = self.description.get("resourcesVpcConfig", {})
        allowed_cidrs = vpc_config.get("publicAccessCidrs") or ["0.0.0.0/0"]
        if vpc_config.get("endpointPublicAccess") is False:
            message = f"the endpoint is private only, and {error.message}"
            return PermanentError(Reason.PRIVATE_ENDPOINT, message)
        if "0.0.0.0/0" not in allowed_cidrs:
            message = f"the endpoint allows only {', '.join(allowed_cidrs)}, and {error.message}"
            return PermanentError(Reason.ADDRESS_NOT_ALLOWED, message)
        return error

    def create_access_entry(
        self, principal: str, *, is_token_rejected: bool, may_switch_mode: bool
    ) -> None:
        """Make `principal` a cluster administrator. This takes effect after a few seconds."""
        if may_switch_mode and not self.supports_access_entries:
            self._switch_authentication_mode()
        self.require_access_entries()
        entry = self._find_access_entry(principal)
        if entry and not _is_managed(entry):
            if is_token_rejected:
                # An entry that had taken effect would authenticate the token, so this one is new.
                return
            message = f"{principal} has an access entry that does not make it an administrator"
            raise PermanentError(Reason.FORBIDDEN, message)
        if entry and is_token_rejected and _is_stale(entry):
            self._delete_access_entry(principal)
            entry = None
        if entry is None:
            with self.use_client(("ResourceInUseException",)) as eks:
                eks.create_access_entry(
                    clusterName=self.name, principalArn=principal, tags=ACCESS_ENTRY_TAGS
                )
        with self.use_client() as eks:
            eks.associate_access_policy(
                clusterName=self.name,
                principalArn=principal,
                policyArn=ADMIN_POLICY_ARN.format(partition=self.arn.split(":")[1]),
                accessScope={"type": "cluster"},
            )

    def delete_access_entry(self, principal: str) -> None:
        """Delete the access entry of `principal`, if crossboot created it."""
        if (entry := self._find_access_entry(principal)) and _is_managed(entry):
            self._delete_access_entry(principal)

    def require_access_entries(self) -> None:
        if not self.supports_access_entries:
            message = "authenticationMode is CONFIG_MAP, so access entries are disabled"
            raise PermanentError(Reason.AUTH_MODE_CONFIG_MAP, message)

    def _find_access_entry(self, principal: str) -> AccessEntryTypeDef | None:
        with self.use_client(NOT_FOUND_CODES) as eks:
            response = eks.describe_access_entry(clusterName=self.name, principalArn=principal)
            return response["accessEntry"]
        return None

    def _delete_access_entry(self, principal: str) -> None:
        with self.use_client(NOT_FOUND_CODES) as eks:
            eks.delete_access_entry(clusterName=self.name, principalArn=principal)

    def _switch_authentication_mode(self) -> None:
        if self.status == "ACTIVE":
            with self.use_client() as eks:
                eks.update_cluster_config(
                    name=self.name, accessConfig={"authenticationMode": "API_AND_CONFIG_MAP"}
                )
        raise TemporaryError(Reason.AWS_PENDING, "the cluster is switching to API_AND_CONFIG_MAP")


def describe_cluster(aws: AwsSession, name: str, region: str | None) -> EksCluster | None:
    """Return the cluster, or None only if EKS reports that it does not exist."""
    with aws.use_client(EKS, region, ignore_error_codes=NOT_FOUND_CODES) as eks:
        return EksCluster(aws, eks.describe_cluster(name=name)["cluster"])
    return None


def list_cluster_names(aws: AwsSession, region: str) -> list[str]:
    with aws.use_client(EKS, region) as eks:
        pages = eks.get_paginator("list_clusters").paginate()
        return [name for page in pages for name in page["clusters"]]


def _is_managed(entry: AccessEntryTypeDef) -> bool:
    return ACCESS_ENTRY_TAGS.items() <= (entry.get("tags") or {}).items()


def _is_stale(entry: AccessEntryTypeDef) -> bool:
    return time.time() - entry["createdAt"].timestamp() > STALE_ENTRY_SECONDS
