"""The commands that give figures and advice from the store."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from monitor.cli.options import (
    DEFAULT_CONFIG,
    FROM,
    TO,
    AnyModel,
    ConfigFile,
    EachOrOneValue,
    Format,
    ModelName,
    Version,
    dates,
    day_option,
    file_to_write,
    one_segment,
    read_config,
)
from monitor.core.calendar import Period

log = logging.getLogger(__name__)


def show(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    by: Annotated[Period, typer.Option(help="The length of a window.")] = "day",
    start: Annotated[datetime | None, FROM] = None,
    end: Annotated[datetime | None, TO] = None,
    segment: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Split each window by this column.")
    ] = None,
    version: Version = None,
    output: Format = "table",
) -> None:
    """Print stored windows, as of the last pass."""
    from monitor.analysis import questions
    from monitor.analysis.query import WindowQuery
    from monitor.outputs import caveats, records
    from monitor.outputs.formats import write_columns, write_json
    from monitor.outputs.terminal.windows import tabulate_windows

    query = WindowQuery(by, dates(start, end), one_segment(segment), version)
    windows = questions.windows(read_config(config), model, query)
    caveats.of_windows(windows)
    if output == "table":
        print(tabulate_windows(windows))
        return
    caveats.of_unlabelled_groups(windows)
    if output == "json":
        write_json(map(records.window_record, windows.table))
    else:
        write_columns(records.window_columns(windows.table))


def compare(
    model: ModelName,
    a: Annotated[str, typer.Argument(metavar="A", help="The version to beat.")],
    b: Annotated[str, typer.Argument(metavar="B", help="The challenger.")],
    config: ConfigFile = DEFAULT_CONFIG,
    start: Annotated[datetime | None, FROM] = None,
    end: Annotated[datetime | None, TO] = None,
    output: Format = "table",
) -> None:
    """Say whether version B is better than version A, on settled days."""
    from monitor.analysis import questions
    from monitor.outputs import records
    from monitor.outputs.formats import write_flat, write_object
    from monitor.outputs.terminal.advice import tabulate_comparison

    comparison = questions.comparison(read_config(config), model, a, b, dates(start, end))
    if output == "table":
        print(tabulate_comparison(comparison))
    elif output == "json":
        write_object(records.comparison_record(comparison))
    else:
        write_flat(records.comparison_rows(records.comparison_record(comparison)), output)


def thresholds(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    start: Annotated[datetime | None, FROM] = None,
    end: Annotated[datetime | None, TO] = None,
    capacity: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Flags a day that can be reviewed.")
    ] = None,
    version: Version = None,
    segment: EachOrOneValue = None,
    output: Format = "table",
) -> None:
    """Compare thresholds on settled days, by cost, Youden's J and flag volume."""
    from monitor.analysis import questions
    from monitor.analysis.advice import SegmentAdvice, Unsupported
    from monitor.outputs import caveats, records
    from monitor.outputs.formats import write_flat, write_object
    from monitor.outputs.terminal.advice import tabulate_advice, tabulate_segment_advice

    settings = read_config(config)
    chosen = one_segment(segment)
    advice = questions.thresholds(settings, model, dates(start, end), capacity, version, chosen)
    if output == "table":
        if isinstance(advice, Unsupported):
            print(caveats.no_advice(advice))
        elif isinstance(advice, SegmentAdvice):
            print(tabulate_segment_advice(settings.model(model), advice))
        else:
            print(tabulate_advice(_title(model, chosen), advice))
        return
    caveats.of_advice(advice)
    if isinstance(advice, SegmentAdvice):
        record = records.segment_advice_record(settings.model(model), advice)
        rows = record["segments"]
    else:
        record = records.advice_record(model, advice)
        rows = records.advice_rows(record)
    if output == "json":
        write_object(record)
    else:
        write_flat(rows, output)


def calibrate(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    method: Annotated[Literal["platt", "isotonic"], typer.Option(help="How to fit.")] = "platt",
    start: Annotated[datetime | None, FROM] = None,
    end: Annotated[datetime | None, TO] = None,
    of_class: Annotated[
        str | None, typer.Option("--class", metavar="CLASS", help="Whose scores, if several.")
    ] = None,
    version: Version = None,
    segment: EachOrOneValue = None,
    output: Format = "table",
) -> None:
    """Fit a table from scores to probabilities, and test it on later days."""
    from monitor.analysis import questions
    from monitor.outputs import caveats, records
    from monitor.outputs.formats import write_flat, write_object
    from monitor.outputs.terminal.advice import tabulate_calibration, tabulate_calibrations
    from monitor.outputs.wording.advice import gain_in_words

    chosen = one_segment(segment)
    fitted = questions.calibration(
        read_config(config), model, method, dates(start, end), of_class, version, chosen
    )
    if output == "table":
        if isinstance(fitted, dict):
            print(tabulate_calibrations(model, str(chosen), fitted))
        else:
            print(tabulate_calibration(_title(model, chosen), fitted))
        return
    if isinstance(fitted, dict):
        caveats.of_calibrations(fitted)
        record = records.calibrations_record(model, fitted)
        rows = records.calibration_rows(record)
    else:
        record = records.calibration_record(model, fitted)
        rows = record["table"]
        if output == "csv":  # which has no place for them
            for line in [gain_in_words(fitted.gain), *fitted.cautions]:
                log.info("%s", line)
    if output == "json":
        write_object(record)
    else:
        write_flat(rows, output)


def _title(model: str, segment: str | None) -> str:
    from monitor.outputs.wording.plain import printable

    return printable(f"{model}, {segment}" if segment else model)


def report(
    model: AnyModel = None,
    config: ConfigFile = DEFAULT_CONFIG,
    week: Annotated[
        datetime | None, day_option("--week", "Any day of the week. [default: last week]")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            callback=file_to_write,
            help="Where to write. [default: afterscore-MONDAY.html]",
        ),
    ] = None,
    send: Annotated[bool, typer.Option("--send", help="Deliver it as configured, too.")] = False,
) -> None:
    """Write the weekly report, as of the last pass."""
    from monitor.pipeline.reports import write_report

    day = week.date() if week else None
    print(write_report(read_config(config), model, day, out, send=send))
