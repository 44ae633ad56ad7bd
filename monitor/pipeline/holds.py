"""Telling a correction from a loss, when a recount finds fewer rows than are stored.

History outlives the source, so a day whose rows are being purged or reloaded is held as it is.
`hold_for` decides that, and does no I/O. `SourceContext` looks up what it asks about.
"""

import math
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Protocol

from monitor.core.calendar import DAY
from monitor.core.scans import A_MONTH, ChangeScan, ScannedDay
from monitor.core.summaries import DayTotals
from monitor.source import Source
from monitor.source.changes.counting import has_labels_before, rows_by_day
from monitor.source.changes.scan import labels_by_day
from monitor.store.records import Hold, LastPass, StoredDay

RELOAD_ROWS = 5
_RELOAD_SHARE = 0.10
_ERASED_SHARE = 0.01
_STRAYS = 0.05  # of a day's rows: so few older ones may be what a purge has passed over
_PURGE_GOES_ON_WITHIN = 8 * DAY  # long enough for a weekly job


class Context(Protocol):
    """What the rest of the source says about a day that has lost rows."""

    def has_older_predictions(self, old: StoredDay) -> bool:
        """Says whether some earlier day is still whole, and more than a few strays."""

    def has_older_labels(self, old: StoredDay) -> bool:
        """Says whether the labels that are as old as the day's first are still there."""

    def has_lost_older_days(self, old: StoredDay) -> bool:
        """Says whether some earlier day has been purged."""

    def has_its_labels_back(self) -> bool:
        """Says whether the source has about as many labels as are stored."""

    def has_lost_half(self) -> bool:
        """Says whether the source has just lost over half of its predictions or of its labels."""


def hold_for(old: StoredDay, found: DayTotals, context: Context, *, waited: bool) -> Hold | None:
    """Gives the reason to hold a stored day, or None if what a recount `found` may replace it.

    `waited` says that the day is held, and that its `end_of_wait` has passed. Losses count from
    the most rows that the day ever had, or a slow purge would pass as a string of corrections.
    """
    if _is_being_purged(old, found, context):
        if waited and _has_lost_at_most(_RELOAD_SHARE, old, found):
            return None  # a purge would have taken more by now
        return "retention"
    for most, left in _sizes(old, found):
        lost = most - left
        if lost > _RELOAD_SHARE * most and (
            lost > RELOAD_ROWS or old.held or context.has_lost_half()
        ):
            return "reload"
    return None


def end_of_wait(old: StoredDay, maturity: float) -> float:
    """Gives when a day that is held for retention has shown whether its purge goes on.

    A day that was final when it was held misses no label, so it may as well stay held.
    """
    clock = old.held_clock or 0
    if old.held != "retention" or clock >= old.matures_from + maturity:
        return math.inf
    return max(old.counted_at, clock) + _PURGE_GOES_ON_WITHIN


def _is_being_purged(old: StoredDay, found: DayTotals, context: Context) -> bool:
    """Says whether the day has lost the oldest rows that the source had, and not by an erasure."""
    has_lost_predictions = found.predictions < old.predictions
    # A purge of labels takes the first one first.
    has_lost_first_label = (found.first_label or math.inf) > (old.first_label or math.inf)
    is_an_erasure = (
        _has_lost_at_most(_ERASED_SHARE, old, found)
        and (has_lost_predictions or not has_lost_first_label)
        and not context.has_lost_older_days(old)
    )
    if is_an_erasure:
        return False
    if has_lost_predictions and not context.has_older_predictions(old):
        return True
    # Late labels may make up the number, but they do not bring back the ones that went.
    if found.labelled < old.labels or (old.held == "retention" and old.first_label):
        are_reloaded = _has_new_label_times(old, found) and context.has_its_labels_back()
        return not (are_reloaded or context.has_older_labels(old))
    return False


def _sizes(old: StoredDay, found: DayTotals) -> list[tuple[int, int]]:
    """Gives the most predictions that the day had and how many are left, then those of labels."""
    return [(old.most_predictions, found.predictions), (old.most_labels, found.labelled)]


