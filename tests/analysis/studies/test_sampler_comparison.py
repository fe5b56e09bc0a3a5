"""Test the metrics on AR(1) chains with a given autocorrelation time and cost, and the command."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.signal import lfilter

import gpoutlier
from gpoutlier.analysis.studies.sampler_comparison import study
from gpoutlier.analysis.studies.sampler_comparison.conclusions import build_conclusions
from gpoutlier.analysis.studies.sampler_comparison.metrics import SamplerComparison, SamplerTrial
from gpoutlier.analysis.studies.synthetic_data import simulate_table
from gpoutlier.cli import main

SCRIPT_PATH = Path(__file__).parents[3] / "analysis" / "compare_samplers.py"
SHORT_RUN_OPTIONS = ("--draws", "30", "--tune", "30", "--chains", "2", "--cores", "1")
CHAIN_SHAPE = (4, 4000)


def simulate_trial(sampler, tau=5.0, seconds=1e-3, shift=0.0, scale=1.0, converged=True, seed=0):
    rng = np.random.default_rng([seed, *sampler.encode()])
    correlation = (tau - 1) / (tau + 1)
    innovations = rng.normal(size=(2, *CHAIN_SHAPE))
    series = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], innovations)
    draws = {"log_gamma": shift + scale * series[0], "n_outliers": series[1]}
    constant_stats = {"seconds": seconds, "row_proposals": 10.0, "row_acceptance": 0.5}
    stats = {
        name: (("chain", "draw"), np.full(CHAIN_SHAPE, value))
        for name, value in constant_stats.items()
    }
    attributes = {"tune": 0, "setup_seconds": 0.0, "warmup_seconds": 0.0}
    groups = {"/": xr.Dataset(attrs=attributes), "sample_stats": xr.Dataset(stats)}
    fit = SimpleNamespace(
        idata=xr.DataTree.from_dict(groups),
        get_scalar_draws=lambda: draws,
        converged=converged,
        outlier_probability=np.zeros(3),
    )
    return SamplerTrial(sampler, fit)


def format_conclusions(trials):
    conclusions = build_conclusions(SamplerComparison(trials, None))
    return " ".join(conclusion.text for conclusion in conclusions)


def build_arguments(output_directory, *arguments):
    return [*SHORT_RUN_OPTIONS, "--out", str(output_directory), *map(str, arguments)]


def run_compare_samplers(output_directory, *arguments):
    return main(["compare-samplers", *build_arguments(output_directory, *arguments)])


def test_efficiency_and_standard_error_match_ar1_process():
    trials = [simulate_trial("fast", tau=12.0, seed=seed) for seed in range(25)]
    rows = pd.concat([trial.quantities for trial in trials])
    assert rows["tau"].mean() == pytest.approx(12.0, rel=0.06)
    assert rows["seconds_times_tau"].mean() == pytest.approx(12e-3, rel=0.06)
    assert rows["ess_per_second"].to_numpy() == pytest.approx(rows["ess_bulk"].to_numpy() / 16)
    assert 0.7 < rows["tau_se"].mean() / rows["tau"].std() < 1.8


@pytest.mark.parametrize(
    ("seconds", "expected_effect"),
    [(2e-4, "pays"), (1e-3, "makes no clear difference"), (5e-3, "does not pay")],
)
def test_conclusion_depends_on_relative_efficiency(seconds, expected_effect):
    trials = [simulate_trial("metropolis"), simulate_trial("residual", seconds=seconds)]
    text = format_conclusions(trials)
    assert f"costs O(1), the residual proposal {expected_effect}." in text
    assert "costs a factorisation, the residual proposal is not judged" in text


def test_wrong_mean_or_sd_disagrees_with_reference():
    trials = [
        simulate_trial("fast"),
        simulate_trial("metropolis", shift=0.3),
        simulate_trial("residual", scale=1.2),
        simulate_trial("nuts"),
    ]
    agreement = SamplerComparison(trials, None).overview["agreement"]
    assert agreement["fast"] == "agrees"
    assert agreement["metropolis"] == "DISAGREES"
    assert agreement["residual"] == "DISAGREES"


def test_unconverged_trials_are_not_ranked_or_compared():
    trials = [
        simulate_trial("metropolis"),
        simulate_trial("residual", seconds=1e-6, converged=False),
        simulate_trial("nuts", converged=False),
    ]
    overview = SamplerComparison(trials, None).overview
    assert overview["rank"].dropna().to_dict() == {"metropolis": 1}
    assert overview.loc["metropolis", "agreement"] == "not judged"
    text = format_conclusions(trials)
    assert "not ranked: residual, nuts" in text
    assert "not judged: residual did not converge" in text
    assert "the NUTS reference did not converge" in text


def test_script_writes_table_traces_and_report(tmp_path):
    arguments = build_arguments(tmp_path, "--samplers", "fast,residual-refactor")
    process = subprocess.run(
        [sys.executable, SCRIPT_PATH, *arguments], capture_output=True, encoding="utf-8"
    )
    assert process.returncode == 0, process.stderr
    assert "100 rows for training; 1,000 for testing" in process.stdout
    assert "[2/2] residual-refactor" in process.stderr

    table = pd.read_csv(tmp_path / "samplers.csv").set_index(["sampler", "quantity"])
    assert len(table) == 10
    assert table["rank"].isna().all()
    test_rows = simulate_table().iloc[100:]
    with pytest.warns(gpoutlier.ConvergenceWarning):
        predicted = gpoutlier.load(tmp_path / "fast.nc").predict(test_rows, test_rows["y"])
    errors = predicted["mean"] - test_rows["y"]
    row = table.loc["fast", "log_rho"]
    assert row["test_log_density"] == pytest.approx(predicted["log_density"].mean())
    assert row["test_mse"] == pytest.approx((errors**2).mean())
    assert row["test_median_error"] == pytest.approx(errors.abs().median())
    row = table.loc["residual-refactor", "log_rho"]
    assert row["factorisations_per_iteration"] > row["changes_proposed_per_iteration"] > 0

    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report.count("<figure>") == 5
    assert "NOT CONVERGED" in report


def test_held_out_fill_values_are_not_scored(tmp_path):
    table = simulate_table(60, 2)
    table.loc[50, "y"] = -9999.0
    table.to_csv(tmp_path / "data.csv", index=False)
    arguments = (tmp_path / "data.csv", "--train", 40, "--samplers", "fast")
    assert run_compare_samplers(tmp_path, *arguments) == 0
    assert pd.read_csv(tmp_path / "samplers.csv")["test_mse"].between(0, 100).all()


@pytest.mark.parametrize(
    ("error", "expected_status", "expected_message"),
    [
        (RuntimeError("singular"), 2, "nuts failed: RuntimeError: singular"),
        (KeyboardInterrupt, 130, "Interrupted during nuts"),
    ],
)
def test_sampler_failure_preserves_finished_and_earlier_results(
    tmp_path, monkeypatch, error, expected_status, expected_message
):
    fit_prepared_data = study.fit_prepared_data

    def fit_or_raise(data, options):
        if options.sampler == "nuts":
            raise error
        return fit_prepared_data(data, options)

    monkeypatch.setattr(study, "fit_prepared_data", fit_or_raise)
    data_path = tmp_path / "data.csv"
    simulate_table(20, 2).rename(columns={"y": "<b>"}).to_csv(data_path, index=False)
    (tmp_path / "samplers.csv").write_text("sampler,quantity,earlier")
    assert run_compare_samplers(tmp_path, data_path, "--samplers", "fast,nuts") == expected_status
    assert (tmp_path / "samplers.csv").read_text() == "sampler,quantity,earlier"
    assert set(pd.read_csv(tmp_path / "incomplete/samplers.csv")["sampler"]) == {"fast"}
    report = (tmp_path / "incomplete/report.html").read_text(encoding="utf-8")
    assert expected_message in report
    assert "There is no test set" in report
    assert "<b>" not in report


@pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")
@pytest.mark.compiles
def test_comparison_resumes_from_the_traces_of_a_killed_run(tmp_path, monkeypatch):
    fit_prepared_data = study.fit_prepared_data
    started = []

    def fit_or_exit(data, options):
        started.append(options.sampler)
        if len(started) == 2:
            raise SystemExit  # Like a kill, this bypasses the writing of partial results.
        return fit_prepared_data(data, options)

    def compare(frame):
        options = {"draws": 20, "tune": 20, "chains": 1, "cores": 1, "progressbar": False}
        return gpoutlier.compare_samplers(
            frame, "y", samplers=["fast", "residual"], output_directory=tmp_path, **options
        )

    monkeypatch.setattr(study, "fit_prepared_data", fit_or_exit)
    frame = simulate_table(20, 2)
    with pytest.raises(SystemExit):
        compare(frame)
    saved = gpoutlier.load(tmp_path / "fast.nc").idata
    _, traces = compare(frame)
    assert started == ["fast", "residual", "residual"]
    xr.testing.assert_identical(traces["fast"], saved)
    compare(frame.assign(y=-frame["y"]))
    assert started[3:] == ["fast", "residual"]
    names = {path.name for path in tmp_path.iterdir()}
    assert names == {"fast.nc", "residual.nc", "samplers.csv", "report.html"}


@pytest.mark.compiles
def test_function_gives_the_commands_results_and_prints_nothing(tmp_path, capsys):
    frame = simulate_table(40, 2).assign(constant=1.0)
    options = {"draws": 30, "tune": 30, "chains": 2, "cores": 1, "preset": "auto"}
    with pytest.warns(gpoutlier.ConvergenceWarning, match="not ranked: fast"):
        table, traces = gpoutlier.compare_samplers(frame, "y", samplers="fast", train=30, **options)
    assert capsys.readouterr().out == ""
    assert traces["fast"]["posterior"].sizes["draw"] == 30
    frame.to_csv(tmp_path / "data.csv", index=False)
    arguments = ("--target", "y", "--train", 30, "--samplers", "fast", "--preset", "auto")
    assert run_compare_samplers(tmp_path, tmp_path / "data.csv", *arguments) == 0
    columns = ["quantity", "mean", "test_mse"]
    pd.testing.assert_frame_equal(table[columns], pd.read_csv(tmp_path / "samplers.csv")[columns])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["--samplers", "fast,gibbs"], "Unknown sampler 'gibbs'"),
        (["--samplers", ","], "names no sampler"),
        (["--confidence", "1"], "confidence must lie"),
        (["--train", "2000"], "only 1,100"),
        (["--train", "2"], "Too few rows"),
        (["--study"], "does not apply to --study"),
        (["--replications", "3"], "needs --study"),
    ],
)
def test_invalid_options_are_rejected_before_output(tmp_path, capsys, arguments, expected_message):
    assert run_compare_samplers(tmp_path / "out", *arguments) == 2
    assert expected_message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
