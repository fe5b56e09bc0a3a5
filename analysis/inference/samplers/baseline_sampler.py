"""The samplers that use none of the custom steps: `pymc-default` and the `nuts` reference."""

import logging

import numpy as np

from gpoutlier.analysis.inference.initialization import build_preset_posterior, find_preset_modes
from gpoutlier.analysis.inference.samplers.baseline_segments import (
    BaselineBlock,
    BaselineChainState,
    BaselineRunner,
    BaselineTask,
    PilotEstimate,
)
from gpoutlier.analysis.inference.samplers.stopping_rule import BlockSchedule, RestartRule
from gpoutlier.analysis.inference.sampling_options import REPLICATE_STREAM, SamplingOptions
from gpoutlier.analysis.parallel.chain_pool import ChainPool
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.draw_recorder import DrawBlock, compute_strides, record_states
from gpoutlier.custom_steps.adaptation.composite_adapter import create_composite_transition
from gpoutlier.custom_steps.adaptation.mode_search import ModeSet
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.noise_models import OutlierMixtureNoise
from gpoutlier.models.nuts_reference import compute_matching_multipliers

logger = logging.getLogger(__name__)

_PILOT_ITERATIONS = 600
# This weight of the Laplace covariance keeps the estimate definite if the pilot never moves.
_LAPLACE_WEIGHT = 0.1
# These samplers are too slow to reach `max_draws`, so they stop at this many first blocks.
_MAX_FIRST_BLOCK_MULTIPLE = 16
_BLOCK_GROWTH = 0.5
_BLOCK_GROWTH_WITH_REPEATED_WARMUP = 1.0

_INITIALIZATION_STREAM = 0
_PILOT_STREAM = 1
_SAMPLING_STREAM = 2

type BaselinePool = ChainPool[BaselineTask, BaselineBlock]
type BaselineChains = list[list[BaselineBlock]]


class BaselineSampler:
    """A `Sampler` whose runner warms up within a segment, and not in a separate phase."""

    restart_rule: RestartRule | None = None

    def __init__(
        self, runner_class: type[BaselineRunner], data: PreparedData, options: SamplingOptions
    ) -> None:
        self._options = options
        self._noise_model = data.model_spec.noise_model
        self._row_count = len(data.response)
        if not isinstance(self._noise_model, OutlierMixtureNoise):
            raise InputError(
                f"The {options.sampler} sampler needs outlier indicators, not "
                f"{self._noise_model.name} noise. The fast sampler covers every noise model."
            )
        if runner_class.requires_warmup and options.tune == 0:
            raise InputError(
                f"The {options.sampler} sampler needs warm-up to find its step size: "
                "tune cannot be 0."
            )
        self._posterior = build_preset_posterior(data)
        rng = options.create_rng(_INITIALIZATION_STREAM)
        modes = find_preset_modes(data, self._posterior, rng, options.cores)
        states = (modes.draw_initial_state(index, rng) for index in range(options.chains))
        self._states = [BaselineChainState(state.position, state.latent) for state in states]
        logger.info(f"Compiling the model for {options.sampler}.")
        self.runner = runner_class(data, run_pilot(modes, options.create_rng(_PILOT_STREAM)))
        self.max_tune = runner_class.default_tune if options.tune is None else options.tune

        first_length = runner_class.first_block_length
        max_draws = min(options.max_draws, _MAX_FIRST_BLOCK_MULTIPLE * first_length)
        self.schedule = BlockSchedule(
            options.draws or first_length,
            _BLOCK_GROWTH if runner_class.can_resume else _BLOCK_GROWTH_WITH_REPEATED_WARMUP,
            options.draws or max_draws,
        )

    def create_trial_task(self) -> BaselineTask:
        rng = self._options.create_rng(_INITIALIZATION_STREAM)
        return BaselineTask(self._states[0], rng, tune=1, draws=1)

    def warm_up(self, pool: BaselinePool) -> int:
        return self.max_tune

    def extend_chains(self, pool: BaselinePool, chains: BaselineChains, draws: range) -> None:
        tune = 0 if draws.start and self.runner.can_resume else self.max_tune
        tasks = []
        for index, state in enumerate(self._states):
            rng = self._options.create_rng(_SAMPLING_STREAM, draws.start, index)
            tasks.append(BaselineTask(state, rng, tune, len(draws)))
        blocks = pool.map(tasks, f"Drawing up to {draws.stop:,}", (tune + len(draws)) * len(tasks))
        for index, block in enumerate(blocks):
            if block.draw_count:
                chains[index].append(block)
                self._states[index] = BaselineChainState(
                    block.positions[-1], block.indicators[-1].astype(np.int64), block.sampler_state
                )

    def stack_draws(self, chains: BaselineChains) -> tuple[Array, Array]:
        positions = [np.vstack([block.positions for block in chain]) for chain in chains]
        counts = [
            np.hstack([np.sum(block.indicators, axis=1) for block in chain]) for chain in chains
        ]
        return np.array(positions), np.array(counts)

    def compute_warmup_fraction(self, chains: BaselineChains) -> float:
        blocks = [block for chain in chains for block in chain]
        warmup_seconds = sum(block.warmup_seconds for block in blocks)
        sampling_seconds = sum(block.stats["seconds"].sum() for block in blocks)
        return warmup_seconds / (warmup_seconds + sampling_seconds)

    def record_chains(self, chains: BaselineChains) -> list[list[DrawBlock]]:
        max_length = max(sum(block.draw_count for block in chain) for chain in chains)
        strides = compute_strides(self._row_count, self._noise_model, len(chains), max_length)
        rng = self._options.create_rng(REPLICATE_STREAM)
        recorded = []
        for chain in chains:
            states = (
                self._posterior.create_state(position, indicators.astype(np.int64))
                for block in chain
                for position, indicators in zip(block.positions, block.indicators, strict=True)
            )
            stats = {
                name: np.concatenate([block.stats[name][: block.draw_count] for block in chain])
                for name in chain[0].stats
            }
            recorded.append(
                record_states(states, stats, self._noise_model, self._row_count, strides, rng)
            )
        return recorded


def run_pilot(modes: ModeSet, rng: np.random.Generator) -> PilotEstimate:
    """Approximate the posterior with a short chain of the `fast` sampler from the best mode."""
    state = modes.modes[0]
    transition = create_composite_transition(state.posterior, modes.build_proposal())
    positions = []
    outlier_probabilities = []
    variance_ratios = []
    for _ in range(_PILOT_ITERATIONS):
        state, _ = transition(state, rng)
        scores, _, _ = state.compute_row_scores()
        positions.append(state.position)
        outlier_probabilities.append(scores.outlier_probability)
        variance_ratios.append(state.terms.variance_increment[0] / state.terms.base_variance[0])
    laplace_factor = modes.covariance_factors[0]
    covariance = (1.0 - _LAPLACE_WEIGHT) * np.cov(np.array(positions).T)
    covariance += _LAPLACE_WEIGHT * laplace_factor @ laplace_factor.T
    multipliers = compute_matching_multipliers(
        np.mean(outlier_probabilities, axis=0), float(np.median(variance_ratios))
    )
    return PilotEstimate(np.mean(positions, axis=0), np.linalg.cholesky(covariance), multipliers)
