import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.tables.source_table import SourceTable
from gpoutlier.models.errors import InputError

X_VALUES = [0.5, 1.5, 4.0, 4.5, 6.0, 7.5]
Y_VALUES = [1.0, 2.0, 3.0, 2.5, 1.5, 0.5]
ERRORS = [0.1, 0.2, 0.1, 0.3, 0.1, 0.2]


def build_frame(**columns):
    return pd.DataFrame({"x": X_VALUES, "y": Y_VALUES, **columns})


@pytest.mark.parametrize(
    ("values", "categories"),
    [
        (["b", "a", "b", "a", "b", "b"], ("b", "a")),
        (["none", "low", "none", "low", "none", "none"], ("none", "low")),
        (["b", None, "b", " ", "b", "b "], ("b", "")),
        ([True, False, True, False, True, True], ("True", "False")),
        (pd.Categorical([7, 3, 7, 3, 7, 7]), ("7", "3")),
    ],
)
def test_repeated_labels_are_coded_by_first_appearance(values, categories):
    dataset = build_dataset(build_frame(site=values), "y")
    assert dataset.categorical_columns == (1,)
    assert dataset.X[:, 1].tolist() == [0, 1, 0, 1, 0, 0]
    assert dataset.encoder.features[1].categories == categories
    assert tuple(dataset.encoder.inverse_transform(dataset.X)["site"][:2]) == categories


@pytest.mark.parametrize(
    "values", [list("abcdef"), list("abcdea"), ["knocked", *[None] * 5], ["redo", *["ok"] * 5]]
)
def test_unique_labels_are_reported_as_unused(values):
    dataset = build_dataset(build_frame(remark=values), "y")
    assert dataset.predictor_names == ["x"]
    assert dataset.encoder.notes == ("Carried along, not fitted: remark.",)


def test_rows_without_response_do_not_affect_codes():
    frame = build_frame(site=list("cababa")).assign(y=[np.nan, *Y_VALUES[1:]])
    assert build_dataset(frame, "y").X[:, 1].tolist() == [2, 0, 1, 0, 1, 0]


@pytest.mark.parametrize("categorical", ["Batch", ["batch"], [2], np.array([2])])
def test_numbered_batches_match_however_they_are_typed(categorical):
    frame = build_frame(batch=[5, 1, 5, 1, 2, np.nan])
    encoder = build_dataset(frame, "y", categorical=categorical).encoder
    new_rows = pd.DataFrame({"x": 0.0, "batch": [1, 1.0, "1.0", "5", 9, None, "NA"]})
    assert encoder.transform(new_rows)[:, 1].tolist() == [1, 1, 1, 0, -1, 3, 3]


@pytest.mark.parametrize(
    ("response", "name"),
    [
        ("flux", "flux_err"),
        ("flux", "e_flux"),
        ("flux", "FLUXERR"),
        ("Flux (Jy)", "Flux error (Jy)"),
        ("magnitude", "mag_error"),
        ("weight", "se"),
        ("weight", "Std. Error"),
        ("temp_mean", "temp_sd"),
        ("y", "sigma_y"),
        ("y", "yerr"),
        ("y", "sigma"),
    ],
)
def test_error_column_is_recognized_by_name(response, name):
    frame = build_frame(**{name: ERRORS}).rename(columns={"y": response})
    dataset = build_dataset(frame, response)
    assert dataset.predictor_names == ["x"]
    assert dataset.y_error.tolist() == ERRORS
    assert name in dataset.encoder.notes[0]
    assert dataset.encoder.encode_errors(frame, None, len(frame)).tolist() == ERRORS
    assert dataset.encoder.encode_errors(frame[["x"]], None, len(frame)) is None


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Se", ERRORS),
        ("sigma", ERRORS),
        ("error", ERRORS),
        ("tracking_error", ERRORS),
        ("x_sd", ERRORS),
        ("price_error", [-1.0, 2.0, -0.5, 1.0, -2.0, 0.5]),
    ],
)
def test_real_quantities_are_not_error_columns(name, values):
    dataset = build_dataset(build_frame(**{name: values}).rename(columns={"y": "price"}), "price")
    assert dataset.predictor_names == ["x", name]
    assert dataset.y_error is None


