"""Bringing one model's stored counts up to date with its source."""

import math
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import partial
from zoneinfo import ZoneInfo

from monitor.analysis.history import History
from monitor.config.fingerprint import calendar_of
from monitor.core.calendar import DAY, HOUR
from monitor.core.scans import A_MONTH, Changes, ChangeScan, Unfinished
from monitor.core.summaries import DayCounts, DayTotals, of_days
from monitor.pipeline.day_counts import recounted, totals_by_day, with_later_rows, with_new_rows
from monitor.pipeline.feature_counts import with_current_features
from monitor.pipeline.freshness import with_feeds
from monitor.pipeline.holds import RELOAD_ROWS
from monitor.pipeline.loads import follow_load
from monitor.pipeline.plan import Plan, held_until
from monitor.pipeline.progress import Progress, no_progress
from monitor.pipeline.run_warnings import causes
from monitor.source import Source
from monitor.source.changes.counting import rows_without_id
from monitor.source.changes.scan import count_rows, in_doubt, scan_changes
from monitor.store import LastPass, StoredDay, Writer

_DAYS_TO_SEE_A_RELOAD, _LOST_IN_A_RELOAD = 90, 0.02


@dataclass
class Counting:
    """The counting that one pass does. It may take more than one look at the source."""

    source: Source
    writer: Writer
    now: float
    progress: Progress = no_progress
    recounted: set[date] = field(default_factory=set)
    added_to: set[date] = field(default_factory=set)
    """The days that only had new rows added."""

    def __post_init__(self) -> None:
        with self.writer.reading() as reader:
            self._before, self._days_before = reader.last_pass(), reader.days()
            self._scan = self._scan_before = reader.scan()
        self.days = self._days_before
        self._newest_hour_before = max(self._hours_of(self._newest_days()), default=0)

    @property
    def scan(self) -> ChangeScan:
        assert self._scan is not None
        return self._scan

    @property
    def deleted(self) -> list[date]:
        return [day for day in self._days_before if day not in self.days]

    @property
    def labels_are_being_reloaded(self) -> bool:
        """Says whether this pass has taken the loss of many labels for corrections."""
        old = list(self._days_before.values())[-_DAYS_TO_SEE_A_RELOAD:]
        return self._lost(old) > max(RELOAD_ROWS, _LOST_IN_A_RELOAD * sum(d.labels for d in old))

    @property
    def counts_may_be_stale(self) -> bool:
        """Says whether a day that this pass has not recounted may differ from the source."""
        return not self.scan.is_small

    def update(
        self,
        *,
        full: bool = False,
        overwrite: Collection[date] = (),
        newest_rows: int | None = None,
    ) -> None:
        """Counts what has changed.

        `newest_rows` is for a trial, in a store of its own: older days are then left out.
        """
        if newest_rows:
            changes = self._newest(newest_rows)
        else:
            changes = self._changes(full=full, also=overwrite)
        self._count(changes, overwrite)
        if self._needs_a_second_look():
            self.confirm(())

    def confirm(self, days: Collection[date]) -> None:
        """Looks at all watched labels again, and recounts these days."""
        self._count(self._changes(also=days, thorough=True))

    @contextmanager
    def history(self) -> Iterator[History]:
        """Yields the stored counts, as of this pass."""
        source, before, last = self.source, self._before, self._scan_before
        with self.writer.reading() as reader:
            alerts, acceptances = reader.alerts(), reader.acceptances()
            history = History(source.model, reader, self._record(), self.days, alerts, acceptances)
            history = with_feeds(history, before, sum(d.labels for d in self._days_before.values()))
            afresh = last is None or last.generation != self.scan.generation
            why = causes(source, history, before.causes if before and not afresh else {})
            yield history.with_(last_pass=replace(history.last_pass, causes=why))

    def _changes(
        self, *, full: bool = False, also: Collection[date] = (), thorough: bool = False
    ) -> Changes:
        clock = self._before.label_clock(self.source.model) if self._before else None
        return scan_changes(
            self.source,
            self.now,
            self._scan,
            clock,
            full=full,
            also=also,
            thorough=thorough,
            unfinished=self._unfinished(),
        )

    def _unfinished(self) -> Unfinished:
        scan, before = self._scan, self._before
        if not (scan and self.source.dialect.copies_rows):
            return Unfinished()
        due = Plan(self.source, scan, self.days, self.now, before).days()
        if before and before.as_of == scan.as_of:
            # That pass ended, so a day that it did not store has no row that can be counted.
            due = [day for day in due if day in self.days]
        lately = self.now - A_MONTH.total_seconds()
        short = (d for d in self.days.values() if d.held or d.labels < d.most_labels)
        return Unfinished(
            due=due,
            held={d.day for d in self.days.values() if d.held},
            doubted=[d.day for d in short if max(d.counted_at, d.held_clock or 0) > lately],
        )

    def _newest(self, rows: int) -> Changes:
        source, days = self.source, math.ceil(3 * self.source.model.labels.maturity / DAY)
        start = source.ask(partial(source.dialect.start_of_newest, rows))
        since = min(start, self.now - days * DAY)
        changes = scan_changes(source, self.now, None, None, since=since)
        return replace(changes, scan=changes.scan.newest(rows, days))

    def _count(self, changes: Changes, overwrite: Collection[date] = ()) -> None:
        last, source = self._scan, self.source
        scan = replace(changes.scan, load=last.load if last else None)
        if changes.backfilled:
            short = [d.day for d in self.days.values() if not d.held and d.labels < d.most_labels]
            scan = scan.with_recounts_of(short)
        plan = Plan(source, scan, self.days, self.now, self._before, overwrite, self._regroup())
        self._scan = self._add_new_rows(plan, changes.grown)
        due = self._recount(replace(plan, scan=self._scan), last.as_of if last else self.now)
        scan = self._with_load(self._without_deleted_rows(self._scan, {*due, *changes.grown}))
        if scan != self._scan:
            self._scan = scan
            self.writer.note(scan)
        if due and (doubted := in_doubt(source, self._scan)):
            self.writer.note(doubted)

    def _without_deleted_rows(self, scan: ChangeScan, counted: Collection[date]) -> ChangeScan:
        """Corrects the scan for the rows that it saw, and that had gone when these were `counted`.

        What is then left between the scan and the counts are the rows with no id.
        """
        days = sorted(_uncounted(scan, self.days.values()).keys() & counted)
        if not days:
            return scan
        without_id, seen = rows_without_id(self.source, days, scan.as_of), dict(scan.days)
        for day in days:
            stored = self.days.get(day)
            rows = stored.predictions + stored.repeats if stored else 0
            seen[day] = replace(seen[day], rows=rows + without_id.get(day, 0))
        return replace(scan, days=seen)

    def _with_load(self, scan: ChangeScan) -> ChangeScan:
        if not (self._before and self._newest_hour_before):
            return scan
        days = [day.day for day in self.days.values() if day.ends_at > self._newest_hour_before]
        load = follow_load(
            self._scan_before.load if self._scan_before else None,
            self._newest_hour_before,
            self._hours_of(days),
            has_grown=scan.rows > self._before.source_rows,
            last_pass=self._before.as_of,
            now=self.now,
        )
        return replace(scan, load=load)

    def _newest_days(self) -> list[date]:
        return [day.day for day in self.days.values() if day.starts_at <= self.now][-2:]

    def _hours_of(self, days: Collection[date]) -> list[int]:
        """Lists the starts of the hours in which these stored days have live predictions."""
        with self.writer.reading() as reader:
            cells = reader.summary("cells", days)
        hours = cells["hour"][~cells["version"].isin(self.source.model.shadow_versions)]
        return [hour for hour in hours.unique().tolist() if hour <= self.now]

    def _add_new_rows(self, plan: Plan, grown: Collection[date]) -> ChangeScan:
        """Stores the scan, together with the new counts of the days that can take in new rows.

        The other `grown` days become due for a recount.
        """
        days = sorted(filter(plan.can_take_new_rows, grown))
        counts, records = None, []
        if days and (last := self._scan):
            with self.writer.reading() as reader:
                stored = reader.settled(days, last.unsettled)
                features = reader.summary("features", days)
            counts, failed = with_new_rows(self.source, days, plan.scan, stored, last.settled)
            days = [day for day in days if day not in failed]
            counts = counts._replace(seen=of_days(counts.seen, days))
            counts = with_current_features(self.source, plan.scan, counts, features)
            records = self._records(plan, days, counts)
        scan = plan.scan.with_recounts_of(set(grown).difference(days))
        self._replace(days, records, counts, scan)
        self.added_to.update(days)
        return scan

    def _recount(self, plan: Plan, last_scan: float) -> list[date]:
        due = plan.days()
        self.progress(0, len(due))
        batches = list(plan.batches(due, self.source.batch_rows)) if due else []
        present = [[day for day in batch if day in plan.scan.days] for batch in batches]
        with closing(self.source.each(partial(recounted, scan=plan.scan), present)) as results:
            for batch, counts in zip(batches, results, strict=True):
                self._replace(batch, self._records(plan, batch, counts), counts)
                if counts:
                    self._add_to_held_days(plan, batch, counts, last_scan)
                self.progress(due.index(batch[-1]) + 1, len(due))
        self.recounted.update(due)
        return due

    def _add_to_held_days(
        self, plan: Plan, days: list[date], counts: DayCounts, last_scan: float
    ) -> None:
        """Counts the predictions that were made after a day was held, so that detectors see them.

        No stored count reaches past `last_scan`, the time of the scan before this one.
        """
        held = [self.days[day] for day in days if day in self.days and self.days[day].held]
        found = totals_by_day(plan.model, counts.seen) if held else {}
        for old in held:
            day, until = old.day, held_until(old, plan.model)
            if day not in found or min(found[day].last_hour + HOUR, old.ends_at) <= until + 1:
                continue
            with self.writer.reading() as reader:
                kept, stored = reader.held(day), reader.settled([day], ())
            both = with_later_rows(self.source, day, plan.scan, kept, until)
            if plan.has_lost_later_rows(old, totals_by_day(plan.model, both)[day], both):
                kept, until = stored, held_until(replace(old, counted_at=last_scan), plan.model)
                both = with_later_rows(self.source, day, plan.scan, kept, until)
            record = plan.record_with_later_rows(old, totals_by_day(plan.model, both)[day], until)
            self.writer.add_to_held(record, kept, both)
            self.days = self.days | {day: record}

    def _records(self, plan: Plan, days: list[date], counts: DayCounts | None) -> list[StoredDay]:
        seen = counts.seen if counts else {}
        totals = totals_by_day(plan.model, seen) if counts else {}
        return [r for day in days if (r := plan.record(day, totals.get(day, DayTotals()), seen))]

    def _replace(
        self,
        days: list[date],
        records: list[StoredDay],
        counts: DayCounts | None,
        scan: ChangeScan | None = None,
    ) -> None:
        self.writer.replace(days, records, counts, scan)
        kept = {day: old for day, old in self.days.items() if day not in days}
        self.days = dict(sorted((kept | {record.day: record for record in records}).items()))

    def _needs_a_second_look(self) -> bool:
        """Says whether some day may have been counted without labels that are in the source.

        Days turn final as the label clock enters a new hour. By then all watched labels must have
        been counted, and no backlog may have landed in the middle of the pass.
        """
        tracking, before, model = self.scan.tracking, self._before, self.source.model
        if not (tracking and before):
            return False
        then, now = (float(x.label_clock(model) or 0) for x in (before, self._record()))
        if tracking.checked_at < self.now:
            return now // HOUR > then // HOUR or self._lost(self._days_before.values()) > 0
        return now - then > self.now - before.as_of + DAY

    def _lost(self, old: Collection[StoredDay]) -> int:
        return sum(max(0, d.labels - self.days.get(d.day, d).labels) for d in old)

    def _regroup(self) -> bool:
        """Says whether the time settings have changed, with no row lost since the last pass."""
        model, before = self.source.model, self._before
        calendar = calendar_of(model)
        moved = [d for d in self.days.values() if not d.held and d.settings.calendar != calendar]
        if not moved or not before:
            return bool(moved)
        # Read in another zone, the newest rows of the last pass may now seem to be later than it.
        zones = (ZoneInfo(str(moved[-1].settings.calendar["timezone"])), model.predictions.timezone)
        old, new = (datetime.fromtimestamp(before.as_of, z).replace(tzinfo=None) for z in zones)
        days, labels = count_rows(self.source, before.as_of + max(0, (old - new).total_seconds()))
        rows = sum(day.rows for day in days.values())
        return rows >= before.source_rows and labels >= before.source_label_rows

    def _record(self) -> LastPass:
        return _last_pass(self.now, self.scan, self.days.values())


