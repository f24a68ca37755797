"""The events that Discover receives. Only the cluster that an event names is taken from it."""

import re
from typing import Any, Literal
from urllib.parse import unquote

from pydantic import BaseModel, Field, RootModel

from crossboot.eks_arn import CLUSTER_NAME_PATTERN, parse_eks_arn
from crossboot.fleet.controller.discover import ReconcileRequest
from crossboot.values import get_nested, iter_leaves


class ScanDetail(BaseModel):
    account: str
    region: str


class ScanEvent(BaseModel):
    """Sweep's request to scan one account and region."""

    source: Literal["crossboot"]
    detail_type: str = Field("", alias="detail-type")
    detail: ScanDetail

    def to_request(self) -> ReconcileRequest:
        return ReconcileRequest(self.detail.account, self.detail.region)


class AwsEvent(BaseModel):
    """An EKS event, a CloudTrail record of an EKS call, or a tag change."""

    source: str = Field(pattern=r"^aws\.")
    detail_type: str = Field("", alias="detail-type")
    account: str
    region: str
    # The layout of these two is not documented for EKS's own events.
    resources: Any = None
    detail: Any = None

    @property
    def is_failed_call(self) -> bool:
        return bool(get_nested(self.detail, "errorCode"))

    def to_request(self) -> ReconcileRequest:
        """Request a scan of the account and region if the event names no cluster."""
        return ReconcileRequest(self.account, self.region, self._find_cluster_name())

    def _find_cluster_name(self) -> str | None:
        parameters = get_nested(self.detail, "requestParameters")
        targets = [get_nested(parameters, key) for key in ("name", "clusterName", "resourceArn")]
        # A call's tags are arbitrary text, so its target takes precedence over any ARN in them.
        candidates = [
            *(
                self._parse_name_or_arn(value)
                for _, value in iter_leaves([self.resources, targets])
            ),
            *(self._parse_arn(value) for _, value in iter_leaves(self.detail)),
            *(
                self._parse_name_or_arn(get_nested(self.detail, key))
                for key in ("clusterName", "name")
            ),
        ]
        return next(filter(None, candidates), None)

    def _parse_name_or_arn(self, value: object) -> str | None:
        if isinstance(value, str) and re.fullmatch(CLUSTER_NAME_PATTERN, value):
            return value
        return self._parse_arn(value)

    def _parse_arn(self, value: object) -> str | None:
        arn = parse_eks_arn(unquote(value)) if isinstance(value, str) else None
        if arn and (arn.account, arn.region) == (self.account, self.region):
            return arn.cluster_name
        return None


DiscoverEvent = RootModel[ScanEvent | AwsEvent]
