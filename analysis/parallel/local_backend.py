"""Running independent tasks in local worker processes."""

from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ThreadPoolExecutor, wait
from typing import Any

from gpoutlier.analysis.parallel.task_execution import WORKER_DIED_MESSAGE, IndexedReplies, Reply
from gpoutlier.analysis.parallel.worker_process import WorkerProcess, can_start_workers

MAX_ATTEMPTS = 3


def run_locally(
    execute: Callable[[Any], Reply], tasks: dict[int, Any], worker_count: int
) -> IndexedReplies:
    """Yield each task's index and reply as it finishes."""
    if can_start_workers():
        return _run_in_workers(execute, tasks, worker_count)
    return _run_in_thread(execute, tasks)


def _run_in_workers(
    execute: Callable[[Any], Reply], tasks: dict[int, Any], worker_count: int
) -> IndexedReplies:
    """Give each worker one task at a time, so that a crash identifies its task."""
    pending = deque(tasks)
    crash_counts = Counter[int]()
    idle_workers: list[WorkerProcess] = []
    running: dict[Future[Reply], tuple[int, WorkerProcess]] = {}
    started_workers: set[WorkerProcess] = set()
    try:
        while pending or running:
            while pending and len(running) < worker_count:
                worker = idle_workers.pop() if idle_workers else WorkerProcess()
                started_workers.add(worker)
                index = pending.popleft()
                running[worker.submit(execute, tasks[index])] = (index, worker)
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, worker = running.pop(future)
                if not isinstance(future.exception(), BrokenExecutor):
                    idle_workers.append(worker)
                    yield index, future.result()
                    continue
                worker.kill()
                started_workers.remove(worker)
                crash_counts[index] += 1
                if crash_counts[index] < MAX_ATTEMPTS:
                    pending.append(index)
                else:
                    yield index, WORKER_DIED_MESSAGE
    finally:
        for worker in started_workers:
            worker.kill()


def _run_in_thread(execute: Callable[[Any], Reply], tasks: dict[int, Any]) -> IndexedReplies:
    """Avoid the main thread, where a fit would catch Ctrl-C and return an incomplete result."""
    with ThreadPoolExecutor(1) as executor:
        for index, task in tasks.items():
            yield index, executor.submit(execute, task).result()
