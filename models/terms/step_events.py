"""A series' level shifts and offset runs: where they may be, and where they are estimated to be."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpoutlier.models.array_types import Array

LEVEL_SHIFT = "level_shift"
OUTLIER_RUN = "outlier_run"

_MIN_EVENT_PROBABILITY = 0.5

type Span = tuple[float, float]  # the positions of a run's first and last rows


class StepEvent(NamedTuple):
    kind: str  # "level_shift" or "outlier_run"
    start: float  # the position of the first row
    end: float  # and of the last, which for a shift is the first
    probability: float


class ShiftWindow(NamedTuple):
    """The alternatives for one level shift, or for one run if there are `ends`.

    Each alternative has an indicator.
    """

    times: tuple[float, ...]
    probabilities: tuple[float, ...]  # estimates, which guide the sampler and are not in the model
    ends: tuple[float, ...] = ()

    def list_events(self, probability: float = 1.0) -> list[StepEvent]:
        kind = OUTLIER_RUN if self.ends else LEVEL_SHIFT
        spans = zip(self.times, self.ends or self.times, strict=True)
        return [StepEvent(kind, *span, probability) for span in spans]


def estimate_events(windows: Sequence[ShiftWindow], indicators: Array) -> Iterator[StepEvent]:
    """Yield the most probable alternative of each window that probably has an event.

    `indicators` has a row for each draw, and a column for each alternative of each window.
    """
    ends = np.cumsum([len(window.times) for window in windows])
    for window, draws in zip(windows, np.hsplit(indicators, ends[:-1]), strict=True):
        if (probability := float(draws.any(axis=1).mean())) > _MIN_EVENT_PROBABILITY:
            yield window.list_events(probability)[draws.sum(axis=0).argmax()]
