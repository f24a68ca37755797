"""Reconcile package revisions: resolve dependencies, install CRDs and update the Lock."""

from fnmatch import fnmatchcase

from crossboot_sandbox.cluster.api import KubernetesObject, KubernetesObjects
from crossboot_sandbox.cluster.cache import (
    CRD,
    ObjectCache,
    build_condition,
    build_owner_references,
    get_group_kind,
    get_labels,
    get_name,
    is_deleting,
)
from crossboot_sandbox.cluster.crds import CrdDefinition
from crossboot_sandbox.cluster.crossplane import catalog, runtime
from crossboot_sandbox.cluster.crossplane.catalog import (
    ACTIVATION_POLICY,
    LOCK,
    MANAGED_DEFINITION,
    PROVIDER,
    REVISION_KINDS,
)
from crossboot_sandbox.cluster.crossplane.packages import (
    PACKAGE_LABEL,
    build_health_condition,
    build_package_manifest,
)
from crossboot_sandbox.cluster.kubelet import parse_repository

_FINALIZER = "revision.pkg.crossplane.io"


class RevisionReconciler:
    """Reconcile all revisions once. Create a new instance for every reconciliation."""

    def __init__(self, cache: ObjectCache, namespace: str, *, is_v2: bool) -> None:
        self._cache, self._namespace, self._is_v2 = cache, namespace, is_v2
        self._locked_revisions = [
            revision
            for kind in REVISION_KINDS.values()
            for revision in sorted(cache.list_objects(kind), key=get_name)
            if _is_active(revision) and _should_resolve_dependencies(revision)
        ]
        self._sources = [
            parse_repository(revision["spec"]["image"]) for revision in self._locked_revisions
        ]

    def reconcile_revisions(self) -> None:
        self._cache.reconcile_objects(LOCK, self._reconcile_lock)
        for kind in REVISION_KINDS.values():
            self._cache.reconcile_objects(kind, self._reconcile_revision)

    def _reconcile_lock(self, lock: KubernetesObject) -> None:
        packages = [_build_lock_entry(revision) for revision in self._locked_revisions]
        if lock.get("packages", []) != packages:
            lock = self._cache.patch_object(lock, {"packages": packages})
        lock = self._cache.set_finalizer(lock, "lock.pkg.crossplane.io", present=bool(packages))
        error_message = self._check_duplicate_sources()
        reason = "DependencyResolutionFailed" if error_message else "DependencyResolutionSucceeded"
        self._cache.set_status(
            lock, build_condition("Resolved", not error_message, reason, error_message)
        )

    def _reconcile_revision(self, revision: KubernetesObject) -> None:
        revision = self._cache.set_finalizer(
            revision, _FINALIZER, present=not is_deleting(revision)
        )
        if not _is_active(revision):
            runtime.delete_runtime(self._cache, revision)
            return
        object_references: KubernetesObjects = []
        error_message = self._resolve_dependencies(revision) or self._apply_definitions(
            revision, object_references
        )
        runtime_error_message = error_message or runtime.deploy_runtime(
            self._cache, revision, self._namespace
        )
        conditions = [build_health_condition("Healthy", runtime_error_message)]
        if self._is_v2:
            conditions = [
                build_health_condition("RevisionHealthy", error_message),
                build_health_condition("RuntimeHealthy", runtime_error_message),
            ]
        self._cache.set_status(revision, *conditions, objectRefs=object_references or None)

    def _check_duplicate_sources(self) -> str:
        """Return an error message if the Lock has a source twice, or else an empty string."""
        for source in self._sources:
            if self._sources.count(source) > 1:
                return (
                    "cannot initialize dependency graph from the packages in the lock: "
                    f"node {source} already exists"
                )
        return ""

    def _resolve_dependencies(self, revision: KubernetesObject) -> str:
        """Install the revision's missing family. Return an error message or an empty string."""
        if not _should_resolve_dependencies(revision):
            return ""
        if error_message := self._check_duplicate_sources():
            return f"cannot resolve package dependencies: {error_message}"
        family = catalog.find_family_package(revision["spec"]["image"])
        if not family or parse_repository(family) in self._sources:
            return ""
        if not self._cache.get_object(PROVIDER, catalog.derive_package_name(family)):
            self._cache.apply_object(build_package_manifest(PROVIDER, family))
        repository = parse_repository(family)
        return f'cannot resolve package dependencies: missing dependencies: "{repository}"'

    def _apply_definitions(
        self, revision: KubernetesObject, object_references: KubernetesObjects
    ) -> str:
        """Apply the revision's definitions and append them to `object_references`.

        Return an error message, or an empty string on success.
        """
        contents = catalog.get_package_contents(revision["spec"]["image"])
        for definition in (*contents.provider_configs, *contents.managed_resources):
            needs_activation = self._is_v2 and definition in contents.managed_resources
            existing = self._cache.get_object(
                MANAGED_DEFINITION if needs_activation else CRD, definition.name
            )
            if conflicting_owner := self._find_conflicting_owner(revision, existing):
                return (
                    f"cannot establish control of object: {definition.name} "
                    f"is already controlled by {revision['kind']} {conflicting_owner}"
                )
            applied = (
                self._apply_managed_definition(revision, definition)
                if needs_activation
                else self._apply_crd(revision, definition)
            )
            type_meta = {"apiVersion": applied["apiVersion"], "kind": applied["kind"]}
            object_references.append(
                type_meta | {"name": definition.name, "uid": applied["metadata"]["uid"]}
            )
        return ""

    def _find_conflicting_owner(
        self, revision: KubernetesObject, existing: KubernetesObject | None
    ) -> str:
        """Return the name of another package's revision that owns `existing`, or else ''."""
        for reference in (existing or {}).get("metadata", {}).get("ownerReferences", []):
            owner = self._cache.get_object(get_group_kind(revision), reference["name"])
            if owner and get_labels(owner)[PACKAGE_LABEL] != get_labels(revision)[PACKAGE_LABEL]:
                return get_name(owner)
        return ""

    def _apply_crd(self, owner: KubernetesObject, definition: CrdDefinition) -> KubernetesObject:
        return self._cache.apply_object(
            definition.build_manifest(ownerReferences=build_owner_references(owner))
        )

    def _apply_managed_definition(
        self, revision: KubernetesObject, definition: CrdDefinition
    ) -> KubernetesObject:
        existing = self._cache.get_object(MANAGED_DEFINITION, definition.name)
        is_active = (existing and existing["spec"]["state"] == "Active") or any(
            fnmatchcase(definition.name, pattern)
            for policy in self._cache.list_objects(ACTIVATION_POLICY)
            for pattern in policy["spec"].get("activate", [])
        )
        applied = self._cache.apply_object(
            {
                "apiVersion": f"{MANAGED_DEFINITION.group}/v1alpha1",
                "kind": MANAGED_DEFINITION.name,
                "metadata": {
                    "name": definition.name,
                    "ownerReferences": build_owner_references(revision),
                },
                "spec": definition.build_schemaless_spec()
                | {"state": "Active" if is_active else "Inactive"},
            }
        )
        reason = "InactiveManagedResource"
        if is_active:
            self._apply_crd(applied, definition)
            is_served = self._cache.is_served(definition.kind)
            reason = "EstablishedManagedResource" if is_served else "PendingManagedResource"
        established = build_condition("Established", reason == "EstablishedManagedResource", reason)
        return self._cache.set_status(applied, established)


def _is_active(revision: KubernetesObject) -> bool:
    return revision["spec"]["desiredState"] == "Active" and not is_deleting(revision)


def _should_resolve_dependencies(revision: KubernetesObject) -> bool:
    return not revision["spec"].get("skipDependencyResolution")


def _build_lock_entry(revision: KubernetesObject) -> KubernetesObject:
    image = revision["spec"]["image"]
    family = catalog.find_family_package(image)
    dependencies = (
        [{"package": parse_repository(family), "constraints": ">= 0.0.0"}] if family else []
    )
    return {
        "name": get_name(revision),
        "type": revision["kind"].removesuffix("Revision"),
        "source": parse_repository(image),
        "version": image.removeprefix(parse_repository(image))[1:],
        "dependencies": [dependency | {"type": "Provider"} for dependency in dependencies],
    }
