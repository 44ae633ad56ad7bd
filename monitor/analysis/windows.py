"""The counts and metrics of windows of time. `show`, the SQL views and the report all use these."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.analysis.columns import batches, integers
from monitor.analysis.contradictions import in_doubt
from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.query import Layout, WindowQuery, in_periods
from monitor.analysis.scores import Scores, most_score_rows, score_batches, score_metrics
from monitor.config import Model
from monitor.core.arrays import Bools, Floats, Ints
from monitor.core.calendar import day_of, days_between
from monitor.core.counts import ConfusionCounts
from monitor.core.labels import LabelPolicy
from monitor.drift.estimate import Estimate
from monitor.metrics.catalogue import METRICS
from monitor.metrics.compute import (
    MetricColumn,
    MetricKey,
    MetricTable,
    MetricValue,
    compute_metrics,
)
from monitor.metrics.matrix import Matrices

BINARY_CELLS = ("tn", "fp", "fn", "tp")
_CELLS_AT_ONCE = 100_000  # of confusion counts, each of which may have twenty sums
_WINDOWS_AT_ONCE = 2000  # each has many figures, however few its cells
_ROWS_AT_ONCE = 30_000  # of stored counts, with as many sums


@dataclass(frozen=True)
class WindowTable:
    """Any number of windows, in columns: each array has an element for each window."""

    model: Model
    policy: LabelPolicy
    starts: Ints
    ends: Ints
    values: Sequence[str | None]
    """The segment value or version that each window is of. None is the whole model."""
    final: Bools
    held_days: Ints
    days_under_other_settings: Ints
    days_uncorrected: Ints
    counts: ConfusionCounts
    metrics: MetricTable
    estimates: dict[str, Estimate] = field(default_factory=dict)
    """The estimates by metric. Each is NaN unless the metric waits, as it would only be noise."""
    contradictions: dict[str, Bools] = field(default_factory=dict)
    """Whether each kind of contradiction puts some of each window's rows in doubt."""

    @cached_property
    def matrices(self) -> Ints:
        return self.counts.matrix(self.policy)

    @cached_property
    def weighted(self) -> Matrices:
        return Matrices(self.counts, self.policy)

    @property
    def has_amounts(self) -> bool:
        """Says whether the windows have the four amounts of a model with two classes."""
        return self.policy.has_amounts and self.policy.binary

    @cached_property
    def amounts(self) -> Floats:
        """Gives the matrices with each row counting by its amount, times its own weight."""
        return self.weighted.by_amount.logged

    @property
    def waits_for_good(self) -> bool:
        """Says whether some metric waits in a window that has rows which no label stands for."""
        waits = np.any([column.waiting for column in self.metrics.values()], axis=0)
        return bool((waits & self.weighted.has_unknown_rows).any())

    @cached_property
    def row_counts(self) -> dict[str, Ints]:
        """Counts the predictions in all, by their label's state, and by why they are invalid."""
        return {"predictions": self.counts.predictions} | self.counts.states | self.counts.invalid

    def __len__(self) -> int:
        return len(self.starts)

    def __iter__(self) -> Iterator["Window"]:
        return (Window(self, i) for i in range(len(self)))


