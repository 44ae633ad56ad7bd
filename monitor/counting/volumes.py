"""An estimate of how many rows the passes fetch from a warehouse, which may bill for them."""

from dataclasses import replace
from typing import NamedTuple

from monitor.core import scans
from monitor.core.calendar import DAY, HOUR
from monitor.core.scans import ChangeScan
from monitor.counting.plan import RECHECK_ROUND, days_rechecked
from monitor.source import Source
from monitor.source.buckets import BUCKET
from monitor.source.loading.parts import END_OF_TIME, NOTHING, WHOLE, Need, Part

_FETCHES_OF_A_NEW_ROW = 3  # besides that among the newest: with its id, and with the other table's


class Volumes(NamedTuple):
    """Numbers of rows, of all tables together."""

    first: int
    usual: int
    """The mean of the later passes."""
    unbounded: list[str]
    """The tables that a large source must fetch whole, for want of a usable time."""


def volumes(source: Source, last: ChangeScan, every: float) -> Volumes:
    """Estimates the passes after the `last` scan, `every` so many seconds. It fetches no row."""
    model = source.model

    def rows(predictions: Part, labels: Part) -> int:
        return source.ask(lambda loader: loader.rows_to_copy(Need(predictions, labels)))

    def rows_since(predictions: float, labels: float) -> int:
        of_labels = Part.between(labels, last.as_of) if model.has_label_times else NOTHING
        return rows(replace(Part.between(predictions, last.as_of), strays=True), of_labels)

    first = rows(WHOLE, WHOLE)
    if first <= scans.SMALL_SOURCE:
        return Volumes(first, first, [])
    after_any = Part.since(END_OF_TIME - DAY)
    unbounded = []
    if rows(after_any, NOTHING) == rows(WHOLE, NOTHING) > 0:
        unbounded.append("predictions")
    for i, feed in enumerate(model.feeds):
        later, whole = (replace(part, feed=i) for part in (after_any, WHOLE))
        if feed.time and rows(NOTHING, later) == rows(NOTHING, whole) > 0:
            unbounded.append(model.key_of(feed))
    now, days = last.as_of, days_rechecked(model)
    rechecked = rows_since(now - days * DAY, now - days * DAY)
    newest = rows_since(last.seen.predictions - BUCKET - every, last.seen.labels - HOUR - every)
    new = rechecked / min(days, max(1, len(last.days))) * every / DAY
    usual = newest + _FETCHES_OF_A_NEW_ROW * new + rechecked * min(1, every / RECHECK_ROUND)
    return Volumes(first, round(usual), unbounded)
