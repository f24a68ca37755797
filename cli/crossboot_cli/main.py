"""The `crossboot` command. Subcommands import their dependencies lazily to reduce startup time."""

import sys

import typer

from crossboot.errors import CrossbootError, InvalidInputError
from crossboot_cli.commands import cluster, files, fleet, sandbox
from crossboot_cli.output.terminal import print_stderr

app = typer.Typer(
    help="Install Crossplane and its providers in a Kubernetes cluster, register the cluster with "
    "Plural Console, and keep both in the desired state.",
    epilog="Exit status: 0 success; 1 failed, blocked or timed out; 2 invalid input; "
    "3 changes planned.",
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    rich_markup_mode=None,
    # Typer's tracebacks print local variables, which may contain secrets.
    pretty_exceptions_enable=False,
)
for command_module in (sandbox, files, cluster, fleet):
    app.add_typer(command_module.app)


def main() -> None:
    try:
        app()
    except InvalidInputError as error:
        print_stderr(*map(str, error.diagnostics))
        sys.exit(2)
    except CrossbootError as error:
        print_stderr(f"{error.reason}: {error.message.rstrip('. ')}. {error.reason.remediation}")
        sys.exit(1)
