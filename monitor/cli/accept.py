"""The accept command."""

from monitor.cli.passes import read_instant
from monitor.config import Config, Model
from monitor.drift.records import VERSION, Acceptance, Alert, AlertName, Group
from monitor.errors import AfterscoreError, UsageError, suggest
from monitor.history import History
from monitor.pipeline import assess
from monitor.store import open_store
from monitor.windows import iso


def accept_shift(
    config: Config,
    name: str,
    alert: AlertName | None,
    segment: str | None,
    of_class: str | None,
    since: str | None,
    note: str,
) -> None:
    model = config.model(name)
    group = _group(model, segment) if segment else None
    if of_class and (model.binary or of_class not in model.classes):
        hint = "it has two classes" if model.binary else suggest(of_class, model.classes)
        raise UsageError(f"--class: {name} has no detectors for {of_class!r}; {hint}")
    start = read_instant("--from", since, model.timezone) if since else None

    with open_store(config.store).writing(name, model.timeout) as writer:
        with writer.reading() as reader:
            last_pass, before = reader.last_pass(), reader.alerts()
            if last_pass is None:
                raise AfterscoreError(f"no pass over {name} has finished; try afterscore run")
            if start is None:
                chosen = _open_alerts(before, alert, group, of_class)
                new = [Acceptance.of(found, note) for found in chosen]
            else:
                new = [Acceptance(start, alert, of_class, group, note)]
            history = History(model, reader, last_pass, reader.days())
            findings = assess(history, [*reader.acceptances(), *new])
        writer.finish(last_pass, findings)

    for accepted in new:
        print(f"{name}: {accepted} from {iso(accepted.since, model.timezone)} is the new normal")
    print("Those detectors learn again from then, and cannot fire until they have.")
    for found in findings.alerts:
        if found.is_open:
            print(f"Still open: {found.subject}")


def _group(model: Model, segment: str) -> Group:
    column, equals, value = segment.partition("=")
    columns = [*model.predictions.segments, *([VERSION] if model.predictions.model_version else [])]
    if not equals or column not in columns:
        raise UsageError(
            f"--segment takes COLUMN=VALUE; for the column, {suggest(column, columns)}"
        )
    return Group(column, value)


def _open_alerts(
    alerts: list[Alert], name: AlertName | None, group: Group | None, of_class: str | None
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
