"""Build the documents that apply manifests either as plain objects or through a chart."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from crossboot_sandbox.cluster.api import get_object_address
from tests.support.documents import (
    CROSSBOOT_API_VERSION,
    build_document,
    create_local_chart_stack,
)
from tests.support.harness import is_deleted_or_deleting


@dataclass(frozen=True)
class Packaging:
    """Turns manifests into documents. `mode` is "plain" or "chart"."""

    mode: str
    directory: Path
    # The default release name. It is unique to the test, so objects can be named after it.
    name: str

    @property
    def is_chart(self):
        return self.mode == "chart"

    def build_documents(self, *manifests, release=None, crds=(), **spec):
        """Return the documents that apply `crds` and `manifests` in this mode."""
        if self.is_chart:
            return [self.create_chart(*manifests, release=release, crds=crds, **spec)]
        return [*crds, *manifests]

    def create_chart(self, *manifests, release=None, crds=(), **spec):
        """Write a chart to a new directory and return its ChartStack, regardless of the mode."""
        chart_parent = Path(mkdtemp(dir=self.directory))
        return create_local_chart_stack(chart_parent, release or self.name, manifests, crds, **spec)

    def find_step(self, result, manifest, release=None, namespace="default"):
        """Return the step of the command's `result` that applies `manifest`."""
        if self.is_chart:
            return result.steps[f"Release/{namespace}/{release or self.name}"]
        return find_object_step(result, manifest)


def find_object_step(result, manifest):
    """Return the step of the command's `result` that applies the plain `manifest`."""
    kind, name = manifest["kind"], manifest["metadata"]["name"]
    (step,) = (
        step
        for step_id, step in result.steps.items()
        if step_id.split("/")[0].split(".")[0] == kind and step_id.endswith(f"/{name}")
    )
    return step


def get_live_object(harness, manifest):
    """Return the live object that `manifest` names, or None if it does not exist."""
    return harness.api.get_object(*get_object_address(manifest))


def build_object_policy(name, target, **spec):
    return build_document(
        CROSSBOOT_API_VERSION, "ObjectPolicy", name, spec={"target": target, **spec}
    )


def build_namespace(name):
    return build_document("v1", "Namespace", name)


def build_pod_template(name, image="app:1", **spec):
    containers = [{"name": "app", "image": image}]
    return {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **spec}}


def build_deployment(name, namespace="default", image="app:1", **spec):
    spec = {
        "selector": {"matchLabels": {"app": name}},
        "template": build_pod_template(name, image),
    } | spec
    return build_document("apps/v1", "Deployment", name, namespace, spec=spec)


def build_job(name, namespace="default", image="app:1", **spec):
    spec = {"template": build_pod_template(name, image, restartPolicy="Never")} | spec
    return build_document("batch/v1", "Job", name, namespace, spec=spec)


def build_volume_claim(name, namespace="default"):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return build_document("v1", "PersistentVolumeClaim", name, namespace, spec=spec)


def build_custom_resource(kind, name, namespace="default", **fields):
    """Return an instance of the CRD that `build_crd(kind)` returns."""
    return build_document("acme.example/v1", kind, name, namespace, **fields)


def add_metadata(manifest, **metadata):
    """Return a copy of `manifest` with the extra `metadata` fields."""
    return manifest | {"metadata": manifest["metadata"] | metadata}


def build_hook(manifest, events, delete_policy=None):
    """Return `manifest` as a Helm hook for the comma-separated `events`."""
    annotations = {"helm.sh/hook": events}
    if delete_policy:
        annotations["helm.sh/hook-delete-policy"] = delete_policy
    return add_metadata(manifest, annotations=annotations)


def build_secret(name, namespace="default"):
    return build_document("v1", "Secret", name, namespace, data={"key": "dmFsdWU="})


def add_owner(harness, manifest, owner):
    """Return a copy of `manifest` with an owner reference to the live object of `owner`."""
    metadata = get_live_object(harness, owner)["metadata"]
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"]}
    reference |= {"name": metadata["name"], "uid": metadata["uid"]}
    return add_metadata(manifest, ownerReferences=[reference])


def install_crd(harness, crd):
    """Create `crd` without crossboot, and wait until its kind is served."""
    harness.api.apply_object(crd)
    harness.api.wait_until_served(f"{crd['spec']['group']}/v1", crd["spec"]["names"]["kind"])


def get_uid(harness, manifest):
    """Return the UID of the live object of `manifest`, or None if it is absent or deleting."""
    live = get_live_object(harness, manifest)
    return None if is_deleted_or_deleting(live) else live["metadata"]["uid"]


@contextmanager
def assert_objects_survive(harness, *manifests):
    """Assert that the live objects of `manifests` are neither deleted nor replaced in the block."""
    expected_uids = [get_uid(harness, manifest) for manifest in manifests]
    assert all(expected_uids)
    yield
    assert [get_uid(harness, manifest) for manifest in manifests] == expected_uids
