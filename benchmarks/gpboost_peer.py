"""Fit GPBoost's Student-t Vecchia model to DIRECTORY/case.npz, and save DIRECTORY/mean.npy."""

import sys
from pathlib import Path

import gpboost
import numpy as np


def main() -> None:
    directory = Path(sys.argv[1])
    case = np.load(directory / "case.npz")
    center, scale = case["X"].mean(axis=0), case["X"].std(axis=0)
    X, test_X = ((case[name] - center) / scale for name in ("X", "test_X"))
    model = gpboost.GPModel(
        gp_coords=X,
        cov_function="matern_ard",
        cov_fct_shape=1.5,
        likelihood="t",
        gp_approx="vecchia",
        matrix_inversion_method="cholesky",  # about four times as fast as its default here
    )
    model.fit(y=case["y"], X=np.ones((len(X), 1)))
    predicted = model.predict(gp_coords_pred=test_X, X_pred=np.ones((len(test_X), 1)))
    np.save(directory / "mean.npy", predicted["mu"])


if __name__ == "__main__":
    main()
