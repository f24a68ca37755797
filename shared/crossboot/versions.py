"""Compare chart versions, and match them against version constraints."""

import re
from collections.abc import Iterable


def parse_numbers(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d+", re.split(r"[-+]", version)[0]))


def get_minor(version: str) -> tuple[int, ...]:
    return parse_numbers(version)[:2]


def matches_version(version: str, constraint: str | None) -> bool:
    """Return whether `version` satisfies `constraint`. An empty constraint allows any release.

    As in Helm, `1.30` matches any 1.30.x, and a pre-release requires an exact match.
    """
    version, constraint = version.removeprefix("v"), (constraint or "").removeprefix("v")
    if constraint in (version, version.partition("+")[0]):
        return True
    return not _is_pre_release(version) and (not constraint or version.startswith(f"{constraint}."))


def find_newest(versions: Iterable[str], constraint: str | None = None) -> str | None:
    return max(
        (version for version in versions if matches_version(version, constraint)),
        key=parse_numbers,
        default=None,
    )


def list_newest_per_minor(versions: Iterable[str]) -> list[str]:
    stable = sorted(
        (version for version in versions if not _is_pre_release(version)), key=parse_numbers
    )
    return list({get_minor(version): version for version in stable}.values())


def get_next_crossplane_minor(version: str) -> tuple[int, ...]:
    """Return the minor version after `version`. Crossplane 2.0 directly follows 1.20."""
    major, minor = get_minor(version)
    return (2, 0) if (major, minor) == (1, 20) else (major, minor + 1)


def _is_pre_release(version: str) -> bool:
    return "-" in version.partition("+")[0]
