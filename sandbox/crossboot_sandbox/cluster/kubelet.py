"""Simulate the kubelet: update the status of scheduled pods without running containers."""

from collections.abc import Iterable

from crossboot_sandbox.cluster.api import KubernetesObject, KubernetesObjects
from crossboot_sandbox.cluster.cache import POD, ObjectCache, format_current_time, is_deleting


class FakeKubelet:
    def __init__(self, cache: ObjectCache, unpullable_images: set[str]) -> None:
        self._cache, self._unpullable_images = cache, unpullable_images

    def reconcile_pods(self) -> None:
        self._cache.reconcile_objects(POD, self._reconcile_pod)

    def _reconcile_pod(self, pod: KubernetesObject) -> None:
        if not pod["spec"].get("nodeName"):
            return
        if is_deleting(pod):
            if pod["metadata"].get("deletionGracePeriodSeconds"):
                self._cache.delete_object(pod, gracePeriodSeconds=0)
        elif pod["status"]["phase"] == "Pending":
            self._start_pod(pod)

    def _start_pod(self, pod: KubernetesObject) -> None:
        if failed_images := [
            image for image in list_images(pod) if matches_image(image, self._unpullable_images)
        ]:
            message = f'Back-off pulling image "{failed_images[0]}"'
            waiting = {"reason": "ImagePullBackOff", "message": message}
            self._set_pod_status(pod, "Pending", {"waiting": waiting})
            self._cache.schedule_reconciliation()
        elif not self._cache.has_delay_elapsed("pod", pod["metadata"]["uid"]):
            self._set_pod_status(pod, "Pending", {"waiting": {"reason": "ContainerCreating"}})
        elif pod["spec"]["restartPolicy"] == "Always":
            self._set_pod_status(pod, "Running", {"running": {"startedAt": format_current_time()}})
        else:
            self._set_pod_status(
                pod, "Succeeded", {"terminated": {"exitCode": 0, "reason": "Completed"}}
            )

    def _set_pod_status(self, pod: KubernetesObject, phase: str, state: KubernetesObject) -> None:
        is_ready = phase == "Running"
        reason = "PodCompleted" if phase == "Succeeded" else "ContainersNotReady"
        conditions = [
            {"type": condition_type, "status": str(is_ready), "lastProbeTime": None}
            | ({} if is_ready else {"reason": reason})
            for condition_type in ("ContainersReady", "Ready")
        ]
        container_statuses = [
            {
                "name": container["name"],
                "image": container["image"],
                "imageID": "",
                "restartCount": 0,
            }
            | {"ready": is_ready, "state": state, "lastState": {}}
            for container in pod["spec"]["containers"]
        ]
        self._cache.set_status(pod, *conditions, phase=phase, containerStatuses=container_statuses)


def list_running_pods(cache: ObjectCache, image_substring: str = "") -> KubernetesObjects:
    """Return the running pods that have an image whose reference contains `image_substring`."""
    return [
        pod
        for pod in cache.list_objects(POD)
        if pod["status"]["phase"] == "Running"
        and not is_deleting(pod)
        and any(image_substring in image for image in list_images(pod))
    ]


def list_images(pod: KubernetesObject) -> list[str]:
    spec = pod["spec"]
    return [container["image"] for container in spec.get("initContainers", []) + spec["containers"]]


def parse_repository(reference: str) -> str:
    """Return an image or package `reference` without its tag and digest."""
    directory, slash, last_segment = reference.partition("@")[0].rpartition("/")
    return directory + slash + last_segment.partition(":")[0]


def matches_image(reference: str, names: Iterable[str]) -> bool:
    """Return whether `names` contains `reference`, its repository or its last path segment."""
    repository = parse_repository(reference)
    return not {reference, repository, repository.rpartition("/")[2]}.isdisjoint(set(names))
