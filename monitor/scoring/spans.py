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
    """Each figure from the newest span that settles it. Left out if it is undefined there."""
    found, wanted = {}, set(keys)
    step = max(16, _CELLS_AT_ONCE // cells.classes**2)
    # This ends: a span from before the first prediction is empty, and so has nothing to wait for.
    while wanted:
        lasts = range(last_slot - step + 1, last_slot + 1)
        figures = score(cells.per_span(length, lasts), rules)
        for key in [key for key in wanted if not figures[key].waiting.all()]:
            figure = figures[key]
            newest = np.flatnonzero(~figure.waiting)[-1]
            wanted.remove(key)
            if not np.isnan(figure.value[newest]):
                found[key] = Settled(figure.value[newest], figure.support[newest], lasts[newest])
        last_slot -= step
    return found
