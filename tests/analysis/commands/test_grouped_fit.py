import re

import numpy as np
import pandas as pd
import pytest
from executor_tasks import start_local_cluster
from numba.core import event

import gpoutlier
from gpoutlier.analysis.commands.group_tasks import (
    GroupTask,
    build_fit_file_name,
    derive_group_options,
    fit_group,
    group_rows_by_label,
)
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.cli import main
from gpoutlier.models.graph import compilation
from gpoutlier.models.options import ModelOptions

SPECIAL_CHARACTER_LABEL = "=../<b>$1$"
RESULT_COLUMNS = ["fitted", "residual", "outlier_probability", "cleaned"]
SHORT_RUN_OPTIONS = ["--chains", "1", "--draws", "40", "--tune", "40", "--cores", "1", "--no-bend"]


def simulate_sensor(label, row_count, seed):
    x = np.linspace(0, 6, row_count)
    y = np.sin(x) + 0.05 * np.random.default_rng(seed).standard_normal(row_count)
    y[row_count // 2] += 3.0
    return pd.DataFrame({"sensor": label, "x": x, "y": y})


def fit_by_sensor(frame, directory, *options, expected_status=0):
    """Run `fit --by sensor` on `frame`, and return the contents of outliers.csv."""
    frame.to_csv(directory / "long.csv", index=False)
    arguments = [str(directory / "long.csv"), "--by", "sensor", "--out", str(directory / "out")]
    assert main(["fit", *arguments, *SHORT_RUN_OPTIONS, *options]) == expected_status
    return pd.read_csv(directory / "out/outliers.csv")


def get_group_results(label, rows):
    return rows.loc[rows["sensor"] == label, RESULT_COLUMNS].to_numpy()


@pytest.fixture(scope="module")
def table():
    groups = [
        simulate_sensor("a", 30, 0),
        simulate_sensor(SPECIAL_CHARACTER_LABEL, 25, 1),
        simulate_sensor("short", 2, 2),
        simulate_sensor(None, 3, 3),
    ]
    return pd.concat(groups).sort_values("x", kind="stable").reset_index(drop=True)


@pytest.fixture(scope="module")
def output_directory(table, tmp_path_factory):
    directory = tmp_path_factory.mktemp("groups")
    fit_by_sensor(table, directory)
    return directory / "out"


@pytest.fixture
def outlier_table(output_directory):
    return pd.read_csv(output_directory / "outliers.csv")


def test_second_group_compiles_nothing(monkeypatch):
    def fit_sensor(row_count):
        frame = simulate_sensor("a", row_count, seed=row_count)
        options = derive_group_options(SamplingOptions(chains=1, draws=10, tune=20, seed=0), "a")
        fit_group(GroupTask(build_dataset(frame[["x"]], frame["y"]), ModelOptions(), options, 3))

    compile_graph = compilation.compile_graph
    compile_calls = []

    def record_compilation(*args, **kwargs):
        compile_calls.append(args)
        return compile_graph(*args, **kwargs)

    fit_sensor(30)
    monkeypatch.setattr(compilation, "compile_graph", record_compilation)
    with event.install_recorder("numba:compile") as recorder:
        fit_sensor(41)
    assert not compile_calls
    assert not recorder.buffer


def test_output_retains_every_row_in_input_order(table, outlier_table):
    assert list(outlier_table) == ["row", "sensor", "x", "y", *RESULT_COLUMNS]
    assert outlier_table["row"].tolist() == list(range(1, len(table) + 1))
    np.testing.assert_allclose(outlier_table["y"], table["y"])
    is_fitted = table["sensor"].isin(["a", SPECIAL_CHARACTER_LABEL])
    assert outlier_table[RESULT_COLUMNS].notna().eq(is_fitted, axis=0).all(axis=None)
    is_flagged = outlier_table["outlier_probability"] > 0.5
    assert (is_flagged == (is_fitted & (table["y"] > 2))).all()


def test_failed_and_unconverged_groups_are_reported(output_directory):
    groups = pd.read_csv(output_directory / "groups.csv")
    report = (output_directory / "report.html").read_text()
    assert groups["group"].tolist() == ["a", f"'{SPECIAL_CHARACTER_LABEL}", "short"]
    assert groups["status"].tolist() == ["not converged", "not converged", "failed"]
    assert groups["flagged"].tolist()[:2] == [1, 1]
    assert "Too few rows" in groups["error"][2]
    for phrase in ("FAILED", "NOT CONVERGED", "group label is missing: 3 row"):
        assert phrase in report
    assert "<b>" not in report


def test_saved_group_fit_matches_outlier_table(output_directory, outlier_table):
    fit = gpoutlier.load(output_directory / pd.read_csv(output_directory / "groups.csv")["fit"][0])
    expected = get_group_results("a", outlier_table)
    np.testing.assert_allclose(fit.rows()[RESULT_COLUMNS], expected, atol=1e-12)


def test_group_result_is_independent_of_backend_and_other_groups(table, outlier_table, tmp_path):
    frame = pd.concat([simulate_sensor("new", 2, 5), table[table["sensor"] == "a"]])
    with start_local_cluster() as address:
        actual = fit_by_sensor(frame, tmp_path, "--scheduler", address)
    expected = get_group_results("a", outlier_table)
    np.testing.assert_array_equal(get_group_results("a", actual), expected)


def test_rerun_refits_only_changed_groups(tmp_path, capsys):
    unchanged = simulate_sensor("a", 20, 0)
    frame = pd.concat([unchanged, simulate_sensor("b", 20, 1), simulate_sensor("removed", 20, 2)])
    before = fit_by_sensor(frame, tmp_path)
    after = fit_by_sensor(pd.concat([unchanged, simulate_sensor("b", 20, 9)]), tmp_path)
    assert "1 of 2 were already finished" in capsys.readouterr().err
    np.testing.assert_array_equal(get_group_results("a", after), get_group_results("a", before))
    assert (get_group_results("b", after) != get_group_results("b", before)).any()
    assert len(list((tmp_path / "out/fits").iterdir())) == 2
    reseeded = fit_by_sensor(unchanged, tmp_path, "--seed", "1")
    assert (get_group_results("a", reseeded) != get_group_results("a", before)).any()

    after_failure = fit_by_sensor(simulate_sensor("a", 2, 0), tmp_path, expected_status=2)
    assert re.search(r"None of the 1 group.*Too few rows", capsys.readouterr().err)
    pd.testing.assert_frame_equal(after_failure, reseeded)


def test_held_out_rows_are_scored_by_their_group_fit(tmp_path):
    interleaved = simulate_sensor("a", 40, 0).iloc[np.r_[1:40:2, 0:40:2]]
    frame = pd.concat([simulate_sensor("short", 2, 0), interleaved])
    rows = fit_by_sensor(frame, tmp_path, "--train", "20")
    assert rows.loc[rows["outlier_probability"] > 0.5, "row"].tolist() == [33]
    assert len(gpoutlier.load(tmp_path / "out/fits" / build_fit_file_name("a")).rows()) == 20


def test_grouping_skips_missing_labels_and_preserves_integer_labels():
    groups = group_rows_by_label(pd.Series([7.0, np.nan, 2.5, 7.0]))
    assert {label: rows.tolist() for label, rows in groups.items()} == {"7": [0, 3], "2.5": [2]}


def test_fit_file_names_are_portable_and_unique():
    names = [build_fit_file_name(label) for label in ("a", "A", "a/", "..", "温度", "x" * 999)]
    assert len({name.lower() for name in names}) == len(names)
    assert all(re.fullmatch(r"\w{1,40}-\w+\.nc", name, re.ASCII) for name in names)
