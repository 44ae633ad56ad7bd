"""Which hours a batch job may still be loading.

A job that writes its unflagged rows and then its flags looks, half way, just like a model that has
stopped flagging. No count can tell the two apart, so the newest load gets time to finish.
"""

from collections.abc import Collection
from dataclasses import replace

from monitor.core.calendar import HOUR
from monitor.core.scans import Load

_TO_FINISH = 55 * 60  # under an hour, so that hourly passes need only one more
_LONGEST_WAIT = 6 * HOUR  # if passes are further apart, waiting for the next costs too much


def follow_load(
    load: Load | None,
    newest_hour: int,
    hours: Collection[int],
    *,
    has_grown: bool,
    last_pass: float,
    now: float,
) -> Load | None:
    """Gives the load that may be unfinished at `now`, or None if there is none.

    `load` and `newest_hour` are as the `last_pass` left them. `hours` are the starts of the hours
    that have predictions now, from that one on. `has_grown` says whether the source has more rows.

    >>> follow_load(None, HOUR, [HOUR, 2 * HOUR], has_grown=True, last_pass=10_900, now=11_200)
    Load(first_hour=7200, seen_at=11200, ends_by=14500)
    """
    if load and now >= load.ends_by:
        load = None
    end = max(hours, default=0) + HOUR
    # Only one and the same load brings hours much faster than they pass.
    if load and has_grown and now >= end > load.first_hour + HOUR + 2 * (now - load.seen_at):
        return replace(load, ends_by=now + _TO_FINISH)
    new = [hour for hour in hours if hour > newest_hour]
    if not new:
        return load
    comes_in_batches = end < now or newest_hour + 2 * HOUR <= last_pass
    if comes_in_batches and now - last_pass <= _LONGEST_WAIT:
        return Load(min(new), now, now + _TO_FINISH)
    if now == end or now >= end + _TO_FINISH:
        return None  # the last hour was there as it ended, or it has had its time
    return Load(max(new), now, now + _TO_FINISH)
