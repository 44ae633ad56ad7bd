"""Packing a day's summary into one value, as a pass reads hundreds of thousands of rows.

The rows are fixed-width and little-endian. A text column holds indexes into a JSON list of names.
Each stored value says which version of the layout it has. Days that the source has purged cannot be
counted again, so whoever changes a layout must raise `LAYOUT` and keep the earlier ones readable.

From layout 2 on, a value lists which of the columns with a default it has. So a model stores only
the sums that it uses, and a new column needs no new layout.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.core.lazy import pd
from monitor.core.summaries import NOTHING, SUMMARIES, TEXT, SummaryColumn, SummarySpec
from monitor.store.codecs import check_version

LAYOUT = 2
Columns = dict[str, NDArray[Any]]


class Packed(NamedTuple):
    """One day of one summary, as it is stored."""

    day: date
    layout: int
    names: str
    """JSON with the optional columns that `rows` have, and the names that their texts index."""
    rows: bytes


def columns_of(summary: str, frame: pd.DataFrame) -> Columns:
    """Gives `day` and every column that the named summary can have, with defaults where absent."""
    found = {"day": frame["day"].to_numpy(object)}
    for name, column in SUMMARIES[summary].columns.items():
        is_text = column.dtype == TEXT
        if name in frame or column.default is None:
            found[name] = _typed(frame, column)
        elif isinstance(column.default, str):
            found[name] = found[column.default].astype(object if is_text else column.dtype)
        elif is_text:
            found[name] = np.full(len(frame), NOTHING, object)
        else:
            found[name] = np.zeros(len(frame), column.dtype)
    return found


def pack(summary: str, frame: pd.DataFrame) -> Iterator[Packed]:
    """Packs a frame of the named summary, and yields one value for each day in it.

    >>> keys = {"day": date(2025, 3, 3), "version": "v1", "predicted": "a", "actual": "b"}
    >>> frame = pd.DataFrame([keys | {"invalid": "", "delay_hours": 24, "n": 7}])
    >>> unpack("delays", list(pack("delays", frame)))[["first", "delay_hours", "n", "weight"]]
      first  delay_hours  n  weight
    0     b           24  7     7.0
    """
    if frame.empty:
        return
    spec = SUMMARIES[summary]
    stored = [column for column in spec.columns.values() if _is_worth_storing(frame, column)]
    optional = [column.name for column in stored if column.default is not None]
    rows = np.zeros(len(frame), _row_type(spec, optional))
    texts, text_codes, names = list[str](), list[NDArray[Any]](), list[str]()
    for column in stored:
        if column.dtype == TEXT:
            own_codes, values = pd.factorize(frame[column.name], sort=True)
            texts.append(column.name)
            text_codes.append(own_codes + len(names))
            # A NUL would be refused wherever the name is stored as text, on PostgreSQL.
            names += (value.replace("\0", "\N{REPLACEMENT CHARACTER}") for value in values)
        else:
            rows[column.name] = _typed(frame, column)

    codes = np.array(text_codes)  # [text column, row], as indexes into the names of all days
    day_codes, days = pd.factorize(frame["day"])
    # Databases give rows in any order, and sums of weights would differ with it in the last digit.
    numbers = [rows[c.name] for c in stored if c.role == "key" and c.dtype != TEXT]
    order = np.lexsort([_narrow(key) for key in (*numbers, *codes, day_codes)])
    for day, of_day in zip(days, np.split(order, np.bincount(day_codes).cumsum()), strict=False):
        day_rows = rows[of_day]
        is_used = np.bincount(codes[:, of_day].ravel()) > 0
        for name, indexes in zip(texts, (is_used.cumsum() - 1)[codes[:, of_day]], strict=True):
            day_rows[name] = indexes
        header = {"optional": optional, "names": [names[i] for i in np.flatnonzero(is_used)]}
        yield Packed(day, LAYOUT, json.dumps(header), day_rows.tobytes())


def unpack(summary: str, days: Sequence[Packed]) -> pd.DataFrame:
    """Turns the packed days of the named summary into one frame. `days` must be in order.

    The frame has every column of the summary. `day` and the texts are categorical.
    """
    spec = SUMMARIES[summary]
    check_version("counts", max((day.layout for day in days), default=LAYOUT), LAYOUT)
    parsed = json.loads(f"[{','.join(day.names for day in days)}]")  # quicker in one call
    headers = [
        header if day.layout > 1 else {"optional": [], "names": header}
        for day, header in zip(days, parsed, strict=True)
    ]
    name_lists = [[NOTHING], *(header["names"] for header in headers)]
    codes, names = pd.factorize(np.array(list(chain(*name_lists)), dtype=object), sort=True)
    codes = codes.astype(np.int32)
    first_name = np.cumsum([len(own) for own in name_lists])  # of each day, as an index into codes

    # A run of days that have the same optional columns is read at once.
    runs: list[Columns] = []
    sizes: list[int] = []
    for optional, run in groupby(range(len(days)), key=lambda i: headers[i]["optional"]):
        indexes = list(run)
        row_type = _row_type(spec, optional)
        rows = np.frombuffer(b"".join(days[i].rows for i in indexes), row_type)
        sizes += (len(days[i].rows) // row_type.itemsize for i in indexes)
        offsets = first_name[indexes].repeat(sizes[-len(indexes) :])
        runs.append(
            {
                name: codes[rows[name] + offsets]
                if spec.columns[name].dtype == TEXT
                else rows[name]
                for name in row_type.names or ()
            }
        )

    dates = pd.Index([day.day for day in days], dtype=object)
    day = pd.Categorical.from_codes(np.arange(len(days)).repeat(sizes), dates, ordered=True)
    text_type = pd.CategoricalDtype(pd.Index(names, dtype=object))
    columns: dict[str, Any] = {"day": day}
    defaults: dict[object, Any] = {}
    for name, column in spec.columns.items():
        if column.default is None or any(name in run for run in runs):
            columns[name] = _concatenated(runs, column, text_type)
        else:
            # Most models have none of these, so columns with the same default share their memory.
            key = column.dtype, column.default
            if key not in defaults:
                defaults[key] = _concatenated(runs, column, text_type)
            columns[name] = defaults[key]
    return pd.DataFrame(columns, copy=False)


def _row_type(spec: SummarySpec, optional: list[str]) -> np.dtype[np.void]:
    """Gives the type of a stored row: the columns that have no default, then the `optional`."""
    required = [name for name, column in spec.columns.items() if column.default is None]
    return np.dtype([(name, spec.columns[name].dtype) for name in (*required, *optional)])


def _typed(frame: pd.DataFrame, column: SummaryColumn) -> NDArray[Any]:
    if column.dtype == TEXT:
        return frame[column.name].to_numpy(object)
    numbers = frame[column.name].to_numpy(float)
    if column.role in ("sum", "signed_sum"):
        numbers = np.nan_to_num(numbers)  # a sum over rows that all lack their weight is NULL
    return numbers.astype(column.dtype)


def _is_worth_storing(frame: pd.DataFrame, column: SummaryColumn) -> bool:
    """Says whether a column must be stored. A sum need not be if it equals its default."""
    default = column.default
    if default is None:
        return True
    if column.name not in frame or column.dtype == TEXT:
        return column.name in frame
    usual = frame[default].to_numpy(float) if isinstance(default, str) else default
    return bool((frame[column.name].to_numpy(float) != usual).any())


def _narrow(key: NDArray[Any]) -> NDArray[Any]:
    """Gives a sort key in 16 bits if it fits, as NumPy sorts those several times as fast."""
    return key.astype(np.int16) if (key == key.astype(np.int16)).all() else key


def _concatenated(
    runs: list[Columns], column: SummaryColumn, text_type: pd.CategoricalDtype
) -> Any:
    """Joins one column of several runs of days, with its default where a run lacks it."""
    parts = [np.zeros(0, np.int8)]
    for run in runs:
        name = column.name if column.name in run else column.default
        parts.append(run[name] if isinstance(name, str) else np.zeros(len(run["n"]), np.int8))
    values = np.concatenate(parts)
    if column.dtype == TEXT:
        return pd.Categorical.from_codes(values, dtype=text_type, validate=False)
    return values.astype(column.dtype, copy=False)
