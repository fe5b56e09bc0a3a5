import numpy as np
import pytest
from reference_posteriors import REFERENCES, load_dataset

from gpoutlier.analysis.inference.pipeline import fit_prepared_data, prepare_data
from gpoutlier.analysis.inference.samplers.baseline_segments import (
    BaselineChainState,
    BaselineTask,
    PilotEstimate,
)
from gpoutlier.analysis.inference.samplers.nutpie_reference import NutpieRunner
from gpoutlier.analysis.inference.samplers.pymc_baseline import PymcDefaultRunner
from gpoutlier.analysis.inference.samplers.registry import run_sampler
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.parallel.chain_pool import ChainPool, force_workers
from gpoutlier.analysis.parallel.progress import ProgressChannel
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.studies.sampler_comparison.metrics import compute_moments
from gpoutlier.models.errors import InputError
from gpoutlier.models.options import ModelOptions

REFERENCE = REFERENCES["five_predictors"]


def prepare_five_predictors(noise="outlier"):
    dataset = build_dataset(*load_dataset("five_predictors"))
    return prepare_data(dataset, ModelOptions(preset="neal", noise=noise))


@pytest.mark.parametrize("sampler", ["pymc-default", "nuts"])
@pytest.mark.compiles
def test_short_run_matches_reference_posterior(sampler):
    options = SamplingOptions(sampler, chains=2, draws=120, tune=80, cores=1, seed=1)
    fit = fit_prepared_data(prepare_five_predictors(), options)
    for name, draws in fit.get_scalar_draws().items():
        moments = compute_moments(draws)
        assert draws.shape == (2, 120)
        assert abs(moments["mean"] - REFERENCE["mean"][name]) < 4 * moments["mean_mcse"], name
        assert moments["sd"] == pytest.approx(REFERENCE["sd"][name], rel=0.35), name
    assert fit.outlier_probability == pytest.approx(REFERENCE["outlier_probability"], abs=0.1)
    stats = fit.idata["sample_stats"]
    assert (stats["seconds"] > 0).all()
    assert (stats["parameter_factorisations"] >= 2).all()
    if sampler == "pymc-default":  # It proposes each flip with probability 0.8.
        assert float(stats["row_proposals"].mean()) == pytest.approx(80, abs=2)


@pytest.mark.parametrize("runner_class", [PymcDefaultRunner, NutpieRunner])
@pytest.mark.compiles
def test_segment_depends_only_on_its_seed_and_stops_on_request(runner_class):
    indicators = np.round(REFERENCE["outlier_probability"])
    pilot = PilotEstimate(np.array([1.1, -1.1, -1.7, 1.0]), 0.1 * np.eye(4), indicators)
    runner = runner_class(prepare_five_predictors(), pilot)

    def create_task(seed, tune=3, draws=3):
        start = BaselineChainState(pilot.mean, indicators.astype(np.int64))
        return BaselineTask(start, np.random.default_rng(seed), tune, draws)

    first, other, repeated = (runner(ProgressChannel(), create_task(seed)) for seed in (1, 2, 1))
    with force_workers(), ChainPool(runner, create_task(0), cores=2) as pool:
        (remote,) = pool.map([create_task(1)], "", 0)
    for block in (repeated, remote):
        np.testing.assert_array_equal(first.positions, block.positions)
        np.testing.assert_array_equal(first.indicators, block.indicators)
    assert not np.array_equal(first.positions, other.positions)

    def stop_after_warmup():
        if channel.iteration_count >= 15:
            channel.request_stop()

    channel = ProgressChannel(stop_after_warmup)
    stopped = runner(channel, create_task(1, tune=10, draws=100_000))
    assert 0 < stopped.draw_count < 100_000
    assert all(len(values) >= stopped.draw_count for values in stopped.stats.values())


@pytest.mark.parametrize("sampler", ["pymc-default", "nuts"])
@pytest.mark.parametrize("noise", ["gaussian", "student"])
def test_baselines_reject_other_noise_models(sampler, noise):
    with pytest.raises(InputError, match=f"{sampler} sampler needs outlier indicators"):
        run_sampler(prepare_five_predictors(noise), SamplingOptions(sampler))


def test_nuts_rejects_zero_tune():
    with pytest.raises(InputError, match="tune cannot be 0"):
        run_sampler(prepare_five_predictors(), SamplingOptions("nuts", tune=0))
