"""Telling a correction from a loss, when a recount finds fewer rows than are stored.

History outlives the source, so a day whose rows are being purged or reloaded is held as it is.
"""

import math
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from monitor.core.scans import A_MONTH, ChangeScan, ScannedDay
from monitor.core.summaries import DayTotals
from monitor.source import Source, has_labels_before, labels_by_day, rows_by_day
from monitor.store.records import Hold, LastPass, StoredDay

RELOAD_ROWS = 5
_RELOAD_SHARE = 0.10
_STRAYS = 0.05  # of a day's rows: so few older ones may be what a purge has passed over


@dataclass(frozen=True)
class Holds:
    """It looks in the source only if a day has lost rows."""

    source: Source
    scan: ChangeScan
    stored: dict[date, StoredDay]
    before: LastPass | None

    def reason(self, old: StoredDay, totals: DayTotals) -> Hold | None:
        if totals.predictions < old.predictions and not self._predictions_remain_before(old):
            return "retention"
        # Late labels may make up the number, but they do not bring back the ones that went.
        fewer = totals.labelled < old.labels or (old.held == "retention" and old.first_label)
        if fewer and not (self._has_new_times(old, totals) or self._labels_remain_before(old)):
            return "retention"
        # Against the most ever seen, or a slow purge would pass as a string of corrections.
        for most, left in (
            (old.most_predictions, totals.predictions),
            (old.most_labels, totals.labelled),
        ):
            lost = most - left
            if lost > _RELOAD_SHARE * most and (
                lost > RELOAD_ROWS or old.held or self._half_is_gone
            ):
                return "reload"
        return None

    def _predictions_remain_before(self, old: StoredDay) -> bool:
        """Says whether some earlier day is still whole, and more than a few strays."""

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

    def _labels_remain_before(self, old: StoredDay) -> bool:
        """Says whether the labels that are as old as the day's first are still there."""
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

    def _has_new_times(self, old: StoredDay, totals: DayTotals) -> bool:
        """Says whether the day's labels have all been loaded again, with later times."""
        if not (old.first_label and old.last_label and totals.first_label and totals.last_label):
            return False
        shifts = totals.first_label - old.first_label, totals.last_label - old.last_label
        is_shifted = totals.well_labelled == old.labels and math.isclose(*shifts, abs_tol=1)
        stored = sum(day.labels for day in self.stored.values() if day.day in self.scan.days)
        are_back = self.scan.label_rows >= (1 - _RELOAD_SHARE) * stored
        return are_back and (is_shifted or totals.first_label > old.last_label)

    @cached_property
    def _half_is_gone(self) -> bool:
        """Says whether the source has lost over half of its predictions or of its labels.

        Where labels are rare, even an emptied table takes only a few from each day.
        """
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
    def _labels_by_day(self) -> dict[date, int]:
        return labels_by_day(self.source, self.scan)


def _is_whole(day: StoredDay, found: dict[date, ScannedDay]) -> bool:
    return found.get(day.day, ScannedDay()).rows >= (1 - _RELOAD_SHARE) * day.predictions
