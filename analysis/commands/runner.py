"""Execution of a subcommand: logging, garbage collection, error messages and the exit status."""

import argparse
import atexit
import gc
import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn, override

from gpoutlier.analysis.commands.parser import build_parser
from gpoutlier.models.errors import InputError

type Command = Callable[[argparse.Namespace], None]

EXIT_SUCCESS = 0
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130
_SIGNAL_EXIT_OFFSET = 128
_TERMINATION_SIGNALS = ("SIGTERM", "SIGHUP")
_RESEND_DELAY_SECONDS = 0.05
_GC_ALLOCATION_THRESHOLD = 100_000


def run_reporting_errors(
    run_command: Command, arguments: argparse.Namespace, *, owns_process: bool = False
) -> int:
    """Call `run_command` with progress logged to stderr, and return the exit status.

    Invalid input produces one message and no traceback. Signal handlers and the garbage
    collector's settings are global, so they change only if `owns_process` states that the process
    ends with the command.
    """
    signals = _SignalMonitor()
    try:
        if owns_process:
            signals.install_handlers()
            _configure_gc()
        with _log_to_stderr():
            run_command(arguments)
    except BaseException as error:
        # Ctrl-C during the import of an extension module surfaces as another exception.
        if isinstance(error, KeyboardInterrupt) or signals.is_interrupted:
            print("Interrupted.", file=sys.stderr)
            return EXIT_INTERRUPTED
        if not isinstance(error, InputError | OSError):
            raise
        print(f"gpoutlier {arguments.command}: {error}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    return EXIT_SUCCESS


def run_as_script(command: str, run_command: Command) -> NoReturn:
    """Run `python analysis/<script>.py` with the options of the subcommand `command`, and exit.

    A script imports its slow modules inside `run_command`, where Ctrl-C is handled.
    """
    arguments = build_parser().parse_args([command, *sys.argv[1:]])
    sys.exit(run_reporting_errors(run_command, arguments, owns_process=True))


def _configure_gc() -> None:
    """Reduce the scans of long-lived objects from imports and compilers, and skip them at exit."""
    gc.set_threshold(_GC_ALLOCATION_THRESHOLD)
    atexit.register(gc.freeze)


class _SignalMonitor:
    """Handlers that turn signals into exceptions, so that staged files and locks are removed."""

    def __init__(self) -> None:
        self.is_interrupted = False

    def install_handlers(self) -> None:
        """Leave the signals that the parent process has set to be ignored, as nohup does."""
        names = ("SIGINT", *_TERMINATION_SIGNALS)
        for number in (signal.Signals[name] for name in names if hasattr(signal, name)):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle_signal)
        sys.unraisablehook = self._handle_unraisable

    def _handle_signal(self, number: int, frame: FrameType | None) -> NoReturn:
        if number != signal.SIGINT:
            raise SystemExit(_SIGNAL_EXIT_OFFSET + number)
        self.is_interrupted = True
        raise KeyboardInterrupt

    def _handle_unraisable(self, details: Any) -> None:
        """Resend a signal whose exception was raised in a callback, which discards exceptions."""
        if isinstance(details.exc_value, KeyboardInterrupt):
            _resend_signal(signal.SIGINT)
        elif isinstance(details.exc_value, SystemExit):
            _resend_signal(signal.SIGTERM)
        else:
            sys.__unraisablehook__(details)


def _resend_signal(number: int) -> None:
    timer = threading.Timer(_RESEND_DELAY_SECONDS, signal.raise_signal, [number])
    timer.daemon = True
    timer.start()


class _StderrHandler(logging.Handler):
    """A handler that looks up `sys.stderr` for each record, since progress bars redirect it."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


@contextmanager
def _log_to_stderr() -> Iterator[None]:
    """Print the package's INFO messages to stderr inside the block, and to no other handler."""
    logger = logging.getLogger("gpoutlier")
    handler = _StderrHandler()
    previous_level = logger.level
    previous_propagate = logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
        logger.propagate = previous_propagate
