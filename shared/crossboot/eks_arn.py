"""The ARN of an EKS cluster, or of a resource in one, such as a node group."""

import re
from dataclasses import dataclass

CLUSTER_NAME_PATTERN = r"[0-9A-Za-z][A-Za-z0-9_-]{0,99}"
ARN_PATTERN = re.compile(
    rf"arn:[a-z-]+:eks:([a-z0-9-]+):([0-9]{{12}}):[a-z-]+/({CLUSTER_NAME_PATTERN})(/.*)?"
)


@dataclass(frozen=True)
class EksArn:
    text: str
    region: str
    account: str
    cluster_name: str


def parse_eks_arn(text: str) -> EksArn | None:
    match = ARN_PATTERN.fullmatch(text)
    return EksArn(text, match[1], match[2], match[3]) if match else None
