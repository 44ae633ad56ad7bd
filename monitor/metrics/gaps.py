"""The difference and the ratio of one rate in two separate groups of rows.

Their intervals are built from the two rates' own, by the method of variance estimates recovery
(MOVER): Newcombe (1998) for the difference, and Donner and Zou (2012) for the ratio. So they allow
for sampling weights as those do.
"""

import numpy as np

from monitor.core.arrays import divide
from monitor.metrics.compute import MetricColumn


def difference(own: MetricColumn, rest: MetricColumn) -> MetricColumn:
    a, b = own.value, rest.value
    down = np.hypot(a - own.interval_low, rest.interval_high - b)
    up = np.hypot(own.interval_high - a, b - rest.interval_low)
    low, high = own.low - rest.high, own.high - rest.low
    waiting = (own.waiting | rest.waiting) & ~np.isnan(low)
    return MetricColumn(a - b, waiting, low, high, own.support, a - b - down, a - b + up)


def ratio(own: MetricColumn, rest: MetricColumn) -> MetricColumn:
    """The ratio is undefined where the rest's rate is 0. A bound may be infinite."""
    a, b = own.value, np.where(rest.value > 0, rest.value, np.nan)
    a_low, a_high = (x * (2 * a - x) for x in (own.interval_low, own.interval_high))
    b_low, b_high = (x * (2 * b - x) for x in (rest.interval_low, rest.interval_high))
    least = divide(a_low, a * b + np.sqrt(((a * b) ** 2 - a_low * b_high).clip(min=0)))
    most = divide(a * b + np.sqrt(((a * b) ** 2 - a_high * b_low).clip(min=0)), b_low)
    low = divide(own.low, rest.high)
    high = np.where(rest.low > 0, divide(own.high, rest.low), np.inf)
    waiting = (own.waiting | rest.waiting) & ~np.isnan(low)
    return MetricColumn(a / b, waiting, low, high, own.support, np.where(a == 0, 0, least), most)
