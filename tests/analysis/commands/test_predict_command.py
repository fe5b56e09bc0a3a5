import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gpoutlier
from gpoutlier.cli import main

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")
PREDICTION_COLUMNS = ["mean", "sd", "lower", "upper"]
SCORED_COLUMNS = [*PREDICTION_COLUMNS, "log_density", "outlier_probability"]
NEW_ROWS = pd.DataFrame({"a": [0.2, 0.5, 0.8], "b": [0.7, 0.1, 0.4], "z": [1.6, 9.0, 1.6]})


@pytest.fixture(scope="module")
def fit_directory(tmp_path_factory):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.uniform(size=(30, 2)), columns=["a", "b"])
    z = (X["a"] + 2 * X["b"] + 0.05 * rng.normal(size=30)).rename("z")
    directory = tmp_path_factory.mktemp("fit")
    fit = gpoutlier.fit(X, z, chains=1, tune=40, draws=30, cores=1, seed=0, progressbar=False)
    fit.save(directory / "trace.nc")
    return directory


def run_predict(fit_directory, tmp_path, text):
    input_path = tmp_path / "new.csv"
    output_path = tmp_path / "out.csv"
    input_path.write_text(text)
    status = main(["predict", str(fit_directory), str(input_path), "--out", str(output_path)])
    return pd.read_csv(output_path) if status == 0 else None


def test_predict_matches_columns_by_name_in_any_order(fit_directory, tmp_path, capsys):
    shuffled = NEW_ROWS.assign(note=["p", "q", "r"])[["z", "note", "b", "a"]].rename(
        columns={"a": "A"}
    )
    table = run_predict(fit_directory, tmp_path, shuffled.to_csv(index=False))
    assert list(table) == ["z", "note", "b", "A", *SCORED_COLUMNS]
    expected = gpoutlier.load(fit_directory).predict(NEW_ROWS[["a", "b"]], NEW_ROWS["z"])
    pd.testing.assert_frame_equal(table[SCORED_COLUMNS], expected)
    np.testing.assert_allclose(table["mean"], NEW_ROWS["a"] + 2 * NEW_ROWS["b"], atol=0.15)
    captured = capsys.readouterr()
    assert "Outliers: row 2." in captured.out
    assert "NOT CONVERGED" in captured.err


@pytest.mark.parametrize(
    ("columns", "result_columns"),
    [(["a", "b"], PREDICTION_COLUMNS), (["a", "b", "z"], SCORED_COLUMNS)],
)
def test_headerless_file_matches_by_position(fit_directory, tmp_path, columns, result_columns):
    table = run_predict(
        fit_directory, tmp_path, NEW_ROWS[columns].to_csv(index=False, header=False, sep=" ")
    )
    assert list(table) == [*columns, *result_columns]
    np.testing.assert_allclose(
        table["mean"], gpoutlier.load(fit_directory).predict(NEW_ROWS)["mean"]
    )


def test_headerless_file_with_training_layout_matches_by_generated_names(tmp_path):
    x = np.linspace(0, 1, 20)
    data_path = tmp_path / "data.txt"
    output_directory = tmp_path / "fit"
    np.savetxt(data_path, np.column_stack([5 + 3 * x + 0.02 * np.sin(99 * x), x]))
    options = ["--chains", "1", "--tune", "20", "--draws", "10"]
    assert (
        main(["fit", str(data_path), "--target", "x1", "--out", str(output_directory), *options])
        == 0
    )
    np.testing.assert_allclose(
        run_predict(output_directory, tmp_path, data_path.read_text())["mean"], 5 + 3 * x, atol=0.1
    )


def test_incomplete_and_extrapolated_rows_are_retained_and_reported(
    fit_directory, tmp_path, capsys
):
    table = run_predict(fit_directory, tmp_path, "a,b,z\n,0.5,1\n0.5,0.5,\n0.5,500,1\n")
    assert table["mean"].isna().tolist() == [True, False, False]
    assert table["outlier_probability"].isna().tolist() == [True, True, False]
    captured = capsys.readouterr().out
    assert "missing predictor: row 1." in captured
    assert "little is known: row 3." in captured


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,c\n0.1,0.2\n", "no column is named 'b'"),
        ("0.1 0.2 0.3 0.4\n", "4 column(s)"),
        ("a,b\n0.1,0.2\n0.3,oops\n0.5,0.6\n", "row 2, column 'b'"),
    ],
)
def test_invalid_input_preserves_earlier_result(fit_directory, tmp_path, capsys, text, message):
    (tmp_path / "out.csv").write_text("earlier")
    assert run_predict(fit_directory, tmp_path, text) is None
    assert message in capsys.readouterr().err
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_predict_rejects_output_that_overwrites_either_input(fit_directory, tmp_path):
    input_path = tmp_path / "new.csv"
    NEW_ROWS.to_csv(input_path, index=False)
    for source in (input_path, fit_directory / "trace.nc"):
        expected = source.read_bytes()
        assert main(["predict", str(fit_directory), str(input_path), "--out", str(source)]) == 2
        assert source.read_bytes() == expected


def test_predict_does_not_import_pymc(fit_directory, tmp_path):
    NEW_ROWS.to_csv(tmp_path / "new.csv", index=False)
    code = (
        "import sys; from gpoutlier.cli import main; assert main(sys.argv[1:]) == 0; "
        "assert not {'pymc', 'pytensor'} & set(sys.modules)"
    )
    arguments = ["predict", str(fit_directory), "new.csv", "--out", "out.csv"]
    subprocess.run([sys.executable, "-c", code, *arguments], cwd=tmp_path, check=True)
    assert len(pd.read_csv(tmp_path / "out.csv")) == 3
