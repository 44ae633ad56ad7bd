"""The search back through time for the newest span of hours or days that settles a metric."""

from collections.abc import Collection
from math import prod
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints
from monitor.core.counts import ConfusionCounts, SparseCounts
from monitor.core.labels import LabelPolicy
from monitor.metrics.compute import MetricKey, MetricTable, compute_metrics

_CELLS_AT_ONCE = 5000
_ROUNDING = 1e-11
_FEWEST_SPANS_AT_ONCE = 16


class Settled(NamedTuple):
    """A metric in the newest span that settles it, with an element of each array for each group."""

    value: Floats
    """The metric's value, or NaN if no span settles it or it is undefined in that span."""
    support: Floats
    last_window: Ints
    bounds: tuple[Floats, Floats]
    """Its bounds in the very newest span, whether or not that settles it."""


class Spans(NamedTuple):
    """Sliding spans of `length` windows each, for several groups at once.

    The newest window is numbered 0, the one before it -1, and so on.
    """

    cells: SparseCounts
    group: Ints
    """The group of each of the cells."""
    groups: int
    length: int
    policy: LabelPolicy
    groups_are_tags: bool = False
    """Whether the groups are a multilabel model's tags, which are measured together, as one."""

    def ending(self, lasts: range) -> ConfusionCounts:
        """Counts the spans whose last window is in `lasts`, as [group, span]."""
        used = (self.cells.window > lasts.start - self.length) & (self.cells.window < lasts.stop)
        cells, places = self.cells.pick(used), len(lasts) + 1
        # Only the few cells of the matrix that have rows at all are added up.
        empty = ConfusionCounts.zeros(0, cells.classes).counts.shape[1:]
        place = np.ravel_multi_index((cells.outcome, cells.predicted), empty, mode="wrap")
        series, cell = np.unique(self.group[used] * prod(empty) + place, return_inverse=True)
        came, went = (
            cell * places + np.clip(first_span - lasts.start, 0, len(lasts))
            for first_span in (cells.window, cells.window + self.length)
        )
        columns = [cells.n, *(() if cells.sums is None else cells.sums.T)]
        totals = np.zeros((len(columns), self.groups, len(lasts), prod(empty)))
        for total, column in zip(totals, columns, strict=True):
            if column.any():
                more, less = (
                    np.bincount(x, column, len(series) * places)
                    .reshape(-1, places)
                    .cumsum(1)[:, :-1]
                    for x in (came, went)
                )
                # What is left of a difference of equal sums is rounding, and is no row.
                within = np.where(more - less > _ROUNDING * more, more - less, 0)
                total[series // prod(empty), :, series % prod(empty)] = within
        counts, *sums = dense = totals.reshape(*totals.shape[:-1], *empty)
        return ConfusionCounts(
            counts.astype(np.int64), np.moveaxis(dense[1:], 0, -1) if sums else None
        )

    def _metrics(self, lasts: range, names: Collection[str]) -> tuple[ConfusionCounts, MetricTable]:
        counts, by_tag = self.ending(lasts), None
        if self.groups_are_tags:
            by_tag = counts.map(lambda x: x.swapaxes(0, 1)[None])
            counts = counts.map(lambda x: x.sum(0, keepdims=True))
        return counts, compute_metrics(counts, self.policy, names, by_tag=by_tag)

    def newest_settled(self, keys: Collection[MetricKey]) -> dict[MetricKey, Settled]:
        """Finds each metric in the newest span that settles it, for each group.

        It passes over earlier spans that are empty, as a quiet weekend settles nothing. Metrics
        that do not apply to the model are left out.
        """
        # Most metrics need only the newest span, so that is tried alone.
        lasts = range(1)
        counts, table = self._metrics(lasts, {key.name for key in keys})
        found = {}
        for key in filter(table.__contains__, keys):
            value, support = np.full((2, len(counts.predictions)), np.nan)
            bounds = table[key].low[:, 0], table[key].high[:, 0]
            found[key] = Settled(value, support, np.zeros(len(value), np.int64), bounds)
        wanted = {key: np.ones(len(counts.predictions), dtype=bool) for key in found}
        at_once = _CELLS_AT_ONCE // self.cells.classes**2 // max(1, self.groups)
        step, oldest = max(_FEWEST_SPANS_AT_ONCE, at_once), self.cells.window.min(initial=0)
        while True:
            has_rows = (counts.predictions > 0) | (0 in lasts)
            for key, is_wanted in wanted.items():
                column, settled = table[key], found[key]
                usable = has_rows & ~column.waiting & is_wanted[:, None]
                done = np.flatnonzero(usable.any(axis=1))
                newest = len(lasts) - 1 - usable[done, ::-1].argmax(axis=1)
                settled.value[done] = column.value[done, newest]
                settled.support[done] = column.support[done, newest]
                settled.last_window[done] = lasts.start + newest
                is_wanted[done] = False
            wanted = {key: is_wanted for key, is_wanted in wanted.items() if is_wanted.any()}
            lasts = range(max(lasts.start - step, oldest), lasts.start)
            if not (wanted and lasts):
                return found
            counts, table = self._metrics(lasts, {key.name for key in wanted})
