from copy import replace

import numpy as np
import pandas as pd

from gpoutlier.analysis.studies.annealing_schedules.experiment import (
    SCHEDULES,
    Regression,
    compute_hitting_times,
    run_experiment,
    summarize_hitting_times,
)
from gpoutlier.cli import main


def test_hitting_time_is_first_step_within_tolerance():
    steps = np.array([0, 4, 9, 20])
    distances = np.array([5.0, 0.5, 2.0, 0.05])
    hitting_times = compute_hitting_times(steps, distances, np.array([10, 1, 0.1, 0.01]))
    np.testing.assert_array_equal(hitting_times, [0, 4, 20, np.inf])


def test_summary_counts_censored_runs_as_step_limit():
    hitting_times = np.array([[10, 20, np.inf], [100, np.inf, np.inf]])
    summary = summarize_hitting_times(hitting_times, step_count=100)
    np.testing.assert_allclose(summary["mean_steps"], [55, 60, 100])
    np.testing.assert_allclose(summary["standard_error"], [45, 40, 0])
    assert summary["censored"].tolist() == [0, 1, 2]
    assert summary["mean_is_lower_bound"].tolist() == [False, True, True]


def test_chains_do_not_depend_on_solution():
    regression = Regression.simulate(np.random.default_rng(0))
    shifted_regression = replace(regression, solution=regression.solution + 100)
    result = run_experiment(regression, 2, 2000, np.random.default_rng(1))
    shifted_result = run_experiment(shifted_regression, 2, 2000, np.random.default_rng(1))
    assert result.summary.censored.min() == 0
    assert shifted_result.summary.censored.min() == 2
    for name in SCHEDULES:
        np.testing.assert_array_equal(
            shifted_result.example_chains[name].energies, result.example_chains[name].energies
        )


def test_command_writes_consistent_tables_and_report(tmp_path, capsys):
    assert main(["anneal", "--out", str(tmp_path), "--runs", "3", "--steps", "20000"]) == 0
    assert "mean_is_lower_bound" in capsys.readouterr().out

    summary = pd.read_csv(tmp_path / "anneal.csv").set_index(["schedule", "epsilon"])
    assert summary.censored["T0*exp(-ck)"].max() == 0
    assert summary.censored["T0/k", 0.01] == 0
    assert summary.censored["T0/log(k+1)", 0.01] == 3

    runs = pd.read_csv(tmp_path / "runs.csv").groupby(["schedule", "epsilon"], sort=False)
    np.testing.assert_allclose(runs.steps.mean(), summary.mean_steps)
    np.testing.assert_array_equal(runs.censored.sum(), summary.censored)
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<figure>") == 2


def test_command_rejects_step_count_above_maximum(tmp_path, capsys):
    assert main(["anneal", "--out", str(tmp_path / "out"), "--steps", str(10**12)]) == 2
    assert "at most" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
