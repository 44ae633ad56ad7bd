"""Measures of how well scores can be read as probabilities.

Throughout, `top` is the score that means certainty, such as 1 or 100.
"""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats
from monitor.metrics.histogram import Histogram
from monitor.metrics.intervals import Interval, wilson

_BANDS = 10


class Reliability(NamedTuple):
    """A reliability diagram, with an element for each tenth of the probability scale with rows."""

    rows: Floats
    promised: Floats
    """The mean score in each band, as a probability."""
    observed: Floats
    """The share of positives in each band."""
    interval: Interval

    @property
    def mean_score(self) -> float:
        return float(np.average(self.promised, weights=self.rows))

    @property
    def error(self) -> float:
        """Gives the expected calibration error."""
        return float(np.average(abs(self.observed - self.promised), weights=self.rows))


def brier(histogram: Histogram, top: float) -> float:
    """Computes the Brier score, exactly, as each bin keeps the sums of its scores and squares."""
    errors = (
        histogram.squares.sum() / top**2
        - 2 * histogram.total[1].sum() / top
        + histogram.weighted[1].sum()
    )
    return max(0.0, float(errors / histogram.weighted.sum()))


def calibration_error(histogram: Histogram, top: float) -> float:
    return reliability(histogram, top).error


def reliability(histogram: Histogram, top: float) -> Reliability:
    middle = (histogram.minimum + histogram.maximum) / 2
    band = np.minimum(middle / top * _BANDS + 1e-9, _BANDS - 1).astype(int)
    used = np.bincount(band, histogram.weighted.sum(0)) > 0

    def by_band(values: Floats) -> Floats:
        return np.asarray(np.bincount(band, values)[used], dtype=float)

    rows = by_band(histogram.weighted.sum(0))
    observed = by_band(histogram.weighted[1]) / rows
    effective_rows = rows**2 / by_band(histogram.squared_weights.sum(0))
    promised = by_band(histogram.total.sum(0)) / rows / top
    return Reliability(rows, promised, observed, wilson(observed, effective_rows))
