"""Running independent tasks on a Dask cluster."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from gpoutlier.analysis.parallel.result_cache import compute_source_digest
from gpoutlier.analysis.parallel.task_execution import WORKER_DIED_MESSAGE, IndexedReplies, Reply
from gpoutlier.models.errors import InputError

try:
    import distributed
except ImportError:
    raise InputError(
        "--scheduler needs Dask, which is not installed. Install gpoutlier with its extra, "
        "gpoutlier[dask], or omit --scheduler to use local processes."
    ) from None

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 10.0
_WAIT_TIMEOUT_SECONDS = 10.0


def run_on_cluster(
    execute: Callable[[Any], Reply], tasks: dict[int, Any], address: str
) -> IndexedReplies:
    """Yield each task's index and reply as it finishes."""
    with _connect_client(address) as client:
        # Dask fails every task that a dead worker held, so each of them is retried alone.
        retry_indices = []
        for index, reply in _gather_replies(client, execute, tasks):
            if reply == WORKER_DIED_MESSAGE:
                retry_indices.append(index)
            else:
                yield index, reply
        for index in retry_indices:
            yield from _gather_replies(client, execute, {index: tasks[index]})


def _connect_client(address: str) -> distributed.Client:
    try:
        if not address.strip():  # Dask would start a local cluster.
            raise ValueError("the address is empty")
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address!r} ({error}). Check the address, or "
            "omit --scheduler to use local processes."
        ) from None


def _gather_replies(
    client: distributed.Client, execute: Callable[[Any], Reply], tasks: dict[int, Any]
) -> IndexedReplies:
    calls = [_TaskCall(execute, task) for task in tasks.values()]
    indices = dict(zip(client.map(_TaskCall.run, calls, pure=False), tasks, strict=True))
    completed = distributed.as_completed(list(indices), loop=client.loop)
    while indices:
        if not completed.has_ready():
            _wait_for_first_result(client, list(indices))
        future = next(completed)
        try:
            reply = future.result()
        except distributed.KilledWorker:
            reply = WORKER_DIED_MESSAGE
        except distributed.CancelledError, OSError:
            raise InputError(
                "The Dask scheduler was lost, or cancelled the tasks. Finished results are kept: "
                "run the same command again to resume."
            ) from None
        yield indices.pop(future), reply
        future.release()


def _wait_for_first_result(client: distributed.Client, futures: list[distributed.Future]) -> None:
    """Wait until a future completes, and log once if the cluster has no workers."""
    has_logged = False
    while True:
        with suppress(TimeoutError):
            with suppress(distributed.CancelledError):  # `Future.result` raises it again.
                distributed.wait(futures, _WAIT_TIMEOUT_SECONDS, return_when="FIRST_COMPLETED")
            return
        if not has_logged and client.status == "running" and not client.nthreads():
            logger.info("The cluster has no workers. Waiting for one; Ctrl-C keeps finished tasks.")
            has_logged = True


class _TaskCall:
    """Hides a task from Dask, which would search its tuples, lists and dataclasses for keys."""

    def __init__(self, execute: Callable[[Any], Reply], task: Any) -> None:
        self._execute = execute
        self._task = task
        self._source_digest = compute_source_digest()

    def run(self) -> Reply:
        if compute_source_digest() != self._source_digest:
            return "The worker has a different version of gpoutlier. Install the same everywhere."
        return self._execute(self._task)
