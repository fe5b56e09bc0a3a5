"""The conclusions of the sampler comparison, generated from its metrics."""

import math
from typing import NamedTuple

import pandas as pd

from gpoutlier.analysis.studies.sampler_comparison.metrics import MAX_Z_SCORE, SamplerComparison

_NORMAL_QUANTILE_95 = 1.96


class Conclusion(NamedTuple):
    text: str
    is_success: bool = True


class SamplerPair(NamedTuple):
    """Two samplers that differ only in their indicator proposal."""

    condition: str
    flip_sampler: str
    residual_sampler: str


_SAMPLER_PAIRS = (
    SamplerPair(
        "When each proposed change costs a factorisation",
        "metropolis-refactor",
        "residual-refactor",
    ),
    SamplerPair("When each decision costs O(1)", "metropolis", "residual"),
)


class RelativeEfficiency(NamedTuple):
    """The ratio of two samplers' efficiencies, with a 95% interval."""

    ratio: float
    lower: float
    upper: float

    def __str__(self) -> str:
        return f"{self.ratio:.2f} (95% interval {self.lower:.2f} to {self.upper:.2f})"

    def describe_effect(self) -> str:
        if self.lower > 1.0:
            return "pays"
        return "does not pay" if self.upper < 1.0 else "makes no clear difference"


def compute_relative_efficiency(baseline: pd.Series, candidate: pd.Series) -> RelativeEfficiency:
    """Compare two rows of `SamplerTrial.quantities`. A ratio above 1 favors `candidate`."""
    relative_errors = [
        row["seconds_times_tau_se"] / row["seconds_times_tau"] for row in (baseline, candidate)
    ]
    ratio = baseline["seconds_times_tau"] / candidate["seconds_times_tau"]
    margin = math.exp(_NORMAL_QUANTILE_95 * math.hypot(*relative_errors))
    return RelativeEfficiency(ratio, ratio / margin, ratio * margin)


def build_conclusions(comparison: SamplerComparison) -> list[Conclusion]:
    return [
        *_describe_ranking(comparison.overview),
        *(_describe_residual_proposal(comparison, pair) for pair in _SAMPLER_PAIRS),
        *_describe_agreement(comparison),
    ]


def _describe_ranking(overview: pd.DataFrame) -> list[Conclusion]:
    conclusions = []
    efficiencies = overview.loc[overview["converged"], "lowest_ess_per_second"]
    if len(efficiencies) > 1:
        max_efficiency = efficiencies.iloc[0]
        ratios = ", ".join(
            f"{max_efficiency / efficiency:,.1f} times {name}"
            for name, efficiency in efficiencies.iloc[1:].items()
        )
        text = (
            f"The most efficient is {efficiencies.index[0]}, with {max_efficiency:,.0f} effective "
            f"draws a second of its slowest quantity: {ratios}."
        )
        conclusions.append(Conclusion(text))
    if unconverged := ", ".join(overview.index[~overview["converged"]]):
        text = f"NOT CONVERGED, so not ranked: {unconverged}."
        conclusions.append(Conclusion(text, is_success=False))
    return conclusions


def _describe_residual_proposal(comparison: SamplerComparison, pair: SamplerPair) -> Conclusion:
    names = (pair.flip_sampler, pair.residual_sampler)
    trials = comparison.trials
    subject = f"{pair.condition}, the residual proposal"
    if missing := " and ".join(name for name in names if name not in trials):
        return Conclusion(f"{subject} is not judged: no run of {missing}.", is_success=False)
    if unconverged := " and ".join(name for name in names if not trials[name].fit.converged):
        text = f"{subject} is not judged: {unconverged} did not converge."
        return Conclusion(text, is_success=False)

    efficiency = compute_relative_efficiency(*(trials[name].slowest_quantity for name in names))
    sentences = [
        f"{subject} {efficiency.describe_effect()}.",
        f"Its efficiency relative to flipping is {efficiency} for the slowest quantity.",
    ]
    count_efficiency = compute_relative_efficiency(
        *(trials[name].quantities.loc["n_outliers"] for name in names)
    )
    if not math.isnan(count_efficiency.ratio):
        sentences.append(
            f"For the number of outliers alone it {count_efficiency.describe_effect()}: "
            f"{count_efficiency}."
        )
    flip, residual = (comparison.overview.loc[name] for name in names)
    sentences.append(
        f"It proposes {residual['changes_proposed_per_iteration']:.1f} changes an iteration "
        f"against {flip['changes_proposed_per_iteration']:.0f}, and an iteration takes "
        f"{1e3 * residual['seconds_per_iteration']:.3g} ms against "
        f"{1e3 * flip['seconds_per_iteration']:.3g}."
    )
    return Conclusion(" ".join(sentences))


def _describe_agreement(comparison: SamplerComparison) -> list[Conclusion]:
    if comparison.reference is None or not comparison.reference.fit.converged:
        reason = "was not run" if comparison.reference is None else "did not converge"
        text = f"Agreement is not judged: the NUTS reference {reason}."
        return [Conclusion(text, is_success=False)]
    overview = comparison.overview
    limit = f"{MAX_Z_SCORE:g} Monte Carlo standard errors"
    conclusions = []
    if names := ", ".join(overview.index[overview["agreement"] == "agrees"]):
        conclusions.append(Conclusion(f"In every mean and sd, within {limit} of NUTS: {names}."))
    if names := ", ".join(overview.index[overview["agreement"] == "DISAGREES"]):
        text = f"In some mean or sd, more than {limit} from NUTS: {names}."
        conclusions.append(Conclusion(text, is_success=False))
    for name, row in overview[overview["divergences"] > 0].iterrows():
        text = (
            f"{name} diverged in {row['divergences']:,.0f} of its "
            f"{row['chains'] * row['draws']:,} trajectories, so it may miss a tail."
        )
        conclusions.append(Conclusion(text, is_success=False))
    return conclusions
