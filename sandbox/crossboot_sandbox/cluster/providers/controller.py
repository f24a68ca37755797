"""Simulate running provider pods: track ProviderConfig usage and reconcile managed resources."""

from functools import partial

from crossboot_sandbox.cluster import secret_values
from crossboot_sandbox.cluster.api import KubernetesObject, KubernetesObjects, get_object_address
from crossboot_sandbox.cluster.cache import (
    CRD,
    GroupKind,
    build_condition,
    build_owner_references,
    get_group_kind,
    get_labels,
    is_condition_true,
    is_deleting,
)
from crossboot_sandbox.cluster.cluster import Cluster
from crossboot_sandbox.cluster.crossplane import catalog
from crossboot_sandbox.cluster.crossplane.catalog import PROVIDER, REVISION_KINDS
from crossboot_sandbox.cluster.crossplane.runtime import REVISION_LABEL
from crossboot_sandbox.cluster.kubelet import list_running_pods
from crossboot_sandbox.cluster.providers import references
from crossboot_sandbox.cluster.providers.cloud import CloudError, FakeCloud, get_external_name

_FINALIZER = "finalizer.managedresource.crossplane.io"


class FakeProviders:
    def __init__(self, cluster: Cluster, cloud: FakeCloud) -> None:
        self._cluster, self._cache, self._cloud = cluster, cluster.cache, cloud

    def reconcile_resources(self) -> None:
        for pod in list_running_pods(self._cache):
            revision = self._cache.get_object(
                REVISION_KINDS[PROVIDER], get_labels(pod).get(REVISION_LABEL, "")
            )
            if revision and not is_deleting(revision):
                contents = catalog.get_package_contents(revision["spec"]["image"])
                for definition in contents.provider_configs:
                    self._cache.reconcile_objects(definition.kind, self._reconcile_provider_config)
                for definition, group in contents.managed_resources.items():
                    self._cache.reconcile_objects(
                        definition.kind, partial(self._reconcile_resource, pod, group)
                    )

    def _list_managed_resources(self) -> KubernetesObjects:
        specs = (crd["spec"] for crd in self._cache.list_objects(CRD))
        return [
            managed_resource
            for spec in specs
            if "managed" in spec["names"].get("categories", [])
            for managed_resource in self._cache.list_objects(
                GroupKind(spec["group"], spec["names"]["kind"])
            )
        ]

    def _reconcile_provider_config(self, config: KubernetesObject) -> None:
        """Update `status.users`, and keep the in-use finalizer while `config` has users."""
        group = get_group_kind(config).group
        user_count = self._count_users(config, group)
        if user_count or not is_deleting(config):
            config = self._cache.set_status(config, users=user_count or None)
        self._cache.set_finalizer(
            config, "in-use.crossplane.io", present=user_count > 0 or not is_deleting(config)
        )

    def _count_users(self, config: KubernetesObject, group: str) -> int:
        user_count = 0
        for managed_resource in self._list_managed_resources():
            if not f".{get_group_kind(managed_resource).group}".endswith(f".{group}"):
                continue
            used_config = self._find_provider_config(managed_resource, group)
            if used_config and get_object_address(used_config) == get_object_address(config):
                user_count += 1
        return user_count

    def _find_provider_config(
        self, managed_resource: KubernetesObject, group: str
    ) -> KubernetesObject | None:
        namespace = managed_resource["metadata"].get("namespace")
        reference = managed_resource["spec"].get("providerConfigRef", {})
        kind = reference.get("kind", "ClusterProviderConfig") if namespace else "ProviderConfig"
        namespace = namespace if kind == "ProviderConfig" else None
        return self._cache.get_object(
            GroupKind(group, kind), reference.get("name", "default"), namespace
        )

    def _reconcile_resource(
        self, pod: KubernetesObject, group: str, managed_resource: KubernetesObject
    ) -> None:
        try:
            if not is_deleting(managed_resource):
                self._check_credentials(pod, group, managed_resource)
                self._sync_external_resource(group, managed_resource)
            elif _FINALIZER in managed_resource["metadata"].get("finalizers", []):
                self._delete_external_resource(pod, group, managed_resource)
        except CloudError as error:
            self._cache.set_status(
                managed_resource, _build_synced_condition(managed_resource, str(error))
            )
            self._cache.schedule_reconciliation(0.5)

    def _check_credentials(
        self, pod: KubernetesObject, group: str, managed_resource: KubernetesObject
    ) -> None:
        """Raise `CloudError` unless the resource's ProviderConfig yields credentials."""
        config = self._find_provider_config(managed_resource, group)
        if config is None:
            raise CloudError("connect failed: cannot get referenced ProviderConfig: not found")
        credentials = config.get("spec", {}).get("credentials", {})
        uses_pod_role = credentials.get("source") in ("PodIdentity", "IRSA")
        if uses_pod_role and not self._cluster.find_pod_role_arn(pod):
            raise CloudError("connect failed: failed to retrieve credentials")
        if credentials.get("source") == "Secret":
            secret_reference = credentials.get("secretRef", {})
            # Providers ignore `secretRef.namespace` in a namespaced ProviderConfig.
            namespace = config["metadata"].get("namespace") or secret_reference.get("namespace", "")
            name, key = secret_reference.get("name", ""), secret_reference.get("key", "")
            if not secret_values.read_secret_value(self._cache, namespace, name, key):
                raise CloudError(
                    f'connect failed: cannot get credentials: Secret "{name}" not found'
                )

    def _sync_external_resource(self, group: str, managed_resource: KubernetesObject) -> None:
        if not is_condition_true(managed_resource, "Ready") and (
            resolved_fields := references.resolve_references(
                managed_resource, self._list_managed_resources()
            )
        ):
            managed_resource = self._cache.patch_object(
                managed_resource, {"spec": {"forProvider": resolved_fields}}
            )
        managed_resource = self._cache.set_finalizer(managed_resource, _FINALIZER, present=True)
        external_resource = self._cloud.find_resource(managed_resource)
        if external_resource is None:
            if not _is_action_allowed(managed_resource, "Create"):
                raise CloudError("observe failed: external resource does not exist")
            creating = build_condition("Ready", False, "Creating")
            managed_resource = self._cache.set_status(
                managed_resource, creating, _build_synced_condition(managed_resource)
            )
            if not self._cache.has_delay_elapsed("managed", managed_resource["metadata"]["uid"]):
                return
            config = self._find_provider_config(managed_resource, group) or {}
            external_resource = self._cloud.create_resource(
                managed_resource, self._cluster.account, config
            )
        elif _is_action_allowed(managed_resource, "Update"):
            self._cloud.update_resource(managed_resource)
        if secret_reference := managed_resource["spec"].get("writeConnectionSecretToRef"):
            namespace = (
                managed_resource["metadata"].get("namespace") or secret_reference["namespace"]
            )
            secret = secret_values.build_secret(
                namespace,
                secret_reference["name"],
                external_resource.connection_details,
                ownerReferences=build_owner_references(managed_resource),
            )
            self._cache.apply_object(secret | {"type": "connection.crossplane.io/v1alpha1"})
        at_provider = {"id": get_external_name(managed_resource), **external_resource.at_provider}
        ready = build_condition("Ready", True, "Available")
        self._cache.set_status(
            managed_resource,
            ready,
            _build_synced_condition(managed_resource),
            atProvider=at_provider,
        )

    def _delete_external_resource(
        self, pod: KubernetesObject, group: str, managed_resource: KubernetesObject
    ) -> None:
        if (
            _is_action_allowed(managed_resource, "Delete")
            and managed_resource["spec"].get("deletionPolicy") != "Orphan"
        ):
            self._check_credentials(pod, group, managed_resource)
            managed_resource = self._cache.set_status(
                managed_resource, build_condition("Ready", False, "Deleting")
            )
            if not self._cache.has_delay_elapsed(
                "managed", managed_resource["metadata"]["uid"], "deleting"
            ):
                return
            self._cloud.delete_resource(managed_resource)
        self._cache.set_finalizer(managed_resource, _FINALIZER, present=False)


def _is_action_allowed(managed_resource: KubernetesObject, action: str) -> bool:
    return not {"*", action}.isdisjoint(managed_resource["spec"].get("managementPolicies", ["*"]))


def _build_synced_condition(
    managed_resource: KubernetesObject, error: str = ""
) -> KubernetesObject:
    condition = build_condition(
        "Synced", not error, "ReconcileError" if error else "ReconcileSuccess", error
    )
    return condition | {"observedGeneration": managed_resource["metadata"]["generation"]}
