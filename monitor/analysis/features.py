"""Which features have changed, from their stored histograms."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
from propcache import cached_property

from monitor.analysis.history import History
from monitor.core.alerts import Alert, in_force
from monitor.core.calendar import ALL_DAYS, HOUR, WEEK, DayRange, day_of
from monitor.core.features import FeatureChange, FeatureDrift

_REFERENCE_DAYS = 56  # whole weeks
_DAYS_OF_A_NEW_REFERENCE = 7
_NEARLY_WHOLE = 0.9
_MOST_CAUSES = 3


@dataclass(frozen=True)
class FeatureRanking:
    """A model's features on some days, with the most unusual first."""

    days: Sequence[date]
    features: list[FeatureDrift]
    is_partial: bool = False
    """Whether some of those days are not over, or lack much of their usual traffic."""

    @property
    def unusual(self) -> list[FeatureChange]:
        return self.unusual_since(date.min)

    def unusual_since(self, day: date) -> list[FeatureChange]:
        """Lists the unusual changes, but not of features that were unusual before this day."""
        news = (found for found in self.features if (found.since or day) >= day)
        return [found.change for found in news if found.change and found.is_unusual]


@dataclass(frozen=True)
class Features:
    """The comparison of a model's features on any days with the days before."""

    history: History
    _rankings: dict[tuple[date, ...], FeatureRanking] = field(default_factory=dict)

    def during(self, asked: DayRange = ALL_DAYS) -> FeatureRanking:
        """Ranks the features on a range of days.

        With no start it takes the last day, and the one before too if the last is not whole.
        """
        if not self.history.model.predictions.features:
            return FeatureRanking([], [])
        days = [day for day in self._seen.index if day in asked]
        if days and not asked.start:
            days = days[-1 if self._seen[days[-1]] == 1 else -2 :]
        if (key := tuple(days)) not in self._rankings:
            self._rankings[key] = self._ranked(days)
        return self._rankings[key]

    def with_likely_causes(self, alert: Alert) -> Alert:
        """Notes the features that were unusual when an alert fired, unless they had long been so.

        They stay as they are once it has ended, or a week has passed.
        """
        history = self.history
        zone = history.model.timezone
        now = history.last_pass.as_of
        began, crossed = day_of(alert.began, zone), day_of(alert.crossed - 1, zone)
        is_final = (alert.resolved_at or now) < now or history.today > crossed + WEEK
        if not history.model.predictions.features or (is_final and alert.features is not None):
            return alert
        start = max(began, crossed - WEEK)  # evidence may begin with a run of bad luck
        end = min(alert.days(zone).end or date.max, crossed + WEEK)
        found = self.during(DayRange(start, max(start + timedelta(days=1), end)))
        return replace(alert, features=found.unusual_since(began - WEEK)[:_MOST_CAUSES])

    def _ranked(self, days: list[date]) -> FeatureRanking:
        from monitor.drift.features import FeatureHistograms, compare  # it loads SciPy, slowly

        names = self.history.model.predictions.features
        if not days:
            return FeatureRanking(days, [FeatureDrift(name) for name in names])
        earlier, is_fixed = self._reference(days)
        dates = pd.Index(sorted([*earlier, *days]))
        window = dates.isin(days)
        rows = self.history.reader.summary("features", list(dates))
        day = dates.get_indexer(rows["day"].cat.categories)[rows["day"].cat.codes]
        sizes = self._days.loc[dates]
        # Kish's effective sample size of each day, over its number of rows.
        efficiency = (sizes["weight"] ** 2 / sizes["squared_weight"] / sizes["n"]).fillna(1)
        found = []
        for name in names:
            is_own = (rows["feature"] == name).to_numpy()
            own = rows[is_own]
            value, values = pd.factorize(own["value"])
            numbers = {x: own[x].to_numpy(float) for x in ("n", "weight", "mean", "spread")}
            counts = FeatureHistograms(
                len(dates),
                list(values),
                day[is_own],
                value,
                efficiency=efficiency.to_numpy(),
                **numbers,
            )
            # The features of a large day that is not over are counted a little behind its rows.
            counted = counts.logged / sizes["n"].to_numpy()
            seen = self._seen[dates].to_numpy() * np.where(counted > 0, counted.clip(max=1), 1)
            found.append(compare(name, counts, list(dates), seen, window, is_fixed=is_fixed))
        found.sort(key=lambda x: (-x.change.surprise if x.change else 1, -(x.psi or 0)))
        return FeatureRanking(days, found, bool((self._seen.reindex(days) < 1).any()))

    def _reference(self, days: list[date]) -> tuple[list[date], bool]:
        """Picks the days to compare with, and says whether the config has fixed them."""
        history = self.history
        model = self.history.model
        earlier = [day for day in self._seen.index if day < days[0]][-_REFERENCE_DAYS:]
        accepted = (x.since for x in in_force(history.acceptances, history.alerts) if not x.group)
        for since in sorted(accepted, reverse=True):
            after = [day for day in earlier if day > day_of(since, model.timezone)]
            if len(after) >= _DAYS_OF_A_NEW_REFERENCE:
                return after, False
        if period := model.reference:
            fixed = [d for d in self._seen.index if period.start <= d < min(period.end, days[0])]
            if len(fixed) >= _DAYS_OF_A_NEW_REFERENCE:
                return fixed, True
        return earlier, False

    @cached_property
    def _hours(self) -> pd.DataFrame:
        rows = self.history.summaries.live("cells")
        hours = rows.groupby(["day", "hour", "hour_of_day"])[["n", "weight", "squared_weight"]]
        return hours.sum().reset_index().astype({"day": object})

    @cached_property
    def _days(self) -> pd.DataFrame:
        return self._hours.groupby("day")[["n", "weight", "squared_weight"]].sum()

    @cached_property
    def _seen(self) -> pd.Series:
        """Says for each day with predictions how much of a usual day's traffic it has had.

        That is the share of all traffic that comes in the hours in which this day has rows. A day
        that has ended is also whole if it has the usual number of rows, or of hours with rows, as
        when a daily batch runs late.
        """
        hours = self._hours
        rows = self._days["n"]
        history = self.history
        now = history.last_pass.as_of
        profile = hours.groupby("hour_of_day")["n"].sum() / hours["n"].sum()
        elapsed = ((now - hours["hour"]) / HOUR).clip(1 / 60, 1)
        covered = (hours["hour_of_day"].map(profile) * elapsed).groupby(hours["day"]).sum()
        weekdays = [day.weekday() for day in rows.index]
        whole = covered
        for size in (rows, hours.groupby("day").size()):
            of_usual = size / size.groupby(weekdays).transform("median")
            whole = whole.clip(lower=of_usual.where(rows.index > rows.index.min(), 0))
        has_ended = np.array([history.days[day].ends_at <= now for day in rows.index], dtype=bool)
        return pd.Series(covered.mask(has_ended, whole.mask(whole >= _NEARLY_WHOLE, 1.0)))
