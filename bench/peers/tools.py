"""Installs the command-line tools that several peers use."""

from pathlib import Path

from bench.process import Command, run_command
from crossboot.clients.conda import install_packages


def install_kubectl() -> Path:
    """Return the directory that contains `kubectl`."""
    return install_packages("kubernetes-client 1.34.*")


def install_aws_cli() -> Path:
    """Return a directory with only `aws`, so that its environment's Python stays off PATH."""
    bin_directory = install_packages("awscli 2.*")
    link_directory = bin_directory.with_name("aws-only")
    if not link_directory.exists():
        # Some packages have no bytecode, which would slow every start. Not all files compile.
        compile_command: Command = [bin_directory / "python", "-m", "compileall", "-q", "-j0"]
        run_command([*compile_command, bin_directory.with_name("lib")], exit_codes=(0, 1))
        link_directory.mkdir()
        (link_directory / "aws").symlink_to(bin_directory / "aws")
    return link_directory
