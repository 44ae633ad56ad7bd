"""A large source's recent labels: counted by quarter hour, and traced to predictions on change."""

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
    source: Source, now: float, told: pd.DataFrame, since: float | None
) -> dict[int, LabelBucket]:
    """The slots to watch, each with its labels that match no prediction."""
    slots = _watched_slots(told, since)
    return _trace(source, now, slots, _spans(slots), NO_TIME in slots)[1]


def revise(
    source: Source, now: float, last: ChangeScan, told: pd.DataFrame, since: float | None
) -> tuple[set[date], dict[int, LabelBucket]]:
    """The days whose labels have changed, and the slots that are watched."""
    nothing = LabelBucket(0)
    slots = {
        start: replace(
            slot, unmatched=min(slot.rows, last.label_buckets.get(start, nothing).unmatched)
        )
        for start, slot in _watched_slots(told, since).items()
    }
    if not source.model.labels.time:
        return set(), slots
    old = dict(zip(told["slot"].tolist(), told["old"].tolist(), strict=True))
    changed = [s for s in slots if old[s] != last.label_buckets.get(s, nothing).rows]
    spans = _spans(changed)
    if any(slot.rows > old[start] for start, slot in slots.items()):
        spans = merged([*spans, Span(math.floor(last.as_of), math.floor(now) + 1)])
    touched, slots = _trace(source, now, slots, spans, NO_TIME in changed)

    # A label may come before its prediction, so those with none take turns to be matched again.
    due = [s for s, slot in slots.items() if slot.unmatched and is_due_for_recheck(s, now, last)]
    return touched, _trace(source, now, slots, _spans(due), NO_TIME in due)[1]


def _trace(
    source: Source, now: float, slots: dict[int, LabelBucket], spans: list[Span], untimed: bool
) -> tuple[set[date], dict[int, LabelBucket]]:
    """The days of the predictions that these labels are for, and the slots with their unmatched."""
    if not (spans or untimed):
        return set(), slots
    table = source.labels
    where: Sql = timed_in(source, table, spans) if spans else sa.false()
    if untimed:
        where |= counting.untimed(source, table)
    traced = source.frame(counting.labels_by_prediction(source, now, where, checksum=False))
    lost = traced[traced["own"].notna()]
    unmatched = dict(zip(lost["own"].astype("int64").tolist(), lost["n"].tolist(), strict=True))

    def revised(start: int, slot: LabelBucket) -> LabelBucket:
        end = min(start + BUCKET, now)
        whole = (
            untimed if start == NO_TIME else any(s.start <= start and end <= s.end for s in spans)
        )
        found = unmatched.get(start, 0) + (0 if whole else slot.unmatched)
        return slot if found == slot.unmatched else LabelBucket(slot.rows, min(found, slot.rows))

    return set(counting.by_day(source, traced, n="sum")), {
        s: revised(s, x) for s, x in slots.items()
    }


def is_watched(slot: int, since: float | None) -> bool:
    return slot == NO_TIME or slot >= (since or 0)


def _watched_slots(told: pd.DataFrame, since: float | None) -> dict[int, LabelBucket]:
    pairs = zip(told["slot"].tolist(), told["n"].tolist(), strict=True)
    return {int(start): LabelBucket(n) for start, n in pairs if is_watched(start, since)}


def _spans(slots: Iterable[int]) -> list[Span]:
    return merged(Span(start, start + BUCKET) for start in slots if start != NO_TIME)
