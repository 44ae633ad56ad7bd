"""This is the dialect for every database that has none of its own.

It copies the columns that the config names into DuckDB as text, and counts them as it would a CSV
file. The copy ends with the pass.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import MAXYEAR, UTC, datetime
from decimal import Decimal
from functools import cache
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa
from duckdb import DuckDBPyConnection

from monitor.config import Model, Table
from monitor.core.calendar import DAY
from monitor.source.dialects.base import EXACT_IN_A_DOUBLE, Reach, written
from monitor.source.dialects.duck_driver import identifier
from monitor.source.dialects.loading import Loading, Wanted
from monitor.source.dialects.remote_table import RemoteTable
from monitor.source.dialects.warehouse import ROWS_IN_A_FETCH, Warehouse, WarehouseError

_ROWS_TO_LOOK_AT = 100_000


class Portable(Loading):
    errors = (WarehouseError,)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        assert model.source is not None
        self._warehouse = Warehouse(model.source, model.timeout)
        self._remotes = [
            RemoteTable(self._warehouse, model.predictions),
            RemoteTable(self._warehouse, model.labels, filled=model.labels.label),
        ]
        self._ids_may_be_text = True

    @property
    def may_wait(self) -> bool:
        return True

    @property
    def copies_rows(self) -> bool:
        return True

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._warehouse.connect(), super().connect() as connection:
            yield connection

    def cancel(self, connection: sa.Connection) -> None:
        self._warehouse.cancel()
        super().cancel(connection)

    def tables(self, connection: sa.Connection) -> list[str]:
        return self._warehouse.tables()

    def start_of_newest(self, rows: int) -> float:
        return self._remote(self.model.predictions).first_of_newest(rows) * DAY

    def rows_to_copy(self, reach: Reach) -> tuple[int, int]:
        counts = [self._remote(w.table).count(w.since) for w in self._wanted(reach).values()]
        return counts[0], sum(counts[1:])

    def _load(self, database: DuckDBPyConnection, name: str, wanted: Wanted) -> None:
        remote = self._remote(wanted.table)
        # These map each column's name in the copy to its name in the warehouse.
        columns = {name: found for name in wanted.columns if (found := remote.find(name))}
        if len(columns) == len(wanted.columns):
            selects = remote.selects(list(columns.values()), wanted.since)
        else:
            columns = {name: name for name in {c.casefold(): c for c in remote.columns}.values()}
            selects = [remote.select(list(columns)).limit(_ROWS_TO_LOOK_AT)] * self.is_explored
        declared = ", ".join(f"{identifier(column)} TEXT" for column in columns)
        database.execute(f"CREATE OR REPLACE TABLE {name} ({declared})")
        values = ", ".join(
            _as_text(f"c{i}", is_a_score=bool(wanted.keys_of(column) & {"score", "scores"}))
            for i, column in enumerate(columns)
        )
        database.execute(f"SET pandas_analyze_sample = {ROWS_IN_A_FETCH}")  # so no type is guessed
        for select in selects:
            sql = written(select, self._warehouse.engine.dialect)
            self.preparation.append((f"Fetches {name}, to be counted here in DuckDB.", sql))
            for batch in self._warehouse.batches(select):
                database.register("batch", _as_frame(batch))
                database.execute(f"INSERT INTO {name} SELECT {values} FROM batch")

    def _remote(self, table: Table) -> RemoteTable:
        return self._remotes[table is not self.model.predictions]


def _as_text(name: str, *, is_a_score: bool) -> str:
    """Writes the SQL that turns a column of `_as_frame` into text."""
    if is_a_score:
        # Most drivers widen a single-precision 0.7 to 0.699999988079071, which is under 0.7.
        is_widened = f"TRY({name}::FLOAT = {name}::DOUBLE AND {name}::DOUBLE % 1 != 0)"
        return f"if({is_widened}, {name}::FLOAT::TEXT, {_as_text(name, is_a_score=False)})"
    return rf"if(typeof({name}) = 'DOUBLE', regexp_replace({name}::TEXT, '\.0$', ''), {name}::TEXT)"


def _as_frame(rows: Sequence[Sequence[Any]]) -> pd.DataFrame:
    """Writes values as text, except in columns that DuckDB will write alike, and twice as fast."""

    def column(values: Sequence[Any]) -> Sequence[Any]:
        kinds = set(map(type, values)) - {NoneType}
        if len(kinds) == 1 and kinds <= {str, int, float, datetime}:
            return values
        return [None if value is None else _writer(value.__class__)(value) for value in values]

    columns = enumerate(zip(*rows, strict=True))
    return pd.DataFrame({f"c{i}": column(values) for i, values in columns}, dtype=object)


@cache
def _writer(kind: type) -> Callable[[Any], str | None]:
    """Gives the function that writes values of one of Python's types as our dialects read them."""
    writers: dict[Any, Callable[[Any], str | None]] = {
        bool | np.bool_: lambda value: "true" if value else "false",
        float: _float,
        Decimal: lambda value: re.sub(r"\.0+$", "", f"{value:f}"),
        datetime: _time,
        bytes | bytearray | memoryview: lambda value: bytes(value).decode(
            errors="backslashreplace"
        ),
    }
    return next((write for kinds, write in writers.items() if issubclass(kind, kinds)), str)


def _float(value: float) -> str | None:
    if math.isnan(value):
        return None
    return str(int(value) if value.is_integer() and abs(value) <= EXACT_IN_A_DOUBLE else value)


def _time(value: datetime) -> str:
    """Writes a time in UTC if it has a zone, so that times sort as text."""
    return str(value.astimezone(UTC) if value.utcoffset() and 1 < value.year < MAXYEAR else value)
