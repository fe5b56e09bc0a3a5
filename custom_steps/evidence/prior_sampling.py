"""Operations on the prior: draws for TMCMC, and a check of normalization for bridge sampling."""

import numpy as np
import pymc as pm

from gpoutlier.custom_steps.evidence.tmcmc import Island
from gpoutlier.custom_steps.pymc_adapter.prior_graph import (
    build_transformed_draw,
    get_transform_name,
    is_custom_distribution,
)
from gpoutlier.models.errors import InputError
from gpoutlier.models.noise_models import OutlierMixtureNoise
from gpoutlier.models.posterior import Posterior

# Other transforms may not preserve the integral. A circular one repeats the density without end.
_NORMALIZED_TRANSFORMS = (None, "log", "logodds", "interval")
_SEED_BOUND = 2**62


def is_prior_normalized(model: pm.Model) -> bool:
    """Return True only if the prior is certain to integrate to one over the sampled variables."""
    return all(
        get_transform_name(model, variable) in _NORMALIZED_TRANSFORMS
        and not is_custom_distribution(variable)
        for variable in model.free_RVs
    )


def draw_prior_islands(
    posterior: Posterior, island_count: int, particle_count: int, rng: np.random.Generator
) -> list[Island]:
    """Return islands of `particle_count` prior draws each, with uninitialized log likelihoods."""
    value_variables = list(posterior.sampled_layout.variables)
    latent_index = len(value_variables)
    if posterior.noise_model.has_latent:
        value_variables.append(posterior.latent_variable)
    graphs = [build_transformed_draw(posterior.model, variable) for variable in value_variables]
    seed = int(rng.integers(_SEED_BOUND))
    try:
        draw_values = pm.compile([], graphs, mode="FAST_COMPILE", random_seed=seed)
        draw_values()
    except NotImplementedError as error:
        raise InputError(f"Evidence needs priors that can be drawn from: {error}") from error

    # Indicators are stored in one byte. Scales keep full precision, because chains resume there.
    has_indicators = isinstance(posterior.noise_model, OutlierMixtureNoise)
    latent_dtype = np.int8 if has_indicators else np.float64
    islands = []
    for _ in range(island_count):
        # A draw outside the domain of its transform is not an error: it gets zero weight.
        with np.errstate(all="ignore"):
            draws = [draw_values() for _ in range(particle_count)]
        positions = [
            np.concatenate([np.ravel(value) for value in draw[:latent_index]]) for draw in draws
        ]
        latents = np.array([draw[latent_index:] for draw in draws], latent_dtype)
        islands.append(
            Island(
                np.array(positions, np.float64),
                latents.reshape(particle_count, -1),
                np.empty(particle_count),
            )
        )
    return islands
