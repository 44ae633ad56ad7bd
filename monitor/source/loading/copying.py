"""Moves the rows of SELECTs from a database into a table of DuckDB."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import MAXYEAR, UTC, datetime
from decimal import Decimal
from functools import cache
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
from duckdb import DuckDBPyConnection

from monitor.source.dialects.base import EXACT_IN_A_DOUBLE, Select
from monitor.source.dialects.duck_driver import identifier
from monitor.source.loading.duck import Wanted, bytes_as_text
from monitor.source.loading.warehouse_connection import Warehouse


def copy_rows(
    warehouse: Warehouse,
    selects: Sequence[Select],
    database: DuckDBPyConnection,
    name: str,
    columns: list[str],
    wanted: Wanted,
) -> None:
    """Creates or replaces the table `name`, with the rows of all `selects` under `columns`."""
    declared = ", ".join(f"{identifier(column)} TEXT" for column in columns)
    database.execute(f"CREATE OR REPLACE TABLE {name} ({declared})")
    values = ", ".join(
        _as_text(f"c{i}", is_a_score=bool(wanted.keys_of(column) & {"score", "scores"}))
        for i, column in enumerate(columns)
    )
    # DuckDB then looks at every row of a batch, and guesses no type.
    database.execute(f"SET pandas_analyze_sample = {warehouse.rows_in_a_fetch}")
    for select in selects:
        for batch in warehouse.batches(select):
            database.register("batch", _as_frame(batch))
            database.execute(f"INSERT INTO {name} SELECT {values} FROM batch")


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
    """Gives the function that writes values of one of Python's types as a dialect reads them."""
    writers: dict[Any, Callable[[Any], str | None]] = {
        bool | np.bool_: lambda value: "true" if value else "false",
        float: _float_as_text,
        Decimal: lambda value: re.sub(r"\.0+$", "", f"{value:f}"),
        datetime: _time_as_text,
        bytes | bytearray | memoryview: bytes_as_text,
    }
    return next((write for kinds, write in writers.items() if issubclass(kind, kinds)), str)


def _float_as_text(value: float) -> str | None:
    if math.isnan(value):
        return None
    return str(int(value) if value.is_integer() and abs(value) <= EXACT_IN_A_DOUBLE else value)


def _time_as_text(value: datetime) -> str:
    """Writes a time in UTC if it has a zone, so that times sort as text."""
    return str(value.astimezone(UTC) if value.utcoffset() and 1 < value.year < MAXYEAR else value)
