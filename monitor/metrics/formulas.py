"""The formulas of the metrics that come from a confusion matrix. catalogue.py puts them to use."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from monitor.core.arrays import Floats, divide
from monitor.core.sums import ReviewSums, split
from monitor.metrics.intervals import (
    Interval,
    WeightedRows,
    of_a_mean,
    of_a_total,
    weighted_wilson,
    wilson,
)
from monitor.metrics.matrix import Matrices, Quadrants, average


class Bounded(NamedTuple):
    """A metric over the labels so far, and where it must end up however the open rows turn out.

    `low` and `high` are NaN if the metric can never be defined.
    """

    so_far: Floats
    low: Floats
    high: Floats
    support: Floats
    """The rows of the matrix that the metric rests on."""


class Formula(ABC):
    """A way to compute a metric for many windows at once, as [...] or as [..., class]."""

    def applies_to(self, matrices: Matrices) -> bool:
        return True

    @abstractmethod
    def bounded(self, matrices: Matrices) -> Bounded: ...

    def interval(self, matrices: Matrices) -> Interval | None:
        """Gives the 95% interval, for a metric that has one."""
        return None


@dataclass(frozen=True)
class Ratio(Formula):
    """The ratio `hits / (hits + misses)` of the named cells, for each class against the rest."""

    hits: tuple[str, ...]
    misses: tuple[str, ...]

    def of(self, cells: Quadrants) -> Floats:
        hits = cells.total(self.hits)
        return divide(hits, hits + cells.total(self.misses))

    def bounded(self, matrices: Matrices) -> Bounded:
        extremes = [self.of(corner) for corner in matrices.corners]
        return Bounded(
            so_far=self.of(matrices.weighted_cells),
            low=np.fmin.reduce(extremes),
            high=np.fmax.reduce(extremes),
            support=matrices.counted_cells.total(tuple({*self.hits, *self.misses})),
        )

    def interval(self, matrices: Matrices) -> Interval:
        sides = (WeightedRows.of(matrices, cells) for cells in (self.hits, self.misses))
        return weighted_wilson(*sides)


PRECISION = Ratio(("tp",), ("fp",))
RECALL = Ratio(("tp",), ("fn",))
F1 = Ratio(("tp", "tp"), ("fp", "fn"))
SPECIFICITY = Ratio(("tn",), ("fp",))
BASE_RATE = Ratio(("tp", "fn"), ("fp", "tn"))


class FlagRate(Formula):
    """The share of rows that were predicted to be each class. It needs no labels.

    It waits only for unusable weights, which are taken to be from nothing to twice their guess.
    """

    def bounded(self, matrices: Matrices) -> Bounded:
        rate = divide(matrices.decided, matrices.decided.sum(-1, keepdims=True))
        rows = np.broadcast_to(matrices.counts.decided.sum(-1, keepdims=True), rate.shape)
        least, most = matrices.decided - matrices.guessed, matrices.decided + matrices.guessed
        rest = 1 - np.eye(rate.shape[-1])
        low, high = divide(least, least + most @ rest), divide(most, most + least @ rest)
        return Bounded(rate, np.fmin(low, rate), np.fmax(high, rate), rows.astype(float))


@dataclass(frozen=True)
class ByAmount(Formula):
    """A ratio in which each row counts by its amount, as with `sample_weight=amount`."""

    ratio: Ratio

    def applies_to(self, matrices: Matrices) -> bool:
        return matrices.policy.has_amounts

    def bounded(self, matrices: Matrices) -> Bounded:
        return self.ratio.bounded(matrices.by_amount)

    def interval(self, matrices: Matrices) -> Interval:
        return self.ratio.interval(matrices.by_amount)


class ReviewedPrecision(Formula):
    """The share of reviewed flags that their first review found right. It stands for no others."""

    def applies_to(self, matrices: Matrices) -> bool:
        return matrices.policy.binary and matrices.counts.sums is not None

    def bounded(self, matrices: Matrices) -> Bounded:
        right, wrong, variance, due = self._reviews(matrices)
        low, high = (divide(hits, right + wrong + due) for hits in (right, right + due))
        rows = np.nan_to_num(divide((right + wrong) ** 2, variance))
        return Bounded(divide(right, right + wrong), low, high, rows.round())

    def interval(self, matrices: Matrices) -> Interval:
        share, _, _, rows = self.bounded(matrices)
        return wilson(share, rows)

    def _reviews(self, matrices: Matrices) -> ReviewSums:
        assert matrices.counts.sums is not None
        return split(matrices.counts.sums[..., 1, :].sum(-2))[-1]


class Accuracy(Formula):
    def bounded(self, matrices: Matrices) -> Bounded:
        right = (np.trace(m, axis1=-2, axis2=-1) for m in (matrices.weighted, matrices.certain))
        return _share_of_all_rows(matrices, *right)

    def interval(self, matrices: Matrices) -> Interval:
        sides = (WeightedRows.of(matrices, (cell,)).over_classes() for cell in ("tp", "fp"))
        return weighted_wilson(*sides)


class BaselineAccuracy(Formula):
    """The accuracy of always predicting the commonest class."""

    def bounded(self, matrices: Matrices) -> Bounded:
        commonest = (m.sum(-1).max(-1) for m in (matrices.weighted, matrices.certain))
        return _share_of_all_rows(matrices, *commonest)


class Cost(Formula):
    """The cost of the errors of a model with two classes. It is undefined if it has no bound."""

    def applies_to(self, matrices: Matrices) -> bool:
        return matrices.policy.costs is not None

    def bounded(self, matrices: Matrices) -> Bounded:
        costs = matrices.policy.costs
        assert costs is not None
        by_row, by_amount = (
            [(cells.fp[..., 1], cells.fn[..., 1]) for cells in (m.weighted_cells, *m.corners)]
            for m in (matrices, matrices.by_amount)
        )
        so_far, *extremes = (costs.of(*pair) for pair in zip(by_row, by_amount, strict=True))
        errors = matrices.counted_cells.total(("fp", "fn"))[..., 1]
        found = np.array([so_far, np.min(extremes, axis=0), np.max(extremes, axis=0)])
        for predicted, price in ((1, costs.false_positive), (0, costs.false_negative)):
            sizes = matrices.by_amount if price == "amount" else matrices
            if price:
                found = np.where(sizes.is_unbounded[..., predicted], np.nan, found)
        so_far, low, high = found
        return Bounded(so_far, low, high, errors)

    def interval(self, matrices: Matrices) -> Interval:
        costs, errors = matrices.policy.costs, []
        assert costs is not None
        for cell, price in (("fp", costs.false_positive), ("fn", costs.false_negative)):
            source, each = (matrices.by_amount, 1) if price == "amount" else (matrices, price)
            total, squares, heaviest = (x[..., 1] for x in WeightedRows.of(source, (cell,)))
            errors.append((total * each, squares * each**2, heaviest * each))
        total, squares, heaviest = np.swapaxes(errors, 0, 1)
        return of_a_total(WeightedRows(total.sum(0), squares.sum(0), heaviest.max(0)))


@dataclass(frozen=True)
class Average(Formula):
    """A ratio averaged over classes, or over a multilabel model's tags, as by `average=`."""

    kind: Literal["macro", "micro", "weighted"]
    ratio: Ratio

    def applies_to(self, matrices: Matrices) -> bool:
        return self.kind == "micro" or not matrices.policy.multilabel or bool(matrices.by_tag)

    def bounded(self, matrices: Matrices) -> Bounded:
        """Computes the average so far, with bounds that always hold but may not be reachable.

        The weight that could yet go to any member, and that of members that may yet become defined,
        counts once as scoring 0 and once as scoring 1.
        """
        if self._is_accuracy(matrices):
            return Accuracy().bounded(matrices)
        if self.kind == "micro":
            return Bounded(*(x[..., 1] for x in self.ratio.bounded(matrices)))
        source, members = _members(matrices)
        each = Bounded(*(x[..., members] for x in self.ratio.bounded(source)))
        weights = certain = np.ones_like(each.so_far)
        unplaced: Floats | float = 0
        if self.kind == "weighted":
            weights, certain = (m.sum(-1)[..., members] for m in (source.weighted, source.certain))
            unplaced = source.open.sum((-2, -1) if matrices.by_tag else -1)
        defined, possible = ~np.isnan(each.so_far), ~np.isnan(each.low)
        loose = unplaced * possible.any(-1) + (certain * (possible & ~defined)).sum(-1)
        firm = certain * defined
        total = firm.sum(-1) + loose
        return Bounded(
            so_far=average(each.so_far, weights),
            low=divide(np.nansum(firm * each.low, -1), total),
            high=divide(np.nansum(firm * each.high, -1) + loose, total),
            support=matrices.rows,
        )

    def interval(self, matrices: Matrices) -> Interval:
        """Gives the 95% interval. For a macro or weighted average, it averages the members' limits.

        That treats the members' errors as moving together, which errs wide.
        """
        if self._is_accuracy(matrices):
            return Accuracy().interval(matrices)
        if self.kind == "micro":
            return Interval(*(x[..., 1] for x in self.ratio.interval(matrices)))
        source, members = _members(matrices)
        low, high = (x[..., members] for x in self.ratio.interval(source))
        if self.kind == "macro":
            return Interval(average(low), average(high))
        # The members' weights are uncertain too, which matters as far as their values differ.
        cells = source.weighted_cells
        rate, (least, most) = BASE_RATE.of(cells), BASE_RATE.interval(source)
        sway = np.maximum(most - rate, rate - least) * cells.total(Quadrants._fields)
        values, weights, sway = (
            x[..., members] for x in (self.ratio.of(cells), cells.tp + cells.fn, sway)
        )
        lever = values - average(values, weights)[..., None]
        reach = divide(np.sqrt(np.nansum((lever * sway) ** 2, -1)), weights.sum(-1))
        low, high = average(low, weights) - reach, average(high, weights) + reach
        return Interval(np.maximum(low, 0), np.minimum(high, 1))

    def _is_accuracy(self, matrices: Matrices) -> bool:
        """Says whether this average equals accuracy, whose bounds are tighter.

        With one class to a row, the micro averages and weighted recall do.
        """
        same = self.kind == "micro" or (self.kind, self.ratio) == ("weighted", RECALL)
        return same and not matrices.policy.multilabel


