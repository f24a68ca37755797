"""Look up the CustomResourceDefinition of a kind."""

from typing import TYPE_CHECKING

from crossboot.objects import ObjectRef
from crossboot.values import Json

if TYPE_CHECKING:
    from crossboot.steps.context import StepContext

CRD_API_VERSION, CRD_KIND = "apiextensions.k8s.io/v1", "CustomResourceDefinition"
CRD = f"{CRD_KIND}.apiextensions.k8s.io"
XRD = "CompositeResourceDefinition.apiextensions.crossplane.io"
# Other groups under k8s.io, such as the Gateway API's, are defined by CRDs.
BUILTIN_GROUPS = {
    f"{name}.k8s.io"
    for name in (
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "certificates",
        "coordination",
        "discovery",
        "events",
        "flowcontrol.apiserver",
        "networking",
        "node",
        "rbac.authorization",
        "resource",
        "scheduling",
        "storage",
    )
}


def build_crd_ref(name: str) -> ObjectRef:
    return ObjectRef(CRD_API_VERSION, CRD_KIND, name)


def is_custom_resource(ref: ObjectRef) -> bool:
    return "." in ref.group and ref.group not in BUILTIN_GROUPS


def find_crd(context: StepContext, ref: ObjectRef) -> Json | None:
    """Return the CRD of the kind of `ref`, or None for a built-in or aggregated kind."""
    if not is_custom_resource(ref):
        return None
    resource = context.kubernetes.find_resource(ref.api_version, ref.kind)
    if resource is None:
        return None
    crd_ref = build_crd_ref(f"{resource.plural}.{ref.group}")
    return context.pass_cache.get_or_create(crd_ref, lambda: context.kubernetes.get_object(crd_ref))
