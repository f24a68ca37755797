"""Defines the base class of all stacks and the context in which they are rendered."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

from pydantic import Field

from crossboot.cluster import ClusterInfo, build_cluster_arn
from crossboot.defaults.current import CURRENT_DEFAULTS
from crossboot.defaults.table import Defaults
from crossboot.documents.fleet import Metadata
from crossboot.documents.model import ClusterName, DocumentModel, JsonValues, Labels
from crossboot.names import to_kubernetes_name
from crossboot.objects import ObjectRef
from crossboot.secrets import SecretRef
from crossboot.steps.kubernetes.object import Object
from crossboot.steps.kubernetes.policy import ObjectPolicy
from crossboot.steps.kubernetes.prerequisite import Prerequisite
from crossboot.steps.step import Step
from crossboot.values import FieldPath, Json, get_nested, omit_empty

DEFAULT_CROSSPLANE_NAMESPACE = "crossplane-system"
CROSSBOOT_API_GROUP = "crossboot"
HOPS_API_GROUP = "crossplane.hops.ops.com.ai"


class RenderError(Exception):
    """Reports that the field at `path` prevents rendering the stack for this cluster."""

    def __init__(self, path: FieldPath, message: str) -> None:
        self.path, self.message = path, message


@contextmanager
def with_field_path_prefix(*path: str) -> Iterator[None]:
    """Prepend `path` to the field path of any RenderError raised in the block."""
    try:
        yield
    except RenderError as error:
        raise RenderError((*path, *error.path), error.message) from None


@dataclass(frozen=True)
class RenderContext:
    """Holds the target cluster's properties and the other documents rendered for it."""

    cluster_info: ClusterInfo
    # The documents' `clusterName`, which may differ from the cluster's name in EKS.
    cluster_alias: str | None = None
    crossplane_namespace: str = DEFAULT_CROSSPLANE_NAMESPACE
    # False if the CrossplaneStack enables a NodePool that the cluster does not support.
    supports_node_pool: bool = True
    # On a hub, a claim creates its cluster instead of installing its apps.
    is_hub: bool = False
    # For a hub's child cluster: the namespace on the hub that contains its managed resources.
    hub_namespace: str | None = None
    # All stacks and Kubernetes manifests that are rendered for this cluster.
    stacks: tuple[Stack, ...] = ()
    objects: tuple[Json, ...] = ()
    # Non-fatal messages that `validate` prints.
    notes: list[str] = field(default_factory=list)
    defaults: Defaults = CURRENT_DEFAULTS
    # By step id, the key of the default version that the step uses. Rendering fills it.
    default_version_keys: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return _require_cluster_property(self.cluster_info.name, "name", "--cluster")

    @property
    def account(self) -> str:
        return _require_cluster_property(self.cluster_info.account, "account", "--account")

    @property
    def region(self) -> str:
        return _require_cluster_property(self.cluster_info.region, "region", "--region")

    @property
    def arn(self) -> str:
        return build_cluster_arn(self.name, self.account, self.region)

    def get_default(self, key: str) -> Any:
        return self.defaults.settings[key]

    def resolve_default_version(self, key: str, step_id: str) -> str:
        """Return the default version `key` for the step `step_id`, and record that it is used."""
        self.default_version_keys[step_id] = key
        return self.defaults.installed_versions.get(step_id) or self.defaults.versions[key]

    def build_resource_name(self, suffix: str = "") -> str:
        """Return a valid Kubernetes name made of the cluster's name and `suffix`."""
        return to_kubernetes_name(to_kubernetes_name(self.cluster_alias or self.name) + suffix)

    def list_stacks[S: Stack](self, kind: type[S]) -> list[S]:
        return [stack for stack in self.stacks if isinstance(stack, kind)]

    def has_manifest(self, ref: ObjectRef) -> bool:
        """Return whether the documents include a manifest for `ref`, in any API version."""
        return any(str(ObjectRef.from_manifest(manifest)) == str(ref) for manifest in self.objects)


def _require_cluster_property(value: str | None, property_name: str, option: str) -> str:
    if value is None:
        raise RenderError(
            (), f"needs the cluster's {property_name}, which is not known. Pass {option}"
        )
    return value


class DocumentRef(DocumentModel):
    """Identifies a stack or a Kubernetes manifest among the documents."""

    kind: str = Field(description="The kind of the document, optionally as `KIND.GROUP`.")
    name: str = Field(description="The `metadata.name` of the document.")
    namespace: str | None = Field(
        default=None, description="Selects one of several documents with that kind and name."
    )

    def __str__(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))


