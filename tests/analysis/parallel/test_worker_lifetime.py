import signal
import subprocess
import sys
from pathlib import Path

import executor_tasks
import psutil
import pytest
from executor_tasks import WAIT_TIMEOUT_SECONDS, is_process_alive, read_pids, wait_until

MAX_SURVIVAL_SECONDS = 10
PREAMBLE = f"""
import pathlib, sys, time
sys.path.append({str(Path(executor_tasks.__file__).parent)!r})
from executor_tasks import perform_task, read_pids, run_action, wait_until
from gpoutlier.analysis.parallel.chain_pool import ChainPool, force_workers
from gpoutlier.analysis.parallel.idle_workers import get_idle_workers
from gpoutlier.analysis.parallel.task_runner import run_tasks
from gpoutlier.analysis.parallel.worker_process import WorkerProcess
log_path = sys.argv[1]
"""
SCRIPTS = {
    "independent task": """
run_tasks(perform_task, [("hang", log_path)], pathlib.Path(log_path + ".cache"))
""",
    "chain": """
with force_workers(), ChainPool(run_action, None, cores=2) as pool:
    pool.map([("hang", log_path)], "", 0)
""",
    "idle worker": """
with force_workers(), ChainPool(run_action, None, cores=2) as pool:
    pool.map([("finish", log_path)], "", 0)
time.sleep(600)
""",
}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize("script", SCRIPTS)
def test_no_process_survives_its_terminated_parent(script, signal_number, tmp_path):
    log_path = tmp_path / "pids"
    command = [sys.executable, "-c", PREAMBLE + SCRIPTS[script], str(log_path)]
    with subprocess.Popen(command) as parent:
        try:
            wait_until(lambda: read_pids(log_path))
            pids = {child.pid for child in psutil.Process(parent.pid).children(recursive=True)}
            assert set(read_pids(log_path)) <= pids
            parent.send_signal(signal_number)
            wait_until(lambda: not any(map(is_process_alive, pids)), MAX_SURVIVAL_SECONDS)
        finally:
            parent.kill()


# Delays loky's daemon thread, so that the interpreter exits while it removes a semaphore.
SLOW_FEEDER_THREAD = """
import threading
from loky.backend import queues, resource_tracker
feed, unregister = queues.Queue._feed, resource_tracker.unregister
def feed_slowly(*arguments):
    feed(*arguments)
    time.sleep(0.1)
def unregister_slowly(*arguments):
    time.sleep(5 * threading.current_thread().daemon)
    unregister(*arguments)
queues.Queue._feed, resource_tracker.unregister = staticmethod(feed_slowly), unregister_slowly
threading._register_atexit(time.sleep, 0.3)
"""


@pytest.mark.parametrize("patch", ["", SLOW_FEEDER_THREAD], ids=["unpatched", "slow feeder"])
def test_exit_does_not_wait_for_a_busy_released_worker(patch, tmp_path):
    script = """
worker = WorkerProcess()
worker.submit(perform_task, ("hang", log_path))
wait_until(lambda: read_pids(log_path))
get_idle_workers().release(worker)
"""
    command = [sys.executable, "-c", PREAMBLE + patch + script, str(tmp_path / "pids")]
    process = subprocess.run(command, capture_output=True, text=True, timeout=WAIT_TIMEOUT_SECONDS)
    assert (process.returncode, process.stderr) == (0, "")
    assert not any(map(is_process_alive, read_pids(tmp_path / "pids")))
