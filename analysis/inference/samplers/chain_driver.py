"""The one driver of every sampler that runs chains: warm up, then draw in blocks until converged.

Each block of each chain has a separate random stream and includes its sampler's state, so the
draws depend only on the seed, and not on the process that runs the block.
"""

import logging
import time
from collections.abc import Callable
from typing import Any, Protocol

from gpoutlier.analysis.inference.samplers.stopping_rule import (
    BlockSchedule,
    RestartRule,
    select_longest_chains,
)
from gpoutlier.analysis.inference.sampling_options import SamplingOptions
from gpoutlier.analysis.parallel.chain_pool import ChainPool, prestart_workers
from gpoutlier.analysis.parallel.progress import ProgressChannel
from gpoutlier.analysis.preprocessing.prepared_data import PreparedData
from gpoutlier.analysis.results.diagnostics import compute_worst_diagnostics, format_diagnostics
from gpoutlier.analysis.results.draw_recorder import DrawBlock, SamplerRun
from gpoutlier.models.array_types import Array

logger = logging.getLogger(__name__)

# This many draws take seconds even for the smallest model, so workers start during the setup.
_MIN_DRAWS_FOR_PRESTART = 30_000


class Block(Protocol):
    """Consecutive draws of one chain."""

    @property
    def draw_count(self) -> int: ...


class Sampler[BlockType: Block](Protocol):
    """One run of a sampler, which keeps the current state of each chain."""

    schedule: BlockSchedule
    restart_rule: RestartRule | None

    @property
    def max_tune(self) -> int:
        """The upper bound on the iterations per chain of one warm-up."""

    @property
    def runner(self) -> Callable[[ProgressChannel, Any], Any]:
        """The picklable function that runs this sampler's tasks."""

    def create_trial_task(self) -> Any:
        """Return a short task that makes `runner` load its compiled code."""

    def warm_up(self, pool: ChainPool[Any, Any]) -> int:
        """Warm up, again after a restart, and return the number of iterations per chain."""

    def extend_chains(
        self, pool: ChainPool[Any, Any], chains: list[list[BlockType]], draws: range
    ) -> None:
        """Append to each chain a block with the indices `draws`, or fewer after Ctrl-C."""

    def stack_draws(self, chains: list[list[BlockType]]) -> tuple[Array, Array]:
        """Return the parameters and the outlier counts, by chain and draw."""

    def compute_warmup_fraction(self, chains: list[list[BlockType]]) -> float:
        """Return the fraction of the time in `extend_chains` that was spent on warm-up."""

    def record_chains(self, chains: list[list[BlockType]]) -> list[list[DrawBlock]]:
        """Convert the chains to the form that a fit stores."""


type SamplerFactory = Callable[[PreparedData, SamplingOptions], Sampler[Any]]


def run_chains(
    create_sampler: SamplerFactory, data: PreparedData, options: SamplingOptions
) -> SamplerRun:
    """Run the chains. After Ctrl-C the result has the draws so far and is marked interrupted."""
    start_time = time.perf_counter()
    cores = min(options.cores, options.chains)
    if options.chains * (options.draws or 0) >= _MIN_DRAWS_FOR_PRESTART:
        prestart_workers(cores)
    sampler = create_sampler(data, options)
    # The trial counts compilation as setup, and fills the disk cache that the workers read.
    sampler.runner(ProgressChannel(), sampler.create_trial_task())
    iteration_count = sampler.max_tune + (options.draws or sampler.schedule.first_length)
    pool = ChainPool(
        sampler.runner,
        sampler.create_trial_task(),
        cores,
        expected_iteration_count=options.chains * iteration_count,
        progressbar=options.progressbar,
    )
    with pool:
        warmup_time = time.perf_counter()
        tune = sampler.warm_up(pool)
        sampling_time = time.perf_counter()
        chains, needs_restart = _draw_until_converged(sampler, pool, options, sampler.restart_rule)
        if needs_restart:
            logger.info("The chains disagree, so the draws so far count as warm-up.")
            extra_tune = sampler.warm_up(pool)
            restart_time = time.perf_counter()
            later_chains, _ = _draw_until_converged(sampler, pool, options, None)
            if any(later_chains):  # They are empty after Ctrl-C in the second warm-up.
                tune += _count_draws(chains[0]) + extra_tune
                chains = later_chains
                sampling_time = restart_time
        drawing_seconds = time.perf_counter() - sampling_time
    chains = select_longest_chains(chains, [_count_draws(chain) for chain in chains])
    interleaved_warmup_seconds = sampler.compute_warmup_fraction(chains) * drawing_seconds
    seconds = {
        "setup": warmup_time - start_time,
        "warmup": sampling_time - warmup_time + interleaved_warmup_seconds,
        "sampling": drawing_seconds - interleaved_warmup_seconds,
    }
    return SamplerRun(sampler.record_chains(chains), seconds, tune, pool.channel.is_stop_requested)


def _draw_until_converged[BlockType: Block](
    sampler: Sampler[BlockType],
    pool: ChainPool[Any, Any],
    options: SamplingOptions,
    restart_rule: RestartRule | None,
) -> tuple[list[list[BlockType]], bool]:
    """Return each chain's blocks, and whether `restart_rule` ended the drawing."""
    chains: list[list[BlockType]] = [[] for _ in range(options.chains)]
    for draws in sampler.schedule.iterate_blocks():
        if pool.channel.is_stop_requested:
            break
        sampler.extend_chains(pool, chains, draws)
        if options.draws is not None or pool.channel.is_stop_requested:
            continue
        diagnostics = compute_worst_diagnostics(*sampler.stack_draws(chains))
        can_continue = draws.stop < sampler.schedule.max_draws
        if restart_rule and can_continue and restart_rule.is_triggered(draws.stop, diagnostics):
            return chains, True
        logger.info(f"{draws.stop:,} draws a chain: {format_diagnostics(diagnostics)}.")
        if diagnostics.is_converged:
            break
    return chains, False


def _count_draws[BlockType: Block](chain: list[BlockType]) -> int:
    return sum(block.draw_count for block in chain)
