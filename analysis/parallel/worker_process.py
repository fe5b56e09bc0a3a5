"""One loky worker process, which ignores Ctrl-C and exits with its parent.

loky starts a new interpreter that does not import `__main__`, so a script needs no guard and the
start method of `multiprocessing` has no effect. A worker imports this module before it can monitor
its parent, so this module imports nothing slow.
"""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

import psutil

_PARENT_POLL_SECONDS = 0.5
_FEEDER_TIMEOUT_SECONDS = 1.0
_WORKER_ENVIRONMENT = {
    "BLIS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    # loky restarts a worker that grows by 300 MB, which would discard its compiled model.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",
}


def can_start_workers() -> bool:
    """Return False in a daemon process, such as a Dask worker, which may not have children."""
    return not multiprocessing.current_process().daemon


class WorkerProcess:
    """An executor with one process, so that a crash affects only the call that caused it."""

    def __init__(self) -> None:
        from loky import ProcessPoolExecutor  # Most fits start no worker.
        from loky.backend.context import LokyContext

        self._executor = ProcessPoolExecutor(
            max_workers=1,
            context=LokyContext(),
            initializer=_initialize_worker,
            initargs=(os.getpid(),),
            env=_WORKER_ENVIRONMENT,
        )
        with _block_interrupts():
            self._last_call: Future[Any] = self._executor.submit(os.getpid)

    @property
    def is_busy(self) -> bool:
        return not self._last_call.done()

    def submit[Result](self, function: Callable[..., Result], *arguments: Any) -> Future[Result]:
        """Queue a call. If the process is dead or dies, the future holds a `BrokenExecutor`."""
        try:
            self._last_call = self._executor.submit(function, *arguments)
        except RuntimeError as error:
            self._last_call = Future()
            self._last_call.set_exception(error)
        return self._last_call

    def kill(self) -> None:
        """Kill the process, and wait for the daemon thread that sends it calls.

        loky does not join that thread, which would then hold the last references to the queue's
        semaphores. If the interpreter exited while it removed one, loky would report a leak.
        """
        call_queue = self._executor._call_queue
        self._executor.shutdown(kill_workers=True)
        if feeder_thread := getattr(call_queue, "_thread", None):
            feeder_thread.join(_FEEDER_TIMEOUT_SECONDS)


@contextmanager
def _block_interrupts() -> Iterator[None]:
    """Block SIGINT, so that a child inherits the mask and survives Ctrl-C while it starts."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _initialize_worker(parent_pid: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()


def _exit_with_parent(parent_pid: int) -> None:
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_PARENT_POLL_SECONDS)
    os._exit(1)
