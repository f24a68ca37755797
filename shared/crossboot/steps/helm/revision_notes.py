"""Store with a release revision what it depended on that Helm does not record."""

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from crossboot.values import omit_empty

if TYPE_CHECKING:
    from crossboot.clients.helm.client import ReleaseRevision

DESCRIPTION_PREFIX = "crossboot "


@dataclass(frozen=True)
class RevisionNotes:
    """Travel in the revision's description, which Helm writes together with its manifest."""

    # The APIs that the chart tests for, and that the cluster did not serve.
    missing_apis: tuple[str, ...] = ()
    # The paths of the values that came from secrets.
    secret_paths: tuple[tuple[str, ...], ...] = ()
    # The names of the CRDs in the chart's `crds/`.
    crd_names: tuple[str, ...] = ()

    @classmethod
    def from_revision(cls, revision: ReleaseRevision) -> Self | None:
        """Return None for a revision that has failed, or that another installer created."""
        if not revision.description.startswith(DESCRIPTION_PREFIX):
            return None
        try:
            fields = json.loads(revision.description.removeprefix(DESCRIPTION_PREFIX))
        except ValueError:
            return None
        return cls(
            tuple(fields.get("missingApis", ())),
            tuple(map(tuple, fields.get("secretPaths", ()))),
            tuple(fields.get("crds", ())),
        )

    def to_description(self) -> str:
        fields = omit_empty(
            missingApis=list(self.missing_apis),
            secretPaths=list(self.secret_paths),
            crds=list(self.crd_names),
        )
        return DESCRIPTION_PREFIX + json.dumps(fields, separators=(",", ":"))
