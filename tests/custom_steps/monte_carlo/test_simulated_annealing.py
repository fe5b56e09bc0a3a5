import math

import numpy as np
import pytest
from scipy import stats

from gpoutlier.custom_steps.monte_carlo import simulated_annealing
from gpoutlier.custom_steps.monte_carlo.simulated_annealing import (
    LeastSquaresEnergy,
    mcmc_routine,
    metropolis_step,
)
from gpoutlier.custom_steps.transitions.acceptance import accept_proposal
from gpoutlier.models.errors import InputError


def simulate_regression(row_count, column_count):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((row_count, column_count))
    return X, X @ rng.standard_normal(column_count) + rng.normal(0, math.sqrt(0.1), row_count)


def compute_squared_norm(beta):
    return beta @ beta


def compute_temperature(k):
    return math.exp(-0.01 * k)


@pytest.mark.parametrize("shape", [(200, 5), (5, 5), (3, 7), (1, 1)])
def test_least_squares_energy_equals_residual_norm(shape):
    X, y = simulate_regression(*shape)
    X[:, -1] = X[:, 0]  # The energy does not require full rank.
    beta = np.linspace(-1, 2, shape[1])
    assert LeastSquaresEnergy(X, y)(beta) == pytest.approx(np.linalg.norm(X @ beta - y), rel=1e-12)


@pytest.mark.parametrize("scale", [None, lambda temperature: 0.2 * math.sqrt(temperature)])
def test_compiled_chain_matches_interpreted_chain(scale):
    X, y = simulate_regression(200, 5)
    compiled, interpreted = (
        mcmc_routine(energy, np.zeros(5), compute_temperature, 1000, scale=scale, seed=1)
        for energy in (LeastSquaresEnergy(X, y), lambda beta: np.linalg.norm(X @ beta - y))
    )
    assert 0.1 < compiled.acceptance_rate < 0.9
    np.testing.assert_array_equal(compiled.record_steps, interpreted.record_steps)
    np.testing.assert_allclose(compiled.record_betas, interpreted.record_betas, rtol=1e-12)
    np.testing.assert_allclose(compiled.energies, interpreted.energies, rtol=1e-12)


def test_subclass_energy_override_is_used():
    class Ridge(LeastSquaresEnergy):
        def __call__(self, beta):
            return super().__call__(beta) + compute_squared_norm(beta)

    energy = Ridge(*simulate_regression(20, 2))
    chain = mcmc_routine(energy, [1, 1], compute_temperature, 100, seed=0)
    assert chain.best_k > 0
    assert chain.best_energy == energy(chain.best_beta)


def test_routine_matches_repeated_steps_and_reports_minimum():
    chain = mcmc_routine(compute_squared_norm, [2.0, -1.0], lambda k: 5 / k, 200, scale=0.5, seed=2)
    rng = np.random.default_rng(2)
    betas = [np.array([2.0, -1.0])]
    energies = [5.0]
    for k in range(1, 201):
        cached_energy = energies[-1] if k % 2 == 1 else None
        beta, energy = metropolis_step(
            compute_squared_norm, betas[-1], 5 / k, 0.5, current_energy=cached_energy, seed=rng
        )
        betas.append(beta)
        energies.append(energy)
    np.testing.assert_array_equal(chain.energies, energies)
    np.testing.assert_array_equal(chain.energies, [compute_squared_norm(beta) for beta in betas])
    assert chain.best_k == np.argmin(energies)
    assert chain.best_energy == min(energies)
    np.testing.assert_array_equal(chain.best_beta, betas[chain.best_k])
    np.testing.assert_array_equal(chain.last_beta, betas[-1])
    assert chain.acceptance_rate == np.mean(np.diff(energies) != 0)


def compute_variance_z_score(row_count, column_count, step_count, *, is_interpreted=False):
    """Return the z-score of the mean of ‖β − β̂‖² over independent chains against pTE₀/n."""
    X, y = simulate_regression(row_count, column_count)
    energy = LeastSquaresEnergy(X, y)
    solution = np.linalg.lstsq(X, y)[0]
    temperature = 1e-4
    rng = np.random.default_rng(3)
    expected = column_count * temperature * np.linalg.norm(X @ solution - y) / row_count
    scale = 2.38 * math.sqrt(expected) / column_count
    chain_energy = energy.__call__ if is_interpreted else energy
    chains = (
        mcmc_routine(chain_energy, solution, temperature, step_count, scale=scale, seed=rng)
        for _ in range(300)
    )
    squared_distances = np.array(
        [compute_squared_norm(chain.last_beta - solution) for chain in chains]
    )
    return (squared_distances.mean() - expected) / stats.sem(squared_distances)


