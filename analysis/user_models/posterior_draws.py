"""The draws of a user-defined PyMC model, as states of its posterior."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import product
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor
import xarray as xr
from pytensor.graph import ancestors, clone_replace
from pytensor.tensor.random.type import RandomType

from gpoutlier.analysis.results.fit_result import Fit
from gpoutlier.analysis.results.serialization import is_fit_tree
from gpoutlier.analysis.results.trace_builder import SAMPLE_DIMS
from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.compilation import depends_on, evaluate_data
from gpoutlier.models.graph.model_inspection import find_built_in_kernel, get_single_process
from gpoutlier.models.posterior import Posterior
from gpoutlier.models.solvers.dense import DenseFactor
from gpoutlier.models.state import State


class UserModelDraws:
    """One `OutlierGP` of a model, with the draws of all chains joined and indexed from 0."""

    def __init__(self, idata: xr.DataTree, model: pm.Model | None, var_name: str | None) -> None:
        if isinstance(idata, Fit) or is_fit_tree(idata):
            raise InputError(
                "idata is from gpoutlier.fit, but this function is for the result of pm.sample. "
                "Use the fit's own methods, such as Fit.predict and Fit.plot."
            )
        self.model = pm.Model.get_context(error_if_none=False) if model is None else model
        if self.model is None:
            raise InputError("Call this inside `with model:`, or pass model=.")
        self.idata = idata
        self.parts = get_single_process(self.model, var_name)
        self.name: str = self.parts.process.name
        self.definition = self.parts.definition
        self.built_in_kernel = find_built_in_kernel(self.model, self.parts)
        self.observed = evaluate_data(self.model.rvs_to_values[self.parts.process])
        self._draws = self._read_draws()
        self._placeholders = {rv: rv.type() for rv in self.model.free_RVs}
        self._require_same_data()
        self.chain_count, self.draws_per_chain = map(idata["posterior"].sizes.get, SAMPLE_DIMS)
        self.draw_count = self.chain_count * self.draws_per_chain
        self.posterior = Posterior(self.model, self.parts)
        self._value_names = [self.model.rvs_to_values[rv].name for rv in self.model.free_RVs]
        self._evaluate_values = self.build_function(
            [self._transform_variable(rv) for rv in self.model.free_RVs]
        )

    @cached_property
    def inputs(self) -> Array:
        """The matrix X of the training rows, at the first draw."""
        return self.build_function([self.definition.X])(0)[0]

    def collect_scalar_draws(self) -> dict[str, Array]:
        """Return each element of each free variable but the per-row latent, by chain and draw."""
        scalars = {}
        for rv in self.model.free_RVs:
            if not depends_on([self.parts.multipliers], [rv]):
                draws = self.idata["posterior"][rv.name].transpose(*SAMPLE_DIMS, ...)
                labels = product(*(draws[dim].values for dim in draws.dims[len(SAMPLE_DIMS) :]))
                columns = draws.values.reshape(*draws.shape[:2], math.prod(draws.shape[2:]))
                for index, label in enumerate(labels):
                    name = f"{rv.name}[{', '.join(map(str, label))}]" if label else rv.name
                    scalars[name] = columns[..., index].astype(float)
        return scalars

    def require_marginalizable_latent(self, purpose: str) -> None:
        """Refuse rows whose indicators or scales are random but cannot be integrated out."""
        if self.parts.latent is None and depends_on([self.parts.multipliers], self.model.free_RVs):
            raise InputError(
                f"{purpose} integrates out each row's indicator or scale, so {self.name!r} needs "
                "OutlierIndicators or inverse-gamma scales that nothing else depends on."
            )

    def resolve_graph(
        self, graph: Tensor, substitutes: dict[Tensor, Tensor] | None = None
    ) -> Tensor:
        """Return `graph` as a function of one draw.

        Variables match by name, because after `pm.do`, `pm.observe` or a copy, `definition` holds
        the original model's. One pass replaces all: a cloned random variable would be redrawn.
        """
        model = self.model
        substitutes = dict(substitutes or {})
        for node in list(ancestors([graph], blockers=[*substitutes, *model.basic_RVs])):
            if node in substitutes or node.name not in model.named_vars:
                continue
            variable = model[node.name]
            if variable in self._placeholders:
                substitutes[node] = self._placeholders[variable]
            elif variable in model.observed_RVs:
                substitutes[node] = model.rvs_to_values[variable]
            elif variable is not node:
                substitutes[node] = self.resolve_graph(variable)
        return clone_replace(graph, substitutes, rebuild_strict=False)

    def build_function(self, outputs: Sequence[Tensor]) -> Callable[[int], list[Array]]:
        """Return the function from a draw's index to `outputs`. It runs on NumPy, uncompiled."""
        graphs = [self.resolve_graph(output) for output in outputs]
        if any(isinstance(node.type, RandomType) for node in ancestors(graphs)):
            raise InputError(f"{self.name!r} depends on a random variable that is not the model's.")
        function = pytensor.function(
            list(self._placeholders.values()), graphs, mode="FAST_COMPILE", on_unused_input="ignore"
        )
        return lambda index: function(*(draws[index] for draws in self._draws))

    def create_state(self, index: int) -> State:
        point = dict(zip(self._value_names, self._evaluate_values(index), strict=True))
        state = self.posterior.create_state_from_point(point)
        if not state.compute_log_density() > -np.inf:
            raise InputError("A draw has no density under this model. Is it the one sampled?")
        return state

    def label_rows(self, values: Array, draws: Array | slice | None = None) -> xr.DataArray:
        """Label the last axis as the observations are and, given `draws`, the first by sample."""
        dims = self.model.named_vars_to_dims.get(self.name) or [None]
        row_dim = dims[0] or f"{self.name}_dim_0"
        labels = self.model.coords.get(row_dim)
        coords: dict[str, Any] = {row_dim: np.arange(values.shape[-1])}
        if self.name in self.idata.children.get("observed_data", ()):
            coords = dict(self.idata["observed_data"][self.name].coords)
        elif labels is not None:
            coords = {row_dim: list(labels)}
        if draws is None:
            return xr.DataArray(values, coords, [row_dim], self.name)
        group = self.idata["posterior"]
        coords |= {"chain": group["chain"].values, "draw": group["draw"].values[draws]}
        values = values.reshape(self.chain_count, -1, values.shape[-1])
        return xr.DataArray(values, coords, [*SAMPLE_DIMS, row_dim], self.name)

    def _transform_variable(self, rv: Tensor) -> Tensor:
        transform = self.model.rvs_to_transforms[rv]
        return rv if transform is None else transform.forward(rv, *rv.owner.inputs)

    def _read_draws(self) -> list[Array]:
        if "posterior" not in getattr(self.idata, "children", ()):
            raise InputError("idata must be the result of pm.sample, with a posterior group.")
        group = self.idata["posterior"]
        variables = self.model.free_RVs
        if missing := [rv.name for rv in variables if rv.name not in group]:
            raise InputError(f"The posterior has no draws of {', '.join(missing)}.")
        if not set(SAMPLE_DIMS) <= set(group.dims):
            raise InputError("The posterior needs both its chain and its draw dimension.")
        arrays = [group[rv.name].transpose(*SAMPLE_DIMS, ...).values for rv in variables]
        return [
            np.concatenate(array).astype(rv.dtype, copy=False)
            for rv, array in zip(variables, arrays, strict=True)
        ]

    def _require_same_data(self) -> None:
        current = {data.name: data for data in self.model.data_vars}
        current[self.name] = self.model.rvs_to_values[self.parts.process]
        for group in ("observed_data", "constant_data"):
            sampled = self.idata.children.get(group, {})
            for name in (name for name in current if name in sampled):
                before = np.ravel(sampled[name].values)
                after = np.ravel(evaluate_data(current[name]))
                if not np.array_equal(before, after, equal_nan=True):
                    raise InputError(
                        f"The model's {name!r} has changed since sampling. Set it back: these "
                        "functions condition on the training data, and take new rows as arguments."
                    )


def get_dense_factor(state: State) -> DenseFactor:
    """Return the factor of a state whose kernel is not built in, which is always dense."""
    return cast(DenseFactor, state.factor)
