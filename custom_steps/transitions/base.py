"""The interface of a transition, and the names of the statistics that PyMC records."""

from typing import Protocol

import numpy as np

from gpoutlier.models.state import State

type Stats = dict[str, float]

# These are names in `sample_stats`. The first of each tuple is shown in PyMC's progress bar.
PARAMETER_STAT_NAMES = ("parameter_acceptance", "parameter_factorisations")
ROW_STAT_NAMES = ("row_acceptance", "row_proposals", "row_factorisations")
SHIFT_STAT_NAMES = ("shift_acceptance",)


class Transition[Info](Protocol):
    """A Markov kernel that leaves prior × likelihood^beta invariant.

    A transition holds only its settings and caches. It returns what adaptation needs as `Info`,
    and adaptation builds a new transition whenever a setting changes.
    """

    def __call__(
        self, state: State, rng: np.random.Generator, beta: float = 1.0
    ) -> tuple[State, Info]: ...
