"""A Gibbs chain over the latent variables of all rows, at parameters that the caller supplies."""

from typing import NamedTuple

import numpy as np

from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.custom_steps.transitions.mixture_gibbs import sweep_mixture
from gpoutlier.models.array_types import EMPTY, Array
from gpoutlier.models.noise_models import StudentTNoise, draw_errors, score_rows
from gpoutlier.models.solvers.local import LocalSolver, factorize_leaf
from gpoutlier.models.specification import Parameters

# Conditioning a leaf on its neighbors costs far more than sweeping it. The first sweep adapts the
# latent variables to the new parameters, and the last one scores the rows.
_SWEEPS_PER_LEAF = 2


class RowDraw(NamedTuple):
    """One draw's results for every fitted row. The curves are on the Gaussian process's scale."""

    latent: Array
    log_density: Array  # of the scaled response
    outlier_probability: Array
    fitted: Array
    leave_one_out: Array
    replicate: Array  # a draw given the other rows


def sweep_rows(
    data: PreparedData,
    solver: LocalSolver,
    parameters: Parameters,
    latent: Array,
    rng: np.random.Generator,
    rate_latent: Array | None = None,
) -> RowDraw:
    """Update each leaf in turn. The outlier rate is that of `rate_latent`, by default `latent`."""
    model_spec = data.model_spec
    noise_model = model_spec.noise_model
    inputs = model_spec.compute_solver_inputs(parameters, latent, data.response, data.design)
    mixture = noise_model.build_predictive_mixture(
        model_spec.latent_prior, latent if rate_latent is None else rate_latent
    )
    variances = inputs.variances
    base_variances = np.broadcast_to(inputs.base_variance, variances.shape)
    increments = np.broadcast_to(inputs.variance_increment, variances.shape)
    factor = solver.factorize(inputs.kernel_parameters, inputs.residual, variances)
    nodes = np.empty(len(variances), dtype=int)
    errors = np.empty(len(variances))
    function_variances = np.empty(len(variances))
    for leaf_index, rows in enumerate(solver.neighborhoods.leaves):
        conditional = factor.condition_leaf(leaf_index)
        node_variances = base_variances[rows, None] + increments[rows, None] * mixture.multipliers
        for uniforms in rng.random((_SWEEPS_PER_LEAF, len(rows))):
            leaf = factorize_leaf(*conditional, variances[rows])
            nodes[rows], errors[rows], function_variances[rows] = sweep_mixture(
                leaf.create_cursor(),
                leaf.variances,
                node_variances,
                mixture.log_weights[0],
                uniforms,
            )
            variances[rows] = node_variances[np.arange(len(rows)), nodes[rows]]

    noise = inputs.base_variance, inputs.variance_increment
    scores = score_rows(mixture, errors, function_variances, *noise)
    response, log_jacobians = model_spec.transform_response(data.response, parameters)
    multipliers = mixture.multipliers[nodes] if noise_model.has_latent else EMPTY
    latent = np.log(multipliers) if isinstance(noise_model, StudentTNoise) else multipliers
    return RowDraw(
        latent.astype(noise_model.latent_dtype),
        scores.log_density + log_jacobians,
        scores.outlier_probability,
        response - scores.residual,
        response - errors,
        response - errors + draw_errors(mixture, function_variances, *noise, rng),
    )
