"""The source of a Helm chart: repository, name, version and credentials."""

import re
from dataclasses import dataclass

from crossboot.secrets import SecretRef


@dataclass(frozen=True)
class Chart:
    # A name in the repository or, with no repository, an archive's URL or a local path.
    name: str
    # The URL of a chart repository, or of an OCI registry (`oci://…`).
    repository: str | None = None
    version: str | None = None
    username: SecretRef | None = None
    password: SecretRef | None = None

    @property
    def is_local(self) -> bool:
        return self.repository is None and "://" not in self.name

    @property
    def base_name(self) -> str:
        """Return `name` without the directories of a path or URL and an archive's version."""
        return re.sub(r"(-v?\d+\..*)?\.tgz$", "", self.name.rpartition("/")[2])

    def __str__(self) -> str:
        return f"{self.repository}/{self.name}" if self.repository else self.name
