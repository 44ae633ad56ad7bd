"""A model's stored scores, as histograms and as the metrics that come from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

import numpy as np

from monitor.analysis.history import History
from monitor.analysis.labelling.weighting import sums_of
from monitor.config.fingerprint import scoring_of
from monitor.core.arrays import Bools, Floats
from monitor.core.labels import LabelPolicy
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricColumn, MetricKey, MetricTable
from monitor.metrics.histogram import Groups, Histogram, look_like_confidences
from monitor.metrics.matrix import average


@dataclass(frozen=True)
class Scores:
    """The stored scores of one version, or else of all that are not shadows.

    Each day is read at most once.
    """

    history: History
    version: str | None = None
    end: date = date.max
    """The first day to leave out, as a report on a past week must know no later day."""
    _read: dict[date, dict[str, Groups]] = field(default_factory=dict)
    _histograms: dict[object, Histogram | None] = field(default_factory=dict)

    @cached_property
    def policy(self) -> LabelPolicy:
        return self.history.model.policy_for(self.version)

    @cached_property
    def days(self) -> list[date]:
        """Lists the days before `end` whose scores were counted as the config has them.

        A held day may have been counted from another column, or on another scale.
        """
        stored, current = self.history.days, scoring_of(self.history.model)
        alike = {s for s in {day.settings for day in stored.values()} if s.scoring == current}
        days = sorted(self.history.rows(version=self.version)["day"].unique())
        return [day for day in days if day < self.end and stored[day].settings in alike]

    def groups(self, days: Collection[date], of_class: str) -> Groups | None:
        self._load(days)
        parts = [self._read[day][of_class] for day in days if of_class in self._read[day]]
        return Groups(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def histogram(self, days: Collection[date], of_class: str) -> Histogram | None:
        if (key := (of_class, frozenset(days))) not in self._histograms:
            groups, k = self.groups(days, of_class), self.policy.classes.index(of_class)
            labelling = self.history.weighting.labelling
            by_score = labelling.by_score if labelling and not self.policy.binary else ()
            found = groups and Histogram.of(groups, k, self.policy, by_score)
            self._histograms[key] = found if found and found.rows.any() else None
        return self._histograms[key]

    def are_misread(self, days: Collection[date]) -> bool:
        """Says whether the latest scores, or those of `days`, are not what the config says."""
        model = self.history.model
        if any(found.of_scores for found in self.history.contradictions):
            return True
        groups = model.predictions.score_may_be_misread and self.groups(days, model.classes[1])
        top = model.predictions.top_score or 1
        return bool(
            groups
            and look_like_confidences(
                groups.decision, groups.n, groups.minimum, groups.maximum, top
            )
        )

    def metrics(self, windows: Sequence[Collection[date]], of_counts: MetricTable) -> MetricTable:
        """Computes the metrics that need scores, for windows that are given as their days.

        Each waits for its class's base rate, which `of_counts` has for the same windows, and while
        the scores look as if they were of another class.
        """
        model, top = self.history.model, self.history.model.predictions.top_score
        classes = [name for name in model.watched_classes if name in model.scored_classes]
        if not classes or not windows:
            return {}
        ways = {
            name: spec.from_scores
            for name, spec in METRICS.items()
            if spec.from_scores and (top or not spec.from_scores.needs_probabilities)
        }
        waiting = np.array([of_counts[MetricKey("base_rate", name)].waiting for name in classes]).T
        self._load([day for i in np.flatnonzero(~waiting.all(1)).tolist() for day in windows[i]])
        for i in np.flatnonzero(~waiting.all(1)).tolist():
            waiting[i] |= self.are_misread(windows[i])

        values, support = np.full((len(ways), *waiting.shape), np.nan), np.zeros(waiting.shape)
        for i, k in np.argwhere(~waiting):
            histogram = self.histogram(windows[i], classes[k])
            if histogram and histogram.weighted.any():
                values[:, i, k] = [way.compute(histogram, top or 1) for way in ways.values()]
                support[i, k] = histogram.counted.sum()

        table: MetricTable = {}
        for (name, way), by_class in zip(ways.items(), values, strict=True):
            low, high = METRICS[name].range
            column = _column(by_class, waiting, support, low, high)
            table |= {MetricKey(name, c): column.of_class(k) for k, c in enumerate(classes)}
            whole = average(by_class)
            if way.adds_up:
                whole, high = by_class.sum(1), high * len(classes)
            table[MetricKey(name)] = _column(whole, waiting.sum(1) > 0, support.max(1), low, high)
        return table

    def _load(self, days: Collection[date]) -> None:
        unread = set(days) - self._read.keys()
        self._read.update({day: {} for day in unread})
        if not unread or not (wanted := unread.intersection(self.days)):
            return
        history = self.history
        rows = history.as_one(history.scores(wanted), self.version)
        day, of_class = rows["day"].cat, rows["scored_class"].cat
        key = day.codes.to_numpy(np.int64) * len(of_class.categories) + of_class.codes.to_numpy()
        order = np.argsort(key, kind="stable")
        order = order[rows["decision"].to_numpy()[order] >= 0]
        columns = [rows[name].to_numpy()[order] for name in Groups._fields[:-1]]
        columns.append(sums_of(rows)[order])
        keys, starts = np.unique(key[order], return_index=True)
        dates, names = list(day.categories), list(of_class.categories)
        for code, start, end in zip(keys, starts, [*starts[1:], len(order)], strict=False):
            i, k = divmod(code, len(names))
            self._read[dates[i]][names[k]] = Groups(*(column[start:end] for column in columns))


def _column(
    value: Floats, waiting: Bools, support: Floats, low: float, high: float
) -> MetricColumn:
    """Wraps the values of a score metric as a column, which has no intervals.

    While the metric waits, its bounds are simply its whole range.
    """
    value, none = np.where(waiting, np.nan, value), np.full(value.shape, np.nan)
    bounds = np.where(waiting, low, value), np.where(waiting, high, value)
    return MetricColumn(value, waiting, *bounds, support, none, none)
