"""A summary's columns in their stored types, with a default for each that a table lacks."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.core.counts import Coded
from monitor.core.summaries import NOTHING, SUMMARIES, TEXT, SummaryColumn, SummarySpec
from monitor.core.table import Table, concatenate

Columns = dict[str, Any]
"""`day` and the texts of a summary as `Coded`, and its numbers as arrays."""


def columns_of(summary: str, *tables: Table) -> Columns:
    """Gives `day` and every column that the named summary can have, of one table after another."""
    spec = SUMMARIES[summary]
    return joined([with_defaults(spec, own_columns(spec, table)) for table in tables])


def concatenated(summary: str, tables: Iterable[Table]) -> Table:
    """Joins the rows of one summary for different days, whether stored or newly counted."""
    return Table.of(columns_of(summary, *tables))


def own_columns(spec: SummarySpec, table: Table) -> Columns:
    """Gives those of a summary's columns that a table has."""
    found: Columns = {"day": table["day"]}
    for name, column in spec.columns.items():
        if column.default is None or name in table:
            own = table[name]
            found[name] = own if column.dtype == TEXT else _numbers(own, column)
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


def _numbers(numbers: NDArray[Any], column: SummaryColumn) -> NDArray[Any]:
    if column.role in ("sum", "signed_sum") and not np.isfinite(numbers).all():
        numbers = np.nan_to_num(numbers)  # a sum over rows that all lack their weight is NULL
    return numbers.astype(column.dtype, copy=False)


def _default(column: SummaryColumn, own: Columns) -> Any:
    if isinstance(column.default, str):
        other = own[column.default]
        return other if column.dtype == TEXT else other.astype(column.dtype, copy=False)
    if column.dtype == TEXT:
        return Coded.constant(NOTHING, len(own["n"]))
    return np.zeros(len(own["n"]), column.dtype)
