"""A Gibbs sweep that draws each row's variance multiplier from a finite mixture.

Unlike a Metropolis-Hastings sweep, it reaches any multiplier in one step, which matters where only
a few sweeps are affordable.
"""

import math

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.numerics.jit import jit
from gpoutlier.models.solvers.cursor import RankOneCursor, advance_cursor, compute_cavity


@jit
def sweep_mixture(
    cursor: RankOneCursor,
    variances: Array,
    node_variances: Array,
    log_weights: Array,
    uniforms: Array,
) -> tuple[Array, Array, Array]:
    """Draw each row's node, given the other rows.

    `variances` are those of the cursor's factorization. `node_variances` has one row for each row
    and one column for each of `log_weights`. The result is each row's node, and the error and the
    variance of its cavity.
    """
    nodes = np.empty(len(variances), dtype=np.int64)
    errors = np.empty(len(variances))
    function_variances = np.empty(len(variances))
    weights = np.empty(len(log_weights))
    for step in range(len(variances)):
        row = cursor.order[step]
        cavity = compute_cavity(cursor, step, variances[row])
        errors[row] = cavity.error
        function_variances[row] = max(cavity.variance, 0.0)
        max_exponent = -math.inf
        for node in range(len(weights)):
            variance = function_variances[row] + node_variances[row, node]
            exponent = log_weights[node] - 0.5 * (math.log(variance) + cavity.error**2 / variance)
            weights[node] = exponent
            max_exponent = max(max_exponent, exponent)
        total = 0.0
        for node in range(len(weights)):
            total += math.exp(weights[node] - max_exponent)
            weights[node] = total
        selected = 0
        while selected < len(weights) - 1 and weights[selected] <= uniforms[row] * total:
            selected += 1
        nodes[row] = selected
        advance_cursor(cursor, step, cavity, variances[row], node_variances[row, selected])
    return nodes, errors, function_variances
