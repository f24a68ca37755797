"""Builds a Crossplane package and the DeploymentRuntimeConfig of its pod."""

from collections.abc import Mapping
from typing import Annotated, Self

from pydantic import Field, model_validator

from crossboot.documents.model import (
    DnsLabel,
    DocumentModel,
    ObjectName,
    Quantity,
    build_pattern_validator,
)
from crossboot.objects import ObjectRef
from crossboot.packages import PACKAGE_GROUP, Package
from crossboot.stacks.node_pool import NodePoolToggle, Scheduling
from crossboot.stacks.quantities import is_above_limit
from crossboot.stacks.stack import UpstreamSpec, build_object_step
from crossboot.steps.kubernetes.object import Object
from crossboot.values import Json, omit_empty

PackageName = Annotated[
    str,
    build_pattern_validator(r"[\w.-]+(:\d+)?(/[\w.-]+)+", "a package name, without its version"),
]
PackageVersion = Annotated[
    str,
    build_pattern_validator(
        r"\w[\w.-]*(@sha256:[0-9a-f]{64})?|sha256:[0-9a-f]{64}", "a tag or a digest"
    ),
]


class ContainerResources(DocumentModel):
    """Sets a container's requests and limits.

    A default is adjusted if a request would exceed its limit.
    """

    requests_cpu: Quantity | None = Field(default=None, description="The CPU request.")
    requests_memory: Quantity | None = Field(default=None, description="The memory request.")
    cpu: Quantity | None = Field(default=None, description="The CPU limit.")
    memory: Quantity | None = Field(default=None, description="The memory limit.")

    @model_validator(mode="after")
    def _validate_requests(self) -> Self:
        if is_above_limit(self.requests_cpu, self.cpu) or is_above_limit(
            self.requests_memory, self.memory
        ):
            raise ValueError("a request exceeds its limit")
        return self

    def merge_defaults(self, defaults: ContainerResources) -> ContainerResources:
        """Fill unset fields from `defaults`, adjusted so that no request exceeds its limit."""
        requests_cpu, cpu = _merge_request_and_limit(
            self.requests_cpu, self.cpu, defaults.requests_cpu, defaults.cpu
        )
        requests_memory, memory = _merge_request_and_limit(
            self.requests_memory, self.memory, defaults.requests_memory, defaults.memory
        )
        return ContainerResources.model_construct(
            requests_cpu=requests_cpu, requests_memory=requests_memory, cpu=cpu, memory=memory
        )


def _merge_request_and_limit(
    request: str | None, limit: str | None, default_request: str | None, default_limit: str | None
) -> tuple[str | None, str | None]:
    merged_request, merged_limit = request or default_request, limit or default_limit
    if is_above_limit(merged_request, merged_limit):
        explicit_value = limit or request
        return explicit_value, explicit_value
    return merged_request, merged_limit


class PackagesSpec(UpstreamSpec):
    crossplane_namespace: DnsLabel | None = Field(
        default=None,
        description="Crossplane's namespace. Needed only if no other document determines it.",
    )
    node_pool: NodePoolToggle = Field(
        default_factory=NodePoolToggle,
        description="Schedules the pods on the CrossplaneStack's NodePool.",
    )
    scheduling: Scheduling = Field(
        default_factory=Scheduling, description="The pods' node selector and tolerations."
    )
    package_pull_secrets: list[ObjectName] = Field(
        default_factory=list,
        description="The names of image pull Secrets in Crossplane's namespace.",
    )
    tags: dict[str, str] = Field(
        default_factory=dict, description="Tags for the provider's IAM role, if it has one."
    )


def build_resource_requests(cpu: str, memory: str) -> ContainerResources:
    return ContainerResources.model_construct(requests_cpu=cpu, requests_memory=memory)


def build_runtime_config(
    name: str,
    resources: ContainerResources,
    pod_spec: Json,
    env: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
) -> Object:
    container = omit_empty(
        name="package-runtime",
        resources=omit_empty(
            requests=omit_empty(cpu=resources.requests_cpu, memory=resources.requests_memory),
            limits=omit_empty(cpu=resources.cpu, memory=resources.memory),
        ),
        env=[{"name": key, "value": value} for key, value in (env or {}).items()],
    )
    template = omit_empty(
        metadata=omit_empty(labels=labels), spec={"containers": [container], **pod_spec}
    )
    spec = {"deploymentTemplate": {"spec": {"selector": {}, "template": template}}}
    return build_object_step(f"{PACKAGE_GROUP}/v1beta1", "DeploymentRuntimeConfig", name, spec=spec)


def build_package_ref(kind: str, name: str) -> ObjectRef:
    return ObjectRef(f"{PACKAGE_GROUP}/v1", kind, Package.parse_reference(name).derived_name)


def build_package_step(
    kind: str,
    name: str,
    version: str,
    runtime_config: Object,
    spec: PackagesSpec,
    *,
    skip_dependencies: bool,
) -> Object:
    package_spec = {
        "package": f"{name}{'@' if version.startswith('sha256:') else ':'}{version}",
        "skipDependencyResolution": skip_dependencies,
        "runtimeConfigRef": {"name": runtime_config.ref.name},
        **omit_empty(packagePullSecrets=[{"name": secret} for secret in spec.package_pull_secrets]),
    }
    return Object(manifest=build_package_ref(kind, name).to_manifest(spec=package_spec))
