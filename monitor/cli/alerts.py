"""The commands that list alerts and detectors: alerts, backtest and detectors."""

import logging
import time
from collections.abc import Iterator, Sequence

from monitor.cli.columns import align
from monitor.cli.formats import write_flat
from monitor.cli.passes import read_instant
from monitor.config import Config, Model
from monitor.core.alerts import Alert, Explanation, Status, Subject
from monitor.core.calendar import day_of, iso, local
from monitor.outputs.records import Record
from monitor.outputs.wording import headline, printable, sentences
from monitor.pipeline.backtest import backtest
from monitor.store import Reader, open_store

log = logging.getLogger(__name__)


def print_alerts(config: Config, name: str | None, output: str) -> None:
    found: list[tuple[Model, Alert]] = []
    unwatched = []
    for model, reader in _readers(config, name):
        found += ((model, alert) for alert in reader.alerts())
        statuses = [status for status in reader.statuses() if not status.subject.group]
        for state in ("learning", "blind"):
            if names := sorted({s.subject.alert for s in statuses if s.state == state}):
                unwatched.append(f"{model.name}: {state}, so unable to fire: {', '.join(names)}")
    _print(found, output, "No alerts.")
    for line in unwatched:
        log.warning("%s", line)


def print_backtest(config: Config, name: str, as_of: str | None, output: str) -> None:
    model = config.model(name)
    if not model.labels.time:
        log.warning("%s: labels have no time, so each is taken to come at maturity", name)
    now = read_instant("--as-of", as_of, config.timezone) if as_of else time.time()
    _print(
        [(model, alert) for alert in backtest(model, now)], output, "No alert would have opened."
    )


def print_detectors(config: Config, name: str | None, output: str) -> None:
    found, accepted = [], []
    for model, reader in _readers(config, name):
        found += [(model, status) for status in reader.statuses()]
        for shift in reader.acceptances():
            when, note = local(shift.since, model.timezone), shift.note and f" ({shift.note})"
            accepted.append(printable(f"{model.name}: accepted {shift} from {when}{note}"))
    if output != "table":
        write_flat([_status_record(*pair) for pair in found], output)
        return
    rows = [["model", "detector", "pages", "state", "baseline", "near firing"]]
    for model, status in found:
        ready = f" until about {day_of(status.ready_at, model.timezone)}" if status.ready_at else ""
        learning = status.state == "learning"
        state = status.state + (
            f", on min_precision alone{ready}" if ready and not learning else ready
        )
        rows.append(
            [
                model.name,
                str(status.subject),
                "yes" if status.subject.pages else "",
                state,
                "" if status.baseline is None else f"{status.baseline:.3g}",
                "" if learning else f"{status.pressure:.0%}",
            ]
        )
    print(align(rows, left=4), *accepted, sep="\n")


def tabulate_alerts(found: Sequence[tuple[Model, Alert]]) -> str:
    blocks = []
    for model, alert in found:
        state = "OPEN"
        if alert.resolved_at:
            ending = "accepted" if alert.accepted else "resolved"
            state = f"{ending} {local(alert.resolved_at, model.timezone)}"
        kind, opened = (
            "page" if alert.subject.pages else "warning",
            local(alert.opened_at, model.timezone),
        )
        until = f"to {local(alert.ended, model.timezone)}" if alert.ended else "on"
        lines = [
            f"{model.name}: {alert.subject}, {kind}, opened {opened}, {state}",
            f"  From {local(alert.began, model.timezone)} {until}: {headline(alert)}",
            *(f"  {sentence}" for sentence in sentences(alert)),
        ]
        blocks.append("\n".join(map(printable, lines)))
    return "\n\n".join(blocks)


def _readers(config: Config, name: str | None) -> Iterator[tuple[Model, Reader]]:
    models = config.one_or_all(name)
    store = open_store(config.store)
    for model in models:
        with store.reading(model.name) as reader:
            if reader.last_pass() is None:
                log.warning("%s: no pass has finished, so nothing is watched", model.name)
            yield model, reader


def _print(found: Sequence[tuple[Model, Alert]], output: str, if_none: str) -> None:
    if output == "table":
        print(tabulate_alerts(found) or if_none)
    else:
        write_flat([_alert_record(*pair) for pair in found], output)


def _subject_record(model: Model, subject: Subject) -> Record:
    column, value = subject.group or (None, None)
    return {
        "alert": subject.alert,
        "model": model.name,
        "segment": value,
        "segment_column": column,
        "class": subject.of_class,
        "direction": subject.direction,
        "pages": subject.pages,
    }


def _alert_record(model: Model, alert: Alert) -> Record:
    why = alert.explanation or Explanation()
    instants = {
        "opened_at": alert.opened_at,
        "resolved_at": alert.resolved_at,
        "evidence_from": alert.began,
        "evidence_until": alert.ended,
    }
    return {
        **_subject_record(model, alert.subject),
        **{name: instant and iso(instant, model.timezone) for name, instant in instants.items()},
        "accepted": alert.accepted,
        "stage": alert.stage,
        "against": "min_precision" if alert.against_target else "reference",
        **vars(alert.evidence),
        "causes": why.parts,
        "base_rate_only": why.base_rate_only,
        "carriers": {str(group): share for group, share in why.carriers.items()},
    }


def _status_record(model: Model, status: Status) -> Record:
    return {
        **_subject_record(model, status.subject),
        "state": status.state,
        "baseline": status.baseline,
        "pressure": status.pressure,
        "ready_at": status.ready_at and iso(status.ready_at, model.timezone),
    }
