"""Loads only some of the files of each table, and each at most once in a pass."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import count

import duckdb
from duckdb import DuckDBPyConnection

from monitor.config import Model
from monitor.core.calendar import day_of, day_start
from monitor.core.file_facts import FileFacts, FolderFacts
from monitor.errors import AfterscoreError
from monitor.source.dialects.duck import HIDDEN
from monitor.source.dialects.duck_driver import identifier
from monitor.source.loading.file_listing import Listing, short_hash
from monitor.source.loading.formats import FILE
from monitor.source.loading.parts import ModelTable, Need, Part, Role

POSITION = f"{HIDDEN}position"
"""The column that numbers the rows of a text file in order, from any start."""

Load = Callable[[DuckDBPyConnection, str, ModelTable, Listing], object]
"""Creates a table or a view of some name, from some of the files of one table."""


@dataclass(frozen=True)
class InFiles(Part):
    """The rows of some files."""

    files: frozenset[int] = frozenset()


class Folders:
    """The files of a model's tables, of which at least one is a folder or a glob.

    The files of all feeds are taken together, as those of the labels.
    """

    def __init__(self, model: Model, listings: Mapping[ModelTable, Listing], load: Load) -> None:
        self._model = model
        self._listings = listings
        self._load = load
        self.states: dict[Role, dict[int, int]] = {"predictions": {}, "labels": {}}
        """The state that each file has now."""
        self.files: dict[ModelTable, frozenset[int]] = {}
        for table, listing in listings.items():
            encoding = [table.config.encoding] if table.config.encoding else []
            states = {
                _number(table, path): short_hash([*sorted(listing.found[path].items()), *encoding])
                for path in listing.files
            }
            self.states[table.role] |= states
            self.files[table] = frozenset(states)
        self.known = FolderFacts()
        """What a scan has found in the files. Only those that it describes can be left out."""
        self._loaded: dict[ModelTable, frozenset[int]] = {}
        self._selects: dict[ModelTable, list[str]] = {}
        self._numbers = count(1)

    def loaded(self, role: Role) -> frozenset[int]:
        tables = (self._holder_of(table) for table in self.files if table.role == role)
        return frozenset(file for table in tables for file in self._loaded.get(table, ()))

    def changed(self, role: Role) -> set[int]:
        """Gives the files that are new, or not as they are `known`."""
        known: Mapping[int, FileFacts] = getattr(self.known, role)
        states = self.states[role].items()
        return {file for file, state in states if file not in known or known[file].state != state}

    def labels_known_before(self, feed: ModelTable, end: float) -> int:
        """Counts the labels in those of a feed's files that have none from `end` on."""
        files = (facts for file, facts in self.known.labels.items() if file in self.files[feed])
        return sum(file.timed for file in files if file.times and file.times[1] < end)

    def serving(self, need: Need) -> Need:
        """Gives the files that may have the needed rows, and those that are loaded anyway."""
        predictions = self._with("predictions", need.predictions) | self.loaded("predictions")
        labels = self._with("labels", need.labels) | self.loaded("labels")
        if self._model.is_one_table:
            predictions = labels = predictions | labels
        return Need(InFiles(files=predictions), InFiles(files=labels))

    def select(self, database: DuckDBPyConnection, table: ModelTable, need: Need) -> str:
        """Loads the needed files that are not loaded yet, and selects the rows of all that are."""
        table = self._holder_of(table)
        loaded, every = self._loaded.get(table), self.files[table]
        files: frozenset[int] = every & getattr(self.serving(need), table.role).files
        if files != loaded:
            try:
                self._add(database, table, files)
            except (duckdb.BinderException, AfterscoreError):
                if files == every and not loaded:
                    raise
                # Only all files together can tell whether a column or a key is missing.
                self._loaded.pop(table, None)
                self._selects.pop(table, None)
                self._add(database, table, every)
        return " UNION ALL BY NAME ".join(self._selects[table])

    def _add(self, database: DuckDBPyConnection, table: ModelTable, files: frozenset[int]) -> None:
        listing = self._listings[table]
        is_parquet = listing.format == "parquet"  # a view, whose types depend on all its files
        loaded = frozenset() if is_parquet else self._loaded.get(table, frozenset())
        new = files - loaded
        name = f"{table.name}_files_{next(self._numbers)}"
        some = listing.only([path for path in listing.files if _number(table, path) in new])
        self._load(database, name, table, some)
        has_positions = not is_parquet and "rowid" not in map(
            str.lower, database.table(name).columns
        )
        columns = "*"
        if table.feed:
            columns += f" REPLACE ({identifier(FILE)} + {table.feed} AS {identifier(FILE)})"
        position = f"{'rowid' if has_positions else 0} AS {identifier(POSITION)}"
        earlier = self._selects[table] if loaded else []
        self._selects[table] = [*earlier, f"SELECT {columns}, {position} FROM {name}"]
        self._loaded[table] = files

    def _holder_of(self, table: ModelTable) -> ModelTable:
        """Gives the table with which one is loaded: the predictions, if they hold the labels."""
        return next(iter(self.files)) if self._model.is_one_table else table

    def _with(self, role: Role, part: Part) -> frozenset[int]:
        """Gives the files that may have rows of a part."""
        if isinstance(part, InFiles):
            return part.files
        every = frozenset(self.states[role])
        known = self.known
        if part.is_empty:
            return frozenset() if getattr(known, role) else every  # to name the table's columns
        found: Iterable[int]
        match role, part.ids_of:
            case "predictions", _:
                found = self._on_days_of(part, known.predictions)
            case "labels", [("predictions", predictions)] if not self.changed("predictions"):
                found = self._on_days_of(predictions, known.labels)
            case _ if part.strays:
                found = every
            case _:
                found = (
                    file
                    for file, facts in known.labels.items()
                    for span in part.spans
                    if facts.times and facts.times[0] < span.end and span.start <= facts.times[1]
                )
        return every.intersection(found) | self.changed(role)

    def _on_days_of(self, part: Part, files: Mapping[int, FileFacts]) -> list[int]:
        zone = self._model.timezone
        spans = [(day_start(day_of(span.start, zone), zone), span.end) for span in part.spans]
        days = {
            day
            for day in set().union(*(facts.days for facts in files.values()))
            if (part.strays and day < 0) or any(start <= day < end for start, end in spans)
        }
        return [file for file, facts in files.items() if not days.isdisjoint(facts.days)]


def _number(table: ModelTable, path: str) -> int:
    """Numbers a file. One that several feeds read has another number in each."""
    return short_hash(path) + (table.feed or 0)
