"""What is being watched and what went wrong, as text: models, alerts and detectors."""

from collections.abc import Iterator, Sequence

from monitor.analysis.monitoring import Monitoring, StoredModel, detector_limit, until_ready
from monitor.config import Model
from monitor.core.alerts import Alert, Status, in_force
from monitor.core.calendar import iso, local
from monitor.drift.detectors import would_page
from monitor.outputs.terminal import YES_OR_NO, align, paragraphs
from monitor.outputs.wording.alerts import (
    cases_command,
    first_step,
    headline,
    sentences,
)
from monitor.outputs.wording.plain import printable


def tabulate_models(found: Sequence[StoredModel]) -> str:
    headings = ["model", "in config", "stored", "last pass", "days", "held", "predictions"]
    return align([[*headings, "open alerts"], *map(_model, found)], left=4)


def _model(found: StoredModel) -> list[str]:
    extent = found.extent
    counts = extent.days, extent.held_days, extent.predictions, len(found.open_alerts)
    return [
        found.name,
        YES_OR_NO[found.is_configured],
        f"{extent.first_day}..{extent.last_day}" if extent.days else "nothing",
        iso(found.last_pass.as_of) if found.last_pass else "never",
        *(f"{count:,}" for count in counts),
    ]


def tabulate_alerts(found: Sequence[tuple[Model, Alert]]) -> str:
    return paragraphs(*(_alert(model, alert) for model, alert in found))


def _alert(model: Model, alert: Alert) -> Iterator[str]:
    def when(instant: float) -> str:
        return local(instant, model.timezone)

    story = ["page" if alert.pages else "warning", f"opened {when(alert.opened_at)}"]
    if alert.stopped_paging_at:
        story.append(f"stopped paging {when(alert.stopped_paging_at)}")
    ending = "accepted" if alert.accepted else "resolved"
    story.append(f"{ending} {when(alert.resolved_at)}" if alert.resolved_at else "OPEN")
    yield f"{model.name}: {alert.subject}, {', '.join(story)}"
    end = alert.counted_until
    yield f"  From {when(alert.began)} {f'to {when(end)}' if end else 'on'}: {headline(alert)}"
    yield from (f"  {sentence}" for sentence in sentences(alert))
    if alert.note is not None:
        yield "  It was declared fixed" + (f": {alert.note}" if alert.note else ".")
    elif alert.accepted and alert.mitigated:
        yield "  It proved to be over, so it has not become the new normal."
    elif alert.is_open:
        yield f"  {first_step(alert, model)}"
    yield f"  Its cases: {cases_command(alert, model)}"


def tabulate_detectors(found: Sequence[Monitoring]) -> str:
    rows = [["model", "detector", "pages", "state", "baseline", "near firing"]]
    rows += (_detector(one.model, status) for one in found for status in one.statuses)
    return "\n".join([align(rows, left=4), *(line for one in found for line in _notes(one))])


def _detector(model: Model, status: Status) -> list[str]:
    ready = until_ready(status, model)
    learning = status.state == "learning"
    if ready and not learning:
        ready = f", on min_precision alone{ready}"
    return [
        model.name,
        str(status.subject),
        "yes" if would_page(status.subject, model.alerting) else "",
        status.state + ready,
        "" if status.baseline is None else f"{status.baseline:.3g}",
        "" if learning else f"{status.pressure:.0%}",
    ]


def _notes(found: Monitoring) -> Iterator[str]:
    for status in found.statuses:
        if status.reason:
            yield printable(f"{found.model.name}: {detector_limit(status)}")
    for shift in in_force(found.acceptances, found.alerts):
        when = local(shift.since, found.model.timezone)
        note = f" ({shift.note})" if shift.note else ""
        yield printable(f"{found.model.name}: accepted {shift} from {when}{note}")
