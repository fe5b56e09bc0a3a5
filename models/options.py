"""The options that select a built-in model. This module does not import NumPy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from gpoutlier.models.errors import InputError
from gpoutlier.models.validation import require_choice

KERNELS = ("squared-exponential", "matern12", "matern32", "matern52")
NOISES = ("gaussian", "outlier", "student")
PRESETS = ("auto", "neal")
SOLVERS = ("auto", "dense")

_DEFAULT_KERNELS = {"auto": "matern32", "neal": "squared-exponential"}
_KERNEL_SYNONYMS = dict.fromkeys(
    ("se", "rbf", "expquad", "squaredexponential"), "squared-exponential"
)
_MIN_NU = 0.5
_MAX_NU = 1000


def parse_kernel_name(spelling: str) -> str:
    """Return the entry of `KERNELS` that a spelling such as 'Matern-3/2' or 'rbf' denotes."""
    letters = "".join(filter(str.isalnum, str(spelling).lower())).replace("é", "e")
    name = _KERNEL_SYNONYMS.get(letters, letters if letters in KERNELS else spelling)
    return require_choice("kernel", name, KERNELS)


def _convert_periods(periods: Any) -> tuple[str | float, ...]:
    if isinstance(periods, str):
        periods = () if periods.strip().lower() == "none" else periods.split(",")
    values = periods if isinstance(periods, Iterable) else (periods,)
    return tuple(float(each) if isinstance(each, Real) else str(each) for each in values)


@dataclass(frozen=True)
class ModelOptions:
    """The user's choice of model, validated on construction."""

    preset: str = "auto"
    kernel: str | None = None
    noise: str = "outlier"
    nu: float = 4.0
    bend: bool = True
    solver: str = "auto"  # "dense" never approximates a large table
    periods: Sequence[str | float] | None = None  # None finds the seasons from the data

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, PRESETS)
        require_choice("noise", self.noise, NOISES)
        require_choice("solver", self.solver, SOLVERS)
        if not (isinstance(self.nu, Real) and _MIN_NU <= self.nu <= _MAX_NU):
            raise InputError(f"nu must be a number from {_MIN_NU} to {_MAX_NU}, not {self.nu!r}.")
        object.__setattr__(self, "nu", float(self.nu))
        object.__setattr__(self, "bend", bool(self.bend))
        if self.periods is not None:
            object.__setattr__(self, "periods", _convert_periods(self.periods))
        if self.kernel is not None:
            object.__setattr__(self, "kernel", parse_kernel_name(self.kernel))

    @property
    def kernel_name(self) -> str:
        """The selected kernel, or the preset's default."""
        return self.kernel or _DEFAULT_KERNELS[self.preset]
