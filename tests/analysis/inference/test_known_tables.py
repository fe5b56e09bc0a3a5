"""Default fits of tables with known outliers: those in `data/regressions`, and others."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from generated_tables import (
    GENERATORS,
    SHORT_RUN,
    GeneratedTable,
    assert_flags_match,
    fit_briefly,
    generate_table,
    get_flagged_rows,
)
from reference_posteriors import DATA_DIRECTORY

from gpoutlier.analysis.inference.pipeline import fit_prepared_data, prepare_data
from gpoutlier.analysis.inference.sampling_options import build_sampling_options
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.models.options import ModelOptions

pytestmark = pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")

REGRESSION_DIRECTORY = DATA_DIRECTORY / "regressions"
EXPECTED = pd.read_csv(
    REGRESSION_DIRECTORY / "expected.csv", index_col="file", keep_default_na=False
)
SEED_COUNT = 5
# These files need no optional term, so their fits are quick.
QUICK_FILES = ["tables/contaminated_45.csv", "tables/contaminated_30.csv", "tables/price_999.csv"]


@cache
def prepare_file(name):
    frame = pd.read_csv(REGRESSION_DIRECTORY / name)
    *_, target = (column for column in frame if not column.endswith("_err"))
    expected = EXPECTED.loc[name]
    rows = [int(number) - 1 for number in expected["outlier_rows"].split()]
    table = GeneratedTable(frame, rows, expected["max_false"], expected["max_missed"])
    return table, prepare_data(build_dataset(frame, target), ModelOptions())


@pytest.mark.parametrize("name", QUICK_FILES)
def test_short_fit_of_a_file_flags_the_expected_rows(name):
    table, data = prepare_file(name)
    assert_flags_match(fit_prepared_data(data, build_sampling_options(**SHORT_RUN)), table)


@pytest.mark.compiles
@pytest.mark.parametrize("name", EXPECTED.index)
def test_every_seed_converges_and_flags_the_expected_rows(name):
    table, data = prepare_file(name)
    for seed in range(SEED_COUNT):
        fit = fit_prepared_data(data, build_sampling_options(seed=seed, cores=1))
        assert fit.converged, f"seed {seed}: {fit.verdict}"
        assert_flags_match(fit, table)
        events = [
            f"{each.kind} {each.first_row}-{each.last_row}" for each in fit.events.itertuples()
        ]
        assert EXPECTED.loc[name, "events"] in ["", *events]


@pytest.mark.compiles
@pytest.mark.parametrize("name", GENERATORS)
def test_generated_table_has_the_planted_rows_flagged(name):
    table = generate_table(name)
    assert_flags_match(fit_briefly(table.frame), table)


@pytest.mark.compiles
@pytest.mark.parametrize("seed", [1, 2, 5])
def test_scattered_wrong_predictors_are_flagged_or_named_as_impossible_to_check(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(80, 1 + seed % 3))
    y = 2 * X[:, 0] - X[:, -1] + 0.3 * rng.normal(size=80)
    X[:6, 0] += rng.uniform(5, 10, 6)
    fit = fit_briefly(X, y)
    isolated_rows = np.flatnonzero(fit.idata["table"]["is_isolated"]).tolist()
    assert set(isolated_rows + get_flagged_rows(fit)) >= set(range(6))


@pytest.mark.compiles
@pytest.mark.parametrize("predictor_count", [1, 3])
def test_remote_cluster_is_flagged_or_named_as_impossible_to_check(predictor_count):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, predictor_count))
    y = X.sum(axis=1) + 0.2 * rng.normal(size=60)
    X[:4] = 9 + 0.1 * rng.normal(size=(4, predictor_count))
    y[:4] = -5 + 0.2 * rng.normal(size=4)
    fit = fit_briefly(X, y)
    isolated_rows = np.flatnonzero(fit.idata["table"]["is_isolated"]).tolist()
    assert sorted(isolated_rows + get_flagged_rows(fit)) == [0, 1, 2, 3]
    assert any("Impossible to check" in note for note in fit.notes) == bool(isolated_rows)
