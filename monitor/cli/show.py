"""The show command."""

import logging

from monitor.analysis.drift_input import DriftInput
from monitor.analysis.history import History
from monitor.analysis.query import WindowQuery
from monitor.analysis.windows import WindowTable, query_windows
from monitor.cli.formats import write_columns, write_json
from monitor.cli.tables import View, tabulate_windows
from monitor.config import Config, Model
from monitor.errors import UsageError, suggest
from monitor.outputs.records import window_columns, window_record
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
            write_json(list(map(window_record, found)))
        case "csv":
            write_columns(window_columns(found))
        case _:
            print(tabulate_windows(list(map(window_record, found)), view))


def select(config: Config, model: Model, query: WindowQuery) -> tuple[View, WindowTable]:
    query.check(model)
    with open_store(config.store).reading(model.name) as reader:
        history = History.of_last_pass(model, reader)
        check_version(history, query.version)
        drift_input = DriftInput(history)
        found = query_windows(drift_input, query, with_scores=True)
        return View(history, drift_input.delay_curves, query), found


def check_version(history: History, version: str | None) -> None:
    if version is None:
        return
    versions = sorted(history.all_rows()["version"].unique())
    if version not in versions:
        raise UsageError(
            f"no stored prediction has version {version!r}; {suggest(version, versions)}"
        )
