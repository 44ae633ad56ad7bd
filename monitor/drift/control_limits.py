"""Control limits that say whether a window's rate is unusual. No alert rests on them."""

import math
from dataclasses import dataclass

from monitor.drift.reference import Reference
from monitor.metrics.catalogue import MetricSpec

_STANDARD_ERRORS = 3  # a report has several metrics, and comes 52 times a year
_TRIVIAL_SHARE = 0.1  # of a rate that is too small for a change in points to mean anything


@dataclass(frozen=True)
class ControlLimits:
    """The usual value of a rate, and how far chance and day-to-day noise may move it."""

    value: float
    margin: float

    @property
    def range(self) -> tuple[float, float]:
        return max(self.value - self.margin, 0), min(self.value + self.margin, 1)

    def side_of(self, low: float, high: float) -> int:
        """Gives 1 or -1 if a rate within these bounds is clearly above or below, and else 0."""
        return (low > self.value + self.margin) - (high < self.value - self.margin)


def control_limits(metric: MetricSpec, reference: Reference, rows: float) -> ControlLimits:
    """Sets the limits for a span in which the rate is a share of so many rows."""
    rate, rows = reference.rate, max(1.0, float(rows))
    variance = reference.dispersion * rate * (1 - rate) * (1 / rows + 1 / reference.rows)
    trivial = _TRIVIAL_SHARE * rate if metric.relative else float(metric.tolerance())
    # The half row is for skew: one miss where none was due is many standard errors, and no news.
    return ControlLimits(rate, max(_STANDARD_ERRORS * math.sqrt(variance) + 0.5 / rows, trivial))
