"""Evaluating a user-defined model's mean, noise and covariance at new rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import ancestors

from gpoutlier.analysis.user_models.posterior_draws import UserModelDraws, get_dense_factor
from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.distributions import unwrap_constant
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.compilation import evaluate_data
from gpoutlier.models.kernels.pymc_kernel import as_vector
from gpoutlier.models.state import State

_ROW_ADVICE = (
    "Each new row's value must follow from that row alone: from its columns of X, a pm.gp.mean "
    "function, or pm.Data given anew with data={name: values}."
)
_COVARIANCE_ADVICE = "It must be a function of the inputs alone, with no matrix of fixed size."


@dataclass(frozen=True)
class RowExtension:
    draws: UserModelDraws
    training_inputs: Array
    new_inputs: Array
    new_data: dict[str, Array]  # the new rows' values of other `pm.Data`

    def build_function_predictor(self) -> Callable[[int, State], tuple[Array, Array]]:
        """Return the function from a draw to the process's mean and variance at the new rows."""
        inputs = self.new_inputs
        definition = self.draws.definition
        cov_func = definition.cov_func
        if self.draws.built_in_kernel:
            active = np.ascontiguousarray(cov_func.select_active_columns(inputs))
            return lambda index, state: state.factor.predict(active)
        # The row count differs from the training one, so that a matrix tied to those rows fails.
        padding = 1 if len(inputs) + 1 != len(self.training_inputs) else 2
        padded = np.concatenate([inputs, inputs[[0] * padding]])
        with _explain_errors("The covariance", _COVARIANCE_ADVICE):
            graphs = cov_func(padded, unwrap_constant(definition.X)), cov_func(padded, diag=True)
            evaluate_kernel = self.draws.build_function([pt.as_tensor(graph) for graph in graphs])

        def predict_function(index: int, state: State) -> tuple[Array, Array]:
            with _explain_errors("The covariance", _COVARIANCE_ADVICE):
                cross, prior = (part[:-padding].astype(float) for part in evaluate_kernel(index))
            return get_dense_factor(state).predict_from_covariances(cross, prior)

        return predict_function

    def extend_graph(
        self, subject: str, graph: Tensor, definition: Any = None
    ) -> Callable[[int], Array]:
        """Return the function from a draw's index to `graph` at the new rows.

        It is evaluated on the new and the training rows together. If the training rows' values
        change, it is not a function of each row alone: it centers a column, for example.
        """
        new_count = len(self.new_inputs)
        stacked = np.concatenate([self.new_inputs, self.training_inputs])
        with _explain_errors(subject, _ROW_ADVICE):
            extended = graph
            if callable(definition):
                extended = as_vector(definition(pt.as_tensor(stacked)))
            substitutes = self._build_substitutes(extended, stacked)
            extended = self.draws.resolve_graph(extended, substitutes)
            evaluate_both = self.draws.build_function([graph, extended])

        def evaluate_draw(index: int) -> Array:
            with _explain_errors(subject, _ROW_ADVICE):
                before, after = evaluate_both(index)
                if before.shape == after.shape == (1,):
                    new = training = after
                elif after.shape == (len(stacked),):
                    new, training = np.split(after, [new_count])
                else:
                    raise ValueError("it has one value for each training row")
                if not np.allclose(training, before, rtol=1e-9, atol=1e-12 * abs(before).max()):
                    raise ValueError("adding rows changes its values at the training rows")
                if not np.isfinite(new).all():
                    raise ValueError("it is not finite there")
            return np.ascontiguousarray(new, dtype=float)

        evaluate_draw(0)  # so that an error comes before the wait for the compiler
        return evaluate_draw

    def _build_substitutes(self, graph: Tensor, stacked: Array) -> dict[Tensor, Tensor]:
        """Extend X, any copy of it or of one column, and the new data, with the new rows."""
        X = self.draws.definition.X
        columns = range(stacked.shape[1])
        selectors: list[Any] = [slice(None), *columns, *([column] for column in columns)]
        substitutes = {}
        for node in ancestors([graph], blockers=[X, *self.draws.model.basic_RVs]):
            if node.name in self.new_data:
                values = np.concatenate([self.new_data[node.name], evaluate_data(node)])
                substitutes[node] = pt.as_tensor(values)
            elif node is X:
                substitutes[node] = pt.as_tensor(stacked)
            elif isinstance(node, pt.TensorConstant | SharedVariable) and hasattr(node, "ndim"):
                value = evaluate_data(node)
                matches = [
                    stacked[:, selector]
                    for selector in selectors
                    if np.array_equal(self.training_inputs[:, selector], value)
                ]
                if matches and all(np.array_equal(matches[0], other) for other in matches):
                    substitutes[node] = pt.as_tensor(matches[0])
        return substitutes


@contextmanager
def _explain_errors(subject: str, advice: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, IndexError, AssertionError) as error:
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"{subject} cannot be found at the new rows ({cause}). {advice}"
        ) from error