def _has_lost_at_most(share: float, old: StoredDay, found: DayTotals) -> bool:
    """A single row is within any share, unless it was the day's only one."""
    return all(most - left <= max(share * most, min(1, left)) for most, left in _sizes(old, found))


def _has_new_label_times(old: StoredDay, found: DayTotals) -> bool:
    """Says whether the day's labels all have later times, as if they had been loaded again."""
    if not (old.first_label and old.last_label and found.first_label and found.last_label):
        return False
    shifts = found.first_label - old.first_label, found.last_label - old.last_label
    is_shifted = found.well_labelled == old.labels and math.isclose(*shifts, abs_tol=1)
    return is_shifted or found.first_label > old.last_label


@dataclass(frozen=True)
class SourceContext:
    """The `Context` of a pass. It looks in the source only when it is asked."""

    source: Source
    scan: ChangeScan
    stored: dict[date, StoredDay]
    before: LastPass | None

    def has_older_predictions(self, old: StoredDay) -> bool:
        def any_is_whole(days: list[StoredDay], found: dict[date, ScannedDay]) -> bool:
            return any(_is_whole(d, found) for d in days)

        earlier = [
            day
            for day in self.stored.values()
            if day.day < old.day
            and day.predictions > _STRAYS * old.predictions
            and _is_whole(day, self.scan.days)
        ]
        # The scan of a large source may be hours old. The nearest day is nearly always enough.
        return any(
            any_is_whole(days, rows_by_day(self.source, [d.day for d in days], self.scan.as_of))
            for days in (earlier[-1:], earlier[:-1])
        )

    def has_older_labels(self, old: StoredDay) -> bool:
        earlier = [day for day in self.stored.values() if old.day - A_MONTH <= day.day < old.day]
        if (first := old.first_label) and self.source.model.labels.time:
            begun = [day for day in earlier if (day.first_label or math.inf) <= first]
            had = sum(day.labels if (day.last_label or 0) <= first else 1 for day in begun)
            enough = int(max(_STRAYS * old.labels, had / 2)) + 1
            return has_labels_before(self.source, int(first) + 1, enough)
        if old.held == "retention" and not self.scan.is_small:
            return False  # spares a costly look
        had = sum(day.labels for day in earlier)
        left = sum(n for day, n in self._labels_by_day.items() if day < old.day)
        return left > max(_STRAYS * old.labels, had / 2)

    def has_lost_older_days(self, old: StoredDay) -> bool:
        return old.day > self._first_purged_day

    def has_its_labels_back(self) -> bool:
        stored = sum(day.labels for day in self.stored.values() if day.day in self.scan.days)
        return self.scan.label_rows >= (1 - _RELOAD_SHARE) * stored

    def has_lost_half(self) -> bool:
        """Where labels are rare, even an emptied table takes only a few from each day."""
        before, scan = self.before, self.scan
        if before is None:
            return False
        pairs = [(before.source_rows, scan.rows), (before.source_label_rows, scan.label_rows)]
        if not scan.is_small:
            # A day's turn may come hours after the loss, so the stored days are the measure.
            stored = sum(day.labels for day in self.stored.values() if day.held != "retention")
            pairs.append((stored, sum(self._labels_by_day.values())))
        return any(had - left > max(had / 2, RELOAD_ROWS) for had, left in pairs)

    @cached_property
    def _first_purged_day(self) -> date:
        purged = (
            day.day
            for day in self.stored.values()
            if day.held == "retention" or not _is_whole(day, self.scan.days)
        )
        return min(purged, default=date.max)

    @cached_property
    def _labels_by_day(self) -> dict[date, int]:
        return labels_by_day(self.source, self.scan)


def _is_whole(day: StoredDay, found: dict[date, ScannedDay]) -> bool:
    return found.get(day.day, ScannedDay()).rows >= (1 - _RELOAD_SHARE) * day.predictions