@dataclass(frozen=True, eq=False)
class Window:
    """One row of a WindowTable. `window["recall"]` and `window["recall", "spam"]` give metrics."""

    table: WindowTable
    index: int

    def __getitem__(self, key: str | tuple[str, str | None]) -> MetricValue:
        column = self.table.metrics.get(MetricKey(key) if isinstance(key, str) else MetricKey(*key))
        return column.at(self.index) if column else MetricValue()

    def estimate(self, name: str) -> MetricValue:
        """Gives a guess at a metric that waits, with its 90% interval, if there is one."""
        if name not in self.table.estimates:
            return MetricValue()
        value, low, high = (float(column[self.index]) for column in self.table.estimates[name])
        return MetricValue() if math.isnan(value) else MetricValue(value, (low, high))

    def rows(self, kind: str = "predictions") -> int:
        """Counts all predictions, or those in one state, or those invalid for one reason."""
        return int(self.table.row_counts[kind][self.index])

    def support(self, of_class: str) -> int:
        return int(self.matrix[self.table.model.classes.index(of_class)].sum())

    @property
    def start(self) -> int:
        return int(self.table.starts[self.index])

    @property
    def end(self) -> int:
        return int(self.table.ends[self.index])

    @property
    def first_day(self) -> date:
        return day_of(self.start, self.table.model.timezone)

    @property
    def last_day(self) -> date:
        return day_of(self.end - 1, self.table.model.timezone)

    @property
    def days(self) -> list[date]:
        return list(days_between(self.first_day, self.last_day + timedelta(days=1)))

    @property
    def value(self) -> str | None:
        return self.table.values[self.index]

    @property
    def state(self) -> str:
        return "final" if self.table.final[self.index] else "provisional"

    @property
    def held_days(self) -> int:
        return int(self.table.held_days[self.index])

    @property
    def days_under_other_settings(self) -> int:
        return int(self.table.days_under_other_settings[self.index])

    @property
    def days_uncorrected(self) -> int:
        return int(self.table.days_uncorrected[self.index])

    @property
    def contradictions(self) -> list[str]:
        return [kind for kind, doubts in self.table.contradictions.items() if doubts[self.index]]

    @property
    def counts(self) -> ConfusionCounts:
        return self.table.counts[self.index]

    @property
    def matrix(self) -> Ints:
        """Gives the confusion matrix in plain counts, with the true classes in its rows."""
        return np.asarray(self.table.matrices[self.index])

    @property
    def cells(self) -> dict[str, int]:
        """Gives `tn`, `fp`, `fn` and `tp` by name, for a model with two classes."""
        return dict(zip(BINARY_CELLS, self.matrix.ravel().tolist(), strict=True))

    @property
    def amounts(self) -> dict[str, float]:
        """Gives the amounts in the same four cells."""
        amounts = self.table.amounts[self.index].ravel().tolist()
        return dict(zip(BINARY_CELLS, amounts, strict=True))

    @property
    def decided(self) -> int:
        """Counts the predictions that have a usable decision."""
        return self.rows() - self.rows("no_decision")

    @property
    def flagged(self) -> int:
        """Counts the flags of a model with two classes, whether or not they have a label."""
        return int(self.counts.decided[1])

    @property
    def is_weighted(self) -> bool:
        """Says whether labelled rows stand in the metrics for some that never got a label."""
        return bool(self.matrix.sum() < self.rows("labelled") + self.rows("unlabelled"))

    def commonest_errors(self) -> list[tuple[int, str, str]]:
        """Lists the kinds of error as (rows, true class, predicted class), largest first."""
        names = self.table.model.classes
        cells = np.ndenumerate(self.matrix)
        return sorted(
            ((int(n), names[i], names[j]) for (i, j), n in cells if n and i != j), reverse=True
        )


def query_windows(
    drift_input: DriftInput, query: WindowQuery, *, with_scores: bool = False
) -> WindowTable:
    """Answers a query. The metrics that need scores are slow, and so are left out unless wanted."""
    layout = query.lay_out(drift_input.history)
    return _measure_part(drift_input, query, layout, range(layout.windows), with_scores)


