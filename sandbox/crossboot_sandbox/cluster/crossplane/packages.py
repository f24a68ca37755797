"""Create revisions for Providers, Functions and Configurations, and report their health."""

import hashlib

from crossboot_sandbox.cluster.api import KubernetesObject
from crossboot_sandbox.cluster.cache import (
    GroupKind,
    ObjectCache,
    build_condition,
    build_owner_references,
    get_condition,
    get_group_kind,
    get_labels,
    get_name,
    get_uid_and_generation,
    is_deleting,
)
from crossboot_sandbox.cluster.crossplane.catalog import REVISION_KINDS, derive_package_name
from crossboot_sandbox.cluster.kubelet import matches_image

PACKAGE_LABEL = "pkg.crossplane.io/package"


class PackageReconciler:
    def __init__(self, cache: ObjectCache, unpullable_packages: set[str], *, is_v2: bool) -> None:
        self._cache, self._unpullable_packages, self._is_v2 = cache, unpullable_packages, is_v2

    def reconcile_packages(self) -> None:
        for kind in REVISION_KINDS:
            self._cache.reconcile_objects(kind, self._reconcile_package)

    def _reconcile_package(self, package: KubernetesObject) -> None:
        # A changed package keeps its previous status until the delay has elapsed.
        if is_deleting(package) or not self._cache.has_delay_elapsed(
            "package", *get_uid_and_generation(package)
        ):
            return
        reference = package["spec"]["package"]
        if get_name(package) in self._unpullable_packages or matches_image(
            reference, self._unpullable_packages
        ):
            message = f"cannot unpack package: GET {reference}: MANIFEST_UNKNOWN: manifest unknown"
            conditions = [build_condition("Installed", False, "UnpackingPackage", message)]
            if self._is_v2:
                conditions.append(build_health_condition("Healthy", message))
            self._set_package_status(package, conditions)
            self._cache.schedule_reconciliation()
            return
        revision = self._activate_revision(package)
        self._set_package_status(
            package,
            [
                build_condition("Installed", True, "ActivePackageRevision"),
                _derive_package_health(revision),
            ],
            currentIdentifier=reference,
            currentRevision=get_name(revision),
        )

    def _activate_revision(self, package: KubernetesObject) -> KubernetesObject:
        spec, kind = package["spec"], REVISION_KINDS[get_group_kind(package)]
        digest = hashlib.sha256(spec["package"].encode()).hexdigest()
        name = f"{get_name(package)[:50]}-{digest[:12]}"
        other_revisions = [
            revision
            for revision in self._cache.list_objects(kind)
            if get_labels(revision).get(PACKAGE_LABEL) == get_name(package)
            and get_name(revision) != name
        ]
        other_revisions.sort(key=lambda revision: revision["spec"]["revision"], reverse=True)
        for index, revision in enumerate(other_revisions):
            if revision["spec"]["desiredState"] == "Active":
                self._cache.patch_object(revision, {"spec": {"desiredState": "Inactive"}})
            elif index >= spec.get("revisionHistoryLimit", 1) > 0 and not is_deleting(revision):
                self._cache.delete_object(revision)
        existing_revision = self._cache.get_object(kind, name)
        revision_number = other_revisions[0]["spec"]["revision"] + 1 if other_revisions else 1
        inherited_fields = ("runtimeConfigRef", "skipDependencyResolution")
        return self._cache.apply_object(
            {
                "apiVersion": f"{kind.group}/v1",
                "kind": kind.name,
                "metadata": {
                    "name": name,
                    "labels": {PACKAGE_LABEL: get_name(package)},
                    "ownerReferences": build_owner_references(package),
                },
                "spec": {
                    "image": spec["package"],
                    "desiredState": "Active",
                    "revision": max(
                        revision_number,
                        existing_revision["spec"]["revision"] if existing_revision else 0,
                    ),
                    **{field: spec[field] for field in inherited_fields if field in spec},
                },
            }
        )

    def _set_package_status(
        self, package: KubernetesObject, conditions: list[KubernetesObject], **fields: object
    ) -> None:
        generation_field = (
            {"observedGeneration": package["metadata"]["generation"]} if self._is_v2 else {}
        )
        self._cache.set_status(
            package, *(condition | generation_field for condition in conditions), **fields
        )


def build_package_manifest(kind: GroupKind, reference: str) -> KubernetesObject:
    """Return the manifest that Crossplane generates when it installs `reference` itself."""
    return {
        "apiVersion": f"{kind.group}/v1",
        "kind": kind.name,
        "metadata": {"name": derive_package_name(reference)},
        "spec": {"package": reference},
    }


def build_health_condition(condition_type: str, error_message: str) -> KubernetesObject:
    reason = "UnhealthyPackageRevision" if error_message else "HealthyPackageRevision"
    return build_condition(condition_type, not error_message, reason, error_message)


def _derive_package_health(revision: KubernetesObject) -> KubernetesObject:
    condition_types = ("RevisionHealthy", "RuntimeHealthy", "Healthy")
    conditions = [
        condition
        for condition_type in condition_types
        if (condition := get_condition(revision, condition_type))
    ]
    if not conditions:
        unknown = build_condition("Healthy", False, "UnknownPackageRevisionHealth")
        return unknown | {"status": "Unknown"}
    errors = (condition["message"] for condition in conditions if condition["status"] != "True")
    return build_health_condition("Healthy", next(errors, ""))
