"""Which days a pass recounts, and which of the recounts may replace what is stored."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from monitor.config import Model
from monitor.config.fingerprint import Fingerprint, fingerprint_by_day
from monitor.core.calendar import HOUR, day_end, day_start
from monitor.core.summaries import ChangeScan, DayTotals, ScannedDay
from monitor.store.records import Hold, LastPass, StoredDay

_BATCH_DAYS = 31
_MOST_BATCHES_FOR_ROWS = 32  # without indexes each batch scans both tables, so bound their number

_RELOAD_SHARE = 0.10
_RELOAD_ROWS = 5
_ROUNDING = 1e-5  # seconds


@dataclass(frozen=True)
class Plan:
    """The decisions of one pass: which days to recount, and whether to replace or hold each."""

    model: Model
    scan: ChangeScan
    stored: dict[date, StoredDay]
    now: float
    oldest: Callable[[str], float | None]
    """A function that gives the first time in the source's "predictions" or "labels".

    It is called only if rows are lost.
    """
    labels_by_day: Callable[[], dict[date, int]]
    """A function that counts the source's labels by day. It too is called only if rows are lost."""
    before: LastPass | None
    """The last pass, which is when every day that is not held yet was last seen whole."""
    overwrite: Collection[date] = ()
    regroup: bool = False
    """Whether the time settings have changed, and the source is known to have lost nothing."""

    def days(self) -> list[date]:
        """Lists the days that are due for a recount."""

        def is_due(day: date) -> bool:
            old = self.stored.get(day)
            if old is None or day in self.overwrite:
                return True
            if self.now < min(old.counted_at, old.ends_at):
                return False  # counted by a pass whose clock was ahead; those rows are not lost
            return old.revision != self._revision(day)

        return sorted(filter(is_due, self.scan.days.keys() | self.stored.keys()))

    def batches(self, days: list[date], rows: int) -> Iterator[list[date]]:
        """Splits the days into batches of about `rows` rows, or more if there would be too many."""
        budget = max(rows, sum(map(self._rows, days)) / _MOST_BATCHES_FOR_ROWS)
        batch: list[date] = []
        for day in days:
            batch.append(day)
            if len(batch) == _BATCH_DAYS or sum(map(self._rows, batch)) >= budget:
                yield batch
                batch = []
        if batch:
            yield batch

    def record(self, day: date, totals: DayTotals) -> StoredDay | None:
        """Gives a recounted day's record: a new one, the old one held, or None if it is gone."""
        old = None if day in self.overwrite else self.stored.get(day)
        if old and old.settings.calendar != self._settings(day).calendar:
            # Rows have moved between days, so this day's own count proves nothing either way.
            if old.held:
                return self._held(old, old.held)
            if self.regroup:
                old = None
        if old and (hold := self._loss(old, totals)):
            return self._held(old, hold)
        return self._counted(day, totals, old) if totals.predictions else None

    def _loss(self, old: StoredDay, totals: DayTotals) -> Hold | None:
        if totals.predictions < old.predictions and not self._predictions_remain_before(old):
            return "retention"
        # Late labels may make up the number, but they do not bring back the ones that went.
        fewer = totals.labelled < old.labels or (old.held == "retention" and old.first_label)
        if fewer and not self._labels_remain_before(old):
            return "retention"
        # Against the most ever seen, or a slow purge would pass as a string of corrections.
        for most, left in (
            (old.most_predictions, totals.predictions),
            (old.most_labels, totals.labelled),
        ):
            lost = most - left
            if lost > _RELOAD_SHARE * most and (
                lost > _RELOAD_ROWS or old.held or self._half_is_gone
            ):
                return "reload"
        return None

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
            pairs.append((stored, sum(self.labels_by_day().values())))
        return any(had - left > max(had / 2, _RELOAD_ROWS) for had, left in pairs)

    def _predictions_remain_before(self, old: StoredDay) -> bool:
        first = self.oldest("predictions")
        return first is not None and first < day_start(old.day, self.model.timezone)

    def _labels_remain_before(self, old: StoredDay) -> bool:
        timed = old.first_label is not None and self.model.labels.time
        if timed and (first := self.oldest("labels")) is not None:
            return first <= (old.first_label or 0) + _ROUNDING
        still_purged = old.held == "retention" and not self.scan.is_small  # spares a costly look
        return not still_purged and any(day < old.day for day in self.labels_by_day())

    @cached_property
    def _settings(self) -> Callable[[date], Fingerprint]:
        return fingerprint_by_day(self.model)

    def _held(self, old: StoredDay, hold: Hold) -> StoredDay:
        clock = (
            old.held_clock if old.held or not self.before else self.before.label_clock(self.model)
        )
        # A new hold is looked at once more: the rows may have been away for only a moment.
        revision = self._revision(old.day) if old.held else ""
        return replace(old, held=hold, held_clock=clock, revision=revision)

    def _counted(self, day: date, totals: DayTotals, old: StoredDay | None) -> StoredDay:
        seen, end = self.scan.days.get(day, ScannedDay()), day_end(day, self.model.timezone)
        return StoredDay(
            day=day,
            starts_at=day_start(day, self.model.timezone),
            ends_at=end,
            matures_from=end if seen.dated else min(end, totals.last_hour + HOUR),
            dated=seen.dated,
            settings=self._settings(day),
            revision=self._revision(day),
            counted_at=self.now,
            predictions=totals.predictions,
            labels=totals.well_labelled,
            most_predictions=max(totals.predictions, old.most_predictions if old else 0),
            most_labels=max(totals.well_labelled, old.most_labels if old else 0),
            repeats=totals.repeats,
            unusable_scores=totals.unusable_scores,
            unusable_weights=totals.unusable_weights,
            unusable_amounts=totals.unusable_amounts,
            shared_ids=totals.shared_ids,
            first_label=totals.first_label,
            last_label=self._seen(totals.last_label),
            last_flagged_label=self._seen(totals.last_flagged_label),
            last_unflagged_label=self._seen(totals.last_unflagged_label),
        )

    def _seen(self, label_time: float | None) -> float | None:
        """Caps a label's time at that of the newest label that the change scan saw.

        A label that came during the pass must not move the clock ahead of other days' counts.
        """
        newest = self.scan.newest_label
        return label_time and newest and min(label_time, newest)

    def _rows(self, day: date) -> int:
        return self.scan.days.get(day, ScannedDay()).rows

    def _revision(self, day: date) -> str:
        seen = self.scan.days.get(day)
        parts = [
            self._settings(day).digest,
            self.scan.generation,
            seen.checksum if seen else "gone",
        ]
        return "-".join([*parts, *self.model.shadow_versions])  # shadows do not move the clocks
