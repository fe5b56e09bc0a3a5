"""Argument validation shared by importance resampling and simulated annealing."""

from typing import Any

import numpy as np

from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.numerics.jit import to_float_array

type Seed = int | np.random.SeedSequence | np.random.Generator | None


def require_real_array(values: Any, name: str) -> Array:
    """Convert `values` to a float array, or raise an `InputError` that cites `name`."""
    try:
        if not np.iscomplexobj(values):
            return to_float_array(np.asarray(values))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numeric: {error}.") from error
    raise InputError(f"{name} must be real, not complex.")


def create_rng(seed: Seed) -> np.random.Generator:
    """Return a generator for `seed`, or raise an `InputError` if NumPy rejects the seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"seed must be a non-negative integer or a NumPy Generator, not {seed!r}."
        ) from error