def query_windows_in_parts(drift_input: DriftInput, query: WindowQuery) -> Iterator[WindowTable]:
    """Answers a query, with scores, in tables of so few windows that each takes little memory."""
    history, model = drift_input.history, drift_input.history.model
    cells = math.prod(ConfusionCounts.zeros(0, len(model.classes)).counts.shape[1:])
    if query.has_tags and (tag := model.predictions.tag):
        cells *= max(1, history.rows(tag, query.version)["value"].nunique())
    step = max(1, min(_WINDOWS_AT_ONCE, _CELLS_AT_ONCE // cells))
    for layout, run in _weighted_in_runs(history, query):
        for start in run[::step]:
            part = range(start, min(start + step, run.stop))
            yield _measure_part(drift_input, query, layout, part, with_scores=True)


def _weighted_in_runs(history: History, query: WindowQuery) -> Iterator[tuple[Layout, range]]:
    """Yields runs of windows, each with a layout that has its rows.

    Counts by segment are too many to weight all at once.
    """
    if not query.segment or history.model.is_the_version(query.segment):
        layout = query.lay_out(history)
        yield layout, range(layout.windows)
        return
    layout = query.lay_out_unweighted(history, query.segment)
    sizes = np.bincount(layout.window[layout.window >= 0], minlength=layout.windows)
    for batch in batches(sizes.tolist(), _ROWS_AT_ONCE):
        run = range(batch.start, batch.stop)
        rows = history.as_one(history.weighted(layout.rows_of(run), query.segment), query.version)
        yield replace(layout, rows=rows, window=rows["window"].to_numpy() + run.start), run


def _measure_part(
    drift_input: DriftInput, query: WindowQuery, layout: Layout, part: range, with_scores: bool
) -> WindowTable:
    history, model = drift_input.history, drift_input.history.model
    rows, tag_rows = layout.rows_of(part), None
    period, place = np.divmod(np.arange(part.start, part.stop), max(1, len(layout.values)))
    if query.has_tags and (tag := model.predictions.tag):
        cuts = layout.cuts[part.start : part.stop + 1]  # with no segment, a window is a period
        tag_rows = in_periods(history.rows(tag, query.version), cuts)
    table = measure(
        history,
        rows,
        starts=layout.cuts[period],
        ends=layout.cuts[period + 1],
        values=[layout.values[i] for i in place],
        policy=model.policy_for(query.version),
        tag_rows=tag_rows,
    )
    metrics, estimates = table.metrics, {}
    if with_scores and query.has_whole_days and model.scored_classes:
        metrics = metrics | _of_scores(history, query, rows, table)
    if not (query.segment or query.version):
        for name, estimate in drift_input.estimates(rows, len(table)).items():
            waiting = metrics[MetricKey(name)].waiting
            estimates[name] = Estimate(*(np.where(waiting, x, np.nan) for x in estimate))
    doubts = {}
    for found in history.contradictions:
        doubted = in_doubt(found, rows) | rows["day"].isin(() if query.version else found.blended)
        doubted |= found.of_scores and query.has_whole_days
        doubts[str(found.kind)] = np.bincount(rows["window"], doubted, len(table)) > 0
    return replace(table, metrics=metrics, estimates=estimates, contradictions=doubts)


def _of_scores(
    history: History, query: WindowQuery, rows: pd.DataFrame, table: WindowTable
) -> MetricTable:
    """Computes the metrics that need scores, for as many windows at a time as memory allows."""
    days: list[list[date]] = [[] for _ in range(len(table))]
    pairs = rows[["window", "day"]].drop_duplicates().sort_values("day")
    for window, day in zip(pairs["window"].tolist(), pairs["day"].tolist(), strict=True):
        days[window].append(day)
    sizes = [
        most_score_rows(history.model, predictions, len(own))
        for predictions, own in zip(table.counts.predictions.tolist(), days, strict=True)
    ]
    found = []
    for batch in score_batches(sizes):
        values, scores = table.values[batch], Scores(history, query.version)
        by_value: dict[str | None, Scores] = {None: scores}
        if query.segment:
            days_of = defaultdict[str, list[date]](list)
            for value, own in zip(values, days[batch], strict=True):
                days_of[str(value)] += own
            by_value = dict(zip(days_of, scores.by(query.segment, days_of, days_of), strict=True))
        windows = [(by_value[value], own) for value, own in zip(values, days[batch], strict=True)]
        rates = {
            key: x.of_windows(batch) for key, x in table.metrics.items() if key.name == "base_rate"
        }
        found.append(score_metrics(windows, rates))
    return {
        key: MetricColumn._make(map(np.concatenate, zip(*(x[key] for x in found), strict=True)))
        for key in (found[0] if found else ())
    }


def measure(
    history: History,
    rows: pd.DataFrame,
    starts: Ints,
    ends: Ints,
    values: Sequence[str | None],
    policy: LabelPolicy,
    tag_rows: pd.DataFrame | None,
    names: Iterable[str] = METRICS,
) -> WindowTable:
    """Counts rows into their `window`, and computes each window's metrics.

    For a multilabel model's averages, `tag_rows` has the same rows with their tag as `value`.
    """
    windows = len(starts)
    counts = history.cells(rows).per_window(windows)
    by_tag = None if tag_rows is None else _by_tag(history, tag_rows, windows)
    has_young_rows = np.bincount(rows["window"], ~rows["final"], windows) > 0
    return WindowTable(
        model=history.model,
        policy=policy,
        starts=starts,
        ends=ends,
        values=values,
        final=history.have_ended(starts, ends) & ~has_young_rows,
        held_days=history.overlaps(starts, ends, history.held),
        days_under_other_settings=history.overlaps(starts, ends, history.under_other_settings),
        days_uncorrected=history.overlaps(starts, ends, history.uncorrected),
        counts=history.cells(rows, "counted").per_window(windows),
        metrics=compute_metrics(counts, policy, names, by_tag=by_tag, intervals=True),
    )


def _by_tag(history: History, rows: pd.DataFrame, windows: int) -> ConfusionCounts:
    """Counts rows as [window, tag]. Each window numbers its own tags, as tags may come and go."""
    [window], tags = integers(rows, "window"), rows["value"].cat
    width = max(1, len(tags.categories))
    used, pair = np.unique(window * width + tags.codes.to_numpy(), return_inverse=True)
    place = pair - used.searchsorted(window * width)
    most = int(place.max(initial=0)) + 1
    counts = history.cells(rows.assign(window=window * most + place)).per_window(windows * most)
    return counts.map(lambda x: x.reshape(windows, most, *x.shape[1:]))
