"""Running one independent task, and the replies that every backend yields."""

import threading
from collections.abc import Callable, Generator
from typing import Any

from threadpoolctl import threadpool_limits

from gpoutlier.analysis.parallel.progress import suppress_progress_log
from gpoutlier.models.errors import InputError

type Reply = bytes | str  # A result, or an error message.
type IndexedReplies = Generator[tuple[int, Reply]]

WORKER_DIED_MESSAGE = "Its worker died each time that it was tried. It may need more memory."

# The threads of a process share PyTensor's functions and the BLAS thread limit.
_execution_lock = threading.Lock()


def execute_task(function: Callable[[Any], bytes], task: Any) -> Reply:
    """Return `function(task)`, or the message of the exception that it raises."""
    try:
        with _execution_lock, threadpool_limits(1), suppress_progress_log():
            return function(task)
    except InputError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
