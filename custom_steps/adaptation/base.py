"""The interface of an adapter: one chain's transition, with the state of its adaptation."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gpoutlier.custom_steps.transitions.base import Stats, Transition
from gpoutlier.models.state import State


class Adapter(ABC):
    """An adapter runs `transition` and, during warm-up only, replaces it with a tuned one."""

    transition: Transition[Any]
    is_warming_up = False

    def start_warmup(self, iteration_count: int) -> None:
        """Start a warm-up of `iteration_count` iterations. A count of 0 disables adaptation."""
        self.is_warming_up = iteration_count > 0

    def stop_warmup(self) -> None:
        self.is_warming_up = False

    @abstractmethod
    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Stats]:
        """Run one iteration, and return the new state and its sampler statistics."""


class FixedAdapter(Adapter):
    """This adapter is for a transition that has no setting to tune, such as a sweep."""

    def __init__(self, transition: Transition[Any]) -> None:
        self.transition = transition

    def advance(self, state: State, rng: np.random.Generator) -> tuple[State, Stats]:
        state, info = self.transition(state, rng)
        return state, info.to_stats()
