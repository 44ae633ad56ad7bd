"""The change scan of a large source, which revises the last one from the newest rows.

It sorts the days that have changed into two kinds. One has only gained rows with new times, and is
`grown`: those rows can be added to its counts. Anything else gives a day a new checksum, and so has
it recounted.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from datetime import date

from monitor.core import scans
from monitor.core.calendar import DAY, day_of, day_start
from monitor.core.scans import Changes, RecentRows, ScannedDay, Tracking
from monitor.source.changes import counting, new_predictions, recent_rows
from monitor.source.changes.new_labels import NewLabels
from monitor.source.changes.recheck_schedule import days_to_recheck
from monitor.source.connection import Source

_MOST_NEW = 1 / 4  # of a day's rows; beyond that a recount is quicker than adding them
_MOST_UNSETTLED = 1 / 8  # of a day's predictions, in either table


def revised(labels: NewLabels, also: Collection[date]) -> Changes:
    """Revises the scan that `labels` are compared with. The days in `also` are recounted."""
    source, now, last, before = labels.source, labels.now, labels.last, labels.before
    due = days_to_recheck(source, now, last).union(also)
    predictions = new_predictions.find(source, now, last, due)
    made, told = predictions.rows, labels.compared.rows
    grown, unsettled, labelled = frozenset[date](), before.unsettled, before.unchecked
    if predictions.has_changed or labels.compared.has_changed:

        def rows_after(predicted: float, labelled: float) -> Counter[date]:
            return counting.rows_after(source, predictions.counts, predicted) + labels.by_day(
                labelled
            )

        new, (made, told) = (
            rows_after(*last.settled),
            _settled(source, predictions.days, made, told),
        )
        grown = before.unsettled.union(new)
        unsettled = frozenset(rows_after(made.settled_until, told.settled_until))
        labelled = labelled.union(labels.by_day(last.settled.labels))
        due |= _quicker_to_recount(source, predictions.days, new)
    due |= labels.days_to_recount(labelled)

    zone = source.model.timezone
    tracking = Tracking(
        predictions=recent_rows.from_bucket(
            made, day_start(day_of(made.settled_until, zone), zone)
        ),
        labels=recent_rows.from_bucket(told, labels.remembered_since),
        unmatched=labels.unmatched(),
        untimed=labels.untimed.days if labels.untimed else before.untimed,
        checked_at=now if labels.checks_all else before.checked_at,
        unchecked=frozenset() if labels.checks_all else labelled,
        unsettled=unsettled,
    )
    skipped = counting.skipped(predictions.counts, labels.counts)
    skipped["label_without_prediction"] = sum(tracking.unmatched.values())
    if not labels.checks_all:
        del skipped["label_with_unreadable_time"]
    next_row_at = counting.next_time(predictions.counts, labels.counts)
    scan = replace(
        last,
        as_of=now,
        days=predictions.days,
        label_rows=last.label_rows + labels.gain,
        newest_label=told.seen_until or None,
        skipped=last.skipped | skipped,
        tracking=tracking,
        files=last.files and replace(last.files, next_row_at=next_row_at),
    )
    return Changes(scan.with_recounts_of(due), grown, labels.were_backfilled)


def _settled(
    source: Source, days: dict[date, ScannedDay], predictions: RecentRows, labels: RecentRows
) -> tuple[RecentRows, RecentRows]:
    """Moves both tables' settled cutoffs up."""
    a_day = max((seen.rows for seen in list(days.values())[-7:]), default=0)
    # Where no day takes in new rows, there is nothing to gain by leaving any unsettled.
    share = _MOST_UNSETTLED * (a_day >= scans.LARGE_DAY and _rows_can_be_added(source))
    of_a_week = sum(n for at, n in labels.buckets.items() if at > labels.seen_until - 7 * DAY)
    return (
        recent_rows.settled(predictions, share * DAY),
        recent_rows.settled(labels, share * a_day / max(of_a_week, 1) * 7 * DAY),
    )


def _quicker_to_recount(
    source: Source, days: dict[date, ScannedDay], new: Counter[date]
) -> set[date]:
    rows = {day: days.get(day, ScannedDay()).rows for day in new}
    if not _rows_can_be_added(source) or new.total() > _MOST_NEW * sum(rows.values()):
        return set(new)
    return {day for day, n in new.items() if n > _MOST_NEW * rows[day]}


def _rows_can_be_added(source: Source) -> bool:
    """They cannot with an entity: a label changes the counts of its other rows, of other ids."""
    return not source.model.predictions.entity
