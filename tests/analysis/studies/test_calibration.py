import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from gpoutlier.analysis.studies.calibration.cases import CASES, select_training_rows
from gpoutlier.analysis.studies.calibration.replication import (
    ReplicationTask,
    build_prior_simulator,
    compute_rank,
    run_replication,
)
from gpoutlier.analysis.studies.calibration.statistical_tests import (
    RankUniformityTest,
    compare_rate,
)
from gpoutlier.analysis.studies.calibration.summary import CalibrationResult
from gpoutlier.cli import main
from gpoutlier.custom_steps.transitions.composite import CompositeTransition
from gpoutlier.models.solvers.selection import select_solver, uses_state_space


def simulate_records(count, probability_exponent=1.0):
    """Simulate an exact sampler's records. An exponent below 1 inflates the probabilities."""
    rng = np.random.default_rng(0)
    records = []
    for _ in range(count):
        probabilities = rng.beta(0.2, 2.0, 30)
        record = {
            "converged": True,
            "ranks": {"a": int(rng.integers(100))},
            "quantiles": {"a": rng.random()},
            "is_outlier": rng.random(30) < probabilities,
            "outlier_probability": probabilities**probability_exponent,
            "covered_row_count": rng.binomial(10, 0.95),
        }
        records.append(record)
    return records


def select_failed_checks(records):
    checks = CalibrationResult({"neal": records}).checks
    return checks[~checks["passed"]]


def run_short_calibration():
    tasks = [ReplicationTask("state-space", 0, number, max_draws=100) for number in range(5)]
    return CalibrationResult({"state-space": [json.loads(run_replication(task)) for task in tasks]})


def test_uniformity_p_value_and_band_match_enumeration():
    test = RankUniformityTest(replication_count=5, draw_count=3)
    outcomes = [np.array(ranks) for ranks in itertools.product(range(4), repeat=5)]
    p_values = np.array([test.compute_p_value(ranks) for ranks in outcomes])
    for p_value in np.unique(p_values.round(12)):
        assert np.mean(p_values <= p_value + 1e-9) == pytest.approx(p_value)
    lower, upper = test.compute_band(0.1)
    counts = np.array([test.compute_cumulative_counts(ranks) for ranks in outcomes])
    is_in_band = ((lower <= counts) & (counts <= upper)).all(axis=1)
    np.testing.assert_array_equal(is_in_band, p_values > 0.1)


def test_rank_breaks_ties_uniformly():
    rng = np.random.default_rng(0)
    ranks = [compute_rank(np.array([0, 1, 1, 2]), 1, rng) for _ in range(900)]
    assert set(ranks) == {1, 2, 3}
    assert stats.chisquare(np.bincount(ranks)[1:]).pvalue > 0.001


def test_perfectly_correlated_rows_count_as_one_trial():
    successes = np.repeat([1, 0], [30, 70])
    ones = np.ones(100)
    expected_interval = stats.binomtest(30, 100).proportion_ci()
    independent = compare_rate(successes, 0.3 * ones, ones)
    assert (independent.lower, independent.upper) == pytest.approx(expected_interval)
    correlated = compare_rate(10 * successes, 3 * ones, 10 * ones)
    assert (correlated.lower, correlated.upper) == pytest.approx(expected_interval)


def test_only_miscalibrated_records_fail_checks():
    records = simulate_records(300)
    assert CalibrationResult({"neal": records}).has_passed
    inflated_records = simulate_records(300, probability_exponent=1 / 1.3)
    assert set(select_failed_checks(inflated_records)["check"]) == {"reliability"}
    undercovered_records = [record | {"covered_row_count": 9} for record in records]
    assert select_failed_checks(undercovered_records)["quantity"].tolist() == ["prediction 95%"]


def test_summary_counts_failed_and_unconverged_replications():
    records = simulate_records(50)
    records[0]["converged"] = False
    failure = {"error": "singular"}
    result = CalibrationResult({"neal": [*records, failure], "auto": [failure]})
    assert result.format_conclusion().startswith("INCONCLUSIVE")
    assert result.summary[["failed", "not_converged"]].to_numpy().tolist() == [[1, 1], [1, 0]]
    assert result.checks["trials"][0] == 50
    assert result.build_replication_table()["error"].tolist()[-2:] == ["singular"] * 2


def test_prior_draws_depend_only_on_seed_and_test_rows_are_inliers():
    simulate = build_prior_simulator("state-space", 0).simulate
    draws = [simulate(seed) for seed in range(400)]
    np.testing.assert_array_equal(simulate(7)["y"], draws[7]["y"])
    row_count = CASES["state-space"].row_count
    indicators = np.array([draw["o"] for draw in draws])
    # The tolerance is four standard errors.
    assert indicators[:, :row_count].mean() == pytest.approx(0.05, abs=0.012)
    assert not indicators[:, row_count:].any()


@pytest.mark.compiles
@pytest.mark.parametrize("case_name", ["terms", "state-space-terms", "seasons"])
def test_simulated_response_follows_the_model_that_is_fitted(case_name):
    """Under the true parameters, standardized leave-one-out errors have unit variance."""
    all_rows, simulate = build_prior_simulator(case_name, 0)
    model_spec = all_rows.model_spec
    assert uses_state_space(model_spec.kernel_spec) == (case_name != "terms")
    errors = []
    for draw in map(simulate, range(200)):
        data = select_training_rows(all_rows, draw["y"])
        indicators = draw["o"][: len(data.response)]
        inputs = model_spec.compute_solver_inputs(draw, indicators, data.response, data.design)
        factor = select_solver(model_spec.kernel_spec, data.inputs).factorize(*inputs[:3])
        error, function_variance = factor.compute_leave_one_out()
        errors.append(error / np.sqrt(function_variance + inputs.variances))
    assert np.var(errors) == pytest.approx(1.0, abs=0.08)


@pytest.mark.compiles
@pytest.mark.parametrize(
    ("case_name", "expected_names"),
    [
        ("terms", {"log_rho[group]", "log_linear", "log_additive[x2]"}),
        ("state-space-terms", {"offset_weight[group 2]"}),
    ],
)
def test_replication_ranks_each_optional_parameter(case_name, expected_names):
    record = json.loads(run_replication(ReplicationTask(case_name, 0, 1, max_draws=100)))
    assert {*expected_names, "power", "noise_weight[x1 2]"} <= set(record["ranks"])
    assert record["truth"]["noise_weight[x1 1]"] != record["truth"]["noise_weight[x1 2]"]


def test_calibration_passes_correct_transition_and_fails_tempered_one(monkeypatch):
    assert run_short_calibration().has_passed
    correct_call = CompositeTransition.__call__

    def call_with_tempered_likelihood(transition, state, rng, beta=1.0):
        return correct_call(transition, state, rng, 0.02)

    monkeypatch.setattr(CompositeTransition, "__call__", call_with_tempered_likelihood)
    assert run_short_calibration().format_conclusion().startswith("FAILED")


def test_command_validates_cases_and_writes_results(tmp_path, capsys):
    arguments = ["calibrate", "--out", str(tmp_path), "--replications", "2", "--cores", "1"]
    assert main([*arguments, "--cases", "nael"]) == 2
    assert "Unknown case 'nael'" in capsys.readouterr().err
    assert main([*arguments, "--cases", "state-space"]) == 0
    assert pd.read_csv(tmp_path / "replications.csv")["rank_n_outliers"].between(0, 99).sum() == 2
    check_names = set(pd.read_csv(tmp_path / "checks.csv")["check"])
    assert check_names == {"ranks", "reliability", "coverage"}
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<figure>") == 2
