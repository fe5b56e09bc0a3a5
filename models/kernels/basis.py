"""The kernel term of a series' seasons, trend, steps and covariates: B·Λ·Bᵀ for a basis B.

Its parameters are each covariate's amplitude, each season's amplitude a, then each decay d. The
sine and the cosine of harmonic k have the prior variance a²/k²ᵈ. Then τ is the scale of
a drift: a random walk, interpolated linearly between knots, whose variance grows by τ² per unit.
The last parameters are the indicators of the level shifts, and then those of the runs.

A run is a fault of the readings and no part of the curve, so new points do not share its columns.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from gpoutlier.models.array_types import Array, Tensor
from gpoutlier.models.kernels.additive import AdditiveTerm
from gpoutlier.models.kernels.specification import KernelTerm, TermInputs
from gpoutlier.models.kernels.stationary import CATEGORY_SPACING, CategoryStrides
from gpoutlier.models.parameters import ParameterSpec, Unit
from gpoutlier.models.terms.clock import LocalClock
from gpoutlier.models.terms.step_events import (
    LEVEL_SHIFT,
    OUTLIER_RUN,
    ShiftWindow,
    Span,
    StepEvent,
    estimate_events,
)

MAX_BASIS_CELLS = 2_000_000  # rows × columns of each kind, which bounds the time of a long series
LOG_SEASON = "log_season"
LOG_SEASON_DECAY = "log_season_decay"
LOG_DRIFT = ParameterSpec("log_drift", "size of the level's drift", Unit.RESPONSE)

_RUN_TILT_SCALE = 0.3  # the sd of a run's change from start to end, relative to its offset's
_COVARIATE_ORDERS = np.arange(1.0, 11.0)
_COVARIATE_SDS = 3.0 / _COVARIATE_ORDERS**2  # of the cosines, relative to the amplitude


class Covariate(NamedTuple):
    """A predictor whose effect is a line plus cosines over a range, beyond which they are flat."""

    column: int
    lower: float
    upper: float

    def build_basis(self, values: Tensor, math_module: Any) -> Tensor:
        """`values` has a last axis of length 1."""
        fractions = math_module.clip((values - self.lower) / (self.upper - self.lower), 0.0, 1.0)
        return math_module.cos(math.pi * fractions * _COVARIATE_ORDERS)


class Season(NamedTuple):
    period: float
    harmonics: tuple[int, ...]


@dataclass(frozen=True)
class SeriesTerms(KernelTerm):
    """Times and periods are in the units of the scaled input.

    The basis has the covariates' cosines and lines, the seasons' sines and cosines, a linear trend
    if there is a season, a ramp between each two knots of the drift, steps, level shifts, each
    run's offset, and each run's tilt.
    """

    column: int
    seasons: tuple[Season, ...] = ()
    step_times: tuple[float, ...] = ()
    step_sd: float = 1.0
    events: tuple[StepEvent, ...] = ()
    drift_knots: tuple[float, ...] = ()  # only beside a season
    clock: LocalClock = field(default_factory=LocalClock)  # the seasons' phase follows it
    trend_sd: float = 1.0
    covariates: tuple[Covariate, ...] = ()
    shift_windows: tuple[ShiftWindow, ...] = ()  # present only if indicated; those of runs are last
    shift_log_odds: float = 0.0  # the prior of each step of a shift or a run
    category_strides: CategoryStrides = ()  # with these, each step belongs to one category
    fixed_runs: tuple[Span, ...] = ()  # these have no indicator

    @property
    def columns(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.column, *self.covariate_columns, *(each for each, _ in self.category_strides)

    def compute_positions(self, points: Tensor) -> Tensor:
        """Replace the last axis, which has `columns`, with the coordinate of steps and events.

        That is the time, moved by the strides so that the categories follow each other.
        """
        positions = points[..., 0]
        for index, (_, stride) in enumerate(self.category_strides, 1 + len(self.covariates)):
            positions = positions + stride * points[..., index]
        return positions

    @property
    def covariate_columns(self) -> tuple[int, ...]:
        return tuple(each.column for each in self.covariates)

    @property
    def has_basis(self) -> bool:
        return bool(self.seasons or self.covariates or self.has_steps)

    @property
    def has_steps(self) -> bool:
        return bool(self.step_times or self.shift_windows or self.fixed_runs)

    @cached_property
    def _alternatives(self) -> tuple[StepEvent, ...]:
        """The event of each indicator."""
        return tuple(event for window in self.shift_windows for event in window.list_events())

    @cached_property
    def shift_times(self) -> tuple[float, ...]:
        return tuple(each.start for each in self._alternatives if each.kind == LEVEL_SHIFT)

    @cached_property
    def run_spans(self) -> tuple[Span, ...]:
        return tuple((e.start, e.end) for e in self._alternatives if e.kind == OUTLIER_RUN)

    @cached_property
    def _run_bounds(self) -> Array:
        return np.reshape(self.fixed_runs + self.run_spans, (-1, 2)).T

    @property
    def reported_indicators(self) -> Array:
        """The values of the indicators that give `events`."""
        reported = {event._replace(probability=1.0) for event in self.events}
        return np.array([each in reported for each in self._alternatives], dtype=bool)

    def with_fixed_events(self) -> SeriesTerms:
        """Return these terms with each shift and run in `events` present, and no indicator."""
        is_shift, is_run = np.split(self.reported_indicators, [len(self.shift_times)])
        return replace(
            self,
            step_times=tuple(sorted((*self.step_times, *compress(self.shift_times, is_shift)))),
            fixed_runs=(*self.fixed_runs, *compress(self.run_spans, is_run)),
            shift_windows=(),
        )

    def with_estimated_events(self, indicators: Array) -> SeriesTerms:
        """Return these terms with `events` estimated from draws of the indicators."""
        return replace(self, events=tuple(estimate_events(self.shift_windows, indicators)))

    @property
    def parameter_specs(self) -> tuple[ParameterSpec, ...]:
        specs = AdditiveTerm(self.covariate_columns).parameter_specs if self.covariates else ()
        if self.seasons:
            elements = ("season",), (self.column,) * len(self.seasons)
            specs += (
                ParameterSpec(LOG_SEASON, "amplitude of a season", Unit.RESPONSE, *elements),
                ParameterSpec(LOG_SEASON_DECAY, "log decay of the harmonics", Unit.NONE, *elements),
                *([LOG_DRIFT] if self.drift_knots else []),
            )
        if self.shift_times:
            elements = ("shift_row",), (self.column,) * len(self.shift_times)
            specs += (
                ParameterSpec(LEVEL_SHIFT, "level shift", Unit.NONE, *elements, is_indicator=True),
            )
        if self.run_spans:
            elements = ("run_rows",), (self.column,) * len(self.run_spans)
            specs += (
                ParameterSpec(OUTLIER_RUN, "offset run", Unit.NONE, *elements, is_indicator=True),
            )
        return specs

    @property
    def parameter_count(self) -> int:
        return self._scale_count + len(self._alternatives)

    @property
    def _scale_count(self) -> int:
        """The number of parameters before the indicators."""
        return len(self.covariates) + 2 * len(self.seasons) + bool(self.drift_knots)

    @cached_property
    def _waves(self) -> tuple[Array, Array]:
        """The season's index and the harmonic's number for each sine."""
        pairs = [(index, k) for index, season in enumerate(self.seasons) for k in season.harmonics]
        indices, numbers = np.array(pairs, dtype=int).reshape(-1, 2).T
        return indices, numbers

    @cached_property
    def _ramp_widths(self) -> Array:
        return np.diff(self.drift_knots)

    @cached_property
    def component_names(self) -> Array:
        """The component of each column of the basis."""
        waves = [f"season {index + 1}" for index in self._waves[0]]
        covariates = ["covariates"] * (len(self.covariates) * (len(_COVARIATE_ORDERS) + 1))
        trend = ["trend"] * (bool(self.seasons) + len(self._ramp_widths))
        shifts = ["shifts"] * len(self.step_times + self.shift_times)
        runs = ["runs"] * len(self.fixed_runs + self.run_spans)
        return np.array(covariates + 2 * waves + trend + shifts + 2 * runs)

    @cached_property
    def is_curve_column(self) -> Array:
        return self.component_names != "runs"

    def build_basis(self, points: Tensor, math_module: Any = np) -> Tensor:
        """Replace the last axis, which has `columns`. `math_module` is NumPy or PyTensor."""
        indices, numbers = self._waves
        periods = np.array([season.period for season in self.seasons])
        times = points[..., 0, None]
        parts = [
            covariate.build_basis(points[..., index, None], math_module)
            for index, covariate in enumerate(self.covariates, start=1)
        ]
        parts.append(points[..., 1 : 1 + len(self.covariates)])
        angles = self.clock.convert_times(times) * (2.0 * math.pi * numbers / periods[indices])
        if self.seasons:
            parts += [math_module.sin(angles), math_module.cos(angles), times]
        if self.drift_knots:
            ramps = (times - np.array(self.drift_knots[:-1])) / self._ramp_widths
            parts.append(math_module.clip(ramps, 0.0, 1.0))
        positions = self.compute_positions(points)[..., None]
        distances = positions - np.array(self.step_times + self.shift_times, dtype=float)
        steps = distances >= 0.0
        if self.category_strides:
            steps = steps & (distances < CATEGORY_SPACING / 2.0)
        parts.append(steps.astype("float64"))
        if self.fixed_runs or self.run_spans:
            starts, ends = self._run_bounds
            offsets = self._detect_spans(positions).astype("float64")
            widths = np.where(ends > starts, ends - starts, 1.0)  # a run's times may all be tied
            fractions = math_module.clip((positions - starts) / widths, 0.0, 1.0)
            parts += [offsets, offsets * _RUN_TILT_SCALE * (fractions - 0.5)]
        return math_module.concatenate(parts, axis=-1)

    def detect_run_rows(self, inputs: Array, parameters: Array) -> Array:
        """Mark the rows of `inputs`, which has every predictor, that are in a present run."""
        positions = self.compute_positions(self.select_columns(inputs))[:, None]
        return self._detect_spans(positions) @ self._list_run_indicators(parameters) > 0

    def _detect_spans(self, positions: Tensor) -> Tensor:
        starts, ends = self._run_bounds
        return (positions >= starts) & (positions <= ends)

    def _list_run_indicators(self, parameters: Tensor, math_module: Any = np) -> Tensor:
        sampled = parameters[self._scale_count + len(self.shift_times) :]
        return math_module.concatenate([np.ones(len(self.fixed_runs)), sampled])

    def compute_variances(self, parameters: Tensor, math_module: Any = np) -> Tensor:
        """Return the prior variance of each column's coefficient."""
        indices, numbers = self._waves
        count = len(self.covariates)
        parts = [(parameters[index] * _COVARIATE_SDS) ** 2 for index in range(count)]
        parts.append(np.ones(count))
        decays = parameters[count + len(self.seasons) + indices]
        waves = parameters[count + indices] ** 2 * math_module.exp(-2.0 * decays * np.log(numbers))
        parts += [waves, waves, np.full(int(bool(self.seasons)), self.trend_sd**2)]
        if self.drift_knots:
            parts.append(parameters[self._scale_count - 1] ** 2 * self._ramp_widths)
        parts.append(np.full(len(self.step_times), self.step_sd**2))
        shifts = parameters[self._scale_count :][: len(self.shift_times)]
        runs = self._list_run_indicators(parameters, math_module)
        parts += [self.step_sd**2 * indicators for indicators in (shifts, runs, runs)]
        return math_module.concatenate(parts)

    def backpropagate(self, parameters: Array, log_variance_gradient: Array) -> Array:
        """Convert a gradient in the coefficients' log variances to one in the parameters."""
        count = len(self.covariates)
        cosines = log_variance_gradient[: count * len(_COVARIATE_ORDERS)]
        covariates = (
            2.0 * cosines.reshape(count, len(_COVARIATE_ORDERS)).sum(axis=1) / parameters[:count]
        )
        others = self._backpropagate_time(
            parameters[count : self._scale_count], log_variance_gradient[len(cosines) + count :]
        )
        return np.concatenate((covariates, others, np.zeros(len(self._alternatives))))

    def _backpropagate_time(self, parameters: Array, log_variance_gradient: Array) -> Array:
        indices, numbers = self._waves
        count = len(self.seasons)
        waves = 2.0 * log_variance_gradient[: 2 * len(indices)].reshape(2, -1).sum(axis=0)
        amplitudes = np.bincount(indices, waves, count) / parameters[:count]
        decays = -np.bincount(indices, waves * np.log(numbers), count)
        ramps = log_variance_gradient[2 * len(indices) + 1 :][: len(self._ramp_widths)]
        return np.concatenate((amplitudes, decays, 2.0 * ramps.sum() / parameters[2 * count :]))

    def write_triangle(
        self, inputs: TermInputs, parameters: Array, matrix: Array, accumulate: bool
    ) -> None:
        basis = self._get_basis(inputs)
        covariance = basis * self.compute_variances(parameters) @ basis.T
        matrix[...] = np.triu(matrix) + covariance if accumulate else covariance

    def compute_cross(self, left: TermInputs, right: TermInputs, parameters: Array) -> Array:
        variances = self.compute_variances(parameters) * self.is_curve_column
        return self._get_basis(left) * variances @ self._get_basis(right).T

    def compute_diagonal(self, inputs: TermInputs, parameters: Array) -> Array:
        return self._get_basis(inputs) ** 2 @ (
            self.compute_variances(parameters) * self.is_curve_column
        )

    def compute_gradient(
        self, inputs: TermInputs, parameters: Array, matrix_gradient: Array
    ) -> Array:
        basis = self._get_basis(inputs)
        symmetric = np.triu(matrix_gradient) + np.triu(matrix_gradient, 1).T
        forms = np.sum(basis * (symmetric @ basis), axis=0)
        return self.backpropagate(parameters, forms * self.compute_variances(parameters))

    def _get_basis(self, inputs: TermInputs) -> Array:
        if inputs.cache is None:
            inputs.cache = self.build_basis(inputs.values.T)
        return inputs.cache
