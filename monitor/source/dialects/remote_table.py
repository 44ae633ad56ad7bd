"""This module builds the plain SELECTs that fetch a warehouse's table from some time on.

They have no join and no function but count(*), and compare only the time column.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import sqlalchemy as sa

from monitor.config import Table
from monitor.source.dialects import time_bounds
from monitor.source.dialects.base import Select, Sql, as_subquery, filtered, quoted_column
from monitor.source.dialects.time_bounds import FIRST_DAY
from monitor.source.dialects.warehouse import Refused, Warehouse

log = logging.getLogger(__name__)

ROWS_IN_A_SELECT = 250_000
"""A driver that holds a whole result in memory is asked for so many rows, or for one day's."""
_TRIES = 3  # a passing error must not be taken for a column of the wrong type
_LAST_DAY = 130 * 365


@dataclass(frozen=True)
class RemoteTable:
    warehouse: Warehouse
    config: Table
    filled: str | None = None
    """Rows that have NULL in this column are not wanted."""

    @cached_property
    def rows(self) -> sa.FromClause:
        if self.config.query:
            return filtered(as_subquery(self.config.query), self.config.where)
        # A name in lower case goes unquoted, so that it also finds one that is kept in capitals.
        *outer, name = str(self.config.table).split(".")
        schema = ".".join(map(self.warehouse.engine.dialect.identifier_preparer.quote, outer))
        table = sa.table(name, schema=sa.quoted_name(schema, quote=False) if outer else None)
        return filtered(table, self.config.where)

    @cached_property
    def columns(self) -> list[str]:
        return self.warehouse.columns(self.rows)

    def find(self, name: str) -> str | None:
        alike = (column for column in self.columns if column.casefold() == name.casefold())
        return name if name in self.columns else next(alike, None)

    def select(self, columns: list[str]) -> Select:
        return (
            sa.select(*map(quoted_column, columns)).select_from(self.rows).where(*self._has_a_value)
        )

    def selects(self, columns: list[str], since: float) -> list[Select]:
        """Gives SELECTs that have, between them, each row from `since` on exactly once."""
        select, first = self.select(columns), time_bounds.first_day(since)
        if not self._bound:
            return [select]
        *starts, last = [first] if self.warehouse.streams else self._starts(first, ROWS_IN_A_SELECT)
        ends = [*starts[1:], last]
        return [
            *(select.where(self._between(*days)) for days in zip(starts, ends, strict=False)),
            select.where(self._from(last)),
        ]

    def count(self, since: float) -> int:
        where = [self._from(time_bounds.first_day(since))] if self._bound else []
        return self.warehouse.count(self.rows, *self._has_a_value, *where)

    def first_of_newest(self, rows: int) -> int:
        """Gives a day from which on there are at least so many rows, and not far more."""
        first, end = FIRST_DAY, _LAST_DAY
        if not self._bound or (found := self._count(first, end)) <= 2 * rows:
            return 0
        while end - first > 1 and found > 2 * rows:
            if (later := self._count(middle := (first + end) // 2, _LAST_DAY)) >= rows:
                first, found = middle, later
            else:
                end = middle
        return first

    def _starts(self, first: int, most: int) -> list[int]:
        """Splits the days from `first` on into spans of at most so many rows, by halving."""

        def halves(start: int, end: int, rows: int) -> Iterator[tuple[int, int]]:
            if rows <= most or end - start == 1:
                yield start, rows
                return
            early = self._count(start, middle := (start + end) // 2)
            yield from halves(start, middle, early)
            yield from halves(middle, end, rows - early)

        starts, filled = [first], 0
        for start, rows in halves(first, _LAST_DAY, self._count(first, _LAST_DAY)):
            if filled and rows and filled + rows > most:
                starts, filled = [*starts, start], 0
            filled += rows
        return starts

    def _count(self, start: int, end: int) -> int:
        return self.warehouse.count(self.rows, *self._has_a_value, self._between(start, end))

    def _between(self, start: int, end: int) -> Sql:
        assert self._bound is not None
        return (self._time >= self._bound(start)) & (self._time < self._bound(end))

    def _from(self, day: int) -> Sql:
        assert self._bound is not None
        return time_bounds.from_or_without_time(self._time, *map(self._bound, (day, FIRST_DAY)))

    @cached_property
    def _has_a_value(self) -> list[Sql]:
        name = self.filled and self.find(self.filled)
        return [quoted_column(name).is_not(None)] if name else []

    @cached_property
    def _time(self) -> Sql:
        return quoted_column(str(self.find(str(self.config.time))))

    @cached_property
    def _bound(self) -> Callable[[int], Sql] | None:
        """Finds a way to write a day that the database will compare with the time column.

        Most take text for any type of time. The strict ones, such as Athena, want a DATE.
        """
        if not time_bounds.can_be_bounded(self.config):
            return None
        ways = [time_bounds.as_literal] + [time_bounds.as_date] * (not self.config.time_format)
        for way in ways * _TRIES:
            try:
                self.warehouse.count(self.rows, self._time < way(self.config, FIRST_DAY))
            except Refused as error:
                refusal = str(error)
            else:
                return partial(way, self.config)
        log.warning(
            "all of %s is fetched, as %r cannot be compared with a time: %s",
            *(self.config.place, self.config.time, refusal),
        )
        return None
