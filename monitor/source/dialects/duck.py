"""This is the dialect for DuckDB's own database files, and for CSV and Parquet files."""

import glob
import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from monitor.config import Model, Table
from monitor.errors import AfterscoreError
from monitor.source.dialects.base import Column, Kind, Select, Sql, driver_of
from monitor.source.dialects.duck_driver import open_duckdb, scratch_folder
from monitor.source.dialects.times import OFFSET
from monitor.source.dialects.typed import Typed

_KIND_BY_NAME = {
    "VARCHAR": Kind.TEXT,
    **{
        f"{u}{n}": Kind.INTEGER
        for u in ("", "U")
        for n in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
    },
    **dict.fromkeys(("DOUBLE", "DECIMAL"), Kind.FLOAT),
    "BOOLEAN": Kind.BOOLEAN,
    "FLOAT": Kind.FLOAT32,
    "UUID": Kind.UUID,
    "DATE": Kind.DATE,
    **{f"TIMESTAMP{unit}": Kind.WALL_TIME for unit in ("", "_S", "_MS", "_NS")},
    "TIMESTAMP WITH TIME ZONE": Kind.INSTANT,
}

# Only the delimiter is left to be guessed. A guessed type would turn the id 007 into 7 and decide
# whether 01/02 is in January; a guessed comment mark would drop the row of the id #7.
_CSV_OPTIONS = """header = true, all_varchar = true, quote = '"', escape = '"', comment = ''"""
_FILES_BY_SCHEMA = """
SELECT list(file_name ORDER BY file_name) AS files FROM (
    SELECT file_name, list((name, duckdb_type) ORDER BY name, duckdb_type) AS columns
    FROM parquet_schema(:path) WHERE duckdb_type IS NOT NULL GROUP BY file_name
) GROUP BY columns ORDER BY files[1]
"""
_RAGGED = (
    "does not split into columns. Some line has more or fewer fields than the header, such as one "
    "of spaces alone, or line ends are mixed. For lines above the header, set skip_lines"
)


