"""Whether crossboot created an AWS resource."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext


def has_ownership_tags(
    context: StepContext, cluster_arn: str, tags: Mapping[str, str] | None
) -> bool:
    """Return whether `tags` name this cluster, and not an earlier one with the same ARN."""
    return context.get_ownership_tags(cluster_arn).items() <= (tags or {}).items()
