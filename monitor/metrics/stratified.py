"""Post-stratified confusion matrices: each stratum's labels stand for that stratum's rows alone.

A week has 400 reviewed flags of which 120 are right, and 500 declines. Of those, 20 were let
through as a holdout, and 18 were charged back. Precision is then (120 + 500 * 18 / 20) / 900.

A stratum may happen to have no sampled row in a short window. It then gets its usual outcomes,
which count as one label, so that the interval allows for nearly any. Rows that no label can ever
speak for stay open, unless the config says what to `assume` of them.

An interval is that which the figure would have were every row labelled, widened by the Wilson
interval of each sampled stratum. They are joined by the method of variance estimates recovery
(MOVER) of Zou and Donner (2008), which keeps the skew of a stratum with few positives.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from propcache import cached_property

from monitor.core.arrays import Bools, Floats, Ints, divide
from monitor.core.counts import ConfusionCounts, Strata
from monitor.core.labels import LabelPolicy
from monitor.metrics.intervals import Interval, WeightedRows, least_total, weighted_wilson
from monitor.metrics.matrix import Matrices, Quadrants

_ROUNDING = 1e-9


def matrices_of(
    counts: ConfusionCounts, policy: LabelPolicy, by_tag: ConfusionCounts | None = None
) -> Matrices:
    """Gives the matrices of some counts, which are post-stratified if the counts have strata."""
    kind = StratifiedMatrices if counts.strata else Matrices
    return kind(counts, policy, matrices_of(by_tag, policy) if by_tag else None)


class _Side(NamedTuple):
    """Some cells of a matrix: the rows that were sampled, and all rows that those stand for."""

    sample: WeightedRows
    population: WeightedRows


@dataclass(frozen=True)
class StratifiedMatrices(Matrices):
    """Matrices that are the sums of those of their strata."""

    @cached_property
    def each(self) -> Matrices:
        """Gives the strata's own matrices, whose arrays have [..., stratum] for [...]."""
        counts = replace(self.counts, strata=None)
        return Matrices(counts, self.policy, None, self.measure, self.allows_for_sampling)

    @cached_property
    def decided(self) -> Floats:
        return np.asarray(self.each.decided.sum(-2))

    @cached_property
    def imputed(self) -> Floats:
        return np.asarray(self.each.imputed.sum(-2))

    @cached_property
    def imputed_share(self) -> Floats:
        sizes = self.each.sizes
        imputed, own = (self.each.as_matrix(x).sum(-3) for x in (sizes.imputed, sizes.own))
        return np.nan_to_num(divide(imputed, own))

    @cached_property
    def logged(self) -> Floats:
        return np.asarray(self.each.logged.sum(-3))

    @cached_property
    def weighted(self) -> Floats:
        return np.asarray((self.each.weighted + self._filled).sum(-3))

    @cached_property
    def sampled_cells(self) -> Floats:
        """Each stratum's matrix, with its usual outcomes where its sample missed the window."""
        return self.each.weighted + self._usual_cells

    @cached_property
    def squared_weights(self) -> Floats:
        return np.asarray((self._sample_squares + self._assumed_squares).sum(-3))

    @cached_property
    def typical_weights(self) -> Floats:
        return np.asarray((self._sample_weights * (self.each.decided > 0)).max(-2).clip(min=1e-30))

    @cached_property
    def certain(self) -> Floats:
        return np.asarray((self.each.certain + self._filled).sum(-3))

    @cached_property
    def open(self) -> Floats:
        return np.asarray(
            self._beyond_rounding(self.each.open - self._missed - self._assumed).sum(-2)
        )

    @property
    def _actions(self) -> tuple[str, ...]:
        return self._strata.actions

    @property
    def _is_unknown(self) -> Bools:
        unknown = self.each.unknown + self._unsampled - self._missed - self._assumed
        return np.asarray(self._beyond_rounding(unknown).any(-1))

    @property
    def assumed(self) -> Floats:
        return np.asarray(self._assumed.sum((-2, -1)))

    def weights_of(self, stratum: Ints, decision: Ints) -> Floats:
        return np.asarray(self.each.weights[stratum, decision])

    def stand_ins(self, stratum: Ints, decision: Ints, own: Floats, unknown: Floats) -> Floats:
        is_missed = (self._missed > 0)[stratum, decision]
        missed = (own - unknown) * is_missed
        has_no_sample = (self._unsampled > 0)[stratum, decision] & ~is_missed
        assumed = np.where(has_no_sample, own, unknown)
        usual = self._strata.usual[stratum, :, decision]
        return np.asarray(missed[:, None] * usual + assumed[:, None] * self._assumptions[stratum])

    def ratio_interval(self, successes: tuple[str, ...], failures: tuple[str, ...]) -> Interval:
        sample, population = self._quadrants
        in_full = self._in_full
        sides = (in_full.rows_in(cells) for cells in (successes, failures))
        ratio = _Ratio(*sides)
        for hit, miss in (("tp", "fp"), ("fn", "tn")):
            steps = (cells.count(hit) - cells.count(miss) for cells in (successes, failures))
            parts = (_Side(sample.rows_in((x,)), population.rows_in((x,))) for x in (hit, miss))
            ratio.widen(np.moveaxis(_reach(*parts), -2, 1), *steps)
        return ratio.interval

    def variance_of(self, influence: Floats, imaginary: Floats | Ints) -> float:
        """Adds what sampling does to the variance that fully labelled rows would have.

        A stratum's size is known, so sampling can only move rows between its true classes. Its
        sample gets one imaginary row too.
        """
        classes = len(self.policy.classes)
        in_full = self._in_full
        further = imaginary * in_full.weights**2 / classes
        variance = (influence**2 * (in_full.squares + further[..., None, :])).sum()

        weight = self._sample_weights[..., None, :]
        by_sampling = self._sample_squares - self._population_squares
        unsampled = divide(*(x.sum(-2, keepdims=True) for x in (by_sampling, self._sample_squares)))
        by_sampling = by_sampling + np.nan_to_num(unsampled) * weight**2 / classes
        cells = self.sampled_cells + weight / classes
        own = influence[..., None, :, :]
        mean = divide(*(x.sum(-2, keepdims=True) for x in (own * cells, cells)))
        return float(variance + (by_sampling * (own - np.nan_to_num(mean)) ** 2).sum())

    def accuracy_interval(self) -> Interval:
        sample, population = self._quadrants
        ratio = _Ratio(*(self._in_full.rows_in((x,)).combined() for x in ("tp", "fp")))
        parts = (_Side(sample.rows_in((x,)), population.rows_in((x,))) for x in ("tp", "fp"))
        reach = _reach(*(_Side(*(rows.combined() for rows in part)) for part in parts))
        ratio.widen(np.moveaxis(reach, -1, 1), 1, -1)
        return ratio.interval

    @property
    def _strata(self) -> Strata:
        assert self.counts.strata is not None
        return self.counts.strata

    @cached_property
    def _assumptions(self) -> Floats:
        """Gives the shares of the true classes as [stratum, class], or 0 where none is assumed."""
        shares = np.zeros(self._strata.usual.shape[:2])
        for i, action in enumerate(self._strata.actions):
            if (positives := self.policy.assume.get(action)) is not None:
                shares[i] = 1 - positives, positives
        return shares

    # The next arrays are [..., stratum, predicted class], or have the true class between those.

    @cached_property
    def _unsampled(self) -> Floats:
        """The rows that a sample would stand for, in a stratum that has none in this window."""
        each = self.each
        return self._beyond_rounding((each.decided - each.unknown) * (each.final_weights == 0))

    @cached_property
    def _missed(self) -> Floats:
        """Those of them that get their usual outcomes. A class with no label at all stays open."""
        class_has_labels = (self.each.final_weights > 0).any(-2, keepdims=True)
        return np.asarray(self._unsampled * self._strata.usual.any(-2) * class_has_labels)

    @cached_property
    def _assumed(self) -> Floats:
        for_good = self.each.never_labelled + self._unsampled - self._missed
        return np.asarray(for_good * self._assumptions.any(-1, keepdims=True))

    @cached_property
    def _usual_cells(self) -> Floats:
        return np.asarray(self._missed[..., None, :] * self._strata.usual)

    @cached_property
    def _assumed_cells(self) -> Floats:
        return np.asarray(self._assumed[..., None, :] * self._assumptions[..., None])

    @cached_property
    def _filled(self) -> Floats:
        return self._usual_cells + self._assumed_cells

    @cached_property
    def _sample_squares(self) -> Floats:
        return self.each.squared_weights + self._usual_cells * self._missed[..., None, :]

    @cached_property
    def _sample_weights(self) -> Floats:
        return np.where(self._missed > 0, self._missed, self.each.typical_weights)

    @cached_property
    def _assumed_squares(self) -> Floats:
        each = self.each
        size = np.nan_to_num(divide(each.sizes.variance_if_labelled.sum(-2), each.decided))
        return np.asarray(self._assumed_cells * size[..., None, :])

    @cached_property
    def _population_squares(self) -> Floats:
        """The variance of each cell, had every row of the stratum been labelled."""
        each = self.each
        squares = each.as_matrix(each.sizes.variance_if_labelled) * each.weights[..., None, :]
        return np.asarray(np.minimum(squares, each.squared_weights))

    @cached_property
    def _quadrants(self) -> tuple["_Cells", "_Cells"]:
        """Gives each stratum's sample, and the same cells as if all their rows had been in it."""
        cells = self.sampled_cells
        sample = _Cells(cells, self._sample_squares, self._sample_weights)
        return sample, _Cells.unsampled(cells, self._population_squares)

    @cached_property
    def _in_full(self) -> "_Cells":
        squares = (self._population_squares + self._assumed_squares).sum(-3)
        return _Cells.unsampled(self.weighted, squares)

    def _beyond_rounding(self, sizes: Floats) -> Floats:
        return np.where(sizes > _ROUNDING * self.each.decided, sizes, 0)


