"""Options that several commands take, and how their failures exit."""

import logging
import re
import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.core import TyperGroup
from typer.exceptions import TyperException

from monitor.cli.logs import say_failure
from monitor.core.alerts import ALERTS, LABELS_STALLED
from monitor.core.calendar import DayRange
from monitor.errors import AfterscoreError, UsageError, without_passwords

if TYPE_CHECKING:
    from monitor.config.schema import Config, Need

DEFAULT_CONFIG = Path("afterscore.yaml")


ConfigFile = Annotated[
    Path,
    typer.Option(
        "--config", metavar="PATH", envvar="AFTERSCORE_CONFIG", help="A file, or a folder."
    ),
]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A model in the config.")]
AnyModel = Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Only this model.")]
Format = Annotated[Literal["table", "json", "csv"], typer.Option("--format", help="How to print.")]
LogFormat = Annotated[Literal["text", "json"], typer.Option(help="How to write log lines.")]
AsOf = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Count as if it were this ISO 8601 date or time."),
]
Version = Annotated[
    str | None,
    typer.Option("--model-version", metavar="VERSION", help="Only this version's predictions."),
]
ListenOn = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Listen here, whatever the config says.")
]


def day_option(name: str, text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        name, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=text
    )
    return option


FROM = day_option("--from", "The first day.")
TO = day_option("--to", "The day after the last.")


def file_to_write(path: Path | None) -> Path | None:
    """Refuses a database URL, whose password would otherwise end up in a file's name."""
    if path and without_passwords(str(path)) != str(path) and not path.exists():
        raise UsageError(f"{path} looks like a database URL, where the name of a file belongs")
    return path


def dates(start: datetime | None, end: datetime | None) -> DayRange:
    return DayRange(start.date() if start else None, end.date() if end else None)


@contextmanager
def _cancelling_on_signals() -> Iterator[None]:
    """Has SIGINT and SIGTERM cancel any running statement, which a server would go on with."""

    def end(number: int, _: object) -> None:
        if running := sys.modules.get("monitor.source.running"):
            running.cancel_all()
        sys.exit(128 + number)

    numbers = (signal.SIGINT, signal.SIGTERM) if current_thread() is main_thread() else ()
    handlers = {number: signal.signal(number, end) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


class Commands(TyperGroup):
    """Runs a command, and turns the failures that we expect into a message and an exit code."""

    def invoke(self, ctx: Any) -> Any:
        try:
            with _cancelling_on_signals():
                return super().invoke(ctx)
        except AfterscoreError as error:
            say_failure(str(error))
            raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None
        except TyperException as error:
            # Typer repeats an argument that it did not expect, which may be a URL.
            error.message = without_passwords(error.message)
            raise


OnlyAlert = Annotated[
    str | None,
    typer.Option(
        "--alert", metavar="NAME", help=f"Only this alert: {', '.join([*ALERTS, LABELS_STALLED])}."
    ),
]
OnlySegment = Annotated[
    list[str] | None,
    typer.Option("--segment", metavar="COLUMN=VALUE", help="Only this segment or version."),
]
EachOrOneValue = Annotated[
    list[str] | None,
    typer.Option(
        "--segment",
        metavar="COLUMN[=VALUE]",
        help="For each value of this column, or only for one.",
    ),
]
OnlyClass = Annotated[str | None, typer.Option("--class", metavar="CLASS", help="Only this class.")]


def one_segment(given: list[str] | None) -> str | None:
    """Refuses a repeated --segment, of which the parser would keep only the last."""
    if given and given[1:]:
        raise typer.BadParameter(f"give one, not {' and '.join(given)}", param_hint="--segment")
    return given[0] if given else None


def read_config(path: Path, needs: "Collection[Need] | None" = None) -> "Config":
    """Loads the config, by default for a command that needs only the store's secret."""
    from monitor.config import load

    config = load(path, ["store"] if needs is None else needs)
    for name in config.origins.broken:
        logging.warning("%s has a fault, so its models are left out; see afterscore check", name)
    return config


def pairs(option: str, given: list[str] | None) -> dict[str, str]:
    for text in given or ():
        if not re.match(r"[\w./-]+=", text):
            raise UsageError(f"{option}: {text!r} is not NAME=VALUE")
    found = dict(text.split("=", 1) for text in given or ())
    if len(found) < len(given or ()):
        raise UsageError(f"{option}: give each name once")
    return found
