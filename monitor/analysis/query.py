"""Which windows to show: a range of days, how to cut it, and which predictions to include."""

from dataclasses import dataclass
from datetime import date
from typing import get_args

import numpy as np
import pandas as pd

from monitor.analysis.columns import by_name, largest_first
from monitor.analysis.history import History, of_segment
from monitor.config import Model
from monitor.core.alerts import Group
from monitor.core.arrays import Ints
from monitor.core.calendar import (
    ALL_DAYS,
    HOUR,
    DayRange,
    Period,
    day_of,
    edges,
    period_end,
    period_start,
)
from monitor.core.segments import Segment
from monitor.core.summaries import MOST_STORED_VALUES, OTHER_VALUES
from monitor.errors import UsageError, suggest

_MOST_WINDOWS = 100_000


@dataclass(frozen=True)
class Layout:
    """The windows of a query. They are numbered by period, and within a period by value."""

    cuts: Ints
    """The edges of the periods."""
    values: list[str | None]
    rows: pd.DataFrame
    window: Ints
    """The window of each of the `rows`, or -1 if it is in none."""

    @property
    def windows(self) -> int:
        return len(self.cuts[1:]) * len(self.values)

    def rows_of(self, windows: range) -> pd.DataFrame:
        """Gives the rows of some consecutive windows, with a `window` that counts from 0."""
        inside = (self.window >= windows.start) & (self.window < windows.stop)
        return self.rows[inside].assign(window=self.window[inside] - windows.start)


@dataclass(frozen=True)
class WindowQuery:
    """A request for every window of a range, from the first prediction in it to the last."""

    by: Period
    days: DayRange = ALL_DAYS
    segment: str | None = None
    """A segment, or the version, each of whose values gets windows of its own."""
    version: str | None = None

    @property
    def has_whole_days(self) -> bool:
        """Says whether scores and tags can be used, which are counted by day."""
        return self.by != "hour"

    @property
    def has_tags(self) -> bool:
        """Says whether there can be averages over tags, which are counted by no segment."""
        return self.has_whole_days and not self.segment

    def check(self, model: Model) -> None:
        periods = get_args(Period)
        if self.by not in periods:
            raise UsageError(f"--by: {self.by!r} is no period; {suggest(str(self.by), periods)}")
        if self.segment is not None:
            model.segment(self.segment)
            if self.by == "hour" and not model.is_the_version(self.segment):
                raise UsageError(
                    "segments are counted by day, so --segment needs --by day or longer"
                )

    def cut(self, history: History) -> tuple[Ints, list[str | None], pd.DataFrame]:
        """Gives the periods' edges, the segment's values, and the rows with their `window`."""
        layout = self.lay_out(history)
        return layout.cuts, layout.values, layout.rows_of(range(layout.windows))

    def lay_out(self, history: History) -> Layout:
        rows = history.rows(self.segment, self.version)
        return self._layout(history, rows, self._edges(history, rows))

    def lay_out_unweighted(self, history: History, segment: str) -> Layout:
        """Does the same for a segment, with only the days asked for, from `History.unweighted`."""
        hours = history.select("segment_cells", ["hour", "version"], of_segment(segment))
        cuts = self._edges(history, history.of_version(hours, self.version))
        days = [d.day for d in history.days.values() if cuts and cuts[0] <= d.starts_at < cuts[-1]]
        rows = history.of_version(history.unweighted(segment, days), self.version)
        return self._layout(history, rows, cuts)

    def _layout(self, history: History, rows: pd.DataFrame, times: list[int]) -> Layout:
        cuts = np.array(times, dtype=np.int64)
        window = _period_of(rows, cuts)
        values: list[str | None] = [None]
        if self.segment:
            inside = rows.loc[window >= 0, ["value", "n"]]
            values = [*values_of(history.model.segments[self.segment], inside)]
        if (count := (len(cuts) - 1) * len(values)) > _MOST_WINDOWS:
            first = day_of(cuts[0], history.model.timezone)
            raise UsageError(
                f"that is {count:,} windows from {first} on, and the limit is {_MOST_WINDOWS:,}; "
                "use --from, --to or a longer --by"
            )
        if self.segment:
            places = {value: i for i, value in enumerate(values)}
            place = by_name(rows["value"], places, places.get(OTHER_VALUES, 0))
            window = np.where(window < 0, -1, window * len(values) + place)
        return Layout(cuts, values, rows, window)

    def _edges(self, history: History, rows: pd.DataFrame) -> list[int]:
        if rows.empty:
            return []
        zone, first, last = history.model.timezone, rows["hour"].min(), rows["hour"].max()
        start = max(self.days.start or date.min, period_start(day_of(first, zone), self.by))
        end = min(self.days.end or date.max, period_end(day_of(last, zone), self.by))
        cuts = edges(start, end, self.by, zone)
        return [cut for cut in cuts if first <= cut <= last + HOUR] if self.by == "hour" else cuts


def in_periods(rows: pd.DataFrame, cuts: Ints) -> pd.DataFrame:
    """Keeps the rows between the first cut and the last, with their period's index as `window`."""
    period = _period_of(rows, cuts)
    return rows[period >= 0].assign(window=period[period >= 0])


def _period_of(rows: pd.DataFrame, cuts: Ints) -> Ints:
    """Gives the index of each row's period, or -1 if it is in none."""
    period = cuts.searchsorted(rows["hour"], side="right") - 1
    return np.where(period < len(cuts) - 1, period, -1)


def check_one_version(model: Model, group: Group, version: str | None) -> None:
    if version is not None and model.is_the_version(group.column):
        raise UsageError("choose the version by --segment or by --model-version, not by both")


def check_group(history: History, group: Group, version: str | None) -> None:
    check_one_version(history.model, group, version)
    rows = history.all_rows(None if history.model.is_the_version(group.column) else group.column)
    known = rows["value" if "value" in rows else "version"].unique()
    if group.value not in known:
        raise UsageError(f"no stored prediction has {group}; {suggest(group.value, sorted(known))}")


def values_of(segment: Segment, rows: pd.DataFrame) -> list[str]:
    """Lists the values that these rows have, in order. The smallest of very many are one group."""
    sizes = largest_first(rows, "value")
    named = [value for value in sizes.index if value != OTHER_VALUES][:MOST_STORED_VALUES]
    return [*segment.in_order(named), *([OTHER_VALUES] if len(named) < len(sizes) else [])]
