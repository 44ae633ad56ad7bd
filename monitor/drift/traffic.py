"""The seasonality of a model's traffic, and hours that have far more or less of it than usual."""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints, robust_spread, seasonal_factors
from monitor.labels.as_of import CountsAsOf

_WEEK = 7 * 24
_WEEKS, _FEWEST_WEEKS = 13, 3
_SPANS = (24, 3)  # in hours: the long one sees a mild peak, and the short one a rush begin
_FEWEST_ROWS = 5
_STANDARD_ERRORS = 3
_PRIOR_ROWS = 20  # shrink the factor of a thin hour or weekday toward 1


class Seasonality(NamedTuple):
    """Multiplicative seasonal factors of some count per unflagged row, as [24] and as [7]."""

    by_hour: Floats
    by_weekday: Floats

    @classmethod
    def of(
        cls,
        observed: CountsAsOf,
        k: int,
        days: Ints,
        outcomes: list[int],
        reviewed: Floats | None = None,
    ) -> "Seasonality":
        """Measures, on whole `days`, the seasonality of class `k`'s verdicts with these outcomes.

        `reviewed` is the share of them that got a label on each day, if that varies.
        """
        cube = observed.cube
        hours = np.minimum(cube.first_hour[days, None] + np.arange(24), len(cube.day_of_hour) - 1)
        counts = cube.hourly_verdicts[k][:, hours][outcomes].sum(axis=0)  # [day, hour]
        rows = cube.hourly[..., hours].sum(axis=1)
        due = (rows.sum(axis=0) - rows[k]) * (1 if reviewed is None else reviewed[days, None])
        due = due * counts.sum() / max(due.sum(), 1)
        return cls(
            seasonal_factors(np.arange(24), counts.sum(0), due.sum(0), prior=_PRIOR_ROWS),
            seasonal_factors(days % 7, counts.sum(1), due.sum(1), prior=_PRIOR_ROWS, seasons=7),
        )

    def of_days(self, days: Ints) -> Floats:
        return self.by_weekday[days % 7]

    def of_hours(self, observed: CountsAsOf, first_day: int) -> Floats:
        hours = observed.hours_from(first_day)
        by_hour: Floats = self.by_hour[observed.cube.hour_of_day[hours] % 24]
        return by_hour * self.of_days(observed.cube.day_of_hour[hours])


def against_usual(rows: Floats) -> tuple[Floats, Floats]:
    """Gives the factors by which each hour's `rows` are clearly above, and below, the usual.

    Both are 1 for an ordinary hour. The usual is the median for that time of the week, over the
    last 13 weeks. Here the last three hours have twice the traffic:

    >>> above, _ = against_usual(np.append(np.full(1000, 100), [200, 200, 200]))
    >>> above[-5:].round(1)
    array([1. , 1. , 1.3, 1.7, 2. ])
    """
    above, below = np.ones((2, len(rows)))
    weeks = min(_WEEKS, len(rows) // _WEEK)
    if weeks < _FEWEST_WEEKS:
        return above, below
    total = rows.cumsum()
    spread = 0.0  # measured on the long span, if that shows any
    for span in _SPANS:
        recent = total - np.append(np.zeros(span), total[:-span])
        usual = np.sort(recent[-weeks * _WEEK :].reshape(weeks, _WEEK), axis=0)[weeks // 2]
        usual = usual[(np.arange(len(rows)) - len(rows)) % _WEEK]
        known = (usual >= _FEWEST_ROWS) & (np.arange(len(rows)) >= span)
        if not known.any():
            continue
        change = np.log((recent + 1) / (usual + 1)) * known
        spread = spread or robust_spread(change[known][-weeks * _WEEK :])
        change *= abs(change) > _STANDARD_ERRORS * np.sqrt(spread**2 + 1 / (usual + 1))
        above = np.maximum(above, np.exp(change))
        below = np.maximum(below, np.exp(-change))
    return above, below
