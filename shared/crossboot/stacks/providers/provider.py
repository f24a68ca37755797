"""Builds a provider's ServiceAccount, runtime configs, packages and provider configs."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

from pydantic import Field

from crossboot.documents.model import DnsLabel, DocumentModel, ObjectName, build_pattern_validator
from crossboot.names import to_kubernetes_name
from crossboot.objects import ObjectRef
from crossboot.stacks.node_pool import build_pod_placement
from crossboot.stacks.runtime import (
    ContainerResources,
    PackageName,
    PackagesSpec,
    PackageVersion,
    build_package_ref,
    build_package_step,
    build_resource_requests,
    build_runtime_config,
)
from crossboot.stacks.secret import SecretDataKey
from crossboot.stacks.stack import (
    RenderContext,
    RenderError,
    Stack,
    build_object_step,
    build_secret_prerequisite,
)
from crossboot.steps.kubernetes.object import Object
from crossboot.steps.step import Step
from crossboot.values import Json, get_nested

ServiceName = Annotated[
    str, build_pattern_validator(r"[a-z0-9]+", "a service's name, such as s3 or network")
]


@dataclass(frozen=True)
class ProviderDefinition:
    """Describes a provider's config API. Its defaults have the key `provider-<key>`."""

    key: str
    # The apiVersion of its ProviderConfig and ClusterProviderConfig.
    config_version: str
    # The first major version that has the namespaced `.m.` groups.
    namespaced_from: int = 0
    # Whether its cluster-scoped API groups are still widely used, and so also get configs.
    has_legacy_users: bool = False


@dataclass(frozen=True)
class WorkloadIdentity:
    """Holds the annotations, labels and variables that give a provider's pods credentials."""

    annotations: Mapping[str, str] = field(default_factory=dict)
    pod_labels: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)


class PackageFields(DocumentModel):
    name: PackageName | None = Field(
        default=None,
        description="The package name, without a version. Defaults to the stack's pinned package.",
    )
    version: PackageVersion | None = Field(
        default=None,
        description="A tag, a digest or TAG@sha256:DIGEST. Service packages use only the tag.",
    )
    skip_dependency_resolution: bool = Field(
        default=True, description="Whether Crossplane skips installing the package's dependencies."
    )


class Service(DocumentModel):
    """Configures one service package of a provider family."""

    enabled: bool = Field(default=True, description="Whether to install the service's package.")
    runtime_config: ContainerResources | None = Field(
        default=None, description="Requests and limits for this service, merged over the family's."
    )


class ProviderSpec(PackagesSpec):
    enabled: bool = Field(default=True, description="Whether to install the provider.")
    package: PackageFields = Field(
        default_factory=PackageFields, description="The provider's package."
    )
    runtime_config: ContainerResources = Field(
        default_factory=ContainerResources,
        description="The container's requests and limits. Requests default to 100m and 256Mi.",
    )
    provider_config_name: ObjectName | None = Field(
        default=None,
        description=(
            "The name of the provider config. Defaults to the cluster's name, or to the "
            "provider's name for GitHub, Listmonk, OpenPanel and Zitadel."
        ),
    )
    provider_config_namespace: DnsLabel = Field(
        default="default", description="The namespace of the namespaced ProviderConfig."
    )


class FamilySpec(ProviderSpec):
    providers: dict[ServiceName, Service] = Field(
        default_factory=dict,
        description="The service packages to install, by service name, such as `s3` or `network`.",
    )


class SecretKeySelector(DocumentModel):
    """Selects a key of a Kubernetes Secret."""

    name: ObjectName = Field(description="The name of the Secret.")
    namespace: DnsLabel | None = Field(
        default=None, description="The namespace of the Secret. Defaults to Crossplane's namespace."
    )
    key: SecretDataKey = Field(
        default="credentials", description="The key that contains the credentials."
    )

    def build_reference(self, context: RenderContext) -> Json:
        namespace = self.namespace or context.crossplane_namespace
        return {"name": self.name, "namespace": namespace, "key": self.key}


class SecretFields(DocumentModel):
    """Selects a key of a Kubernetes Secret, with the field names of hops-ops."""

    secret_name: ObjectName | None = Field(
        default=None, description="The name of the Secret with the provider's credentials."
    )
    secret_namespace: DnsLabel | None = Field(
        default=None,
        description="The namespace of that Secret. Defaults to Crossplane's namespace.",
    )
    secret_key: SecretDataKey = Field(
        default="credentials", description="The key of the credentials in that Secret."
    )

    def build_secret_credentials(self, context: RenderContext) -> Json:
        if self.secret_name is None:
            raise RenderError(("spec", "secretName"), "is required with the source Secret")
        key = SecretKeySelector(
            name=self.secret_name, namespace=self.secret_namespace, key=self.secret_key
        )
        return {"source": "Secret", "secretRef": key.build_reference(context)}


@dataclass(frozen=True)
class ProviderInstallation:
    service_account: Object
    providers: list[Object]
    steps: list[Step]


def _get_version_tag(version: str) -> str:
    """Return the tag of `version`. A digest identifies one package, so services cannot share it."""
    if version.startswith("sha256:"):
        message = "needs a tag for the service packages. Use TAG@sha256:…"
        raise RenderError(("spec", "package", "version"), message)
    return version.partition("@")[0]


