"""Detect configurations that the API server accepts but that hang or fail later."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from crossboot import versions
from crossboot.errors import Diagnostic, SourceLocation
from crossboot.objects import ObjectRef, get_annotation
from crossboot.packages import PACKAGE_GROUP, PACKAGE_GROUP_KINDS, Package
from crossboot.render.dependencies import PROVIDER_GROUP_PATTERN, get_created_secret_ref
from crossboot.stacks.stack import RenderContext
from crossboot.steps.helm.release import Release
from crossboot.steps.kubernetes.object import CLAIM_ANNOTATION, Object
from crossboot.steps.step import Step
from crossboot.values import get_nested

# Providers that predate Upjet use API groups under crossplane.io and belong to no family.
LEGACY_PROVIDER_PATTERN = re.compile(r"(.*/)?(?<!upbound/)provider-(jet-)?(aws|azure|gcp)")


def check_graph(steps: Sequence[Step], context: RenderContext) -> Iterator[Diagnostic]:
    crossplane_releases = [
        step for step in steps if isinstance(step, Release) and step.is_crossplane
    ]
    for duplicate in crossplane_releases[1:]:
        yield _build_diagnostic(
            duplicate,
            "",
            f"a cluster can have only one Crossplane, "
            f"and another is defined at {crossplane_releases[0].origin}",
        )
    charts = {step.chart.base_name: step for step in steps if isinstance(step, Release)}
    if {"dapr", "openfunction"} <= charts.keys():
        yield _build_diagnostic(
            charts["dapr"], "", "openfunction includes Dapr. Disable either openfunction or dapr"
        )
    objects = [step for step in steps if isinstance(step, Object)]
    packages = [
        (step, Package.parse_reference(step.manifest["spec"]["package"]))
        for step in objects
        if step.ref.group_kind in PACKAGE_GROUP_KINDS
    ]
    yield from _check_duplicate_packages(packages)
    yield from dict.fromkeys(_check_secret_keys(objects))
    yield from _check_claim_providers(objects, packages, context)
    version = (
        crossplane_releases[0].chart.version or "2"
        if crossplane_releases
        else context.cluster_info.crossplane_version
    )
    if version and versions.parse_numbers(version) >= (2,):
        yield from _check_v2_compatibility(objects, packages)


def _check_duplicate_packages(packages: list[tuple[Object, Package]]) -> Iterator[Diagnostic]:
    by_source: dict[str, Object] = {}
    by_family: dict[str, tuple[Object, str]] = {}
    for step, package in packages:
        if (first_step := by_source.setdefault(package.source, step)) is not step:
            message = (
                f"{package.path} is also installed as {first_step.ref.name}, "
                f"at {first_step.origin}. "
                "One package under two names breaks Crossplane's lock. Keep one"
            )
            yield _build_diagnostic(step, "spec.package", message)
        is_family_member = step.ref.kind == "Provider" and not LEGACY_PROVIDER_PATTERN.fullmatch(
            package.path
        )
        if is_family_member and package.family in ("aws", "azure", "gcp"):
            registry = package.source.rpartition("/")[0]
            first_step, first_registry = by_family.setdefault(package.family, (step, registry))
            if first_registry != registry:
                message = (
                    f"the {package.family} family comes from {registry} here, "
                    f"and from {first_registry} at {first_step.origin}. "
                    "Both would claim the same CRDs. Use one registry"
                )
                yield _build_diagnostic(step, "spec.package", message)


def _check_secret_keys(objects: list[Object]) -> Iterator[Diagnostic]:
    secrets = {get_created_secret_ref(step): step for step in objects if step.secrets}
    for step in objects:
        for key_ref in _iter_secret_key_refs(step):
            namespace = step.ref.namespace or get_nested(key_ref, "namespace")
            secret_step = secrets.get(
                ObjectRef("v1", "Secret", str(get_nested(key_ref, "name")), str(namespace))
            )
            if (
                secret_step
                and (key := get_nested(key_ref, "key"))
                and str(key) not in secret_step.secrets
            ):
                message = (
                    f"reads the key {key} of {secret_step.id}, "
                    f"which has only {', '.join(secret_step.secrets)} "
                    f"at {secret_step.origin}. Use the same key in both"
                )
                yield _build_diagnostic(step, "", message)


def _iter_secret_key_refs(step: Object) -> Iterator[object]:
    """Yield the Secret key references of a provider config or a secret store."""
    spec = step.manifest.get("spec")
    if step.ref.kind.endswith("ProviderConfig"):
        if get_nested(spec, "credentials", "source") in ("Secret", "AccessToken"):
            yield get_nested(spec, "credentials", "secretRef")
    elif step.ref.kind.endswith("SecretStore"):
        for store in ("aws", "gcpsm"):
            if isinstance(
                references := get_nested(spec, "provider", store, "auth", "secretRef"), dict
            ):
                yield from references.values()


def _check_claim_providers(
    objects: list[Object], packages: list[tuple[Object, Package]], context: RenderContext
) -> Iterator[Diagnostic]:
    providers = [(step, package) for step, package in packages if step.ref.kind == "Provider"]
    members = [
        (step, package)
        for step, package in providers
        if not LEGACY_PROVIDER_PATTERN.fullmatch(package.path)
    ]
    installed = {(package.family, package.service) for _, package in members}
    # Crossplane installs a service's family provider unless skipDependencyResolution is set.
    installed |= {
        (package.family, "")
        for step, package in members
        if not step.manifest["spec"].get("skipDependencyResolution")
    }
    missing_by_origin: dict[SourceLocation | None, set[str]] = defaultdict(set)
    for step in objects:
        if get_annotation(step.manifest, CLAIM_ANNOTATION) and (
            group := PROVIDER_GROUP_PATTERN.fullmatch(step.ref.group)
        ):
            for family, service in {(group[2], group[1] or ""), (group[2], "")} - installed:
                name = f"{family}-{service}" if service else f"family-{family}"
                missing_by_origin[step.origin].add(f"provider-{name}")
    for origin, names in missing_by_origin.items():
        message = f"needs {', '.join(sorted(names))} on the hub"
        if providers:
            yield Diagnostic(
                origin or SourceLocation(""), "", f"{message}. Add them to the hub's providers"
            )
        else:
            context.notes.append(f"{origin}: {message}, whose documents install no provider.")


def _check_v2_compatibility(
    objects: list[Object], packages: list[tuple[Object, Package]]
) -> Iterator[Diagnostic]:
    controller_config_message = (
        "Crossplane 2 has no ControllerConfig. Use a DeploymentRuntimeConfig"
    )
    for step in objects:
        if step.ref.group_kind == f"ControllerConfig.{PACKAGE_GROUP}":
            yield _build_diagnostic(step, "kind", controller_config_message)
    for step, package in packages:
        if "controllerConfigRef" in step.manifest["spec"]:
            yield _build_diagnostic(
                step,
                "spec.controllerConfigRef",
                f"{controller_config_message}, and runtimeConfigRef",
            )
        if not (package.registry and package.version):
            example = f"{package.source}{package.version or ':VERSION'}"
            yield _build_diagnostic(
                step, "spec.package", f"Crossplane 2 needs a registry and a version: {example}"
            )


def _build_diagnostic(step: Step, field: str, message: str) -> Diagnostic:
    return Diagnostic(step.origin or SourceLocation(""), field, message)
