"""The samplers made of the custom step methods."""

import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np

from gpoutlier.analysis.inference.initialization import build_data_model, find_preset_modes
from gpoutlier.analysis.inference.samplers.pymc_sampling import sample_segment
from gpoutlier.analysis.inference.samplers.stopping_rule import BlockSchedule, RestartRule
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.parallel.chain_pool import ChainPool
from gpoutlier.analysis.parallel.progress import ProgressChannel
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.draw_recorder import (
    DrawBlock,
    DrawRecorder,
    ThinningStrides,
    compute_strides,
    stack_scalar_draws,
    thin_blocks,
)
from gpoutlier.custom_steps.adaptation.base import Adapter
from gpoutlier.custom_steps.adaptation.composite_adapter import CompositeAdapter
from gpoutlier.custom_steps.adaptation.cross_chain import CrossChainAdapter
from gpoutlier.custom_steps.adaptation.transition_schedule import (
    is_factorization_expensive,
    is_high_dimensional,
)
from gpoutlier.custom_steps.pymc_adapter.step_factory import steps
from gpoutlier.models.array_types import Array, Point

logger = logging.getLogger(__name__)

_FIRST_BLOCK_LENGTH = 250
_BLOCK_GROWTH = 0.5
_BLOCK_GROWTH_IF_EXPENSIVE = 0.15
_BLOCK_GROWTH_FOR_FIXED_DRAWS = 4.0
# Thinning is planned at most this far beyond the draws so far, because Ctrl-C may end the run.
_THINNING_HORIZON_FACTOR = 4

_UNIVARIATE_TUNE = 500
_MIN_CROSS_CHAIN_TUNE = 20
# With `draws` given, warm-up has one iteration for this many draws, up to `_MAX_SCALED_TUNE`.
_DRAWS_PER_TUNE_ITERATION = 12
_MAX_SCALED_TUNE = 2000
# Warm-up does not end early before it has one iteration for this many draws.
_DRAWS_PER_REQUIRED_ITERATION = 5
_DEFAULT_RESTART_RULE = RestartRule()

_INITIALIZATION_STREAM = 0
_WARMUP_STREAM = 1
_SAMPLING_STREAM = 2
_RESTART_STREAM = 3
_SEED_LIMIT = 2**32


class ChainState(NamedTuple):
    point: Point
    adapters: list[Adapter]  # One for each step method.


class SegmentTask(NamedTuple):
    """Consecutive iterations of one chain."""

    start: ChainState
    rng: np.random.Generator
    iteration_count: int
    strides: ThinningStrides | None = None  # None in warm-up, which records nothing.
    first_draw: int = 0


class SegmentResult(NamedTuple):
    end: ChainState
    block: DrawBlock | None


type SegmentPool = ChainPool[SegmentTask, SegmentResult]


class SegmentRunner:
    """Runs segments of any chain on one data set. Unpickling builds the model again."""

    def __init__(
        self, data: PreparedData, sampler: str, threshold: float, confidence: float
    ) -> None:
        self._arguments = (data, sampler, threshold, confidence)
        self._noise_model = data.model_spec.noise_model
        self._row_count = len(data.response)
        self._model = build_data_model(data)
        self.steps = steps(sampler, model=self._model, threshold=threshold, confidence=confidence)
        self._state_cache = self.steps[0].state_cache
        self.posterior = self._state_cache.posterior

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __call__(self, channel: ProgressChannel, task: SegmentTask) -> SegmentResult:
        if channel.is_stop_requested:
            return SegmentResult(task.start, None)
        recorder = None
        if task.strides:
            recorder = DrawRecorder(
                self._noise_model,
                self._row_count,
                task.strides,
                task.rng.spawn(1)[0],
                task.first_draw,
            )
        previous_time = None

        def record_draw(step_stats: Sequence[Mapping[str, Any]]) -> None:
            nonlocal previous_time
            state = self._state_cache.state
            if recorder is None or state is None:
                return
            now = time.perf_counter()
            stats = {"seconds": now - (previous_time or now)}
            for entry in step_stats:
                stats.update(entry)
            recorder.record(state, stats)
            previous_time = now

        for step, adapter in zip(self.steps, task.start.adapters, strict=True):
            step.initial_adapter = adapter
        point = sample_segment(
            self._model,
            self.steps,
            task.start.point,
            task.rng,
            channel,
            record_draw,
            iteration_count=task.iteration_count,
            is_warmup=recorder is None,
        )
        self._state_cache.clear()
        end = ChainState(point, [step.adapter for step in self.steps])
        return SegmentResult(end, recorder.build_block() if recorder else None)


