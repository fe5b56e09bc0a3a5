# Type checkers read this stub, and lazy_loader parses it at run time. It accepts only relative
# imports, and "name as name" marks a name as exported.

from .analysis.inference.pipeline import build_model as build_model
from .analysis.inference.pipeline import fit as fit
from .analysis.model_selection.comparison import compare_models as compare_models
from .analysis.model_selection.evidence import evidence as evidence
from .analysis.model_selection.loo import loo as loo
from .analysis.reporting.user_model_report import plot as plot
from .analysis.reporting.user_model_report import write_report as write_report
from .analysis.results.diagnostics import ConvergenceWarning as ConvergenceWarning
from .analysis.results.fit_result import Fit as Fit
from .analysis.results.fit_result import load as load
from .analysis.studies.sampler_comparison.interface import compare_samplers as compare_samplers
from .analysis.user_models.pointwise_statistics import log_likelihood as log_likelihood
from .analysis.user_models.pointwise_statistics import outlier_probability as outlier_probability
from .analysis.user_models.pointwise_statistics import posterior_predictive as posterior_predictive
from .analysis.user_models.prediction import predict as predict
from .custom_steps.monte_carlo.importance_resampling import (
    importance_resample as importance_resample,
)
from .custom_steps.monte_carlo.simulated_annealing import LeastSquaresEnergy as LeastSquaresEnergy
from .custom_steps.monte_carlo.simulated_annealing import mcmc_routine as mcmc_routine
from .custom_steps.monte_carlo.simulated_annealing import metropolis_step as metropolis_step
from .custom_steps.pymc_adapter.step_factory import steps as steps
from .custom_steps.pymc_adapter.step_methods import FlipStep as FlipStep
from .custom_steps.pymc_adapter.step_methods import JointStep as JointStep
from .custom_steps.pymc_adapter.step_methods import ResidualStep as ResidualStep
from .custom_steps.pymc_adapter.step_methods import ScaleStep as ScaleStep
from .custom_steps.pymc_adapter.step_methods import UnivariateStep as UnivariateStep
from .distributions import OutlierGP as OutlierGP
from .distributions import OutlierIndicators as OutlierIndicators
from .estimator import OutlierGPRegressor as OutlierGPRegressor
from .models.errors import InputError as InputError
from .models.kernels.user_kernels import Kernel as Kernel
from .models.kernels.user_kernels import SeriesKernel as SeriesKernel
from .models.terms.varying_noise import NoiseBasis as NoiseBasis
