"""Install pinned executables from conda-forge into the user's cache directory."""

import fcntl
import hashlib
import os
from pathlib import Path

HELM = "kubernetes-helm ==4.2.0"


def get_cache_directory() -> Path:
    """Return crossboot's directory under $XDG_CACHE_HOME, which defaults to ~/.cache."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "crossboot"


def install_packages(*specs: str, platform: str | None = None) -> Path:
    """Return the `bin` directory of an environment with `specs`, creating it on first use.

    `platform` is a conda subdirectory such as "linux-64". It defaults to the current platform.
    """
    digest = hashlib.sha256(repr((specs, platform)).encode()).hexdigest()[:16]
    prefix = get_cache_directory() / "tools" / digest
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix / ".lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            _create_environment(specs, platform, prefix)
            (prefix / ".complete").touch()
    return prefix / "bin"


def get_helm_executable() -> str:
    """Return $CROSSBOOT_HELM if it is set, or else the path of the pinned Helm release."""
    return os.environ.get("CROSSBOOT_HELM") or str(install_packages(HELM) / "helm")


def _create_environment(specs: tuple[str, ...], platform: str | None, prefix: Path) -> None:
    # The Lambda layer does not include rattler, and most commands never need either module.
    import asyncio

    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            list(specs),
            platforms=[platform, "noarch"] if platform else None,  # type: ignore[list-item]
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, show_progress=False)

    asyncio.run(solve_and_install())
