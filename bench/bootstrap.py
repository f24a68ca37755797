"""Times how long the deployed functions take to bring a new cluster to Ready."""

import time

from crossboot_sandbox.cluster.cluster import Cluster
from crossboot_sandbox.deployment.deployment import Deployment

TIMEOUT_SECONDS = 600


def measure_time_to_ready(deployment: Deployment, cluster: Cluster) -> float:
    """Send EKS's event that `cluster` is ACTIVE, and return the seconds until `Cluster Ready`."""
    assert cluster.eks
    first_event_index, started_at = len(deployment.events), time.perf_counter()
    deployment.send_event(cluster.eks.events.build_creation_succeeded())
    while (elapsed_seconds := time.perf_counter() - started_at) < TIMEOUT_SECONDS:
        for event in deployment.events[first_event_index:]:
            if event["detail-type"] == "Cluster Ready":
                return elapsed_seconds
            if event["detail-type"] == "Cluster Blocked":
                raise RuntimeError(f"{cluster.name} is Blocked: {event['detail']}")
        time.sleep(0.05)
    raise TimeoutError(
        f"{cluster.name} is not Ready after {TIMEOUT_SECONDS} s. "
        f"The last log lines are: {deployment.logs[-5:]}"
    )
