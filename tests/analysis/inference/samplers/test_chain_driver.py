import logging
import signal
from functools import partial

import pytest
import xarray as xr
from executor_tasks import handle_interrupts
from numpy.testing import assert_array_equal
from reference_posteriors import assert_matches_reference, load_dataset

import gpoutlier
from gpoutlier.analysis.inference.samplers import chain_driver
from gpoutlier.analysis.inference.samplers.chain_driver import run_chains
from gpoutlier.analysis.inference.samplers.custom_mcmc import CustomSampler
from gpoutlier.analysis.inference.samplers.registry import SAMPLER_REGISTRY
from gpoutlier.analysis.inference.samplers.stopping_rule import (
    BlockSchedule,
    RestartRule,
    select_longest_chains,
)
from gpoutlier.analysis.parallel.chain_pool import force_workers
from gpoutlier.analysis.parallel.idle_workers import get_idle_workers
from gpoutlier.analysis.results.draw_recorder import DrawRecorder
from gpoutlier.custom_steps.sampler_names import SAMPLERS

pytestmark = pytest.mark.filterwarnings("ignore::gpoutlier.ConvergenceWarning")
X, Y = load_dataset("ten_rows")


def interrupt_at_draw(monkeypatch, draw_number, interrupt_count):
    """Raise SIGINT when this process has recorded `draw_number` draws."""
    record = DrawRecorder.record
    recorded_count = 0

    def record_and_interrupt(*arguments):
        nonlocal recorded_count
        record(*arguments)
        recorded_count += 1
        if recorded_count == draw_number:
            for _ in range(interrupt_count):
                signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(DrawRecorder, "record", record_and_interrupt)


def test_registry_has_every_sampler():
    assert set(SAMPLER_REGISTRY) == set(SAMPLERS)


def test_blocks_grow_until_max_draws():
    blocks = BlockSchedule(first_length=100, growth=0.5, max_draws=300).iterate_blocks()
    assert list(blocks) == [range(100), range(100, 150), range(150, 225), range(225, 300)]


def test_chain_selection_maximizes_the_draw_count():
    assert select_longest_chains("abcd", [100, 90, 5, 0]) == ["a", "b"]
    with pytest.raises(KeyboardInterrupt):
        select_longest_chains("ab", [0, 0])


@pytest.mark.parametrize("sampler", ["fast", "metropolis"])
def test_workers_give_the_same_draws_as_the_caller(sampler):
    options = {"sampler": sampler, "draws": 300, "tune": 60, "seed": 0}
    expected = gpoutlier.fit(X, Y, cores=1, **options)
    with force_workers():
        actual = gpoutlier.fit(X, Y, cores=2, **options)
    xr.testing.assert_equal(actual.idata.posterior.dataset, expected.idata.posterior.dataset)
    assert_array_equal(actual.outlier_probability, expected.outlier_probability)


def test_run_with_many_draws_starts_workers_during_setup(monkeypatch):
    def create_sampler(data, options):
        (worker,) = get_idle_workers().acquire(2)
        worker.kill()
        raise NotImplementedError

    get_idle_workers().kill_all()
    monkeypatch.setitem(SAMPLER_REGISTRY, "fast", partial(run_chains, create_sampler))
    with pytest.raises(NotImplementedError):
        gpoutlier.fit(X, Y, draws=50_000, cores=2)


def test_disagreeing_chains_warm_up_again(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "gpoutlier")
    create_sampler = partial(CustomSampler, restart_rule=RestartRule(min_draws=250, max_r_hat=0.0))
    monkeypatch.setitem(SAMPLER_REGISTRY, "fast", partial(run_chains, create_sampler))
    fit = gpoutlier.fit(*load_dataset("five_predictors"), preset="neal", cores=1, seed=1)
    assert fit.converged
    # The first warm-up ends early. The discarded draws and the second warm-up have 250 each.
    assert fit.idata.attrs["tune"] == 75 + 2 * 250
    assert "count as warm-up" in caplog.text
    assert_matches_reference(fit, "five_predictors")


def test_diagnostics_are_computed_once_per_block(monkeypatch):
    compute_diagnostics = chain_driver.compute_worst_diagnostics
    draw_counts = []

    def record_draw_count(parameters, outlier_counts):
        draw_counts.append(outlier_counts.shape[1])
        return compute_diagnostics(parameters, outlier_counts)._replace(ess_bulk=0.0)

    monkeypatch.setattr(chain_driver, "compute_worst_diagnostics", record_draw_count)
    gpoutlier.fit(X, Y, max_draws=900, cores=1, seed=0)
    assert draw_counts == [250, 375, 562, 843, 900]


def test_first_ctrl_c_returns_the_draws_so_far(monkeypatch):
    interrupt_at_draw(monkeypatch, draw_number=600, interrupt_count=1)
    with handle_interrupts():
        fit = gpoutlier.fit(X, Y, chains=2, draws=10_000, tune=60, cores=1, seed=0)
    assert fit.idata.attrs["interrupted"]
    assert (fit.idata.posterior.sizes["chain"], fit.idata.posterior.sizes["draw"]) == (2, 250)


def test_second_ctrl_c_raises(monkeypatch):
    interrupt_at_draw(monkeypatch, draw_number=100, interrupt_count=2)
    with handle_interrupts(), pytest.raises(KeyboardInterrupt):
        gpoutlier.fit(X, Y, draws=10_000, tune=60, cores=1, seed=0)
