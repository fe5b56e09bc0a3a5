"""Conversion between PyMC's points and the states of the transitions."""

import math
from collections.abc import Sequence
from functools import partial

import pymc as pm
from pymc.exceptions import SamplingError

from gpoutlier.models.array_types import Point, Tensor
from gpoutlier.models.graph.model_inspection import ProcessParts
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.state import State


class StateCache:
    """A chain's steps share this cache of its current state, so none repeats a factorization."""

    def __init__(
        self,
        model: pm.Model,
        parts: ProcessParts | None,
        sampled_variables: Sequence[Tensor] | None = None,
        *,
        dense: bool = False,
    ) -> None:
        self._build_posterior = partial(Posterior, model, parts, sampled_variables, dense=dense)
        self._variable_names = [variable.name for variable in model.value_vars]
        self._key: list[bytes] = []
        self.posterior = self._build_posterior()
        self.state: State | None = None

    def clear(self) -> None:
        """Discard the state, so that the next `read_state` also reads the model's data again."""
        self.state = None
        self._key = []

    def read_state(self, point: Point) -> State:
        """Return the state at `point`, from the cache if the values are unchanged."""
        key = self._compute_key(point)
        if self.state is None:
            self.state = self._create_initial_state(point)
        elif key != self._key:
            self.state = self.posterior.create_state_from_point(point)
        self._key = key
        return self.state

    def write_state(self, point: Point, state: State) -> Point:
        """Cache `state`, and return `point` with its values. `point` is not modified."""
        previous = self.state
        if previous is None or state is previous:
            return point
        point = point.copy()  # PyMC's trace depends on the order of the keys, which a copy keeps.
        if state.position is not previous.position:
            point.update(self.posterior.sampled_layout.unflatten(state.position))
        if state.fixed is not previous.fixed:
            for name, values in self.posterior.fixed_layout.unflatten(state.fixed).items():
                point[name] = values.astype(self.posterior.initial_point[name].dtype)
        if state.latent is not previous.latent:
            point[self.posterior.latent_variable.name] = state.latent
        self.state = state
        self._key = self._compute_key(point)
        return point

    def _compute_key(self, point: Point) -> list[bytes]:
        # Identity is not a valid key, because PyMC's workers overwrite a point's arrays in place.
        return [point[name].tobytes() for name in self._variable_names]

    def _create_initial_state(self, point: Point) -> State:
        # Since the previous run, `pm.set_data` may have changed the data or the number of rows.
        previous_point = self.posterior.initial_point
        if all(point[name].shape == previous_point[name].shape for name in self._variable_names):
            self.posterior.refresh()
        else:
            self.posterior = self._build_posterior()
        state = self.posterior.create_state_from_point(point)
        if not state.compute_log_density() > -math.inf:
            raise SamplingError(
                "The model has no density at its starting point: a value is not finite, or "
                "the covariance is not positive definite. Check the data, or pass initvals."
            )
        return state
