"""How a model stands right now, in words: its state, its problems and its headline figures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from monitor.analysis.questions import Monitoring
from monitor.config import Model
from monitor.core.alerts import SHIFT_ALERTS, Alert
from monitor.core.calendar import DAY, day_of
from monitor.metrics.catalogue import METRICS
from monitor.outputs.html.numbers import ago, bounds, percent, span
from monitor.outputs.live.glance import SPAN_DAYS, Glance, Headline
from monitor.outputs.prometheus.recording import (
    FEWEST_INVALID_ROWS,
    INVALID_SHARE,
    STALE_INTERVALS,
    STALE_SECONDS,
)
from monitor.outputs.report.verdict import LEVELS, rank
from monitor.outputs.wording.labels import feed_in_words
from monitor.store import LastPass
from monitor.store.records import Level

_FEWEST_FLAGS, _FEW_ROWS = 10, 50


@dataclass(frozen=True)
class Service:
    """What only the running process knows."""

    now: float
    every: float
    glances: Mapping[str, Glance] = field(default_factory=dict)
    failures: Mapping[str, str] = field(default_factory=dict)
    """Why the last pass failed, for each model whose did."""
    reload_failed: bool = False
    broken_files: tuple[str, ...] = ()
    report_is_overdue: bool = False


class Problem(NamedTuple):
    """Something that keeps a model from being watched properly."""

    level: Level
    title: str
    text: str
    alert: str | None = None
    """The Prometheus alert that it raises, whose runbook says more."""


class Figure(NamedTuple):
    title: str
    text: str
    notes: list[str]
    normal: float | None


@dataclass(frozen=True)
class Standing:
    found: Monitoring
    level: Level
    state: str
    alerts: list[Alert]
    """The open alerts, the most urgent first."""
    problems: list[Problem]
    figures: list[Figure]

    @property
    def model(self) -> Model:
        return self.found.model

    @property
    def urgency(self) -> tuple[int, bool, int]:
        is_paging = any(alert.is_paging for alert in self.alerts)
        return rank(self.level), not is_paging, -len(self.alerts)


def standing(found: Monitoring, service: Service) -> Standing:
    seen = service.glances.get(found.model.name)
    alerts = sorted((alert for alert in found.alerts if alert.is_open), key=by_urgency)
    problems = sorted(_problems(found, service), key=lambda x: rank(x.level))
    states: list[tuple[Level, str]] = [
        ("act", "Paging") if alert.is_paging else ("watch", "Warning") for alert in alerts
    ]
    states += [(problem.level, problem.title) for problem in problems]
    level, state = min(states, key=lambda x: rank(x[0]), default=("steady", "No open alerts"))
    figures = (
        [_figure(found, seen, x) for x in seen.headlines] if seen and found.extent.days else []
    )
    return Standing(found, level, state, alerts, problems, figures)


def by_urgency(alert: Alert) -> tuple[bool, ...]:
    subject = alert.subject
    return not alert.is_paging, bool(alert.mitigated), bool(subject.group), not subject.spec.pages


def _problems(found: Monitoring, service: Service) -> Iterator[Problem]:
    model, last_pass = found.model, found.last_pass
    since = "Nothing has been counted yet."
    if last_pass:
        since = f"What is shown is from the last good pass, {ago(service.now - last_pass.as_of)}."
    if failure := service.failures.get(model.name):
        step = "To see the whole error, run afterscore check, or read the log."
        yield Problem("act", "Passes are failing", f"{failure}. {since} {step}", "PassesFailing")
    elif not last_pass:
        text = "The first pass over the source has not finished. The log shows its progress."
        yield Problem("unknown", "No data yet", text)
    elif service.now - last_pass.as_of > STALE_INTERVALS * service.every + STALE_SECONDS:
        text = f"A drop in precision would not page. {since}"
        yield Problem("act", "No recent pass", text, "PassesStale")
    if last_pass and not found.extent.days:
        text = "The source has no usable prediction. Run afterscore check to see what it finds."
        yield Problem("unknown", "No data yet", text)
    elif last_pass:
        yield from _of_the_data(found, last_pass, service.glances.get(model.name))
        yield from _of_the_detectors(found)


def _of_the_data(found: Monitoring, last_pass: LastPass, seen: Glance | None) -> Iterator[Problem]:
    model = found.model
    has_stopped = any(a.is_open and a.subject.alert == "FlagsStopped" for a in found.alerts)
    for name, feed in last_pass.judged_feeds.items():
        if not feed.is_stalled(last_pass.as_of) or (name == "flagged_labels" and has_stopped):
            continue
        text = feed_in_words(name, feed, model)
        if name == "predictions":
            yield Problem("watch", "Predictions have stopped", text, "PredictionsStopped")
            continue
        if name == "unflagged_labels" and not last_pass.last_unflagged_label:
            text = (
                "No label on an unflagged row has ever come. If none will, set unlabelled: sampled."
            )
        yield Problem("watch", "Labels have stalled", text, "LabelsStalled")
    if not seen:
        return
    if seen.invalid_rows >= max(FEWEST_INVALID_ROWS, INVALID_SHARE * seen.rows):
        text = f"{seen.invalid_rows:,.0f} predictions of the last day have a bad decision or label."
        yield Problem("watch", "Many rows are invalid", text, "InvalidRowsRising")
    if kinds := ", ".join(kind.replace("_", " ") for kind in seen.contradictions):
        text = f"Found: {kinds}. Figures that this would distort are withheld."
        yield Problem("watch", "The data contradicts the config", text, "ConfigContradicted")
    if seen.flags < _FEWEST_FLAGS:
        what = "flags" if model.binary else "predictions"
        text = f"It made {seen.flags:.0f} {what} in the last 28 days, too few to judge it by."
        yield Problem("thin", LEVELS["thin"], text)


def _of_the_detectors(found: Monitoring) -> Iterator[Problem]:
    own = [status for status in found.statuses if status.subject.is_model_precision]

    def classes(state: str) -> str:
        names = [f"“{s.subject.of_class}”" for s in own if s.state == state and s.subject.of_class]
        return f" of {', '.join(names)}" if 0 < len(names) < len(own) else ""

    if blind := [status for status in own if status.state == "blind"]:
        text = f"A drop in the precision{classes('blind')} might not page: {blind[0].reason}."
        yield Problem("watch", "Precision cannot be judged", text, "PrecisionNotWatched")
    if learning := [status for status in own if status.state == "learning"]:
        text = f"The normal precision{classes('learning')} is not known yet, so a drop cannot page"
        if ready := max(status.ready_at or 0 for status in learning):
            text += f" until about {day_of(ready, found.model.timezone)}"
        yield Problem("unknown", "Still learning", f"{text}.", "PrecisionNotWatched")


def _figure(found: Monitoring, seen: Glance, headline: Headline) -> Figure:
    """Leads with the settled value, unless what is known of the last week already rules it out."""
    name, value, until, low, high, rows = headline
    now, notes = found.last_pass.as_of if found.last_pass else 0, [f"last {SPAN_DAYS} days"]
    if value is None and (low, high) == (0, 1):
        text, notes = "not known", [f"the last {SPAN_DAYS} days have nothing to go by yet"]
    elif value is None or until is None or not low <= value <= high:
        text, notes = bounds(low, high), [f"{notes[0]}, however the rows with no label turn out"]
    else:
        text = percent(value)
        if now - until >= DAY:
            day = day_of(until - 1, found.model.timezone)
            notes = [f"{SPAN_DAYS} days to {span(day, day)}", "newer days await labels"]
        if rows < _FEW_ROWS:
            notes.append(f"from only {rows:.0f} rows")
    if name == "precision" and seen.reviewed_precision is not None:
        notes.append(f"of reviewed flags: {percent(seen.reviewed_precision)}")
    return Figure(METRICS[name].title, text, notes, _normal(found, seen, name))


def _normal(found: Monitoring, seen: Glance, name: str) -> float | None:
    """Gives a detector's baseline, unless the figure has weights, of which that knows nothing."""
    model = found.model
    is_weighted = {
        "precision": seen.reviewed_precision is not None,
        "recall": seen.reviewed_precision is not None or model.labels.unlabelled == "sampled",
    }
    if model.predictions.weight or is_weighted.get(name) or name not in SHIFT_ALERTS:
        return None
    own = (
        s for s in found.statuses if s.subject.spec is SHIFT_ALERTS[name] and not s.subject.group
    )
    return next((status.baseline for status in own), None)
