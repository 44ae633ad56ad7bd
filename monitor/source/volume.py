"""This module counts the rows that passes will fetch from a warehouse, without fetching them."""

from functools import partial
from typing import NamedTuple

from monitor.core import scans
from monitor.core.scans import ChangeScan
from monitor.source.changes import copies, scan
from monitor.source.connection import Source
from monitor.source.dialects.base import Reach

_AFTER_ANY_ROW = 4e9  # seconds, in 2096


class Volume(NamedTuple):
    predictions: int
    labels: int


class Volumes(NamedTuple):
    first: Volume
    usual: Volume
    recheck: Volume
    unbounded: list[str]
    """These are the tables that a large source must fetch whole, for want of a usable time."""


def volumes(source: Source, last: ChangeScan, clock: float | None) -> Volumes:
    """Counts for the passes that would follow the `last` scan, given its label clock."""
    model = source.model

    def within(reach: Reach) -> Volume:
        return Volume(*source.ask(partial(source.dialect.rows_to_copy, reach)))

    whole = within(Reach())
    if sum(whole) <= min(scan.SMALL, scans.SMALL_SOURCE):
        return Volumes(whole, whole, whole, [])
    usual, recheck = (
        within(copies.from_midnight(model, *copies.span(model, last.as_of, last, clock, recheck=x)))
        for x in (False, True)
    )
    always = within(Reach(_AFTER_ANY_ROW, _AFTER_ANY_ROW))
    unbounded = [r for r, n, of in zip(Volume._fields, always, whole, strict=True) if n == of > 0]
    return Volumes(whole, usual, recheck, unbounded)
