"""The show command."""

import logging

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.query import WindowQuery
from monitor.analysis.scores import Scores
from monitor.analysis.windows import Record, records
from monitor.cli.formats import write_json, write_windows_csv
from monitor.cli.tables import View, tabulate_windows
from monitor.config import Config, Model
from monitor.errors import UsageError, suggest
from monitor.store import open_store

log = logging.getLogger(__name__)


def print_windows(config: Config, name: str, query: WindowQuery, output: str) -> None:
    model = config.model(name)
    view, found = select(config, model, query)
    if other := view.history.under_other_settings:
        log.warning(
            "%s: stored days counted under other settings than the config's: %d, from %s to %s",
            *(name, len(other), other[0], other[-1]),
        )
    for contradiction in view.history.contradictions:
        log.warning("%s: %s", name, contradiction.message)
    match output:
        case "json":
            write_json(found)
        case "csv":
            write_windows_csv(found, model)
        case _:
            print(tabulate_windows(found, view))


def select(config: Config, model: Model, query: WindowQuery) -> tuple[View, list[Record]]:
    _check_segment(model, query)
    with open_store(config.store).reading(model.name) as reader:
        history = History.of_last_pass(model, reader)
        check_version(history, query.version)
        drift_input = DriftInput(history)
        found = records(drift_input, query, Scores(history, query.version))
        return View(history, drift_input.delay_curves, query), found


def _check_segment(model: Model, query: WindowQuery) -> None:
    segment, segments = query.segment, model.predictions.segments
    if segment is None:
        return
    if segment not in segments:
        raise UsageError(
            f"{segment!r} is not in predictions.segments; {suggest(segment, segments)}"
        )
    if query.by == "hour":
        raise UsageError("segments are counted by day, so --segment needs --by day or longer")


def check_version(history: History, version: str | None) -> None:
    if version is None:
        return
    versions = sorted(history.all_rows()["version"].unique())
    if version not in versions:
        raise UsageError(
            f"no stored prediction has version {version!r}; {suggest(version, versions)}"
        )
