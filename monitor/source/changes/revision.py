"""The change scan of a large source, which revises the last one from the newest rows.

It sorts the days that have changed into two kinds. One has only gained rows with new times, and is
`grown`: those rows can be added to its counts. Anything else gives a day a new checksum, and so has
it recounted.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import pandas as pd

from monitor.core import scans
from monitor.core.calendar import DAY, HOUR, day_of, day_start
from monitor.core.scans import Changes, ChangeScan, RecentRows, Tracking
from monitor.source.changes import counting, new_labels, new_predictions, recent_rows
from monitor.source.changes.counting import NO_TIME
from monitor.source.changes.recheck_schedule import days_to_recheck, is_due_for_recheck
from monitor.source.connection import Source

DENSE_LABELS = 500_000
"""More watched labels than this are counted once an hour, unless they are few for the source."""
_DENSE_SHARE = 0.05
_MOST_NEW = 1 / 4  # of a day's rows; beyond that a recount is quicker than adding them
_MOST_UNSETTLED = 1 / 8  # of a day's predictions, in either table
_MANY_BACKFILLED = 0.01


@dataclass(frozen=True)
class Revision:
    source: Source
    now: float
    last: ChangeScan
    tracking: Tracking
    """That of the `last` scan."""
    clock: float | None
    """The label clock of the last pass."""
    also: Collection[date]
    """Days to recount in any case."""
    thorough: bool
    """Whether to count all watched labels, even if they are dense and that is not due."""

    def changes(self) -> Changes:
        predictions, labels, tracking = self._predictions, self._labels, self.tracking
        grown = self._new_rows.keys() | tracking.unsettled if self._has_changed else set()
        untimed = self._untimed
        revised = Tracking(
            predictions=recent_rows.from_bucket(self._settled[0], self._start_of_the_newest_day),
            labels=recent_rows.from_bucket(self._settled[1], self._remembered_since),
            unmatched=self._unmatched,
            untimed=untimed.days if untimed else tracking.untimed,
            checked_at=self.now if self._checks_all else tracking.checked_at,
            unchecked=frozenset(() if self._checks_all else self._unchecked),
            unsettled=self._unsettled if self._has_changed else tracking.unsettled,
        )
        # Buckets before the first that was kept are in the total already.
        first = min(tracking.labels.buckets, default=0)
        gain = sum(n for at, n in labels.rows.buckets.items() if at >= first)
        gain -= sum(tracking.labels.buckets.values())
        scan = replace(
            self.last,
            as_of=self.now,
            days=predictions.days,
            label_rows=self.last.label_rows
            + gain
            + (untimed.gain_since(tracking) if untimed else 0),
            newest_label=labels.rows.seen_until or None,
            skipped=self._skipped,
            tracking=revised,
        )
        late = sum(n for n in labels.gains.values() if n > 0)
        backfilled = late > _MANY_BACKFILLED * self._watched_labels
        return Changes(scan.with_recounts_of(self._to_recount), frozenset(grown), backfilled)

    @property
    def next_row_at(self) -> float:
        return counting.next_time(self._predictions.counts, self._label_counts)

    @cached_property
    def _rechecked(self) -> set[date]:
        return days_to_recheck(self.source, self.now, self.last).union(self.also)

    @cached_property
    def _predictions(self) -> new_predictions.NewPredictions:
        return new_predictions.find(self.source, self.now, self.last, self._rechecked)

    @cached_property
    def _watched_since(self) -> int:
        return new_labels.watched_since(self.source, self.clock)

    @property
    def _remembered_since(self) -> int:
        return new_labels.remembered_since(self.source, self.clock)

    @cached_property
    def _watched_labels(self) -> int:
        timed = (n for at, n in self.tracking.labels.buckets.items() if at >= self._watched_since)
        return sum(timed) + sum(n for n, _ in self.tracking.untimed.values())

    @cached_property
    def _checks_all(self) -> bool:
        """Says whether this pass counts all watched labels, and not only the newest."""
        first = day_of(self._watched_since, self.source.model.timezone)
        rows = sum(seen.rows for day, seen in self.last.days.items() if day >= first)
        are_dense = self._watched_labels > max(DENSE_LABELS, _DENSE_SHARE * rows)
        is_due = self.now // HOUR != self.tracking.checked_at // HOUR
        return self.thorough or is_due or not (are_dense and self.source.labels.time)

    @cached_property
    def _labels_since(self) -> int:
        """Gives the time from which labels must be counted by bucket."""
        labels, watched = self.tracking.labels, self._watched_since
        newest = counting.start_of(labels.settled_until - HOUR)
        if self._checks_all and not new_labels.are_as_they_were(
            self.source, labels.buckets, watched, newest
        ):
            return watched
        return newest

    @cached_property
    def _label_counts(self) -> pd.DataFrame:
        since, seen = self._labels_since, self.tracking.labels.seen_until
        return self.source.frame(
            new_labels.timed_by_bucket(self.source, self.now, since, seen, strays=self._checks_all)
        )

    @cached_property
    def _labels(self) -> recent_rows.Comparison:
        counts, since = self._label_counts, self._labels_since
        return recent_rows.compare(self.tracking.labels, counts, since, self.now)

    @cached_property
    def _untimed(self) -> new_labels.Untimed | None:
        return (
            new_labels.untimed(self.source, self.now, self._watched_since)
            if self._checks_all
            else None
        )

    @property
    def _has_changed(self) -> bool:
        return self._predictions.has_changed or self._labels.has_changed

    @cached_property
    def _settled(self) -> tuple[RecentRows, RecentRows]:
        """Gives the predictions' and the labels' recent rows, with their new settled cutoffs."""
        predictions, labels = self._predictions.rows, self._labels.rows
        if not self._has_changed:
            return predictions, labels
        a_day = max((seen.rows for seen in list(self._predictions.days.values())[-7:]), default=0)
        # Where no day takes in new rows, there is nothing to gain by leaving any unsettled.
        share = _MOST_UNSETTLED * (a_day >= scans.LARGE_DAY and self._rows_can_be_added)
        of_a_week = sum(n for at, n in labels.buckets.items() if at > labels.seen_until - 7 * DAY)
        return (
            recent_rows.settled(predictions, share * DAY),
            recent_rows.settled(labels, share * a_day / max(of_a_week, 1) * 7 * DAY),
        )

    @property
    def _rows_can_be_added(self) -> bool:
        """A label changes the counts of all rows of its entity, and no id leads to those."""
        return not self.source.model.predictions.entity

    @property
    def _start_of_the_newest_day(self) -> int:
        zone = self.source.model.timezone
        return day_start(day_of(self._settled[0].settled_until, zone), zone)

    @cached_property
    def _new_labels(self) -> new_labels.Traced:
        """Traces the buckets with labels after the last settled cutoff to their predictions."""
        counts = self._label_counts
        is_new = (counts["bucket"] >= 0) & (counts["last"] > self.last.settled.labels)
        buckets = counts["bucket"][is_new].tolist() if self._has_changed else []
        return new_labels.trace(self.source, self.now, self._sized(buckets), self.last.rows)

    @cached_property
    def _late_labels(self) -> new_labels.Traced:
        return new_labels.trace(
            self.source, self.now, self._sized(self._labels.upset), self.last.rows
        )

    def _sized(self, buckets: Collection[int]) -> dict[int, int]:
        return {bucket: self._labels.rows.buckets.get(bucket, 0) for bucket in buckets}

    def _rows_after(self, counts: pd.DataFrame, time: float) -> Counter[date]:
        """Counts by day the rows of the buckets that have any after `time`."""
        days = counting.by_day(self.source, counts[counts["last"] > time], n="sum")
        return Counter({day: found["n"] for day, found in days.items()})

    @cached_property
    def _newly_labelled(self) -> Counter[date]:
        return self._rows_after(self._new_labels.counts, self.last.settled.labels)

    @cached_property
    def _new_rows(self) -> Counter[date]:
        made = self._rows_after(self._predictions.counts, self.last.settled.predictions)
        return made + self._newly_labelled

    @property
    def _unsettled(self) -> frozenset[date]:
        made = self._rows_after(self._predictions.counts, self._settled[0].settled_until)
        told = self._rows_after(self._new_labels.counts, self._settled[1].settled_until)
        return frozenset(made + told)

    @property
    def _unchecked(self) -> set[date]:
        return self._newly_labelled.keys() | self.tracking.unchecked

    @cached_property
    def _to_recount(self) -> set[date]:
        days = self._predictions.days
        due = self._rechecked | self._rows_after(self._late_labels.counts, -1).keys()
        due |= self._untimed.changed_since(self.tracking) if self._untimed else set()
        if self._has_changed:
            most = _MOST_NEW * self._rows_can_be_added
            due |= {d for d, n in self._new_rows.items() if d in days and n > most * days[d].rows}
        return due | self._may_have_had_labels_moved

    @property
    def _may_have_had_labels_moved(self) -> set[date]:
        """Lists the days whose new labels may be old rows that were updated, time and all.

        Added as new, those would count twice. They show as a loss in their old bucket, so a day is
        safe if no bucket since its start has lost a label.
        """
        zone, gains = self.source.model.timezone, self._labels.gains
        if any(gains[bucket] < 0 for bucket in self._labels.upset):
            return self._unchecked
        starts = {day: day_start(day, zone) - DAY for day in self._unchecked if self._checks_all}
        old = {day: start for day, start in starts.items() if start < self._watched_since}
        known = [start for start in old.values() if start >= self._remembered_since]
        buckets = self.tracking.labels.buckets
        if known and new_labels.are_as_they_were(
            self.source, buckets, min(known), self._watched_since
        ):
            return {day for day, start in old.items() if start not in known}
        return set(old)

    @cached_property
    def _unmatched(self) -> dict[int, int]:
        found = self.tracking.unmatched | self._new_labels.unmatched | self._late_labels.unmatched
        # A label may come before its prediction, so unmatched ones are rechecked on a schedule.
        due = [
            b
            for b in self.tracking.unmatched
            if b >= 0 and is_due_for_recheck(b, self.now, self.last)
        ]
        found |= new_labels.unmatched(self.source, self.now, self._sized(due), self.last.rows)
        if self._untimed and self._untimed.unmatched is not None:
            found[NO_TIME] = self._untimed.unmatched
        return {b: n for b, n in found.items() if n and (b == NO_TIME or b >= self._watched_since)}

    @property
    def _skipped(self) -> dict[str, int]:
        found = counting.skipped(self._predictions.counts, self._label_counts)
        if not self._checks_all:
            del found["label_with_unreadable_time"]
        unmatched = {"label_without_prediction": sum(self._unmatched.values())}
        return self.last.skipped | found | unmatched
