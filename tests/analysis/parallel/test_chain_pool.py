import logging
import os
import signal
import threading

import pytest
from executor_tasks import handle_interrupts, is_process_alive, run_iterations, wait_until

from gpoutlier.analysis.parallel import chain_pool
from gpoutlier.analysis.parallel.chain_pool import ChainPool, force_workers
from gpoutlier.analysis.parallel.idle_workers import IdleWorkers, get_idle_workers
from gpoutlier.analysis.parallel.progress import suppress_progress_log
from gpoutlier.analysis.parallel.worker_process import WorkerProcess

SHORT_TASK = (20, None)
ENDLESS_TASK = (10**9, None)
LONG_RUN_ITERATIONS = 10**6


@pytest.fixture(autouse=True)
def kill_idle_workers():
    get_idle_workers().kill_all()
    yield
    get_idle_workers().kill_all()


def create_pool(**options):
    return ChainPool(run_iterations, (1, None), cores=2, **options)


def run_for_pids(pool, *tasks):
    return {pid for pid, _ in pool.map(tasks, "Testing", 0)}


def test_short_work_starts_no_worker():
    with create_pool() as pool:
        assert run_for_pids(pool, SHORT_TASK, SHORT_TASK) == {os.getpid()}
    assert get_idle_workers().acquire(1) == []


def test_long_work_runs_in_the_caller_and_a_worker():
    with create_pool(expected_iteration_count=LONG_RUN_ITERATIONS) as pool:
        assert run_for_pids(pool, SHORT_TASK, SHORT_TASK) == {os.getpid()}
        wait_until(lambda: len(run_for_pids(pool, SHORT_TASK, SHORT_TASK)) == 2)
        results = pool.map([(count, None) for count in range(1, 9)], "Testing", 36)
    assert [count for _, count in results] == list(range(1, 9))


def test_later_pool_reuses_the_worker():
    pids = set()
    for _ in range(2):
        with force_workers(), create_pool() as pool:
            pids |= run_for_pids(pool, SHORT_TASK, SHORT_TASK)
    assert len(pids) == 1
    assert os.getpid() not in pids


def test_task_of_a_crashed_worker_runs_in_the_caller(caplog):
    crashing_task = (20, os.getpid())
    with create_pool(expected_iteration_count=LONG_RUN_ITERATIONS) as pool:
        wait_until(lambda: len(run_for_pids(pool, SHORT_TASK, SHORT_TASK)) == 2)
        assert pool.map([crashing_task] * 3, "Testing", 60) == [(os.getpid(), 20)] * 3
    assert "A worker process failed" in caplog.text


def test_caller_runs_everything_if_no_worker_can_start(monkeypatch, caplog):
    def fail_to_start():
        raise OSError("no semaphores")

    monkeypatch.setattr(chain_pool, "WorkerProcess", fail_to_start)
    with create_pool(expected_iteration_count=LONG_RUN_ITERATIONS) as pool:
        assert run_for_pids(pool, (300, None), SHORT_TASK) == {os.getpid()}
    assert "no semaphores" in caplog.text


def test_first_ctrl_c_returns_partial_results_and_second_raises():
    with handle_interrupts(), force_workers(), create_pool() as pool:
        (worker_pid,) = run_for_pids(pool, SHORT_TASK)
        os.kill(worker_pid, signal.SIGINT)  # A terminal signals the whole process group.
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        ((pid, iteration_count),) = pool.map([ENDLESS_TASK], "Testing", 0)
        assert pid == worker_pid
        assert iteration_count > 0
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_error_in_the_caller_kills_a_busy_worker():
    with (
        pytest.raises(TypeError),
        create_pool(expected_iteration_count=LONG_RUN_ITERATIONS) as pool,
    ):
        wait_until(lambda: len(run_for_pids(pool, SHORT_TASK, SHORT_TASK)) == 2)
        (worker_pid,) = run_for_pids(pool, SHORT_TASK, SHORT_TASK) - {os.getpid()}
        pool.map([("invalid count", None), ENDLESS_TASK], "Testing", 0)
    assert not is_process_alive(worker_pid)


def test_progress_bar_shows_its_label(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with force_workers(), create_pool(progressbar=True) as pool:
        pool.map([(300, None)], "Testing", 300)
    assert "Testing" in capsys.readouterr().err


def test_idle_worker_exits_after_the_timeout():
    worker = WorkerProcess()
    pid = worker.submit(os.getpid).result()
    IdleWorkers(timeout_seconds=0.01).release(worker)
    wait_until(lambda: not is_process_alive(pid))


def test_suppressed_log_keeps_warnings_and_is_restored(caplog):
    caplog.set_level(logging.INFO, "gpoutlier")
    with suppress_progress_log():
        with suppress_progress_log():
            chain_pool.logger.warning("warning")
        chain_pool.logger.info("suppressed")
    chain_pool.logger.info("restored")
    assert caplog.messages == ["warning", "restored"]
