import numpy as np
import pandas as pd
import pytest
from table_fuzzer import read_generated_file

from gpoutlier.analysis.tables.reader import read_table

LABELS = ["north", "Average", "Total", "a, b", 'the "old" one', "x;y", "Größe", "温度", "NA"]
WRITERS = {
    "data.csv": lambda frame, path: frame.to_csv(path, index=False),
    "data.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "bars.txt": lambda frame, path: frame.to_csv(path, index=False, sep="|"),
    "spaces.txt": lambda frame, path: frame.to_csv(
        path, index=False, sep=" ", na_rep="NaN", date_format="%Y%m%dT%H%M%S"
    ),
    "german.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S"
    ),
    "windows.csv": lambda frame, path: frame.to_csv(
        path, index=False, encoding="utf-16", lineterminator="\r\n"
    ),
    **{
        f"data.csv.{suffix}": lambda frame, path: frame.to_csv(path, index=False)
        for suffix in ("gz", "bz2", "xz", "zip")
    },
    "data.parquet": lambda frame, path: frame.to_parquet(path),
    "indexed.parquet": lambda frame, path: frame.set_index("time").to_parquet(path),
    "data.jsonl.gz": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "data.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "data.ods": lambda frame, path: frame.to_excel(path, index=False),
}


def generate_table(seed):
    rng = np.random.default_rng(seed)
    row_count = rng.integers(5, 30)
    seconds = np.sort(rng.integers(0, 2 * 10**9, row_count))
    y = (rng.normal(size=row_count) * 10.0 ** rng.integers(-2, 5)).round(rng.integers(3, 8))
    y[rng.integers(row_count)] = np.nan
    columns = {
        "time": pd.to_datetime(seconds, unit="s"),
        "site": rng.choice(LABELS, row_count),
        "count": rng.integers(-2000, 2000, row_count),
        "y": y,
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", WRITERS)
def test_generated_table_reads_back_equal(tmp_path, name, seed):
    expected = generate_table(seed)
    WRITERS[name](expected, tmp_path / name)
    frame = read_table(tmp_path / name).frame
    assert list(frame) == list(expected)
    # The dates of JSON Lines remain text until they are encoded.
    times = pd.to_datetime(frame["time"]) if "json" in name else frame["time"]
    assert times.tolist() == expected["time"].tolist()
    assert frame["site"].tolist() == expected["site"].tolist()
    assert frame["count"].tolist() == expected["count"].tolist()
    np.testing.assert_allclose(frame["y"], expected["y"], rtol=1e-14)


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 600), marks=pytest.mark.compiles)]
)
def test_mutated_file_is_a_table_or_an_input_error(tmp_path, seeds):
    outcomes = {read_generated_file(seed, tmp_path) for seed in seeds}
    assert outcomes == {True, False}
