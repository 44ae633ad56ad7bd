"""One pass over one model: it recounts the source, runs the detectors and stores the gauges."""

import math
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cache
from zoneinfo import ZoneInfo

from monitor.analysis.changed_periods import changed_periods
from monitor.analysis.drift_input import DriftInput, groups_to_watch
from monitor.analysis.history import History
from monitor.analysis.latest import latest
from monitor.config import Model
from monitor.config.fingerprint import fingerprint_by_day
from monitor.core.calendar import DAY, day_of, iso
from monitor.core.summaries import ChangeScan, DayTotals
from monitor.drift.detectors.run import run_detectors
from monitor.outputs.prometheus.snapshot import snapshot
from monitor.outputs.sql_views import view_rows
from monitor.pipeline.freshness import with_feeds
from monitor.pipeline.plan import Plan
from monitor.pipeline.progress import Progress, no_progress
from monitor.pipeline.run_warnings import causes, data_warnings, detector_warnings
from monitor.source import (
    Source,
    in_doubt,
    labels_by_day,
    oldest,
    open_source,
    recounts,
    scan_changes,
)
from monitor.store import Findings, LastPass, StoredDay, Writer


@dataclass(frozen=True)
class PassResult:
    last_pass: LastPass
    findings: Findings
    recounted: list[date]
    days: dict[date, StoredDay]
    warnings: dict[str, str]
    """What the user should know about the rows, by topic."""

    @property
    def predictions(self) -> int:
        return sum(day.predictions for day in self.days.values())

    def __str__(self) -> str:
        return (
            f"recounted {len(self.recounted):,} of {len(self.days):,} days; "
            f"{self.predictions:,} predictions as of {iso(self.last_pass.as_of)}"
        )


def run_pass(
    model: Model,
    writer: Writer,
    now: float,
    *,
    full: bool = False,
    overwrite: Collection[date] = (),
    newest_rows: int | None = None,
    progress: Progress = no_progress,
) -> PassResult:
    """Counts what has changed in the source, judges it, and stores the result."""
    with (
        open_source(model) as source,
        count_changes(
            source,
            writer,
            now,
            full=full,
            overwrite=overwrite,
            newest_rows=newest_rows,
            progress=progress,
        ) as (history, due, deleted),
    ):
        findings = assess(history)
        warnings = data_warnings(history, deleted) | detector_warnings(model, findings)
    writer.finish(history.last_pass, findings)
    recounted = [day for day in due if day in history.days and not history.days[day].held]
    return PassResult(history.last_pass, findings, recounted, history.days, warnings)


@contextmanager
def count_changes(
    source: Source,
    writer: Writer,
    now: float,
    *,
    full: bool = False,
    overwrite: Collection[date] = (),
    newest_rows: int | None = None,
    progress: Progress = no_progress,
) -> Iterator[tuple[History, list[date], list[date]]]:
    """Brings the stored counts up to date. Yields them, the days that were due, and those deleted.

    `newest_rows` is for a trial, in a store of its own: older days are then left out.
    """
    model = source.model
    with writer.reading() as reader:
        before, stored, last_scan = reader.last_pass(), reader.days(), reader.scan()

    scan = scan_changes(source, now, last_scan, full=full, also=overwrite)
    if newest_rows:
        scan = scan.newest(newest_rows, days=math.ceil(3 * model.labels.maturity / DAY))
    writer.note(scan)
    first_time = cache(lambda role: oldest(source, getattr(source, role)))
    labelled = cache(lambda: labels_by_day(source, scan))
    regroup = _regroup(source, stored, before)
    plan = Plan(model, scan, stored, now, first_time, labelled, before, overwrite, regroup)
    due = _recount(source, plan, writer, progress)
    if due and (doubted := in_doubt(source, scan)):
        writer.note(doubted)

    with writer.reading() as reader:
        days = reader.days()
        last_pass = _last_pass(now, scan, days.values())
        history = History(model, reader, last_pass, days, reader.alerts(), reader.acceptances())
        history = with_feeds(history, before, sum(day.labels for day in stored.values()))
        afresh = last_scan is None or last_scan.generation != scan.generation
        why = causes(source, history, before.causes if before and not afresh else {})
        last_pass = replace(history.last_pass, causes=why)
        yield history.with_(last_pass=last_pass), due, [day for day in stored if day not in days]


def _recount(source: Source, plan: Plan, writer: Writer, progress: Progress) -> list[date]:
    due = plan.days()
    progress(0, len(due))
    batches = list(plan.batches(due, source.batch_rows))
    present = [[day for day in batch if day in plan.scan.days] for batch in batches]
    with closing(recounts(source, present, plan.now)) as results:
        for batch, (summaries, totals) in zip(batches, results, strict=True):
            records = [r for day in batch if (r := plan.record(day, totals.get(day, DayTotals())))]
            writer.replace(batch, records, summaries)
            progress(due.index(batch[-1]) + 1, len(due))
    return due


def assess(history: History) -> Findings:
    """Runs the detectors on the stored counts, and works out the gauges and the SQL views' rows.

    It needs no source.
    """
    alerts, acceptances, recent = history.alerts, history.acceptances, history.without_strays
    firing = [alert.subject.group for alert in alerts if alert.is_open and alert.subject.group]
    drift_input = DriftInput(recent, groups_to_watch(recent, firing), for_detectors=True)
    watched = run_detectors(drift_input.observed, drift_input.alerting, acceptances, alerts)
    statuses = watched.describe()
    samples = snapshot(latest(history.with_(alerts=watched.alerts), drift_input, statuses))
    rows_of_views = view_rows(changed_periods(history, history.reader.signatures()))
    return Findings(watched.alerts, acceptances, statuses, samples, rows_of_views)


def _regroup(source: Source, stored: dict[date, StoredDay], before: LastPass | None) -> bool:
    """Says whether the time settings have changed, with all the last pass's rows in the source."""
    model, whole = source.model, [day for day in stored.values() if not day.held]
    calendar = fingerprint_by_day(model)(day_of(0, model.timezone)).calendar
    moved = [day for day in whole if day.settings.calendar != calendar]
    if not moved or not before:
        return bool(moved)
    # Read in another zone, the newest rows of the last pass may now seem to be later than it.
    zones = (ZoneInfo(str(moved[-1].settings.calendar["timezone"])), model.predictions.timezone)
    old, new = (datetime.fromtimestamp(before.as_of, zone).replace(tzinfo=None) for zone in zones)
    then = scan_changes(source, before.as_of + max(0, (old - new).total_seconds()))
    return then.rows >= before.source_rows and then.label_rows >= before.source_label_rows


def _last_pass(now: float, scan: ChangeScan, days: Collection[StoredDay]) -> LastPass:
    # A label with no time came no earlier than the day that it labels.
    firsts = (day.first_label or (day.labels and day.starts_at) for day in days)
    counted = {day.day: math.inf if day.held else day.predictions + day.repeats for day in days}
    without_id = sum(max(0, seen.rows - counted.get(day, 0)) for day, seen in scan.days.items())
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
            "prediction_without_id": int(without_id),
            **scan.skipped,
            "repeated_prediction": sum(day.repeats for day in days),
            "unusable_score": sum(day.unusable_scores for day in days),
            "unusable_weight": sum(day.unusable_weights for day in days),
            "unusable_amount": sum(day.unusable_amounts for day in days),
        },
        feeds={},
        causes={},
    )
