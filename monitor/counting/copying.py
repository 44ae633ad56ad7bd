"""Following a source whose rows must be copied before they can be counted, such as a warehouse.

Each pass makes a full scan of a copy. Most passes copy only the days that can still get labels.
Once in a round, a pass copies all the days that are rechecked, or more if labels come later than
that. Earlier days stay as the last scan saw them.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import pandas as pd
import sqlalchemy as sa
from propcache import cached_property

from monitor.config import Model
from monitor.core import scans
from monitor.core.calendar import DAY, day_of, day_start
from monitor.core.scans import ChangeScan, ScannedDay
from monitor.counting.full_scan import scan_with_checksums
from monitor.counting.holds import PURGE_CONTEXT
from monitor.counting.plan import RECHECK_ROUND, Plan, days_rechecked
from monitor.counting.strategy import Changes, Strategy, watched_since
from monitor.source import Source, buckets, census
from monitor.source.diagnose import refuse_rounded_ids
from monitor.source.loading.base import Reach
from monitor.source.rows import timed_between

_UNMATCHED = "label_without_prediction"
_ROOM_FOR_LATER = 1.5  # so that a label is found even if it is later than any so far
_AFTER_ANY_ROW = 4e9  # seconds, in 2096


class Copying(Strategy):
    def scan(self) -> Changes:
        """Scans a copy that has all that the pass will recount or look at, so that both agree."""
        context = self.context
        last = self.context.last_scan
        if context.preview_rows:
            start = self.source.start_of_newest(context.preview_rows)
            return Changes(self._scan_from(min(start, context.now - context.preview_days * DAY)))
        if not last or last.rows + last.label_rows <= scans.SMALL_SOURCE:
            return Changes(self._scan_from(0))

        since, lead = _span(self.model, context.now, last, context.label_clock, self._is_recheck)
        since = min(since, self._start_of_context(last, self._unfinished_days(last)))
        # If rows have gone, the days before are needed too. If those have lost rows too, all are.
        for _ in range(2):
            scan = self._scan_from(since, lead)
            since = self._start_of_context(last, self._shrunk_days(scan, last))
            if since >= self.source.loader.reach.predictions:
                return Changes(scan)
        return Changes(self._scan_from(0))

    @cached_property
    def _is_recheck(self) -> bool:
        last = self.context.last_scan
        return not last or not 0 <= self.context.now - last.rechecked_at < RECHECK_ROUND

    def _unfinished_days(self, last: ChangeScan) -> list[date]:
        """Lists the days that will be recounted whatever the scan finds, or may have rows back."""
        context = self.context
        stored = self.context.stored_days
        due = list(Plan(self.model, last, stored, context.now, context.last_pass).due_days())
        if context.last_pass and context.last_pass.as_of == last.as_of:
            # That pass ended, so a day that it did not store has no row that can be counted.
            due = [day for day in due if day in stored]
        if self._is_recheck:
            lately = context.now - PURGE_CONTEXT.total_seconds()
            short = (d for d in stored.values() if d.held or d.labels < d.most_labels)
            due += [d.day for d in short if max(d.counted_at, d.held_clock or 0) > lately]
        return [*due, *context.requested]

    def _shrunk_days(self, scan: ChangeScan, last: ChangeScan) -> list[date]:
        """Lists the days that have lost rows since the `last` scan, or are held and changed."""
        held = {day for day, stored in self.context.stored_days.items() if stored.held}

        def has_shrunk(day: date) -> bool:
            old = last.days.get(day, ScannedDay())
            new = scan.days.get(day, ScannedDay())
            has_lost = new.rows < old.rows or (new.label_rows or 0) < (old.label_rows or 0)
            return has_lost or (day in held and new.checksum != old.checksum)

        return list(filter(has_shrunk, held.union(last.days)))

    def _start_of_context(self, last: ChangeScan, days: Collection[date]) -> float:
        """Gives the time from which rows are needed to tell whether these days are being purged.

        That is a month before the first of them, or the day before it that has any rows.
        """
        if not days:
            return math.inf
        if not self.model.labels.time:
            return 0  # only the labels of all earlier days can tell
        first = min(days)
        previous = max((day for day in last.days if day < first), default=first)
        return day_start(min(first - PURGE_CONTEXT, previous), self.model.timezone)

    def _scan_from(self, since: float, label_lead: float = 0) -> ChangeScan:
        """Copies the days from `since` on, and scans them."""
        source = self.source
        now = self.context.now
        source.reach_to(census.reach_from_midnight(self.model, since, label_lead))
        refuse_rounded_ids(source)
        counted = census.take_census(source, now, checksum=True)
        labels = census.all_labels_by_prediction(source, now, checksum=True)
        lead, lag = self._lead_and_lag(labels)
        scan = scan_with_checksums(self.context, counted, labels)
        scan = replace(scan, label_lead=lead, label_lag=lag, rechecked_at=now)
        return self._with_earlier_days(scan) if source.loader.reach.predictions else scan

    def _lead_and_lag(self, labels: pd.DataFrame) -> tuple[float, float]:
        """Measures `label_lead` and `label_lag`, on labels by the bucket of their prediction."""
        columns = ["bucket", "first", "last"]
        times = labels.loc[labels["bucket"] >= 0, columns].astype(float).dropna()
        recent = times[times["last"] > self.context.now - days_rechecked(self.model) * DAY]
        lag = max([0, *(recent["last"] - recent["bucket"])])
        if self.model.is_one_table:  # a label may be in an earlier row of the same id
            return census.longest_life_of_an_id(self.source), lag
        return max([0, *(times["bucket"] - times["first"])]), lag

    def _with_earlier_days(self, scan: ChangeScan) -> ChangeScan:
        """Turns the scan of some days into one of the whole source, with what the last one saw."""
        last = self.context.last_scan
        first = day_of(self.source.loader.reach.predictions, self.model.timezone)
        days = {day: seen for day, seen in last.days.items() if day < first} if last else {}
        days |= {day: seen for day, seen in scan.days.items() if day >= first}
        # A label of an earlier day finds no prediction in a short copy, which proves nothing.
        unmatched = last.skipped[_UNMATCHED] if last and not self._is_recheck else self._unmatched()
        scan = replace(scan, days=days, skipped=scan.skipped | {_UNMATCHED: unmatched})
        if not last:
            return scan

        scan = replace(
            scan,
            label_rows=last.label_rows + _matched_labels(scan) - _matched_labels(last),
            newest_label=scan.newest_label or last.newest_label,
            label_lead=max(scan.label_lead, last.label_lead),
        )
        if self._is_recheck:
            return scan
        if files := scan.files:  # what has changed in them may be in an earlier day
            next_recheck = last.rechecked_at + RECHECK_ROUND
            files = replace(files, next_row_at=min(files.next_row_at, next_recheck))
        return replace(scan, files=files, label_lag=last.label_lag, rechecked_at=last.rechecked_at)

    def _unmatched(self) -> int:
        """Counts the watched labels that match no prediction. Without a time, none can be told."""
        source = self.source
        now = self.context.now
        if not source.labels.time:
            return 0
        copied = source.loader.reach.predictions + self.model.labels.maturity
        since = max(watched_since(self.model, self.context.label_clock or now), copied)
        where = timed_between(source, source.labels, since, now)
        select = buckets.unmatched_labels(source, now, where, sa.true())
        return sum(n for _, n in source.fetch(select))


def _matched_labels(scan: ChangeScan) -> int:
    return sum(day.label_rows or 0 for day in scan.days.values())


def _span(
    model: Model, now: float, last: ChangeScan, label_clock: float | None, is_recheck: bool
) -> tuple[float, float]:
    """Gives the time from which a pass needs predictions, and how much earlier it needs labels."""
    if label_clock is None or not last.days:
        return 0, 0  # no day is final yet
    newest = day_start(max(last.days), model.timezone)
    since = min(label_clock, newest) - model.labels.maturity - DAY
    if not is_recheck:
        return since, last.label_lead
    rechecked = days_rechecked(model) * DAY
    since = min(since, now - max(rechecked, _ROOM_FOR_LATER * last.label_lag))
    return since, max(last.label_lead, rechecked)


class Volumes(NamedTuple):
    """The numbers of predictions and of labels that each kind of pass fetches."""

    first: tuple[int, int]
    usual: tuple[int, int]
    recheck: tuple[int, int]
    unbounded: list[str]
    """The tables that a large source must fetch whole, for want of a usable time."""


def volumes(source: Source, last: ChangeScan, label_clock: float | None) -> Volumes:
    """Counts the rows that the passes after the `last` scan will fetch, without fetching them."""

    def of_a_pass(*, is_recheck: bool) -> tuple[int, int]:
        since, lead = _span(source.model, last.as_of, last, label_clock, is_recheck)
        return source.rows_to_copy(census.reach_from_midnight(source.model, since, lead))

    whole = source.rows_to_copy(Reach())
    if sum(whole) <= scans.SMALL_SOURCE:
        return Volumes(whole, whole, whole, [])
    always = source.rows_to_copy(Reach(_AFTER_ANY_ROW, _AFTER_ANY_ROW))
    tables = zip(("predictions", "labels"), always, whole, strict=True)
    unbounded = [table for table, fetched, rows in tables if fetched == rows > 0]
    return Volumes(whole, of_a_pass(is_recheck=False), of_a_pass(is_recheck=True), unbounded)
