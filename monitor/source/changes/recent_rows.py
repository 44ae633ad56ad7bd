"""Telling a table's new rows from late ones, by counting them in buckets of a quarter hour.

No id is remembered, so a row is known to be new only by its time. One that lands with a time before
the settled cutoff shows as a bucket that has grown, and the days that it may concern are recounted.
Where that keeps happening, the cutoff stays behind by as much, and such rows are then simply new.
"""

from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from monitor.core.calendar import DAY
from monitor.core.scans import RecentRows
from monitor.source.changes.counting import start_of

_MARGIN = 5e-7  # seconds: under the microsecond in which times differ, and over any rounding
_LAGS_KEPT, _LAG_MEMORY = 10, 8 * DAY  # long enough for a weekly load


class Comparison(NamedTuple):
    """What a new count of some buckets says, against the last one."""

    rows: RecentRows
    gains: dict[int, int]
    """For each bucket that has changed, how many rows with old times it has gained or lost."""
    upset: list[int]
    """Those of them that had settled."""
    has_changed: bool


def first_seen(counts: pd.DataFrame, now: float) -> RecentRows:
    """Starts from a count by bucket, and assumes that rows land in the order of their times."""
    timed = counts[counts["bucket"] >= 0]
    newest = min(now, float(timed["last"].max()) + _MARGIN) if len(timed) else 0
    return RecentRows(_column(timed, "n"), newest, newest)


def compare(last: RecentRows, counts: pd.DataFrame, since: int, now: float) -> Comparison:
    """Takes in a count of the buckets from `since` on, whose `old` is up to `last.seen_until`."""
    counts = counts[counts["bucket"] >= max(since, 0)]
    found, old = first_seen(counts, now), _column(counts, "old")
    earlier = {start: n for start, n in last.buckets.items() if start < since}
    starts = old.keys() | (last.buckets.keys() - earlier.keys())
    gains = {s: n for s in starts if (n := old.get(s, 0) - last.buckets.get(s, 0))}
    rows = replace(
        last, buckets=earlier | found.buckets, seen_until=max(last.seen_until, found.seen_until)
    )
    rows = with_lags(rows, now, [last.seen_until - s for s, n in gains.items() if n > 0])
    upset = sorted(start for start in gains if start <= last.settled_until)
    return Comparison(rows, gains, upset, bool(gains) or old != found.buckets)


def with_lags(rows: RecentRows, now: float, lags: list[float]) -> RecentRows:
    """Notes the longest of these lags, and forgets those that were seen long ago."""
    kept = [(at, lag) for at, lag in rows.lags if 0 <= now - at < _LAG_MEMORY]
    kept += [(now, max(lags))] if lags else []
    return replace(rows, lags=sorted(kept, key=lambda seen: -seen[1])[:_LAGS_KEPT])


def longest_lag(rows: RecentRows) -> float:
    return rows.lags[0][1] if rows.lags else 0


def settled(rows: RecentRows, most_seconds: float) -> RecentRows:
    """Moves the settled cutoff up, to as far before the newest row as rows tend to land.

    The rows after it are counted again on every pass, so it leaves at most `most_seconds` of them.
    The one longest lag may be an accident, and is passed over.
    """
    lag = max((lag for _, lag in rows.lags[1:] if lag <= most_seconds), default=None)
    until = rows.seen_until if lag is None else start_of(rows.seen_until - lag) - _MARGIN
    return replace(rows, settled_until=max(rows.settled_until, until))


def from_bucket(rows: RecentRows, since: float) -> RecentRows:
    return replace(rows, buckets={s: n for s, n in rows.buckets.items() if s >= start_of(since)})


def _column(counts: pd.DataFrame, name: str) -> dict[int, int]:
    return dict(
        zip(map(int, counts["bucket"].tolist()), map(int, counts[name].tolist()), strict=True)
    )
