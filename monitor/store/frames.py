"""A summary's frame as plain columns, with a default for each that it lacks, and back again."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.counts import Coded
from monitor.core.lazy import pd
from monitor.core.summaries import NOTHING, NUMBER, SUMMARIES, TEXT, SummaryColumn, SummarySpec
from monitor.core.table import concatenate

Columns = dict[str, Any]
"""`day` and the texts of a summary as `Coded`, and its numbers as arrays."""


def columns_of(summary: str, *frames: pd.DataFrame) -> Columns:
    """Gives `day` and every column that the named summary can have, of one frame after another."""
    spec = SUMMARIES[summary]
    return joined([with_defaults(spec, own_columns(spec, frame)) for frame in frames])


def concatenated(summary: str, frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Joins the rows of one summary for different days, whether stored or newly counted."""
    return frame_of(columns_of(summary, *frames))


def own_columns(spec: SummarySpec, frame: pd.DataFrame) -> Columns:
    """Gives those of a summary's columns that a frame has."""
    found: Columns = {"day": _coded(frame["day"])}
    for name, column in spec.columns.items():
        if column.default is None or name in frame:
            own = frame[name]
            found[name] = _coded(own) if column.dtype == TEXT else _numbers(own, column)
    return found


def with_defaults(spec: SummarySpec, own: Columns) -> Columns:
    """Gives all of a summary's columns. Those that have the same default share their memory."""
    found = {"day": own["day"]}
    defaults: dict[object, Any] = {}
    for name, column in spec.columns.items():
        key = column.dtype, column.default
        if name not in own and key not in defaults:
            defaults[key] = _default(column, own)
        found[name] = own[name] if name in own else defaults[key]
    return found


def joined(parts: list[Columns]) -> Columns:
    """Puts the rows of several parts with the same columns one after another."""
    if len(parts) == 1:
        return parts[0]
    return {name: concatenate([part[name] for part in parts]) for name in parts[0]}


def frame_of(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Makes a frame in which `day` and the texts are categorical."""
    types: dict[int, pd.CategoricalDtype] = {}  # by list of names, as columns share theirs

    def categorical(name: str, column: Coded[Any]) -> pd.Categorical[Any]:
        if (key := id(column.names)) not in types:
            types[key] = pd.CategoricalDtype(pd.Index(column.names, dtype=object), name == "day")
        return pd.Categorical.from_codes(column.codes, dtype=types[key], validate=False)

    arrays = {k: categorical(k, x) if isinstance(x, Coded) else x for k, x in columns.items()}
    return pd.DataFrame(arrays, copy=False)


def _coded(column: pd.Series) -> Coded[Any]:
    values = column.array
    if isinstance(values, pd.Categorical):
        codes, own = values.codes, values.categories.tolist()
    else:
        codes, distinct = pd.factorize(values)
        own = list(distinct)
    in_order = Coded.of(own)
    return Coded(codes, own) if in_order.names == own else in_order[codes]


def _numbers(values: pd.Series, column: SummaryColumn) -> NDArray[Any]:
    if values.dtype == column.dtype and column.dtype != NUMBER:
        return values.to_numpy()
    numbers = values.to_numpy(float)
    if column.role in ("sum", "signed_sum") and not np.isfinite(numbers).all():
        numbers = np.nan_to_num(numbers)  # a sum over rows that all lack their weight is NULL
    return numbers.astype(column.dtype, copy=False)


def _default(column: SummaryColumn, own: Columns) -> Any:
    if isinstance(column.default, str):
        other = own[column.default]
        return other if column.dtype == TEXT else other.astype(column.dtype, copy=False)
    if column.dtype == TEXT:
        return Coded(np.zeros(len(own["n"]), np.int8), [NOTHING])
    return np.zeros(len(own["n"]), column.dtype)