@pytest.mark.parametrize(
    ("y_error", "expected"), [(0.5, [0.5] * 6), (ERRORS, ERRORS), ("width", ERRORS)]
)
def test_explicit_errors_override_recognized_column(y_error, expected):
    dataset = build_dataset(build_frame(width=ERRORS, y_err=9.0), "y", y_error=y_error)
    assert dataset.y_error.tolist() == expected
    assert "y_err" not in dataset.predictor_names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y_error": [0.1, -0.2, 0.1, 0.1, 0.1, 0.1]}, "Row 2, column 'y_error'.* is negative"),
        ({"y_error": [0.1, 0.2]}, "y_error needs 6 values"),
        ({"y_error": 0.1, "preset": "neal"}, "Use preset auto"),
        ({"categorical": ["x"], "preset": "neal"}, "Use preset auto"),
        ({"categorical": [2]}, "positions from 0 to 1, not 2"),
        ({"categorical": ["y"]}, "is the response"),
    ],
)
def test_invalid_options_raise_input_error(options, message):
    with pytest.raises(InputError, match=message):
        build_dataset(build_frame(), "y", **options)


def test_preset_neal_selects_only_numeric_columns():
    frame = build_frame(site=list("ababab"), is_wet=[True, False] * 3, y_err=ERRORS)
    dataset = build_dataset(frame, "y", preset="neal")
    assert dataset.predictor_names == ["x", "is_wet", "y_err"]
    assert dataset.X[:, 1].tolist() == [1, 0] * 3
    assert dataset.y_error is None


def test_detection_limits_become_values_with_errors():
    y = ["<0.1", "2", "> 100", "<= 0.2", "1.5", ""]
    dataset = build_dataset(X_VALUES, y)
    np.testing.assert_array_equal(dataset.y, [0.05, 2, 100, 0.1, 1.5, np.nan])
    np.testing.assert_allclose(dataset.y_error, np.array([0.1, 0, 0, 0.2, 0, 0]) / 12**0.5)
    assert [note.split(": ")[1] for note in dataset.encoder.notes] == ["rows 1, 4.", "row 3."]
    rows = dataset.encoder.encode_rows([1.0, 2.0], ["<0.6", 3], y_error=0.1)
    np.testing.assert_allclose([rows.y, rows.y_error], [[0.3, 3], [0.2, 0.1]])


def test_detection_limit_of_signed_response_is_the_limit():
    dataset = build_dataset(X_VALUES[:3], ["<0.1", "-2", "1"])
    assert dataset.y.tolist() == [0.1, -2, 1]
    assert dataset.y_error is None
    assert dataset.encoder.encode_rows([1.0], ["<0.4"]).y.tolist() == [0.4]


def test_row_keys_distinguish_unfitted_columns_but_ignore_row_counter():
    frame = build_frame(id=range(1, 7))
    assert build_dataset(frame, "y").row_keys is None
    frame = frame.assign(tube=list("abcdaa"), lot_id=[1, 1, 1, 1, 1, 2], y_err=ERRORS)
    dataset = build_dataset(frame, "y")
    assert dataset.row_keys.tolist() == [0, 1, 2, 3, 0, 4]
    subset = dataset.select_rows(np.array([5, 3]))
    assert subset.row_keys.tolist() == [4, 3]
    assert subset.y_error.tolist() == [0.2, 0.3]


def test_new_rows_match_with_or_without_dropped_predictor():
    frame = pd.DataFrame({"a": X_VALUES, "fixed": 3.0, "b": ERRORS, "y": Y_VALUES})
    dataset = build_dataset(frame, "y").drop_predictors(np.array([1]))
    encoder = dataset.encoder
    assert encoder.notes == ("Constant, and so not used as a predictor: fixed.",)
    assert json.loads(json.dumps(asdict(encoder)))["dropped_positions"] == [1]
    for names in (["a", "b"], ["a", "fixed", "b"]):
        np.testing.assert_array_equal(encoder.transform(frame[names]), dataset.X)
        np.testing.assert_array_equal(encoder.transform(frame[names].to_numpy()), dataset.X)
        for columns in (names, [*names, "y"]):
            table = SourceTable(frame[columns], is_headerless=True)
            rows = encoder.encode_match(encoder.match_columns(table, allow_trailing_target=True))
            np.testing.assert_array_equal(rows.X, dataset.X)
            assert (rows.y is not None) == ("y" in columns)


def test_non_string_column_labels_are_accepted():
    frame = pd.DataFrame([[1.0, "a", 2]], columns=[10, 20, 30])
    assert build_dataset(frame, [1.0]).predictor_names == ["10", "30"]
