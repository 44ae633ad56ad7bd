"""A table of NumPy columns, in which counts go from the source to the store and on to the figures.

A pass picks rows from a summary dozens of times, and reads few of their thirty columns. A DataFrame
would copy them all each time, and pandas takes longer to load than most commands take to answer.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from monitor.core.arrays import Bools, Ints, as_index, combination_codes
from monitor.core.counts import Coded
from monitor.core.lazy import pd

Column = Any
"""An array of numbers, or `Coded` texts or dates. It must not be changed."""


class Table:
    """Named columns of one length. One that is given as a function is worked out when first read.

    >>> table = Table(3, {"n": np.array([5, 0, 7]), "shop": Coded.of(["a", "b", "c"])})
    >>> table.where(table["n"] > 0)["shop"].distinct()
    ['a', 'c']
    """

    def __init__(self, length: int, columns: Mapping[str, Column | Callable[[], Column]]) -> None:
        self._length = length
        self._columns = dict(columns)

    @staticmethod
    def of(columns: Mapping[str, Column]) -> "Table":
        return Table(len(next(iter(columns.values()))), columns)

    @staticmethod
    def from_rows(rows: Iterable[Sequence[Any]], names: Sequence[str]) -> "Table":
        """Makes a small table. With no rows, every column is one of numbers.

        >>> Table.from_rows([("a", 5), ("b", 7)], ["shop", "n"])["n"]
        array([5, 7])
        """
        columns = list(zip(*rows, strict=True)) or [()] * len(names)
        return Table.of(
            {
                name: Coded.of(own) if own and isinstance(own[0], str | date) else np.array(own)
                for name, own in zip(names, columns, strict=True)
            }
        )

    def __len__(self) -> int:
        return self._length

    def __contains__(self, name: str) -> bool:
        return name in self._columns

    def __getitem__(self, name: str) -> Column:
        column = self._columns[name]
        if callable(column):
            column = self._columns[name] = column()
        return column

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def where(self, chosen: Bools) -> "Table":
        """Keeps the marked rows."""
        return self if chosen.all() else self._at(as_index(chosen), int(np.count_nonzero(chosen)))

    def take(self, rows: Ints) -> "Table":
        """Gives the rows that have these indexes."""
        return self._at(rows, len(rows))

    def assign(self, **columns: Column | Callable[[], Column]) -> "Table":
        """Adds columns, or replaces them."""
        own = {name: partial(self.__getitem__, name) for name in self._columns}
        return Table(len(self), own | columns)

    def totals(self, column: str, by: str) -> dict[Any, float]:
        """Adds a column up for each name that some row has in the `Coded` column `by`."""
        keys = self[by]
        sums = np.bincount(keys.codes, self[column]).tolist()
        return {keys.names[code]: sums[code] for code in np.unique(keys.codes).tolist()}

    def to_frame(self, names: Iterable[str] | None = None) -> "pd.DataFrame":
        """Makes a DataFrame of some or all columns."""
        columns = {name: self[name] for name in names or self.names}
        return pd.DataFrame(
            {
                name: np.array(own.names, object)[own.codes] if isinstance(own, Coded) else own
                for name, own in columns.items()
            }
        )

    def _at(self, rows: Ints | slice, length: int) -> "Table":
        def picked(name: str) -> Column:
            return self[name][rows]

        return Table(length, {name: partial(picked, name) for name in self._columns})

    @staticmethod
    def joined(tables: Iterable["Table"], names: Sequence[str] | None = None) -> "Table":
        """Puts the rows of tables one after another. It keeps only the named columns of each."""
        parts: dict[str, list[Column]] = {}
        length = 0
        for table in tables:
            length += len(table)
            for name in names or table.names:
                parts.setdefault(name, []).append(table[name])
        # Each column's parts are let go of once they are joined, so as to hold no row twice.
        return Table(length, {name: concatenate(parts.pop(name)) for name in list(parts)})


def concatenate(parts: Sequence[Column]) -> Column:
    return Coded.joined(parts) if isinstance(parts[0], Coded) else np.concatenate(parts)


def join_codes(known: Sequence[Column], wanted: Sequence[Column]) -> tuple[Ints, Ints]:
    """Gives the `combination_codes` of the `known` columns, and looks up those of the `wanted`.

    >>> join_codes([np.array([7, 9, 7])], [np.array([9, 8])])  # -1 is for no match
    (array([0, 1, 0]), array([ 1, -1]))
    """
    both = combination_codes(concatenate(pair) for pair in zip(known, wanted, strict=True))
    group, match = np.split(both, [len(known[0])])
    is_known = np.bincount(group, minlength=both.max(initial=0) + 1) > 0
    renumbered = np.where(is_known, is_known.cumsum() - 1, -1)
    return renumbered[group], renumbered[match]
