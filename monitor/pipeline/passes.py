"""One pass over one model: source, then store, then drift and snapshot."""

import logging
import math
import time
from collections.abc import Callable, Collection
from contextlib import closing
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
from monitor.core.calendar import DAY, day_of, iso, read_instant
from monitor.core.summaries import ChangeScan, DayTotals
from monitor.drift.detectors.run import run_detectors
from monitor.errors import UsageError
from monitor.outputs.prometheus.snapshot import snapshot
from monitor.outputs.sql_views import view_rows
from monitor.pipeline.freshness import feeds
from monitor.pipeline.plan import Plan
from monitor.pipeline.run_warnings import causes, run_warnings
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

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PROGRESS = 2

Progress = Callable[[int, int], None]
"""Told the days done and the days due, before the first batch and after each one commits."""


@dataclass(frozen=True)
class PassResult:
    last_pass: LastPass
    findings: Findings
    recounted: list[date]
    days: dict[date, StoredDay]
    warnings: dict[str, str]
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
    newest_rows: int | None = None,
    progress: Progress = lambda done, due: None,
) -> PassResult:
    """`newest_rows` is for a trial, in a store of its own: older days are then left out."""
    with writer.reading() as reader:
        before, stored, last_scan = reader.last_pass(), reader.days(), reader.scan()

    with open_source(model) as source:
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
            afresh = last_scan is None or last_scan.generation != scan.generation
            why = causes(source, history, before.causes if before and not afresh else {})
            last_pass = replace(last_pass, feeds=feeds(history, before), causes=why)
            history = history.with_(last_pass=last_pass)
            findings = assess(history)
            said = run_warnings(
                history, findings, deleted=[day for day in stored if day not in days]
            )
    writer.finish(last_pass, findings)
    recounted = [day for day in due if day in days and not days[day].held]
    return PassResult(last_pass, findings, recounted, days, said)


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
    """Moves the stored alerts on by the stored counts. It needs no source."""
    alerts, acceptances, recent = history.alerts, history.acceptances, history.without_strays
    firing = [alert.subject.group for alert in alerts if alert.is_open and alert.subject.group]
    drift_input = DriftInput(recent, groups_to_watch(recent, firing))
    watched = run_detectors(drift_input.observed, history.model.alerting, acceptances, alerts)
    statuses = watched.describe()
    samples = snapshot(latest(history.with_(alerts=watched.alerts), drift_input, statuses))
    figures = view_rows(changed_periods(history, history.reader.signatures()))
    return Findings(watched.alerts, acceptances, statuses, samples, figures)


def now_or(as_of: str | None, zone: ZoneInfo) -> float:
    """Gives the instant that `--as-of` names, or else the present one."""
    return time.time() if as_of is None else read_instant("--as-of", as_of, zone)


def log_progress(model: str) -> Progress:
    """Says nothing about a pass that is over quickly."""
    last_word = time.monotonic()

    def report(done: int, due: int) -> None:
        nonlocal last_word
        if done < due and time.monotonic() - last_word >= _SECONDS_BETWEEN_PROGRESS:
            log.info("%s: counted %d of %d days", model, done, due, extra={"model": model})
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
        },
        feeds={},
        causes={},
    )
