import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gpoutlier.analysis.studies.proposal_efficiency import experiment, study
from gpoutlier.analysis.studies.proposal_efficiency.experiment import (
    DEFAULT_DESIGN,
    Setting,
    StudyDesign,
)
from gpoutlier.analysis.studies.proposal_efficiency.report import format_conclusions
from gpoutlier.analysis.studies.proposal_efficiency.summary import (
    compare_proposals,
    fit_cost_growth,
    summarize_efficiency,
)

# Each sampler's seconds for an iteration on 100 rows, their exponent in the rows, and its τ.
COST_MODELS = {
    "fast": (1e-3, 2, 2),
    "metropolis": (1e-3, 2, 20),
    "residual": (1e-3, 2, 40),
    "metropolis-refactor": (1e-2, 3, 20),
    "residual-refactor": (5e-3, 2, 40),
}


@pytest.fixture(scope="module")
def runs():
    """In both replications, the residual proposals' errors are opposite to each other."""
    records = []
    for row_count, replication, name in itertools.product((50, 100, 200), (1, 2), COST_MODELS):
        seconds, exponent, tau = COST_MODELS[name]
        seconds *= (row_count / 100) ** exponent
        if name.startswith("residual"):
            tau *= 1.01 ** (2 * replication - 3)
        records.append(("row_count", row_count, replication, name, seconds, 1 / (seconds * tau)))
    columns = ["factor", "value", "replication", "sampler", "seconds_per_iteration"]
    return pd.DataFrame(records, columns=[*columns, "ess_per_second"])


def test_ratios_are_paired_and_name_the_winner(runs):
    ratios = compare_proposals(runs)
    assert_allclose(ratios["estimate"], [0.5, 0.5, 0.5, 0.5, 1, 2])
    assert_allclose(ratios["upper"] / ratios["estimate"], 1.01**12.7062, rtol=1e-5)
    assert ratios["winner"].tolist() == [*["flip"] * 4, "neither", "residual"]
    _, refactor_text, fast_text = format_conclusions(runs)
    assert "residual proposal wins at rows 200" in refactor_text
    assert "is 10 to 10 times" in fast_text


def test_efficiency_is_a_geometric_mean(runs):
    table = summarize_efficiency(runs).set_index(["sampler", "value"])
    assert table.at[("residual", 100), "estimate"] == pytest.approx(25)


def test_growth_recovers_each_exponent(runs):
    for row in fit_cost_growth(runs).itertuples():
        assert row.estimate == pytest.approx(COST_MODELS[row.sampler][1])


def test_settings_share_the_runs_that_they_do_not_affect():
    tasks = {task for *_, task in DEFAULT_DESIGN.list_tasks(0, 1)}
    counts = pd.Series(task.sampler for task in tasks).value_counts().to_dict()
    assert counts == {"fast": 8, "metropolis": 8, "residual": 14}


@pytest.mark.compiles
def test_study_writes_every_run_and_resumes(tmp_path, monkeypatch):
    design = StudyDesign({"row_count": (15, 30), "confidence": (0.6,)}, Setting(15), draw_count=100)
    runs = study.run_efficiency_study(tmp_path, 2, seed=0, cores=1, design=design)
    assert runs.groupby("sampler").size().to_dict() == dict.fromkeys(COST_MODELS, 6)
    assert np.isfinite(runs["ess_per_second"]).all()
    assert len(pd.read_csv(tmp_path / "study.csv")) == 30
    html = (tmp_path / "report.html").read_text("utf-8")
    assert html.count("<figure>") == 2
    assert "15 to 30" in html
    monkeypatch.delattr(experiment, "fit_prepared_data")
    resumed = study.run_efficiency_study(tmp_path, 2, seed=0, cores=1, design=design)
    pd.testing.assert_frame_equal(resumed, runs)
