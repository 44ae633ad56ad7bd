"""One pass over one model: it counts the source, runs the detectors and stores the gauges."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from monitor.analysis.changed_periods import changed_periods
from monitor.analysis.drift_input import DriftInput, groups_to_watch
from monitor.analysis.features import Features
from monitor.analysis.history import History
from monitor.analysis.latest import latest
from monitor.config import Model
from monitor.core.alerts import Alert
from monitor.core.calendar import DAY, iso
from monitor.drift.detectors.run import run_detectors
from monitor.labels.as_of import REFERENCE_DAYS
from monitor.outputs.prometheus.snapshot import snapshot
from monitor.outputs.sql_views import view_rows
from monitor.pipeline.counting import Counting
from monitor.pipeline.progress import Progress, no_progress
from monitor.pipeline.run_warnings import data_warnings, detector_warnings
from monitor.source import open_source
from monitor.store import Findings, LastPass, StoredDay, Writer

_RELOADING = (
    "many labels have gone since the last pass, as in a reload, so the detectors wait for the next"
)


@dataclass(frozen=True)
class PassResult:
    last_pass: LastPass
    findings: Findings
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
    with counting.history() as history:
        findings = assess(history, detect=not is_reloading)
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
    behind = [] if counting.scan.is_small else _behind_new_pages(history, findings.alerts)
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


def assess(history: History, *, detect: bool = True) -> Findings:
    """Runs the detectors on the stored counts, and works out the gauges and the SQL views' rows.

    It needs no source. Without `detect`, alerts and detectors stay as the last pass left them.
    """
    alerts, acceptances, recent = history.alerts, history.acceptances, history.without_strays
    firing = [alert.subject.group for alert in alerts if alert.is_open and alert.subject.group]
    drift_input = DriftInput(recent, groups_to_watch(recent, firing), for_detectors=True)
    if detect:
        watched = run_detectors(drift_input.observed, drift_input.alerting, acceptances, alerts)
        statuses, alerts = watched.describe(), watched.alerts
    else:
        statuses = history.reader.statuses()
    features = Features(recent)
    alerts = [features.with_likely_causes(alert) for alert in alerts]
    samples = snapshot(
        latest(history.with_(alerts=alerts), drift_input, statuses, features.during())
    )
    rows_of_views = view_rows(changed_periods(history, history.reader.signatures()))
    return Findings(alerts, acceptances, statuses, samples, rows_of_views)
