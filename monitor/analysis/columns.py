"""The columns of History's frames, as arrays of numbers."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from monitor.core.arrays import Ints
from monitor.core.cube import CubeRows


def integers(rows: pd.DataFrame, *columns: str) -> list[Ints]:
    return [rows[name].to_numpy(np.int64) for name in columns]


def by_name(column: pd.Series, numbers: Mapping[Any, int], otherwise: int) -> Ints:
    """Maps a categorical column to numbers, with one look-up for each category and not each row."""
    known = [numbers.get(name, otherwise) for name in column.cat.categories]
    return np.asarray(np.array(known, dtype=np.int64)[column.cat.codes])


def batches(sizes: Sequence[int], most: int) -> Iterator[slice]:
    """Cuts a list of sizes into runs that add up to no more than `most`, or have one element."""
    start = total = 0
    for i, size in enumerate(sizes):
        if total and total + size > most:
            yield slice(start, i)
            start, total = i, 0
        total += size
    if sizes:
        yield slice(start, len(sizes))


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Joins frames of different days. It empties them as it goes, so as to hold no row twice."""
    columns: dict[str, Any] = {}
    for name in list(frames[0].columns):
        parts = [frame.pop(name) for frame in frames]
        if isinstance(parts[0].dtype, pd.CategoricalDtype):
            union = union_categoricals(parts, sort_categories=True, ignore_order=True)
            columns[name] = union.as_ordered() if parts[0].cat.ordered else union
        else:
            columns[name] = np.concatenate(parts)
    return pd.DataFrame(columns, copy=False)


def days_from(today: date, rows: pd.DataFrame) -> Ints:
    """Gives each row's day as an offset from today: 0 for today, -1 for yesterday, and so on."""
    return by_name(rows["day"], {day: (day - today).days for day in rows["day"].cat.categories}, 0)


def largest_first(rows: pd.DataFrame, column: str) -> pd.Series:
    """Counts the predictions of each value of a column, largest first.

    Equal sizes stay in the order of their values.
    """
    return rows.groupby(column)["n"].sum().sort_values(ascending=False, kind="stable")


def for_cube(rows: pd.DataFrame, key: str) -> CubeRows:
    """Gives the rows as the count cube takes them, with the named column as their key."""
    return CubeRows(
        *integers(rows, key, "hour", "decision", "counted", "first_class", "n", "retries")
    )
