"""A PyMC model's posterior, split into what its graph computes and what a solver computes."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.gradient import NullTypeGradError
from pytensor.graph import clone_replace

from gpoutlier.models.array_types import EMPTY, Array, Point, Tensor
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.compilation import Graph, GraphFunction, evaluate_data, extract_graph
from gpoutlier.models.graph.model_inspection import (
    ProcessParts,
    build_recorded_graphs,
    find_built_in_kernel,
)
from gpoutlier.models.graph.parameter_layout import ParameterLayout
from gpoutlier.models.kernels.basis import SeriesTerms
from gpoutlier.models.noise_models import GaussianNoise
from gpoutlier.models.solvers.base import Solver
from gpoutlier.models.solvers.dense import MatrixSolver
from gpoutlier.models.solvers.selection import select_solver
from gpoutlier.models.state import GraphTerms, State


class _PosteriorGraphs:
    """The graph of `GraphTerms`, and that of its gradient, which is built on first use."""

    def __init__(self, terms: Graph) -> None:
        self.terms = terms

    @cached_property
    def backpropagation(self) -> Graph:
        graph = self.terms
        terms = GraphTerms(*graph.outputs)
        log_prior, other_terms = terms.log_densities[0], terms.log_densities[1]
        has_process = len(graph.outputs) > 1
        arguments = [terms.covariance, terms.residual, terms.variances] if has_process else []
        gradients = [pt.tensor(dtype="float64", shape=(None,) * each.ndim) for each in arguments]
        linearized = sum(
            (argument * gradient).sum()
            for argument, gradient in zip(arguments, gradients, strict=True)
        )
        beta = pt.dvector()
        log_density = log_prior + beta[0] * (other_terms + linearized)
        gradient = pt.grad(log_density, graph.inputs[0], disconnected_inputs="ignore")
        return Graph(graph.data, [*graph.inputs, beta, *gradients], [gradient])


_shared_graphs: dict[Hashable, _PosteriorGraphs] = {}


class Posterior:
    """The posterior over `sampled_variables` and one process's latent variables.

    By default every continuous variable is sampled. Any other variable stays at the value that a
    state was given. If `parts` is None, the whole likelihood comes from the graph. `dense` excludes
    the state-space solver.
    """

    def __init__(
        self,
        model: pm.Model,
        parts: ProcessParts | None,
        sampled_variables: Sequence[Tensor] | None = None,
        *,
        dense: bool = False,
    ) -> None:
        self.model = model
        self._parts = parts
        self._dense = dense
        self._kernel = find_built_in_kernel(model, parts) if parts else None
        self.noise_model = parts.noise_model if parts else GaussianNoise()
        self.latent_variable: Tensor = model.rvs_to_values.get(parts.latent) if parts else None
        self.initial_point: Point = model.initial_point(random_seed=0)

        variables = [value for value in model.value_vars if value is not self.latent_variable]
        if sampled_variables is None:
            sampled_variables = [value for value in variables if value.dtype.startswith("float")]
        fixed_variables = [value for value in variables if value not in sampled_variables]
        self.sampled_layout = ParameterLayout(sampled_variables, self.initial_point)
        self.fixed_layout = ParameterLayout(fixed_variables, self.initial_point)

        self._graphs, self._shared = self._find_or_build_graphs()
        self.evaluate_terms = GraphFunction(self._graphs.terms, self._shared)
        self._backpropagation: GraphFunction | None = None

        self.solver: Solver | None = None
        self._solver_inputs = EMPTY
        self.refresh()

    def _find_or_build_graphs(self) -> tuple[_PosteriorGraphs, list[SharedVariable]]:
        """Models with one `graph_key` differ only in data, so they share their graphs."""
        layouts = self.sampled_layout, self.fixed_layout
        key = getattr(self._parts.process.tag, "graph_key", None) if self._parts else None
        if key is not None:
            key = key, *(variable.name for variable in self.sampled_layout.variables)
        if graphs := _shared_graphs.get(key):
            lengths = (length for layout in layouts for length in layout.lengths.values())
            variables = {each.name: each for each in (*self.model.data_vars, *lengths)}
            return graphs, [variables[placeholder.name] for placeholder in graphs.terms.data]
        position = pt.dvector("position")
        fixed = pt.dvector("fixed")
        latent = pt.dvector() if self.latent_variable is None else self.latent_variable
        substitutes = self.sampled_layout.build_substitutes(position)
        substitutes |= self.fixed_layout.build_substitutes(fixed)
        outputs = clone_replace(self._build_term_graphs(), substitutes)
        terms, shared = extract_graph([position, fixed, latent], outputs)
        graphs = _PosteriorGraphs(terms)
        if key is not None:
            _shared_graphs[key] = graphs
        return graphs, shared

    def _build_term_graphs(self) -> list[Tensor]:
        """Return one graph for each field of `GraphTerms` that the model has."""
        model = self.model
        parts = self._parts
        other_terms = [rv for rv in model.observed_RVs if parts is None or rv is not parts.process]
        other_terms += model.potentials
        log_densities = pt.stack(
            [model.logp(model.free_RVs), model.logp(other_terms) if other_terms else 0.0]
        ).astype("float64")
        if parts is None:
            return [log_densities]
        observed = model.rvs_to_values[parts.process]
        zeros = pt.zeros_like(observed, "float64")
        graphs = [
            pt.concatenate(self._kernel.parameters) if self._kernel else parts.covariance,
            observed - parts.mean,
            zeros + parts.base_variance + parts.multipliers * parts.variance_increment,
            parts.base_variance,
            parts.variance_increment,
            pt.stack(parts.latent_prior),
            *build_recorded_graphs(model, parts),
        ]
        graphs = model.replace_rvs_by_values(graphs)
        return [log_densities, *(graph.astype("float64") for graph in graphs)]

    def refresh(self) -> None:
        """Read the model's data again."""
        self.evaluate_terms.refresh()
        if self._backpropagation is not None:
            self._backpropagation.refresh()
        if self._parts is None:
            return
        row_count = len(evaluate_data(self.model.rvs_to_values[self._parts.process]))
        latent = self.latent_variable
        if latent is not None and self.initial_point[latent.name].shape != (row_count,):
            raise InputError(
                f"{self._parts.multipliers.name!r} needs one value for each of {row_count} rows."
            )
        if self._kernel is None:
            self.solver = MatrixSolver(row_count)
            return
        inputs = evaluate_data(self._kernel.inputs)
        if len(inputs) != row_count:
            raise InputError(f"X has {len(inputs)} rows, but there are {row_count} observations.")
        if not np.array_equal(inputs, self._solver_inputs):
            blocks = getattr(self._parts.process.tag, "blocks", None)
            self.solver = select_solver(self._kernel.kernel_spec, inputs, self._dense, blocks)
            self._solver_inputs = inputs

    def detect_run_rows(self, covariance: Array) -> Array | bool:
        """Mark the rows that the kernel's parameters put in an offset run."""
        spec = self._kernel.kernel_spec if self._kernel else None
        if spec is None or not isinstance(term := spec.terms[-1], SeriesTerms):
            return False
        return term.detect_run_rows(self._solver_inputs, spec.get_term_parameters(covariance, -1))

    @cached_property
    def has_gradient(self) -> bool:
        if self.solver is not None and not self.solver.has_gradient:
            return False
        try:
            return self.backpropagate is not None
        except NotImplementedError, NullTypeGradError:  # a user-defined Op may have no gradient
            return False

    @property
    def backpropagate(self) -> GraphFunction:
        """The function from (position, fixed, latent, beta, *solver gradient) to the gradient."""
        if self._backpropagation is None:
            self._backpropagation = GraphFunction(self._graphs.backpropagation, self._shared)
        return self._backpropagation

    def create_state(self, position: Array, latent: Array = EMPTY, fixed: Array = EMPTY) -> State:
        return State(self, position, fixed, latent)

    def create_state_from_point(self, point: Mapping[str, Array]) -> State:
        latent = EMPTY
        if self.latent_variable is not None:
            latent = np.array(point[self.latent_variable.name], dtype=self.latent_variable.dtype)
        position = self.sampled_layout.flatten(point)
        return State(self, position, self.fixed_layout.flatten(point), latent)
