"""Simulated annealing: a Metropolis chain on exp(-E/T) with a decreasing temperature T."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import overload
from numpy.typing import ArrayLike

from gpoutlier.custom_steps.monte_carlo.validation import Seed, create_rng, require_real_array
from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.models.array_types import Array
from gpoutlier.models.errors import InputError
from gpoutlier.models.numerics.jit import jit, to_float_array
from gpoutlier.models.validation import require_count

type Energy = Callable[[Array], float]
type Schedule = ArrayLike | Callable[[Any], float]

_TARGET_ACCEPTANCE_RATE = 0.234
_ADAPTATION_RATE = 0.05
# This value replaces T = 0, at which the chain accepts no increase in energy.
_MIN_TEMPERATURE = sys.float_info.min


@dataclass(frozen=True, eq=False)
class AnnealingResult:
    """The chain β₀, …, β_K that `mcmc_routine` returns.

    A record is a state whose energy is lower than that of every earlier state.

    Attributes
    ----------
    energies : ndarray of shape (K + 1,)
        E(βₖ) for k = 0, …, K.
    record_steps : ndarray of int
        The step k of each record, starting with 0.
    record_betas : ndarray of shape (len(record_steps), p)
        The state at each record.
    last_beta : ndarray of shape (p,)
        The final state β_K.
    acceptance_rate : float
        The fraction of proposals that were accepted.
    """

    energies: Array
    record_steps: Array
    record_betas: Array
    last_beta: Array
    acceptance_rate: float

    @property
    def best_beta(self) -> Array:
        """The state with the lowest energy."""
        return self.record_betas[-1]

    @property
    def best_k(self) -> int:
        """The first step at which the chain was at `best_beta`."""
        return int(self.record_steps[-1])

    @property
    def best_energy(self) -> float:
        """The energy of `best_beta`."""
        return float(self.energies[self.best_k])


class LeastSquaresEnergy:
    """The energy E(β) = ‖Xβ − y‖₂, with which `mcmc_routine` runs as compiled code.

    With [X y] = QR, E(β) = ‖R(β, −1)‖, so an evaluation costs O(p²) for any n. The factorization
    only rotates the residuals; it does not solve the least-squares problem.

    Parameters
    ----------
    X : array_like of shape (n, p)
        The design matrix, which does not need full rank.
    y : array_like of shape (n,)
        The response.

    Raises
    ------
    InputError
        If the shapes do not match or a value is not finite.
    """

    def __init__(self, X: ArrayLike, y: ArrayLike) -> None:
        X = require_real_array(X, "X")
        y = require_real_array(y, "y")
        if X.ndim != 2 or X.size == 0 or y.shape != X.shape[:1]:
            raise InputError(f"X must be n × p and y of length n, not {X.shape} and {y.shape}.")
        if not (np.isfinite(X).all() and np.isfinite(y).all()):
            raise InputError("X and y must be finite, but contain NaN or infinity.")
        self._r_factor = to_float_array(np.linalg.qr(np.column_stack([X, y]), mode="r"))

    def __call__(self, beta: ArrayLike) -> float:
        """Evaluate the energy.

        Parameters
        ----------
        beta : array_like of shape (p,)
            The coefficients.

        Returns
        -------
        float
            The residual norm ‖Xβ − y‖₂.

        Raises
        ------
        InputError
            If `beta` does not have one real value per column of `X`.
        """
        return float(_compute_residual_norm(self._r_factor, self._validate_beta(beta)))

    def _validate_beta(self, beta: ArrayLike) -> Array:
        """Return `beta` as a float vector of length p, because compiled code checks no bounds."""
        beta = require_real_array(beta, "β")
        column_count = self._r_factor.shape[1] - 1
        if beta.shape != (column_count,):
            raise InputError(f"X has {column_count} columns, but β has shape {beta.shape}.")
        return beta


def metropolis_step(
    energy: Energy,
    beta: ArrayLike,
    temperature: float,
    scale: float,
    *,
    current_energy: float | None = None,
    seed: Seed = None,
) -> tuple[Array, float]:
    """Take one Metropolis step on exp(-E/T) with the proposal N(βₖ, scale²I).

    Parameters
    ----------
    energy : callable
        The function E, from a vector to a real number.
    beta : array_like
        The current state βₖ.
    temperature : float
        The temperature T. At 0, no increase in energy is accepted.
    scale : float
        The standard deviation of the proposal.
    current_energy : float, optional
        E(βₖ). In a loop, pass the energy last returned to avoid evaluating it again.
    seed : int, numpy.random.SeedSequence or numpy.random.Generator, optional
        The source of random numbers. In a loop, pass one `Generator`, because an integer repeats
        the same proposal.

    Returns
    -------
    beta : ndarray
        The next state βₖ₊₁.
    energy : float
        E(βₖ₊₁).

    Raises
    ------
    InputError
        If `beta` or its energy is not finite, `temperature` is negative, or `scale` is not
        positive.
    """
    if scale is None:
        raise InputError("scale is required, because a single step cannot tune it.")
    result = _anneal(energy, beta, current_energy, temperature, 1, scale, seed)
    return result.last_beta, float(result.energies[-1])


def mcmc_routine(
    energy: Energy,
    start: ArrayLike,
    schedule: Schedule,
    steps: int,
    *,
    scale: Schedule | None = None,
    seed: Seed = None,
) -> AnnealingResult:
    """Minimize `energy` by simulated annealing, with step k at the temperature T(k).

    Parameters
    ----------
    energy : callable
        The function E, from a vector to a real number. A proposal whose energy is +inf or NaN is
        rejected, which imposes a constraint. With a `LeastSquaresEnergy`, the loop is compiled.
    start : array_like
        The initial state β₀, which must have a finite energy.
    schedule : callable, array_like or float
        The temperature: a function of k = 1, …, `steps`, one value per step, or a constant.
    steps : int
        The number of Metropolis steps.
    scale : callable, array_like or float, optional
        The standard deviation of the normal proposal: a function of T, one value per step, or a
        constant. By default, it is tuned at every step toward an acceptance rate of 0.234.
    seed : int, numpy.random.SeedSequence or numpy.random.Generator, optional
        The source of random numbers.

    Returns
    -------
    AnnealingResult
        The lowest-energy state (`best_beta`, `best_k`, `best_energy`) and the chain's history.

    Raises
    ------
    InputError
        If `start` or its energy is not finite, a temperature or scale is negative or not finite,
        or `energy` does not return one real number.
    """
    return _anneal(energy, start, None, schedule, require_count("steps", steps), scale, seed)


def _anneal(
    energy: Energy,
    start: ArrayLike,
    start_energy: float | None,
    schedule: Schedule,
    step_count: int,
    scale: Schedule | None,
    seed: Seed,
) -> AnnealingResult:
    if not callable(energy):
        raise InputError("energy must be a function of β.")
    beta = np.array(require_real_array(start, "β"), ndmin=1)
    if beta.ndim != 1 or beta.size == 0 or not np.isfinite(beta).all():
        raise InputError("β must be a non-empty vector of finite numbers.")
    start_energy = _evaluate_energy(energy, beta) if start_energy is None else float(start_energy)
    if not math.isfinite(start_energy):
        raise InputError(f"The chain must start at a finite energy, not at {start_energy}.")
    temperatures = _evaluate_schedule(schedule, np.arange(1, step_count + 1), "The temperature")
    scales = np.empty(0) if scale is None else _evaluate_schedule(scale, temperatures, "The scale")
    if scales.size and not scales.any():
        raise InputError("The scale is zero at every step, so the chain could never move.")
    arguments = (start_energy, temperatures, scales, create_rng(seed))
    if type(energy) is LeastSquaresEnergy:  # A subclass may override `__call__`.
        chain = _run_chain(energy._r_factor, energy._validate_beta(beta), *arguments)
    else:
        chain = _run_chain.py_func(energy, beta, *arguments)
    energies, record_steps, record_betas, last_beta, accepted_count = chain
    return AnnealingResult(
        energies=energies,
        record_steps=np.array(record_steps),
        record_betas=np.array(record_betas),
        last_beta=last_beta,
        acceptance_rate=accepted_count / step_count,
    )


def _evaluate_schedule(schedule: Schedule, arguments: Array, name: str) -> Array:
    """Return one finite, non-negative value per step. A callable is applied to `arguments`."""
    step_count = len(arguments)
    try:
        raw_values = list(map(schedule, arguments.tolist())) if callable(schedule) else schedule
    except ArithmeticError as error:
        raise InputError(
            f"{name} could not be computed ({error}). Steps count from k = 1, "
            "so T₀/log k needs an offset, as in T₀/log(k + 1)."
        ) from error
    values = require_real_array(raw_values, name)
    if values.shape not in {(), (step_count,)}:
        raise InputError(
            f"{name} must be one number for each of {step_count} steps, not {values.shape}."
        )
    values = np.full(step_count, values)
    is_valid = np.isfinite(values) & (values >= 0)
    if not is_valid.all():
        index = is_valid.argmin()
        raise InputError(
            f"{name} must be finite and not negative, but is {values[index]} at k = {index + 1}."
        )
    return values


# Strict IEEE arithmetic makes the compiled and the interpreted chain accept the same proposals.
@jit(fastmath=False)
def _run_chain(
    energy: Any,
    beta: Array,
    current_energy: float,
    temperatures: Array,
    scales: Array,
    rng: np.random.Generator,
) -> tuple[Array, list[int], list[Array], Array, int]:
    """Run the Metropolis chain, and tune the proposal scale if `scales` is empty.

    `energy` is the R factor of a least-squares energy in compiled code, and a callable otherwise.
    """
    energies = np.full(len(temperatures) + 1, current_energy)
    record_steps = [0]
    record_betas = [beta]
    accepted_count = 0
    is_tuning = len(scales) == 0
    max_scale = _compute_max_scale(beta)
    scale = max_scale
    for k in range(1, len(energies)):
        if not is_tuning:
            scale = scales[k - 1]
        proposal = beta + scale * rng.standard_normal(beta.size)
        proposed_energy = _evaluate_energy(energy, proposal)
        temperature = max(float(temperatures[k - 1]), _MIN_TEMPERATURE)
        log_ratio = (current_energy - proposed_energy) / temperature
        is_accepted = accept_proposal(log_ratio, rng.random())
        if is_accepted:
            beta = proposal
            current_energy = proposed_energy
            accepted_count += 1
            if current_energy < energies[record_steps[-1]]:
                record_steps.append(k)
                record_betas.append(beta)
                max_scale = _compute_max_scale(beta)
        energies[k] = current_energy
        if is_tuning:
            rate_error = (1.0 if is_accepted else 0.0) - _TARGET_ACCEPTANCE_RATE
            scale = min(scale * (1.0 + _ADAPTATION_RATE * rate_error), max_scale)
    return energies, record_steps, record_betas, beta, accepted_count


@jit
def _compute_max_scale(best_beta: Array) -> float:
    """Return the bound on the tuned scale, which would diverge where the energy is constant."""
    return 1.0 + np.abs(best_beta).max()


def _evaluate_energy(energy: Any, beta: Array) -> float:
    value = energy(beta.copy())  # The copy protects the state from an energy that mutates it.
    try:
        return float(value if isinstance(value, float) else np.asarray(value).item())
    except (TypeError, ValueError) as error:
        raise InputError(f"The energy must return one real number, not {value!r}.") from error


# Numba requires this signature to equal the lambda's, so it cannot have annotations.
@overload(_evaluate_energy)
def _overload_evaluate_energy(energy, beta):  # type: ignore[no-untyped-def]
    return lambda energy, beta: _compute_residual_norm(energy, beta)


@jit
def _compute_residual_norm(r_factor: Array, beta: Array) -> float:
    sum_of_squares = 0.0
    for i in range(len(r_factor)):
        row = r_factor[i, i:]
        coefficients = beta[i:]
        residual = -row[-1]
        for j in range(len(coefficients)):
            residual += row[j] * coefficients[j]
        sum_of_squares += residual * residual
    return math.sqrt(sum_of_squares)
