"""Turns what a driver gives, Python's values or Arrow's, into batches that DuckDB can read.

Numbers, booleans, dates and times keep their type. Everything else becomes text: JSON, if nested.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import MAXYEAR, UTC, date, datetime
from decimal import Decimal
from functools import cache
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from monitor.source.dialects.base import EXACT_IN_A_DOUBLE
from monitor.source.loading.duck import bytes_as_text
from monitor.source.paths import NESTED_TYPES, as_json


class Reading(NamedTuple):
    """How DuckDB reads one column of a batch."""

    type: str | None
    """DuckDB's name for the type that it gets. None if it has only NULLs, and so no type yet."""
    sql: str = "{}"
    """Its value, with `{}` for the column."""
    is_mixed: bool = False
    """Whether it is text only because its values are of several types."""


TEXT = Reading("TEXT")
DECIMAL = Reading(
    "TEXT", r"regexp_replace(regexp_replace({}::TEXT, '\.0+$', ''), '^(-?)\.', '\10.')"
)
"""As text, which keeps every digit, with 7.00 as 7."""
_BY_ARROW_TYPE = {
    "uint64": Reading("UBIGINT"),
    r"u?int\d+": Reading("BIGINT"),
    "float|double": Reading("DOUBLE", "nullif({}::DOUBLE, 'NaN')"),
    r"decimal128\(.*": DECIMAL,
    "bool": Reading("BOOLEAN"),
    r"date32\[day\]": Reading("DATE"),
    # A cast would round the last nanoseconds of a day into the next.
    r"timestamp\[ns\]": Reading("TIMESTAMP", "make_timestamp(epoch_ns({}) // 1000)"),
    r"timestamp\[ns, tz=.*": Reading("TIMESTAMPTZ", "make_timestamptz(epoch_ns({}) // 1000)"),
    r"timestamp\[\w+\]": Reading("TIMESTAMP"),
    r"timestamp\[\w+, tz=.*": Reading("TIMESTAMPTZ"),
    "(large_)?string": TEXT,
}
"""Any other type, such as bytes or a list, is written as text by Python."""


@dataclass(frozen=True)
class Batch:
    rows: Any
    """A DataFrame or an Arrow table, with columns named c0, c1 and so on."""
    readings: list[Reading]


def columns_of(rows: Sequence[Iterable[Any]]) -> list[list[Any]]:
    values = list(chain.from_iterable(rows))  # quicker than zip(*rows)
    width = len(values) // len(rows)
    return [values[i::width] for i in range(width)]


def from_columns(columns: list[list[Any]], texts: Mapping[int, Reading] | None = None) -> Batch:
    """Makes a batch of Python's values. `texts` says how to read some columns that are text."""
    arrays, readings = {}, []
    for i, values in enumerate(columns):
        array, reading = _typed(values)
        arrays[f"c{i}"] = pd.Series(array, dtype=array.dtype, copy=False)
        readings.append(texts.get(i, TEXT) if texts and reading == TEXT else reading)
    return Batch(pd.DataFrame(arrays, copy=False), readings)


def from_arrow(table: Any, special: Mapping[str, Reading] | None = None) -> Batch:
    """Makes a batch of a pyarrow Table or RecordBatch.

    `special` says how to read some types, each given by a regular expression for its name.
    """
    import pyarrow as pa

    arrays, readings = {}, []
    for i, array in enumerate(table.columns):
        reading = _look_up(_BY_ARROW_TYPE, str(array.type))
        readings.append(_look_up(special or {}, str(array.type)) or reading or TEXT)
        arrays[f"c{i}"] = array if reading else pa.array(_as_texts(array.to_pylist()), pa.string())
    return Batch(pa.table(arrays), readings)


def _look_up(readings: Mapping[str, Reading], name: str) -> Reading | None:
    return next((reading for names, reading in readings.items() if re.fullmatch(names, name)), None)


def _typed(values: list[Any]) -> tuple[Any, Reading]:
    """Gives a column as an array of one type. DuckDB reads a NaN in it as NULL."""
    kinds = set(map(type, values))
    has_nulls = NoneType in kinds
    kinds.discard(NoneType)
    if kinds == {int}:
        with suppress(OverflowError):
            integers = pd.array(values, "Int64") if has_nulls else np.array(values, np.int64)
            return integers, Reading("BIGINT")
    elif kinds in ({float}, {int, float}):
        numbers = np.array(values, float)
        if int not in kinds or not (abs(numbers) >= EXACT_IN_A_DOUBLE).any():
            return numbers, Reading("DOUBLE")
    elif kinds == {datetime}:
        has_a_zone = next(filter(None, values)).tzinfo is not None
        return _objects(values), Reading("TIMESTAMPTZ" if has_a_zone else "TIMESTAMP")
    for kind, reading in ((str, TEXT), (bool, Reading("BOOLEAN")), (date, Reading("DATE"))):
        if kinds == {kind}:
            return _objects(values), reading
    if not kinds:
        return _objects(values), Reading(None)
    return _objects(_as_texts(values)), Reading("TEXT", is_mixed=len(kinds) > 1)


def _objects(values: list[Any]) -> Any:
    return np.fromiter(values, object, len(values))


def _as_texts(values: list[Any]) -> list[str | None]:
    return [None if value is None else _writer(value.__class__)(value) for value in values]


@cache
def _writer(kind: type) -> Callable[[Any], str | None]:
    """Gives the function that writes values of one of Python's types as a dialect reads them."""
    writers: dict[Any, Callable[[Any], str | None]] = {
        bool | np.bool_: lambda value: "true" if value else "false",
        float: _float_as_text,
        Decimal: lambda value: re.sub(r"\.0+$", "", f"{value:f}"),
        datetime: _time_as_text,
        bytes | bytearray | memoryview: bytes_as_text,
        NESTED_TYPES: as_json,
    }
    return next((write for kinds, write in writers.items() if issubclass(kind, kinds)), str)


def _float_as_text(value: float) -> str | None:
    if math.isnan(value):
        return None
    return str(int(value) if value.is_integer() and abs(value) <= EXACT_IN_A_DOUBLE else value)


def _time_as_text(value: datetime) -> str:
    """Writes a time in UTC if it has a zone, so that times sort as text."""
    return str(value.astimezone(UTC) if value.utcoffset() and 1 < value.year < MAXYEAR else value)
