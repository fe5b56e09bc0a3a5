"""Adaptation of a composite transition to the particles of TMCMC, between two temperatures."""

import copy

import numpy as np

from gpoutlier.custom_steps.adaptation.acceptance_counts import AcceptanceCounts
from gpoutlier.custom_steps.adaptation.composite_adapter import replace_proposals, replace_schedule
from gpoutlier.custom_steps.adaptation.step_size import tune_step_size
from gpoutlier.custom_steps.adaptation.transition_schedule import create_cost_profile
from gpoutlier.custom_steps.monte_carlo.importance_resampling import resample_indices
from gpoutlier.custom_steps.proposals.mixture_em import fit_proposal
from gpoutlier.custom_steps.transitions.composite import CompositeTransition
from gpoutlier.custom_steps.transitions.hmc import uses_gradient
from gpoutlier.custom_steps.transitions.independence import JointIndependenceTransition
from gpoutlier.models.array_types import Array
from gpoutlier.models.noise_models import OutlierMixtureNoise
from gpoutlier.models.posterior import Posterior

_FITTED_PARTICLE_COUNT = 2500
_LOOKAHEAD_STAGES = 8.0
_TAIL_JUMP_PROBABILITY = 0.2  # This is low because the particles already cover the tails.
_LEARNING_RATE = 1.0


def adapt_to_particles(
    transition: CompositeTransition,
    posterior: Posterior,
    particles: tuple[Array, Array, Array],
    counts: AcceptanceCounts,
    old_beta: float,
    new_beta: float,
    rng: np.random.Generator,
) -> CompositeTransition:
    """Return `transition` fitted to `particles` as they are weighted at `new_beta`.

    `particles` holds the positions, latent variables and log likelihoods of equally weighted draws
    at `old_beta`. `counts` is from the stage that produced them.
    """
    positions, latents, log_likelihoods = particles
    costs = create_cost_profile(posterior)
    beta_step = new_beta - old_beta
    indices = resample_indices(beta_step * log_likelihoods, _FITTED_PARTICLE_COUNT, rng)
    proposal = fit_proposal(positions[indices], rng)

    joint_independence = None
    # With more rows, a regression on sampled indicators costs more than it gains over sweeps.
    if isinstance(posterior.noise_model, OutlierMixtureNoise) and costs.is_sweep_cheap:
        # Half of the particles are weighted for a later stage, so that a mode is proposed before
        # it has much mass.
        lookahead_step = min(_LOOKAHEAD_STAGES * beta_step, 1.0 - old_beta)
        lookahead_indices = resample_indices(
            lookahead_step * log_likelihoods, _FITTED_PARTICLE_COUNT // 2, rng
        )
        indices = np.sort([*indices[::2], *lookahead_indices])
        lookahead_proposal = fit_proposal(positions[indices], rng)
        if lookahead_proposal is not None:
            joint_independence = JointIndependenceTransition(
                lookahead_proposal.mixture, positions[indices], latents[indices]
            )

    transition = replace_proposals(transition, proposal, joint_independence)
    transition = replace_schedule(transition, counts, costs)
    schedule = transition.schedule._replace(tail_jump_probability=_TAIL_JUMP_PROBABILITY)
    local = transition.local
    if counts.local_proposed > 0:
        acceptance_rate = counts.local_accepted / counts.local_proposed
        is_hmc = uses_gradient(posterior, local.hmc_settings)
        local = tune_step_size(local, acceptance_rate, is_hmc, _LEARNING_RATE)
    return copy.replace(transition, schedule=schedule, local=local)
