"""Worker processes kept between fits, because a new one needs seconds to import PyMC."""

import os
import threading
from importlib import import_module

from gpoutlier.analysis.parallel.worker_process import WorkerProcess
from gpoutlier.models.numerics.gc_control import suspend_gc

IDLE_TIMEOUT_SECONDS = 300.0


class IdleWorkers:
    """Holds released workers, and kills each after `timeout_seconds` or when the process exits."""

    def __init__(self, timeout_seconds: float = IDLE_TIMEOUT_SECONDS) -> None:
        self._timeout_seconds = timeout_seconds
        self._timers: dict[WorkerProcess, threading.Timer] = {}
        self._lock = threading.Lock()
        self._owner_pid = os.getpid()
        self._has_exit_hook = False

    def acquire(self, max_count: int) -> list[WorkerProcess]:
        """Remove and return up to `max_count` workers."""
        with self._lock:
            workers = list(self._timers)[:max_count]
            for worker in workers:
                self._timers.pop(worker).cancel()
        return workers

    def release(self, worker: WorkerProcess) -> None:
        timer = threading.Timer(self._timeout_seconds, self._kill_if_idle, (worker,))
        timer.daemon = True
        with self._lock:
            self._timers[worker] = timer
            timer.start()
            if not self._has_exit_hook:
                # At exit loky waits for its workers in a hook of this kind, which precedes
                # `atexit`. Later hooks run first, so a worker that is importing delays nothing.
                threading._register_atexit(self.kill_all)  # type: ignore[attr-defined]
                self._has_exit_hook = True

    def prestart(self, count: int, module_name: str) -> None:
        """Make `count` workers available, and have them import a module in the background."""
        workers = self.acquire(count)
        workers += [WorkerProcess() for _ in range(count - len(workers))]
        for worker in workers:
            worker.submit(_import_module, module_name)
            self.release(worker)

    def kill_all(self) -> None:
        if os.getpid() != self._owner_pid:  # A forked child inherits the exit hook.
            return
        for worker in self.acquire(len(self._timers)):
            worker.kill()

    def _kill_if_idle(self, worker: WorkerProcess) -> None:
        with self._lock:
            timer = self._timers.pop(worker, None)
        if timer:
            worker.kill()


_idle_workers_by_pid: dict[int, IdleWorkers] = {}


def get_idle_workers() -> IdleWorkers:
    """Return this process's idle workers. A forked child must not use its parent's."""
    return _idle_workers_by_pid.setdefault(os.getpid(), IdleWorkers())


def _import_module(module_name: str) -> None:
    with suspend_gc():
        import_module(module_name)
