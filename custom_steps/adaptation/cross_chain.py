"""Warm-up in stages, between which one transition is fitted to the draws of all chains."""

import copy
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from gpoutlier.custom_steps.adaptation.acceptance_counts import sum_counts
from gpoutlier.custom_steps.adaptation.composite_adapter import CompositeAdapter, WarmupDraw
from gpoutlier.custom_steps.adaptation.transition_schedule import (
    is_factorization_expensive,
    is_high_dimensional,
)
from gpoutlier.custom_steps.proposals.mixture_em import AuxiliaryComponent
from gpoutlier.models.posterior import Posterior

# The default warm-up length of a chain assumes that this many chains share their draws.
DEFAULT_CHAIN_COUNT = 4
_BASE_TUNE = 150
_TUNE_PER_PARAMETER = 25
# HMC's metric needs far fewer draws than an independence proposal.
_HMC_BASE_TUNE = 80
_HMC_TUNE_PER_PARAMETER = 2

_STAGE_END_FRACTIONS = (0.12, 0.3, 0.6, 1.0)
_RETAINED_STAGE_COUNT = 3
_DISCARDED_DRAW_DIVISOR = 4  # The first quarter of the first stage is close to the initial states.
_MIN_STAGE_COUNT = 2
_SUFFICIENT_ACCEPTANCE_RATE = 0.55
_SUFFICIENT_ACCEPTANCE_RATE_IF_EXPENSIVE = 0.25


class CrossChainAdapter:
    """This adapter fits one transition to the most recent warm-up stages of all chains."""

    def __init__(
        self, posterior: Posterior, auxiliary_components: Sequence[AuxiliaryComponent]
    ) -> None:
        parameter_count = posterior.sampled_layout.size
        self.default_tune = _BASE_TUNE + _TUNE_PER_PARAMETER * parameter_count
        if is_high_dimensional(posterior):
            self.default_tune = _HMC_BASE_TUNE + _HMC_TUNE_PER_PARAMETER * parameter_count
        self._auxiliary_components = auxiliary_components
        self._sufficient_rate = _SUFFICIENT_ACCEPTANCE_RATE
        if is_factorization_expensive(posterior):
            self._sufficient_rate = _SUFFICIENT_ACCEPTANCE_RATE_IF_EXPENSIVE
        self._stage_draws: deque[list[WarmupDraw]] = deque(maxlen=_RETAINED_STAGE_COUNT)
        self._best_acceptance_rate = 0.0

    def generate_stage_lengths(self, tune: int, min_iterations: int) -> Iterator[int]:
        """Yield the length of each stage. The caller must call `refit_proposal` after each.

        The lengths sum to `tune`, unless the acceptance rate is already sufficient. A better fit
        then saves fewer iterations than it costs, so the stages end early, but not before
        `min_iterations`.
        """
        completed = 0
        for stage, fraction in enumerate(_STAGE_END_FRACTIONS):
            if (
                stage >= _MIN_STAGE_COUNT
                and completed >= min_iterations
                and self._best_acceptance_rate > self._sufficient_rate
            ):
                return
            stage_end = round(fraction * tune)
            yield stage_end - completed
            completed = stage_end

    def refit_proposal(
        self, adapters: Sequence[CompositeAdapter], rng: np.random.Generator
    ) -> CompositeAdapter:
        """Consume the warm-up draws of `adapters`, and return the adapter for the next stage."""
        chain_draws = [adapter.pop_warmup_draws() for adapter in adapters]
        first_index = 0 if self._stage_draws else len(chain_draws[0]) // _DISCARDED_DRAW_DIVISOR
        self._stage_draws.append([draw for draws in chain_draws for draw in draws[first_index:]])
        counts = sum_counts(adapter.acceptance_counts for adapter in adapters)
        self._best_acceptance_rate = max(counts.independence_rate, counts.joint_rate)

        step_sizes = [adapter.transition.local.step_size for adapter in adapters]
        retained_draws = [draw for draws in self._stage_draws for draw in draws]
        shared_adapter = copy.deepcopy(adapters[0])
        shared_adapter.set_step_size(float(np.median(step_sizes)))
        shared_adapter.refit_proposals(retained_draws, counts, rng, self._auxiliary_components)
        return shared_adapter
