"""The commands that print a result as a table, JSON or CSV."""

from collections.abc import Sequence

from monitor.analysis import questions
from monitor.analysis.cases import CaseQuery
from monitor.analysis.gaps import Gaps
from monitor.analysis.query import WindowQuery
from monitor.cli.formats import write_columns, write_flat, write_json, write_object
from monitor.config import Config, Model
from monitor.core.alerts import Alert
from monitor.core.calendar import DayRange, iso
from monitor.outputs import caveats, records
from monitor.outputs.cases import case_columns
from monitor.outputs.segment_records import gap_rows
from monitor.outputs.terminal.alerts import tabulate_alerts, tabulate_detectors
from monitor.outputs.terminal.cases import tabulate_cases
from monitor.outputs.terminal.features import tabulate_features
from monitor.outputs.terminal.gaps import tabulate_gaps
from monitor.outputs.terminal.models import tabulate_models
from monitor.outputs.terminal.versions import tabulate_comparison
from monitor.outputs.terminal.windows import tabulate_windows
from monitor.outputs.wording.plain import printable
from monitor.pipeline.accept import Revision
from monitor.pipeline.backtest import backtest
from monitor.pipeline.run import now_or


def print_windows(config: Config, name: str, query: WindowQuery, output: str) -> None:
    found = questions.windows(config, name, query)
    caveats.of_windows(found)
    if output != "table":
        caveats.of_unlabelled_groups(found)
    if output == "json":
        write_json(map(records.window_record, found.table))
    elif output == "csv":
        write_columns(records.window_columns(found.table))
    else:
        print(tabulate_windows(found))


def print_comparison(
    config: Config, name: str, a: str, b: str, days: DayRange, output: str
) -> None:
    found = questions.comparison(config, name, a, b, days)
    if output == "json":
        write_object(records.comparison_record(found))
    elif output == "csv":
        write_flat(records.comparison_rows(records.comparison_record(found)), output)
    else:
        print(tabulate_comparison(found))


def print_gaps(name: str, found: Gaps, output: str) -> None:
    if output == "table":
        print(tabulate_gaps(name, found))
    else:
        write_flat(gap_rows(found), output)


def print_cases(config: Config, name: str, query: CaseQuery, output: str) -> None:
    found = questions.cases(config, name, query)
    caveats.of_cases(found)
    if output == "table":
        print(tabulate_cases(found))
    elif output == "csv":
        write_columns(case_columns(found))
    else:
        columns = case_columns(found)
        write_json(
            [dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True)]
        )


def print_features(config: Config, name: str, days: DayRange, output: str) -> None:
    found = questions.features(config, name, days)
    caveats.of_features(name, found)
    if output == "table":
        print(tabulate_features(name, found))
    else:
        write_flat(list(map(records.feature_record, found.features)), output)


def print_alerts(config: Config, name: str | None, output: str) -> None:
    found = questions.monitoring(config, name)
    _print([(one.model, alert) for one in found for alert in one.alerts], output, "")
    if output == "table":
        for one in found:
            if not one.alerts:
                print(caveats.what_was_watched(one))
    caveats.of_alerts(found, said=output == "table")


def print_models(config: Config, output: str) -> None:
    found = questions.models(config)
    if output == "table":
        print(tabulate_models(found))
    else:
        write_flat(list(map(records.model_record, found)), output)


def print_backtest(config: Config, name: str, as_of: str | None, output: str) -> None:
    model, now = config.model(name), now_or(as_of, config.timezone)
    caveats.of_a_backtest(model)
    _print(
        [(model, alert) for alert in backtest(model, now)], output, "No alert would have opened."
    )


def print_detectors(config: Config, name: str | None, output: str) -> None:
    found = questions.monitoring(config, name)
    caveats.of_detectors(found)
    if output == "table":
        print(tabulate_detectors(found))
    else:
        statuses = ((one.model, status) for one in found for status in one.statuses)
        write_flat([records.detector_record(*pair) for pair in statuses], output)


def _print(alerts: Sequence[tuple[Model, Alert]], output: str, if_none: str) -> None:
    if output == "table":
        if text := tabulate_alerts(alerts) or if_none:
            print(text)
    else:
        write_flat([records.alert_record(*pair) for pair in alerts], output)


def print_revision(revision: Revision) -> None:
    for verb, shifts in (("Accepted", revision.accepted), ("Undone", revision.undone)):
        for shift in shifts:
            print(f"{verb}: {shift} from {iso(shift.since, revision.model.timezone)}")
    for alert in revision.resolved:
        why = ", as it already looks over" if alert.mitigated else ""
        print(printable(f"Resolved: {alert.subject}{why}. What is normal stays as it was."))
    for status in revision.statuses:
        pages = revision.model.alerting.pages(status.subject)
        if status.state == "firing" or (status.state == "learning" and pages):
            print(printable(f"{status.subject} is {status.state}"))
