"""One pass over one model: source, then store, then snapshot."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from monitor.config import Model
from monitor.errors import UsageError
from monitor.export.snapshot import snapshot
from monitor.history import History
from monitor.plan import Plan
from monitor.settings import settings_for
from monitor.source import Source, open_source, recount, take_census
from monitor.store import LastPass, Sample, StoredDay, Writer
from monitor.summaries import Census, DayTotals
from monitor.windows import iso

log = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
"""Told the days done and the days due, before the first batch and after each one commits."""

_NOTES = {
    "prediction_without_id": "predictions with no id, left out",
    "prediction_without_time": "predictions with no readable time, left out",
    "prediction_in_future": "predictions timed after now, not seen yet",
    "repeated_prediction": "repeats of a prediction, counted once",
    "unusable_score": "missing or out-of-range scores beside a logged decision",
    "label_without_prediction": "labels that match no prediction",
    "label_in_future": "labels timed after now, not seen yet",
    "label_with_unreadable_time": "labels with an unreadable time, taken as the oldest",
    "no_decision": "predictions with no usable decision (check classes and score_kind)",
    "unknown_label": "predictions whose label is no known class (check classes and labels.ignore)",
    "conflicting_labels": "predictions whose newest labels disagree (labels.sequence orders them)",
}


@dataclass(frozen=True)
class Outcome:
    last_pass: LastPass
    snapshot: list[Sample]
    recounted: list[date]
    days: dict[date, StoredDay]
    notes: dict[str, str]
    """What the user should know about the rows, by topic."""

    def __str__(self) -> str:
        predictions = sum(day.predictions for day in self.days.values())
        return (
            f"recounted {len(self.recounted):,} of {len(self.days):,} days; "
            f"{predictions:,} predictions as of {iso(self.last_pass.as_of)}"
        )


def run_pass(
    model: Model,
    writer: Writer,
    now: float,
    *,
    full: bool = False,
    overwrite: Collection[date] = (),
    progress: Progress = lambda done, due: None,
) -> Outcome:
    with writer.reading() as reader:
        before, stored = reader.last_pass(), reader.days()

    with open_source(model) as source:
        census = take_census(source, now)
        plan = Plan(model, census, stored, now, before, overwrite, _regroup(source, stored, before))
        due = plan.days(full=full)
        progress(0, len(due))
        for batch in plan.batches(due):
            present = [day for day in batch if day in census.days]
            summaries, totals = recount(source, present, now) if present else (None, {})
            records = [r for day in batch if (r := plan.record(day, totals.get(day, DayTotals())))]
            writer.replace(batch, records, summaries)
            progress(due.index(batch[-1]) + 1, len(due))

    with writer.reading() as reader:
        days = reader.days()
        history = History(model, reader, _last_pass(now, census, days.values()), days)
        samples, notes = snapshot(history), _notes(history)
    writer.finish(history.last_pass, samples)
    recounted = [day for day in due if day in days and not days[day].held]
    if deleted := [day for day in stored if day not in days]:
        notes["deleted"] = f"days deleted, as the source has no rows of them: {_span(deleted)}"
    return Outcome(history.last_pass, samples, recounted, days, notes)


def log_progress(model: Model, seconds_apart: float = 2) -> Progress:
    """Says nothing about a pass that is over quickly."""
    last_word = time.monotonic()

    def report(done: int, due: int) -> None:
        nonlocal last_word
        if done < due and time.monotonic() - last_word >= seconds_apart:
            log.info("%s: counted %d of %d days", model.name, done, due)
            last_word = time.monotonic()

    return report


def refuse_to_go_back(model: Model, writer: Writer, as_of: float) -> None:
    """Rows that were counted would go unseen, and look as if the source had lost them."""
    with writer.reading() as reader:
        last_pass, days = reader.last_pass(), reader.days()
    latest = last_pass.as_of if last_pass else max((d.counted_at for d in days.values()), default=0)
    if as_of < latest:
        raise UsageError(
            f"--as-of {iso(as_of)} precedes the last pass, {iso(latest)}; "
            "to replay the past, use a config with another store"
        )


def _regroup(source: Source, stored: dict[date, StoredDay], before: LastPass | None) -> bool:
    """Have the time settings changed, with every row of the last pass still in the source?"""
    model, whole = source.model, [day for day in stored.values() if not day.held]
    moved = [d for d in whole if d.settings.calendar != settings_for(model, d.day).calendar]
    if not moved or not before:
        return bool(moved)
    # Read in another zone, the newest rows of the last pass may now seem to be later than it.
    zones = (ZoneInfo(str(moved[-1].settings.calendar["timezone"])), model.predictions.timezone)
    old, new = (datetime.fromtimestamp(before.as_of, zone).replace(tzinfo=None) for zone in zones)
    then = take_census(source, before.as_of + max(0, (old - new).total_seconds()))
    return then.rows >= before.source_rows and then.label_rows >= before.source_label_rows


def _last_pass(now: float, census: Census, days: Collection[StoredDay]) -> LastPass:
    # A label with no time came no earlier than the day that it labels.
    firsts = (day.first_label or (day.labels and day.starts_at) for day in days)
    return LastPass(
        as_of=now,
        source_rows=census.rows,
        source_label_rows=census.label_rows,
        first_label=min(filter(None, firsts), default=None),
        last_label=max(filter(None, (day.last_label for day in days)), default=None),
        last_unflagged_label=max(
            filter(None, (d.last_unflagged_label for d in days)), default=None
        ),
        skipped={
            **census.skipped,
            "repeated_prediction": sum(day.repeats for day in days),
            "unusable_score": sum(day.unusable_scores for day in days),
        },
    )


def _notes(history: History) -> dict[str, str]:
    rows = history.last_pass.skipped | history.reader.invalid()
    notes = {topic: f"{text}: {rows[topic]:,}" for topic, text in _NOTES.items() if rows.get(topic)}
    for hold in ("retention", "reload"):
        if held := [day for day in history.held if history.days[day].held == hold]:
            notes[hold] = f"days held as stored, as rows of them are gone ({hold}): {_span(held)}"
    if other := history.under_other_settings:
        notes["other_settings"] = (
            f"held days that were counted under other settings: {_span(other)}. If the new "
            "settings leave rows out on purpose, `afterscore overwrite` applies them to these too"
        )
    return notes


def _span(days: list[date]) -> str:
    return f"{len(days):,}, from {days[0]} to {days[-1]}"
