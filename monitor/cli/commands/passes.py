"""The commands that make passes."""

import signal
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.logs import start_logging
from monitor.cli.options import (
    DEFAULT_CONFIG,
    FROM,
    TO,
    AsOf,
    ConfigFile,
    ListenOn,
    LogFormat,
    ModelName,
    dates,
    file_to_write,
    read_config,
)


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
    from monitor.cli.passes import run_config

    start_logging(as_json=log_format == "json")
    run_config(config, as_of, full=full, textfile=textfile)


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