def test_equilibrium_variance_matches_theory_at_study_size():
    assert abs(compute_variance_z_score(2**15, 30, 1500)) < 4


@pytest.mark.parametrize("exponent", [0.5, 1.0, 2.0])
def test_only_correct_acceptance_ratio_gives_equilibrium_variance(monkeypatch, exponent):
    def accept_with_exponent(log_ratio, uniform):
        return accept_proposal(exponent * log_ratio, uniform)

    monkeypatch.setattr(simulated_annealing, "accept_proposal", accept_with_exponent)
    z_score = compute_variance_z_score(2000, 3, 80, is_interpreted=True)
    assert (abs(z_score) < 4) == (exponent == 1.0)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_tuned_scale_converges_to_solution_in_any_units(unit):
    X, y = simulate_regression(200, 5)
    chain = mcmc_routine(LeastSquaresEnergy(X, unit * y), np.zeros(5), 0, 5000, seed=0)
    np.testing.assert_allclose(chain.best_beta / unit, np.linalg.lstsq(X, y)[0], atol=1e-6)
    assert (np.diff(chain.energies) <= 0).all()


def test_tuned_scale_is_bounded_for_constant_energy():
    chain = mcmc_routine(lambda beta: 0, 0.0, 1.0, 2000, seed=0)
    assert abs(chain.last_beta[0]) < 5 * math.sqrt(2000)


def test_annealing_escapes_local_minimum_but_descent_does_not():
    def compute_double_well(x):
        return (x**2 - 1) ** 2 + 0.3 * x

    annealed, greedy = (
        mcmc_routine(compute_double_well, 1.0, schedule, 4000, scale=0.2, seed=0)
        for schedule in (lambda k: 3 / math.log(k + 1), 0)
    )
    assert annealed.best_beta[0] < -0.9 < 0.9 < greedy.best_beta[0]


@pytest.mark.parametrize("infeasible_energy", [math.inf, math.nan])
def test_non_finite_energy_enforces_constraint(infeasible_energy):
    chain = mcmc_routine(
        lambda x: x[0] if x[0] >= 1 else infeasible_energy, 3, compute_temperature, 1500, seed=0
    )
    assert chain.energies.min() >= 1
    assert chain.best_beta[0] == pytest.approx(1, abs=1e-4)


def test_energy_that_mutates_beta_does_not_change_state():
    def compute_shifted_norm_in_place(beta):
        beta -= 1
        return compute_squared_norm(beta)

    start = np.zeros(2)
    chain = mcmc_routine(compute_shifted_norm_in_place, start, compute_temperature, 1500, seed=0)
    np.testing.assert_allclose(chain.best_beta, 1, atol=0.01)
    assert not start.any()


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"energy": 3.0}, "function"),
        ({"energy": lambda beta: beta}, "one real number"),
        ({"energy": lambda beta: None}, "one real number"),
        ({"energy": lambda beta: math.inf}, "finite energy"),
        ({"start": [np.nan, 0]}, "finite numbers"),
        ({"start": []}, "non-empty"),
        ({"schedule": lambda k: 1 / math.log(k)}, "offset"),
        ({"schedule": lambda k: 3 - k}, "-1.0 at k = 4"),
        ({"schedule": [1.0, 2.0]}, "each of 10 steps"),
        ({"scale": math.nan}, "scale must be finite"),
        ({"scale": 0}, "never move"),
        ({"steps": 0}, "steps"),
    ],
)
def test_invalid_arguments_are_rejected(overrides, expected_message):
    arguments = {
        "energy": compute_squared_norm,
        "start": [1, 1],
        "schedule": compute_temperature,
        "steps": 10,
    }
    with pytest.raises(InputError, match=expected_message):
        mcmc_routine(**arguments | overrides)


def test_invalid_least_squares_inputs_are_rejected():
    X, y = simulate_regression(10, 2)
    with pytest.raises(InputError, match="length n"):
        LeastSquaresEnergy(X, y[1:])
    with pytest.raises(InputError, match="finite"):
        LeastSquaresEnergy(X, y * np.nan)
    with pytest.raises(InputError, match="2 columns"):
        metropolis_step(LeastSquaresEnergy(X, y), np.zeros(3), 1.0, 1.0, current_energy=1.0)
