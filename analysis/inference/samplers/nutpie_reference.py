"""`sampler="nuts"`: nutpie on the continuous reference model, run a segment at a time."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import clone_replace
from scipy.special import expit, logit

from gpoutlier.analysis.inference.samplers.baseline_segments import (
    BaselineBlock,
    BaselineTask,
    PilotEstimate,
)
from gpoutlier.analysis.parallel.progress import ProgressChannel, StopRequested
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.array_types import Array
from gpoutlier.models.graph.compilation import GraphFunction, extract_graph
from gpoutlier.models.graph.parameter_layout import ParameterLayout
from gpoutlier.models.nuts_reference import FACTORIZATIONS_PER_EVALUATION, build_reference
from gpoutlier.models.specification import OUTLIER_RATE_PRIOR

_POLL_SECONDS = 0.1
_SEED_LIMIT = 2**31


class NutpieRunner:
    """nutpie cannot resume, so each segment warms up again from the previous one's last position.

    nutpie samples the parameters whitened by the pilot's covariance, which decorrelates them.
    """

    default_tune: ClassVar[int] = 200
    first_block_length: ClassVar[int] = 600
    can_resume: ClassVar[bool] = False
    requires_warmup: ClassVar[bool] = True

    def __init__(self, data: PreparedData, pilot: PilotEstimate) -> None:
        self._data = data
        self._pilot = pilot
        model, log_odds = build_reference(
            data.inputs, data.response, data.model_spec, pilot.multipliers, data.design
        )
        layout = ParameterLayout(model.value_vars, model.initial_point(random_seed=0))
        flat = pt.dvector()
        logp, log_odds = clone_replace([model.logp(), log_odds], layout.build_substitutes(flat))
        logp = rewrite_pregrad(logp)
        outputs = [pt.atleast_1d(logp), pt.grad(logp, flat), log_odds]
        self._evaluate = GraphFunction(*extract_graph([flat], outputs))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data, self._pilot)

    def __call__(self, channel: ProgressChannel, task: BaselineTask) -> BaselineBlock:
        if channel.is_stop_requested:
            return BaselineBlock([], [], {}, None, 0.0)
        last_whitened = self._draw_initial_position(task)
        seed = int(task.rng.integers(_SEED_LIMIT))
        positions = []
        indicators = []
        times = [time.perf_counter()]  # The start, and then the end of each iteration.

        def record_iteration(whitened: Array) -> None:
            nonlocal last_whitened
            if len(times) > task.tune:
                flat = self._unwhiten_position(whitened)
                _, _, log_odds = self._evaluate(flat)
                is_outlier = task.rng.random(len(log_odds)) < expit(log_odds)
                indicators.append(is_outlier.astype(np.int8))
                positions.append(flat[: len(self._pilot.mean)].copy())
            last_whitened = whitened.copy()
            times.append(time.perf_counter())

        sampler = start_nutpie(
            self._compute_log_density, record_iteration, last_whitened, task.tune, task.draws, seed
        )
        trace = wait_for_nutpie(sampler, channel, lambda: len(times) - 1)
        if not positions:
            return BaselineBlock([], [], {}, None, times[-1] - times[0])
        stats = {name: array.values[0] for name, array in trace["sample_stats"].data_vars.items()}
        count = min(len(positions), len(stats["n_steps"]))
        columns = {
            "parameter_acceptance": stats["mean_tree_accept"],
            "parameter_factorisations": FACTORIZATIONS_PER_EVALUATION * (stats["n_steps"] + 1.0),
            "diverging": stats["diverging"],
            "seconds": np.diff(times[task.tune :]),
        }
        warmup_seconds = times[task.tune] - times[0]
        return BaselineBlock(
            positions[:count], indicators[:count], columns, last_whitened, warmup_seconds
        )

    def _unwhiten_position(self, whitened: Array) -> Array:
        size = len(self._pilot.mean)
        parameters = self._pilot.mean + self._pilot.covariance_factor @ whitened[:size]
        return np.concatenate((parameters, whitened[size:]))

    def _compute_log_density(self, whitened: Array) -> tuple[float, Array]:
        logp, gradient, _ = self._evaluate(self._unwhiten_position(whitened))
        size = len(self._pilot.mean)
        whitened_gradient = gradient[:size] @ self._pilot.covariance_factor
        return logp[0], np.concatenate((whitened_gradient, gradient[size:]))

    def _draw_initial_position(self, task: BaselineTask) -> Array:
        position, indicators, last_whitened = task.start
        if last_whitened is not None:
            return last_whitened
        alpha, beta = OUTLIER_RATE_PRIOR
        rate = (alpha + indicators.sum()) / (alpha + beta + len(indicators))
        whitened = np.linalg.solve(self._pilot.covariance_factor, position - self._pilot.mean)
        return np.concatenate((whitened, [logit(rate)], task.rng.standard_normal(len(indicators))))


def start_nutpie(
    compute_log_density: Callable[[Array], tuple[float, Array]],
    record_iteration: Callable[[Array], None],
    initial_position: Array,
    tune: int,
    draws: int,
    seed: int,
) -> Any:
    """Start one chain in nutpie's thread, which calls `record_iteration` in warm-up too."""
    import nutpie  # It is slow to import, and only this sampler needs it.
    from nutpie.compiled_pyfunc import from_pyfunc

    def expand_position(position: Array) -> dict[str, Array]:
        record_iteration(position)
        return {"first": position[:1].copy()}  # nutpie requires at least one variable.

    compiled = from_pyfunc(
        len(initial_position),
        lambda: compute_log_density,
        lambda *_: expand_position,
        [np.dtype(float)],
        [(1,)],
        ["first"],
        make_initial_point_fn=lambda _: initial_position.copy(),
    )
    return nutpie.sample(
        compiled,
        draws=draws,
        tune=tune,
        chains=1,
        cores=1,
        seed=seed,
        progress_bar=False,
        blocking=False,
    )


def wait_for_nutpie(
    sampler: Any, channel: ProgressChannel, count_iterations: Callable[[], int]
) -> xr.DataTree:
    """Return nutpie's trace, reporting its progress and aborting it if a stop is requested."""
    reported_count = 0
    try:
        while True:
            with suppress(TimeoutError):
                return sampler.wait(timeout=_POLL_SECONDS)
            for _ in range(count_iterations() - reported_count):
                reported_count += 1
                channel.report_iteration()
    except StopRequested:
        return sampler.abort()
    except BaseException:
        sampler.cancel()
        raise
