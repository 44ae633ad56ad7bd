"""What is being watched and what went wrong, as text: models, alerts, cases and features."""

from collections.abc import Iterator, Sequence

from monitor.analysis.cases import Cases
from monitor.analysis.features import FeatureRanking
from monitor.analysis.findings import detector_limit, until_ready
from monitor.analysis.questions import Monitoring, StoredModel
from monitor.config import Model
from monitor.core.alerts import Alert, Status, in_force
from monitor.core.calendar import iso, local
from monitor.core.features import FeatureDrift
from monitor.drift.detectors import would_page
from monitor.outputs.records import case_columns
from monitor.outputs.terminal import YES_OR_NO, align, date_range, paragraphs
from monitor.outputs.wording.alerts import (
    cases_command,
    change_in_words,
    first_step,
    headline,
    sentences,
)
from monitor.outputs.wording.plain import printable, share

_LONGEST_CELL = 40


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


def tabulate_cases(cases: Cases) -> str:
    model = cases.model
    shown = len(cases.rows)
    if not shown:
        return printable(f"{model.name}: the source has no such cases.")
    order = "most confident" if model.scored_classes else "newest"
    heading = (
        f"{model.name}: {cases.found:,} cases, the {order} first; times in {model.timezone.key}"
    )
    absent = {
        "score": not model.scored_classes,
        "model_version": not model.predictions.model_version,
    }
    columns = [
        [name, *(_cell(name, value) for value in values)]
        for name, values in case_columns(cases).items()
        if not absent.get(name)
    ]
    notes = []
    if shown < cases.found:
        notes.append(f"These are the first {shown:,}. For more, use --limit or --format csv.")
    return paragraphs([heading], align(list(zip(*columns, strict=True)), len(columns)), notes)


def _cell(field: str, value: object) -> str:
    match value:
        case None:
            return "-"
        case float():
            return f"{value:.6g}"
        case list():
            return ", ".join(value)
        case str() if field in ("time", "labelled_at"):
            return value[: len("2000-01-01T00:00:00")].replace("T", " ")
        case str() if field != "id" and len(value) > _LONGEST_CELL:
            return f"{value[: _LONGEST_CELL - 1]}…"
    return str(value)


def tabulate_features(model: str, found: FeatureRanking) -> str:
    reference = max(feature.reference_days for feature in found.features)
    heading = f"{model}, {date_range(found.days)}, against up to {reference} normal days before"
    if any(feature.change for feature in found.features):
        heading += f": {len(found.unusual) or 'none'} of {len(found.features)} unusual"
    rows = [["feature", "unusual", "surprise", "PSI", "missing", "usually"]]
    rows += map(_feature, found.features)
    notes = [f"{x.feature}: {change_in_words(x)}." for x in found.unusual]
    legend = ["surprise: the change, as a multiple of what is normal for it. Over 1 is unusual."]
    if found.is_partial:
        legend.append(
            "Of a day that is not whole, only what its other hours could not even out is unusual."
        )
    return paragraphs([heading], align(rows, 2), notes, legend)


def _feature(found: FeatureDrift) -> list[str]:
    return [
        found.feature,
        YES_OR_NO[found.is_unusual],
        f"{found.change.surprise:.1f}" if found.change else "",
        "" if found.psi is None else f"{found.psi:.3f}",
        "" if found.missing_rate is None else share(found.missing_rate),
        "" if found.reference_missing_rate is None else share(found.reference_missing_rate),
    ]
