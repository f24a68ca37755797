"""Read and write the ownership markers that tie a live object to a step."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Self

from crossboot.objects import get_annotation, get_owning_release
from crossboot.values import Json, compute_digest, get_nested

# The value is the step id, because controllers copy annotations to unmanaged objects.
STEP_ANNOTATION = "crossboot/step"
RELEASE_NAME_ANNOTATION = "meta.helm.sh/release-name"
RELEASE_NAMESPACE_ANNOTATION = "meta.helm.sh/release-namespace"
# The value is the digest of the id of the step whose chart has the object in `crds/`.
CHART_CRD_LABEL = "crossboot/release"
# A merge patch for `metadata` that removes the markers of all kinds.
MARKER_REMOVAL: Json = {
    "annotations": dict.fromkeys(
        (STEP_ANNOTATION, RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION)
    ),
    "labels": {CHART_CRD_LABEL: None},
}


class MarkerKind(Enum):
    OBJECT_STEP = auto()
    RELEASE = auto()
    CHART_CRD = auto()


@dataclass(frozen=True)
class Marker:
    kind: MarkerKind
    value: str

    @classmethod
    def from_step_id(cls, step_id: str) -> Self:
        return cls(MarkerKind.OBJECT_STEP, step_id)

    @classmethod
    def from_release(cls, namespace: str, name: str) -> Self:
        return cls(MarkerKind.RELEASE, f"{namespace}/{name}")

    @classmethod
    def from_chart_step_id(cls, step_id: str) -> Self:
        return cls(MarkerKind.CHART_CRD, compute_digest(step_id))

    @property
    def field_manager(self) -> str:
        """Return the field manager that applies the objects with this marker."""
        return "helm" if self.kind is MarkerKind.RELEASE else "crossboot"

    @property
    def field_path(self) -> tuple[str, ...]:
        match self.kind:
            case MarkerKind.OBJECT_STEP:
                return "metadata", "annotations", STEP_ANNOTATION
            case MarkerKind.RELEASE:
                return "metadata", "annotations", RELEASE_NAME_ANNOTATION
            case MarkerKind.CHART_CRD:
                return "metadata", "labels", CHART_CRD_LABEL

    def to_metadata(self) -> Json:
        match self.kind:
            case MarkerKind.OBJECT_STEP:
                return {"annotations": {STEP_ANNOTATION: self.value}}
            case MarkerKind.RELEASE:
                namespace, _, name = self.value.partition("/")
                return {
                    "labels": {"app.kubernetes.io/managed-by": "Helm"},
                    "annotations": {
                        RELEASE_NAME_ANNOTATION: name,
                        RELEASE_NAMESPACE_ANNOTATION: namespace,
                    },
                }
            case MarkerKind.CHART_CRD:
                return {"labels": {CHART_CRD_LABEL: self.value}}

    def matches_step_id(self, step_id: str) -> bool:
        """Return whether the step `step_id` sets this marker."""
        match self.kind:
            case MarkerKind.OBJECT_STEP:
                return self.value == step_id
            case MarkerKind.RELEASE:
                return f"Release/{self.value}" == step_id
            case MarkerKind.CHART_CRD:
                return self.value == compute_digest(step_id)


def read_marker(live: Json) -> Marker | None:
    """Return the marker of `live`. Of several, which a race can leave, the strongest counts."""
    step_id = get_annotation(live, STEP_ANNOTATION)
    if step_id and _names_object(step_id, live):
        return Marker.from_step_id(step_id)
    if release := get_owning_release(live):
        return Marker.from_release(*release)
    if digest := get_nested(live, "metadata", "labels", CHART_CRD_LABEL):
        return Marker(MarkerKind.CHART_CRD, digest)
    return None


def _names_object(step_id: str, live: Json) -> bool:
    """Return whether `step_id` identifies `live`, and was not copied from another object."""
    group_kind, *namespaces, name = step_id.split("/") if "/" in step_id else ("", "")
    live_namespace = live["metadata"].get("namespace")
    return (
        group_kind.partition(".")[0] == live["kind"]
        and name == live["metadata"]["name"]
        and (not live_namespace or (namespaces or ["default"]) == [live_namespace])
    )
