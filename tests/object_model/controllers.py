"""Act on live objects as controllers, kubectl and the kubelet do."""

import contextlib
import threading

from crossboot_sandbox.cluster.api import ApiError, get_object_address

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_MERGE_PATCH = "application/strategic-merge-patch+json"


def edit_object(harness, manifest, patch, field_manager, subresource=None):
    """Patch the object of `manifest` as `field_manager`. A built-in kind's lists merge by key."""
    path = harness.api.build_path(*get_object_address(manifest))
    path += f"/{subresource}" if subresource else ""
    is_custom_resource = manifest["apiVersion"].startswith("acme.example/")
    content_type = MERGE_PATCH if is_custom_resource else STRATEGIC_MERGE_PATCH
    return harness.api.request_json("PATCH", path, patch, content_type, fieldManager=field_manager)


def replace_status(harness, manifest, status):
    live = harness.api.get_object(*get_object_address(manifest))
    path = harness.api.build_path(*get_object_address(manifest))
    harness.api.request_json("PUT", f"{path}/status", live | {"status": status})


def count_job_runs(harness, name):
    """Return how often crossboot or Helm has created the Job `name`."""
    writes = harness.cluster.list_writes()
    return sum(
        (write.resource, write.name, write.status) == ("jobs", name, 201) for write in writes
    )


@contextlib.contextmanager
def block_image(harness, image):
    """Keep the pods that use `image` pending."""
    harness.cluster.unpullable_images.add(image)
    try:
        yield
    finally:
        harness.cluster.unpullable_images.discard(image)


@contextlib.contextmanager
def fail_job_pods(harness, job):
    """Give every pod of the manifest `job` the phase Failed."""
    stop_event = threading.Event()
    selector = f"job-name={job['metadata']['name']}"

    def fail_pods_until_stopped():
        while not stop_event.wait(0.1):
            for pod in harness.api.list_objects("v1", "Pod", "default", selector):
                if pod["status"]["phase"] == "Pending" and "containerStatuses" in pod["status"]:
                    # The pod may have been deleted since it was listed.
                    with contextlib.suppress(ApiError):
                        patch = {"status": {"phase": "Failed"}}
                        harness.api.patch_object(*get_object_address(pod), patch, "status")

    thread = threading.Thread(target=fail_pods_until_stopped)
    with block_image(harness, job["spec"]["template"]["spec"]["containers"][0]["image"]):
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
