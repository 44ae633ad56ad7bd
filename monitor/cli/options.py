"""Options that several commands take, and the reading of their values."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from monitor.core.calendar import DayRange
from monitor.errors import UsageError, without_passwords

if TYPE_CHECKING:
    from monitor.config.schema import Config, Need

DEFAULT_CONFIG = Path("afterscore.yaml")


def option(metavar: str, text: str, *names: str, **more: Any) -> Any:
    """Declares an option that takes a value, with its help text."""
    return typer.Option(*names, metavar=metavar, help=text, **more)


ConfigFile = Annotated[
    Path, option("PATH", "A file, or a folder.", "--config", envvar="AFTERSCORE_CONFIG")
]
ModelName = Annotated[str, typer.Argument(metavar="MODEL", help="A model in the config.")]
AnyModel = Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Only this model.")]
Format = Annotated[Literal["table", "json", "csv"], typer.Option("--format", help="How to print.")]
LogFormat = Annotated[Literal["text", "json"], typer.Option(help="How to write log lines.")]
AsOf = Annotated[str | None, option("TIME", "Count as if it were this ISO 8601 date or time.")]
Version = Annotated[
    str | None, option("VERSION", "Only this version's predictions.", "--model-version")
]
ListenOn = Annotated[str | None, option("HOST:PORT", "Listen here, whatever the config says.")]


def day_option(name: str, text: str) -> Any:
    return option("YYYY-MM-DD", text, name, formats=["%Y-%m-%d"])


FROM = day_option("--from", "The first day.")
TO = day_option("--to", "The day after the last.")


def file_to_write(path: Path | None) -> Path | None:
    """Refuses a database URL, whose password would otherwise end up in a file's name."""
    if path and without_passwords(str(path)) != str(path) and not path.exists():
        raise UsageError(f"{path} looks like a database URL, where the name of a file belongs")
    return path


def dates(start: datetime | None, end: datetime | None) -> DayRange:
    return DayRange(start.date() if start else None, end.date() if end else None)


OnlySegment = Annotated[
    list[str] | None, option("COLUMN=VALUE", "Only this segment or version.", "--segment")
]
EachOrOneValue = Annotated[
    list[str] | None,
    option("COLUMN[=VALUE]", "For each value of this column, or only for one.", "--segment"),
]


def one_segment(given: list[str] | None) -> str | None:
    """Refuses a repeated --segment, of which the parser would keep only the last."""
    if given and len(given) > 1:
        raise typer.BadParameter(f"give one, not {' and '.join(given)}", param_hint="--segment")
    return given[0] if given else None


def read_config(path: Path, needs: "tuple[Need, ...]" = ("store",)) -> "Config":
    """Loads the config, by default for a command that needs only the store's secret."""
    from monitor.config import load
    from monitor.drift.detectors import ALERTS

    config = load(path, needs, ALERTS)
    config.warn_of_broken_files()
    return config
