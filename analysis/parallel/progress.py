"""Progress reporting and cooperative cancellation."""

import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

_PACKAGE_LOGGER = logging.getLogger("gpoutlier")


class StopRequested(Exception):
    """The user has asked the running tasks to stop."""


class ProgressChannel:
    """Counts a task's iterations, and tells the task when to stop.

    `listener` is called after each iteration, and may call `request_stop`.
    """

    def __init__(self, listener: Callable[[], None] | None = None) -> None:
        self.listener = listener
        self.iteration_count = 0
        self.is_stop_requested = False
        self.is_aborted = False  # The second Ctrl-C sets this, in case a library catches it.

    def report_iteration(self) -> None:
        """Count one iteration, and raise `StopRequested` if the task must stop."""
        self.iteration_count += 1
        if self.listener:
            self.listener()
        if self.is_stop_requested:
            raise StopRequested

    def request_stop(self) -> None:
        self.is_stop_requested = True


@contextmanager
def defer_first_interrupt(channel: ProgressChannel) -> Iterator[None]:
    """Turn the first Ctrl-C into a stop request. The second raises `KeyboardInterrupt`."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    # A worker ignores SIGINT, or it would return an interrupted fit as a finished task.
    if not is_main_thread or signal.getsignal(signal.SIGINT) in (signal.SIG_IGN, None):
        yield
        return

    def handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
        if channel.is_stop_requested:
            channel.is_aborted = True
            raise KeyboardInterrupt
        channel.request_stop()

    previous_handler = signal.signal(signal.SIGINT, handle_interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


class _LogSuppression:
    """Counts the active suppressions, which may overlap in different threads."""

    lock = threading.Lock()
    depth = 0
    original_level = logging.NOTSET


@contextmanager
def suppress_progress_log() -> Iterator[None]:
    """Silence the package's messages below WARNING, for a fit that is part of a larger job."""
    with _LogSuppression.lock:
        if _LogSuppression.depth == 0:
            _LogSuppression.original_level = _PACKAGE_LOGGER.level
            _PACKAGE_LOGGER.setLevel(max(_PACKAGE_LOGGER.getEffectiveLevel(), logging.WARNING))
        _LogSuppression.depth += 1
    try:
        yield
    finally:
        with _LogSuppression.lock:
            _LogSuppression.depth -= 1
            if _LogSuppression.depth == 0:
                _PACKAGE_LOGGER.setLevel(_LogSuppression.original_level)
