"""Simulate the Crossplane pod: run its init container, then its package manager."""

import secrets
from itertools import pairwise

from crossboot_sandbox.cluster import secret_values
from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import SECRET, GroupKind, ObjectCache, get_labels
from crossboot_sandbox.cluster.crossplane import catalog
from crossboot_sandbox.cluster.crossplane.catalog import ACTIVATION_POLICY, LOCK, RUNTIME_CONFIG
from crossboot_sandbox.cluster.crossplane.packages import PackageReconciler, build_package_manifest
from crossboot_sandbox.cluster.crossplane.revisions import RevisionReconciler
from crossboot_sandbox.cluster.kubelet import list_running_pods

_TLS_SECRETS = ("crossplane-root-ca", "crossplane-tls-server", "crossplane-tls-client")


class FakeCrossplane:
    """Reconcile packages while a Crossplane pod is running.

    `unpullable_packages` lists the packages that fail to pull, by object name, full reference,
    repository or last path segment.
    """

    def __init__(self, cache: ObjectCache) -> None:
        self.unpullable_packages: set[str] = set()
        self._cache = cache
        self._pod_uids_with_crds: set[str] = set()
        self._initialized_pod_uids: set[str] = set()

    def reconcile_installation(self) -> None:
        pods = [
            pod
            for pod in list_running_pods(self._cache)
            if get_labels(pod).get("app") == "crossplane"
        ]
        if not pods:
            return
        pod = max(pods, key=lambda candidate: candidate["metadata"]["creationTimestamp"])
        is_v2 = catalog.parse_major_version(pod["spec"]["containers"][0]["image"]) >= 2
        if pod["metadata"]["uid"] in self._initialized_pod_uids or self._run_init_container(
            pod, is_v2=is_v2
        ):
            self._initialized_pod_uids.add(pod["metadata"]["uid"])
            PackageReconciler(
                self._cache, self.unpullable_packages, is_v2=is_v2
            ).reconcile_packages()
            RevisionReconciler(
                self._cache, pod["metadata"]["namespace"], is_v2=is_v2
            ).reconcile_revisions()

    def _run_init_container(self, pod: KubernetesObject, *, is_v2: bool) -> bool:
        """Create the CRDs and default objects. Return False until all CRDs are served."""
        definitions = catalog.CROSSPLANE_V2_CRDS if is_v2 else catalog.CROSSPLANE_V1_CRDS
        if pod["metadata"]["uid"] not in self._pod_uids_with_crds:
            self._populate_tls_secrets(pod["metadata"]["namespace"])
            for definition in definitions:
                # The upstream schemas are from v2, and reject objects that v1 accepts.
                self._cache.apply_object(definition.build_manifest(use_upstream_schema=is_v2))
            self._pod_uids_with_crds.add(pod["metadata"]["uid"])
        if not all(self._cache.is_served(definition.kind) for definition in definitions):
            return False
        self._create_if_absent(LOCK, "v1beta1", "lock")
        for kind in catalog.REVISION_KINDS:
            for reference in _list_init_option_values(pod, f"--{kind.name.lower()}"):
                self._cache.api.apply_object(build_package_manifest(kind, reference))
        self._create_if_absent(RUNTIME_CONFIG, "v1beta1", "default", spec={})
        if is_v2 and (activations := _list_init_option_values(pod, "--activation")):
            self._create_if_absent(
                ACTIVATION_POLICY, "v1alpha1", "default", spec={"activate": activations}
            )
        return True

    def _populate_tls_secrets(self, namespace: str) -> None:
        for name in _TLS_SECRETS:
            if not (self._cache.get_object(SECRET, name, namespace) or {}).get("data"):
                values = {key: secrets.token_hex(16) for key in ("tls.crt", "tls.key")}
                self._cache.api.apply_object(secret_values.build_secret(namespace, name, values))

    def _create_if_absent(self, kind: GroupKind, version: str, name: str, **fields: object) -> None:
        if not self._cache.get_object(kind, name):
            type_meta = {"apiVersion": f"{kind.group}/{version}", "kind": kind.name}
            self._cache.apply_object({**type_meta, "metadata": {"name": name}, **fields})


def _list_init_option_values(pod: KubernetesObject, name: str) -> list[str]:
    """Return all values of the option `name` in the arguments of the pod's init containers."""
    arguments = [
        argument
        for container in pod["spec"].get("initContainers", [])
        for argument in container.get("args", [])
    ]
    return [value for option, value in pairwise(arguments) if option == name]