class CustomSampler:
    """A `Sampler` for the custom steps. The chains of `fast` share their warm-up draws."""

    def __init__(
        self,
        data: PreparedData,
        options: SamplingOptions,
        restart_rule: RestartRule = _DEFAULT_RESTART_RULE,
    ) -> None:
        self._options = options
        self._model_spec = data.model_spec
        self._row_count = len(data.response)
        self.runner = SegmentRunner(data, options.sampler, options.threshold, options.confidence)
        posterior = self.runner.posterior

        rng = options.create_rng(_INITIALIZATION_STREAM)
        modes = find_preset_modes(data, posterior, rng, options.cores)
        adapters = [step.initial_adapter for step in self.runner.steps]
        self._cross_chain = None
        if isinstance(adapters[0], CompositeAdapter):
            adapters[0] = CompositeAdapter(posterior, modes.build_proposal())
            self._cross_chain = CrossChainAdapter(posterior, modes.find_auxiliary_components())
        self._states = [
            ChainState(modes.draw_initial_state(index, rng).to_point(), adapters)
            for index in range(options.chains)
        ]
        self._is_warmed_up = False

        if options.draws:
            growth = _BLOCK_GROWTH_FOR_FIXED_DRAWS
        elif is_factorization_expensive(posterior) or is_high_dimensional(posterior):
            growth = _BLOCK_GROWTH_IF_EXPENSIVE
        else:
            growth = _BLOCK_GROWTH
        max_draws = options.draws or options.max_draws
        self.schedule = BlockSchedule(_FIRST_BLOCK_LENGTH, growth, max_draws)
        can_restart = self._cross_chain is not None and options.tune is None
        self.restart_rule = restart_rule if can_restart else None

    @property
    def max_tune(self) -> int:
        if self._options.tune is not None:
            return self._options.tune
        default_tune = self._cross_chain.default_tune if self._cross_chain else _UNIVARIATE_TUNE
        scaled_tune = (self._options.draws or 0) // _DRAWS_PER_TUNE_ITERATION
        return max(default_tune, min(scaled_tune, _MAX_SCALED_TUNE))

    def create_trial_task(self) -> SegmentTask:
        strides = compute_strides(self._row_count, self._model_spec.noise_model, 1, 1)
        rng = self._options.create_rng(_INITIALIZATION_STREAM)
        return SegmentTask(self._states[0], rng, 1, strides)

    def warm_up(self, pool: SegmentPool) -> int:
        if self._is_warmed_up:  # A restart uses new random streams, and does not end early.
            seed = int(self._options.create_rng(_RESTART_STREAM).integers(_SEED_LIMIT))
            self._options = replace(self._options, seed=seed, tune=self.max_tune)
        self._is_warmed_up = True
        create_rng = self._options.create_rng
        cross_chain = self._cross_chain if self.max_tune >= _MIN_CROSS_CHAIN_TUNE else None
        logger.info(f"Warming up: at most {self.max_tune:,} iterations a chain.")
        completed_count = 0
        for stage, length in enumerate(self._generate_stage_lengths(cross_chain)):
            tasks = [
                SegmentTask(state, create_rng(_WARMUP_STREAM, stage, index), length)
                for index, state in enumerate(self._states)
            ]
            results = pool.map(tasks, "Warming up", length * len(tasks))
            self._states = [result.end for result in results]
            completed_count += length
            if pool.channel.is_stop_requested:
                break
            if cross_chain:
                adapters = [cast(CompositeAdapter, state.adapters[0]) for state in self._states]
                adapter = cross_chain.refit_proposal(adapters, create_rng(_WARMUP_STREAM, stage))
                self._states = [
                    ChainState(state.point, [adapter, *state.adapters[1:]])
                    for state in self._states
                ]
        return completed_count

    def extend_chains(self, pool: SegmentPool, chains: list[list[DrawBlock]], draws: range) -> None:
        options = self._options
        planned_draws = min(options.draws or draws.stop, _THINNING_HORIZON_FACTOR * draws.stop)
        strides = compute_strides(
            self._row_count, self._model_spec.noise_model, len(chains), planned_draws
        )
        tasks = []
        for index, state in enumerate(self._states):
            rng = options.create_rng(_SAMPLING_STREAM, draws.start, index)
            tasks.append(SegmentTask(state, rng, len(draws), strides, draws.start))
        results = pool.map(tasks, f"Drawing up to {draws.stop:,}", len(draws) * len(tasks))
        self._states = [result.end for result in results]
        for chain, result in zip(chains, results, strict=True):
            if result.block:
                chain.append(result.block)
            thin_blocks(chain, strides)

    def stack_draws(self, chains: list[list[DrawBlock]]) -> tuple[Array, Array]:
        parameters, outlier_counts = stack_scalar_draws(chains)
        return self._model_spec.select_continuous(parameters), outlier_counts

    def compute_warmup_fraction(self, chains: list[list[DrawBlock]]) -> float:
        return 0.0

    def record_chains(self, chains: list[list[DrawBlock]]) -> list[list[DrawBlock]]:
        return chains

    def _generate_stage_lengths(self, cross_chain: CrossChainAdapter | None) -> Iterator[int]:
        if cross_chain:
            scaled_minimum = (self._options.draws or 0) // _DRAWS_PER_REQUIRED_ITERATION
            min_iterations = self._options.tune or scaled_minimum
            yield from cross_chain.generate_stage_lengths(self.max_tune, min_iterations)
        elif self.max_tune:
            yield self.max_tune
