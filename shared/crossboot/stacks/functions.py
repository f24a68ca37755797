"""Renders a FunctionsStack, which installs Crossplane composition functions."""

from pydantic import Field

from crossboot.documents.field_defaults import apply_field_defaults
from crossboot.documents.model import DocumentModel
from crossboot.packages import Package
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
from crossboot.stacks.stack import RenderContext, RenderError, Stack
from crossboot.steps.step import Step

FUNCTIONS_WITH_DEFAULTS = ("function-auto-ready", "function-patch-and-transform")


class Function(DocumentModel):
    enabled: bool = Field(default=True, description="Whether to install the function.")
    package: PackageName | None = Field(
        default=None,
        description=(
            "The package name, without a version. Required unless the entry's key is `autoReady`."
        ),
    )
    version: PackageVersion | None = Field(
        default=None,
        description=(
            "A tag or digest. Required except for function-auto-ready and "
            "function-patch-and-transform."
        ),
    )
    skip_dependency_resolution: bool = Field(
        default=True, description="Whether Crossplane skips installing the package's dependencies."
    )
    runtime_config: ContainerResources = Field(
        default_factory=ContainerResources,
        description="The container's requests and limits. Requests default to 15m and 100Mi.",
    )


class FunctionsSpec(PackagesSpec):
    functions: dict[str, Function] = Field(
        default_factory=dict,
        description=(
            "The functions to install, under arbitrary keys. Defaults to one entry, `autoReady`."
        ),
    )


class FunctionsStack(Stack):
    """Installs Crossplane composition functions."""

    spec: FunctionsSpec = Field(
        default_factory=FunctionsSpec, description="The configuration of this FunctionsStack."
    )

    def render_steps(self, context: RenderContext) -> list[Step]:
        default_function = apply_field_defaults(
            Function(), "FunctionsStack.spec.functions.*", context.defaults.fields
        )
        functions = self.spec.functions or {"autoReady": default_function}
        return [
            step
            for key, function in functions.items()
            if function.enabled
            for step in self._render_function(context, key, function)
        ]

    def _render_function(self, context: RenderContext, key: str, function: Function) -> list[Step]:
        auto_ready_package = context.get_default("function-auto-ready.package")
        name = function.package or (auto_ready_package if key == "autoReady" else None)
        version = function.version or _find_default_version(context, name)
        if not (name and version):
            path = ("spec", "functions", key, "version" if name else "package")
            raise RenderError(path, "is required")
        resources = function.runtime_config.merge_defaults(
            build_resource_requests(**context.get_default("function.requests"))
        )
        placement = build_pod_placement(context, self.spec.node_pool, self.spec.scheduling)
        runtime_config = build_runtime_config(
            Package.parse_reference(name).derived_name, resources, placement
        )
        package = build_package_step(
            "Function",
            name,
            version,
            runtime_config,
            self.spec,
            skip_dependencies=function.skip_dependency_resolution,
        )
        return [runtime_config, package]


def _find_default_version(context: RenderContext, package_name: str | None) -> str | None:
    for key in FUNCTIONS_WITH_DEFAULTS:
        if package_name and package_name == context.get_default(f"{key}.package"):
            step_id = str(build_package_ref("Function", package_name))
            return context.resolve_default_version(key, step_id)
    return None
