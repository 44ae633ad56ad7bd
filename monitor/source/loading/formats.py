"""Reads each format of file, as SELECTs of the rows as they are."""

import glob
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import duckdb

from monitor.config import Table
from monitor.config.values import ENCODING, is_remote
from monitor.errors import AfterscoreError
from monitor.source.dialects.duck_driver import has_rows, identifier, literal
from monitor.source.loading.duck import Wanted
from monitor.source.loading.file_listing import Listing, filesystem_of, reading
from monitor.source.loading.nested import fields_of
from monitor.source.user_sql import embeddable, may_use_column

RAGGED = (
    "does not split into columns. Some line has more or fewer fields than the header. For lines "
    "above the header, set skip_lines; if it is not CSV, set format"
)
NOT_AVAILABLE = {"NA", "NaN", "nan", "NaT", "#N/A"}
"""How R, pandas and spreadsheets write a missing value. In a segment, NA may well be Namibia."""
# Only the delimiter is left to be guessed. A guessed type would turn the id 007 into 7 and decide
# whether 01/02 is in January; a guessed comment mark would drop the row of the id #7.
_CSV_OPTIONS = """header = true, all_varchar = true, quote = '"', escape = '"', comment = ''"""
_IS_NOT_BLANK = "concat(*COLUMNS(*)) != ''"  # a spreadsheet saves a blank row as its delimiters
_NULL_MARKERS = ("", r"\N", r"\\N", "NULL", "null", "<NA>")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_DOWNLOADS_AT_ONCE = 8
_FILES_BY_SCHEMA = """
SELECT list(file_name ORDER BY file_name) AS files FROM (
    SELECT file_name, list((name, duckdb_type) ORDER BY name, duckdb_type) AS columns
    FROM parquet_schema($1) WHERE duckdb_type IS NOT NULL GROUP BY file_name
) GROUP BY columns ORDER BY files[1]
"""
# json_group_structure keeps all that it is given in memory, so it gets one line of each shape.
_SHAPE_OF_JSON = """
SELECT json_group_structure(line) FROM (
    SELECT any_value(json) AS line FROM read_json_objects($1, hive_partitioning = false)
    GROUP BY hash(json_structure(json)) ORDER BY count(*) DESC, len(line) DESC LIMIT 10000
)
"""


class FilePart(NamedTuple):
    """The rows of those files of a table that have the same columns and types."""

    example: str
    """One of the files, to be named in a message."""
    select: str


