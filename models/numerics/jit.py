"""Numba compilation with an on-disk cache that is invalidated when a callee changes."""

import hashlib
import inspect
import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

from gpoutlier.models.array_types import Array

logger = logging.getLogger(__name__)

# Vectorized sums need reassociation. NaN and infinity keep their IEEE semantics, because they
# report a failed factorization.
DEFAULT_FASTMATH = frozenset({"contract", "reassoc", "nsz", "arcp"})
# These flags are for code whose accuracy depends on the order of its sums.
ORDERED_FASTMATH = frozenset({"contract"})

_DIGEST_LENGTH = 8


def jit(
    function: Callable[..., Any] | None = None,
    *,
    allocates: bool = True,
    fastmath: bool | frozenset[str] = DEFAULT_FASTMATH,
) -> Any:
    """Apply `numba.njit` with an on-disk cache, IEEE division and the GIL released.

    `allocates=False` disables reference counting, which otherwise dominates a per-row loop.
    """

    def decorate(function: Callable[..., Any]) -> Any:
        # Numba validates its cache against the caller's file only, so a digest that covers the
        # callees' sources is appended to the name from which Numba derives the cache file's name.
        function.__qualname__ += "_" + _compute_source_digest(function)
        dispatcher = numba.njit(
            nogil=True,
            error_model="numpy",
            fastmath=fastmath if isinstance(fastmath, bool) else set(fastmath),
            # A callee left as a symbol resolves to one copy when freshly compiled and to another
            # when loaded from the cache. They round differently, which changes a seed's draws.
            forceinline=True,
            no_cfunc_wrapper=True,
            _nrt=allocates,
        )(function)
        _enable_caching(dispatcher)
        return dispatcher

    return decorate(function) if function else decorate


# This decorator is for functions that are called once per row and allocate nothing.
jit_row = partial(jit, allocates=False)


def _enable_caching(dispatcher: Any) -> None:
    if not numba.extending.is_jitted(dispatcher):  # NUMBA_DISABLE_JIT is set.
        return
    try:
        dispatcher.enable_caching()
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
        _warn_cache_unavailable()


@cache
def _warn_cache_unavailable() -> None:
    """Log the warning once per process."""
    logger.warning(
        "Numba has no writable cache directory, so every process compiles gpoutlier again. "
        "Set NUMBA_CACHE_DIR to a writable directory."
    )


def _compute_source_digest(function: Callable[..., Any]) -> str:
    """Hash the file of `function` and the names of its callees, which end in their own digests."""
    digest = hashlib.sha256(Path(inspect.getfile(function)).read_bytes())
    for name in function.__code__.co_names:
        callee = function.__globals__.get(name)
        # An overloaded function lists its compiled implementations in `implementations`.
        for implementation in getattr(callee, "implementations", [callee]):
            if numba.extending.is_jitted(implementation):
                digest.update(implementation.py_func.__qualname__.encode())
    return digest.hexdigest()[:_DIGEST_LENGTH]


def to_float_array(values: Any) -> Array:
    """Return a writable, C-contiguous float64 array, the one layout that is compiled for."""
    return np.require(values, dtype=np.float64, requirements=["C", "W"])


@jit_row
def get_broadcast_value(values: Array, row: int) -> float:
    """Return the value for `row` from an array with either one value per row or a single value."""
    return values[row if len(values) > 1 else 0]
