"""The `afterscore` command.

Commands import what they need when they run, so that --help does not wait for pandas.
"""

import atexit
import gc
import io
import signal
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from monitor.cli import causes, names, onboarding
from monitor.cli.logs import start_logging
from monitor.cli.options import (
    DEFAULT_CONFIG,
    FROM,
    TO,
    AnyModel,
    AsOf,
    Commands,
    ConfigFile,
    EachOrOneValue,
    Format,
    ListenOn,
    LogFormat,
    ModelName,
    OnlyAlert,
    OnlyClass,
    OnlySegment,
    Version,
    dates,
    day_option,
    file_to_write,
    one_segment,
    read_config,
)
from monitor.cli.rules import rules
from monitor.core.calendar import Period

app = typer.Typer(
    cls=Commands,
    help="Confusion matrices and gauges for classifiers whose labels arrive late.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"afterscore {version('afterscore')}")
        raise typer.Exit


@app.callback()
def main(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the release."
        ),
    ] = False,
) -> None:
    # Loading pandas makes little garbage and many objects. Looking through them again and again,
    # and once more on the way out, is a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    start_logging()


@app.command()
def demo(
    config: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            callback=file_to_write,
            help="Where to write the demo's config; its data goes beside.",
        ),
    ] = Path("afterscore-demo/afterscore.yaml"),
    serve: Annotated[
        bool, typer.Option("--serve", help="Then go on with live traffic, pages and gauges.")
    ] = False,
    listen: ListenOn = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Count into this store, as the model afterscore-demo."),
    ] = None,
) -> None:
    """Run the whole product on simulated card fraud."""
    from monitor.cli.demo import run_demo

    run_demo(config, live=serve, listen=listen, store=store)


app.command()(onboarding.init)
app.command()(onboarding.check)


@app.command()
def run(
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    full: Annotated[bool, typer.Option("--full", help="Recount unchanged days too.")] = False,
    textfile: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", callback=file_to_write, help="Write gauges here, for node-exporter."
        ),
    ] = None,
    log_format: LogFormat = "text",
) -> None:
    """Make one pass over every model."""
    from monitor.cli.passes import run_models

    start_logging(as_json=log_format == "json")
    settings = read_config(config, ("store", "source"))
    run_models(settings, list(settings.models.values()), as_of, full=full, textfile=textfile)


@app.command()
def serve(
    config: ConfigFile = DEFAULT_CONFIG,
    listen: ListenOn = None,
    web_config: Annotated[
        Path | None,
        typer.Option(
            "--web.config.file",
            metavar="FILE",
            help="TLS and basic authentication, as for a Prometheus exporter.",
        ),
    ] = None,
    log_format: LogFormat = "text",
) -> None:
    """Make passes and reports on a schedule, and serve gauges and live pages."""
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # the config has yet to be read
    from monitor.cli.passes import serve_models

    start_logging(as_json=log_format == "json")
    serve_models(config, listen, web_config)


@app.command()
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


app.command()(causes.features)
app.command()(causes.cases)
app.command()(causes.gaps)


@app.command()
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


@app.command()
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


@app.command()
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


@app.command()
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


@app.command()
def overwrite(
    model: ModelName,
    start: Annotated[datetime, FROM],
    end: Annotated[datetime, TO],
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
) -> None:
    """Replace stored days, even held ones, with what the source has now.

    A day that the source no longer has is deleted. This cannot be undone.
    """
    from monitor.cli.passes import run_models
    from monitor.core.calendar import days_between

    dates(start, end)
    settings, days = read_config(config), set(days_between(start.date(), end.date()))
    run_models(settings, [settings.model(model)], as_of, overwrite=days)


@app.command()
def alerts(
    model: AnyModel = None, config: ConfigFile = DEFAULT_CONFIG, output: Format = "table"
) -> None:
    """List open and past alerts."""
    from monitor.cli.results import print_alerts

    print_alerts(read_config(config), model, output)


@app.command()
def detectors(
    model: AnyModel = None, config: ConfigFile = DEFAULT_CONFIG, output: Format = "table"
) -> None:
    """Say which detectors are learning, watching, blind or firing."""
    from monitor.cli.results import print_detectors

    print_detectors(read_config(config), model, output)


@app.command()
def accept(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    alert: OnlyAlert = None,
    segment: OnlySegment = None,
    of_class: OnlyClass = None,
    since: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="TIME", help="The date or time of a past or planned change."
        ),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="Why; kept with the record.")] = "",
    undo: Annotated[bool, typer.Option("--undo", help="Take the last accept back.")] = False,
) -> None:
    """Take the shifts behind the open alerts, or a dated change, as the new normal."""
    from monitor.cli.results import print_revision
    from monitor.pipeline.accept import Selection, accept_shift, undo_acceptance

    if undo:
        print_revision(undo_acceptance(read_config(config), model))
    else:
        loaded = read_config(config)
        selection = Selection.of(loaded.model(model), alert, one_segment(segment), of_class)
        print_revision(accept_shift(loaded, selection, since, note))


@app.command()
def resolve(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="When it was fixed. The default is the last pass."),
    ] = None,
    note: Annotated[str, typer.Option(metavar="TEXT", help="How; kept with the alert.")] = "",
    alert: OnlyAlert = None,
    segment: OnlySegment = None,
    of_class: OnlyClass = None,
) -> None:
    """End the open alerts because their cause is fixed. What is normal stays as it was."""
    from monitor.cli.results import print_revision
    from monitor.pipeline.accept import Selection, resolve_alerts

    loaded = read_config(config)
    selection = Selection.of(loaded.model(model), alert, one_segment(segment), of_class)
    print_revision(resolve_alerts(loaded, selection, at, note))


@app.command()
def backtest(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    output: Format = "table",
) -> None:
    """List the alerts that history would have raised."""
    from monitor.cli.results import print_backtest

    print_backtest(read_config(config, ()).require("source", model), model, as_of, output)


for command in (rules, names.models, names.adopt, names.rename, names.forget):
    app.command()(command)
