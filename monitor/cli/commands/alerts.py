"""The commands that list alerts and detectors, and end alerts."""

from typing import Annotated

import typer

from monitor.cli.options import (
    DEFAULT_CONFIG,
    AnyModel,
    AsOf,
    ConfigFile,
    Format,
    ModelName,
    OnlyAlert,
    OnlyClass,
    OnlySegment,
    one_segment,
    read_config,
)


def alerts(
    model: AnyModel = None, config: ConfigFile = DEFAULT_CONFIG, output: Format = "table"
) -> None:
    """List open and past alerts."""
    from monitor.cli.results import print_alerts

    print_alerts(read_config(config), model, output)


def detectors(
    model: AnyModel = None, config: ConfigFile = DEFAULT_CONFIG, output: Format = "table"
) -> None:
    """Say which detectors are learning, watching, blind or firing."""
    from monitor.cli.results import print_detectors

    print_detectors(read_config(config), model, output)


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


def backtest(
    model: ModelName,
    config: ConfigFile = DEFAULT_CONFIG,
    as_of: AsOf = None,
    output: Format = "table",
) -> None:
    """List the alerts that history would have raised."""
    from monitor.cli.results import print_backtest

    print_backtest(read_config(config, ()).require("source", model), model, as_of, output)
