"""Atomic output, so that a failed run never damages an earlier result or an input."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gpoutlier.models.errors import InputError

STAGING_PREFIX = ".unfinished-"
# Single files are staged without the directory's lock, so its holder must not remove them.
_FILE_STAGING_PREFIX = ".partial-"


@contextmanager
def create_directory(directory: Path) -> Iterator[None]:
    """Ensure that `directory` exists in the block, and remove it if it is new and remains empty."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file, but the results need a directory.")
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        if is_new:
            remove_empty_directory(directory)


def remove_empty_directory(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def stage_directory(directory: Path, prefix: str = STAGING_PREFIX) -> Iterator[Path]:
    """Yield a staging directory whose files move into `directory` only if the block succeeds.

    Enter the block before the computation starts, so that an unusable destination fails early.
    """
    with (
        create_directory(directory),
        TemporaryDirectory(dir=directory, prefix=prefix) as staging_directory,
    ):
        yield Path(staging_directory)
        _move_files(Path(staging_directory), directory)


@contextmanager
def stage_file(path: Path) -> Iterator[Path]:
    """Yield a staging path whose file replaces `path` only if the block succeeds."""
    if path.is_dir():
        raise InputError(f"{path} is a directory, but the result needs a file name.")
    with stage_directory(path.parent, _FILE_STAGING_PREFIX) as staging_directory:
        yield staging_directory / path.name


def protect_input(source: Path, results: Iterable[Path]) -> None:
    """Raise InputError if any path in `results` is the same file as `source`."""
    for result in results:
        if source.exists() and result.exists() and result.samefile(source):
            raise InputError(f"Writing {result} would replace an input. Choose another --out.")


def _move_files(staging_directory: Path, directory: Path) -> None:
    """Move every staged file into `directory`, after checking that all of them can be moved."""
    destinations = {path: directory / path.name for path in sorted(staging_directory.iterdir())}
    for destination in destinations.values():
        if destination.is_dir():
            raise InputError(f"{destination} is a directory, so it cannot be written.")
    for path, destination in destinations.items():
        path.replace(destination)