class DuckDB(Typed):
    connections = 1  # each statement uses every core

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._loaded: dict[Path, str] = {}
        self._ids_may_be_text = False

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        source = self.model.source
        path, options = (source.database, source.query) if source else (None, {})
        with (
            scratch_folder() as self.scratch,
            open_duckdb(path, self.model.memory_limit, self.scratch, options) as connection,
        ):
            yield connection

    def begin(self, connection: sa.Connection) -> None:
        milliseconds = max(1, round(self.model.timeout * 1000))
        connection.execute(sa.text("SET max_execution_time = :ms"), {"ms": milliseconds})

    def relation(self, connection: sa.Connection, table: Table) -> sa.FromClause:
        if not table.file:
            return super().relation(connection, table)
        if table.file.suffix.lower() in (".parquet", ".pq"):
            return self._parquet(connection, table)
        if table.file not in self._loaded:
            self._ids_may_be_text = True
            # Loaded once, because a pass reads the table several times.
            name = self._loaded[table.file] = f"csv_{len(self._loaded)}"
            skip = f", skip = {table.skip_lines:d}" if table.skip_lines else ""
            rows = f"SELECT * FROM read_csv(:path, {_CSV_OPTIONS}{skip})"
            # A spreadsheet saves a blank row as its delimiters alone.
            load = f"CREATE TABLE {name} AS {rows} WHERE concat(*COLUMNS(*)) != ''"
            connection.execute(sa.text(load), {"path": str(table.file)})
            header = connection.execute(sa.text(f"SELECT * FROM {name} LIMIT 0")).keys()
            if len(header) == 1 and re.search("[,;|\t]", *header):
                raise AfterscoreError(f"{table.file} {_RAGGED}")
        return sa.table(self._loaded[table.file])

    def _parquet(self, connection: sa.Connection, table: Table) -> sa.Subquery:
        """Reads a column as text if its type differs between the files of a glob.

        DuckDB would cast it to the first file's type, which rounds scores. Even a common type loses
        something: a double lacks the last digits of a long id, and moves a float's 0.7 under 0.7.
        """
        alike = connection.scalars(sa.text(_FILES_BY_SCHEMA), {"path": str(table.file)}).all()
        if len(alike) == 1:
            return _read_parquet([str(table.file)])
        parts = [_read_parquet([glob.escape(path) for path in paths]) for paths in alike]
        schemas = [
            {c.name.casefold(): c for c in self.columns(connection, table, p)} for p in parts
        ]
        named = {name.casefold() for _, name in table.columns}
        for paths, schema in zip(alike, schemas, strict=True):
            if missing := named.intersection(chain(*schemas)) - schema.keys():
                raise AfterscoreError(
                    f"{paths[0]} has no column {min(missing)!r}, which other files of {table.file} "
                    "have; each file must have every column that the config names"
                )
        shared = [name for name in schemas[0] if all(name in schema for schema in schemas)]
        mixed = {name for name in shared if len({s[name].kind for s in schemas}) > 1}
        self._ids_may_be_text |= any(name.casefold() in mixed for name in table.id)

        def select(part: sa.Subquery, schema: dict[str, Column]) -> Select:
            columns = [schema[name] for name in shared]
            return sa.select(
                *(
                    (self.text(c) if name in mixed else c.sql).label(c.name)
                    for name, c in zip(shared, columns, strict=True)
                )
            ).select_from(part)

        return sa.union_all(*map(select, parts, schemas)).subquery()

    def signature(self, connection: sa.Connection) -> str | None:
        patterns = [self.model.predictions.file, self.model.labels.file]
        if not all(patterns):
            return None
        listing = sa.text("SELECT file FROM glob(:path) ORDER BY file")
        files = [f for path in patterns for f in connection.scalars(listing, {"path": str(path)})]
        try:
            found = [
                (f, s.st_size, s.st_mtime_ns, s.st_ctime_ns)
                for f in files
                for s in [Path(f).stat()]
            ]
        except OSError:
            return None  # reading it will say what is wrong
        return hashlib.sha256(repr((patterns, found)).encode()).hexdigest()[:16]

    def tables(self, connection: sa.Connection) -> list[str]:
        found = connection.execute(sa.text("SELECT schema, name FROM (SHOW ALL TABLES)"))
        return sorted(f"{schema}.{name}".removeprefix("main.") for schema, name in found)

    def keys(self, a: Column, b: Column) -> tuple[Sql, Sql]:
        if self.are_alike(a, b):
            return a.sql, b.sql
        # A spreadsheet or pandas writes 7 as 7.0 once a column has a gap.
        first, second = (sa.func.regexp_replace(self.text(c), r"^(\d+)\.0$", r"\1") for c in (a, b))
        return first, second

    def are_alike(self, a: Column, b: Column) -> bool:
        return super().are_alike(a, b) and not (self._ids_may_be_text and a.kind is Kind.TEXT)

    def spread(self, integers: Sql) -> Select:
        """Counts distinct values with a bit for each, three times as fast as count(DISTINCT)."""
        one = sa.literal_column("1::UBIGINT", sa.BigInteger)
        bit = one.op("<<")(sa.func.cast_to_type(integers.op("&")(63), one))
        ends = sa.func.min(integers).label("low"), sa.func.max(integers).label("high")
        words = sa.select(sa.func.count().label("n"), sa.func.bit_or(bit).label("bits"), *ends)
        n, bits, low, high = words.group_by(integers.op(">>")(sa.literal_column("6"))).subquery().c
        distinct = sa.func.sum(sa.func.bit_count(bits))
        return sa.select(sa.func.sum(n), distinct, sa.func.min(low), sa.func.max(high))

    def at_most(self, select: Select, rows: int) -> Select:
        """Adds no LIMIT: the groups are in our memory already, and it slows the query by half."""
        return select

    def frame(self, result: sa.CursorResult[Any]) -> pd.DataFrame:
        columns = result.cursor.fetchnumpy()
        return pd.DataFrame({name: _unmasked(column) for name, column in columns.items()})

    def explain(self, error: str) -> str:
        if sniffing := re.search('Error when sniffing file "(.*?)"', error):
            return f"{sniffing[1]} {_RAGGED}"
        if "Out of Memory" in error:
            return "DuckDB has run out of memory; raise the model's memory_limit"
        # Its advice is about options that the config does not have.
        return re.split(" (?:Possible|Potential) (?:[Ff]ixes|Solution)", error)[0]

    def cancel(self, connection: sa.Connection) -> None:
        driver_of(connection).interrupt()

    def kind(self, type_code: object) -> Kind:
        return _KIND_BY_NAME.get(str(type_code).partition("(")[0], Kind.OTHER)

    def checksum(self, columns: list[Column]) -> Sql:
        return sa.func.hash(sa.func.hash(*(column.sql for column in columns))) % 2**31

    def _parse_number(self, text: Sql) -> Sql:
        return sa.type_coerce(sa.Function("TRY", sa.cast(text, sa.Double)), sa.Double)

    def _parse_iso(self, text: Sql) -> Sql:
        tight = sa.func.regexp_replace(text, rf" {OFFSET}$", r"\1")
        return sa.cast(tight, sa.TIMESTAMP(timezone=True))

    def _parse(self, text: Sql, pattern: str) -> Sql:
        return sa.func.try_strptime(text, pattern)


def _read_parquet(patterns: list[str]) -> sa.Subquery:
    paths = sa.func.list_value(*(sa.literal(pattern, sa.Text) for pattern in patterns))
    return sa.select(sa.text("*")).select_from(sa.func.read_parquet(paths)).subquery()


def _unmasked(column: Any) -> Any:
    if not np.ma.is_masked(column):
        return np.ma.getdata(column)
    return column.astype(object if column.dtype == object else float).filled(np.nan)
