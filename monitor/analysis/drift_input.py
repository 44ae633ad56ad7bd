"""A model's stored history, in the form that drift/ reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.analysis.history import History, by_name, integers, largest_first
from monitor.config import Model
from monitor.core.alerts import VERSION, Group
from monitor.core.arrays import Bools, Ints
from monitor.core.calendar import DAY, HOUR, day_of, edges
from monitor.core.counts import PENDING, UNLABELLED
from monitor.core.summaries import NOTHING, OTHER_VALUES
from monitor.drift import estimate
from monitor.drift.as_of import REFERENCE_DAYS, CountsAsOf, DelayCurve, latest
from monitor.drift.cube import MISSED, RIGHT, WRONG, CountCube
from monitor.drift.estimate import ESTIMATED, NEGATIVE, Estimate, Estimator
from monitor.metrics.compute import MetricKey, compute_metrics

MOST_VALUES = 100
_MOST_DETECTORS_FOR_A_COLUMN = 300
_FINE_BINS_IN_ONE = 25
_A_RELEASE = 0.15  # the share of a day's rows that have gone over to other versions


@dataclass(frozen=True)
class DriftInput:
    """A model's count cube, delay curves and estimates, each built when it is first needed."""

    history: History
    groups: Sequence[Group] = ()
    """The segment values and versions that get counts of their own in the cube."""

    @cached_property
    def _recent(self) -> History:
        return self.history.without_strays

    @cached_property
    def observed(self) -> CountsAsOf:
        """Builds the count cube from the store, as of the last pass."""
        history, model, last_pass = self._recent, self.history.model, self.history.last_pass
        today = history.today
        first_hour = min([last_pass.as_of, *history.calendar["starts_at"]])
        cube = empty_cube(model, day_of(first_hour, model.timezone), today, self.groups)

        cube.add(*_for_cube(history.of_version(history.all_rows(), None)))
        for column, rows in _by_column(history).items() if self.groups else ():
            places = {g.value: i for i, g in enumerate(self.groups) if g.column == column}
            group = by_name(rows["value"], places, -1)
            watched = (group >= 0) & (rows["decision"].to_numpy() >= 0)
            cube.add_to_groups(group[watched], *(x[watched] for x in _for_cube(rows)))
        delays = _decided(history.delays())
        hour, decision, truth, n = _for_cube(delays)
        cube.add_delays(hour, decision, truth, integers(delays, "delay_hours")[0] * HOUR, n)

        days = history.calendar[history.calendar["starts_at"] <= last_pass.as_of]
        waits_for_its_end = days["dated"] & (days["final_until"] < days["ends_at"])
        final_until = np.full(len(cube.days) - 1, -np.inf)
        final_until[cube.day(*integers(days, "starts_at"))] = np.where(
            waits_for_its_end, -np.inf, days["final_until"]
        )
        now, times = last_pass.as_of, last_pass.label_times
        return CountsAsOf(cube, model.label_policy, now, final_until, times)

    @cached_property
    def delay_curves(self) -> dict[str, DelayCurve]:
        """Gives the delay curve of each kind of label, over the latest final days.

        Younger days are left out, as they have only the quick labels.
        """
        observed = self.observed
        days = latest(observed.final & (observed.rows > 0))
        if self.history.model.binary:
            kinds = {"true_positive": RIGHT, "false_positive": WRONG, "false_negative": MISSED}
            curves = {kind: observed.curve(1, outcome, days) for kind, outcome in kinds.items()}
        else:
            classes = range(len(observed.policy.classes))
            parts = [observed.curve(k, side, days) for k in classes for side in (RIGHT, WRONG)]
            curves = {"any": DelayCurve(parts[0].ages, np.sum([p.arrived for p in parts], axis=0))}
        return {kind: curve for kind, curve in curves.items() if curve.total}

    def estimates(self, rows: pd.DataFrame, windows: int) -> dict[str, Estimate]:
        """Estimates precision, recall and the base rate for each `window` of the model's `rows`.

        The result is empty where there is no reference to estimate from.
        """
        if self._estimator is None:
            return {}
        of_windows = self.history.cells(rows).per_window(windows)
        bounds = compute_metrics(of_windows, self.observed.policy, ESTIMATED)
        rows = _decided(rows[rows["hour"] >= self.observed.days[0]])
        window, hour, decision, outcome, n = integers(
            rows, "window", "hour", "decision", "outcome", "n"
        )
        assumed = (outcome == UNLABELLED) & self.observed.policy.silence_is_negative[decision]
        kind = np.select([outcome >= 0, assumed], [outcome, NEGATIVE], PENDING)
        counts = np.zeros((2, 3, len(rows)))
        counts[decision, kind, np.arange(len(rows))] = n
        found = self._estimator.figures(counts, windows, window, self.observed.cube.day(hour))
        for name, guess in found.items():
            metric = bounds[MetricKey(name)]
            found[name] = Estimate(*np.clip(guess, metric.low, metric.high))
        return found

    @cached_property
    def _estimator(self) -> Estimator | None:
        history, model = self._recent, self.history.model
        if not model.binary or any(
            found.silent or found.blended for found in history.contradictions
        ):
            return None
        if history.weighting.changes_figures:
            return None  # the estimator takes each row to be one prediction, evenly sampled
        if not len(days := self.observed.outcomes(1).latest_settled):
            return None
        since = day_of(self.observed.days[days[0]], model.timezone)
        scores = history.of_version(history.scores([d for d in history.days if d >= since]), None)
        used = (
            (scores["scored_class"] == model.classes[1]) & (scores["invalid"] == NOTHING)
        ).to_numpy()
        hour, decision, truth, n = (column[used] for column in _for_cube(scores))
        bins, distinct = pd.factorize(scores["bin"].to_numpy()[used] // _FINE_BINS_IN_ONE)
        shape = (2, 3, self.observed.today + 1, len(distinct))
        kind = np.where(truth >= 0, truth, PENDING) % 3
        places = np.ravel_multi_index(
            (decision, kind, self.observed.cube.day(hour), bins), shape, "clip"
        )
        binned = np.bincount(places, n, np.prod(shape)).reshape(shape).astype(float)
        return estimate.estimator(self.observed, binned, self._other_versions_than_on(days))

    def _other_versions_than_on(self, days: Ints) -> Bools:
        """Marks the days on which the mix of versions was not what it was on these."""
        rows = self._recent.rows()
        version, names = pd.factorize(rows["version"])
        counts = np.zeros((self.observed.today + 1, len(names)))
        np.add.at(counts, (self.observed.cube.day(*integers(rows, "hour")), version), rows["n"])
        usual = counts[days].sum(0) / counts[days].sum()
        return np.asarray(
            abs(counts - counts.sum(1, keepdims=True) * usual).sum(1) / 2
            > _A_RELEASE * counts.sum(1)
        )


def groups_during(history: History, start: float, end: float = np.inf) -> list[Group]:
    """Lists the largest segment values and versions among the predictions in [start, end)."""
    groups = []
    for column, rows in _by_column(history).items():
        hour = rows["hour"].to_numpy()
        own = rows.loc[(hour >= start) & (hour < end) & (rows["decision"] >= 0), ["value", "n"]]
        groups += largest_groups(history.model, column, own)
    return groups


def groups_to_watch(history: History, firing: Collection[Group]) -> list[Group]:
    """Lists the segment values and versions that get detectors: the largest of late.

    Those that are `firing` are kept too, as going quiet must not end an alert.
    """
    since = history.last_pass.as_of - REFERENCE_DAYS * DAY - history.model.labels.maturity
    kept = (group for group in firing if group.column in _by_column(history))
    return sorted({*groups_during(history, since), *kept})


def empty_cube(model: Model, first: date, last: date, groups: Sequence[Group]) -> CountCube:
    days = edges(first, last + timedelta(days=1), "day", model.timezone)
    return CountCube(len(model.classes), days, model.labels.maturity, groups)


def largest_groups(model: Model, column: str, rows: pd.DataFrame) -> list[Group]:
    """Lists the values of a column that have the most predictions, up to a limit.

    A lone value is the whole model again, so it is left out.
    """
    sizes = largest_first(rows, "value")
    values = [value for value in sizes.index if value != OTHER_VALUES] if len(sizes) > 1 else []
    most = min(MOST_VALUES, _MOST_DETECTORS_FOR_A_COLUMN // len(model.watched_classes))
    return [Group(column, value) for value in values[:most]]


def _by_column(history: History) -> dict[str, pd.DataFrame]:
    """Gives the rows of each segment column and of the versions, each with a `value` column."""
    config = history.model.predictions
    found = {name: history.of_version(history.all_rows(name), None) for name in config.segments}
    if config.model_version:
        found[VERSION] = history.all_rows().rename(columns={"version": "value"})
    return found


def _decided(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["decision"] >= 0]


def _for_cube(rows: pd.DataFrame) -> list[Ints]:
    """Gives the rows' time, predicted class, outcome and count, as four arrays."""
    return integers(rows, "hour", "decision", "outcome", "n")
