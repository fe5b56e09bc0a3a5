"""The `gpoutlier` command."""

import signal
from collections.abc import Sequence
from importlib import import_module


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand in `argv` (by default `sys.argv[1:]`) and return its exit status."""
    if argv is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        # Until the runner installs its handlers there is nothing to clean up.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    from gpoutlier.analysis.commands.parser import build_parser
    from gpoutlier.analysis.commands.runner import run_reporting_errors

    arguments = build_parser().parse_args(argv)
    # The runner's GC settings and Ctrl-C handling must apply to the script's import.
    name = "gpoutlier.analysis." + arguments.command.replace("-", "_")
    return run_reporting_errors(
        lambda arguments: import_module(name).run_command(arguments),
        arguments,
        owns_process=argv is None,
    )
