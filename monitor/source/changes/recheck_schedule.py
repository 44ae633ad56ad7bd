"""How far back a large source is watched, and whose turn it is to be counted again."""

import math
from datetime import date, timedelta

from monitor.core.calendar import DAY, HOUR, day_of
from monitor.core.summaries import ChangeScan
from monitor.source.changes.counting import BUCKET
from monitor.source.connection import Source

_ROUND = 20 * HOUR  # under a day, with room for the time between passes
_LEAST_DAYS_RECHECKED = 90
_LEAST_WATCHED = 2 * DAY


def days_to_recheck(source: Source, now: float, last: ChangeScan) -> set[date]:
    """Each has its own moment in a round, so that every pass takes an even share."""
    count = max(_LEAST_DAYS_RECHECKED, math.ceil(2 * source.model.labels.maturity / DAY)) + 2
    today = day_of(now, source.model.timezone)
    days = (today - timedelta(days=n) for n in range(count))
    return {day for day in days if _is_due(day.toordinal() % count / count * _ROUND, last, now)}


def is_due_for_recheck(slot: int, now: float, last: ChangeScan) -> bool:
    """The golden ratio spreads neighbouring slots over the round."""
    return _is_due(slot * 0.618 % _ROUND, last, now)


def _is_due(moment: float, last: ChangeScan, now: float) -> bool:
    return (now - moment) // _ROUND > (last.as_of - moment) // _ROUND


def watched_since(source: Source, now: float, newest: float | None) -> float | None:
    """From the newest row and not from now, or a stalled feed's backlog would go unseen."""
    watched = max(source.model.labels.maturity + DAY, _LEAST_WATCHED)
    return newest and (min(now, newest) - watched) // BUCKET * BUCKET
