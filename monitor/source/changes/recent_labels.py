"""This module watches a large source's recent labels.

They are counted in buckets of a quarter hour, and traced to their predictions when a count changes.
`label_counts` is always the result of `counting.labels_by_bucket`.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import date

import pandas as pd
import sqlalchemy as sa

from monitor.core.summaries import ChangeScan, LabelBucket
from monitor.source.changes import counting
from monitor.source.changes.counting import BUCKET, NO_TIME
from monitor.source.changes.recheck_schedule import is_due_for_recheck
from monitor.source.connection import Source
from monitor.source.dialects.base import Sql
from monitor.source.rows import Span, merged, timed_in


def begin(
    source: Source, now: float, label_counts: pd.DataFrame, since: float | None
) -> dict[int, LabelBucket]:
    """Gives the buckets to watch, each with the count of its labels that match no prediction."""
    buckets = _watched_buckets(label_counts, since)
    return _trace(source, now, buckets, _spans(buckets), NO_TIME in buckets)[1]


def revise(
    source: Source, now: float, last: ChangeScan, label_counts: pd.DataFrame, since: float | None
) -> tuple[set[date], dict[int, LabelBucket]]:
    """Gives the days whose labels have changed since the `last` scan, and the watched buckets."""
    nothing = LabelBucket(0)
    buckets = {
        start: replace(
            bucket, unmatched=min(bucket.rows, last.label_buckets.get(start, nothing).unmatched)
        )
        for start, bucket in _watched_buckets(label_counts, since).items()
    }
    if not source.model.labels.time:
        return set(), buckets
    old = dict(zip(label_counts["bucket"].tolist(), label_counts["old"].tolist(), strict=True))
    changed = [s for s in buckets if old[s] != last.label_buckets.get(s, nothing).rows]
    spans = _spans(changed)
    if any(bucket.rows > old[start] for start, bucket in buckets.items()):
        spans = merged([*spans, Span(math.floor(last.as_of), math.floor(now) + 1)])
    touched, buckets = _trace(source, now, buckets, spans, NO_TIME in changed)

    # A label may come before its prediction, so unmatched ones are rechecked on a schedule.
    due = [
        s for s, bucket in buckets.items() if bucket.unmatched and is_due_for_recheck(s, now, last)
    ]
    return touched, _trace(source, now, buckets, _spans(due), NO_TIME in due)[1]


def _trace(
    source: Source, now: float, buckets: dict[int, LabelBucket], spans: list[Span], untimed: bool
) -> tuple[set[date], dict[int, LabelBucket]]:
    """Joins the labels in `spans`, and any with no time if `untimed`, to their predictions.

    It gives the days of those predictions, and the buckets with their `unmatched` counts updated.
    """
    if not (spans or untimed):
        return set(), buckets
    table = source.labels
    where: Sql = timed_in(source, table, spans) if spans else sa.false()
    if untimed:
        where |= counting.untimed(source, table)
    traced = source.frame(counting.labels_by_prediction(source, now, where, checksum=False))
    lost = traced[traced["own"].notna()]
    unmatched = dict(zip(lost["own"].astype("int64").tolist(), lost["n"].tolist(), strict=True))

    def revised(start: int, bucket: LabelBucket) -> LabelBucket:
        end = min(start + BUCKET, now)
        whole = (
            untimed if start == NO_TIME else any(s.start <= start and end <= s.end for s in spans)
        )
        found = unmatched.get(start, 0) + (0 if whole else bucket.unmatched)
        return (
            bucket
            if found == bucket.unmatched
            else LabelBucket(bucket.rows, min(found, bucket.rows))
        )

    return set(counting.by_day(source, traced, n="sum")), {
        s: revised(s, x) for s, x in buckets.items()
    }


def is_watched(bucket: int, since: float | None) -> bool:
    return bucket == NO_TIME or bucket >= (since or 0)


def _watched_buckets(label_counts: pd.DataFrame, since: float | None) -> dict[int, LabelBucket]:
    pairs = zip(label_counts["bucket"].tolist(), label_counts["n"].tolist(), strict=True)
    return {int(start): LabelBucket(n) for start, n in pairs if is_watched(start, since)}


def _spans(buckets: Iterable[int]) -> list[Span]:
    return merged(Span(start, start + BUCKET) for start in buckets if start != NO_TIME)
