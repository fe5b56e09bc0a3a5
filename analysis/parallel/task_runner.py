"""Running many independent tasks, locally or on a Dask cluster, without losing finished work."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from gpoutlier.analysis.parallel.local_backend import run_locally
from gpoutlier.analysis.parallel.resources import (
    WORKER_PROCESS_BYTES,
    count_available_cores,
    get_available_memory,
)
from gpoutlier.analysis.parallel.result_cache import (
    TaskOutcome,
    build_result_paths,
    has_valid_result,
    write_result,
)
from gpoutlier.analysis.parallel.task_execution import IndexedReplies, execute_task

logger = logging.getLogger(__name__)

_PROGRESS_MESSAGE_COUNT = 20


def run_tasks(
    function: Callable[[Any], bytes],
    tasks: Sequence[Any],
    cache_directory: Path,
    cores: int | None = None,
    scheduler: str | None = None,
) -> list[TaskOutcome]:
    """Return each task's outcome, in order. Cached results are reused, and failures are retried.

    A task must contain everything that its result depends on, including its seed.
    """
    outcomes = [TaskOutcome(path) for path in build_result_paths(function, tasks, cache_directory)]
    unfinished = {
        index: task
        for index, task in enumerate(tasks)
        if not has_valid_result(outcomes[index].path)
    }
    finished_count = len(tasks) - len(unfinished)
    if finished_count:
        logger.info(f"Resuming: {finished_count:,} of {len(tasks):,} were already finished.")
    if not unfinished:
        return outcomes
    message_interval = max(1, len(tasks) // _PROGRESS_MESSAGE_COUNT)
    try:
        with closing(_dispatch_tasks(function, unfinished, cores, scheduler)) as replies:
            for index, reply in replies:
                if isinstance(reply, str):
                    outcomes[index] = TaskOutcome(outcomes[index].path, reply)
                else:
                    write_result(reply, outcomes[index].path)
                finished_count += 1
                if finished_count == len(tasks) or finished_count % message_interval == 0:
                    logger.info(f"{finished_count:,} of {len(tasks):,} done.")
    except KeyboardInterrupt:
        logger.info("Finished results are kept. Run the same command again to resume.")
        raise
    return outcomes


def _dispatch_tasks(
    function: Callable[[Any], bytes],
    tasks: dict[int, Any],
    cores: int | None,
    scheduler: str | None,
) -> IndexedReplies:
    execute = partial(execute_task, function)
    if scheduler is not None:
        from gpoutlier.analysis.parallel.dask_backend import run_on_cluster  # Dask is optional.

        return run_on_cluster(execute, tasks, scheduler)
    max_worker_count = max(1, get_available_memory() // WORKER_PROCESS_BYTES)
    return run_locally(execute, tasks, min(cores or count_available_cores(), max_worker_count))
