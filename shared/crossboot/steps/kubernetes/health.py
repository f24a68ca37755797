"""Determine the health of a live object according to its kind."""

import re
from typing import TYPE_CHECKING

from crossboot.objects import ObjectRef, get_condition, is_condition_true
from crossboot.packages import PACKAGE_GROUP_KINDS
from crossboot.reasons import Reason
from crossboot.steps.kubernetes.definitions import CRD, XRD, find_crd
from crossboot.steps.kubernetes.packages import observe_package_health
from crossboot.steps.kubernetes.workloads import WORKLOADS, observe_workload_health
from crossboot.steps.step import READY, Observation, State, report_progressing
from crossboot.values import Json, get_nested

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

# The condition that must be True, per kind. It cannot be inferred from a new object, which has
# no status.
READY_CONDITIONS = {
    CRD: "Established",
    XRD: "Established",
    "APIService.apiregistration.k8s.io": "Available",
    "NodePool.karpenter.sh": "Ready",
    "ExternalSecret.external-secrets.io": "Ready",
    "SecretStore.external-secrets.io": "Ready",
    "ClusterSecretStore.external-secrets.io": "Ready",
}
# For kinds that report a phase: its path under `status`, and the value that means ready.
READY_STATUS_FIELDS = {
    "DynaKube.dynatrace.com": (("phase",), "Running"),
    "Application.argoproj.io": (("sync", "status"), "Synced"),
    **{
        f"{kind}.eks.aws{scope}.upbound.io": (("atProvider", "status"), "ACTIVE")
        for kind in ("Cluster", "NodeGroup")
        for scope in ("", ".m")
    },
}
# The API categories of the kinds that Crossplane reconciles against a cloud provider.
CLOUD_CATEGORIES = {"managed", "composite", "claim"}
# The condition statuses that mean not ready for any kind, as in kstatus.
UNHEALTHY_CONDITIONS = {"Reconciling": "True", "Stalled": "True", "Available": "False"}
READY_COLUMN_PATTERN = re.compile(r"""\.conditions\[\?\(\s*@\.type\s*==\s*["']Ready["']""")
# The built-in kinds that have no status, or none that tells whether they work.
STATUSLESS_KINDS = {"ConfigMap", "Secret", "ServiceAccount", "Service", "Namespace"}
STATUSLESS_GROUPS = {"rbac.authorization.k8s.io", "admissionregistration.k8s.io"}


def observe_health(
    context: StepContext, live: Json, crossplane_namespace: str | None = None
) -> Observation:
    ref, kubernetes = ObjectRef.from_manifest(live), context.kubernetes
    policies = [policy for policy in context.find_policies(ref) if policy.health_check]
    if health_check := next((policy.health_check for policy in reversed(policies)), None):
        observation = health_check.observe_health(live)
        return _observe_generation(live) if observation.state is State.READY else observation
    if ref.group_kind in WORKLOADS:
        return observe_workload_health(kubernetes, live)
    if ref.group_kind in PACKAGE_GROUP_KINDS:
        return observe_package_health(
            kubernetes, live, context.cluster_info.crossplane_namespace or crossplane_namespace
        )
    for condition_type in _list_required_conditions(context, live):
        if not is_condition_true(live, condition_type):
            return report_progressing(
                Reason.NOT_HEALTHY, f"{ref} is not {condition_type}{_format_causes(live)}"
            )
    if ref.group_kind in READY_STATUS_FIELDS:
        path, ready_value = READY_STATUS_FIELDS[ref.group_kind]
        if (value := get_nested(live, "status", *path)) != ready_value:
            message = f"{ref} is {value or 'new'}, not {ready_value}{_format_causes(live)}"
            return report_progressing(Reason.NOT_HEALTHY, message)
    return _observe_generic_status(live)


def has_health_check(context: StepContext, ref: ObjectRef) -> bool:
    """Return False if an existing object `ref` is always healthy, so that it need not be read."""
    is_statusless = ref.group_kind in STATUSLESS_KINDS or ref.group in STATUSLESS_GROUPS
    return not is_statusless or any(policy.health_check for policy in context.find_policies(ref))


def is_cloud_resource(context: StepContext, ref: ObjectRef) -> bool:
    resource = context.kubernetes.find_resource(ref.api_version, ref.kind)
    return resource is not None and not CLOUD_CATEGORIES.isdisjoint(resource.categories)


def _observe_generic_status(live: Json) -> Observation:
    ref = ObjectRef.from_manifest(live)
    for condition_type, status in UNHEALTHY_CONDITIONS.items():
        if (condition := get_condition(live, condition_type)).get("status") == status:
            cause = condition.get("message") or condition.get("reason")
            message = f"{ref} has {condition_type}={status}" + (f": {cause}" if cause else "")
            return report_progressing(Reason.NOT_HEALTHY, message)
    if get_nested(live, "status", "phase") == "Failed":
        message = f"{ref} has the phase Failed{_format_causes(live)}"
        return report_progressing(Reason.NOT_HEALTHY, message)
    return _observe_generation(live)


def _observe_generation(live: Json) -> Observation:
    # Some controllers write observedGeneration as a string, and Flux's CRDs default it to -1.
    observed_generation = str(get_nested(live, "status", "observedGeneration"))
    is_number = observed_generation.removeprefix("-").isdecimal()
    if is_number and int(observed_generation) < live["metadata"].get("generation", 0):
        ref = ObjectRef.from_manifest(live)
        message = f"{ref} has a status that predates its latest generation"
        return report_progressing(Reason.NOT_HEALTHY, message)
    return READY


def _has_ready_column(context: StepContext, ref: ObjectRef) -> bool:
    """Return whether the CRD of `ref` prints the Ready condition, which a new object lacks."""
    versions = get_nested(find_crd(context, ref), "spec", "versions") or ()
    return any(
        READY_COLUMN_PATTERN.search(column["jsonPath"])
        for version in versions
        if ref.api_version.endswith(f"/{version['name']}")
        for column in version.get("additionalPrinterColumns", ())
    )


def _list_required_conditions(context: StepContext, live: Json) -> list[str]:
    ref = ObjectRef.from_manifest(live)
    if is_cloud_resource(context, ref):
        return ["Synced", "Ready"]
    if ref.group_kind in READY_CONDITIONS:
        return [READY_CONDITIONS[ref.group_kind]]
    return ["Ready"] if get_condition(live, "Ready") or _has_ready_column(context, ref) else []


def _format_causes(live: Json) -> str:
    conditions = get_nested(live, "status", "conditions") or ()
    unmet_conditions = [
        condition for condition in conditions if get_nested(condition, "status") != "True"
    ]
    causes = [
        get_nested(condition, "message") or get_nested(condition, "reason")
        for condition in unmet_conditions
    ]
    return "".join(f": {cause}" for cause in dict.fromkeys(filter(None, causes)))
