"""Sliding a span back through time until a figure is settled in it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints
from monitor.core.counts import ConfusionCounts, SparseCounts
from monitor.core.labels import LabelPolicy
from monitor.metrics.compute import compute_metrics
from monitor.metrics.matrix import MetricKey

_CELLS_AT_ONCE = 8192


class Settled(NamedTuple):
    """By scope. The value is NaN where no span settles the figure, or it is undefined there."""

    value: Floats
    support: Floats
    last_slot: Ints


class Spans(NamedTuple):
    """Runs of `length` slots, for several scopes at once. Slot 0 is the newest."""

    cells: SparseCounts
    scope: Ints
    scopes: int
    length: int

    def ending(self, lasts: range) -> ConfusionCounts:
        """[scope, span], for the spans whose last slot is in `lasts`."""
        cells = self.cells
        used = (cells.slot > lasts.start - self.length) & (cells.slot < lasts.stop)
        scope, slot, outcome, predicted, n = (
            column[used]
            for column in (self.scope, cells.slot, cells.outcome, cells.predicted, cells.n)
        )
        steps = ConfusionCounts.zeros(self.scopes * (len(lasts) + 1), cells.classes).counts
        steps = steps.reshape(self.scopes, len(lasts) + 1, *steps.shape[1:])
        for first_span, sign in ((slot, 1), (slot + self.length, -1)):
            span = np.clip(first_span - lasts.start, 0, len(lasts))
            np.add.at(steps, (scope, span, outcome, predicted), sign * n)
        return ConfusionCounts(steps[:, :-1].cumsum(axis=1))

    def newest_settled(
        self, policy: LabelPolicy, keys: Iterable[MetricKey]
    ) -> dict[MetricKey, Settled]:
        """Only the newest span may be empty: a quiet weekend is no answer for a waiting figure."""
        each, unknown = np.arange(self.scopes), np.full(self.scopes, np.nan)
        found = {key: Settled(unknown.copy(), unknown.copy(), each * 0) for key in keys}
        wanted = {key: np.ones(self.scopes, dtype=bool) for key in found}
        step = max(16, _CELLS_AT_ONCE // self.cells.classes**2 // max(1, self.scopes))
        last, oldest = 0, self.cells.slot.min(initial=0)
        while last >= oldest and any(scopes.any() for scopes in wanted.values()):
            # Most figures need only the newest span, so that is tried alone.
            lasts = range(max(last - step + 1, oldest) if last else 0, last + 1)
            tally = self.ending(lasts)
            figures, counts = compute_metrics(tally, policy), (tally.predictions > 0) | (last == 0)
            for key, settled in found.items():
                usable = counts & ~figures[key].waiting & wanted[key][:, None]
                done = np.flatnonzero(usable.any(axis=1))
                newest = len(lasts) - 1 - usable[done, ::-1].argmax(axis=1)
                settled.value[done] = figures[key].value[done, newest]
                settled.support[done] = figures[key].support[done, newest]
                settled.last_slot[done] = lasts.start + newest
                wanted[key][done] = False
            last = lasts.start - 1
        return found
