"""Determine whether a workload has rolled out and, if it has not, why its pods are not ready."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from crossboot.objects import (
    ObjectRef,
    format_label_selector,
    get_condition,
    is_condition_true,
    is_deleting,
)
from crossboot.reasons import Reason
from crossboot.steps.step import READY, Observation, report_blocked, report_progressing
from crossboot.values import Json, get_nested

if TYPE_CHECKING:
    from crossboot.clients.kubernetes.client import KubernetesClient

CONTROLLER_WORKLOADS = {"Deployment.apps", "StatefulSet.apps", "DaemonSet.apps", "Pod"}
WORKLOADS = {*CONTROLLER_WORKLOADS, "Job.batch"}
PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}
START_FAILURES = {"CrashLoopBackOff", "CreateContainerConfigError", "CreateContainerError"}


def observe_workload_health(kubernetes: KubernetesClient, live: Json) -> Observation:
    ref = ObjectRef.from_manifest(live)
    if is_condition_true(live, "Failed") or get_nested(live, "status", "phase") == "Failed":
        return report_blocked(
            Reason.FAILED, f"{ref} failed: {get_condition(live, 'Failed').get('message')}"
        )
    if _has_rolled_out(live):
        return READY
    if is_condition_true(live, "ReplicaFailure"):
        return report_progressing(
            Reason.ROLLING_OUT, f"{ref}: {get_condition(live, 'ReplicaFailure')['message']}"
        )
    pod_failures = filter(None, map(_detect_pod_failure, list_pods(kubernetes, live)))
    return next(pod_failures, report_progressing(Reason.ROLLING_OUT, f"{ref} has not rolled out"))


def list_pods(kubernetes: KubernetesClient, live: Json) -> Iterator[Json]:
    if live["kind"] == "Pod":
        yield live
    elif labels := get_nested(live, "spec", "selector", "matchLabels"):
        pods = kubernetes.list_objects(
            "v1", "Pod", live["metadata"]["namespace"], format_label_selector(labels)
        )
        yield from (pod for pod in pods if not is_deleting(pod))


def _has_rolled_out(live: Json) -> bool:
    status, desired_replicas = live.get("status") or {}, get_nested(live, "spec", "replicas")
    is_current = status.get("observedGeneration") == live["metadata"].get("generation")

    def has_count(count: int, *status_fields: str) -> bool:
        return is_current and all(status.get(field, 0) == count for field in status_fields)

    is_on_delete_strategy = get_nested(live, "spec", "updateStrategy", "type") == "OnDelete"
    match live["kind"]:
        case "Deployment":
            return has_count(desired_replicas, "replicas", "updatedReplicas", "availableReplicas")
        case "StatefulSet":
            partition = (
                get_nested(live, "spec", "updateStrategy", "rollingUpdate", "partition") or 0
            )
            is_update_complete = (
                is_on_delete_strategy
                or status.get("updatedReplicas", 0) >= desired_replicas - partition
            )
            return is_update_complete and has_count(desired_replicas, "readyReplicas")
        case "DaemonSet":
            update_fields = () if is_on_delete_strategy else ("updatedNumberScheduled",)
            return has_count(
                status.get("desiredNumberScheduled", 0), "numberAvailable", *update_fields
            )
        case "Job":
            return is_condition_true(live, "Complete") or bool(get_nested(live, "spec", "suspend"))
    return status.get("phase") == "Succeeded" or is_condition_true(live, "Ready")


def _detect_pod_failure(pod: Json) -> Observation | None:
    name = f"pod {pod['metadata']['namespace']}/{pod['metadata']['name']}"
    if (scheduled := get_condition(pod, "PodScheduled")).get("status") == "False":
        return report_progressing(
            Reason.NO_NODES, f"{name} cannot be scheduled: {scheduled.get('message')}"
        )
    status = pod.get("status") or {}
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        waiting = get_nested(container, "state", "waiting") or {}
        cause = f"{name}: {waiting.get('reason')}: {waiting.get('message') or container['image']}"
        if waiting.get("reason") in PULL_FAILURES:
            return report_progressing(Reason.IMAGE_PULL, cause)
        if waiting.get("reason") in START_FAILURES:
            return report_progressing(Reason.CRASHING, cause)
    return None
