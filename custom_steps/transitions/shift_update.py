"""Updates of the indicators of a series' level shifts and runs, one window at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.custom_steps.transitions.base import Stats
from gpoutlier.models.array_types import Array
from gpoutlier.models.state import State
from gpoutlier.models.terms.step_events import ShiftWindow

# A proposal is a single shift or none, by the window's probabilities or uniformly, or else
# independent random indicators, which can be any number of shifts.
_UNIFORM_PROBABILITY = 0.1
_NO_SHIFT_PROBABILITY = 0.15
_RANDOM_PROBABILITY = 0.1
# A window's proposals in one iteration are a multiple of its uncertainty, plus a minimum.
_PROPOSALS_PER_UNCERTAINTY = 4.0
_MIN_PROPOSAL_RATE = 0.1
_MAX_TOTAL_RATE = 3.0


class ShiftInfo(NamedTuple):
    proposal_count: int
    accepted_count: int

    def to_stats(self) -> Stats:
        return {"shift_acceptance": self.accepted_count / max(self.proposal_count, 1)}


class _WindowProposal:
    """A distribution of one window's indicators, which start at `offset` in `State.fixed`."""

    def __init__(self, window: ShiftWindow, offset: int) -> None:
        self._size = size = len(window.times)
        self.indices = slice(offset, offset + size)
        # The last outcome is no shift.
        estimates = np.append(window.probabilities, max(1.0 - sum(window.probabilities), 0.0))
        self.rate = _MIN_PROPOSAL_RATE + _PROPOSALS_PER_UNCERTAINTY * (1.0 - estimates.max())
        estimates *= 1.0 - _UNIFORM_PROBABILITY - _NO_SHIFT_PROBABILITY
        estimates[-1] += _NO_SHIFT_PROBABILITY
        self._probabilities = estimates + _UNIFORM_PROBABILITY / (size + 1)
        self._random_rate = 1.0 / (size + 1)

    def draw_indicators(self, rng: np.random.Generator) -> Array:
        if rng.random() < _RANDOM_PROBABILITY:
            return rng.random(self._size) < self._random_rate
        return np.arange(self._size) == rng.choice(self._size + 1, p=self._probabilities)

    def compute_log_probability(self, indicators: Array) -> float:
        count = np.count_nonzero(indicators)
        rate = self._random_rate
        total = _RANDOM_PROBABILITY * rate**count * (1.0 - rate) ** (self._size - count)
        if count <= 1:
            outcome = indicators.argmax() if count else -1
            total += (1.0 - _RANDOM_PROBABILITY) * self._probabilities[outcome]
        return math.log(total)


class ShiftTransition:
    """This transition makes independence proposals for windows, the uncertain ones most often.

    `State.fixed` must hold only the indicators of `windows`.
    """

    def __init__(self, windows: Sequence[ShiftWindow]) -> None:
        offsets = np.cumsum([0, *(len(window.times) for window in windows[:-1])])
        self._proposals = list(map(_WindowProposal, windows, offsets, strict=True))
        rates = np.array([proposal.rate for proposal in self._proposals])
        self._rates = rates * min(1.0, _MAX_TOTAL_RATE / rates.sum())

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[State, ShiftInfo]:
        counts = (self._rates + rng.random(len(self._rates))).astype(int)
        accepted_count = 0
        for index in np.repeat(np.arange(len(counts)), counts):
            window = self._proposals[index]
            old = state.fixed[window.indices]
            new = window.draw_indicators(rng)
            proposal = state
            if not np.array_equal(old, new):
                fixed = state.fixed.copy()
                fixed[window.indices] = new
                proposal = State(state.posterior, state.position, fixed, state.latent)
            log_ratio = proposal.compute_log_density(beta) - state.compute_log_density(beta)
            log_ratio += window.compute_log_probability(old) - window.compute_log_probability(new)
            if accept_proposal(log_ratio, rng.random()):
                state = proposal
                accepted_count += 1
        return state, ShiftInfo(int(counts.sum()), accepted_count)