class OneVsRestBalancedAccuracy(Formula):
    """The mean of recall and specificity, for each class against the rest."""

    def bounded(self, matrices: Matrices) -> Bounded:
        sides = zip(RECALL.bounded(matrices), SPECIFICITY.bounded(matrices), strict=True)
        so_far, low, high, support = (a + b for a, b in sides)
        return Bounded(so_far / 2, low / 2, high / 2, support)

    def interval(self, matrices: Matrices) -> Interval:
        sides = [
            (r.of(matrices.weighted_cells), *r.interval(matrices)) for r in (RECALL, SPECIFICITY)
        ]
        return of_a_mean(*np.stack(sides, axis=-1))


class BalancedAccuracy(Formula):
    """The mean recall of the classes that occur. With only one it is undefined, as is MCC."""

    def bounded(self, matrices: Matrices) -> Bounded:
        each = RECALL.bounded(matrices)
        so_far, low, high, support = Average("macro", RECALL).bounded(matrices)
        occur, may_occur = ((~np.isnan(x)).sum(-1) > 1 for x in (each.so_far, each.low))
        low, high = np.where(may_occur, [low, high], np.nan)
        return Bounded(np.where(occur, so_far, np.nan), low, high, support)

    def interval(self, matrices: Matrices) -> Interval:
        return of_a_mean(RECALL.of(matrices.weighted_cells), *RECALL.interval(matrices))


def _members(matrices: Matrices) -> tuple[Matrices, int | slice]:
    """Gives what an average runs over: each tag's positive class, or else every class."""
    return (matrices.by_tag, 1) if matrices.by_tag else (matrices, slice(None))


def _share_of_all_rows(matrices: Matrices, so_far: Floats, certain: Floats) -> Bounded:
    """Bounds a share that each open row may or may not join."""
    open_rows = matrices.open.sum(-1)
    total = matrices.certain.sum((-2, -1)) + open_rows
    return Bounded(
        so_far=divide(so_far, matrices.weighted.sum((-2, -1))),
        low=divide(certain, total),
        high=divide(certain + open_rows, total),
        support=matrices.rows,
    )
