"""Alerts and detectors as text."""

from collections.abc import Iterator, Sequence

from monitor.analysis.questions import Monitoring
from monitor.config import Model
from monitor.core.alerts import Alert, Status
from monitor.core.calendar import day_of, local
from monitor.outputs.terminal.columns import align
from monitor.outputs.wording import headline, printable, sentences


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


def tabulate_detectors(found: Sequence[Monitoring]) -> str:
    rows = [["model", "detector", "pages", "state", "baseline", "near firing"]]
    rows += (_detector(one.model, status) for one in found for status in one.statuses)
    return "\n".join([align(rows, left=4), *(line for one in found for line in _accepted(one))])


def _detector(model: Model, status: Status) -> list[str]:
    ready = f" until about {day_of(status.ready_at, model.timezone)}" if status.ready_at else ""
    learning = status.state == "learning"
    return [
        model.name,
        str(status.subject),
        "yes" if status.subject.pages else "",
        status.state + (f", on min_precision alone{ready}" if ready and not learning else ready),
        "" if status.baseline is None else f"{status.baseline:.3g}",
        "" if learning else f"{status.pressure:.0%}",
    ]


def _accepted(found: Monitoring) -> Iterator[str]:
    for shift in found.acceptances:
        when, note = local(shift.since, found.model.timezone), shift.note and f" ({shift.note})"
        yield printable(f"{found.model.name}: accepted {shift} from {when}{note}")
