"""Following a large source by time: read only its new rows, and add them to the stored counts.

Each table has a cutoff, and a scan looks at the rows after it (see new_rows.py). A day that has
only gained rows with new times has grown, and those rows are added to its counts. Any other change
has the day recounted. What leaves no trace in any time is found by scheduled rechecks.

A day is always brought to the cutoff first. Any later rows are then added afresh on every pass, so
it does not matter in which order they land.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date

from monitor.core import scans
from monitor.core.calendar import DAY, HOUR, day_of, day_start
from monitor.core.scans import ChangeScan, Files, RecentRows, RecountReason, ScannedDay, Tracking
from monitor.core.summaries import DayCounts, Summaries, of_days
from monitor.counting import new_rows
from monitor.counting.day_counts import with_features
from monitor.counting.plan import days_to_recheck
from monitor.counting.strategy import Changes, Strategy, watched_since
from monitor.source import Source, buckets
from monitor.source.diagnose import refuse_rounded_ids
from monitor.source.recount import difference, recount
from monitor.store import LastPass, Writer
from monitor.store.frames import concatenated
from monitor.store.merging import merged, with_shared_ranges

_MOST_NEW = 1 / 4  # of a day's rows; beyond that a recount is quicker than adding them
_MOST_PAST_CUTOFF = 1 / 8  # of a day's predictions, in either table


class Incremental(Strategy):
    has_checksums = False

    def scan(self) -> Changes:
        last = self.context.last_scan
        if not (last and last.tracking):
            return Changes(self._first_scan())
        if signature := self.context.signature:
            refuse_rounded_ids(self.source)
            if not (last.files and last.files.signature == signature):
                last = replace(last, files=Files(signature, changed_at=self.context.now))
        else:
            last = replace(last, files=None)
        return self._revised(last)

    def has_checks_due(self, last: ChangeScan) -> bool:
        assert last.tracking is not None
        if last.files and last.tracking.checked_at < last.files.changed_at:
            return True
        return bool(days_to_recheck(self.model, self.context.now, last))

    def _first_scan(self) -> ChangeScan:
        """Starts from a census, with each cutoff at the table's newest row."""
        source = self.source
        now = self.context.now
        census = self.context.census
        labels = new_rows.first_seen(census.label_counts, now)
        since = watched_since(self.model, labels.seen_until or now)
        watched = new_rows.buckets_since(labels, since).buckets
        untimed = {}
        if without_time := buckets.rows_in(census.label_counts, buckets.NO_TIME):
            watched[buckets.NO_TIME] = without_time
            untimed = new_rows.find_untimed_labels(source, now, since).days
        unmatched = {}
        if not self.model.is_one_table:
            found = new_rows.count_unmatched(source, now, watched, census.prediction_rows)
            unmatched = {bucket: n for bucket, n in found.items() if n}
        predictions = self._since_midnight(new_rows.first_seen(census.prediction_counts, now))
        scan = self.context.first_scan(census, sum(unmatched.values()))
        return replace(scan, tracking=Tracking(predictions, labels, unmatched, untimed, now))

    def _revised(self, last: ChangeScan) -> Changes:
        """Revises the `last` scan from the newest rows, and moves its cutoffs up."""
        source = self.source
        context = self.context
        before = last.tracking
        assert before is not None
        # A replica's clock may be a little behind that of the one that made the last pass.
        now = max(context.now, *last.seen)
        due = dict.fromkeys(days_to_recheck(self.model, now, last), RecountReason.SCHEDULED)
        due |= context.requested
        predictions = new_rows.find_predictions(source, now, last, before.predictions, due)
        labels = new_rows.NewLabels(context, now, last, before)

        def rows_after(cutoff: scans.Cutoff) -> Counter[date]:
            predicted = buckets.rows_after(source, predictions.counts, cutoff.predictions)
            return predicted + labels.by_day(cutoff.labels)

        tracking = replace(before, predictions=predictions.rows, labels=labels.changes.rows)
        scan = replace(last, as_of=now, days=predictions.days, tracking=tracking)
        grown = frozenset[date]()
        if predictions.has_changed or labels.changes.has_changed:
            new = rows_after(last.cutoff)
            grown = before.past_cutoff.union(new)
            tracking = self._with_new_cutoffs(tracking, scan.days)
            tracking = replace(
                tracking,
                past_cutoff=frozenset(rows_after(replace(scan, tracking=tracking).cutoff)),
                unchecked=before.unchecked.union(labels.by_day(last.cutoff.labels)),
            )
            due |= dict.fromkeys(self._quicker_to_recount(scan.days, new), RecountReason.NEW_ROWS)
        due |= dict.fromkeys(labels.late_days(tracking.unchecked), RecountReason.LATE_LABELS)
        due |= dict.fromkeys(predictions.late_days, RecountReason.LATE_PREDICTIONS)
        if labels.were_backfilled:
            short = (d for d in context.stored_days.values() if d.labels < d.most_labels)
            due |= {d.day: RecountReason.RELOAD for d in short if not d.held}

        tracking = replace(
            tracking,
            predictions=self._since_midnight(tracking.predictions),
            labels=new_rows.buckets_since(tracking.labels, labels.remembered_since),
            unmatched=labels.unmatched(),
        )
        skipped = buckets.skipped(predictions.counts, labels.counts)
        skipped["label_without_prediction"] = sum(tracking.unmatched.values())
        if labels.untimed:  # all watched labels were counted
            untimed = labels.untimed.days
            tracking = replace(tracking, untimed=untimed, checked_at=now, unchecked=frozenset())
        else:
            del skipped["label_with_unreadable_time"]
        next_row_at = buckets.next_time(predictions.counts, labels.counts)
        scan = replace(
            scan,
            label_rows=last.label_rows + labels.gain,
            newest_label=tracking.labels.seen_until or None,
            skipped=last.skipped | skipped,
            tracking=tracking,
            files=replace(last.files, next_row_at=next_row_at) if last.files else None,
        )
        return Changes(scan.with_recounts(due), grown)

    def _since_midnight(self, predictions: RecentRows) -> RecentRows:
        """Keeps the buckets from the cutoff's day on. Earlier days are counted as a whole."""
        zone = self.model.timezone
        midnight = day_start(day_of(predictions.cutoff, zone), zone)
        return new_rows.buckets_since(predictions, midnight)

    def _with_new_cutoffs(self, tracking: Tracking, days: dict[date, ScannedDay]) -> Tracking:
        daily_rows = max((seen.rows for seen in list(days.values())[-7:]), default=0)
        # Where no day takes in new rows, there is nothing to gain by leaving any past the cutoff.
        share = _MOST_PAST_CUTOFF if daily_rows >= scans.LARGE_DAY and self._can_add_rows else 0
        labels = tracking.labels
        weekly = sum(n for at, n in labels.buckets.items() if at > labels.seen_until - 7 * DAY)
        return replace(
            tracking,
            predictions=new_rows.with_new_cutoff(tracking.predictions, share * DAY),
            labels=new_rows.with_new_cutoff(labels, share * daily_rows / max(weekly, 1) * 7 * DAY),
        )

    def _quicker_to_recount(self, days: dict[date, ScannedDay], new: Counter[date]) -> set[date]:
        rows = {day: days.get(day, ScannedDay()).rows for day in new}
        if not self._can_add_rows or new.total() > _MOST_NEW * sum(rows.values()):
            return set(new)
        return {day for day, n in new.items() if n > _MOST_NEW * rows[day]}

    @property
    def _can_add_rows(self) -> bool:
        """Says that there is no entity, whose one new label changes the counts of other ids."""
        return not self.model.predictions.entity

    def recount(self, source: Source, days: Sequence[date], scan: ChangeScan) -> DayCounts:
        at_cutoff = with_shared_ranges(recount(source, days, scan.cutoff, scan.label_rows))
        counts, failed = _with_rows_past_cutoff(source, days, scan, at_cutoff)
        if not failed:
            return counts
        kept = of_days(counts.seen, set(days) - failed)
        again = with_shared_ranges(recount(source, sorted(failed), scan.seen, scan.label_rows))
        seen: Summaries = {name: concatenated(name, [kept[name], again[name]]) for name in kept}
        return counts._replace(seen=seen)

    def add_new_rows(
        self, days: list[date], scan: ChangeScan, writer: Writer
    ) -> tuple[list[date], DayCounts | None]:
        last = self.context.last_scan
        if not (days and last):
            return [], None
        with writer.reading() as reader:
            stored = reader.at_cutoff(days, last.past_cutoff)
            features = reader.summary("features", days)
        failed: set[date] = set()
        if last.cutoff != scan.cutoff:
            stored, failed = merged(stored, difference(self.source, days, last.cutoff, scan.cutoff))
        counts, also_failed = _with_rows_past_cutoff(self.source, days, scan, stored)
        days = sorted(set(days) - failed - also_failed)
        counts = counts._replace(seen=of_days(counts.seen, days))
        return days, with_features(self.source, scan, counts, features)

    def needs_second_scan(self, scan: ChangeScan, this_pass: LastPass, lost_labels: int) -> bool:
        """Says whether days are turning final, or losing labels, on too short a look.

        Days turn final as the label clock enters a new hour. By then all watched labels must have
        been counted, and no backlog may have landed in the middle of the pass.
        """
        context = self.context
        if not (scan.tracking and context.last_pass):
            return False
        old_clock = context.label_clock or 0
        new_clock = this_pass.label_clock(self.model) or 0
        if scan.tracking.checked_at < context.now:
            return new_clock // HOUR > old_clock // HOUR or lost_labels > 0
        return new_clock - old_clock > context.now - context.last_pass.as_of + DAY


def _with_rows_past_cutoff(
    source: Source, days: Collection[date], scan: ChangeScan, at_cutoff: Summaries
) -> tuple[DayCounts, set[date]]:
    """Adds the newest rows to the counts at the cutoff. It also gives the days where that fails."""
    past_cutoff = sorted(scan.past_cutoff.intersection(days))
    if not past_cutoff:
        return DayCounts(at_cutoff, {}), set()
    seen, failed = merged(at_cutoff, difference(source, past_cutoff, scan.cutoff, scan.seen))
    return DayCounts(seen, of_days(at_cutoff, past_cutoff)), failed
