"""Build a revision's Deployment and ServiceAccount from its DeploymentRuntimeConfig."""

from copy import deepcopy

from crossboot_sandbox.cluster.api import ApiError, KubernetesObject
from crossboot_sandbox.cluster.cache import (
    DEPLOYMENT,
    ObjectCache,
    build_owner_references,
    get_labels,
    get_name,
    is_condition_true,
    is_deleting,
)
from crossboot_sandbox.cluster.crossplane.catalog import RUNTIME_CONFIG
from crossboot_sandbox.cluster.crossplane.packages import PACKAGE_LABEL

REVISION_LABEL = "pkg.crossplane.io/revision"
_RUNTIME_CONTAINER_NAME = "package-runtime"


def deploy_runtime(cache: ObjectCache, revision: KubernetesObject, namespace: str) -> str:
    """Apply the revision's runtime. Return why it is unavailable, or an empty string."""
    package_type = revision["kind"].removesuffix("Revision").lower()
    if package_type == "configuration":
        return ""
    config_name = revision["spec"].get("runtimeConfigRef", {}).get("name", "default")
    config = cache.get_object(RUNTIME_CONFIG, config_name)
    if config is None:
        return (
            "cannot get referenced deployment runtime config: "
            f'DeploymentRuntimeConfig.pkg.crossplane.io "{config_name}" not found'
        )
    templates = deepcopy(config.get("spec", {}))
    deployment = _build_owned_object(revision, namespace, templates.get("deploymentTemplate", {}))
    pod_spec = _populate_deployment(deployment, revision, package_type)
    try:
        if "serviceAccountName" not in pod_spec:
            service_account = _build_owned_object(
                revision, namespace, templates.get("serviceAccountTemplate", {})
            )
            pod_spec["serviceAccountName"] = get_name(service_account)
            cache.apply_object({"apiVersion": "v1", "kind": "ServiceAccount", **service_account})
        applied = cache.apply_object({"apiVersion": "apps/v1", "kind": "Deployment", **deployment})
    except ApiError as error:
        cache.schedule_reconciliation(0.5)
        return f"cannot apply {package_type} package deployment: {error}"
    return (
        ""
        if is_condition_true(applied, "Available")
        else f"{package_type} package deployment is unavailable"
    )


def delete_runtime(cache: ObjectCache, revision: KubernetesObject) -> None:
    for deployment in cache.list_objects(DEPLOYMENT):
        owners = deployment["metadata"].get("ownerReferences")
        if owners == build_owner_references(revision) and not is_deleting(deployment):
            cache.delete_object(deployment)


def _build_owned_object(
    revision: KubernetesObject, namespace: str, template: KubernetesObject
) -> KubernetesObject:
    enforced_metadata = {
        "namespace": namespace,
        "ownerReferences": build_owner_references(revision),
    }
    return template | {
        "metadata": {"name": get_name(revision)} | template.get("metadata", {}) | enforced_metadata
    }


def _populate_deployment(
    deployment: KubernetesObject, revision: KubernetesObject, package_type: str
) -> KubernetesObject:
    """Set the selector, labels and container of `deployment` in place. Return its pod spec."""
    labels = {
        REVISION_LABEL: get_name(revision),
        f"pkg.crossplane.io/{package_type}": get_labels(revision)[PACKAGE_LABEL],
    }
    spec = deployment.setdefault("spec", {})
    spec["selector"] = {"matchLabels": labels}
    template = spec.setdefault("template", {})
    template.setdefault("metadata", {}).setdefault("labels", {}).update(labels)
    pod_spec: KubernetesObject = template.setdefault("spec", {})
    containers = {container["name"]: container for container in pod_spec.get("containers", [])}
    runtime_container = {
        "name": _RUNTIME_CONTAINER_NAME,
        "image": revision["spec"]["image"],
    } | containers.pop(_RUNTIME_CONTAINER_NAME, {})
    pod_spec["containers"] = [runtime_container, *containers.values()]
    return pod_spec
