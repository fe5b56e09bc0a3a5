"""Exclusive use of an output directory, in which only gpoutlier's own files are replaced.

Files are recognized by their content, so that the results of earlier releases count too, and a
result to which the user has added columns does not.
"""

import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gpoutlier.analysis.tables.atomic_output import (
    STAGING_PREFIX,
    create_directory,
    protect_input,
)
from gpoutlier.models.errors import InputError

logger = logging.getLogger(__name__)

REPORT_FILE = "report.html"
OUTLIERS_FILE = "outliers.csv"
EVENTS_FILE = "events.csv"
GROUPS_FILE = "groups.csv"
FITS_DIRECTORY_NAME = "fits"
GROUP_COLUMN_ATTRIBUTE = "group_column"  # of each saved fit in `FITS_DIRECTORY_NAME`
_LOCK_FILE = ".gpoutlier.lock"
_SIGNATURE_BYTES = 1 << 20
_SIGNATURES = {
    REPORT_FILE: (
        rb'<!doctype html><html lang="en"><head><meta charset="utf-8">.*?'
        rb'(?:<meta name="generator" content="gpoutlier|'
        rb"</title><style>\s*body \{ font: 16px/1\.5 system-ui, sans-serif; color: #1c1c1c;)"
    ),
    # A quoted column name may contain a line break.
    OUTLIERS_FILE: (
        rb'row,(?:[^"\n]|"[^"]*")*?,fitted,residual,outlier_probability(?:,cleaned)?\r?\n'
    ),
    EVENTS_FILE: rb"kind,first_row,last_row,start,end,size,probability",
    GROUPS_FILE: rb"group,status,rows,flagged,converged,error,fit,notes\r?\n",
    "models.csv": rb"model,noise,kernel,log_evidence,",
    "samplers.csv": rb"sampler,quantity,",
    "study.csv": rb"factor,value,replication,sampler,",
    "summary.csv": rb"case,replications,failed,",
    "checks.csv": rb"case,check,quantity,",
    "replications.csv": rb"case,replication,",
    "anneal.csv": rb"schedule,epsilon,mean_steps,",
    "runs.csv": rb"schedule,epsilon,run,",
    "convergence.csv": rb"proposal,method,N,ks_distance,",
    "identity.csv": rb"method,N,resampled_mean,",
}


@contextmanager
def claim_output_directory(
    directory: Path, file_names: Iterable[str], input_path: Path | None = None
) -> Iterator[None]:
    """Lock `directory` for a run that writes `file_names` there.

    Raise InputError if another run holds the lock, or if one of the files exists and is either
    `input_path` or not a result of gpoutlier.
    """
    paths = [directory / name for name in file_names]
    if input_path is not None:
        protect_input(input_path, paths)
    with create_directory(directory), _lock_directory(directory):
        for path in paths:
            if path.exists(follow_symlinks=False) and not is_result_file(path):
                raise InputError(
                    f"{path} was not written by gpoutlier, or has been edited, so it will not be "
                    "replaced. Move it, or choose another --out."
                )
        # With the lock held, these can only be left from a run that was killed.
        for parent in (directory, directory / FITS_DIRECTORY_NAME):
            for path in parent.glob(f"{STAGING_PREFIX}*"):
                shutil.rmtree(path, ignore_errors=True)
        yield


def is_result_file(path: Path) -> bool:
    """Return whether `path` is a file that this or an earlier release wrote under that name."""
    if not path.is_file():
        return False
    if path.suffix == ".nc":
        return _is_saved_fit(path)
    with path.open("rb") as file:
        return re.match(_SIGNATURES[path.name], file.read(_SIGNATURE_BYTES), re.DOTALL) is not None


def remove_stale_result(path: Path, input_path: Path) -> bool:
    """Delete `path` if an earlier run wrote it and this one does not read it, and report that."""
    is_input = input_path.exists() and path.exists() and path.samefile(input_path)
    if is_input or not is_result_file(path):
        return False
    path.unlink()
    logger.info("Removed %s, which was from an earlier run.", path)
    return True


def _is_saved_fit(path: Path) -> bool:
    import h5netcdf  # The import is slow, and a new directory does not need it.

    try:
        with h5netcdf.File(path, "r") as file:
            return "gpoutlier_format" in file.attrs
    except OSError, RuntimeError, KeyError, ValueError:
        return False


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    """Hold an operating-system lock, which ends with the process even if that is killed."""
    lock = FileLock(directory / _LOCK_FILE, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another gpoutlier run is writing to {directory}. Wait for it to finish, or choose "
            "another --out."
        ) from None
    try:
        yield
    finally:
        # filelock rejects a file that was unlinked while it waited. Windows refuses to unlink.
        with suppress(OSError):
            (directory / _LOCK_FILE).unlink()
        lock.release()