@dataclass(frozen=True)
class _Cells:
    """A weighted matrix, the variance of its cells, and the weight of a row of each column."""

    weighted: Floats
    squares: Floats
    weights: Floats

    @classmethod
    def unsampled(cls, weighted: Floats, squares: Floats) -> "_Cells":
        size = divide(squares.sum(-2), weighted.sum(-2))
        return cls(weighted, squares, np.where(size > 0, size, 1.0))

    def rows_in(self, cells: tuple[str, ...]) -> WeightedRows:
        return Quadrants.rows_in(cells, *self._quadrants)

    @cached_property
    def _quadrants(self) -> tuple[Quadrants, Quadrants, Quadrants]:
        return (
            Quadrants.of(self.weighted),
            Quadrants.of(self.squares),
            Quadrants.heaviest(self.weights),
        )


def _reach(hits: _Side, misses: _Side) -> Floats:
    """Gives how far sampling may have put the hits off, as [down or up, ...], with their signs.

    It is Wilson's interval with the finite population correction, so 0 if all rows were sampled.
    """
    total = hits.sample.total + misses.sample.total
    low, high = weighted_wilson(hits.sample, misses.sample)
    least = np.fmin(low * total, least_total(hits.sample))
    most = np.fmax(high * total, total - least_total(misses.sample))
    in_sample = hits.sample.squares + misses.sample.squares
    sampled = divide(hits.population.squares + misses.population.squares, in_sample)
    reach = (np.array([least, most]) - hits.sample.total) * np.sqrt((1 - sampled).clip(min=0))
    return np.asarray(np.nan_to_num(reach))


class _Ratio:
    """The interval of successes / (successes + failures), as sources of error are added to it."""

    def __init__(self, successes: WeightedRows, failures: WeightedRows) -> None:
        self._successes = successes.total
        self._rows = successes.total + failures.total
        self._value = divide(self._successes, self._rows)
        low, high = weighted_wilson(successes, failures)
        self._down = (self._value - low) ** 2
        self._up = (high - self._value) ** 2

    def widen(self, reach: Floats, to_successes: int, to_failures: int) -> None:
        """Adds errors, as [down or up, stratum, ...], and what one of them adds to each side."""
        rows = self._rows + reach * (to_successes + to_failures)
        change = np.nan_to_num(divide(self._successes + reach * to_successes, rows) - self._value)
        self._down = self._down + (change.min(0).clip(max=0) ** 2).sum(0)
        self._up = self._up + (change.max(0).clip(min=0) ** 2).sum(0)

    @property
    def interval(self) -> Interval:
        low, high = self._value - np.sqrt(self._down), self._value + np.sqrt(self._up)
        return Interval(np.maximum(low, 0), np.minimum(high, 1))
