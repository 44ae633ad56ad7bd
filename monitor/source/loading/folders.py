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
from monitor.source.loading.parts import Need, Part, Role

POSITION = f"{HIDDEN}position"
"""The column that numbers the rows of a text file in order, from any start."""

Load = Callable[[DuckDBPyConnection, str, Role, Listing], object]
"""Creates a table or a view of some name, from some of the files of one table."""


@dataclass(frozen=True)
class InFiles(Part):
    """The rows of some files."""

    files: frozenset[int] = frozenset()


class Folders:
    """The files of a model's two tables, of which at least one is a folder or a glob."""

    def __init__(self, model: Model, listings: Mapping[Role, Listing], load: Load) -> None:
        self._model = model
        self._listings = listings
        self._load = load
        self.states = {
            role: {
                short_hash(path): short_hash(sorted(listing.found[path].items()))
                for path in listing.files
            }
            for role, listing in listings.items()
        }
        """For each table, the state that each file has now."""
        self.known = FolderFacts()
        """What a scan has found in the files. Only those that it describes can be left out."""
        self._loaded: dict[Role, frozenset[int]] = {}
        self._selects: dict[Role, list[str]] = {}
        self._numbers = count(1)

    def loaded(self, role: Role) -> frozenset[int]:
        return self._loaded.get(self._table_of(role), frozenset())

    def changed(self, role: Role) -> set[int]:
        """Gives the files that are new, or not as they are `known`."""
        known: Mapping[int, FileFacts] = getattr(self.known, role)
        states = self.states[role].items()
        return {file for file, state in states if file not in known or known[file].state != state}

    def labels_known_before(self, end: float) -> int:
        """Counts the labels in the files that have none from `end` on."""
        files = self.known.labels.values()
        return sum(file.timed for file in files if file.times and file.times[1] < end)

    def serving(self, need: Need) -> Need:
        """Gives the files that may have the needed rows, and those that are loaded anyway."""
        predictions = self._with("predictions", need.predictions) | self.loaded("predictions")
        labels = self._with("labels", need.labels) | self.loaded("labels")
        if self._model.is_one_table:
            predictions = labels = predictions | labels
        return Need(InFiles(files=predictions), InFiles(files=labels))

    def select(self, database: DuckDBPyConnection, role: Role, need: Need) -> str:
        """Loads the needed files that are not loaded yet, and selects the rows of all that are."""
        role = self._table_of(role)
        loaded = self.loaded(role)
        files: frozenset[int] = getattr(self.serving(need), role).files
        if files != loaded or role not in self._loaded:
            every = frozenset(self.states[role])
            try:
                self._add(database, role, files)
            except (duckdb.BinderException, AfterscoreError):
                if files == every and not loaded:
                    raise
                # Only all files together can tell whether a column or a key is missing.
                self._loaded.pop(role, None)
                self._selects.pop(role, None)
                self._add(database, role, every)
        return " UNION ALL BY NAME ".join(self._selects[role])

    def _add(self, database: DuckDBPyConnection, role: Role, files: frozenset[int]) -> None:
        listing = self._listings[role]
        is_parquet = listing.format == "parquet"  # a view, whose types depend on all its files
        new = files if is_parquet else files - self.loaded(role)
        name = f"{role}_files_{next(self._numbers)}"
        some = listing.only([path for path in listing.files if short_hash(path) in new])
        self._load(database, name, role, some)
        has_positions = not is_parquet and "rowid" not in map(
            str.lower, database.table(name).columns
        )
        select = (
            f"SELECT *, {'rowid' if has_positions else 0} AS {identifier(POSITION)} FROM {name}"
        )
        earlier = self._selects[role] if self.loaded(role) and not is_parquet else []
        self._selects[role] = [*earlier, select]
        self._loaded[role] = files

    def _table_of(self, role: Role) -> Role:
        return "predictions" if self._model.is_one_table else role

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
