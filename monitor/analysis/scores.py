"""A model's stored scores, as histograms and as the metrics that come from them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from monitor.analysis.columns import batches
from monitor.analysis.history import History
from monitor.config import Model
from monitor.config.fingerprint import scoring_of
from monitor.core.alerts import Group
from monitor.core.arrays import Bools, Floats
from monitor.core.counts import ConfusionCounts
from monitor.core.labels import LabelPolicy
from monitor.core.summaries import (
    MOST_CLASSES_IN_FULL,
    MOST_STORED_COMBINATIONS,
    NOTHING,
    OTHER_VALUES,
)
from monitor.labels.weighting import sums_of
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import MetricColumn, MetricKey, MetricTable
from monitor.metrics.histogram import Distribution, Groups, Histogram, Ranges, look_like_confidences
from monitor.metrics.matrix import Matrices, average

_ROWS_AT_ONCE = 100_000  # weighting takes about 600 bytes for each
_ROWS_OF_A_CLASS_DAY = 600  # its bins, times the outcomes in each
_Rows = TypeVar("_Rows", Groups, Ranges)
_Read = dict[date, dict[str, dict[str, _Rows]]]
"""What has been read of each day, by segment value, which may be NOTHING, and by scored class."""


@dataclass(frozen=True)
class Scores:
    """The stored scores of one version, or else of all that are not shadows.

    With a `group`, they are those of one segment value.
    Each day is weighted at most once, and only if its labels are needed.
    """

    history: History
    version: str | None = None
    end: date = date.max
    """The first day to leave out, as a report on a past week must know no later day."""
    group: Group | None = None
    _groups: _Read[Groups] = field(default_factory=dict)
    _ranges: _Read[Ranges] = field(default_factory=dict)
    _values: frozenset[str] = frozenset()
    """The segment's values that share what is read. Those of all others are left unread."""
    _only_days: Collection[date] | None = None
    _histograms: dict[object, Histogram | None] = field(default_factory=dict)
    _matrices: dict[frozenset[date], Matrices] = field(default_factory=dict)

    @cached_property
    def policy(self) -> LabelPolicy:
        return self.history.model.policy_for(self.version)

    def by(
        self,
        segment: str,
        values: Iterable[str],
        days: Mapping[str, Collection[date]] | None = None,
    ) -> Iterator["Scores"]:
        """Gives the scores of each of a segment's values. They read each day once between them.

        `days` narrows each value to some of the days on which it has rows, and spares the search
        for those.
        """
        values = list(values)
        shared = Scores(self.history, self.version, self.end, _values=frozenset(values))
        for value in values:
            own = None if days is None else days[value]
            if self.history.model.is_the_version(segment):
                yield Scores(self.history, value, self.end, _only_days=own)
            else:
                group = Group(segment, value)
                yield replace(shared, group=group, _only_days=own, _histograms={}, _matrices={})

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Gives the counts of the same predictions, whether or not they have a score."""
        if not self.group:
            return self.history.rows(version=self.version)
        rows = self.history.rows(self.group.column, self.version)
        return rows[rows["value"] == self.group.value]

    def counts(self, days: Collection[date]) -> ConfusionCounts:
        return self.history.total(self.rows[self.rows["day"].isin(days)])

    @cached_property
    def days(self) -> list[date]:
        """Lists the days before `end` whose scores were counted as the config has them.

        A held day may have been counted from another column, or on another scale.
        """
        stored, current = self.history.days, scoring_of(self.history.model)
        days = sorted(self.rows["day"].unique() if self._only_days is None else self._only_days)
        alike = {s for s in {stored[day].settings for day in days} if s.scoring == current}
        return [day for day in days if day < self.end and stored[day].settings in alike]

    def ranges(self, days: Collection[date], of_class: str) -> Ranges | None:
        return self._read(Ranges, self._ranges, days, of_class)

    def groups(self, days: Collection[date], of_class: str) -> Groups | None:
        return self._read(Groups, self._groups, days, of_class)

    def distribution(self, days: Collection[date], of_class: str) -> Distribution | None:
        ranges = self.ranges(days, of_class)
        return Distribution.of(ranges) if ranges and ranges.weight.any() else None

    def histogram(self, days: Collection[date], of_class: str) -> Histogram | None:
        if (key := (of_class, frozenset(days))) not in self._histograms:
            groups = self.groups(days, of_class) if self.are_kept(days) else None
            k = self.policy.classes.index(of_class)
            labelling = self.history.weighting.labelling
            by_score = labelling.by_score if labelling and not self.policy.binary else ()
            found = groups and Histogram.of(groups, k, self._window(days, groups), by_score)
            self._histograms[key] = found if found and found.rows.any() else None
        return self._histograms[key]

    def are_misread(self, days: Collection[date]) -> bool:
        """Says whether the latest scores, or those of `days`, are not what the config says."""
        model = self.history.model
        if any(found.of_scores for found in self.history.contradictions):
            return True
        groups = model.predictions.score_may_be_misread and self.ranges(days, model.classes[1])
        top = model.predictions.top_score or 1
        return bool(
            groups
            and look_like_confidences(
                groups.decision, groups.n, groups.minimum, groups.maximum, top
            )
        )

    def metrics(self, windows: Sequence[Collection[date]], of_counts: MetricTable) -> MetricTable:
        """Gives `score_metrics` for windows of these scores, which are given as their days."""
        return score_metrics([(self, days) for days in windows], of_counts)

    def _window(self, days: Collection[date], groups: Groups) -> Matrices:
        """Gives the rows of these days as one window. Pooled groups do not tell their decisions."""
        if len(self.policy.classes) <= MOST_CLASSES_IN_FULL:
            return Matrices(groups.counts(self.policy), self.policy)
        if (key := frozenset(days)) not in self._matrices:
            self._matrices.clear()  # they are large, and windows are asked for one after another
            self._matrices[key] = Matrices(self.counts(key.intersection(self.days)), self.policy)
        return self._matrices[key]

    def are_kept(self, days: Collection[date]) -> bool:
        """Says whether these days have scores by segment, which have limits of their own."""
        if not self.group:
            return True
        days = self._days.intersection(days)
        self._load(Groups, self._groups, days)
        for day in days:
            values, stored = self._groups[day], self.history.days[day]
            has_none = not values and stored.unusable_scores < stored.predictions
            is_among_the_smallest = (
                self.group.value == OTHER_VALUES or self.group.value not in values
            )
            if has_none or (OTHER_VALUES in values and is_among_the_smallest):
                return False
        return True

    @cached_property
    def _days(self) -> set[date]:
        return set(self.days)

    def _read(
        self, kind: type[_Rows], read: _Read[_Rows], days: Collection[date], of_class: str
    ) -> _Rows | None:
        days = [day for day in days if day in self._days]
        self._load(kind, read, days)
        value = self.group.value if self.group else NOTHING
        by_class = (read[day].get(value, {}) for day in days)
        parts = [own[of_class] for own in by_class if of_class in own]
        # Transposed, the sums of the groups stay with each sum together in memory.
        columns = (
            np.concatenate([x.T for x in own], axis=-1).T for own in zip(*parts, strict=True)
        )
        return kind._make(columns) if parts else None

    def _load(self, kind: type[_Rows], read: _Read[_Rows], days: Collection[date]) -> None:
        if not (wanted := sorted(day for day in days if day not in read)):
            return
        read.update({day: {} for day in wanted})
        history, model = self.history, self.history.model
        segment = self.group.column if self.group else None
        # A day's scores by segment are stored together, for all values of all segments.
        values = MOST_STORED_COMBINATIONS if segment else 1
        sizes = [most_score_rows(model, history.days[day].predictions, values) for day in wanted]
        if segment:
            sizes = [size * len(model.predictions.segments) for size in sizes]
        for batch in score_batches(sizes):
            rows = history.scores(wanted[batch], segment)
            if segment:
                usable = history.of_version(rows[_are_usable(rows)], self.version)
                for day, value in usable[["day", "value"]].drop_duplicates().to_numpy():
                    read[day][value] = {}
                rows = rows[rows["value"].isin(self._values)]
            if rows.empty:
                continue
            rows = history.weighted(rows, segment) if kind is Groups else rows
            for day, (value, of_class), found in _split(kind, history.as_one(rows, self.version)):
                read[day].setdefault(value, {})[of_class] = found


def score_metrics(
    windows: Sequence[tuple[Scores, Collection[date]]], of_counts: MetricTable
) -> MetricTable:
    """Computes the metrics that need scores, for windows that are given as scores and days.

    Each waits for its class's base rate, which `of_counts` has for the same windows, and while
    the scores look as if they were of another class.
    """
    if not windows:
        return {}
    model = windows[0][0].history.model
    top = model.predictions.top_score
    classes = [name for name in model.watched_classes if name in model.scored_classes]
    if not classes:
        return {}
    ways = {
        name: spec.from_scores
        for name, spec in METRICS.items()
        if spec.from_scores and (top or not spec.from_scores.needs_probabilities)
    }
    waiting = np.array([of_counts[MetricKey("base_rate", name)].waiting for name in classes]).T
    wanted = np.flatnonzero(~waiting.all(1)).tolist()
    _read_ahead([windows[i] for i in wanted])
    for i in wanted:
        scores, days = windows[i]
        waiting[i] |= scores.are_misread(days)

    values, support = np.full((len(ways), *waiting.shape), np.nan), np.zeros(waiting.shape)
    for i, k in np.argwhere(~waiting).tolist():
        scores, days = windows[i]
        histogram = scores.histogram(days, classes[k])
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


def most_score_rows(model: Model, predictions: int, days: int) -> int:
    """Gives about the most stored rows that the scores of so many predictions and days have."""
    return min(predictions, days * _ROWS_OF_A_CLASS_DAY) * len(model.scored_classes)


def score_batches(sizes: Sequence[int]) -> Iterator[slice]:
    """Cuts a list of numbers of stored rows into runs that may be in memory at once."""
    return batches(sizes, _ROWS_AT_ONCE)


def _read_ahead(windows: Sequence[tuple[Scores, Collection[date]]]) -> None:
    """Reads the days of many windows together, which is much quicker than one by one."""
    sharing: dict[int, tuple[Scores, set[date]]] = {}
    for scores, days in windows:
        _, wanted = sharing.setdefault(id(scores._groups), (scores, set()))
        wanted |= scores._days.intersection(days)
    for scores, wanted in sharing.values():
        scores._load(Groups, scores._groups, wanted)
        if scores.history.model.predictions.score_may_be_misread:
            scores._load(Ranges, scores._ranges, wanted)


def _are_usable(rows: pd.DataFrame) -> Bools:
    is_pooled = (rows["predicted"] == NOTHING) & (rows["invalid"] != "no_decision")
    return np.asarray((rows["decision"] >= 0) | is_pooled)


def _split(kind: type[_Rows], rows: pd.DataFrame) -> Iterator[tuple[date, tuple[str, str], _Rows]]:
    """Splits stored scores by day, and by segment value and scored class."""
    keys = [rows[name].cat for name in ("day", "scored_class", "value") if name in rows]
    names = [list(key.categories) for key in keys]
    shape = [max(1, len(own)) for own in names]
    place = np.ravel_multi_index([key.codes for key in keys], shape)
    order = np.argsort(place, kind="stable")
    order = order[_are_usable(rows)[order]]
    columns = [
        sums_of(rows).T[:, order].T if name == "sums" else rows[name].to_numpy()[order]
        for name in kind._fields
    ]
    places, starts = np.unique(place[order], return_index=True)
    ends = np.append(starts[1:], len(order))
    for first, end, *codes in zip(starts, ends, *np.unravel_index(places, shape), strict=False):
        day, of_class, *value = (own[code] for own, code in zip(names, codes, strict=True))
        found = kind._make(column[first:end] for column in columns)
        yield day, (value[0] if value else NOTHING, of_class), found


def _column(
    value: Floats, waiting: Bools, support: Floats, low: float, high: float
) -> MetricColumn:
    """Wraps the values of a score metric as a column, which has no intervals.

    While the metric waits, its bounds are simply its whole range.
    """
    value, none = np.where(waiting, np.nan, value), np.full(value.shape, np.nan)
    bounds = np.where(waiting, low, value), np.where(waiting, high, value)
    return MetricColumn(value, waiting, *bounds, support, none, none)
