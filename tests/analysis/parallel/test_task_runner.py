import logging
import multiprocessing
import signal
import socket
import sys

import pytest
from executor_tasks import (
    handle_interrupts,
    is_process_alive,
    perform_task,
    read_pids,
    start_local_cluster,
    wait_until,
)

from gpoutlier import InputError
from gpoutlier.analysis.parallel import result_cache, task_runner
from gpoutlier.analysis.parallel.result_cache import discard_unused_results
from gpoutlier.analysis.parallel.task_execution import WORKER_DIED_MESSAGE
from gpoutlier.analysis.parallel.task_runner import run_tasks

KEY_ERROR = "KeyError: 'missing'"


@pytest.fixture
def run_actions(tmp_path):
    def run_actions(*actions, **options):
        tasks = [(action, str(tmp_path / action)) for action in actions]
        return run_tasks(perform_task, tasks, tmp_path / "cache", **{"cores": 2} | options)

    return run_actions


def read_replies(outcomes):
    return [outcome.error or outcome.read() for outcome in outcomes]


def count_attempts(directory, *actions):
    return [len(read_pids(directory / action)) for action in actions]


def test_errors_and_crashes_fail_only_their_task(run_actions, tmp_path):
    replies = read_replies(run_actions("a", "crash", "raise", "crash once", "reject", "b"))
    assert replies == [b"a", WORKER_DIED_MESSAGE, KEY_ERROR, b"crash once", "Too few rows.", b"b"]
    assert count_attempts(tmp_path, "a", "b", "crash once", "crash") == [1, 1, 2, 3]


def test_rerun_repeats_only_failed_new_and_corrupt_tasks(run_actions, tmp_path):
    corrupt_path = run_actions("a", "b", "raise")[1].path
    corrupt_path.write_bytes(corrupt_path.read_bytes()[:-1])
    assert read_replies(run_actions("c", "b", "a", "raise"))[:3] == [b"c", b"b", b"a"]
    assert count_attempts(tmp_path, "a", "b", "c", "raise") == [1, 2, 1, 2]


def test_results_of_other_code_are_recomputed_and_discarded(run_actions, tmp_path, monkeypatch):
    run_actions("a")
    monkeypatch.setattr(result_cache, "compute_source_digest", lambda: "edited")
    outcomes = run_actions("a")
    assert count_attempts(tmp_path, "a") == [2]
    discard_unused_results(tmp_path / "cache", outcomes)
    assert list((tmp_path / "cache").iterdir()) == [outcomes[0].path]


def test_ctrl_c_keeps_finished_tasks_and_kills_workers(run_actions, tmp_path, caplog, monkeypatch):
    def interrupt_after_first_task(record):
        if record.getMessage().startswith("1 of 2"):
            wait_until(lambda: read_pids(tmp_path / "hang"))
            signal.raise_signal(signal.SIGINT)
        return True

    caplog.set_level(logging.INFO, task_runner.logger.name)
    monkeypatch.setattr(task_runner.logger, "filters", [interrupt_after_first_task])
    with handle_interrupts(), pytest.raises(KeyboardInterrupt):
        run_actions("a", "hang")
    worker_pids = {*read_pids(tmp_path / "a"), *read_pids(tmp_path / "hang")}
    assert [is_process_alive(pid) for pid in worker_pids] == [False, False]
    assert read_replies(run_actions("a")) == [b"a"]
    assert count_attempts(tmp_path, "a") == [1]


def test_worker_count_respects_available_memory(run_actions, tmp_path, monkeypatch):
    monkeypatch.setattr(task_runner, "get_available_memory", lambda: 1)
    run_actions("a", "b")
    assert read_pids(tmp_path / "a") == read_pids(tmp_path / "b")


def test_daemon_process_runs_tasks_itself(run_actions, tmp_path, monkeypatch):
    process = multiprocessing.current_process()
    monkeypatch.setattr(type(process), "daemon", True)
    assert read_replies(run_actions("a", "raise")) == [b"a", KEY_ERROR]
    assert read_pids(tmp_path / "a") == [process.pid]


def test_missing_dask_error_names_the_extra(run_actions, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "gpoutlier.analysis.parallel.dask_backend", raising=False)
    with pytest.raises(InputError, match=r"gpoutlier\[dask\]"):
        run_actions("a", scheduler="unused")


def test_unreachable_scheduler_error_names_the_address(run_actions, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("gpoutlier.analysis.parallel.dask_backend.CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as reserved:  # It is bound but not listening, so it reserves the port.
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(InputError, match=f"Cannot reach a Dask scheduler at '{address}'"):
            run_actions("a", scheduler=address)


def test_task_that_crashes_dask_workers_fails_alone(run_actions):
    with start_local_cluster() as address:
        replies = read_replies(run_actions("a", "crash", "raise", "b", scheduler=address))
    assert replies == [b"a", WORKER_DIED_MESSAGE, KEY_ERROR, b"b"]