@contextmanager
def history_of(counting: Counting) -> Iterator[History]:
    """Yields the stored counts, as of this pass."""
    with counting.history() as history:
        yield history


def _uncounted(scan: ChangeScan, days: Collection[StoredDay]) -> dict[date, int]:
    """Gives the number of rows that the scan has and the counts lack, by day, unless it is held."""
    counted = {day.day: day.predictions + day.repeats for day in days}
    held = {day.day for day in days if day.held}
    lacking = {day: seen.rows - counted.get(day, 0) for day, seen in scan.days.items()}
    return {day: rows for day, rows in lacking.items() if rows > 0 and day not in held}


def _last_pass(now: float, scan: ChangeScan, days: Collection[StoredDay]) -> LastPass:
    # A label with no time came no earlier than the day that it labels.
    firsts = (day.first_label or (day.labels and day.starts_at) for day in days)
    return LastPass(
        as_of=now,
        source_rows=scan.rows,
        source_label_rows=scan.label_rows,
        first_label=min(filter(None, firsts), default=None),
        last_label=max(filter(None, (day.last_label for day in days)), default=None),
        last_flagged_label=max(filter(None, (d.last_flagged_label for d in days)), default=None),
        last_unflagged_label=max(
            filter(None, (d.last_unflagged_label for d in days)), default=None
        ),
        skipped={
            "prediction_without_id": sum(_uncounted(scan, days).values()),
            **scan.skipped,
            "repeated_prediction": sum(day.repeats for day in days),
            "unusable_score": sum(day.unusable_scores for day in days),
            "unusable_weight": sum(day.unusable_weights for day in days),
            "unusable_amount": sum(day.unusable_amounts for day in days),
        },
        feeds={},
        causes={},
    )
