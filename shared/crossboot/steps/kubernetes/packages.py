"""Determine the health, the Deployment and the revisions of a Crossplane package."""

from typing import TYPE_CHECKING

from crossboot.objects import (
    ObjectRef,
    get_annotation,
    get_condition,
    is_condition_true,
    is_deleting,
)
from crossboot.packages import PACKAGE_GROUP
from crossboot.reasons import Reason
from crossboot.steps.kubernetes.workloads import observe_workload_health
from crossboot.steps.step import READY, Observation, State, report_blocked, report_progressing
from crossboot.values import Json, deep_merge, get_nested

if TYPE_CHECKING:
    from crossboot.clients.kubernetes.client import KubernetesClient

VERSION = f"{PACKAGE_GROUP}/v1"
RUNTIME_CONFIG = f"DeploymentRuntimeConfig.{PACKAGE_GROUP}"
RUNTIME_CONFIG_ANNOTATION = "crossboot/runtime-config"
CROSSPLANE_CRDS = [
    f"{plural}.{PACKAGE_GROUP}" for plural in ("providers", "functions", "deploymentruntimeconfigs")
]


def observe_package_health(
    kubernetes: KubernetesClient, live: Json, namespace: str | None
) -> Observation:
    """Return the health of the package `live`, whose pods run in `namespace`."""
    reference = live["spec"]["package"]
    if observation := _observe_installation(live):
        return observation
    deployment = find_runtime_deployment(kubernetes, live, namespace)
    if deployment:
        deployment_health = observe_workload_health(kubernetes, deployment)
        if deployment_health.state is not State.READY:
            return deployment_health
    if not is_condition_true(live, "Healthy"):
        cause = get_condition(live, "Healthy").get("message", "")
        message = f"{reference} is not healthy. {cause}".strip()
        return report_progressing(Reason.PACKAGE_UNHEALTHY, message)
    if deployment is None and live["kind"] != "Configuration":
        return report_progressing(Reason.PACKAGE_UNHEALTHY, f"{reference} has no Deployment")
    if deployment and not _has_current_runtime_config(kubernetes, live, deployment):
        message = f"the Deployment of {reference} does not have the current runtime config yet"
        return report_progressing(Reason.ROLLING_OUT, message)
    return READY


def find_runtime_deployment(
    kubernetes: KubernetesClient, package: Json, namespace: str | None
) -> Json | None:
    """Return the Deployment of the current revision of `package`, or None if there is none."""
    revision_name = get_nested(package, "status", "currentRevision")
    if not revision_name or package["kind"] == "Configuration":
        return None
    if namespace:
        default_ref = ObjectRef("apps/v1", "Deployment", revision_name, namespace)
        if deployment := kubernetes.get_object(default_ref):
            return deployment
    # A runtime config can override the Deployment's name.
    for candidate in kubernetes.list_objects("apps/v1", "Deployment", namespace or "", full=False):
        owners = candidate["metadata"].get("ownerReferences", ())
        if any(owner["name"] == revision_name for owner in owners):
            if is_deleting(candidate):
                return None
            return kubernetes.get_object(ObjectRef.from_manifest(candidate))
    return None


def list_revisions(kubernetes: KubernetesClient, package: ObjectRef) -> list[Json]:
    selector = f"{PACKAGE_GROUP}/package={package.name}"
    return list(kubernetes.list_objects(VERSION, f"{package.kind}Revision", labels=selector))


def add_digest_annotation(config: Json, digest: str) -> Json:
    """Add `digest` to the runtime `config` as an annotation that is copied to its Deployments."""
    template = {"metadata": {"annotations": {RUNTIME_CONFIG_ANNOTATION: digest}}}
    return deep_merge(config, {"spec": {"deploymentTemplate": template}})


def _observe_installation(package: Json) -> Observation | None:
    """Return None if the desired version of `package` is installed, else the obstacle."""
    reference = package["spec"]["package"]
    installed = get_condition(package, "Installed")
    if installed.get("reason") == "UnpackingPackage" and installed.get("message"):
        return report_progressing(Reason.PACKAGE_PULL, f"{reference}: {installed['message']}")
    # After a version change, the previous version's conditions stay True for a while.
    is_current = get_nested(package, "status", "currentIdentifier") == reference
    if not is_current or not is_condition_true(package, "Installed"):
        return report_progressing(Reason.PACKAGE_UNHEALTHY, f"{reference} is not installed yet")
    health_message = get_condition(package, "Healthy").get("message", "")
    if "incompatible Crossplane version" in health_message:
        return report_blocked(Reason.PACKAGE_UNHEALTHY, f"{reference}: {health_message}")
    return None


def _has_current_runtime_config(
    kubernetes: KubernetesClient, package: Json, deployment: Json
) -> bool:
    """Return whether `deployment` has the digest of the runtime config of `package`.

    After a runtime config is edited, the package stays Healthy until Crossplane reconciles it.
    """
    name = get_nested(package, "spec", "runtimeConfigRef", "name") or "default"
    config = kubernetes.get_object(
        ObjectRef(f"{PACKAGE_GROUP}/v1beta1", "DeploymentRuntimeConfig", name)
    )
    template = get_nested(config, "spec", "deploymentTemplate") or {}
    desired_digest = get_annotation(template, RUNTIME_CONFIG_ANNOTATION)
    # In Crossplane 1, the annotations of a ControllerConfig replace the digest annotation.
    if "controllerConfigRef" in package["spec"]:
        return True
    return desired_digest in (None, get_annotation(deployment, RUNTIME_CONFIG_ANNOTATION))
