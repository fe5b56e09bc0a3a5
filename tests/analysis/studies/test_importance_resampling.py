from functools import partial

import pandas as pd

from gpoutlier.analysis.studies.importance_resampling import study
from gpoutlier.analysis.studies.importance_resampling.experiment import ResamplingConfig
from gpoutlier.cli import main


def test_command_reports_convergence_identity_and_narrow_proposal(tmp_path, capsys, monkeypatch):
    config = ResamplingConfig(convergence_sizes=(100, 10_000), identity_repeat_count=500)
    run_small_study = partial(study.run_resampling_study, config=config)
    monkeypatch.setattr(study, "run_resampling_study", run_small_study)
    assert main(["resample", "--out", str(tmp_path)]) == 0
    assert "pareto_k" in capsys.readouterr().out

    convergence = pd.read_csv(tmp_path / "convergence.csv")
    small, large = (rows.set_index("proposal") for _, rows in convergence.groupby("N"))
    distance_ratios = large.ks_distance / small.ks_distance
    assert distance_ratios["wide"].max() < 0.2
    assert distance_ratios["narrow"] > 0.5
    assert large.pareto_k["wide"].max() < 0.7 < large.pareto_k["narrow"]

    identity = pd.read_csv(tmp_path / "identity.csv")
    assert (identity.difference.abs() < 4 * identity.standard_error).all()

    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report.count("<figure>") == 2
    assert report.count('class="conclusion failure"') == 1
