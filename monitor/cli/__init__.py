"""The `afterscore` command."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from monitor.cli.commands import alerts, causes, figures, names, passes, rules, start
from monitor.cli.logs import start_logging
from monitor.cli.options import Commands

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


for command in (
    *(start.demo, start.init, start.check),
    *(passes.run, passes.serve, passes.overwrite),
    *(figures.show, figures.compare, figures.thresholds, figures.calibrate, figures.report),
    *(causes.features, causes.cases, causes.gaps),
    *(alerts.alerts, alerts.detectors, alerts.accept, alerts.resolve, alerts.backtest, rules.rules),
    *(names.models, names.adopt, names.rename, names.forget),
):
    app.command()(command)
