"""The detectors that page without labels, when a model flags nothing or nearly everything."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monitor.core.alerts import Alert
from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import DAY
from monitor.drift.cusum import Cusum, CusumParameters, Trials, binomial
from monitor.drift.detectors.base import Detector
from monitor.drift.reference import Baseline, Needs, Scope, Series

_EXPECTED_FLAGS = 20
_FLAGS_TO_RECOVER = 5
_SHARE_TO_RECOVER = 1 / 4  # of the expected flags; a thinner trickle is no recovery
_OLD_LULL = 8 * DAY  # a lull that ended longer ago than this is not judged again
_MOST_OUTAGES_A_YEAR = 4
_FLOOD_LIMIT = 14  # about one false page in a century of hours


@dataclass
class _Outage(Detector):
    needs = Needs(days=7, hits=_EXPECTED_FLAGS)

    @cached_property
    def series(self) -> Series:
        observed = self.observed
        rows = observed.rows + observed.cube.undecided_daily[: observed.today + 1]
        return Series(observed.daily_flags(self.k).total, rows, np.ones(len(rows), dtype=bool))

    def _hours(self, scope: Scope) -> tuple[Ints, Ints, Trials]:
        """Gives the edges of the scope's hours, their days within the scope, and their flags."""
        hours = self.observed.hourly_flags(self.k, scope.first_day)
        flagged, rows = hours.total, self.observed.hourly_rows(scope.first_day)
        trials = Trials(flagged, rows - flagged, 0 * rows, 0 * rows)
        return hours.edges, hours.day - scope.first_day, trials


@dataclass
class FlagsStopped(_Outage):
    def abnormal(self) -> Iterable[Alert]:
        """Gives the alerts whose days stay out of the reference: the open one, and any floods.

        Ended lulls belong in the rate, or a model that flags in bursts would seem busier.
        """
        floods = self.subject._replace(alert="FlagsFlooding", direction="up")
        return [*filter(None, [self.open_alert]), *self.context.alerts.get(floods, [])]

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        if not baseline.ready:
            return {}
        edges, day, trials = self._hours(scope)
        rate, rows, dry = baseline.rate[day], trials.hits + trials.misses, trials.hits == 0
        # Lulls that paged are taken for outages, until there are so many that it is a habit.
        paged = [alert for alert in self.alerts if alert.crossed > self.observed.now - 365 * DAY]
        outages = paged if len(paged) <= _MOST_OUTAGES_A_YEAR else []
        expected, lull = (
            rows * np.nan_to_num(rate),
            _longest_earlier_lull(edges, rows, dry, outages),
        )
        limit = np.fmax(_EXPECTED_FLAGS, 2 * lull * rate)
        # An old lull is not judged again once the lulls before it have left the horizon.
        old = edges[1:] <= edges[1:][~dry & (edges[1:] < self.observed.now - _OLD_LULL)].max(
            initial=0
        )
        worse = np.where(dry & ~old, expected / limit, -1)
        better = (trials.hits - expected * _SHARE_TO_RECOVER) / _FLAGS_TO_RECOVER
        return {"reference": Cusum(edges, trials, rate, worse, better)}


def _longest_earlier_lull(edges: Ints, rows: Floats, dry: Bools, outages: list[Alert]) -> Floats:
    """Gives, for each hour, the most rows in any run of hours with no flags that has ended by then.

    Some models flag in bursts, so such lulls can be normal. Those of `outages` do not count.
    """
    total = (rows * dry).cumsum()
    lull = total - np.maximum.accumulate(total * ~dry)
    for outage in outages:
        lull[(edges[1:] > outage.began) & (edges[1:] <= (outage.ended or math.inf))] = 0
    return np.maximum.accumulate(np.maximum.accumulate(lull) * ~dry)


@dataclass
class FlagsFlooding(_Outage):
    needs = Needs(days=7)

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        if not baseline.ready:
            return {}
        edges, day, trials = self._hours(scope)
        unflagged = 1 - baseline.rate
        test = CusumParameters(
            1 - unflagged / 2, 1 - unflagged / 20, _FLOOD_LIMIT * baseline.dispersion
        )
        return {"reference": binomial(edges, trials, baseline.rate[day], test.pick(day))}
