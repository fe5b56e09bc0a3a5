"""The lengths of a run's blocks, and the conditions on which the run stops or restarts."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpoutlier.analysis.results.diagnostics import Diagnostics

_MAX_BLOCK_LENGTH = 5000


class BlockSchedule(NamedTuple):
    """The blocks in which each chain draws. Convergence is checked after each."""

    first_length: int
    growth: float  # Each later block's length, as a fraction of the draws so far.
    max_draws: int

    def iterate_blocks(self) -> Iterator[range]:
        """Yield the draw indices of each block."""
        start = 0
        length = self.first_length
        while start < self.max_draws:
            stop = min(start + length, self.max_draws)
            yield range(start, stop)
            start = stop
            length = min(max(int(self.growth * stop), 1), _MAX_BLOCK_LENGTH)


class RestartRule(NamedTuple):
    """The condition for discarding the draws and warming up again.

    A chain that reaches a mode which warm-up missed stays there, because no proposal covers it.
    """

    min_draws: int = 700
    max_r_hat: float = 1.1

    def is_triggered(self, draw_count: int, diagnostics: Diagnostics) -> bool:
        return draw_count >= self.min_draws and diagnostics.r_hat > self.max_r_hat


def select_longest_chains[Chain](chains: Sequence[Chain], lengths: Sequence[int]) -> list[Chain]:
    """Return the chains that give the most draws when truncated to the shortest of them.

    Lengths differ only after Ctrl-C. If no chain has a draw, `KeyboardInterrupt` is raised.
    """
    if not any(lengths):
        raise KeyboardInterrupt
    cutoff = max(sorted(lengths), key=lambda minimum: minimum * sum(n >= minimum for n in lengths))
    return [chain for chain, length in zip(chains, lengths, strict=True) if length >= cutoff]
