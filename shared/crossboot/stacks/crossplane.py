"""Renders a CrossplaneStack: Crossplane's Helm release, its NodePool and its ImageConfigs."""

from collections.abc import Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from crossboot.documents.model import (
    DnsLabel,
    DocumentModel,
    JsonValues,
    ObjectName,
    build_pattern_validator,
)
from crossboot.objects import ObjectRef
from crossboot.packages import PACKAGE_GROUP, PACKAGE_KINDS, Package
from crossboot.stacks.chart import ChartFields, ReleaseName
from crossboot.stacks.node_pool import NODE_CLASSES, NODE_POOL_PLACEMENT, NodePool
from crossboot.stacks.quantities import is_above_limit
from crossboot.stacks.stack import (
    DEFAULT_CROSSPLANE_NAMESPACE,
    RenderContext,
    Stack,
    UpstreamSpec,
    build_object_step,
    build_secret_prerequisite,
)
from crossboot.stacks.values_from import validate_target_paths
from crossboot.steps.helm.release import Release
from crossboot.steps.kubernetes.prerequisite import Prerequisite
from crossboot.steps.step import Step
from crossboot.values import Json, compute_digest, deep_merge, get_nested

RegistryPrefix = Annotated[
    str, build_pattern_validator(r"[\w.-]+(:\d+)?(/[\w.-]+)*", "a registry, with no scheme")
]


class Install(ChartFields):
    """Configures Crossplane's Helm release."""

    name: ReleaseName = Field(default="crossplane", description="The name of the Helm release.")
    namespace: DnsLabel = Field(
        default=DEFAULT_CROSSPLANE_NAMESPACE,
        description="The namespace of Crossplane. The other stacks default to it.",
    )
    override_all_values: JsonValues = Field(
        default_factory=dict,
        description=(
            "If set, replaces `values` and the stack's defaults. `valuesFrom` still applies."
        ),
    )

    @model_validator(mode="after")
    def _validate_overriding_values(self) -> Self:
        validate_target_paths(self.values_from, self.override_all_values)
        return self


class Registry(DocumentModel):
    """Configures a mirror, a pull secret or both for the packages under a prefix."""

    prefix: RegistryPrefix = Field(
        default="xpkg.crossplane.io",
        description="The registry, or registry path, to which this entry applies.",
    )
    mirror: RegistryPrefix | None = Field(
        default=None, description="The registry, or registry path, that replaces `prefix`."
    )
    pull_secret: ObjectName | None = Field(
        default=None, description="The name of an image pull Secret in Crossplane's namespace."
    )

    def render_steps(self, namespace: str) -> list[Step]:
        steps: list[Step] = []
        if self.mirror:
            steps.append(
                _build_image_config("mirror", self.prefix, rewriteImage={"prefix": self.mirror})
            )
        if self.pull_secret:
            # Crossplane matches pull secrets against the rewritten image path.
            registry = {"authentication": {"pullSecretRef": {"name": self.pull_secret}}}
            secret = build_secret_prerequisite(self.pull_secret, namespace)
            config = _build_image_config("login", self.mirror or self.prefix, registry=registry)
            steps += [secret, config.with_dependencies(secret)]
        return steps


def _build_image_config(purpose: str, prefix: str, **settings: Json) -> Step:
    spec = {"matchImages": [{"type": "Prefix", "prefix": prefix}], **settings}
    return build_object_step(
        f"{PACKAGE_GROUP}/v1beta1",
        "ImageConfig",
        f"{purpose}-{compute_digest(prefix, 8)}",
        spec=spec,
    )


def _adjust_default_resources(defaults: Json, overrides: object) -> Json:
    """Return `defaults`, adjusted so that no request exceeds its limit after `overrides`."""
    requests, limits = dict(defaults["requests"]), dict(defaults["limits"])
    for name in requests:
        if is_above_limit(requests[name], limit := get_nested(overrides, "limits", name)):
            requests[name] = limit
        if is_above_limit(request := get_nested(overrides, "requests", name), limits[name]):
            limits[name] = request
    return {"requests": requests, "limits": limits}


class CrossplaneSpec(UpstreamSpec):
    install: Install = Field(
        default_factory=Install, description="The chart and values of Crossplane's Helm release."
    )
    node_pool: NodePool = Field(
        default_factory=NodePool,
        description=(
            "A dedicated Spot NodePool for Crossplane. Requires EKS Auto Mode or Karpenter."
        ),
    )
    registries: list[Registry] = Field(
        default_factory=list, description="Mirrors and pull secrets for package registries."
    )


class CrossplaneStack(Stack):
    """Installs Crossplane."""

    spec: CrossplaneSpec = Field(
        default_factory=CrossplaneSpec, description="The configuration of this CrossplaneStack."
    )

    def get_crossplane_install_namespace(self) -> str:
        return self.spec.install.namespace

    def is_node_pool_unsupported(self, context: RenderContext) -> bool:
        return self.spec.node_pool.enabled and context.cluster_info.compute not in NODE_CLASSES

    def render_steps(self, context: RenderContext) -> list[Step]:
        node_pools = self._render_node_pool(context)
        release = self._build_release(context, use_node_pool=bool(node_pools))
        return [
            *node_pools,
            release.with_dependencies(*node_pools),
            *self._render_image_configs(),
            *_render_package_prerequisites(release),
        ]

    def _render_node_pool(self, context: RenderContext) -> list[Step]:
        if self.is_node_pool_unsupported(context):
            context.notes.append(
                "The cluster has neither Auto Mode nor Karpenter, so no NodePool is created "
                "and nodePool.enabled is ignored."
            )
        if self.spec.node_pool.enabled and context.supports_node_pool:
            return [self.spec.node_pool.build_step(context)]
        return []

    def _build_release(self, context: RenderContext, *, use_node_pool: bool) -> Release:
        install = self.spec.install
        placement = (
            NODE_POOL_PLACEMENT | {"rbacManager": NODE_POOL_PLACEMENT} if use_node_pool else {}
        )
        resources = {
            key: _adjust_default_resources(defaults, install.values.get(key))
            for key, defaults in context.get_default("crossplane.resources").items()
        }
        values = deep_merge(
            context.get_default("crossplane.values"), resources, placement, install.values
        )
        step_id = Release(name=install.name, namespace=install.namespace).id
        return Release(
            name=install.name,
            namespace=install.namespace,
            chart=install.resolve_default_chart(context, "crossplane", step_id),
            values=install.override_all_values or values,
            values_from=install.secret_values,
            is_crossplane=True,
        )

    def _render_image_configs(self) -> Iterator[Step]:
        for registry in self.spec.registries:
            yield from registry.render_steps(self.spec.install.namespace)


def _render_package_prerequisites(release: Release) -> Iterator[Step]:
    """Yield a step that waits for each package listed in the values of `release`.

    Crossplane creates these packages at startup, so they are not in the release's manifest.
    """
    for kind in PACKAGE_KINDS:
        references = get_nested(release.values, kind.lower(), "packages")
        if not isinstance(references, list):
            continue
        for reference in map(str, references):
            name = Package.parse_reference(reference).default_name
            manifest = ObjectRef(f"{PACKAGE_GROUP}/v1", kind, name).to_manifest(
                spec={"package": reference}
            )
            yield Prerequisite(target=manifest).with_dependencies(release)
