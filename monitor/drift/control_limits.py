"""Is one week's figure unusual? For a reader's attention; no alert rests on this."""

import math
from dataclasses import dataclass

import numpy as np

from monitor.core.arrays import Ints
from monitor.drift import reviews
from monitor.drift.as_of import CountsAsOf
from monitor.drift.reference import Series
from monitor.metrics.catalogue import METRICS

_STANDARD_ERRORS = 3  # a report has several figures, and comes 52 times a year
_FEWEST_ROWS = 50


@dataclass(frozen=True)
class ControlLimits:
    value: float
    margin: float
    """How far from it a span of this size may fall, by chance and day-to-day noise."""

    def side_of(self, low: float, high: float) -> int:
        """1 or -1 if a figure within these bounds is clearly above or below, else 0."""
        return (low > self.value + self.margin) - (high < self.value - self.margin)


def daily_series(observed: CountsAsOf, k: int) -> dict[str, Series]:
    flags, outcomes = observed.daily_flags(k), observed.outcomes(k)
    positives = outcomes.hits + outcomes.misses
    return {
        "precision": Series(flags.right, flags.right + flags.wrong, reviews.settled(flags)),
        "recall": Series(outcomes.hits, positives, outcomes.settled),
        "base_rate": Series(positives, outcomes.rows, outcomes.settled),
        "flag_rate": Series(outcomes.flagged, outcomes.rows, np.ones(len(positives), dtype=bool)),
    }


def usual(name: str, series: Series, normal: Ints, during: Ints) -> ControlLimits | None:
    hits, rows = series.hits[normal], series.rows[normal]
    if len(normal) < 2 or rows.sum() < _FEWEST_ROWS:
        return None
    rate = (hits.sum() + 0.5) / (rows.sum() + 1)
    pearson = ((hits - rows * rate) ** 2 / (rows * rate * (1 - rate))).sum()
    noise = max(1, pearson / (len(normal) - 1))
    size = max(1, series.rows[during].sum())
    error = math.sqrt(noise * rate * (1 - rate) * (1 / size + 1 / rows.sum()))
    trivial = 0.1 * rate if METRICS[name].relative else METRICS[name].tolerance()
    # The half row is for skew: one miss where none was due is many standard errors, and no news.
    margin = np.maximum(_STANDARD_ERRORS * error + 0.5 / size, trivial)
    return ControlLimits(float(hits.sum() / rows.sum()), float(margin))
