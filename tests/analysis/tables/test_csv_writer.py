import csv

import numpy as np
import pandas as pd

from gpoutlier.analysis.tables.csv_writer import join_results, write_csv
from gpoutlier.analysis.tables.reader import read_table


def test_written_table_reads_back_unchanged(tmp_path):
    frame = pd.DataFrame(
        {
            "code": ["007", "008", "009"],
            "Größe, cm": ['a "b"', "c,\nd", None],
            "day": pd.to_datetime(["2024-01-30 00:00", None, "2024-01-31 13:07"]),
            "time": pd.to_timedelta(["26:00:00.5", "-00:30:00", None]),
            "count": [1, -2, 2**60],
            "y": [0.1 + 0.2, np.nan, -1e-300],
        }
    )
    write_csv(frame, tmp_path / "out.csv", chunk_size=2)
    pd.testing.assert_frame_equal(read_table(tmp_path / "out.csv").frame, frame)


def test_write_csv_escapes_formulas_but_not_negative_numbers(tmp_path):
    formulas = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\tx"]
    write_csv(pd.DataFrame({"=name": [*formulas, "-1.5", -2, None]}), tmp_path / "out.csv")
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=name", *("'" + formula for formula in formulas), "-1.5", "-2", ""]


def test_join_results_renames_colliding_input_columns():
    table = pd.DataFrame({"row": [7], "mean": [8], "mean_input": [9]}, index=[5])
    joined = join_results(table, pd.DataFrame({"mean": [0.5]}))
    assert list(joined) == ["row_input", "mean_input_input", "mean_input", "mean"]
    assert joined.to_numpy().tolist() == [[7, 8, 9, 0.5]]
