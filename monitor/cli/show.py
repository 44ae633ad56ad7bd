"""The show command."""

import io
import logging
import sys
from dataclasses import dataclass
from datetime import date

from monitor.cli.records import Record, records, write_csv, write_json
from monitor.cli.tables import tabulate_windows
from monitor.config import Config, Model
from monitor.errors import AfterscoreError, UsageError, suggest
from monitor.history import NO_VALUE, History
from monitor.store import Reader, open_store
from monitor.windows import Period

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    by: Period
    start: date | None = None
    end: date | None = None
    segment: str | None = None
    version: str | None = None


def print_windows(config: Config, name: str, selection: Selection, output: str) -> None:
    model = config.model(name)
    history, found = select(config, model, selection)
    if other := history.under_other_settings:
        log.warning(
            "%s: stored days counted under other settings than the config's: %d, from %s to %s",
            *(name, len(other), other[0], other[-1]),
        )
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    match output:
        case "json":
            write_json(found, sys.stdout)
        case "csv":
            write_csv(found, model, sys.stdout)
        case _:
            print(
                tabulate_windows(found, history, selection.by, selection.segment, selection.version)
            )


def select(config: Config, model: Model, selection: Selection) -> tuple[History, list[Record]]:
    _check_segment(model, selection)
    with open_store(config.store).reading(model.name) as reader:
        last_pass = reader.last_pass()
        if last_pass is None:
            raise AfterscoreError(f"no pass over {model.name} has finished; try afterscore run")
        _check_version(reader, selection.version)
        history = History(model, reader, last_pass, reader.days())
        windows, tally = history.windows(**vars(selection))
    return history, records(model, windows, tally)


def _check_segment(model: Model, selection: Selection) -> None:
    segment, segments = selection.segment, model.predictions.segments
    if segment is None:
        return
    if segment not in segments:
        raise UsageError(
            f"{segment!r} is not in predictions.segments; {suggest(segment, segments)}"
        )
    if selection.by == "hour":
        raise UsageError("segments are counted by day, so --segment needs --by day or longer")


def _check_version(reader: Reader, version: str | None) -> None:
    if version is None:
        return
    versions = [stored or NO_VALUE for stored in reader.versions()]
    if version not in versions:
        raise UsageError(
            f"no stored prediction has version {version!r}; {suggest(version, versions)}"
        )
