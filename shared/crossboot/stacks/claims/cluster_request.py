"""Describes the cluster that a claim requests, and builds managed resources for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crossboot.objects import ObjectRef
from crossboot.steps.kubernetes.object import CLAIM_ANNOTATION, EXTERNAL_NAME, Object
from crossboot.values import Json, omit_empty

# Without Delete, deleting the managed resource or its namespace keeps the external resource.
NO_DELETE_MANAGEMENT_POLICIES = ("Observe", "Create", "Update", "LateInitialize")


@dataclass(frozen=True)
class ClusterRequest:
    # The `--destroy` argument that confirms deletion of the claim's external resources.
    confirmation_id: str
    # The cluster's managed resource. Its name is the prefix of the other resources' names.
    cluster_ref: ObjectRef
    labels: Mapping[str, str]
    # Distinguishes clusters that have the same `spec.id` in different namespaces or hubs.
    name_suffix: str
    provider_config_ref: Json
    region: str
    zones: Sequence[str]
    kubernetes_version: str | None
    machine_type: str
    min_node_count: int
    max_node_count: int
    # The permissions boundary that every AWS role must have.
    permissions_boundary: str | None

    @property
    def connection_secret_fields(self) -> Json:
        return {"writeConnectionSecretToRef": {"name": f"{self.cluster_ref.name}-cluster"}}

    def build_external_name(self, max_length: int = 40) -> str:
        """Return a unique name in the cloud, since a provider adopts any resource of that name."""
        name = self.cluster_ref.name
        # GKE requires a name to start with a letter.
        prefix = name if name[0].isalpha() else f"c{name}"
        return f"{prefix[: max_length - len(self.name_suffix) - 1].rstrip('-')}-{self.name_suffix}"

    def build_managed_resource(
        self,
        resource_type: str,
        for_provider: Json,
        suffix: str = "",
        *,
        external_name: str | None = None,
        **spec: object,
    ) -> Object:
        """Return a managed resource of `resource_type`, such as `VPC.ec2.aws`.

        Omit `external_name` for a resource whose id the cloud assigns.
        """
        name = "-".join(filter(None, (self.cluster_ref.name, suffix)))
        ref = build_managed_resource_ref(resource_type, name, self.cluster_ref.namespace)
        common_spec = {
            "managementPolicies": list(NO_DELETE_MANAGEMENT_POLICIES),
            "providerConfigRef": self.provider_config_ref,
        }
        manifest = ref.to_manifest(
            spec={"forProvider": omit_empty(**for_provider), **common_spec, **spec}
        )
        manifest["metadata"] |= omit_empty(
            labels=dict(self.labels) if ref == self.cluster_ref else None,
            annotations=omit_empty(
                **{CLAIM_ANNOTATION: self.confirmation_id, EXTERNAL_NAME: external_name}
            ),
        )
        return Object(manifest=manifest)


def build_managed_resource_ref(resource_type: str, name: str, namespace: str = "") -> ObjectRef:
    kind, _, group = resource_type.partition(".")
    return ObjectRef(f"{group}.m.upbound.io/v1beta1", kind, name, namespace)


def build_name_reference(resource: Object) -> Json:
    return {"name": resource.ref.name}
