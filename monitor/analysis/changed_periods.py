"""The days and weeks whose metrics may have changed since the last pass, for the SQL views."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass, replace
from datetime import date
from typing import Literal, NamedTuple

import numpy as np

from monitor.analysis.drift_input import MOST_VALUES
from monitor.analysis.history import History, reusable
from monitor.analysis.windows import WHOLE_MODEL, Scope, Windows, WindowTable
from monitor.core import sums
from monitor.core.alerts import VERSION
from monitor.core.calendar import Period, days_between, period_end, period_start
from monitor.core.counts import Counts
from monitor.metrics.catalogue import METRICS

_PERIODS: tuple[Period, ...] = ("day", "week")
_CELLS_AT_ONCE = 100_000
_IN_VIEWS = {name: spec.in_views for name, spec in METRICS.items() if spec.in_views != "no"}


class ScopedWindows(NamedTuple):
    """Days or weeks of the whole model, of one segment's values, or of versions."""

    period: Period
    scope: Literal["model", "segment", "version"]
    segment: str
    windows: WindowTable


@dataclass(frozen=True)
class ChangedPeriods:
    """The days and weeks that have changed since the last pass, with their new metrics."""

    signatures: dict[str, int]
    """A checksum for each day, of everything that its metrics depend on."""
    first_days: dict[str, list[date]]
    """The changed days and weeks, including those that no longer have predictions."""
    parts: Iterator[ScopedWindows]
    """Their figures, which are measured a few at a time, as they are taken, to bound memory."""


def changed_periods(history: History, before: Mapping[str, int]) -> ChangedPeriods:
    """Measures the periods with a day whose signature is not as it was `before`."""
    signatures = _signatures(history)
    changed = [date.fromisoformat(day) for day, _ in before.items() ^ signatures.items()]
    starts = {by: sorted({period_start(day, by) for day in changed}) for by in _PERIODS}
    step = max(1, _CELLS_AT_ONCE // len(history.model.classes) ** 2)
    parts = (
        part
        for by, first_days in starts.items()
        for i in range(0, len(first_days), step)
        for part in _measured(history, by, first_days[i : i + step])
    )
    return ChangedPeriods(signatures, {str(by): days for by, days in starts.items()}, parts)


@reusable
def _signatures(history: History) -> dict[str, int]:
    model, today = history.model, history.today
    index = {day: i for i, day in enumerate(history.days)}
    cells = history.counts(Scope(every_version=True))
    day_of_cell = cells.day.mapped(index, 0)
    final = np.bincount(day_of_cell, cells.final, len(index)).tolist()
    doubted = np.bincount(day_of_cell, cells.outcome != cells.counted, len(index)).tolist()
    # Who gets a label is learnt from all days, so a day's weights can change while its rows do not.
    weights = np.zeros((len(index), len(sums.NAMES)))
    for segment in (None, *model.predictions.segments):
        counts = history.counts(Scope(segment, every_version=True))
        if counts.sums is not None:
            day_of_row = counts.day.mapped(index, 0)
            for i, column in enumerate(counts.sums.T):
                weights[:, i] += np.bincount(day_of_row, column, len(index))
    blended = {day for found in history.contradictions for day in found.blended}
    settings = (
        astuple(model.label_policy),
        _IN_VIEWS,
        model.shadow_versions,
        model.labels.complete,
        tuple(model.predictions.segments),
    )
    seed = zlib.crc32(repr(settings).encode())

    def signature(day: date, i: int) -> int:
        stored = history.days[day]
        own = (stored.revision, stored.counted_at, stored.held, final[i], doubted[i])
        ended = (day < today, period_end(day, "week") <= today)
        return zlib.crc32(repr((own, weights[i].tolist(), ended, day in blended)).encode(), seed)

    return {str(day): signature(day, i) for day, i in index.items()}


def _measured(history: History, by: Period, first_days: list[date]) -> Iterator[ScopedWindows]:
    """Measures some periods in every scope that the views have, wherever it has rows."""
    model = history.model
    days = [list(days_between(first, period_end(first, by))) for first in first_days]
    periods = Windows.of_days(days, model.timezone)
    scopes: list[tuple[Literal["model", "segment", "version"], Scope]] = [("model", WHOLE_MODEL)]
    scopes += [("segment", Scope(segment)) for segment in model.predictions.segments]
    if model.predictions.model_version:
        scopes += [("version", Scope(VERSION, x)) for x in (None, *set(model.shadow_versions))]
    for kind, scope in scopes:
        counts = history.counts(scope)
        windows = _with_rows(periods, counts, MOST_VALUES if kind == "segment" else len(counts))
        if kind == "model":
            windows = replace(windows, values=None)
        if len(windows):
            over_tags = kind != "segment"
            table = history.measure(windows, scope, _IN_VIEWS, over_tags=over_tags, counts=counts)
            yield ScopedWindows(by, kind, str(scope.segment) if kind == "segment" else "", table)


def _with_rows(periods: Windows, counts: Counts, most: int) -> Windows:
    """Makes a window of each period and each of the `most` largest values with rows in it."""
    period, names = periods.index_of(counts), counts.value.names
    pair = (period * len(names) + counts.value.codes)[period >= 0]
    pairs, row_pair = np.unique(pair, return_inverse=True)
    sizes = np.bincount(row_pair, counts.n[period >= 0])
    period, value = np.divmod(pairs[np.lexsort((-sizes, pairs // len(names)))], len(names))
    is_kept = np.arange(len(period)) - period.searchsorted(period) < most
    period, values = period[is_kept], [names[code] for code in value[is_kept]]
    return replace(periods, starts=periods.starts[period], ends=periods.ends[period], values=values)