@dataclass
class FormatReader:
    """Reads the files of one table. Its parts can be read for as long as its `folder` exists."""

    database: duckdb.DuckDBPyConnection
    wanted: Wanted
    folder: Path
    originals: dict[str, str]
    """Maps each copy in the `folder` to the file that it was made from."""

    @property
    def table(self) -> Table:
        return self.wanted.table

    def parquet(self, listing: Listing) -> list[FilePart]:
        """Keeps files of different types apart, as DuckDB would cast all to the first one's."""
        if is_remote(self.table.place):
            self._register(self.table.place)
        try:
            groups = self._by_schema(listing.files)
        except duckdb.InvalidInputException:
            groups = self._by_schema(list(filter(self._has_columns, listing.files)))
        parts = [self._part("*", "read_parquet", files, files) for files in groups]
        # An empty DataFrame is often saved with other columns than a full one.
        if len(parts) < 2:
            return parts
        return [part for part in parts if has_rows(self.database, part.select)] or parts[:1]

    def csv(self, listing: Listing, values: Collection[str]) -> list[FilePart]:
        """Reads every column as text. None of the `values` is taken for a NULL marker."""
        markers = _list(marker for marker in _NULL_MARKERS if marker not in values)
        by_header = defaultdict(list)
        for copy, header in self._copy_as_text(listing).items():
            by_header[header].append(copy)
        parts = []
        for copies in by_header.values():
            files = [self.originals[copy] for copy in copies]
            options = f"{_CSV_OPTIONS}, nullstr = {markers}"
            part = self._part("*", "read_csv", copies, files, options, where=_IS_NOT_BLANK)
            first, *others = fields_of(self.database, part.select)
            if re.search("[,;|\t]", first) and set(others) <= _partitions(files[0]).keys():
                raise AfterscoreError(f"{files[0]} {RAGGED}")
            parts.append(part)
        return parts

    def jsonl(self, listing: Listing) -> list[FilePart]:
        """Keeps the nesting, and reads every value as text, so that none is rounded or guessed."""
        if not (copies := list(self._copy_as_text(listing))):
            nothing = ", ".join(f"NULL::TEXT AS {identifier(name)}" for name in self.wanted.columns)
            return [FilePart(self.table.place, f"SELECT {nothing} WHERE false")]
        [(found,)] = self.database.execute(_SHAPE_OF_JSON, [_escaped(copies)]).fetchall()
        if not isinstance(structure := json.loads(found or "null"), dict):
            raise AfterscoreError(f"each line of {self.table.place} must be a JSON object")
        shape = json.dumps({key: _as_text(structure[key]) for key in self._needed(structure)})
        values = f"unnest(json_transform(json, {literal(shape)}))"
        files = [self.originals[copy] for copy in copies]
        return [self._part(values, "read_json_objects", copies, files)]

    def delta(self, listing: Listing) -> list[FilePart]:
        """Reads by the table's log, which says which files still count and which can be skipped."""
        assert listing.delta is not None
        with reading(self.table.place):
            types = {column.name: column.type.type for column in listing.delta.schema().fields}
            time = str(self.table.time)
            bound = None
            if self.wanted.since and time in types:
                is_epoch_text = bool(self.table.time_format) and types[time] == "string"
                bound = None if is_epoch_text else self.wanted.time_filter(identifier(time))
            self.database.register("stream", listing.delta.scan(self._needed(types), bound))
        # A stream can be read only once.
        self.database.execute("CREATE OR REPLACE TABLE staged AS FROM stream; DROP VIEW stream")
        return [FilePart(self.table.place, "SELECT * FROM staged")]

    def query(self) -> list[FilePart]:
        """Runs the user's own SQL, in which a path starts at the config's folder."""
        from monitor.source.loading import rewriting

        query = embeddable(str(self.table.query))
        for url in rewriting.urls_in(query):
            self._register(url)
        self.database.execute("SET file_search_path = ?", [str(self.table.folder)])
        query = rewriting.with_paths_from(self.table.folder, query)
        return [FilePart(self.table.place, f"SELECT * FROM ({query})")]

    def _register(self, url: str) -> None:
        """Has DuckDB reach a store through fsspec, as its own way needs an extension."""
        if not self.database.filesystem_is_registered(url.partition(":")[0]):
            with reading(url):
                self.database.register_filesystem(filesystem_of(url))

    def _part(
        self,
        values: str,
        function: str,
        paths: list[str],
        files: list[str],
        options: str = "",
        where: str = "true",
    ) -> FilePart:
        """Selects from `paths`, with a column for each `name=value` among the `files`' folders.

        DuckDB's own reading of those would let any folder above overwrite a column of the file.
        """
        arguments = filter(None, (_list(_escaped(paths)), "hive_partitioning = false", options))
        rows = f"FROM {function}({', '.join(arguments)}) WHERE {where}"
        folders = [_partitions(file) for file in files]
        if names := sorted({name for found in folders for name in found}):
            own = {name.casefold() for name in fields_of(self.database, f"SELECT {values} {rows}")}
            for name in (name for name in names if name.casefold() not in own):
                by_file = _list(found.get(name) for found in folders)
                values += f", ({by_file}::TEXT[])[file_index::BIGINT + 1] AS {identifier(name)}"
        return FilePart(files[0], f"SELECT {values} {rows}")

    def _copy_as_text(self, listing: Listing) -> dict[str, str]:
        """Copies the files as plain UTF-8 with one kind of line end and no lines of spaces.

        It maps each copy that is not empty to its first line.
        """

        def copy(target: str) -> str:
            file = self.originals[target]
            first = ""
            with (
                reading(file),
                listing.filesystem.open(file, "rt", compression="infer", encoding=ENCODING) as text,
                Path(target).open("w", encoding="utf-8") as out,
            ):
                try:
                    # Lines are emptied and not dropped, so that an error's line number is right.
                    out.writelines("\n" for _ in islice(text, self.table.skip_lines))
                    for line in text:
                        out.write("\n" if line.isspace() else line)
                        first = first or line.strip()
                except UnicodeDecodeError:
                    raise AfterscoreError(
                        f"{file} is not UTF-8 text. Save it as UTF-8; if it is compressed, end "
                        "its name in .gz; if it is Parquet, set format"
                    ) from None
            return first

        copies = {str(self.folder / f"{i}.txt"): file for i, file in enumerate(listing.files)}
        self.originals |= copies
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            firsts = zip(copies, pool.map(copy, copies), strict=True)
            return {target: first for target, first in firsts if first}

    def _needed(self, names: Collection[str]) -> list[str]:
        """Picks the outermost columns that the config may refer to; all if one seems missing."""
        starts = {name.casefold() for name in names}
        for path in map(str.casefold, self.wanted.columns):
            if not starts & {path[: end.start()] for end in re.finditer(r"[.[]|$", path)}:
                return list(names)
        in_config = " ".join([*self.wanted.columns, self.table.where or ""])
        return [name for name in names if may_use_column(in_config, name)]

    def _by_schema(self, files: list[str]) -> list[list[str]]:
        """Groups Parquet files that have the same columns and types."""
        if not files:
            return []
        groups = self.database.execute(_FILES_BY_SCHEMA, [_escaped(files)]).fetchall()
        return [group for (group,) in groups]

    def _has_columns(self, file: str) -> bool:
        try:
            return bool(self._by_schema([file]))
        except duckdb.InvalidInputException as error:
            if "at least one non-root column" not in str(error):
                raise
            return False


def _partitions(file: str) -> dict[str, str | None]:
    """Reads the Hive partitions in a file's path."""
    pairs = re.findall(r"/([^/=]+)=([^/]*)(?=/)", file)
    return {unquote(k): None if v in (_NULL_PARTITION, "NULL") else unquote(v) for k, v in pairs}


def _as_text(structure: object) -> object:
    """Gives the shape of some JSON, with text for the type of each single value."""
    match structure:
        case dict() if structure:
            return {key: _as_text(inner) for key, inner in structure.items()}
        case [inner]:
            return [_as_text(inner)]
    return "VARCHAR"


def _escaped(paths: list[str]) -> list[str]:
    return [glob.escape(path) for path in paths]


def _list(texts: Iterable[str | None]) -> str:
    return f"[{', '.join(map(literal, texts))}]"
