"""Tasks that worker processes can import, and a Dask cluster to run them on."""

import os
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from gpoutlier.analysis.parallel.progress import StopRequested
from gpoutlier.models.errors import InputError

HANG_SECONDS = 600
WAIT_TIMEOUT_SECONDS = 120


def perform_task(task):
    """Append this process's ID to the task's log, and then perform its action."""
    action, log_path = task
    with open(log_path, "a") as file:
        print(os.getpid(), file=file)
    if action == "crash" or (action == "crash once" and len(read_pids(log_path)) == 1):
        os.kill(os.getpid(), signal.SIGKILL)
    if action == "hang":
        time.sleep(HANG_SECONDS)
    if action == "raise":
        raise KeyError("missing")
    if action == "reject":
        raise InputError("Too few rows.")
    return action.encode()


def run_iterations(channel, task):
    """A runner for `ChainPool`. It returns its process ID and its number of iterations."""
    iteration_count, crash_outside_pid = task
    if crash_outside_pid not in (None, os.getpid()):
        os.kill(os.getpid(), signal.SIGKILL)
    initial_count = channel.iteration_count
    with suppress(StopRequested):
        for _ in range(iteration_count):
            time.sleep(0.001)
            channel.report_iteration()
    return os.getpid(), channel.iteration_count - initial_count


def run_action(channel, task):
    """A runner for `ChainPool` that performs the tasks of `perform_task`."""
    return task and perform_task(task)


def read_pids(log_path):
    path = Path(log_path)
    return [int(line) for line in path.read_text().split()] if path.exists() else []


def is_process_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, timeout_seconds=WAIT_TIMEOUT_SECONDS):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, f"The condition was false for {timeout_seconds} s."
        time.sleep(0.02)


@contextmanager
def handle_interrupts():
    """Install Python's SIGINT handler, which a test runner in the background may lack."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@contextmanager
def start_local_cluster():
    """Yield the address of a loopback cluster whose tasks fail at their first crash."""
    dask = pytest.importorskip("dask")
    distributed = pytest.importorskip("distributed")
    config = {"distributed.scheduler.allowed-failures": 0, "distributed.scheduler.http.routes": []}
    with (
        dask.config.set(config),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
    ):
        yield cluster.scheduler_address
