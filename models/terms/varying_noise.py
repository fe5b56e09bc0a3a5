"""Noise that varies smoothly with one variable, as a part of a user's own PyMC model."""

from typing import Any

import numpy as np
import pytensor.tensor as pt

from gpoutlier.models.array_types import Tensor
from gpoutlier.models.errors import InputError
from gpoutlier.models.terms.noise_basis import fit_cosine_block
from gpoutlier.models.validation import require_count


class NoiseBasis:
    """The functions √2·cos(πku)/k of a variable's rank u, for k from 1 to `size`.

    `sigma0 = baseline * pm.math.exp(basis(x) @ weights)` is noise that varies with `x`, and is
    constant where the weights are zero. Every solver accepts it.

    Parameters
    ----------
    values : array_like
        The variable at the training rows, which defines the ranks.
    size : int, default 4
        The number of functions.

    Raises
    ------
    InputError
        If `values` is not a finite vector with more than `size` distinct values.
    """

    def __init__(self, values: Any, size: int = 4) -> None:
        require_count("size", size)
        values = np.asarray(values, dtype=float)
        if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
            raise InputError("NoiseBasis needs values to be a vector of finite numbers.")
        self._block = fit_cosine_block(0, values, size, 1.0)
        if self._block.size != size or np.ptp(values) == 0:
            raise InputError(f"values has too few distinct values for a size of {size}.")

    def __call__(self, values: Tensor) -> Tensor:
        """Return a matrix with one row for each of `values`, and one column for each function."""
        return self._block.evaluate(pt.as_tensor(values), pt)
