"""Builds the events that AWS emits about a cluster, without sending them or changing state.

CreateCluster and DeleteCluster follow captured CloudTrail records. The other CloudTrail records
apply the same structure to the API model. AWS does not document the `detail` of the native
lifecycle events, so here `detail` contains nothing that identifies the cluster.
"""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any, Protocol
from urllib.parse import quote

from crossboot_sandbox.aws.eventbridge import Event, build_event, format_current_time


class EventSubject(Protocol):
    """Declares the attributes of an EKS cluster that its events are built from."""

    name: str
    account: str
    region: str
    tags: dict[str, str]

    @property
    def partition(self) -> str: ...

    @property
    def arn(self) -> str: ...

    def build_arn(self, resource_type: str, *path: str) -> str: ...

    def describe_cluster(self) -> dict[str, Any]: ...


class ClusterEventFactory:
    def __init__(self, cluster: EventSubject) -> None:
        self._cluster = cluster

    def build_creation_started(self) -> Event:
        return self.build_native_event("EKS Cluster Creation Started")

    def build_creation_succeeded(self) -> Event:
        return self.build_native_event("EKS Cluster Creation Succeeded")

    def build_deletion_started(self) -> Event:
        return self.build_native_event("EKS Cluster Deletion Started")

    def build_deletion_succeeded(self) -> Event:
        return self.build_native_event("EKS Cluster Deletion Succeeded")

    def build_update_succeeded(self) -> Event:
        return self.build_native_event("EKS Cluster Update Succeeded")

    def build_native_event(self, detail_type: str) -> Event:
        detail = {"schemaVersion": 1, "eventId": str(uuid.uuid4())}
        return self._build_envelope("aws.eks", detail_type, [self._cluster.arn], detail)

    def build_create_cluster(self) -> Event:
        cluster = self._cluster.describe_cluster() | {
            "status": "CREATING",
            "certificateAuthority": {},
        }
        cluster.pop("endpoint", None)
        cluster.pop("identity", None)
        request_keys = ("name", "roleArn", "resourcesVpcConfig", "version", "tags")
        request = {key: cluster[key] for key in request_keys}
        return self.build_cloudtrail_event("CreateCluster", request, {"cluster": cluster})

    def build_delete_cluster(self) -> Event:
        cluster = self._cluster.describe_cluster() | {"status": "DELETING"}
        return self.build_cloudtrail_event(
            "DeleteCluster", {"name": cluster["name"]}, {"cluster": cluster}
        )

    def build_create_nodegroup(self, name: str = "workers") -> Event:
        nodegroup = {
            "clusterName": self._cluster.name,
            "nodegroupName": name,
            "nodegroupArn": self._cluster.build_arn("nodegroup", name, str(uuid.uuid4())),
            "status": "CREATING",
        }
        request = {"name": self._cluster.name, "nodegroupName": name}
        return self.build_cloudtrail_event("CreateNodegroup", request, {"nodegroup": nodegroup})

    def build_update_cluster_config(self, mode: str = "API_AND_CONFIG_MAP") -> Event:
        request = {"name": self._cluster.name, "accessConfig": {"authenticationMode": mode}}
        update = {
            "id": str(uuid.uuid4()),
            "status": "InProgress",
            "type": "AccessConfigUpdate",
            "params": [{"type": "AuthenticationMode", "value": f'"{mode}"'}],
        }
        return self.build_cloudtrail_event("UpdateClusterConfig", request, {"update": update})

    def build_tag_resource(self, tags: Mapping[str, str] | None = None) -> Event:
        request = {"resourceArn": self._quoted_arn, "tags": dict(tags or self._cluster.tags)}
        return self.build_cloudtrail_event("TagResource", request, None)

    def build_untag_resource(self, keys: Iterable[str]) -> Event:
        request = {"resourceArn": self._quoted_arn, "tagKeys": list(keys)}
        return self.build_cloudtrail_event("UntagResource", request, None)

    def build_tag_change(self, keys: Iterable[str] | None = None) -> Event:
        detail = {
            "changed-tag-keys": list(keys or self._cluster.tags),
            "service": "eks",
            "resource-type": "cluster",
            "version": 1.0,
            "tags": dict(self._cluster.tags),
        }
        return self._build_envelope(
            "aws.tag", "Tag Change on Resource", [self._cluster.arn], detail
        )

    def build_cloudtrail_event(
        self, name: str, request: object, response: object, error_code: str | None = None
    ) -> Event:
        cluster = self._cluster
        record: dict[str, Any] = {
            "eventVersion": "1.08",
            "userIdentity": {
                "type": "IAMUser",
                "arn": f"arn:{cluster.partition}:iam::{cluster.account}:user/operator",
                "accountId": cluster.account,
            },
            "eventTime": format_current_time(),
            "eventSource": "eks.amazonaws.com",
            "eventName": name,
            "awsRegion": cluster.region,
            "sourceIPAddress": "192.0.2.1",
            "userAgent": "aws-cli",
            "requestParameters": request,
            "responseElements": response,
            "requestID": str(uuid.uuid4()),
            "eventID": str(uuid.uuid4()),
            "readOnly": False,
            "eventType": "AwsApiCall",
            "managementEvent": True,
            "eventCategory": "Management",
            "recipientAccountId": cluster.account,
        }
        if error_code:
            record["errorCode"] = error_code
        return self._build_envelope("aws.eks", "AWS API Call via CloudTrail", [], record)

    @property
    def _quoted_arn(self) -> str:
        return quote(self._cluster.arn, safe="")

    def _build_envelope(
        self, source: str, detail_type: str, resources: list[str], detail: object
    ) -> Event:
        return build_event(
            source, detail_type, self._cluster.account, self._cluster.region, resources, detail
        )
