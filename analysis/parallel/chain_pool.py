"""Running the segments of one fit's chains in the calling process and in workers.

A new worker needs seconds to import PyMC and load compiled code, which is longer than many fits
take. The calling process therefore runs tasks itself, starts workers only when the work is long
enough, and assigns tasks to a worker only once it is ready. It schedules between its iterations.
A task holds its random generator, so its result does not depend on where it runs.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Self

import cloudpickle
from rich.console import Console
from rich.progress import Progress

from gpoutlier.analysis.parallel.idle_workers import get_idle_workers
from gpoutlier.analysis.parallel.progress import (
    ProgressChannel,
    StopRequested,
    defer_first_interrupt,
)
from gpoutlier.analysis.parallel.remote_runner import RemoteRunner, TaskRunner
from gpoutlier.analysis.parallel.worker_process import WorkerProcess, can_start_workers

logger = logging.getLogger(__name__)

MIN_PARALLEL_SECONDS = 1.5  # Workers start when the projected duration exceeds this.
_MIN_MEASUREMENT_SECONDS = 0.2  # A projection from a shorter measurement is unreliable.
_SCHEDULING_INTERVAL_SECONDS = 0.002
_REFRESH_INTERVAL_SECONDS = 0.1
_WORKER_MODULE = "gpoutlier.analysis.inference.samplers.custom_mcmc"
# A platform without shared memory or semaphores, or at its process limit, raises one of these.
_START_ERRORS = (OSError, ImportError, NotImplementedError)

_are_workers_forced = ContextVar("are_workers_forced", default=False)


@contextmanager
def force_workers() -> Iterator[None]:
    """Make every pool with several cores run all its tasks in workers, and raise their errors.

    Tests use this, because their fits would finish before a worker starts.
    """
    with _are_workers_forced.set(True):
        yield


def prestart_workers(cores: int) -> None:
    """Start the workers of a later pool, for work that is known in advance to be long."""
    if cores > 1 and can_start_workers():
        with suppress(*_START_ERRORS):
            get_idle_workers().prestart(cores - 1, _WORKER_MODULE)


class ChainPool[Task, Result]:
    """Calls `runner(channel, task)` for each task, on up to `cores` cores.

    Each worker receives `runner` once, and is ready when it has run `trial_task`.
    `expected_iteration_count` estimates the iterations of all calls to `map` together.
    Inside the `with` block, the first Ctrl-C only requests a stop through `channel`.
    """

    def __init__(
        self,
        runner: TaskRunner[Task, Result],
        trial_task: Task,
        cores: int,
        *,
        expected_iteration_count: int = 0,
        progressbar: bool = False,
    ) -> None:
        self.channel = ProgressChannel(self._schedule_if_due)
        self._runner = runner
        self._trial_task = trial_task
        self._expected_iteration_count = expected_iteration_count
        self._unstarted_count = cores - 1 if can_start_workers() else 0
        self._is_forced = _are_workers_forced.get() and self._unstarted_count > 0
        self._remotes: list[RemoteRunner] = []
        self._pending: deque[int] = deque()
        self._tasks: Sequence[Task] = ()
        self._results: dict[int, Result] = {}
        self._finished_remote_iterations = 0
        self._start_time = time.monotonic()
        self._next_scheduling_time = 0.0
        self._next_refresh_time = 0.0
        self._bar = _create_progress_bar() if progressbar else None
        self._exit_stack = ExitStack()

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(defer_first_interrupt(self.channel))
        self._exit_stack.callback(self._release_workers)
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._exit_stack.close()

    def map(self, tasks: Sequence[Task], label: str, iteration_count: int) -> list[Result]:
        """Return the tasks' results in order. `iteration_count` is the total of all the tasks."""
        self._tasks = tasks
        self._pending = deque(range(len(tasks)))
        self._results = {}
        total = self._count_iterations() + iteration_count
        self._expected_iteration_count = max(self._expected_iteration_count, total)
        with self._show_progress(label, iteration_count):
            while len(self._results) < len(tasks):
                if self._pending and not self._is_forced:
                    index = self._pending.popleft()
                    self._schedule()
                    self._results[index] = self._runner(self.channel, tasks[index])
                else:
                    calls = [remote.call for remote in self._remotes if remote.call]
                    wait(calls, _REFRESH_INTERVAL_SECONDS, FIRST_COMPLETED)
                    self._schedule()
        return [self._results.pop(index) for index in range(len(tasks))]

    @cached_property
    def _payload(self) -> bytes:
        return cloudpickle.dumps((self._runner, self._trial_task))

    def _count_iterations(self) -> int:
        running_count = sum(remote.iteration_count for remote in self._remotes)
        return self.channel.iteration_count + self._finished_remote_iterations + running_count

    def _schedule_if_due(self) -> None:
        if time.monotonic() >= self._next_scheduling_time:
            self._schedule()

    def _schedule(self) -> None:
        """Add workers, collect their results, assign pending tasks and refresh the progress bar."""
        if self._unstarted_count:
            self._add_workers()
        for remote in list(self._remotes):
            if self.channel.is_stop_requested:
                remote.request_stop()
            try:
                self._advance_remote(remote)
            except StopRequested:  # The task has no partial result, and its worker is intact.
                remote.task_index = None
                raise
            except Exception as error:
                self._discard_remote(remote, error)
        now = time.monotonic()
        self._next_scheduling_time = now + _SCHEDULING_INTERVAL_SECONDS
        if self._bar and self._bar.tasks and now >= self._next_refresh_time:
            self._next_refresh_time = now + _REFRESH_INTERVAL_SECONDS
            bar_task = self._bar.tasks[0]
            completed = self._count_iterations() - bar_task.fields["first_iteration"]
            self._bar.update(bar_task.id, completed=completed, refresh=True)

    def _add_workers(self) -> None:
        """Take idle workers at once, and start new ones if the work is long enough."""
        workers = get_idle_workers().acquire(self._unstarted_count)
        self._unstarted_count -= len(workers)
        try:
            if self._is_forced or self._is_work_long():
                workers += [WorkerProcess() for _ in range(self._unstarted_count)]
                self._unstarted_count = 0
            while workers:
                self._remotes.append(RemoteRunner(workers[-1]))
                workers.pop()
        except _START_ERRORS as error:
            self._unstarted_count = 0
            for worker in workers:
                worker.kill()
            if self._is_forced:
                raise
            logger.warning("Cannot start a worker process, so fewer cores are used: %s", error)

    def _is_work_long(self) -> bool:
        elapsed = time.monotonic() - self._start_time
        if elapsed < _MIN_MEASUREMENT_SECONDS or self.channel.is_stop_requested:
            return False
        finished_fraction = max(self._count_iterations(), 1) / max(
            self._expected_iteration_count, 1
        )
        return elapsed / min(finished_fraction, 1.0) >= MIN_PARALLEL_SECONDS

    def _advance_remote(self, remote: RemoteRunner) -> None:
        if remote.call:
            if not remote.call.done():
                return
            result = remote.call.result()
            if remote.task_index is not None:
                self._results[remote.task_index] = result
                self._finished_remote_iterations += remote.iteration_count
            remote.is_loaded = True
            remote.call = None
            remote.task_index = None
        if not remote.is_loaded:
            # A worker that is busy with an earlier pool's call must not accumulate more of them.
            if self._is_forced or not remote.worker.is_busy:
                remote.load(self._payload)
        elif self._pending:
            remote.submit(self._pending[0], self._tasks[self._pending[0]])
            self._pending.popleft()

    def _discard_remote(self, remote: RemoteRunner, error: Exception) -> None:
        """Requeue a failed worker's task. An error of the task itself recurs in this process."""
        self._remotes.remove(remote)
        remote.worker.kill()
        remote.close()
        if self._is_forced:
            raise error
        if remote.task_index is not None:
            self._pending.append(remote.task_index)
        reason = "it was terminated" if isinstance(error, BrokenExecutor) else repr(error)
        logger.warning("A worker process failed (%s), so fewer cores are used.", reason)

    def _release_workers(self) -> None:
        while self._remotes:
            remote = self._remotes.pop()
            remote.close()
            if remote.task_index is None:
                get_idle_workers().release(remote.worker)
            else:  # An exception ended `map`, and nothing will read this task's result.
                remote.worker.kill()

    @contextmanager
    def _show_progress(self, label: str, iteration_count: int) -> Iterator[None]:
        if self._bar is None:
            yield
            return
        bar_task = self._bar.add_task(
            label, total=iteration_count, first_iteration=self._count_iterations()
        )
        with self._bar:
            yield
        self._bar.remove_task(bar_task)


def _create_progress_bar() -> Progress | None:
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        return None
    return Progress(console=console, transient=True, auto_refresh=False)
