"""The function that runs each sampler, by the sampler's name."""

from collections.abc import Callable
from functools import partial

from gpoutlier.analysis.inference.samplers.baseline_sampler import BaselineSampler
from gpoutlier.analysis.inference.samplers.chain_driver import run_chains
from gpoutlier.analysis.inference.samplers.custom_mcmc import CustomSampler
from gpoutlier.analysis.inference.samplers.nutpie_reference import NutpieRunner
from gpoutlier.analysis.inference.samplers.pymc_baseline import PymcDefaultRunner
from gpoutlier.analysis.inference.samplers.tmcmc import run_tmcmc_sampler
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.draw_recorder import SamplerRun
from gpoutlier.custom_steps.sampler_names import CUSTOM_SAMPLERS

SAMPLER_REGISTRY: dict[str, Callable[[PreparedData, SamplingOptions], SamplerRun]] = {
    **dict.fromkeys(CUSTOM_SAMPLERS, partial(run_chains, CustomSampler)),
    "pymc-default": partial(run_chains, partial(BaselineSampler, PymcDefaultRunner)),
    "nuts": partial(run_chains, partial(BaselineSampler, NutpieRunner)),
    "tmcmc": run_tmcmc_sampler,
}


def run_sampler(data: PreparedData, options: SamplingOptions) -> SamplerRun:
    """Run the sampler that `options.sampler` names."""
    return SAMPLER_REGISTRY[options.sampler](data, options)
