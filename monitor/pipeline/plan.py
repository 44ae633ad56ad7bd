"""Which days a pass recounts, and which of the recounts may replace what is stored."""

import math
import zlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from monitor.config import Model
from monitor.config.fingerprint import Fingerprint, calendar_of, fingerprint_by_day
from monitor.core import scans
from monitor.core.calendar import HOUR, day_end, day_start
from monitor.core.scans import ChangeScan, Cutoff, ScannedDay
from monitor.core.summaries import DayTotals, Summaries
from monitor.pipeline.day_counts import totals_before, totals_by_day
from monitor.pipeline.holds import SourceContext, end_of_wait, hold_for
from monitor.source import Source, recount
from monitor.store.records import Hold, LastPass, StoredDay

_BATCH_DAYS = 31
_MOST_BATCHES_FOR_ROWS = 32  # without indexes each batch scans both tables, so bound their number
_MARGIN = 5e-7  # seconds: under the microsecond in which times differ, and over any rounding


def held_until(day: StoredDay, model: Model) -> float:
    """Gives the time up to which a held day's predictions stay as stored. Later ones still count.

    It is the day's end if later ones cannot be told from those, or cannot be added to them.
    """
    if day.dated or day.uncorrected or day.settings.calendar != calendar_of(model):
        return day.ends_at
    return min(day.counted_at, day.matures_from - _MARGIN)


@dataclass(frozen=True)
class Plan:
    """The decisions of one pass: which days to recount, and whether to replace or hold each."""

    source: Source
    scan: ChangeScan
    stored: dict[date, StoredDay]
    now: float
    before: LastPass | None
    """The last pass, which is when every day that is not held yet was last seen whole."""
    overwrite: Collection[date] = ()
    regroup: bool = False
    """Whether the time settings have changed, and the source is known to have lost nothing."""

    @property
    def model(self) -> Model:
        return self.source.model

    def days(self) -> list[date]:
        """Lists the days that are due for a recount."""

        def is_due(day: date) -> bool:
            old = self.stored.get(day)
            if old is None or day in self.overwrite:
                return True
            if self.now < min(old.counted_at, old.starts_at):
                return False  # counted by a pass whose clock was ahead; those rows are not lost
            if self.before and self.before.as_of < self._end_of_wait(old) <= self.now:
                return True
            return old.revision != self._revision(day)

        return sorted(filter(is_due, self.scan.days.keys() | self.stored.keys()))

    def can_take_new_rows(self, day: date) -> bool:
        """Says whether a day's counts are up to date but for new rows, and worth adding to."""
        old = self.stored.get(day)
        is_current = old and not old.held and old.revision == self._revision(day)
        return bool(old and is_current and old.predictions >= scans.LARGE_DAY)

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

    def record(self, day: date, totals: DayTotals, counts: Summaries) -> StoredDay | None:
        """Gives a recounted day's record: a new one, the old one held, or None if it is gone."""
        old = None if day in self.overwrite else self.stored.get(day)
        if old and old.settings.calendar != calendar_of(self.model):
            # Rows have moved between days, so this day's own count proves nothing either way.
            if old.held:
                return self._held(old, old.held)
            if self.regroup:
                old = None
        if old and (hold := self._hold_for(old, self._comparable(old, totals, counts))):
            if not self._has_rows_that_are_not_due(old):
                return self._held(old, hold)
            old = None
        return self._counted(day, totals, old) if totals.predictions else None

    def has_lost_later_rows(self, old: StoredDay, totals: DayTotals, counts: Summaries) -> bool:
        """Says whether the predictions that were added to a held day must now be held too."""
        found = self._comparable(old, totals, counts)
        has_lost = found.predictions < old.predictions or found.labelled < old.labels
        return has_lost and bool(self._hold_for(replace(old, held=None), found))

    def record_with_later_rows(self, old: StoredDay, totals: DayTotals, until: float) -> StoredDay:
        """Gives the record of a day that is held `until` some time, and counted on from there."""
        return replace(
            self._counted(old.day, totals, old),
            settings=old.settings,
            revision=old.revision,
            counted_at=until,
            held=old.held,
            held_clock=old.held_clock,
        )

    def _comparable(self, old: StoredDay, totals: DayTotals, counts: Summaries) -> DayTotals:
        """Leaves out the hours that a running day has gained, as those would hide a loss."""
        has_gained_hours = totals.last_hour >= old.matures_from and old.counted_at < old.ends_at
        if has_gained_hours and (old.held or old.settings == self._settings(old.day)):
            return totals_before(self.model, counts, old.day, old.matures_from)
        return totals

    def _hold_for(self, old: StoredDay, found: DayTotals) -> Hold | None:
        return hold_for(old, found, self._context, waited=self._end_of_wait(old) <= self.now)

    def _end_of_wait(self, old: StoredDay) -> float:
        if old.day not in self.scan.days:
            return math.inf
        return end_of_wait(old, self.model.labels.maturity)

    @cached_property
    def _context(self) -> SourceContext:
        return SourceContext(self.source, self.scan, self.stored, self.before)

    def _has_rows_that_are_not_due(self, old: StoredDay) -> bool:
        """Says whether a day only seems to have lost rows, as a clock that was ahead counted it."""
        if old.counted_at <= self.now:
            return False
        then = recount(self.source, [old.day], Cutoff(old.counted_at, old.counted_at), 0)
        return not self._hold_for(old, totals_by_day(self.model, then).get(old.day, DayTotals()))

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
        has_lost_labels = old and totals.well_labelled < old.labels
        return StoredDay(
            day=day,
            starts_at=day_start(day, self.model.timezone),
            ends_at=end,
            matures_from=end if seen.dated else min(end, totals.last_hour + HOUR),
            dated=seen.dated,
            settings=self._settings(day),
            # Labels may be away for only a moment, so a day that has lost any is looked at again.
            revision="" if has_lost_labels and not self.scan.is_small else self._revision(day),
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
        # These call for a recount too, though they change nothing in what a held day means.
        return "-".join([*parts, *self.model.shadow_versions, *self._features, *self._amounts])

    @cached_property
    def _amounts(self) -> list[str]:
        classes = self.model.classes_with_amount_bands
        return [f"amounts{len(classes)}"] if classes else []

    @cached_property
    def _features(self) -> list[str]:
        names = sorted(self.model.predictions.features)
        return [f"{zlib.crc32(repr(names).encode()):x}"] if names else []