class ProviderStack(Stack):
    spec: ProviderSpec = Field(
        default_factory=ProviderSpec, description="The configuration of the provider."
    )

    def render_steps(self, context: RenderContext) -> list[Step]:
        return self.render_provider_steps(context) if self.spec.enabled else []

    @abstractmethod
    def render_provider_steps(self, context: RenderContext) -> list[Step]: ...

    def build_installation(
        self,
        provider: ProviderDefinition,
        context: RenderContext,
        identity: WorkloadIdentity | None = None,
        name: str | None = None,
        service_account_name: str | None = None,
    ) -> ProviderInstallation:
        """Return the ServiceAccount, runtime configs and Providers that install `provider`."""
        spec, identity = self.spec, identity or WorkloadIdentity()
        name = name or context.build_resource_name(f"-{provider.key}")
        # A ServiceAccount created by Crossplane would be replaced with each package revision.
        service_account = build_object_step(
            "v1",
            "ServiceAccount",
            service_account_name or name,
            context.crossplane_namespace,
            labels=self.add_ownership_labels(spec.labels),
            annotations=identity.annotations,
        )
        pod_spec = {"serviceAccountName": service_account.ref.name}
        pod_spec |= build_pod_placement(context, spec.node_pool, spec.scheduling)
        build_config = partial(
            build_runtime_config, pod_spec=pod_spec, env=identity.env, labels=identity.pod_labels
        )
        resources = spec.runtime_config.merge_defaults(
            build_resource_requests(**context.get_default("provider.requests"))
        )
        default_config = build_config(name, resources)
        package_name, version = self._resolve_package(provider, context)
        runtime_configs = [default_config]
        packages = [
            build_package_step(
                "Provider",
                package_name,
                version,
                default_config,
                spec,
                skip_dependencies=spec.package.skip_dependency_resolution,
            )
        ]
        for service_name, service in self._get_enabled_services().items():
            suffix = f"{provider.key}-{service_name}"
            config = default_config
            if service.runtime_config:
                config_name = to_kubernetes_name(
                    f"{self.get_provider_config_name(context)}-{suffix}"
                )
                config = build_config(config_name, service.runtime_config.merge_defaults(resources))
                runtime_configs.append(config)
            service_package = f"{package_name.rpartition('/')[0]}/provider-{suffix}"
            tag = _get_version_tag(version)
            packages.append(
                build_package_step(
                    "Provider", service_package, tag, config, spec, skip_dependencies=True
                )
            )
        return ProviderInstallation(
            service_account, packages, [service_account, *runtime_configs, *packages]
        )

    def _resolve_package(
        self, provider: ProviderDefinition, context: RenderContext
    ) -> tuple[str, str]:
        """Return the name and version of the provider's package."""
        package, key = self.spec.package, f"provider-{provider.key}"
        name = package.name or context.get_default(f"{key}.package")
        step_id = str(build_package_ref("Provider", name))
        return name, package.version or context.resolve_default_version(key, step_id)

    def _get_enabled_services(self) -> dict[str, Service]:
        services = self.spec.providers if isinstance(self.spec, FamilySpec) else {}
        return {name: service for name, service in services.items() if service.enabled}

    def get_provider_config_name(self, context: RenderContext) -> str:
        return self.spec.provider_config_name or context.build_resource_name()

    def build_provider_configs(
        self, provider: ProviderDefinition, context: RenderContext, config_spec: Json
    ) -> list[Step]:
        """Return the provider configs, and a prerequisite for the Secret that they reference."""
        secret = get_nested(config_spec, "credentials", "secretRef")
        prerequisites = (
            [build_secret_prerequisite(secret["name"], secret["namespace"])] if secret else []
        )
        configs = [
            Object(manifest=ref.to_manifest(spec=config_spec)).with_dependencies(*prerequisites)
            for ref in dict.fromkeys(
                self._list_config_refs(provider, context, get_nested(secret, "namespace"))
            )
            if not context.has_manifest(ref)
        ]
        return [*prerequisites, *configs]

    def _list_config_refs(
        self, provider: ProviderDefinition, context: RenderContext, secret_namespace: str | None
    ) -> Iterator[ObjectRef]:
        """Yield the named config that hops-ops creates, and the `default` config."""
        version, name = provider.config_version, self.get_provider_config_name(context)
        major = re.match(r"v?(\d+)\.", self._resolve_package(provider, context)[1])
        is_legacy_only = major is not None and int(major[1]) < provider.namespaced_from
        if is_legacy_only or provider.has_legacy_users:
            for config_name in ("default", name):
                yield ObjectRef(version.replace(".m.", "."), "ProviderConfig", config_name)
        if is_legacy_only:
            return
        yield ObjectRef(version, "ClusterProviderConfig", "default")
        # A namespaced config reads its Secret from its own namespace, not secretRef.namespace.
        if secret_namespace in (None, self.spec.provider_config_namespace):
            yield ObjectRef(version, "ProviderConfig", name, self.spec.provider_config_namespace)
        if secret_namespace:
            yield ObjectRef(version, "ClusterProviderConfig", name)