class StackSpec(DocumentModel):
    cluster_name: ClusterName | None = Field(
        default=None,
        description=(
            "In a profile, limits the document to the cluster of this name. For a local "
            "command, sets the cluster's name."
        ),
    )
    depends_on: list[DocumentRef] = Field(
        default_factory=list,
        description="The documents whose steps must all be ready before this stack is applied.",
    )


class UpstreamSpec(StackSpec):
    """Adds the fields that all hops-ops stacks accept."""

    labels: Labels = Field(
        default_factory=dict, description="Labels for a provider's ServiceAccount."
    )
    management_policies: list[str] = Field(
        default_factory=list, description="Accepted for compatibility with hops-ops, and ignored."
    )
    kubernetes_provider_config_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with hops-ops, and ignored."
    )
    helm_provider_config_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with hops-ops, and ignored."
    )
    aws_provider_config_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with hops-ops, and ignored."
    )
    provider_config_ref: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with hops-ops, and ignored."
    )
    crossplane: JsonValues = Field(
        default_factory=dict, description="Accepted for compatibility with hops-ops, and ignored."
    )


class Stack(DocumentModel):
    """Defines a document that renders to a list of steps."""

    api_version: str = Field(description="The API group and version of the stack.")
    kind: str = Field(description="The kind of the stack.")
    metadata: Metadata = Field(description="The name, namespace and labels of the document.")
    spec: StackSpec = Field(
        default_factory=StackSpec, description="The configuration of the stack."
    )
    status: Annotated[Any, Field(exclude=True)] = Field(
        default=None,
        description="Ignored, so that the output of `kubectl get -o yaml` is valid input.",
    )

    @abstractmethod
    def render_steps(self, context: RenderContext) -> list[Step]:
        """Return the steps that install this stack, without I/O.

        The linker adds Namespace steps and the dependencies between stacks.
        """

    def render_policies(self) -> list[ObjectPolicy]:
        """Return the policies that this document sets for the cluster's objects."""
        return []

    def get_crossplane_install_namespace(self) -> str | None:
        """Return the namespace in which this stack installs Crossplane, or None if it does not."""
        return None

    def get_child_ref(self, context: RenderContext) -> ObjectRef | None:
        """Return the hub's managed resource for the child cluster that this stack describes."""
        return None

    def resolve_hub_defaults(self, hub: RenderContext) -> Self:
        """Return a copy with the defaults from `hub` set, to be rendered for the child cluster."""
        return self

    def add_ownership_labels(self, labels: Mapping[str, str]) -> dict[str, str]:
        """Return `labels` (or AWS tags) plus the two ownership labels that hops-ops adds."""
        kind_label = f"hops.ops.com.ai/{self.kind.lower()}"
        return {
            **labels,
            "hops.ops.com.ai/managed": "true",
            kind_label: to_kubernetes_name(self.metadata.name),
        }


def build_object_step(
    api_version: str,
    kind: str,
    name: str,
    namespace: str = "",
    *,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **fields: Any,
) -> Object:
    manifest = ObjectRef(api_version, kind, name, namespace).to_manifest(**fields)
    manifest["metadata"] |= omit_empty(labels=labels, annotations=annotations)
    return Object(manifest=manifest)


def build_secret_step(
    name: str, namespace: str, data: Mapping[str, SecretRef], type: str = "Opaque"
) -> Object:
    return Object(
        manifest=ObjectRef("v1", "Secret", name, namespace).to_manifest(type=type), secrets=data
    )


def build_secret_prerequisite(name: str, namespace: str) -> Prerequisite:
    """Return a step that waits for the Secret `namespace`/`name`.

    If a document creates that Secret, the linker substitutes that document's step.
    """
    return Prerequisite(target=ObjectRef("v1", "Secret", name, namespace).to_manifest())


def require_fields(spec: Json, field_paths: Iterable[str], condition: str) -> None:
    """Raise RenderError if `spec` has no value at one of the dot-separated `field_paths`."""
    if missing := [path for path in field_paths if not get_nested(spec, *path.split("."))]:
        suffix = "".join(f", as is {path}" for path in missing[1:])
        raise RenderError(("spec", *missing[0].split(".")), f"is required {condition}{suffix}")


def replace_fields[M: DocumentModel](model: M, /, **changes: object) -> M:
    """Return a copy of `model` with `changes`, and raise TypeError for an unknown field name.

    Neither pydantic nor mypy checks the names passed to `model_copy`.
    """
    if unknown_names := changes.keys() - type(model).model_fields.keys():
        raise TypeError(f"{type(model).__name__} has no field {min(unknown_names)}")
    return model.model_copy(update=changes)
