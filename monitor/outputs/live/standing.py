"""How a model stands right now, in words: its state, its findings and its headline figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.analysis import findings
from monitor.analysis.monitoring import Monitoring, precision_not_watched
from monitor.analysis.unknowable import assumption, why_unknowable
from monitor.config import Model
from monitor.core.alerts import Alert
from monitor.core.calendar import DAY, day_of
from monitor.core.findings import (
    FEWEST_INVALID_ROWS,
    STALE_INTERVALS,
    STALE_SECONDS,
    Finding,
    Kind,
    Level,
    rank,
)
from monitor.drift.detectors import BASELINE_ALERTS, spec_of
from monitor.metrics.catalogue import METRICS
from monitor.outputs.html.display import ago, bounds, percent, span
from monitor.outputs.prometheus.snapshot import HEADLINE_DAYS, Glance, Headline
from monitor.store import LastPass

_FEWEST_FLAGS = 10
_FEW_ROWS = 50


@dataclass(frozen=True)
class Service:
    """What only the running process knows."""

    now: float
    every: float
    glances: Mapping[str, Glance] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why the last pass failed, for each model whose last pass did."""
    reload_failed: bool = False
    broken_files: tuple[str, ...] = ()
    report_is_overdue: bool = False

    def findings(self) -> Iterator[Finding]:
        """Yields what is wrong with the process itself."""
        if self.reload_failed:
            yield Kind.RELOAD_FAILED.found()
        yield from (Kind.CONFIG_FILE_BROKEN.found(file, file=file) for file in self.broken_files)
        if self.report_is_overdue:
            yield Kind.REPORT_OVERDUE.found()


class Figure(NamedTuple):
    """One of the large figures on a page."""

    title: str
    text: str
    notes: list[str]
    normal: float | None


@dataclass(frozen=True)
class Standing:
    """How a model stands. `level` and `state` are those of its most urgent alert or finding."""

    found: Monitoring
    level: Level
    state: str
    alerts: list[Alert]
    """The open alerts, the most urgent first."""
    findings: list[Finding]
    """What keeps the model from being watched properly, the most urgent first."""
    figures: list[Figure]
    cautions: list[str]
    """Why some of those figures can never be known, or what they assume."""

    @property
    def model(self) -> Model:
        return self.found.model

    @property
    def urgency(self) -> tuple[int, bool, int]:
        is_paging = any(alert.is_paging for alert in self.alerts)
        return rank(self.level), not is_paging, -len(self.alerts)


def standing(found: Monitoring, service: Service) -> Standing:
    alerts = sorted((alert for alert in found.alerts if alert.is_open), key=by_urgency)
    troubles = sorted(model_findings(found, service), key=lambda x: rank(x.level))
    states = [Kind.PAGING.value if alert.is_paging else Kind.WARNING.value for alert in alerts]
    level: Level = "steady"
    state = "No open alerts"
    if worst := min(states + troubles, key=lambda x: rank(x.level), default=None):
        level, state = worst.level, worst.title
    figures, cautions = [], []
    if found.extent.days and (glance := service.glances.get(found.model.name)):
        figures = [_figure(found, glance, headline) for headline in glance.headlines]
        cautions = list(_cautions(found.model, glance, service.now))
    return Standing(found, level, state, alerts, troubles, figures, cautions)


def _cautions(model: Model, glance: Glance, now: float) -> Iterator[str]:
    if titles := [METRICS[x.name].title for x in glance.headlines if x.unknowable]:
        yield why_unknowable(model, start=now - HEADLINE_DAYS * DAY).of(*titles)
    if any(x.without_assumption for x in glance.headlines):
        yield f"some outcomes are {assumption(model)}"


def by_urgency(alert: Alert) -> tuple[bool, ...]:
    """Gives the key that sorts pages first, and the whole model before its parts."""
    only_warns = not spec_of(alert.subject).pages
    return not alert.is_paging, bool(alert.mitigated), bool(alert.subject.group), only_warns


