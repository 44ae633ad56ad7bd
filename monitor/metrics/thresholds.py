"""What each threshold would have done. A row is flagged when its score is at least that."""

import math
from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal
from functools import cached_property

import numpy as np

from monitor.core.arrays import Floats, divide
from monitor.core.labels import Costs
from monitor.metrics.histogram import Histogram, from_the_top
from monitor.metrics.ranking import Curves

# In standard errors. The lowest cost is the best of many, so the usual 1.96 would be too few.
_CLEAR_SAVING = 2.5


@dataclass(frozen=True)
class Choice:
    """What one threshold would have done: its confusion matrix, cost, flag volume and ratios.

    The cells are plain counts. The ratios and the cost weight sampled rows.
    """

    threshold: float | None
    tn: int
    fp: int
    fn: int
    tp: int
    cost: float | None
    flags_per_day: float
    precision: float | None
    recall: float
    false_positive_rate: float
    youden_j: float

    @classmethod
    def of(
        cls,
        threshold: float | None,
        counted: Floats,
        weighted: Floats,
        amounts: Floats,
        flags_per_day: float,
        costs: Costs | None,
    ) -> "Choice":
        """Builds a choice from its 2 x 2 confusion matrix, in plain counts, weights and amounts."""
        tn, fp, fn, tp = map(float, weighted.ravel())
        cost = costs.of((fp, fn), (float(amounts[0, 1]), float(amounts[1, 0]))) if costs else None
        precision = tp / (tp + fp) if tp + fp else None
        recall, alarms = tp / (tp + fn), fp / (fp + tn)
        tn, fp, fn, tp = map(int, counted.ravel())
        ratios = (precision, recall, alarms, recall - alarms)
        return cls(threshold, tn, fp, fn, tp, cost, flags_per_day, *ratios)


@dataclass(frozen=True)
class Sweep:
    """Every threshold that a histogram of scores allows, and ways to pick the best one.

    A threshold is given as a cut: the number of bins that are flagged. Of equally good cuts, the
    first is taken.
    """

    histogram: Histogram
    days: int
    costs: Costs | None

    def at(self, cut: int) -> Choice:
        histogram, split = self.histogram, len(self.histogram.rows) - cut

        def matrix(bins: Floats) -> Floats:
            return np.stack([bins[:, :split].sum(1), bins[:, split:].sum(1)], axis=1)

        threshold = short_threshold(
            histogram.maximum[split - 1] if split else -math.inf,
            histogram.minimum[split] if cut else math.inf,
        )
        matrices = matrix(histogram.counted), matrix(histogram.weighted), matrix(histogram.amounts)
        return Choice.of(threshold, *matrices, float(self._flags_per_day[cut]), self.costs)

    def spread(self, points: int) -> list[Choice]:
        """Gives about that many thresholds, evenly spaced along the ROC curve."""
        return [self.at(cut) for cut in Curves.of(self.histogram).spread(points).tolist()]

    def lowest_cost(self) -> int:
        assert self.costs is not None
        (fp, tp), (fp_amount, tp_amount) = map(
            from_the_top, (self.histogram.weighted, self.histogram.amounts)
        )
        # Each true positive is one miss less.
        return int(np.argmin(self.costs.of((fp, -tp), (fp_amount, -tp_amount))))

    def youden(self) -> int:
        """Finds the cut with the highest Youden's J: recall minus the false-positive rate."""
        curves = Curves.of(self.histogram)
        return int(np.argmax(curves.recall - curves.false_positive_rate))

    def filling(self, flags_per_day: float) -> int:
        """Finds the cut that flags the most rows while it stays within `flags_per_day`."""
        return int(self._flags_per_day.searchsorted(flags_per_day * (1 + 1e-12), side="right")) - 1

    def is_clear(self, saving: float, cut: int, against: Choice) -> bool:
        """Says whether the saving of `cut` over the choice `against` is more than luck gives.

        The null hypothesis is that the rows which change sides just break even.
        """
        spread = from_the_top(self.histogram.squared_weights.sum(0))
        moved = abs(spread[cut] - spread[self.filling(against.flags_per_day)])
        assert self.costs is not None
        negative, positive = self.histogram.amounts.sum(1) / self.histogram.weighted.sum(1)
        one_row = np.nanmin(divide(self.histogram.squared_weights, self.histogram.counted))
        variance = max(moved, one_row) * math.prod(self.costs.each((negative, positive)))
        return bool(saving > _CLEAR_SAVING * math.sqrt(variance))

    @cached_property
    def _flags_per_day(self) -> Floats:
        return from_the_top(self.histogram.rows) / self.days


def short_threshold(highest_passed: float, lowest_flagged: float) -> float:
    """Finds a threshold of few digits between two scores, so that it can be printed and typed."""
    if math.isinf(lowest_flagged):
        return float(Context(4).next_plus(Decimal(str(highest_passed or 1e-4))))
    exact = Decimal(str(lowest_flagged))
    shorter = (float(Context(digits, ROUND_FLOOR).plus(exact)) for digits in range(4, 18))
    return next(threshold for threshold in shorter if threshold > highest_passed)
