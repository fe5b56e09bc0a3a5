"""Type aliases for arrays and symbolic values. Importing them loads neither Numba nor PyMC."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Tensor = Any  # a PyTensor variable, or a value that PyTensor converts to one
type Point = dict[str, Array]  # PyMC's value variables by name

EMPTY: Array = np.empty(0)
