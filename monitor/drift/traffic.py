"""The weekly rhythm of a model's traffic, and hours that have far more or less of it than usual."""

from typing import NamedTuple

import numpy as np

from monitor.core.arrays import Floats, Ints, robust_spread
from monitor.labels.as_of import CountsAsOf

_WEEK = 7 * 24
_WEEKS, _FEWEST_WEEKS = 13, 3
_SPANS = (3, 24)  # in hours: the short one sees a rush begin, and the long one a mild peak
_FEWEST_ROWS = 5
_STANDARD_ERRORS = 3
_IMAGINARY_ROWS = 20  # pull the factor of a thin hour or weekday toward 1


class Rhythm(NamedTuple):
    """The factors by which some count per unflagged row varies over the day and over the week."""

    by_hour: Floats
    by_weekday: Floats

    @classmethod
    def of(
        cls,
        observed: CountsAsOf,
        k: int,
        days: Ints,
        outcomes: list[int],
        seen: Floats | None = None,
    ) -> "Rhythm":
        """Measures, on whole `days`, the rhythm of class `k`'s verdicts with these outcomes.

        `seen` is the share of them that got a label on each day, if that varies.
        """
        cube = observed.cube
        hours = np.minimum(cube.first_hour[days, None] + np.arange(24), len(cube.day_of_hour) - 1)
        counts = cube.hourly_verdicts[k][:, hours][outcomes].sum(axis=0)
        rows = cube.hourly[..., hours].sum(axis=1)
        due = (rows.sum(axis=0) - rows[k]) * (1 if seen is None else seen[days, None])
        due = due * counts.sum() / max(due.sum(), 1)
        by_hour = (counts.sum(0) + _IMAGINARY_ROWS) / (due.sum(0) + _IMAGINARY_ROWS)
        found, expected = (np.bincount(days % 7, x.sum(1), 7) for x in (counts, due))
        return cls(by_hour, (found + _IMAGINARY_ROWS) / (expected + _IMAGINARY_ROWS))

    def of_days(self, days: Ints) -> Floats:
        return self.by_weekday[days % 7]

    def of_hours(self, observed: CountsAsOf, first_day: int) -> Floats:
        cube, hours = observed.cube, observed.hours_from(first_day)
        by_hour: Floats = self.by_hour[cube.hour_of_day[hours] % 24]
        return by_hour * self.of_days(cube.day_of_hour[hours])


def against_usual(rows: Floats) -> tuple[Floats, Floats]:
    """Gives the factors by which each hour's traffic is clearly above, and below, the usual.

    Both are 1 for an ordinary hour. The usual is the median for that time of the week, over the
    last 13 weeks of `rows`.
    """
    above, below = np.ones((2, len(rows)))
    weeks = min(_WEEKS, len(rows) // _WEEK)
    if weeks < _FEWEST_WEEKS:
        return above, below
    total, spread = rows.cumsum(), 0.0
    for span in reversed(_SPANS):
        recent = total - np.append(np.zeros(span), total[:-span])
        usual = np.sort(recent[-weeks * _WEEK :].reshape(weeks, _WEEK), axis=0)[weeks // 2]
        usual = usual[(np.arange(len(rows)) - len(rows)) % _WEEK]
        known = (usual >= _FEWEST_ROWS) & (np.arange(len(rows)) >= span)
        if not known.any():
            continue
        change = np.log((recent + 1) / (usual + 1)) * known
        spread = spread or robust_spread(change[known][-weeks * _WEEK :])
        change *= abs(change) > _STANDARD_ERRORS * np.sqrt(spread**2 + 1 / (usual + 1))
        above, below = np.maximum(above, np.exp(change)), np.maximum(below, np.exp(-change))
    return above, below
