"""The days and weeks whose metrics may have changed since the last pass, for the SQL views."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from datetime import date
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from monitor.analysis.columns import by_name
from monitor.analysis.drift_input import MOST_VALUES
from monitor.analysis.history import History
from monitor.analysis.windows import WindowTable, measure
from monitor.core import sums
from monitor.core.arrays import Ints
from monitor.core.calendar import Period, day_start, period_end, period_start
from monitor.core.labels import LabelPolicy
from monitor.labels.weighting import sums_of
from monitor.metrics.catalogue import METRICS

_PERIODS: tuple[Period, ...] = ("day", "week")
_CELLS_AT_ONCE = 100_000
_IN_VIEWS = {name: spec.in_views for name, spec in METRICS.items() if spec.in_views != "no"}


class ScopedWindows(NamedTuple):
    """Days or weeks of the whole model, of one segment column's values, or of versions."""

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
    """They are measured a few at a time, as they are taken, to bound the memory that it takes."""


def changed_periods(history: History, before: Mapping[str, int]) -> ChangedPeriods:
    """Measures the periods with a day whose signature is not as it was `before`."""
    signatures = _signatures(history)
    changed = [date.fromisoformat(d) for d, _ in set(before.items()) ^ set(signatures.items())]
    starts = {by: sorted({period_start(day, by) for day in changed}) for by in _PERIODS}
    step = max(1, _CELLS_AT_ONCE // len(history.model.classes) ** 2)
    some = ((by, own[i : i + step]) for by, own in starts.items() for i in range(0, len(own), step))
    parts = (part for by, own in some for part in _parts(history, by, own))
    return ChangedPeriods(signatures, {str(by): days for by, days in starts.items()}, parts)


def _signatures(history: History) -> dict[str, int]:
    model, rows = history.model, history.all_rows()
    days = {day: i for i, day in enumerate(history.days)}
    final, doubted = (
        np.bincount(by_name(rows["day"], days, 0), flags, len(days)).tolist()
        for flags in (rows["final"], rows["outcome"] != rows["counted"])
    )
    # Who gets a label is learnt from all days, so a day's weights can change while its rows do not.
    weights = np.zeros((len(days), len(sums.NAMES)))
    for own in (rows, *map(history.all_rows, model.predictions.segments)):
        day = by_name(own["day"], days, 0)
        for i, column in enumerate(sums_of(own).T if sums.NAMES[0] in own else ()):
            weights[:, i] += np.bincount(day, column, len(days))
    blended = {day for found in history.contradictions for day in found.blended}
    shared = (
        astuple(model.label_policy),
        _IN_VIEWS,
        model.shadow_versions,
        model.labels.complete,
        tuple(model.predictions.segments),
    )
    today, seed = history.today, zlib.crc32(repr(shared).encode())

    def signature(day: date, i: int) -> int:
        stored, ended = history.days[day], (day < today, period_end(day, "week") <= today)
        own = (stored.revision, stored.counted_at, stored.held, final[i], doubted[i])
        return zlib.crc32(repr((own, weights[i].tolist(), ended, day in blended)).encode(), seed)

    return {str(day): signature(day, i) for day, i in days.items()}


def _parts(history: History, by: Period, starts: list[date]) -> Iterator[ScopedWindows]:
    model, policy, zone = history.model, history.model.label_policy, history.model.timezone
    places = {start: i for i, start in enumerate(starts)}
    periods = {day: places[s] for day in history.days if (s := period_start(day, by)) in places}
    edges = np.array([[day_start(d, zone) for d in (s, period_end(s, by))] for s in starts])

    def chosen(rows: pd.DataFrame) -> pd.DataFrame:
        period = by_name(rows["day"], periods, -1)
        return rows[period >= 0].assign(period=period[period >= 0])

    def windows(
        rows: pd.DataFrame, column: str | None, policy: LabelPolicy, tags: pd.DataFrame | None
    ) -> WindowTable:
        """Makes a window of each period and each value of `column` that has rows in it."""

        names = list(rows[column].unique()) if column else [None]
        places = {name: i for i, name in enumerate(names)}

        def keys(rows: pd.DataFrame) -> Ints:
            place = by_name(rows[column], places, -1) if column else 0
            return np.where(place < 0, -1, rows["period"].to_numpy() * len(names) + place)

        used, window = np.unique(keys(rows), return_inverse=True)
        if tags is not None:
            tags = tags[np.isin(keys(tags), used)]
            tags = tags.assign(window=used.searchsorted(keys(tags)))
        first, end = edges[used // len(names)].T
        values = [names[i] for i in used % len(names)]
        rows = rows.assign(window=window)
        return measure(history, rows, first, end, values, policy, tags, _IN_VIEWS)

    tag = model.predictions.tag
    if len(rows := chosen(history.rows())):
        tags = chosen(history.rows(tag)) if tag else None
        yield ScopedWindows(by, "model", "", windows(rows, None, policy, tags))
    for segment in model.predictions.segments:
        if len(rows := _largest(chosen(history.rows(segment)))):
            yield ScopedWindows(by, "segment", segment, windows(rows, "value", policy, None))
    if model.predictions.model_version:
        rows, tags = chosen(history.all_rows()), chosen(history.all_rows(tag)) if tag else None
        shadow = rows["version"].isin(model.shadow_versions)
        for own, own_policy in ((rows[~shadow], policy), (rows[shadow], policy.for_shadow())):
            if len(own):
                yield ScopedWindows(by, "version", "", windows(own, "version", own_policy, tags))


def _largest(rows: pd.DataFrame) -> pd.DataFrame:
    """Keeps the rows of each period's largest values."""
    sizes = rows.groupby(["period", "value"])["n"].sum()
    place = sizes.groupby("period").rank(method="first", ascending=False)
    if not len(place) or place.max() <= MOST_VALUES:
        return rows
    return rows[rows.join(place.rename("place"), on=["period", "value"])["place"] <= MOST_VALUES]
