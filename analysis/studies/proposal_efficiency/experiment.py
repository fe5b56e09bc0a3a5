"""The settings of the study, and the measurement of one sampler at one setting."""

import json
from collections.abc import Iterator, Mapping
from copy import replace
from typing import Any, NamedTuple

import numpy as np

from gpoutlier.analysis.inference.pipeline import fit_prepared_data, prepare_data
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.parallel.result_cache import derive_seed
from gpoutlier.analysis.preprocessing.dataset import build_dataset
from gpoutlier.analysis.studies.sampler_comparison.metrics import SamplerTrial
from gpoutlier.analysis.studies.synthetic_data import OUTLIER_RATE, simulate_table
from gpoutlier.custom_steps.sampler_names import DEFAULT_CONFIDENCE, DEFAULT_THRESHOLD
from gpoutlier.models.options import ModelOptions

CHAIN_COUNT = 2
REFACTOR_SUFFIX = "-refactor"
_FAST_DRAW_DIVISOR = 4  # its autocorrelation time is over ten times shorter
# A refactoring sampler is timed for this budget over the squared row count, within limits.
_TIMING_BUDGET = 1_000_000
_MIN_TIMING_DRAWS = 8
_MAX_TIMING_DRAWS = 100


class Setting(NamedTuple):
    row_count: int = 100
    outlier_rate: float = OUTLIER_RATE
    threshold: float = DEFAULT_THRESHOLD
    confidence: float = DEFAULT_CONFIDENCE


class StudyTask(NamedTuple):
    sampler: str  # "fast", "metropolis" or "residual"
    setting: Setting
    study_seed: int
    replication: int
    draw_count: int


class StudyDesign(NamedTuple):
    """Each factor, a field of `Setting`, takes its values with the others at `base`."""

    factor_values: Mapping[str, tuple[float, ...]]
    base: Setting = Setting()
    draw_count: int = 3000  # for each chain

    def list_tasks(
        self, seed: int, replication_count: int
    ) -> Iterator[tuple[str, float, StudyTask]]:
        """Yield each factor, value and task. A task that several of them share is repeated."""
        for factor, values in self.factor_values.items():
            for value in values:
                changes: dict[str, Any] = {factor: value}
                setting = self.base._replace(**changes)
                # Only the residual proposal has a threshold and a confidence.
                problem = Setting(setting.row_count, setting.outlier_rate)
                settings = {"fast": problem, "metropolis": problem, "residual": setting}
                for sampler, sampler_setting in settings.items():
                    for replication in range(1, replication_count + 1):
                        task = StudyTask(
                            sampler, sampler_setting, seed, replication, self.draw_count
                        )
                        yield factor, value, task


DEFAULT_DESIGN = StudyDesign(
    {
        "row_count": (25, 50, 100, 200, 400),
        "outlier_rate": (0.02, OUTLIER_RATE, 0.16, 0.3),
        "threshold": (1.0, 1.75, DEFAULT_THRESHOLD, 4.0),
        "confidence": (0.5, 0.75, DEFAULT_CONFIDENCE, 0.98),
    }
)


def measure_sampler(task: StudyTask) -> bytes:
    """Return JSON with a record for the sampler, and one for its refactoring form if it has one.

    Both forms are the same Markov chain, so the refactoring one runs only long enough to be timed.
    """
    setting = task.setting
    data_seed, sampling_seed = (
        derive_seed(task.study_seed, task.replication, purpose) for purpose in range(2)
    )
    table = simulate_table(setting.row_count, seed=data_seed, outlier_rate=setting.outlier_rate)
    data = prepare_data(
        build_dataset(table, "y", preset="neal"), ModelOptions("neal", solver="dense")
    )
    is_fast = task.sampler == "fast"
    options = SamplingOptions(
        sampler=task.sampler,
        chains=CHAIN_COUNT,
        draws=task.draw_count // _FAST_DRAW_DIVISOR if is_fast else task.draw_count,
        cores=1,
        seed=sampling_seed,
        threshold=setting.threshold,
        confidence=setting.confidence,
    )
    trial = SamplerTrial(task.sampler, fit_prepared_data(data, options))
    seconds = {task.sampler: trial.seconds.mean()}
    if not is_fast:
        name = task.sampler + REFACTOR_SUFFIX
        draw_count = np.clip(
            _TIMING_BUDGET // len(table) ** 2, _MIN_TIMING_DRAWS, _MAX_TIMING_DRAWS
        )
        options = replace(options, sampler=name, chains=1, tune=0, draws=int(draw_count))
        # The first iteration may load compiled code.
        seconds[name] = SamplerTrial(name, fit_prepared_data(data, options)).seconds[0, 1:].mean()
    slowest = trial.slowest_quantity
    records = [
        {
            "sampler": name,
            "slowest": slowest.name,
            "ess_bulk": slowest["ess_bulk"],
            "r_hat": trial.quantities["r_hat"].max(),
            "tau": slowest["tau"],
            "seconds_per_iteration": seconds_per_iteration,
            "ess_per_second": 1.0 / (seconds_per_iteration * slowest["tau"]),
        }
        for name, seconds_per_iteration in seconds.items()
    ]
    return json.dumps(records).encode()
