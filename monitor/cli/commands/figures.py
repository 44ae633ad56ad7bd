"""The commands that give figures and advice from the store."""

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
    from monitor.analysis.query import WindowQuery
    from monitor.cli.results import print_windows

    query = WindowQuery(by, dates(start, end), one_segment(segment), version)
    print_windows(read_config(config), model, query, output)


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
    from monitor.cli.results import print_comparison

    print_comparison(read_config(config), model, a, b, dates(start, end), output)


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
    from monitor.cli.tuning import print_advice

    settings, chosen = read_config(config), one_segment(segment)
    advice = questions.thresholds(settings, model, dates(start, end), capacity, version, chosen)
    print_advice(settings.model(model), advice, chosen, output)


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
    from monitor.cli.tuning import print_correction, print_corrections

    days, chosen = dates(start, end), one_segment(segment)
    found = questions.calibration(
        read_config(config), model, method, days, of_class, version, chosen
    )
    if isinstance(found, dict):
        print_corrections(model, found, str(chosen), output)
    else:
        print_correction(model, found, chosen, output)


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
    from monitor.cli.report import write_report

    print(write_report(read_config(config), model, week.date() if week else None, out, send=send))
