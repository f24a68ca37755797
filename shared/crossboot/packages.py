"""References to Crossplane packages."""

import re
from dataclasses import dataclass, replace
from typing import Self

PACKAGE_GROUP = "pkg.crossplane.io"
PACKAGE_KINDS = ("Provider", "Function", "Configuration")
PACKAGE_GROUP_KINDS = {f"{kind}.{PACKAGE_GROUP}" for kind in PACKAGE_KINDS}
CONTRIB_REGISTRY = "xpkg.crossplane.io/crossplane-contrib"


@dataclass(frozen=True)
class Package:
    # Empty if the reference omits the registry, which only Crossplane 1 accepts.
    registry: str
    path: str
    # A tag or digest, with its `:` or `@`.
    version: str

    @classmethod
    def parse_reference(cls, reference: str) -> Self:
        match = re.fullmatch(r"(?s)(?:([^/]*\.[^/]*)/)?(.*?)((?::[^/@]*)?(?:@.*)?)", reference)
        assert match
        return cls(match[1] or "", match[2], match[3])

    @property
    def source(self) -> str:
        return f"{self.registry or 'xpkg.crossplane.io'}/{self.path}"

    @property
    def default_name(self) -> str:
        """Return the object name that Crossplane generates for this package."""
        return re.sub(r"[^a-z0-9]+", "-", self.path.lower())[:63].strip("-")

    @property
    def derived_name(self) -> str:
        """Return `default_name` without the path prefix that a registry mirror adds."""
        return replace(self, path="/".join(self.path.split("/")[-2:])).default_name

    @property
    def family(self) -> str:
        """Return the provider family: `aws` for provider-family-aws and for provider-aws-s3."""
        return self._provider_suffix.partition("-")[0]

    @property
    def service(self) -> str:
        return self._provider_suffix.partition("-")[2]

    @property
    def _provider_suffix(self) -> str:
        return re.sub(r"^.*?provider-(family-|upjet-|jet-)?", "", self.path.rpartition("/")[2])
