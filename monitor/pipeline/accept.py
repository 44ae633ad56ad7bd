"""Accepting a shift as the new normal, and taking that back."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from monitor.analysis.history import History
from monitor.config import Config, Model
from monitor.core.alerts import ALERTS, VERSION, Acceptance, Alert, Group, Status
from monitor.core.calendar import DAY, read_instant
from monitor.errors import UsageError, suggest
from monitor.pipeline.passes import assess
from monitor.store import open_store

_FURTHEST_AHEAD = 366 * DAY


@dataclass(frozen=True)
class Revision:
    """What was accepted or undone, and the state that this leaves the detectors in."""

    model: Model
    accepted: list[Acceptance]
    undone: list[Acceptance]
    statuses: list[Status]


def accept_shift(
    config: Config,
    name: str,
    alert: str | None,
    segment: str | None,
    of_class: str | None,
    since: str | None,
    note: str,
) -> Revision:
    """Accepts the matching open alerts, or a change dated `since`, as the new normal."""
    model = config.model(name)
    if alert and alert not in ALERTS:
        raise UsageError(f"--alert: there is no alert {alert!r}; {suggest(alert, ALERTS)}")
    group = _group(model, segment) if segment else None
    if of_class and (model.binary or of_class not in model.classes):
        hint = "it has two classes" if model.binary else suggest(of_class, model.classes)
        raise UsageError(f"--class: {name} has no detectors for {of_class!r}; {hint}")
    start = read_instant("--from", since, model.timezone) if since else None

    def add(history: History, accepted: list[Acceptance]) -> list[Acceptance]:
        reader, now = history.reader, history.last_pass.as_of
        if start is None:
            chosen = _open_alerts(history.alerts, alert, group, of_class)
            return [*accepted, *(Acceptance.of(found, note) for found in chosen)]
        first = min((day.starts_at for day in history.days.values()), default=now)
        if not first <= start <= now + _FURTHEST_AHEAD:
            raise UsageError(f"--from {since} is before the first prediction, or over a year ahead")
        watched = [str(s.subject.group) for s in reader.statuses() if s.subject.group]
        if group and str(group) not in watched:
            raise UsageError(
                f"{group} has no detector; {suggest(str(group), dict.fromkeys(watched))}"
            )
        return [*accepted, Acceptance(start, alert, of_class, group, note)]

    return _revise(config, model, add)


def undo_acceptance(config: Config, name: str) -> Revision:
    def drop_the_last(history: History, accepted: list[Acceptance]) -> list[Acceptance]:
        if not accepted:
            raise UsageError(f"nothing has been accepted for {name}")
        return accepted[:-1]

    return _revise(config, config.model(name), drop_the_last)


def _revise(
    config: Config, model: Model, change: Callable[[History, list[Acceptance]], list[Acceptance]]
) -> Revision:
    with open_store(config.store).writing(model.name, model.timeout) as writer:
        with writer.reading() as reader:
            history = History.of_last_pass(model, reader)
            before, after = history.acceptances, change(history, history.acceptances)
            findings = assess(replace(history, acceptances=after))
        writer.finish(history.last_pass, findings)

    return Revision(model, after[len(before) :], before[len(after) :], findings.statuses)


def _group(model: Model, segment: str) -> Group:
    column, equals, value = segment.partition("=")
    columns = [*model.predictions.segments, *([VERSION] if model.predictions.model_version else [])]
    if not equals or column not in columns:
        raise UsageError(
            f"--segment takes COLUMN=VALUE; for the column, {suggest(column, columns)}"
        )
    return Group(column, value)


def _open_alerts(
    alerts: list[Alert], name: str | None, group: Group | None, of_class: str | None
) -> list[Alert]:
    chosen = [
        alert
        for alert in alerts
        if alert.is_open
        and name in (None, alert.subject.alert)
        and group in (None, alert.subject.group)
        and of_class in (None, alert.subject.of_class)
    ]
    if not chosen:
        raise UsageError("no open alert matches; to announce a change, give its date with --from")
    if all(alert.against_target for alert in chosen):
        raise UsageError("precision is under min_precision; to accept that, lower it in the config")
    return [alert for alert in chosen if not alert.against_target]
