"""The tasks and results of the baseline samplers, and the interface of their runners."""

from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from gpoutlier.analysis.parallel.progress import ProgressChannel
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.models.array_types import Array


class PilotEstimate(NamedTuple):
    """An approximation of the posterior. It affects how fast a chain mixes, never its target."""

    mean: Array  # Of the continuous parameters.
    covariance_factor: Array
    multipliers: Array  # The `guess` of `build_reference`.


class BaselineChainState(NamedTuple):
    position: Array
    indicators: Array
    sampler_state: Any = None  # The runner's state after the previous segment, if there was one.


class BaselineTask(NamedTuple):
    """One segment of one chain."""

    start: BaselineChainState
    rng: np.random.Generator
    tune: int
    draws: int


class BaselineBlock(NamedTuple):
    """The draws of one segment. After Ctrl-C, `stats` may have more entries than `positions`."""

    positions: list[Array]
    indicators: list[Array]
    stats: dict[str, Array]
    sampler_state: Any
    warmup_seconds: float

    @property
    def draw_count(self) -> int:
        return len(self.positions)


class BaselineRunner(Protocol):
    """Runs segments of any chain on one data set."""

    default_tune: ClassVar[int]
    first_block_length: ClassVar[int]
    can_resume: ClassVar[bool]  # If False, every segment warms up again.
    requires_warmup: ClassVar[bool]

    def __init__(self, data: PreparedData, pilot: PilotEstimate) -> None: ...

    def __call__(self, channel: ProgressChannel, task: BaselineTask) -> BaselineBlock: ...
