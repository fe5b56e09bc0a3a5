"""Fit a user-defined PyMC model to a series with a trend, a seasonal cycle and a few outliers."""

import arviz as az
import numpy as np
import pymc as pm
from threadpoolctl import threadpool_limits

import gpoutlier

OUTLIER_CUTOFF = 0.5


def evaluate_true_function(years: np.ndarray) -> np.ndarray:
    season = np.sin(2 * np.pi * years) + 0.4 * np.cos(4 * np.pi * years)
    return 0.3 * years + 0.5 * np.sin(years) + season


def simulate_series(
    row_count: int = 200, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the times in years, the readings and the indices of the outlier rows."""
    rng = np.random.default_rng(seed)
    years = np.sort(rng.uniform(0, 8, row_count))
    readings = evaluate_true_function(years) + rng.normal(0, 0.15, row_count)
    outlier_count = row_count // 20
    outlier_rows = np.sort(rng.choice(row_count, outlier_count, replace=False))
    signs = rng.choice([-1, 1], outlier_count)
    readings[outlier_rows] += signs * rng.uniform(0.8, 3, outlier_count)
    return years, readings, outlier_rows


def build_model(years: np.ndarray, readings: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        season = pm.HalfNormal("season_size", 2) ** 2 * pm.gp.cov.Periodic(
            1, period=1.0, ls=pm.LogNormal("season_scale", 0, 0.5)
        )
        trend = pm.HalfNormal("trend_size", 2) ** 2 * pm.gp.cov.ExpQuad(
            1, ls=pm.LogNormal("trend_scale", 1, 0.5)
        )
        gpoutlier.OutlierGP(
            "y",
            X=years,
            cov_func=season + trend,
            mean=pm.Normal("slope", 0, 1) * years,
            sigma0=pm.HalfNormal("sigma0", 0.5),
            sigma1=pm.LogNormal("sigma1", 0.5, 0.7),
            outliers=gpoutlier.OutlierIndicators("o", len(years), alpha=1, beta=19),
            observed=readings,
        )
    return model


def main() -> None:
    years, readings, outlier_rows = simulate_series()
    future_years = np.linspace(8, 9, 5)
    # For matrices of this size, multithreaded BLAS is slower than one thread.
    with build_model(years, readings), threadpool_limits(1):
        idata = pm.sample(500, tune=500, chains=2, step=gpoutlier.steps(), random_seed=1)
        is_flagged = gpoutlier.outlier_probability(idata).values > OUTLIER_CUTOFF
        forecast = gpoutlier.predict(idata, future_years)
        gpoutlier.log_likelihood(idata)
        gpoutlier.posterior_predictive(idata, draws=25, seed=2)
    print(az.summary(idata, var_names="~o"))
    print("Outlier rows:", outlier_rows)
    print("Flagged rows:", np.flatnonzero(is_flagged))
    forecast["truth"] = evaluate_true_function(future_years)
    print(forecast.set_index(future_years).round(2))
    print(az.loo(idata))
    replicates = idata["posterior_predictive"]["y"].values
    lower, upper = np.quantile(replicates, [0.05, 0.95], axis=(0, 1))
    coverage = ((lower < readings) & (readings < upper))[~is_flagged].mean()
    print(f"{coverage:.0%} of the inliers lie in the central 90% interval of their replicates.")


if __name__ == "__main__":
    main()
