"""References to Kubernetes objects, and accessors for their metadata and status."""

from dataclasses import dataclass
from typing import Self

from crossboot.values import Json, get_nested, omit_empty

BUILTIN_NAMESPACES = frozenset({"default", "kube-system", "kube-public", "kube-node-lease"})


@dataclass(frozen=True, order=True)
class ObjectRef:
    api_version: str
    kind: str
    name: str
    namespace: str = ""

    @classmethod
    def from_manifest(cls, manifest: Json) -> Self:
        metadata = manifest["metadata"]
        namespace = metadata.get("namespace") or ""
        return cls(manifest["apiVersion"], manifest["kind"], metadata["name"], namespace)

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def group_kind(self) -> str:
        """Return the kind qualified by its API group, such as `Secret` or `Deployment.apps`."""
        return f"{self.kind}.{self.group}".rstrip(".")

    def to_manifest(self, **fields: object) -> Json:
        metadata = omit_empty(name=self.name, namespace=self.namespace)
        return {"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata, **fields}

    def __str__(self) -> str:
        return "/".join(part for part in (self.group_kind, self.namespace, self.name) if part)


def strip_api_version(ref: ObjectRef) -> ObjectRef:
    return ObjectRef(f"{ref.group}/", ref.kind, ref.name, ref.namespace)


def get_condition(live_object: Json, condition_type: str) -> Json:
    """Return the status condition of type `condition_type`, or an empty dict."""
    conditions = get_nested(live_object, "status", "conditions")
    if not isinstance(conditions, list):
        return {}
    return next((item for item in conditions if get_nested(item, "type") == condition_type), {})


def is_condition_true(live_object: Json, condition_type: str) -> bool:
    """Return whether the condition is True and was observed for the current generation."""
    condition, generation = (
        get_condition(live_object, condition_type),
        live_object["metadata"].get("generation"),
    )
    return condition.get("status") == "True" and condition.get("observedGeneration") in (
        None,
        generation,
    )


def is_deleting(live_object: Json) -> bool:
    return "deletionTimestamp" in live_object["metadata"]


def get_annotation(live_object: Json, name: str) -> str | None:
    return get_nested(live_object, "metadata", "annotations", name)  # type: ignore[no-any-return]


def get_owning_release(live_object: Json) -> tuple[str, str] | None:
    """Return the namespace and name of the Helm release that owns `live_object`, if any.

    A release also owns the Secrets in which Helm stores its revisions.
    """
    annotations, labels = (
        get_nested(live_object, "metadata", key) or {} for key in ("annotations", "labels")
    )
    if name := annotations.get("meta.helm.sh/release-name"):
        return annotations.get("meta.helm.sh/release-namespace", ""), name
    if live_object.get("kind") == "Secret" and labels.get("owner") == "helm":
        return live_object["metadata"]["namespace"], labels.get("name", "")
    return None


def format_label_selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
