import numpy as np
import pytest

from gpoutlier.analysis.studies.synthetic_data import (
    NOISE_SD,
    OUTLIER_NOISE_SD,
    OUTLIER_RATE,
    evaluate_true_function,
    simulate_table,
)
from gpoutlier.analysis.tables.reader import read_table
from gpoutlier.cli import main
from gpoutlier.models.errors import InputError


@pytest.mark.parametrize("predictor_count", [1, 5])
def test_noise_matches_mixture_moments(predictor_count):
    table = simulate_table(20_000, predictor_count, seed=1)
    noise = table["y"] - evaluate_true_function(table.drop(columns="y").to_numpy())
    expected_variance = NOISE_SD**2 + OUTLIER_RATE * OUTLIER_NOISE_SD**2
    assert noise.var() == pytest.approx(expected_variance, rel=0.15)
    assert noise.abs().median() < NOISE_SD


def test_first_rows_depend_on_seed_but_not_on_row_count():
    table = simulate_table(10, 2, seed=3)
    assert list(table) == ["x1", "x2", "y"]
    assert table.equals(simulate_table(50, 2, seed=3).head(10))
    assert not table.equals(simulate_table(10, 2, seed=4))


@pytest.mark.parametrize("file_name", ["data.txt", "data.csv"])
def test_written_table_round_trips(tmp_path, file_name):
    assert main(["simulate", "--out", str(tmp_path / file_name)]) == 0
    actual = read_table(tmp_path / file_name).frame.to_numpy()
    assert actual.shape == (1100, 6)
    np.testing.assert_allclose(actual, simulate_table().to_numpy(), atol=1e-12)


@pytest.mark.parametrize("row_count", [0, 2.5, 10**10])
def test_invalid_row_count_is_rejected(row_count):
    with pytest.raises(InputError):
        simulate_table(row_count)
