"""Counts of the proposals that a composite transition has made and accepted."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from gpoutlier.custom_steps.transitions.composite import CompositeInfo

# These conservative rates are assumed for a transition that has made no proposal.
_DEFAULT_INDEPENDENCE_RATE = 0.25
_DEFAULT_JOINT_RATE = 0.1


@dataclass(slots=True)
class AcceptanceCounts:
    independence_proposed: int = 0
    independence_accepted: int = 0
    joint_proposed: int = 0
    joint_accepted: int = 0
    local_proposed: int = 0
    local_accepted: int = 0

    @property
    def independence_rate(self) -> float:
        if self.independence_proposed == 0:
            return _DEFAULT_INDEPENDENCE_RATE
        return self.independence_accepted / self.independence_proposed

    @property
    def joint_rate(self) -> float:
        if self.joint_proposed == 0:
            return _DEFAULT_JOINT_RATE
        return self.joint_accepted / self.joint_proposed

    def record_iteration(self, info: CompositeInfo) -> None:
        self.independence_proposed += info.independence.proposal_count
        self.independence_accepted += info.independence.accepted_count
        self.joint_proposed += info.joint.proposal_count
        self.joint_accepted += info.joint.accepted_count
        if info.local is not None:
            self.local_proposed += 1
            if info.is_local_accepted:
                self.local_accepted += 1


def sum_counts(counts: Iterable[AcceptanceCounts]) -> AcceptanceCounts:
    """Return the totals over several chains."""
    columns = zip(*map(astuple, counts), strict=True)
    return AcceptanceCounts(*(sum(column) for column in columns))
