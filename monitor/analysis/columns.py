"""The columns of History's frames, as arrays of numbers."""

from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from monitor.core.arrays import Ints
from monitor.core.cube import Rows


def integers(rows: pd.DataFrame, *columns: str) -> list[Ints]:
    return [rows[name].to_numpy(np.int64) for name in columns]


def by_name(column: pd.Series, numbers: Mapping[Any, int], otherwise: int) -> Ints:
    """Maps a categorical column to numbers, with one look-up for each category and not each row."""
    known = [numbers.get(name, otherwise) for name in column.cat.categories]
    return np.asarray(np.array(known, dtype=np.int64)[column.cat.codes])


def days_from(today: date, rows: pd.DataFrame) -> Ints:
    """Gives each row's day as an offset from today: 0 for today, -1 for yesterday, and so on."""
    return by_name(rows["day"], {day: (day - today).days for day in rows["day"].cat.categories}, 0)


def largest_first(rows: pd.DataFrame, column: str) -> pd.Series:
    """Counts the predictions of each value of a column, largest first.

    Equal sizes stay in the order of their values.
    """
    return rows.groupby(column)["n"].sum().sort_values(ascending=False, kind="stable")


def for_cube(rows: pd.DataFrame, key: str) -> Rows:
    """Gives the rows as the count cube takes them, with the named column as their key."""
    return Rows(*integers(rows, key, "hour", "decision", "counted", "first_class", "n", "retries"))
