"""The README example, without a `__main__` guard, in each kind of host process."""

import multiprocessing
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import joblib
import pytest
from executor_tasks import start_local_cluster

pytestmark = pytest.mark.compiles

TIMEOUT_SECONDS = 600
README = (Path(__file__).parents[3] / "README.md").read_text("utf-8")
README_EXAMPLE = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]
FLAGGED_ROWS = [14, 40, 41, 77, 101]


def build_example(start_method=None):
    """Return the example with forced workers, since it would finish before one is ready."""
    example, count = re.subn(
        r"(gpoutlier\.fit\(.*)\)", rf"\1, cores=2, mp_ctx={start_method!r})", README_EXAMPLE
    )
    assert count == 1
    return (
        "from gpoutlier.analysis.parallel.chain_pool import force_workers\n"
        f"with force_workers():\n{textwrap.indent(example, '    ')}"
        f"assert np.flatnonzero(fit.outlier_probability > 0.5).tolist() == {FLAGGED_ROWS}\n"
    )


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build_hosted_example(directory):
    """Return the example for a process that may have started in another directory."""
    return f"import contextlib\nwith contextlib.chdir({str(directory)!r}):\n" + textwrap.indent(
        build_example(), "    "
    )


@pytest.mark.parametrize("start_method", ["fork", "forkserver", "spawn"])
@pytest.mark.parametrize("source", ["example.py", "-"])
def test_example_runs_as_a_script_and_from_standard_input(source, start_method):
    script = (
        "import multiprocessing\n"
        f"multiprocessing.set_start_method({start_method!r})\n"
        "print('Started', flush=True)\n" + build_example(start_method)
    )
    Path("example.py").write_text(script, "utf-8")
    process = subprocess.run(
        [sys.executable, source],
        input=script,
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, process.stderr
    assert not re.search("Traceback|leaked", process.stderr)
    assert process.stdout.count("Started") == 1


def test_example_runs_in_a_notebook_kernel(tmp_path):
    pytest.importorskip("ipykernel")
    from jupyter_client import KernelManager

    manager = KernelManager(connection_file=str(tmp_path / "kernel.json"), ip="127.0.0.1")
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(TIMEOUT_SECONDS)
        reply = client.execute_interactive(build_example(), timeout=TIMEOUT_SECONDS)
    finally:
        client.stop_channels()
        manager.shutdown_kernel()
    assert reply["content"]["status"] == "ok", reply["content"]


@pytest.mark.parametrize("is_daemon", [True, False])
def test_example_runs_in_a_multiprocessing_child(is_daemon):
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=exec, args=(build_example(), {}), daemon=is_daemon)
    process.start()
    process.join(TIMEOUT_SECONDS)
    process.kill()
    assert process.exitcode == 0


def test_example_runs_in_a_joblib_worker(tmp_path):
    call = joblib.delayed(exec)(build_hosted_example(tmp_path), {})
    joblib.Parallel(n_jobs=2, timeout=TIMEOUT_SECONDS)([call])
    assert (tmp_path / "fit.png").exists()


def test_example_runs_in_a_dask_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    with start_local_cluster() as address, distributed.Client(address) as client:
        client.submit(exec, build_hosted_example(tmp_path), {}).result(TIMEOUT_SECONDS)
    assert (tmp_path / "fit.png").exists()
