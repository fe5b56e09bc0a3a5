"""Task results on disk, each named by a digest of everything that it depends on.

A result is bytes and is never unpickled, so an output directory from someone else cannot run code.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpoutlier.analysis.tables.atomic_output import stage_file

CACHE_DIRECTORY_NAME = ".finished"  # Inside an output directory.
_PACKAGE_DIRECTORY = Path(__file__).parents[2]
_SOURCE_DIRECTORY_NAMES = ("analysis", "custom_steps", "models")
_NUMERICAL_LIBRARIES = ("numba", "numpy", "pymc", "pytensor", "scipy")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_RESULT_NAME_PATTERN = "[0-9a-f]" * (2 * _CHECKSUM_BYTES)
_SEED_HEX_DIGITS = 15


class TaskOutcome(NamedTuple):
    """The path of a task's result or, if `error` is not empty, the reason that it has none."""

    path: Path
    error: str = ""

    def read(self) -> bytes:
        return self.path.read_bytes()[_CHECKSUM_BYTES:]


def build_result_paths(
    function: Callable[[Any], bytes], tasks: Sequence[Any], cache_directory: Path
) -> list[Path]:
    """Return a path for each task, which changes with the task, the code and the libraries."""
    versions = [version(name) for name in _NUMERICAL_LIBRARIES]
    context = (function.__qualname__, compute_source_digest(), versions)
    return [cache_directory / compute_digest((context, task)) for task in tasks]


def write_result(result: bytes, path: Path) -> None:
    with stage_file(path) as staging_path:
        staging_path.write_bytes(hashlib.sha256(result).digest() + result)


def has_valid_result(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return hashlib.sha256(content[_CHECKSUM_BYTES:]).digest() == content[:_CHECKSUM_BYTES]


def discard_unused_results(cache_directory: Path, outcomes: Sequence[TaskOutcome]) -> None:
    """Delete the results that runs with other data, options or code left in the cache."""
    used_paths = {outcome.path for outcome in outcomes}
    for path in set(cache_directory.glob(_RESULT_NAME_PATTERN)) - used_paths:
        path.unlink()


def derive_seed(seed: int, *names: str | int) -> int:
    """Return a task's seed, which depends on its names and not on its index among the tasks."""
    return int(compute_digest((seed, *names))[:_SEED_HEX_DIGITS], 16)


def compute_digest(value: Any) -> str:
    """Return a digest that, unlike a pickle's, is equal for equal contents in any process."""
    if isinstance(value, np.ndarray):
        content = f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif is_dataclass(value):
        content = compute_digest([getattr(value, field.name) for field in fields(value)]).encode()
    elif isinstance(value, list | tuple):
        content = ",".join(map(compute_digest, value)).encode()
    elif isinstance(value, str | int | float | None):
        content = repr(value).encode()
    else:
        raise TypeError(f"A task cannot contain a value of type {type(value).__name__}.")
    return hashlib.sha256(content).hexdigest()


@cache
def compute_source_digest(package_directory: Path = _PACKAGE_DIRECTORY) -> str:
    """Return a digest of the source files, since a version number would miss an edited sampler."""
    sources = sorted(
        (path.relative_to(package_directory).as_posix(), path.read_text(encoding="utf-8"))
        for name in _SOURCE_DIRECTORY_NAMES
        for path in (package_directory / name).rglob("*.py")
    )
    return compute_digest(sources)
