"""A model's stored history, in the form that drift/ reads."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.analysis.columns import by_name, for_cube, integers, largest_first
from monitor.analysis.history import History
from monitor.config import Model
from monitor.core.alerts import VERSION, AlertPolicy, Group
from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import DAY, day_of, edges
from monitor.core.counts import PENDING, UNLABELLED
from monitor.core.cube import FN, FP, NO_FLAG_CELLS, TP, CountCube, FlagCells
from monitor.core.labels import Shortfall
from monitor.core.summaries import NOTHING, OTHER_VALUES
from monitor.drift import estimate
from monitor.drift.estimate import ESTIMATED, NEGATIVE, Estimate, Estimator
from monitor.labels.as_of import REFERENCE_DAYS, CountsAsOf, latest
from monitor.labels.delays import DelayDistribution
from monitor.labels.delivery import shortfalls
from monitor.labels.tree import columns_of
from monitor.labels.weights import unusable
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
    for_detectors: bool = False
    """Whether the cube also gets the flags by kind, which take longest to read."""

    @cached_property
    def _recent(self) -> History:
        return self.history.without_strays

    @cached_property
    def observed(self) -> CountsAsOf:
        """Builds the count cube from the store, as of the last pass."""
        history, last_pass = self._recent, self.history.last_pass
        model, cube = history.model, self._cube()
        days = history.calendar[history.calendar["starts_at"] <= last_pass.as_of]
        waits_for_its_end = days["dated"] & (days["final_until"] < days["ends_at"])
        final_until = np.full(len(cube.days) - 1, -np.inf)
        final_until[cube.day(*integers(days, "starts_at"))] = np.where(
            waits_for_its_end, -np.inf, days["final_until"]
        )
        return CountsAsOf(
            cube,
            model.label_policy,
            last_pass.as_of,
            final_until,
            last_pass.label_times,
            history.contradictions,
            shortfalls=last_pass.shortfalls,
            weights=history.daily_weights(cube.days),
            held=self._held(cube)[0],
        )

    def shortfalls(self) -> tuple[Shortfall, ...]:
        """Finds the stretches in which a feed of labels fell short, from the stored counts."""
        model, cube = self.history.model, self._cube()
        clocks = np.full(len(cube.days) - 1, self.history.last_pass.label_clock(model), dtype=float)
        held, held_clocks = self._held(cube)
        clocks[held] = held_clocks
        return shortfalls(cube, model.label_policy, clocks)

    def _held(self, cube: CountCube) -> tuple[Ints, Floats]:
        """Gives the held days' indexes in a cube, and the label clock at which each has stopped."""
        days = self._recent.calendar.loc[[d for d in self._recent.held if d <= self.history.today]]
        return cube.day(*integers(days, "starts_at")), days["clock"].to_numpy()

    def _cube(self) -> CountCube:
        history, model = self._recent, self.history.model
        first_hour = min([history.last_pass.as_of, *history.calendar["starts_at"]])
        first_day, cells = day_of(first_hour, model.timezone), history.stored("cells")
        flag_cells, flags = NO_FLAG_CELLS, history.flags_by_kind() if self.for_detectors else None
        if flags is not None:
            predicted, hour, band = integers(flags, "decision", "hour", "band")
            day = midnights_of(model, first_day, history.today).searchsorted(hour, side="right") - 1
            columns = (columns_of(flags, "strata") | columns_of(flags, "segments")).values()
            codes = (np.asarray(column.cat.codes, np.int64) for column in columns)
            flag_cells, cell = FlagCells.of(predicted, day, band, *codes)
            flags = flags.assign(cell=cell)
        cube = empty_cube(model, first_day, history.today, self.groups, flag_cells)

        def with_group(rows: pd.DataFrame, column: str, values: pd.Series) -> pd.DataFrame:
            places = {g.value: i for i, g in enumerate(self.groups) if g.column == column}
            return rows.assign(group=by_name(values, places, -1))

        cells = with_group(cells, VERSION, cells["version"])
        cube.add("cells", for_cube(history.of_version(cells, None), "group"))
        cube.add("versions", for_cube(cells[cells["group"] >= 0], "group"))
        for column, rows in _by_column(history).items() if self.groups else ():
            rows = _decided(with_group(rows, column, rows["value"]))
            cube.add("groups", for_cube(rows[rows["group"] >= 0], "group"))
        delays = _decided(history.of_version(history.stored("delays"), None))
        cube.add("delays", for_cube(delays, "delay_hours"))
        if flags is not None:
            cube.add("flags", for_cube(flags, "cell"))
        return cube

    @property
    def alerting(self) -> AlertPolicy:
        """Gives the model's settings for alerts, with a price even if that varies by row.

        It is then the mean over the wrong flags that can be priced, and None if none can.
        """
        model = self.history.model
        if not model.costs or model.alerting.price is not None:
            return model.alerting
        rows = self._recent.of_version(self._recent.stored("cells"), None)
        by_silence = (rows["counted"] == UNLABELLED) & model.label_policy.silence_is_negative[1]
        wrong = rows[(rows["decision"] == 1) & ((rows["counted"] == 0) | by_silence)]
        price = model.costs.false_positive
        size, each = ("amount", 1) if price == "amount" else ("weight", price)
        usable = (wrong["n"] - unusable(wrong, size)).sum()
        if not usable:
            return model.alerting
        return replace(model.alerting, price=float(each * wrong[size].sum() / usable))

    @cached_property
    def delay_curves(self) -> dict[str, DelayDistribution]:
        """Gives the delay curve of each kind of label, over the latest final days.

        Younger days are left out, as they have only the quick labels.
        """
        observed = self.observed
        days = latest(observed.final & (observed.rows > 0))
        if self.history.model.binary:
            kinds = {"true_positive": TP, "false_positive": FP, "false_negative": FN}
            curves = {
                kind: observed.delay_distribution(1, outcome, days)
                for kind, outcome in kinds.items()
            }
        else:
            classes = range(len(observed.policy.classes))
            parts = [
                observed.delay_distribution(k, side, days) for k in classes for side in (TP, FP)
            ]
            curves = {
                "any": DelayDistribution(parts[0].ages, np.sum([p.arrived for p in parts], axis=0))
            }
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
        if not len(days := self.observed.class_counts(1).latest_settled):
            return None
        since = day_of(self.observed.days[days[0]], model.timezone)
        scores = history.of_version(history.scores([d for d in history.days if d >= since]), None)
        used = (
            (scores["scored_class"] == model.classes[1]) & (scores["invalid"] == NOTHING)
        ).to_numpy()
        columns = integers(scores, "hour", "decision", "outcome", "n")
        hour, decision, truth, n = (column[used] for column in columns)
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


def empty_cube(
    model: Model, first: date, last: date, groups: Sequence[Group], flag_cells: FlagCells
) -> CountCube:
    days = midnights_of(model, first, last).tolist()
    return CountCube(len(model.classes), days, model.labels.maturity, groups, flag_cells)


def midnights_of(model: Model, first: date, last: date) -> Ints:
    """Gives the midnights from the start of one day to the end of another."""
    return np.array(edges(first, last + timedelta(days=1), "day", model.timezone), dtype=np.int64)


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
    found = {}
    for name in config.segments:
        rows = history.stored("segment_cells")
        found[name] = history.of_version(rows[rows["segment"] == name], None)
    if config.model_version:
        found[VERSION] = history.stored("cells").rename(columns={"version": "value"})
    return found


def _decided(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[rows["decision"] >= 0]
