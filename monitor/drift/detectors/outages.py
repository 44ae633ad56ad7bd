"""The detectors that page without labels, when a model flags nothing or nearly everything."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from monitor.core.alerts import Alert
from monitor.core.arrays import Floats, Ints
from monitor.core.calendar import DAY
from monitor.drift.cusum import Cusum, CusumParameters, Trials, binomial
from monitor.drift.detectors.base import Detector
from monitor.drift.reference import Baseline, Needs, Scope, Series

_EXPECTED_FLAGS = 20
_FLAGS_TO_RECOVER = 5
_SHARE_TO_RECOVER = 1 / 4  # of the expected flags; a thinner trickle is no recovery
_OLD_LULL = 8 * DAY  # a lull that ended longer ago than this is not judged again
_MOST_OUTAGES_A_YEAR = 4
# A model flags in spells if so many of its days with flags have under half the usual number.
_THIN_DAYS, _FEWEST_THIN_DAYS = 0.05, 3
_FLOOD_LIMIT = 14  # about one false page in a century of hours


@dataclass
class _Outage(Detector):
    needs = Needs(days=7, hits=_EXPECTED_FLAGS)

    @property
    def series(self) -> Series:
        observed = self.observed
        rows = observed.rows + observed.cube.undecided_daily[: observed.today + 1]
        return Series(observed.outcomes(self.k).flagged, rows, np.ones(len(rows), dtype=bool))

    def _hours(self, first_day: int) -> tuple[Ints, Ints, Trials]:
        """Gives the hours from a day on: their edges, their days counted from it, their flags."""
        cube, hours = self.observed.cube, self.observed.hours_from(first_day)
        flagged, rows = cube.hourly[self.k, :, hours].sum(0), self.observed.hourly_rows(first_day)
        trials = Trials(flagged, rows - flagged, 0 * rows, 0 * rows)
        return cube.hours[hours.start : hours.stop + 1], cube.day_of_hour[hours] - first_day, trials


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
        edges, day, trials = self._hours(scope.first_day)
        rate, rows, dry = baseline.rate[day], trials.hits + trials.misses, trials.hits == 0
        expected, lull = rows * np.nan_to_num(rate), self._longest_earlier_lull()
        limit = np.fmax(_EXPECTED_FLAGS, 2 * lull[len(lull) - len(rows) :] * rate)
        # An old lull is not judged again, by what has been learnt since.
        old = edges[1:] <= edges[1:][~dry & (edges[1:] < self.observed.now - _OLD_LULL)].max(
            initial=0
        )
        worse = np.where(dry & ~old, expected / limit, -1)
        better = (trials.hits - expected * _SHARE_TO_RECOVER) / _FLAGS_TO_RECOVER
        return {"reference": Cusum(edges, trials, rate, worse, better)}

    def _longest_earlier_lull(self) -> Floats:
        """Gives, for each hour of the history, the most rows in a run with no flags that has ended.

        Lulls that paged are taken for outages, and do not count, unless they are the model's way.
        """
        edges, _, (flagged, unflagged, *_) = self._hours(0)
        dry = flagged == 0
        total = (unflagged * dry).cumsum()
        lull = total - np.maximum.accumulate(total * ~dry)
        for outage in [] if self._flags_in_spells() else self.alerts:
            lull[(edges[1:] > outage.began) & (edges[1:] <= (outage.ended or math.inf))] = 0
        return np.maximum.accumulate(np.maximum.accumulate(lull) * ~dry)

    def _flags_in_spells(self) -> bool:
        """Says whether lulls are a habit: they page often, or other days have few flags too."""
        observed, (flagged, rows, _) = self.observed, self.series
        if sum(a.crossed > observed.now - 365 * DAY for a in self.alerts) > _MOST_OUTAGES_A_YEAR:
            return True
        days = ~Scope(0, 0, None, self.alerts).abnormal(observed) & (rows > 0)
        days[observed.today] = False
        if not days.any():
            return False
        expected = rows[days] * flagged[days].sum() / max(rows[days & (flagged > 0)].sum(), 1)
        # A day with no flag at all may be part of an outage that has yet to be found.
        few = np.minimum(expected / 2, expected - 2 * np.sqrt(expected))
        thin = (flagged[days] > 0) & (flagged[days] < few)
        return bool(thin.sum() >= max(_FEWEST_THIN_DAYS, _THIN_DAYS * (flagged[days] > 0).sum()))


@dataclass
class FlagsFlooding(_Outage):
    needs = Needs(days=7)

    def charts(self, scope: Scope, baseline: Baseline) -> dict[str, Cusum]:
        if not baseline.ready:
            return {}
        edges, day, trials = self._hours(scope.first_day)
        unflagged = 1 - baseline.rate
        test = CusumParameters(
            1 - unflagged / 2,
            1 - unflagged / 20,
            _FLOOD_LIMIT * baseline.dispersion,
            np.ones_like(unflagged),
        )
        chart = binomial(edges, trials, baseline.rate[day], test.pick(day))
        # One customer who keeps trying is no flood.
        once = trials._replace(hits=self.observed.hourly_verdicts(self.k, scope.first_day).total)
        worse = binomial(edges, once, chart.baseline, test.pick(day)).worse
        return {"reference": replace(chart, worse=worse)}
