"""A copy of a task runner in a worker process, with shared memory for progress and cancellation."""

import pickle
import struct
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from multiprocessing.shared_memory import SharedMemory
from typing import Any

import cloudpickle

from gpoutlier.analysis.parallel.progress import ProgressChannel
from gpoutlier.analysis.parallel.worker_process import WorkerProcess
from gpoutlier.models.numerics.gc_control import suspend_gc

type TaskRunner[Task, Result] = Callable[[ProgressChannel, Task], Result]

# The shared memory holds the iteration count of the current task, and then the stop flag.
_ITERATION_COUNT = struct.Struct("q")
_STOP_FLAG_OFFSET = _ITERATION_COUNT.size

_loaded_runner: TaskRunner[Any, Any] | None = None  # Set only in a worker process.


class RemoteRunner:
    """The calling process's handle on one worker, which runs one call at a time."""

    def __init__(self, worker: WorkerProcess) -> None:
        self.worker = worker
        self.is_loaded = False
        self.call: Future[Any] | None = None
        self.task_index: int | None = None
        self._memory = SharedMemory(create=True, size=_STOP_FLAG_OFFSET + 1)

    @property
    def iteration_count(self) -> int:
        """The number of iterations that the current task has reported."""
        if self.task_index is None:
            return 0
        return _ITERATION_COUNT.unpack_from(_get_buffer(self._memory))[0]

    def load(self, payload: bytes) -> None:
        """Send a pickled pair of a runner and a trial task, which loads its compiled code."""
        self.call = self.worker.submit(_load_runner, payload)

    def submit(self, task_index: int, task: Any) -> None:
        _ITERATION_COUNT.pack_into(_get_buffer(self._memory), 0, 0)
        # loky would pickle the task in another thread, while this one runs a task that shares
        # objects with it.
        self.call = self.worker.submit(_run_task, self._memory.name, cloudpickle.dumps(task))
        self.task_index = task_index

    def request_stop(self) -> None:
        _get_buffer(self._memory)[_STOP_FLAG_OFFSET] = 1

    def close(self) -> None:
        """Free the shared memory and the worker's copy of the runner."""
        self.worker.submit(_unload_runner)
        self._memory.close()
        self._memory.unlink()


def _get_buffer(memory: SharedMemory) -> memoryview:
    assert memory.buf is not None, "The shared memory is closed."
    return memory.buf


def _load_runner(payload: bytes) -> None:
    global _loaded_runner
    with suspend_gc():
        runner, trial_task = pickle.loads(payload)
        runner(ProgressChannel(), trial_task)
    _loaded_runner = runner


def _unload_runner() -> None:
    global _loaded_runner
    _loaded_runner = None


def _run_task(memory_name: str, payload: bytes) -> Any:
    assert _loaded_runner is not None, "The worker has no runner."
    with closing(SharedMemory(memory_name, track=False)) as memory:
        buffer = _get_buffer(memory)

        def synchronize_channel() -> None:
            _ITERATION_COUNT.pack_into(buffer, 0, channel.iteration_count)
            if buffer[_STOP_FLAG_OFFSET]:
                channel.request_stop()

        channel = ProgressChannel(synchronize_channel)
        synchronize_channel()
        return _loaded_runner(channel, pickle.loads(payload))
