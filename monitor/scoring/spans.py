"""Sliding a span back through time until a figure is settled in it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from monitor.scoring.figures import score
from monitor.scoring.matrix import Key
from monitor.scoring.tally import Cells, Rules

_CELLS_AT_ONCE = 8192


@dataclass(frozen=True)
class Settled:
    value: float
    support: float
    last_slot: int


def newest_settled(
    cells: Cells, length: int, last_slot: int, rules: Rules, keys: Iterable[Key]
) -> dict[Key, Settled]:
    """Each figure from the newest span that settles it. Left out if it is undefined there.

    Only the span that ends now may be empty: a quiet weekend is no answer for a figure that waits.
    """
    found, wanted = {}, set(keys)
    step = max(16, _CELLS_AT_ONCE // cells.classes**2)
    for last in range(last_slot, cells.slot.min(initial=last_slot) - 1, -step):
        lasts = range(last - step + 1, last + 1)
        tally = cells.per_span(length, lasts)
        figures, counts = score(tally, rules), (tally.predictions > 0) | np.equal(lasts, last_slot)
        for key in list(wanted):
            figure = figures[key]
            for newest in np.flatnonzero(counts & ~figure.waiting)[-1:]:
                wanted.remove(key)
                if not np.isnan(value := figure.value[newest]):
                    found[key] = Settled(value, figure.support[newest], lasts[newest])
        if not wanted:
            break
    return found
