"""A stretch of history, cut into windows."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from monitor.analysis.history import History, by_name, largest_first
from monitor.core.calendar import HOUR, Period, day_of, edges, period_end, period_start
from monitor.core.summaries import MOST_STORED_VALUES, OTHER_VALUES
from monitor.errors import UsageError

_MOST_WINDOWS = 100_000


@dataclass(frozen=True)
class Window:
    start: int
    end: int
    segment: str | None
    final: bool
    held_days: int
    days_under_other_settings: int


@dataclass(frozen=True)
class WindowQuery:
    by: Period
    start: date | None = None
    end: date | None = None
    segment: str | None = None
    version: str | None = None

    def windows(self, history: History) -> tuple[list[Window], pd.DataFrame]:
        """Every window from the first prediction to the last that lies in [start, end).

        Also their rows, each with its window's index under `slot`.
        """
        rows = history.rows(self.segment, self.version)
        cuts = self._edges(history, rows)
        if len(cuts) < 2:
            return [], rows[:0].assign(slot=0)
        rows = rows[(rows["hour"] >= cuts[0]) & (rows["hour"] < cuts[-1])]
        values = _values(rows) if self.segment else [None]
        if (count := (len(cuts) - 1) * len(values)) > _MOST_WINDOWS:
            first = day_of(cuts[0], history.model.timezone)
            raise UsageError(
                f"that is {count:,} windows from {first} on, and the limit is {_MOST_WINDOWS:,}; "
                "use --from, --to or a longer --by"
            )
        slots = (np.searchsorted(cuts, rows["hour"], side="right") - 1) * len(values)
        if self.segment:
            places = {value: i for i, value in enumerate(values)}
            slots += by_name(rows["value"], places, places.get(OTHER_VALUES, 0))

        unfinished = set(slots[~rows["final"].to_numpy(bool)].tolist())
        spans = np.array(cuts[:-1]), np.array(cuts[1:])
        held, other = (
            history.overlaps(*spans, d) for d in (history.held, history.under_other_settings)
        )
        ended = history.have_ended(*spans)
        windows = [
            Window(
                start=cuts[i],
                end=cuts[i + 1],
                segment=value,
                final=bool(ended[i]) and i * len(values) + j not in unfinished,
                held_days=int(held[i]),
                days_under_other_settings=int(other[i]),
            )
            for i in range(len(cuts) - 1)
            for j, value in enumerate(values)
        ]
        return windows, rows.assign(slot=slots)

    def _edges(self, history: History, rows: pd.DataFrame) -> list[int]:
        if rows.empty:
            return []
        zone, first, last = history.model.timezone, rows["hour"].min(), rows["hour"].max()
        start = max(self.start or date.min, period_start(day_of(first, zone), self.by))
        end = min(self.end or date.max, period_end(day_of(last, zone), self.by))
        cuts = edges(start, end, self.by, zone)
        return [cut for cut in cuts if first <= cut <= last + HOUR] if self.by == "hour" else cuts


def _values(rows: pd.DataFrame) -> list[str | None]:
    sizes = largest_first(rows, "value")
    named = [value for value in sizes.index if value != OTHER_VALUES][:MOST_STORED_VALUES]
    return [*sorted(named), *([OTHER_VALUES] if len(named) < len(sizes) else [])]
