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
        padded = None if source.model.source else _padded_with_zeros(source, sides)
        for table, column in sides:
            if table is padded or _has_rounded_floats(source, table, column):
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


def _padded_with_zeros(source: Source, sides: list[tuple[Relation, Column]]) -> Relation | None:
    """Finds the table whose long ids all end in 0, while those of the other do not.

    A spreadsheet keeps 15 digits and fills up with zeros, which only the other table can show.
    """
    padded = []
    for table, column in sides:
        first = sa.select(source.dialect.text(column)).select_from(table.sql).limit(_ROWS_TO_SAMPLE)
        long = {id_ for (id_,) in source.fetch(first) if _TOO_LONG_FOR_A_SPREADSHEET(id_ or "")}
        if len(long) < _ENOUGH_IDS:
            return None
        if all(id_.endswith("0") for id_ in long):
            padded.append(table)
    return padded[0] if len(padded) == 1 else None