def model_findings(found: Monitoring, service: Service) -> Iterator[Finding]:
    """Yields all that is wrong with a model right now, besides its detectors' alerts."""
    model = found.model
    last_pass = found.last_pass
    yield from _of_the_passes(last_pass, service.failures.get(model.name), service)
    if not last_pass:
        return
    if not found.extent.days:
        yield Kind.NO_PREDICTIONS.found()
        return
    has_stopped = any(a.is_open and a.subject.alert == "FlagsStopped" for a in found.alerts)
    yield from findings.stalled_feeds(last_pass, model, is_flagging=not has_stopped)
    if glance := service.glances.get(model.name):
        yield from _at_a_glance(glance, model)
    yield from precision_not_watched(model, found.statuses)


def _of_the_passes(
    last_pass: LastPass | None, failure: str | None, service: Service
) -> Iterator[Finding]:
    if not last_pass:
        yield Kind.FIRST_PASS_FAILING.found(cause=failure) if failure else Kind.NO_PASS_YET.found()
        return
    age = service.now - last_pass.as_of
    if failure:
        yield Kind.PASSES_FAILING.found(cause=failure, when=ago(age))
    elif age > STALE_INTERVALS * service.every + STALE_SECONDS:
        yield Kind.PASSES_STALE.found(when=ago(age))


def _at_a_glance(glance: Glance, model: Model) -> Iterator[Finding]:
    yield from findings.invalid_rows(
        glance.invalid_rows, glance.rows, "the last day", at_least=FEWEST_INVALID_ROWS
    )
    if names := ", ".join(kind.replace("_", " ") for kind in glance.contradictions):
        yield Kind.CONTRADICTION_BY_NAME.found(names=names)
    if glance.flags < _FEWEST_FLAGS:
        what = "flags" if model.binary else "predictions"
        yield Kind.TOO_FEW_FLAGS.found(rows=f"{glance.flags:.0f} {what}")


def _figure(found: Monitoring, glance: Glance, headline: Headline) -> Figure:
    """Leads with the settled value, unless what is known of the last week already rules it out."""
    name, value, until, low, high, rows, is_unknowable, without_assumption = headline
    now = found.last_pass.as_of if found.last_pass else 0
    if value is None and (low, high) == (0, 1):
        text = "unknowable" if is_unknowable else "not known"
        notes = [f"the last {HEADLINE_DAYS} days have nothing to go by"]
        if not is_unknowable:
            notes[0] += " yet"
    elif value is None or until is None or not low <= value <= high:
        text = bounds(low, high)
        notes = [f"last {HEADLINE_DAYS} days, however the rows with no label turn out"]
        if is_unknowable:
            notes.append("can never be known")
    else:
        text = percent(value)
        notes = [f"last {HEADLINE_DAYS} days"]
        if now - until >= DAY:
            day = day_of(until - 1, found.model.timezone)
            newer = "can never be known" if is_unknowable else "await labels"
            notes = [f"{HEADLINE_DAYS} days to {span(day, day)}", f"newer days {newer}"]
        if without_assumption:
            notes.append(f"assumed; {bounds(*without_assumption)} without that")
        if rows < _FEW_ROWS:
            notes.append(f"from only {rows:.0f} rows")
    if name == "precision" and glance.reviewed_precision is not None:
        notes.append(f"of reviewed flags: {percent(glance.reviewed_precision)}")
    return Figure(METRICS[name].title, text, notes, _normal(found, glance, name))


def _normal(found: Monitoring, glance: Glance, name: str) -> float | None:
    """Gives a detector's baseline, unless the figure has weights, of which that knows nothing."""
    model = found.model
    is_weighted = {
        "precision": glance.reviewed_precision is not None,
        "recall": glance.reviewed_precision is not None
        or model.label_policy.unlabelled == "sampled",
    }
    if model.predictions.weight or is_weighted.get(name) or (model.assume and name in is_weighted):
        return None
    for status in found.statuses:
        if status.subject.alert == BASELINE_ALERTS.get(name) and not status.subject.group:
            return status.baseline
    return None
