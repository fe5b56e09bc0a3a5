import numpy as np
import pandas as pd
import pytest

from gpoutlier.analysis.model_selection import comparison
from gpoutlier.cli import main


@pytest.mark.parametrize("has_outliers", [True, False])
def test_comparison_reports_whether_a_robust_model_is_needed(
    has_outliers, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(comparison, "_PARTICLE_FRACTION", 0.1)
    rng = np.random.default_rng(4)
    x = np.linspace(0, 6, 70)
    y = np.sin(x) + 0.1 * rng.normal(size=70)
    if has_outliers:
        y[7::15] += 3.0
    y[3] = -9999
    data_path = tmp_path / "data.csv"
    pd.DataFrame({"x": x, "<b>": y}).to_csv(data_path, index=False)
    options = ["--noises", "gaussian,outlier", "--kernels", "matern32", "--cores", "1"]
    assert main(["compare-models", str(data_path), "--out", str(tmp_path), *options]) == 0
    output = capsys.readouterr()
    assert ("A robust model is needed" in output.out) == has_outliers
    assert "Model 2 of 2" in output.err
    assert "Warming up" not in output.err
    table = pd.read_csv(tmp_path / "models.csv")
    assert table["noise"][0] == ("outlier" if has_outliers else "gaussian")
    page = (tmp_path / "report.html").read_text()
    assert "same 69 rows" in page
    assert "<b>" not in page
