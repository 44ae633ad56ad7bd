"""Which windows to show: a range of days, how to cut it, and which predictions to include."""

from dataclasses import dataclass
from datetime import date
from typing import get_args

import numpy as np
import pandas as pd

from monitor.analysis.columns import by_name, largest_first
from monitor.analysis.history import History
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
        """Gives the edges of the periods, the segment's values, and the rows with their `window`.

        The windows are numbered by period, and within a period by value.
        """
        rows = history.rows(self.segment, self.version)
        cuts = np.array(self._edges(history, rows), dtype=np.int64)
        rows = in_periods(rows, cuts)
        values: list[str | None] = [None]
        if self.segment:
            values = [*values_of(history.model.segments[self.segment], rows)]
        if (count := (len(cuts) - 1) * len(values)) > _MOST_WINDOWS:
            first = day_of(cuts[0], history.model.timezone)
            raise UsageError(
                f"that is {count:,} windows from {first} on, and the limit is {_MOST_WINDOWS:,}; "
                "use --from, --to or a longer --by"
            )
        if self.segment:
            places = {value: i for i, value in enumerate(values)}
            place = by_name(rows["value"], places, places.get(OTHER_VALUES, 0))
            rows = rows.assign(window=rows["window"] * len(values) + place)
        return cuts, values, rows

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
    period = cuts.searchsorted(rows["hour"], side="right") - 1
    inside = (period >= 0) & (period < len(cuts) - 1)
    return rows[inside].assign(window=period[inside])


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
