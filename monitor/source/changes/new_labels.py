"""Finding a large source's new, late and lost labels, and the days that they belong to."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import pandas as pd

from monitor.core.calendar import DAY, HOUR, day_of, day_start
from monitor.core.scans import ChangeScan, Tracking
from monitor.source.changes import counting, label_queries, recent_rows
from monitor.source.changes.counting import NO_TIME
from monitor.source.changes.recheck_schedule import is_due_for_recheck
from monitor.source.connection import Source

DENSE = 500_000
"""More watched labels than this are counted once an hour, unless they are few for the source."""
_DENSE_SHARE = 0.05
_MANY_BACKFILLED = 0.01


@dataclass(frozen=True)
class NewLabels:
    """The labels of a source against the last scan. Each query runs when it is first needed."""

    source: Source
    now: float
    last: ChangeScan
    before: Tracking
    """That of the `last` scan."""
    clock: float | None
    """The label clock of the last pass."""
    thorough: bool
    """Whether to count all watched labels, even if they are dense and that is not due."""

    @cached_property
    def checks_all(self) -> bool:
        """Says whether this pass counts all watched labels, and not only the newest."""
        first = day_of(self._watched_since, self.source.model.timezone)
        rows = sum(seen.rows for day, seen in self.last.days.items() if day >= first)
        are_dense = self.source.labels.time and self._watched > max(DENSE, _DENSE_SHARE * rows)
        is_due = self.now // HOUR != self.before.checked_at // HOUR
        return self.thorough or is_due or not are_dense

    @cached_property
    def counts(self) -> pd.DataFrame:
        """Counts the labels by bucket, as far back as any may have changed."""
        since, seen, strays = self._changed_since, self.before.labels.seen_until, self.checks_all
        select = label_queries.timed_by_bucket(self.source, self.now, since, seen, strays=strays)
        return self.source.frame(select)

    @cached_property
    def compared(self) -> recent_rows.Comparison:
        return recent_rows.compare(self.before.labels, self.counts, self._changed_since, self.now)

    @cached_property
    def untimed(self) -> label_queries.Untimed | None:
        if not self.checks_all:
            return None
        return label_queries.untimed(self.source, self.now, self._watched_since)

    @property
    def remembered_since(self) -> int:
        return label_queries.remembered_since(self.source, self.clock)

    @property
    def gain(self) -> int:
        """Gives the change in the number of labels."""
        had, has = self.before.labels.buckets, self.compared.rows.buckets
        first = min(had, default=0)  # earlier buckets are in the total already
        timed = sum(n for start, n in has.items() if start >= first) - sum(had.values())
        return timed + (self.untimed.gain_since(self.before) if self.untimed else 0)

    @property
    def were_backfilled(self) -> bool:
        late = sum(n for n in self.compared.gains.values() if n > 0)
        return late > _MANY_BACKFILLED * self._watched

    def by_day(self, after: float) -> Counter[date]:
        """Counts, by the day of their prediction, about the labels that are timed `after` this.

        It must be no earlier than the last settled cutoff.
        """
        return counting.rows_after(self.source, self._unsettled.counts, after)

    def days_to_recount(self, labelled: Collection[date]) -> set[date]:
        """Lists the days whose labels have changed in some way other than by new ones.

        `labelled` are the days that have had new labels since all were last counted.
        """
        days = set(counting.rows_after(self.source, self._late.counts, 0))
        days |= self.untimed.changed_since(self.before) if self.untimed else set()
        return days | self._may_have_been_updated(labelled)

    def unmatched(self) -> dict[int, int]:
        """Counts the watched labels that match no prediction, by bucket."""
        now, found = self.now, self.before.unmatched.copy()
        # A label may come before its prediction, so unmatched ones are rechecked on a schedule.
        due = [start for start in found if start >= 0 and is_due_for_recheck(start, now, self.last)]
        found |= label_queries.unmatched(self.source, now, self._sized(due), self.last.rows)
        if self.compared.has_changed:
            found |= self._unsettled.unmatched | self._late.unmatched
        if self.untimed and self.untimed.unmatched is not None:
            found[NO_TIME] = self.untimed.unmatched
        return {b: n for b, n in found.items() if n and (b == NO_TIME or b >= self._watched_since)}

    def _may_have_been_updated(self, labelled: Collection[date]) -> set[date]:
        """Picks the days whose new labels may be old rows that were updated, time and all.

        Added as new, those would count twice. They show as a loss in their old bucket, so a day is
        safe if no bucket since its start has lost a label.
        """
        if any(self.compared.gains[bucket] < 0 for bucket in self.compared.upset):
            return set(labelled)
        zone = self.source.model.timezone
        starts = {day: day_start(day, zone) - DAY for day in labelled if self.checks_all}
        old = {day: start for day, start in starts.items() if start < self._watched_since}
        known = [start for start in old.values() if start >= self.remembered_since]
        if known and self._are_as_they_were(min(known), self._watched_since):
            return {day for day, start in old.items() if start not in known}
        return set(old)

    @cached_property
    def _watched_since(self) -> int:
        return label_queries.watched_since(self.source, self.clock)

    @cached_property
    def _watched(self) -> int:
        timed = (n for at, n in self.before.labels.buckets.items() if at >= self._watched_since)
        return sum(timed) + sum(n for n, _ in self.before.untimed.values())

    @cached_property
    def _changed_since(self) -> int:
        newest = counting.start_of(self.before.labels.settled_until - HOUR)
        if self.checks_all and not self._are_as_they_were(self._watched_since, newest):
            return self._watched_since
        return newest

    def _are_as_they_were(self, start: int, end: int) -> bool:
        """Says whether the labels timed in [start, end) are still those of the last scan."""
        had = {at: n for at, n in self.before.labels.buckets.items() if start <= at < end}
        expected = sum(had.values()), sum(at * n for at, n in had.items())
        return counting.labels_between(self.source, start, end) == expected

    @cached_property
    def _unsettled(self) -> label_queries.Traced:
        is_new = (self.counts["bucket"] >= 0) & (self.counts["last"] > self.last.settled.labels)
        return self._trace(self.counts["bucket"][is_new].tolist())

    @cached_property
    def _late(self) -> label_queries.Traced:
        return self._trace(self.compared.upset)

    def _trace(self, buckets: Collection[int]) -> label_queries.Traced:
        return label_queries.trace(self.source, self.now, self._sized(buckets), self.last.rows)

    def _sized(self, buckets: Collection[int]) -> dict[int, int]:
        return {bucket: self.compared.rows.buckets.get(bucket, 0) for bucket in buckets}
