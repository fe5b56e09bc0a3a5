"""The package's only call of `pm.sample`, which advances one chain by one segment."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pymc as pm
from pymc.backends.base import BaseTrace
from pymc.step_methods import BlockedStep

from gpoutlier.analysis.parallel.progress import ProgressChannel, StopRequested
from gpoutlier.models.array_types import Point

type DrawConsumer = Callable[[Point, Sequence[Mapping[str, Any]]], None]


class _SegmentFinished(Exception):
    """Leaves `pm.sample` before it converts the trace to a `DataTree` that nothing reads.

    The conversion doubles the fixed cost of a call, and the option that skips it is deprecated.
    """


class _StreamingTrace(BaseTrace):
    """A trace backend that passes each draw to a consumer and stores none.

    PyMC's default backend would hold draws × rows values, and compile a function for each call.
    """

    def __init__(self, model: pm.Model, consume_draw: DrawConsumer) -> None:
        super().__init__(model=model, vars=[], fn=list, var_shapes={}, var_dtypes={})
        self._consume_draw = consume_draw
        self._remaining_count = 0

    def __len__(self) -> int:
        return 0

    def setup(self, draws: int, chain: int, sampler_vars: Any = None) -> None:
        super().setup(draws, chain, sampler_vars)
        self.chain = chain
        self._remaining_count = draws

    def record(self, draw: Point, stats: Sequence[Mapping[str, Any]], *, in_warmup: bool) -> None:
        self._consume_draw(draw, stats)
        self._remaining_count -= 1
        if self._remaining_count == 0:
            raise _SegmentFinished


def sample_segment(
    model: pm.Model,
    steps: Sequence[BlockedStep],
    point: Point,
    rng: np.random.Generator,
    channel: ProgressChannel,
    consume_stats: Callable[[Sequence[Mapping[str, Any]]], None],
    *,
    iteration_count: int,
    is_warmup: bool,
) -> Point:
    """Run `steps` from `point`, and return the last point.

    `consume_stats` receives the steps' statistics after each iteration. The segment ends early if
    `channel` requests a stop.
    """

    def consume_draw(draw: Point, stats: Sequence[Mapping[str, Any]]) -> None:
        nonlocal point
        point = draw
        consume_stats(stats)
        channel.report_iteration()

    # PyMC would compile a function that returns `initvals`, at the cost of a short segment.
    model._make_initial_point = lambda **options: lambda seed: point
    try:
        with suppress(StopRequested, _SegmentFinished):
            pm.sample(
                draws=0 if is_warmup else iteration_count,
                tune=iteration_count if is_warmup else 0,
                chains=1,
                cores=1,
                step=list(steps),
                model=model,
                initvals=point,
                random_seed=rng,
                trace=_StreamingTrace(model, consume_draw),
                blas_cores=None,
                quiet=True,
            )
    except ValueError:
        # PyMC catches `KeyboardInterrupt`, and then rejects the empty trace.
        if channel.is_aborted:
            raise KeyboardInterrupt from None
        raise
    finally:
        del model._make_initial_point
    return point
