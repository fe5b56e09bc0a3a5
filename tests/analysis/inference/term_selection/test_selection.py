"""Which rows, scales and terms preset `auto` selects."""

import numpy as np
import pandas as pd
import pytest
from generated_tables import build_frame, fit_briefly, generate_table, get_flagged_rows

from gpoutlier import InputError
from gpoutlier.analysis.inference.pipeline import prepare_data
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.preprocessing.screening import screen_dataset
from gpoutlier.models.options import ModelOptions

pytestmark = pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")


def prepare_frame(frame, **options):
    return prepare_data(build_dataset(frame, "y"), ModelOptions(**options))


def generate_curve(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 6, 100)
    return build_frame(x, 20 + np.sin(x) + 0.1 * rng.normal(size=100))


def test_constant_noise_on_one_predictor_needs_no_extension():
    data = prepare_frame(generate_curve())
    assert data.model_spec.extension is None
    assert data.scaling.log_scales == ()


def test_constant_predictor_is_dropped_with_a_note_and_changes_nothing():
    frame = generate_curve()
    fit = fit_briefly(frame.assign(voltage=5.0))
    np.testing.assert_array_equal(fit.outlier_probability, fit_briefly(frame).outlier_probability)
    assert any("voltage" in note for note in fit.notes)


def test_dilution_series_gets_a_logarithmic_scale():
    data = prepare_frame(generate_table("dilution_series").frame)
    assert [column for column, _ in data.scaling.log_scales] == [0]


@pytest.mark.parametrize(
    "name", ["on_off_signal", "top_dose", "price_in_nines", "integer_replicates"]
)
def test_screening_keeps_real_rows(name):
    frame = generate_table(name).frame
    assert len(screen_dataset(build_dataset(frame, "y"), ModelOptions()).fitted_rows) == len(frame)


def test_rows_that_differ_only_in_an_unfitted_column_are_not_merged():
    frame = pd.concat([generate_curve(), generate_curve()[:5]], ignore_index=True)
    labelled = frame.assign(sample=[f"s{row}" for row in frame.index])
    row_counts = [
        len(screen_dataset(build_dataset(each, "y"), ModelOptions()).fitted_rows)
        for each in (frame, labelled)
    ]
    assert row_counts == [100, 105]


def test_binary_response_is_refused_unless_the_noise_is_gaussian():
    frame = generate_curve()
    frame["y"] = (frame["y"] > 20).astype(int)
    with pytest.raises(InputError, match="0 or 1"):
        prepare_frame(frame)
    options = ModelOptions(noise="gaussian")
    assert len(screen_dataset(build_dataset(frame, "y"), options).fitted_rows) == 100


@pytest.mark.compiles
@pytest.mark.parametrize("codes", [(1, 2), (-1, 1), (1, 2, 3)])
def test_coded_response_has_no_outliers(codes):
    y = np.random.default_rng(0).choice(codes, 80)
    assert get_flagged_rows(fit_briefly(np.linspace(0, 10, 80), y)) == []


@pytest.mark.compiles
def test_growth_gets_a_logarithm_unless_bend_is_false():
    frame = generate_table("growth_with_faults").frame
    assert fit_briefly(frame).idata.posterior["power"].mean() == pytest.approx(0, abs=0.15)
    assert not prepare_frame(frame, bend=False).is_transformed


@pytest.mark.compiles
def test_every_kernel_and_noise_model_gets_the_same_terms():
    frame = generate_table("noise_step").frame[::2]
    extension = prepare_frame(frame).model_spec.extension
    assert extension.noise_blocks
    assert prepare_frame(frame, kernel="rbf", noise="student").model_spec.extension == extension


@pytest.mark.compiles
def test_noise_on_a_flat_curve_does_not_encode_the_response():
    rng = np.random.default_rng(2)
    y = np.where(rng.random(150) < 0.6, 0, rng.gamma(1, 4, 150))
    fitted = fit_briefly(np.arange(150), y).rows()["fitted"]
    assert fitted.mean() == pytest.approx(y.mean(), rel=0.2)


@pytest.mark.compiles
def test_many_categories_shift_a_long_series():
    rng = np.random.default_rng(0)
    group = rng.integers(40, size=900)
    x = np.arange(900.0)
    y = np.sin((x / 80) ** 1.2) + rng.normal(size=40)[group] + 0.1 * rng.normal(size=900)
    y[100] += 1.5
    fit = fit_briefly(pd.DataFrame({"x": x, "group": group, "y": y}), categorical=["group"])
    assert get_flagged_rows(fit) == [100]


@pytest.mark.compiles
def test_alternating_categories_are_not_a_season():
    x = np.linspace(0, 6, 60)
    is_south = np.arange(60) % 2 == 1
    y = np.sin(x) + 3 * is_south + 0.1 * np.random.default_rng(0).normal(size=60)
    fit = fit_briefly(pd.DataFrame({"x": x, "is_south": is_south, "y": y}))
    predicted = fit.predict(pd.DataFrame({"x": 1.5, "is_south": [False, True]}))
    np.testing.assert_allclose(predicted["mean"], np.sin(1.5) + np.array([0, 3]), atol=0.2)
