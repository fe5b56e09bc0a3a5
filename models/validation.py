"""Argument checks that raise `InputError`. This module does not import NumPy."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from gpoutlier.models.errors import InputError


def require_choice(option: str, value: object, choices: Sequence[str]) -> str:
    if value not in choices:
        raise InputError(f"Unknown {option} {value!r}. Choose from: {', '.join(choices)}.")
    return str(value)


def require_count(name: str, value: Any, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of {minimum} or more, not {value!r}.")
    return int(value)
