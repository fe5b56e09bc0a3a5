"""Finding a PyMC model's Gaussian processes, and the latent variables of their rows."""

from collections.abc import Sequence
from typing import NamedTuple

import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import ancestors
from pytensor.tensor.random.basic import InvGammaRV

from gpoutlier.models.array_types import Tensor
from gpoutlier.models.distributions import IndicatorsRV, ProcessDefinition, ProcessRV
from gpoutlier.models.errors import InputError
from gpoutlier.models.graph.compilation import depends_on
from gpoutlier.models.kernels.pymc_kernel import KernelMatrix
from gpoutlier.models.kernels.specification import KernelSpec
from gpoutlier.models.noise_models import (
    GaussianNoise,
    NoiseModel,
    OutlierMixtureNoise,
    StudentTNoise,
)

_MULTIPLIERS_INPUT_INDEX = -2  # among the inputs of a `ProcessRV` node


class ProcessParts(NamedTuple):
    """The arguments of an observed `OutlierGP`.

    A row's noise variance is base_variance + multipliers · variance_increment.
    """

    process: Tensor
    mean: Tensor
    covariance: Tensor
    base_variance: Tensor
    multipliers: Tensor
    variance_increment: Tensor
    noise_model: NoiseModel  # Gaussian unless a sweep can sample `multipliers`
    latent_prior: tuple[Tensor, Tensor]

    @property
    def latent(self) -> Tensor | None:
        return self.multipliers if self.noise_model.has_latent else None

    @property
    def definition(self) -> ProcessDefinition:
        return self.process.tag.definition


class BuiltInKernel(NamedTuple):
    kernel_spec: KernelSpec
    inputs: Tensor
    parameters: list[Tensor]


def find_built_in_kernel(model: pm.Model, parts: ProcessParts) -> BuiltInKernel | None:
    """Return the process's kernel if it is a built-in one on inputs that are not random."""
    node = parts.covariance.owner
    if node is None or not isinstance(node.op, KernelMatrix):
        return None
    inputs, *parameters = node.inputs
    if depends_on([inputs], model.basic_RVs):
        return None
    return BuiltInKernel(node.op.kernel_spec, inputs, parameters)


def set_recorded_variables(
    process: Tensor, parameter_names: Sequence[str], row_names: Sequence[str]
) -> None:
    """Name the model's variables whose values every state of this process's posterior holds."""
    process.tag.recorded_names = tuple(parameter_names), tuple(row_names)


def build_recorded_graphs(model: pm.Model, parts: ProcessParts) -> list[Tensor]:
    """Return the recorded parameters as one vector, then each recorded per-row variable."""
    parameter_names, row_names = getattr(parts.process.tag, "recorded_names", ((), ()))
    if not parameter_names or not {*parameter_names, *row_names} <= set(model.named_vars):
        return []
    parameters = pt.concatenate([model[name].ravel() for name in parameter_names])
    return [parameters, *(model[name] for name in row_names)]


def find_processes(model: pm.Model) -> list[ProcessParts]:
    processes = [rv for rv in model.observed_RVs if isinstance(rv.owner.op, ProcessRV)]
    return [_decompose_process(model, process) for process in processes]


def get_single_process(model: pm.Model, name: str | None = None) -> ProcessParts:
    matches = [parts for parts in find_processes(model) if name in (None, parts.process.name)]
    if not matches:
        raise InputError(
            f"The model has no observed OutlierGP{f' named {name!r}' if name else ''}."
        )
    if len(matches) > 1:
        raise InputError("The model has several OutlierGP variables: say which with var_name.")
    return matches[0]


def _decompose_process(model: pm.Model, process: Tensor) -> ProcessParts:
    mean, covariance, base, multipliers, increment = process.owner.op.dist_params(process.owner)
    noise_model, prior = _identify_noise_model(model, process, multipliers)
    return ProcessParts(process, mean, covariance, base, multipliers, increment, noise_model, prior)


def _identify_noise_model(
    model: pm.Model, process: Tensor, multipliers: Tensor
) -> tuple[NoiseModel, tuple[Tensor, Tensor]]:
    if multipliers in model.free_RVs and not find_dependent_terms(model, multipliers, process):
        operation = multipliers.owner.op
        if isinstance(operation, IndicatorsRV):
            _, alpha, beta = operation.dist_params(multipliers.owner)
            return OutlierMixtureNoise(), (alpha, beta)
        if isinstance(operation, InvGammaRV):
            shape, scale = operation.dist_params(multipliers.owner)
            is_logged = getattr(model.rvs_to_transforms[multipliers], "name", None) == "log"
            if is_logged and all(shape.type.broadcastable + scale.type.broadcastable):
                return StudentTNoise(), (shape.squeeze(), scale.squeeze())
    return GaussianNoise(), (1.0, 1.0)


def find_dependent_terms(model: pm.Model, latent: Tensor, process: Tensor | None) -> list[str]:
    """Name the terms of the log density, other than `process`'s noise, that depend on `latent`."""
    other_variables = [rv for rv in model.basic_RVs if rv is not latent]
    names = []
    for term in (*model.basic_RVs, *model.potentials):
        inputs = list(term.owner.inputs) if term in model.basic_RVs else [term]
        if term is process and inputs[_MULTIPLIERS_INPUT_INDEX] is latent:
            del inputs[_MULTIPLIERS_INPUT_INDEX]
        if latent in ancestors(inputs, blockers=other_variables):
            names.append(term.name)
    return names


def get_latent_owner(model: pm.Model, latent: Tensor) -> ProcessParts:
    """Return the process whose rows `latent` belongs to, or raise why no sweep can sample it."""
    candidates = find_processes(model)
    for parts in candidates:
        if parts.latent is latent:
            return parts
    process = next((parts.process for parts in candidates if parts.multipliers is latent), None)
    if process is not None and (terms := find_dependent_terms(model, latent, process)):
        cause = f"{', '.join(map(repr, terms))} also depends on it"
    elif process is None and depends_on([parts.process for parts in candidates], [latent]):
        cause = "it reaches the OutlierGP through an expression, not directly as `outliers`"
    else:
        cause = "it is not the OutlierIndicators, or inverse-gamma scales, of an observed OutlierGP"
    raise InputError(
        f"The gpoutlier steps cannot sample {latent.name!r} exactly: {cause}. A plain pm.sample(), "
        "without `step`, is slower but allows this."
    )
