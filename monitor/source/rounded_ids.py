"""Refuses ids that have lost digits. They would match no label, or another's."""

import re

import sqlalchemy as sa

from monitor.errors import AfterscoreError
from monitor.source.connection import Relation, Source
from monitor.source.dialects.base import Column
from monitor.source.rows import constant

_ROWS_TO_SAMPLE = 1000
_ENOUGH_IDS = 10
_TOO_LONG_FOR_A_SPREADSHEET = re.compile(r"\d{16,}").fullmatch


def refuse_rounded_ids(source: Source) -> None:
    """Raises an error if either table's ids were saved as floats, or by a spreadsheet."""
    tables = source.predictions, source.labels
    for pair in zip(*(table.ids for table in tables), strict=True):
        sides = list(zip(tables, pair, strict=True))
        # A spreadsheet keeps 15 digits and fills up with zeros, which only the other table shows.
        in_zeros = [None if source.model.source else _all_end_in_zero(source, *x) for x in sides]
        for (table, column), own, other in zip(sides, in_zeros, reversed(in_zeros), strict=True):
            if (own and other is False) or _has_rounded_floats(source, table, column):
                raise AfterscoreError(
                    f"{table.role}.id: {column.name!r} in {table.place} has long ids that were "
                    "saved as floating-point numbers, as a spreadsheet does. They have lost their "
                    "last digits, so different ids look alike. Save them again from their origin, "
                    "as text or as integers"
                )


def _has_rounded_floats(source: Source, table: Relation, column: Column) -> bool:
    if (is_rounded := source.dialect.is_rounded(column)) is None:
        return False
    return bool(
        source.fetch(sa.select(constant(1)).select_from(table.sql).where(is_rounded).limit(1))
    )


def _all_end_in_zero(source: Source, table: Relation, column: Column) -> bool | None:
    """Says whether the long ids of the first rows all end in 0. None if too few are long."""
    first = sa.select(source.dialect.text(column)).select_from(table.sql).limit(_ROWS_TO_SAMPLE)
    long = {id_ for (id_,) in source.fetch(first) if _TOO_LONG_FOR_A_SPREADSHEET(id_ or "")}
    return all(id_.endswith("0") for id_ in long) if len(long) >= _ENOUGH_IDS else None
