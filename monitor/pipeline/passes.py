"""One pass over one model: it counts the source, runs the detectors and stores the gauges."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import date

from monitor.analysis.changed_periods import changed_periods
from monitor.analysis.drift_input import DriftInput, groups_to_watch
from monitor.analysis.features import Features
from monitor.analysis.history import History
from monitor.analysis.latest import latest
from monitor.config import Model
from monitor.core.alerts import ALERTS, Alert, Status
from monitor.core.calendar import DAY, iso
from monitor.drift.detectors.run import run_detectors
from monitor.labels.as_of import REFERENCE_DAYS
from monitor.outputs.prometheus.snapshot import snapshot
from monitor.outputs.sql_views import view_rows
from monitor.pipeline.blindness import RELOADING, blinded, blinded_by_holds
from monitor.pipeline.counting import Counting, history_of
from monitor.pipeline.progress import Progress, no_progress
from monitor.pipeline.run_warnings import data_warnings, detector_warnings
from monitor.source import open_source
from monitor.store import Assessment, LastPass, StoredDay, Writer

_RELOADING = f"{RELOADING}, so most detectors wait for the next"
_OUTAGES = [name for name, spec in ALERTS.items() if spec.outage]


@dataclass(frozen=True)
class PassResult:
    last_pass: LastPass
    findings: Assessment
    recounted: list[date]
    added_to: list[date]
    """The days that only had new rows added to their counts."""
    days: dict[date, StoredDay]
    warnings: dict[str, str]
    """What the user should know about the rows, by topic."""

    @property
    def predictions(self) -> int:
        return sum(day.predictions for day in self.days.values())

    def __str__(self) -> str:
        added = f", and added new rows to {len(self.added_to):,}" if self.added_to else ""
        return (
            f"recounted {len(self.recounted):,} of {len(self.days):,} days{added}; "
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
    with open_source(model) as source:
        counting = Counting(source, writer, now, progress)
        counting.update(full=full, overwrite=overwrite, newest_rows=newest_rows)
        result, unconfirmed = _judge(counting)
        if unconfirmed:
            counting.confirm(unconfirmed)
            result, _ = _judge(counting)
    writer.finish(result.last_pass, result.findings)
    return result


def _judge(counting: Counting) -> tuple[PassResult, list[date]]:
    """Gives the result of a pass, and the days to recount before that may be trusted."""
    is_reloading = counting.labels_are_being_reloaded
    with history_of(counting) as history:
        findings = assess(history, is_reloading=is_reloading)
        warnings = data_warnings(history, counting.deleted) | detector_warnings(
            history.model, findings
        )
    whole = [day for day, stored in history.days.items() if not stored.held]
    only_added_to = counting.added_to - counting.recounted
    result = PassResult(
        last_pass=history.last_pass,
        findings=findings,
        recounted=[day for day in whole if day in counting.recounted],
        added_to=[day for day in whole if day in only_added_to],
        days=history.days,
        warnings=warnings | ({"reloading": _RELOADING} if is_reloading else {}),
    )
    # A small source has every row read on every pass, so none of its counts can be out of date.
    behind = _behind_new_pages(history, findings.alerts) if counting.counts_may_be_stale else []
    return result, [day for day in behind if day not in counting.recounted]


def _behind_new_pages(history: History, alerts: list[Alert]) -> list[date]:
    """Lists the days of the evidence and the reference of each alert that is about to page."""
    paged = {(alert.subject, alert.crossed, alert.stage) for alert in history.alerts}
    new = [a for a in alerts if a.is_paging and (a.subject, a.crossed, a.stage) not in paged]
    if not new:
        return []
    since = min(a.began for a in new) - history.model.labels.maturity - REFERENCE_DAYS * DAY
    start, end = history.model.alerting.reference or (0, 0)
    return [
        day.day
        for day in history.days.values()
        if not day.held and (day.ends_at > since or start < day.ends_at <= end)
    ]


def assess(history: History, *, is_reloading: bool = False) -> Assessment:
    """Runs the detectors on the stored counts, and works out the gauges and the SQL views' rows.

    It needs no source. While labels are being reloaded, only the detectors of outages run.
    """
    alerts, acceptances, recent = history.alerts, history.acceptances, history.without_strays
    firing = [alert.subject.group for alert in alerts if alert.is_open and alert.subject.group]
    drift_input = DriftInput(recent, groups_to_watch(recent, firing), for_detectors=True)
    statuses, alerts = _detect(history, drift_input, is_reloading=is_reloading)
    features = Features(recent)
    alerts = [features.with_likely_causes(alert) for alert in alerts]
    samples = snapshot(
        latest(history.with_(alerts=alerts), drift_input, statuses, features.during())
    )
    rows_of_views = view_rows(changed_periods(history, history.reader.signatures()))
    return Assessment(alerts, acceptances, statuses, samples, rows_of_views)


def _detect(
    history: History, drift_input: DriftInput, *, is_reloading: bool
) -> tuple[list[Status], list[Alert]]:
    observed, alerting = drift_input.observed, drift_input.alerting
    if (scan := history.reader.scan()) and scan.load:
        observed = replace(observed, loaded_until=scan.load.first_hour)
    if not is_reloading:
        run = run_detectors(observed, alerting, history.acceptances, history.alerts)
        statuses = blinded_by_holds(run.describe(), history, drift_input.delay_curves)
        return statuses, run.alerts

    outages = [alert for alert in history.alerts if alert.subject.spec.outage]
    run = run_detectors(observed, alerting, history.acceptances, outages, _OUTAGES)
    fresh = {status.subject: status for status in run.describe()}
    statuses = [fresh.get(s.subject) or blinded(s, RELOADING) for s in history.reader.statuses()]
    alerts = [*run.alerts, *(alert for alert in history.alerts if alert not in outages)]
    return statuses, sorted(alerts, key=lambda alert: (alert.opened_at, alert.crossed))
