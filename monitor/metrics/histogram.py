"""One class's scores, in bins that never overlap, each with what is known of its rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints
from monitor.core.counts import UNLABELLED, ConfusionCounts, SparseCounts
from monitor.core.labels import LabelPolicy


class Groups(NamedTuple):
    """Stored rows of scores. Each has one outcome and one decision, placed as in a tally."""

    outcome: Ints
    decision: Ints
    n: Ints
    minimum: Floats
    maximum: Floats
    total: Floats
    squares: Floats

    def tally(self, policy: LabelPolicy) -> ConfusionCounts:
        cells = SparseCounts(len(policy.classes), 0 * self.n, self.outcome, self.decision, self.n)
        return cells.per_window(1)[0]


@dataclass(frozen=True)
class Histogram:
    """Arrays are [bin] or [negative or positive, bin], with the lowest scores first."""

    minimum: Floats
    maximum: Floats
    rows: Floats
    """With those whose outcome is not known."""
    counted: Floats
    """The rows of the matrix."""
    weighted: Floats
    """The same, with each sampled row weighted by the rows it stands for; as are the rest."""
    squared_weights: Floats
    total: Floats
    squares: Floats

    @property
    def base_rate(self) -> float:
        return float(self.weighted[1].sum() / self.weighted.sum())

    @property
    def is_weighted(self) -> bool:
        return bool((self.weighted != self.counted).any())

    @classmethod
    def of(cls, groups: Groups, k: int, policy: LabelPolicy) -> "Histogram":
        """Class `k` against the rest. There must be at least one group."""
        order = np.argsort(groups.minimum, kind="stable")
        outcome, decision = groups.outcome[order], groups.decision[order]
        n, minimum = groups.n[order], groups.minimum[order]
        # Groups merge only where their ranges overlap, so sparse scores are told apart exactly.
        reach = np.maximum.accumulate(groups.maximum[order])
        starts = np.flatnonzero(np.append(True, minimum[1:] > reach[:-1]))

        weight = groups.tally(policy).weights(policy)[decision]
        assumed = (outcome == UNLABELLED) & policy.silence_is_negative[decision]
        truth = np.where(assumed, 0, outcome)
        sides = np.array([(truth >= 0) & (truth != k), truth == k], dtype=float)

        def by_side(values: Floats | Ints) -> Floats:
            return np.add.reduceat(sides * values, starts, axis=1)

        return cls(
            minimum=minimum[starts],
            maximum=np.maximum.reduceat(reach, starts),
            rows=np.add.reduceat(n, starts).astype(float),
            counted=by_side(n),
            weighted=by_side(weight * n),
            squared_weights=by_side(weight**2 * n),
            total=by_side(weight * groups.total[order]),
            squares=by_side(weight * groups.squares[order]),
        )


def from_the_top(values: Floats) -> Floats:
    """Running totals as a threshold falls: nothing, the highest bin, ..., every bin."""
    zero = np.zeros((*values.shape[:-1], 1))
    return np.concatenate([zero, values[..., ::-1].cumsum(axis=-1)], axis=-1)
