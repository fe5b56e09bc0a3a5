"""The base class that implements PyMC's step method interface for an adapter."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from pymc.step_methods import BlockedStep
from rich.progress import TextColumn
from rich.table import Column

from gpoutlier.custom_steps.adaptation.base import Adapter
from gpoutlier.custom_steps.pymc_adapter.state_cache import StateCache
from gpoutlier.custom_steps.transitions.base import Stats
from gpoutlier.models.array_types import Point, Tensor
from gpoutlier.models.posterior import Posterior


def declare_scalar_stats(names: Sequence[str]) -> dict[str, Any]:
    """Return the `stats_dtypes_shapes` of a step whose statistics are floating-point scalars."""
    return dict.fromkeys(names, (float, []))


class TransitionStep(BlockedStep):
    """A PyMC step method that runs one iteration of an adapter's transition in each step.

    Attributes
    ----------
    initial_adapter : Adapter
        Each chain starts from a copy of this adapter, so that no chain inherits adaptation. Assign
        another adapter before `pm.sample` to resume a chain.
    adapter : Adapter
        The adapter of the current or most recent chain.
    state_cache : StateCache
        The posterior and the chain's current state.
    """

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # `BlockedStep.__new__` may split the variables, and needs a model context to unpickle.
        step = object.__new__(cls)
        step.stats_dtypes = [dict.fromkeys(cls.stats_dtypes_shapes, float)]
        return step

    def __getnewargs_ex__(self) -> tuple[tuple[()], dict[str, Any]]:
        return (), {}

    def __init__(self, variables: Sequence[Tensor], state_cache: StateCache) -> None:
        self.vars = list(variables)
        self.state_cache = state_cache
        self.rng = np.random.default_rng()
        self._posterior = state_cache.posterior
        self._tune = 0
        self.initial_adapter = self._create_adapter(self._posterior)
        self.adapter = self.initial_adapter

    @abstractmethod
    def _create_adapter(self, posterior: Posterior) -> Adapter:
        """Return an untuned adapter for `posterior`."""

    def setup_chain(self, rng: np.random.Generator, tune: int, draws: int) -> None:
        """Reset the step for a new chain. PyMC calls this method.

        Parameters
        ----------
        rng : numpy.random.Generator
            The chain's random number generator.
        tune, draws : int
            The numbers of iterations during and after warm-up.
        """
        super().setup_chain(rng, tune, draws)
        self.state_cache.clear()
        self._tune = tune
        self._reset_adapter()

    def stop_tuning(self) -> None:
        """End adaptation. PyMC calls this method when warm-up ends."""
        self.adapter.stop_warmup()

    def step(self, point: Point) -> tuple[Point, list[Stats]]:
        """Run one iteration. PyMC calls this method.

        Parameters
        ----------
        point : dict of str to numpy.ndarray
            The current value of each of the model's value variables.

        Returns
        -------
        point : dict of str to numpy.ndarray
            The new values.
        stats : list of dict
            One dictionary of sampler statistics.

        Raises
        ------
        pymc.exceptions.SamplingError
            If the model's density is zero or undefined at the chain's first point.
        """
        state = self.state_cache.read_state(point)
        if state.posterior is not self._posterior:  # `pm.set_data` has resized a variable.
            self._posterior = state.posterior
            self.initial_adapter = self._create_adapter(state.posterior)
            self._reset_adapter()
        state, stats = self.adapter.advance(state, self.rng)
        return self.state_cache.write_state(point, state), [stats]

    def _reset_adapter(self) -> None:
        self.adapter = copy.deepcopy(self.initial_adapter)
        self.adapter.start_warmup(self._tune)

    def _get_progress_stat_name(self) -> str:
        return next(iter(self.stats_dtypes_shapes))

    def _progressbar_config(self, n_chains: int = 1) -> tuple[list[Any], dict[str, list[float]]]:
        name = self._get_progress_stat_name()
        heading = Column(name.replace("_", " ").capitalize(), ratio=1)
        column = TextColumn(f"{{task.fields[{name}]:0.2f}}", table_column=heading)
        return [column], {name: [0.0] * n_chains}

    def _make_progressbar_update_functions(self) -> tuple[Callable[[Stats], Stats]]:
        name = self._get_progress_stat_name()
        return (lambda stats: {name: stats[name]},)
