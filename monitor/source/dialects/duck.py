"""The dialect of DuckDB, for its own database files and for all that a loader puts into it."""

import re
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from monitor.config import Table
from monitor.source.dialects.base import (
    EXACT_IN_A_DOUBLE,
    OFFSET,
    Column,
    ColumnKind,
    Dialect,
    Select,
    Sql,
)
from monitor.source.dialects.duck_driver import memory_for_one, open_duckdb

_KIND_BY_NAME = {
    "VARCHAR": ColumnKind.TEXT,
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "BIGINT"), ColumnKind.INTEGER),
    **dict.fromkeys(("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT"), ColumnKind.INTEGER),
    **dict.fromkeys(("DOUBLE", "DECIMAL"), ColumnKind.FLOAT),
    "BOOLEAN": ColumnKind.BOOLEAN,
    "FLOAT": ColumnKind.FLOAT32,
    "UUID": ColumnKind.UUID,
    "DATE": ColumnKind.DATE,
    **{f"TIMESTAMP{unit}": ColumnKind.WALL_TIME for unit in ("", "_S", "_MS", "_NS")},
    "TIMESTAMP WITH TIME ZONE": ColumnKind.INSTANT,
}

# How a float is written: 9.95279394541916e+17, 1.23457E+11 by a spreadsheet, or 7.0.
_WITH_AN_EXPONENT = r"^\d(\.\d+[eE]\+?|[eE]\+)\d\d$"
_WITH_A_POINT = r"^\d{16,}\.0$"


class DuckDB(Dialect):
    connections = 1  # each statement uses every core
    may_wait = False

    @property
    def memory(self) -> int:
        return self.model.memory_limit or memory_for_one()

    def connect(self) -> AbstractContextManager[sa.Connection]:
        return open_duckdb(self.memory, self.timeout_ms, self.model.source)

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
        if a.kind is ColumnKind.TEXT and (a.is_untyped or b.is_untyped):
            return False
        return super().are_alike(a, b)

    def is_rounded(self, id_: Column) -> Sql | None:
        if id_.kind is ColumnKind.TEXT and id_.is_untyped:
            is_long = self._matches(id_.sql, _WITH_A_POINT) & (self.number(id_) > EXACT_IN_A_DOUBLE)
            return self._matches(id_.sql, _WITH_AN_EXPONENT) | is_long
        if str(id_.type_code) == "DOUBLE":
            return sa.func.abs(id_.sql).between(EXACT_IN_A_DOUBLE, 1e300)  # NaN is no id at all
        return super().is_rounded(id_)

    def id_statistics(self, integers: Sql) -> Select:
        """Counts distinct values with a bit for each, three times as fast as count(DISTINCT)."""
        one = sa.literal_column("1::UBIGINT", sa.BigInteger)
        bit = one.op("<<")(sa.func.cast_to_type(integers.op("&")(63), one))
        words = sa.select(
            sa.func.count().label("n"),
            sa.func.bit_or(bit).label("bits"),
            sa.func.min(integers).label("low"),
            sa.func.max(integers).label("high"),
        )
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
        if "Out of Memory" in error:
            return "DuckDB has run out of memory; raise the model's memory_limit"
        # Its advice is about options that the config does not have.
        return re.split(" (?:Possible|Potential) (?:[Ff]ixes|Solution)", error)[0]

    def kind(self, type_code: object) -> ColumnKind:
        return _KIND_BY_NAME.get(str(type_code).partition("(")[0], ColumnKind.OTHER)

    def checksum(self, columns: list[Column]) -> Sql:
        return sa.func.hash(sa.func.hash(*(column.sql for column in columns))) % 2**31

    def _parse_number(self, text: Sql) -> Sql:
        # TRY(CAST(...)) takes eighty times as long over text that is no number.
        as_double = text.op("AS", precedence=100)(sa.literal_column("DOUBLE"))
        return sa.Function("TRY_CAST", as_double, type_=sa.Double)

    def _instant_from_text(self, column: Column, table: Table) -> Sql:
        return self._parsed_instant(column, table, _parse_iso, sa.func.try_strptime)


def _parse_iso(text: Sql) -> Sql:
    without_space = sa.func.regexp_replace(text, rf" {OFFSET}$", r"\1")
    return sa.cast(without_space, sa.TIMESTAMP(timezone=True))


def _unmasked(column: Any) -> Any:
    if not np.ma.is_masked(column):
        return np.ma.getdata(column)
    return column.astype(object if column.dtype == object else float).filled(np.nan)
